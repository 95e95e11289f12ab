"""Sequence training of a convolutional classifier, by boosted maximum mutual information (MMI).

The method is that of Veselý and others (2013). The numerator is the alignment. The denominator is a search of a
trigram of letters, so that its rivals are any words that the language might have, and not only the lexicon's. A little
of the frames' cross entropy is added. It has been measured only where words are spelt, and is used only there.
"""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial

import numpy as np
from msgspec.structs import replace

from mlseg.graph.acceptor import EMPTY_HISTORY, EPSILON, make_acceptor
from mlseg.graph.graph import Graph, GraphCompiler
from mlseg.graph.spelling_model import estimate_spelling
from mlseg.language.lexicon import NOISE
from mlseg.language.spelling import ALL_SPELT, Speller
from mlseg.model.model import Model
from mlseg.model.tables import Tables, compile_tables
from mlseg.model.weights import Weights, with_encoder_network
from mlseg.nn.convolution import ConvolutionalNetwork, ConvolutionTrainer
from mlseg.nn.optimisers import Adam, warm_cosine
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import log, progress
from mlseg.search.searcher import Searcher, make_limits
from mlseg.search.state_posteriors import state_posteriors
from mlseg.training.state_loss import through_states
from mlseg.training.whitening import CONTEXT_RATE, PARTS, summed

# These suited held-out utterances of a one-hour corpus.
_ORDER, _LEARNING_RATE, _WARM_UP = 3, 8e-4, 0.1
_BOOST = 0.1  # for each frame in a wrong phone, in units of LM log-probability
_CROSS_ENTROPY = 0.05  # its weight, against 1 for MMI
_BEAM, _LATTICE_BEAM, _MOST_ACTIVE, _LEAST_POSTERIOR = 9.0, 5.0, 1000, 1e-3
_WEIGHTS = replace(with_encoder_network(Weights()), trajectory=1e-4)  # perturbed copies have no acoustic vectors
_EDGE = 10  # frames at each end of a run, which may be part of a phone, and so learn from cross entropy alone


def letter_loop(model: Model) -> Graph | None:
    """Any words at all, spelt by an n-gram of the lexicon's letters. None if it is not spelt, or is too small."""
    if Speller(model.lexicon).share_spelt() < ALL_SPELT or not (spelling := estimate_spelling(model.lexicon, _ORDER)):
        return None
    sources, targets = np.array([0, EMPTY_HISTORY]), np.full(2, EMPTY_HISTORY)
    loop = make_acceptor(sources, targets, np.array([EPSILON, NOISE]), np.zeros(2), np.array([np.inf, 0]))
    return GraphCompiler(model).compile(loop, spelling)


class _Learner:
    """Finds the gradient for one run of vectors at a time."""

    def __init__(self, model: Model, graph: Graph, tables: Tables, dropout: float, seed: int) -> None:
        assert model.classifier is not None and isinstance(model.classifier.network, ConvolutionalNetwork)
        self._model, self._graph, self._classifier = model, graph, model.classifier
        self._searcher = Searcher(tables, model.frontend.dimension)
        self._trainer = ConvolutionTrainer(model.classifier.network, dropout=dropout, seed=seed)

    def _rivals(self, outputs: Array, states: Array, is_wrong: Array) -> Array:
        """(frames, S): the denominator's probability of each state. If no path fits, it is the numerator's."""
        scores = self._classifier.state_scores(outputs, _WEIGHTS.network)
        scores += is_wrong.T * np.float32(_BOOST * _WEIGHTS.lm)
        features = np.zeros((len(states), self._model.frontend.dimension), np.float32)
        limits = make_limits(_WEIGHTS, _BEAM, _LATTICE_BEAM, (0, _MOST_ACTIVE), look_ahead=True)
        rivals, inner = np.zeros(is_wrong.shape, np.float32), slice(_EDGE, -_EDGE)
        rivals[np.arange(len(states)), states] = 1
        try:
            trellis = self._searcher.search(self._graph, features, limits, partial(_columns, scores))
        except MlsegError:
            return rivals
        frame, state, probability = state_posteriors(trellis, self._graph, 1 / _WEIGHTS.lm, _LEAST_POSTERIOR).T
        found = np.zeros_like(rivals)
        found[frame.astype(int), state.astype(int)] = probability
        rivals[inner] = found[inner]
        return rivals

    def gradients(self, run: tuple[Array, Array]) -> tuple[float, Array, Array]:
        """The share of the denominator in wrong phones, and the gradients for the network and for the contexts."""
        phones, states = self._model.tree.phone_of_state, run[1].ravel()
        is_wrong, slopes = phones != phones[states, None], np.empty_like(self._classifier.contexts)

        def loss(outputs: Array) -> tuple[float, Array]:
            errors = self._rivals(frames := outputs.reshape(len(states), -1), states, is_wrong)
            wrong = float(errors.sum(where=is_wrong)) / len(states)
            errors[np.arange(len(states)), states] -= 1 + _CROSS_ENTROPY
            errors, slopes[:] = through_states(self._classifier, frames, errors)
            return wrong, errors.reshape(outputs.shape)

        return *self._trainer.gradient(run[0], loss), slopes


def _columns(scores: Array, begin: int, count: int) -> Array:
    return scores.take(np.arange(begin, begin + count), axis=1, mode="clip")


def train_sequences(
    model: Model,
    graph: Graph,
    runs: Iterator[tuple[Array, Array]],
    steps: int,
    dropout: float,
    seed: int,
    threads: Executor,
) -> None:
    """Train the model's classifier in place. Each step takes `PARTS` runs of consecutive inputs and their states."""
    classifier = model.classifier
    assert classifier is not None
    tables, wrong = compile_tables(model.parameters, _WEIGHTS), []
    learners = [_Learner(model, graph, tables, dropout, PARTS * seed + part) for part in range(PARTS)]
    network = Adam(classifier.network.parameters, warm_cosine(_LEARNING_RATE, steps, _WARM_UP), 0)
    contexts = Adam(classifier.contexts, warm_cosine(CONTEXT_RATE * _LEARNING_RATE, steps, _WARM_UP), 0)
    for _ in progress(range(steps), steps, "sequence training"):
        shares, *slopes = zip(*threads.map(_Learner.gradients, learners, [next(runs) for _ in learners]), strict=True)
        wrong.append(np.mean(shares))
        for adam, own in zip((network, contexts), slopes, strict=True):
            adam.descend(summed(*own))
    first, last = (100 * np.mean(part) for part in (wrong[: 1 + steps // 5], wrong[-1 - steps // 5 :]))
    log.info("sequence training: denominator frames in a wrong phone went from %.1f%% to %.1f%%", first, last)
