"""The rates of a decaying basis, shared by all states: those that leave least error along an earlier alignment."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np

from mlseg.corpus.corpus import Corpus, Item
from mlseg.model.alignment import FRAMES, STATE, read_alignments
from mlseg.model.basis import FAMILIES
from mlseg.model.frontend import Frontend
from mlseg.model.parameters import whiteners
from mlseg.model.tree import FIRST_SPEECH_PHONE, Tree
from mlseg.nn.optimisers import compass_search
from mlseg.runtime.jit import Array
from mlseg.runtime.workers import Workers
from mlseg.training.clustering import group_sums

_GRID, _HALVINGS = 4, 6
_RIDGE = 1e-3


def position_sums(features: Array, states: Array, lengths: Array, count: int, longest: int) -> tuple[Array, Array]:
    """With z a frame and a final 1: its sum for each (state, duration, position); and the sum of z z'."""
    values = np.pad(features, ((0, 0), (0, 1)), constant_values=1)
    cells = np.repeat((states * longest + lengths - 1) * longest - (lengths.cumsum() - lengths), lengths)
    sums = group_sums(values, cells + np.arange(len(values)), count * longest**2)
    return sums.reshape(count, longest**2, -1), (values.T @ values).astype(float)


def best_rates(basis: str, sums: Array, squares: Array) -> tuple[float, ...]:
    """By a grid, then compass search. Each state is given its least-squares trajectory, in whitened coordinates."""
    family, longest, counts = FAMILIES[basis], round(sums.shape[1] ** 0.5), sums[:, :, -1]
    totals = sums.sum(1)
    within = squares[:-1, :-1] - totals[:, :-1].T / np.maximum(totals[:, -1], 1) @ totals[:, :-1]
    white = sums[:, :, :-1] @ whiteners(within[None] + np.eye(len(within)))[0].T

    def explained(rates: Array) -> float:
        shapes = np.hstack([np.pad(family.shapes(d, rates), ((0, 0), (0, longest - d))) for d in range(1, longest + 1)])
        gram, moments = (counts[:, None] * shapes) @ shapes.T + _RIDGE * np.eye(len(shapes)), shapes @ white
        return float(np.vdot(moments, np.linalg.solve(gram, moments)))

    low, high = np.array(family.rates).T
    start = max(map(np.array, product(*np.linspace(low, high, _GRID).T)), key=explained)
    best = compass_search(explained, start, (high - low) / (2 * _GRID), (low, high), _HALVINGS)
    return tuple(best.round(3).tolist())


def _shard_sums(frontend: Frontend, tree: Tree, longest: int, items: Sequence[Item]) -> tuple[Array, Array]:
    states, lengths = np.concatenate(read_alignments(items))[:, [STATE, FRAMES]].T
    speech = tree.phone_of_state[states] >= FIRST_SPEECH_PHONE
    features = frontend.features(*items)[speech.repeat(lengths)]
    return position_sums(features, states[speech], lengths[speech], len(tree.unit_of_state), longest)


def find_rates(
    basis: str, longest: int, frontend: Frontend, tree: Tree, corpus: Corpus, workers: Workers
) -> tuple[float, ...]:
    parts = workers.map(partial(_shard_sums, frontend, tree, longest), corpus.shards())
    sums, squares = next(parts)
    for more_sums, more_squares in parts:
        sums += more_sums
        squares += more_squares
    return best_rates(basis, sums, squares)
