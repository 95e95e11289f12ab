"""Cepstral mean and variance normalisation (CMVN) by speaker.

When a speaker says little, the estimates are drawn towards those of a typical training speaker.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlseg.runtime.jit import Array

_MEAN_PRIOR_FRAMES, _VARIANCE_PRIOR_FRAMES = 30.0, 300.0
_ODD_LEVEL = 2.5  # in log energy (11 dB); nearly all utterances of a session lie closer than this to their speaker's
_PAUSE_DEVIATIONS = 3


class CmvnStats(NamedTuple):
    """Sums over a speaker's frames. Each has a value for every dimension."""

    weight: Array
    total: Array
    squares: Array

    @classmethod
    def of(cls, values: Array, weights: Array) -> "CmvnStats":
        weighted = weights * values
        return cls(weights.sum(0), weighted.sum(0), (weighted * values).sum(0))

    @classmethod
    def empty(cls, dimension: int) -> "CmvnStats":
        return cls(*np.zeros((3, dimension)))

    @property
    def dimension(self) -> int:
        return len(self.weight)

    @property
    def frames(self) -> float:
        """How many frames of speech were counted."""
        return float(self.weight[0])

    def leading(self, dimension: int) -> "CmvnStats":
        """The sums for the first few dimensions."""
        return CmvnStats(*(sums[:dimension] for sums in self))


class CmvnPrior(NamedTuple):
    """A typical training speaker."""

    mean: Array  # over all speakers
    variance: Array  # within a speaker


def cepstral_stats(frames: Array) -> CmvnStats:
    frames = frames.astype(np.float64)
    return CmvnStats.of(frames, np.ones_like(frames))


def levelled(stretches: Sequence[CmvnStats], unit: float | None) -> tuple[CmvnStats, Array]:
    """The sums over one speaker's stretches of speech, and the gain that each was given first.

    A stretch that is far louder or quieter than the speaker's median is brought to that level by a gain, which is added
    to the zeroth cepstrum. `unit` is that cepstrum's rise for one of log energy; None if it is not known to be a level.
    """
    weight, total, squares = np.stack(stretches, axis=1)
    frames, gains = weight[:, 0], np.zeros(len(stretches))
    if unit is not None:
        levels = total[:, 0] / np.maximum(frames, 1)
        order = np.argsort(levels)
        median = levels[order[np.searchsorted(frames[order].cumsum(), frames.sum() / 2)]]
        gains = (median - levels) * (np.abs(median - levels) > _ODD_LEVEL * unit) * (frames > 0)
        squares[:, 0] += gains * (2 * total[:, 0] + gains * frames)
        total[:, 0] += gains * frames
    return CmvnStats(weight.sum(0), total.sum(0), squares.sum(0)), gains


def cmvn_prior(speakers: Sequence[CmvnStats]) -> CmvnPrior:
    weight, total, squares = np.stack(speakers, axis=1)
    within = (squares - total**2 / np.maximum(weight, 1e-9)).sum(0)
    weight = np.maximum(weight.sum(0), 1e-9)
    return CmvnPrior(total.sum(0) / weight, np.maximum(within / weight, 1e-6))


def mean_and_deviation(stats: CmvnStats, prior: CmvnPrior, has_level: bool = False) -> tuple[Array, Array]:
    """If the first dimension is a level, its mean is the speaker's alone, since a recording's gain is arbitrary."""
    weight, total, squares = stats
    mean = (total + _MEAN_PRIOR_FRAMES * prior.mean) / (weight + _MEAN_PRIOR_FRAMES)
    if has_level and stats.frames:
        mean[0] = total[0] / weight[0]
    scatter = squares - 2 * mean * total + weight * mean**2
    deviation = np.sqrt((scatter + _VARIANCE_PRIOR_FRAMES * prior.variance) / (weight + _VARIANCE_PRIOR_FRAMES))
    return mean.astype(np.float32), deviation.astype(np.float32)


def with_pauses(normalised: Array, gaps: Array) -> Array:
    """What is in a gap is unlike anything a model has heard, so the utterance's quietest frames stand in for it."""
    dimension = normalised.shape[1]
    heard = -_PAUSE_DEVIATIONS * np.eye(1, dimension) if gaps.all() else normalised[~gaps]
    quiet = heard[heard[:, 0] <= np.percentile(heard[:, 0], 5)]
    normalised[gaps] = np.resize(quiet, (gaps.sum(), dimension))
    return normalised
