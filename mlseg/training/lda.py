"""Linear discriminant analysis (LDA) of a window of frames, with an earlier model's states as the classes."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from mlseg.corpus.corpus import Corpus, Item
from mlseg.model.alignment import FRAMES, STATE, read_alignments
from mlseg.model.frontend import Frontend, by_utterance, windows
from mlseg.model.parameters import whiteners
from mlseg.runtime.jit import Array
from mlseg.runtime.workers import Workers
from mlseg.training.clustering import group_sums

_FRAMES_AT_ONCE = 20_000


def _sums(frontend: Frontend, states: int, items: Sequence[Item]) -> tuple[Array, Array]:
    """With z a window of frames and a final 1: its sum for each state, and the sum of z z'."""
    spliced = np.concatenate([windows(own, 0, len(own)) for own in by_utterance(frontend.normalised(*items), items)])
    spliced = np.pad(spliced, ((0, 0), (0, 1)), constant_values=1)
    rows = np.concatenate(read_alignments(items))
    return group_sums(spliced, rows[:, STATE].repeat(rows[:, FRAMES]), states), (spliced.T @ spliced).astype(float)


def lda_matrix(frontend: Frontend, corpus: Corpus, states: int, dimension: int, workers: Workers) -> Array:
    """The directions that best tell the states apart, each scaled to unit variance."""
    size = len(frontend.matrix)
    sums, squares = np.zeros((states, size + 1)), np.zeros((size + 1, size + 1))
    for more_sums, more_squares in workers.map(partial(_sums, frontend, states), corpus.shards(_FRAMES_AT_ONCE)):
        sums += more_sums
        squares += more_squares
    frames, mean = squares[-1, -1], squares[-1, :-1] / squares[-1, -1]
    centred = (sums[:, :-1] - sums[:, -1:] * mean) / np.sqrt(sums[:, -1:] + 1)
    whitener = whiteners((squares[:-1, :-1] / frames - np.outer(mean, mean) + 1e-3 * np.eye(size))[None])[0]
    between = whitener @ centred.T @ centred @ whitener.T
    return np.ascontiguousarray(whitener.T @ np.linalg.eigh(between)[1][:, : -dimension - 1 : -1], np.float32)
