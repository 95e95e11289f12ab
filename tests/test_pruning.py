"""The search's limits on active nodes, and its look-ahead."""

import itertools

import numpy as np
import pytest
from toy import random_model, sample_phones

from mlseg.graph.acceptor import make_acceptor
from mlseg.graph.graph import GraphCompiler
from mlseg.model.tables import compile_tables
from mlseg.model.weights import UNIT_WEIGHTS
from mlseg.search.beam import ACTIVE, LINKS, RECORDS, advance
from mlseg.search.searcher import Searcher, make_limits
from mlseg.search.trellis import best_path

WORDS = [("".join(phones).upper(), phones, 1.0) for phones in itertools.product("abcde", repeat=3)]
UNLIMITED = 10**6


class Task:
    """A loop of 125 words, and nine phones drawn from the model itself."""

    def __init__(self, seed, spread):
        rng, self.model = np.random.default_rng(seed), random_model(seed, words=WORDS, spread=spread)
        words, loop = 2 + np.arange(len(WORDS)), np.zeros(len(WORDS), int)
        acceptor = make_acceptor(loop, loop, words, rng.uniform(0, 6, len(words)), np.zeros(1))
        self.graph = GraphCompiler(self.model).compile(acceptor)
        self.tables = compile_tables(self.model.parameters, UNIT_WEIGHTS)
        self.features = sample_phones(rng, self.model, rng.integers(2, 7, 9))[0]

    def frames(self, **limits):
        """The search's memory after each frame but the last, at which nothing is pruned."""
        searcher, limits = Searcher(self.tables, self.features.shape[1]), make_limits(UNIT_WEIGHTS, **limits)
        memory = searcher._memory._replace(slots=np.zeros(len(self.graph.nodes), np.int32))
        memory.scored[:] = -1
        fixed = memory, self.graph.nodes, self.graph.arcs, self.tables, searcher._scratch, limits, self.features
        for time in range(len(self.features) - 1):
            assert advance(*fixed, time, time + 1, searcher._zeros, 0) == time + 1
            yield memory

    def survivors(self, **limits):
        """For each frame, how far below the best each node is that pruning has left."""
        losses = []
        for memory in self.frames(**limits):
            active = memory.order[: memory.counts[ACTIVE]]
            scored = active[np.isfinite(memory.entries[active]).any(1)]  # the rest were entered after the pruning
            losses.append(memory.best[0] - memory.instances["bound"][scored])
        return losses

    def counts(self, **limits):
        return np.array([len(losses) for losses in self.survivors(**limits)])

    def best(self, **limits):
        searcher = Searcher(self.tables, self.features.shape[1])
        trellis = searcher.search(self.graph, self.features, make_limits(UNIT_WEIGHTS, **limits))
        return best_path(trellis, self.graph, self.model.tree)[0].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_max_active_narrows_the_beam_to_about_that_many_nodes(seed):
    task = Task(seed, spread=0.3)
    free, limited = (task.counts(beam=40.0, active=(0, most)) for most in (UNLIMITED, 40))
    assert np.median(free) > 80
    assert limited.max() <= 40
    assert np.median(limited) > 30


@pytest.mark.parametrize("seed", range(3))
def test_min_active_widens_the_beam_to_about_that_many_nodes(seed):
    task = Task(seed, spread=0.3)
    free, raised = (task.counts(beam=7.0, active=(fewest, UNLIMITED)) for fewest in (0, 30))
    assert np.median(raised) > 1.5 * np.median(free)
    assert 25 <= np.percentile(raised[free < 30], 75) <= 30  # the doubled beam does not always hold as many


def test_min_active_never_narrows_the_beam_and_at_most_doubles_it():
    task = Task(0, spread=0.3)
    plain, few, every = (task.survivors(beam=8.0, active=(fewest, UNLIMITED)) for fewest in (0, 1, UNLIMITED))
    assert list(map(len, few)) == list(map(len, plain))
    assert 7.8 < np.concatenate(plain).max() <= 8
    assert 15.6 < np.concatenate(every).max() <= 16


@pytest.mark.parametrize("seed", range(3))
def test_look_ahead_enters_fewer_nodes_and_keeps_the_best_path(seed):
    task = Task(seed, spread=1.0)
    plain, ahead = ([*task.frames(beam=25.0, look_ahead=on)][-1].counts for on in (False, True))
    assert ahead[RECORDS] < 0.8 * plain[RECORDS] and ahead[LINKS] < 0.8 * plain[LINKS]
    assert task.best(beam=25.0, look_ahead=True) == task.best(beam=np.inf)


def test_look_ahead_is_half_the_log_likelihood_of_the_next_two_frames_under_the_average_noise():
    task = Task(0, spread=1.0)
    own, last = task.model.parameters, len(task.features) - 1
    precision = np.linalg.inv(own.noise.mean(0))
    assert last > 32  # so that blocks of frames are crossed
    for time, memory in enumerate(task.frames(beam=25.0, look_ahead=True)):
        errors = task.features[[time + 1, min(time + 2, last)], None] - own.acoustic_means[:, 0]
        scores = -0.25 * np.einsum("tsi,ij,tsj->s", errors, precision, errors)
        np.testing.assert_allclose(memory.frame_look_ahead, scores - scores.max(), atol=1e-3)
