"""Cepstral mean and variance normalisation (CMVN) by speaker.

When a speaker says little, the estimates are drawn towards those of a typical training speaker. The mean of a word or
two says more about the words than about the voice, so the less the training speakers differ, the harder it is drawn.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlseg.runtime.jit import Array

LEAST_PRIOR_FRAMES, _VARIANCE_PRIOR_FRAMES = 30.0, 300.0  # on the mean and on the variance
_FRAMES_A_SAMPLE = 20.0  # neighbouring frames are alike, so this many say as much about the mean as one sample
_PRIOR_SPEAKERS = 1.0  # added to the training speakers, with a spread that gives the weakest prior
_ODD_LEVEL = 2.5  # in log energy (11 dB); nearly all utterances of a session lie closer than this to their speaker's
_PAUSE_DEVIATIONS = 3


class CmvnStats(NamedTuple):
    """Sums over a speaker's frames. Each has a value for every dimension."""

    weight: Array
    total: Array
    squares: Array

    @classmethod
    def of(cls, values: Array, weights: Array) -> CmvnStats:
        weighted = weights * values
        return cls(weights.sum(0), weighted.sum(0), (weighted * values).sum(0))

    @classmethod
    def empty(cls, dimension: int) -> CmvnStats:
        return cls(*np.zeros((3, dimension)))

    @property
    def dimension(self) -> int:
        return len(self.weight)

    @property
    def frames(self) -> float:
        """How many frames of speech were counted."""
        return float(self.weight[0])

    def leading(self, dimension: int) -> CmvnStats:
        """The sums for the first few dimensions."""
        return CmvnStats(*(sums[:dimension] for sums in self))


class CmvnPrior(NamedTuple):
    """A typical training speaker."""

    mean: Array  # over all speakers
    variance: Array  # within a speaker
    frames: Array | float = LEAST_PRIOR_FRAMES  # how many frames the mean counts for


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


def with_speaker_spread(prior: CmvnPrior, speakers: Sequence[CmvnStats]) -> CmvnPrior:
    """The prior on the mean gets the strength that the variance between these speakers' means implies."""
    means = np.array([own.total / own.weight for own in speakers if own.frames] or [prior.mean])
    widest = _FRAMES_A_SAMPLE / LEAST_PRIOR_FRAMES
    between = (len(means) * means.var(0) / prior.variance + _PRIOR_SPEAKERS * widest) / (
        len(means) - 1 + _PRIOR_SPEAKERS
    )
    return prior._replace(frames=_FRAMES_A_SAMPLE / np.minimum(between, widest))


def _mean_prior_frames(stats: CmvnStats, prior: CmvnPrior, first: int) -> Array:
    """Fewer than the prior's if the mean, from dimension `first` on, is further off than a training speaker's would be.

    That is so with another microphone, whose effect must be taken out however little is said.
    """
    weight = np.maximum(stats.weight, 1e-9)
    chance = 1 + prior.frames / weight  # the variance of the mean that is seen, over that of speakers' true means
    squares = (stats.total / weight - prior.mean) ** 2 * prior.frames / (_FRAMES_A_SAMPLE * prior.variance * chance)
    excess = max(0.0, squares[first:].sum() / max(1, len(squares) - first) - 1)
    return np.maximum(prior.frames / (1 + excess * chance), LEAST_PRIOR_FRAMES)


def mean_and_deviation(stats: CmvnStats, prior: CmvnPrior, has_level: bool = False) -> tuple[Array, Array]:
    """If the first dimension is a level, its mean is the speaker's alone, since a recording's gain is arbitrary."""
    (weight, total, squares), frames = stats, _mean_prior_frames(stats, prior, has_level)
    mean = (total + frames * prior.mean) / (weight + frames)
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
