"""Linear discriminant analysis (LDA), with an earlier model's states as the classes."""

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from mlseg.corpus.corpus import Corpus, Item
from mlseg.features.vectors import FRAMES_A_VECTOR, Projection
from mlseg.model.alignment import frame_states, read_alignments
from mlseg.model.frontend import REACH, WINDOW, Frontend, by_utterance, windows
from mlseg.model.parameters import whiteners
from mlseg.runtime.jit import Array
from mlseg.runtime.workers import Workers
from mlseg.training.clustering import group_sums

_FRAMES_AT_ONCE = 20_000

_WINDOW_RIDGE = 1e-3
# Of a standardised vector's variance. It keeps a few minutes of speech from being fitted through a thousand dimensions.
_VECTOR_RIDGE, _VECTOR_PRIOR = 0.01, 2000


class _Sums(NamedTuple):
    """With z a row of values and a final 1."""

    by_state: Array  # the sum of z
    squares: Array  # the sum of z z'

    @classmethod
    def of(cls, values: Array, labels: Array, states: int) -> _Sums:
        values = np.pad(values, ((0, 0), (0, 1)), constant_values=1)
        return cls(group_sums(values, labels, states), (values.T @ values).astype(float))

    @classmethod
    def total(cls, parts: Iterable[_Sums]) -> _Sums:
        return reduce(lambda a, b: cls(a.by_state + b.by_state, a.squares + b.squares), parts)

    @property
    def frames(self) -> float:
        return float(self.squares[-1, -1])

    @property
    def mean(self) -> Array:
        return self.squares[-1, :-1] / self.frames

    @property
    def covariance(self) -> Array:
        return self.squares[:-1, :-1] / self.frames - np.outer(self.mean, self.mean)

    def directions(self, ridge: Array, dimension: int) -> Array:
        """Those that best tell the states apart, each scaled to unit variance. `ridge` is added to the variances."""
        counts = self.by_state[:, -1:]
        centred = (self.by_state[:, :-1] - counts * self.mean) / np.sqrt(counts + 1)
        whitener = whiteners((self.covariance + np.diag(ridge))[None])[0]
        between = whitener @ centred.T @ centred @ whitener.T
        return np.ascontiguousarray(whitener.T @ np.linalg.eigh(between)[1][:, : -dimension - 1 : -1], np.float32)


def _window_sums(frontend: Frontend, states: int, offsets: Array, items: Sequence[Item]) -> _Sums:
    utterances = by_utterance(frontend.frames(*items), items)
    spliced = np.concatenate([windows(own, 0, len(own), offsets) for own in utterances])
    return _Sums.of(spliced, frame_states(np.concatenate(read_alignments(items))), states)


def lda_matrix(frontend: Frontend, corpus: Corpus, states: int, dimension: int, frames: int, workers: Workers) -> Array:
    """A projection of the front end's window, which gives no weight to any but its middle `frames`."""
    task = partial(_window_sums, frontend, states, WINDOW[abs(WINDOW) <= frames // 2])
    sums = _Sums.total(workers.map(task, corpus.shards(_FRAMES_AT_ONCE)))
    matrix = sums.directions(np.full(len(sums.mean), _WINDOW_RIDGE), dimension)
    return np.pad(matrix, [[(REACH - frames // 2) * frontend.width] * 2, [0, 0]])


def _vector_sums(states: int, items: Sequence[Item]) -> _Sums:
    labels = [frame_states(alignment)[::FRAMES_A_VECTOR] for alignment in read_alignments(items)]
    values = [item.vectors.read(0, len(own)) for item, own in zip(items, labels, strict=True) if item.vectors]
    return _Sums.of(np.concatenate(values), np.concatenate(labels), states)


def vector_projection(corpus: Corpus, states: int, dimension: int, workers: Workers) -> Projection:
    sums = _Sums.total(workers.map(partial(_vector_sums, states), corpus.shards(_FRAMES_AT_ONCE)))
    variance = sums.covariance.diagonal().clip(1e-6)
    matrix = sums.directions((_VECTOR_RIDGE + _VECTOR_PRIOR / sums.frames) * variance, dimension)
    mean, deviation = sums.mean.astype(np.float32), np.sqrt(variance).astype(np.float32)
    return Projection(mean, deviation, deviation[:, None] * matrix)
