"""Where to put each boundary, given the model's own place for it and the landmarks near that.

Every 5 ms between the two phones is a candidate. Its log score is the landmark network's, less its distance from the
model's boundary over a *reach*. The boundary goes to the median of that distribution, which has the least expected
absolute error and falls on no grid. All times here are in frames of the fine spectra.
"""

from typing import NamedTuple

import numpy as np

from mlseg.nn.losses import softmax
from mlseg.runtime.jit import Array

FURTHEST = 60  # frames that a boundary may move
TRUST = 0.7  # the weight of the network's scores; one of the constants that were fitted to human marks
_OFFSETS = np.arange(-FURTHEST, FURTHEST + 1)
_SHARE = 0.9  # the most of a phone that one boundary may take
_SHORTEST = 2.0  # frames that each phone keeps, if it had them


class Candidates(NamedTuple):
    """A row for each boundary between two phones."""

    frames: Array  # (boundaries, candidates), consecutive
    distances: Array  # from the model's boundary; infinite where a frame is no candidate

    @classmethod
    def between(cls, edges: Array) -> Candidates:
        inner, lengths = edges[1:-1, None], np.diff(edges)[:, None]
        frames = inner.round().astype(int) + _OFFSETS
        moves = frames - inner
        allowed = (-_SHARE * lengths[:-1] - 0.5 <= moves) & (moves <= _SHARE * lengths[1:] + 0.5)
        return cls(frames, np.where(allowed, np.abs(moves), np.inf).astype(np.float32))

    def scores(self, cues: Array, weights: Array) -> Array:
        """`weights` has a row for each boundary."""
        return (cues.take(self.frames, 0, mode="clip") @ weights[:, :, None])[..., 0]

    def posteriors(self, scores: Array, reaches: Array) -> Array:
        return softmax(TRUST * scores - self.distances / reaches[:, None].astype(np.float32))

    def medians(self, posteriors: Array) -> Array:
        """Each frame's probability is spread evenly over the half frames on each side of it."""
        totals = posteriors.cumsum(1)
        at = np.arange(len(totals)), (totals < 0.5).sum(1)
        return self.frames[at] + 0.5 - (totals[at] - 0.5) / posteriors[at]


def in_order(inner: Array, edges: Array) -> Array:
    """New edges, from new places for the inner ones. Places that have crossed share the correction."""
    least = np.append(0, np.minimum(np.diff(edges), _SHORTEST).cumsum())
    free = (np.concatenate([edges[:1], inner, edges[-1:]]) - least).clip(edges[0], edges[-1] - least[-1])
    moved = (np.maximum.accumulate(free) + np.minimum.accumulate(free[::-1])[::-1]) / 2 + least
    return np.concatenate([edges[:1], moved[1:-1], edges[-1:]])
