"""Cepstral mean and variance normalisation (CMVN) by speaker.

When a speaker says little, the estimates are drawn towards those of a typical training speaker.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlseg.runtime.jit import Array

_MEAN_PRIOR_FRAMES, _VARIANCE_PRIOR_FRAMES = 30.0, 300.0
_SPEECH_LEVEL = 0.3  # of the way from an utterance's quiet frames to its loud ones
_FLAT = 1e-2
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

    def add(self, other: "CmvnStats") -> None:
        for own, more in zip(self, other, strict=True):
            own += more

    def leading(self, dimension: int) -> "CmvnStats":
        """The sums for the first few dimensions."""
        return CmvnStats(*(sums[:dimension] for sums in self))


class CmvnPrior(NamedTuple):
    """A typical training speaker."""

    mean: Array  # over all speakers
    variance: Array  # within a speaker


def has_sound(cepstra: Array) -> Array:
    """For each frame, whether it is anything but digital silence, whose spectrum is flat at the floor."""
    sound = cepstra[:, 0] >= 0
    sound[~sound] = np.abs(cepstra[~sound, 1:]).max(1, initial=0) > _FLAT
    return sound


def cepstral_stats(cepstra: Array, sound: Array) -> CmvnStats:
    """Over the louder frames only, so that the amount of silence in a recording does not matter."""
    if not len(cepstra := cepstra[sound]):
        return CmvnStats.empty(cepstra.shape[1])
    level = np.sort(cepstra[:, 0])
    quiet, loud = level[len(level) // 20], level[-1 - len(level) // 20]
    speech = cepstra[cepstra[:, 0] >= quiet + _SPEECH_LEVEL * (loud - quiet)].astype(np.float64)
    return CmvnStats.of(speech, np.ones_like(speech))


def cmvn_prior(speakers: Sequence[CmvnStats]) -> CmvnPrior:
    weight, total, squares = np.stack(speakers, axis=1)
    within = (squares - total**2 / np.maximum(weight, 1e-9)).sum(0)
    weight = np.maximum(weight.sum(0), 1e-9)
    return CmvnPrior(total.sum(0) / weight, np.maximum(within / weight, 1e-6))


def mean_and_deviation(stats: CmvnStats, prior: CmvnPrior) -> tuple[Array, Array]:
    weight, total, squares = stats
    mean = (total + _MEAN_PRIOR_FRAMES * prior.mean) / (weight + _MEAN_PRIOR_FRAMES)
    scatter = squares - 2 * mean * total + weight * mean**2
    deviation = np.sqrt((scatter + _VARIANCE_PRIOR_FRAMES * prior.variance) / (weight + _VARIANCE_PRIOR_FRAMES))
    return mean.astype(np.float32), deviation.astype(np.float32)


def with_pauses(normalised: Array, sound: Array) -> Array:
    """Digital silence is unlike anything a model has heard, so the utterance's quietest frames stand in for it."""
    dimension = normalised.shape[1]
    heard = normalised[sound] if sound.any() else -_PAUSE_DEVIATIONS * np.eye(1, dimension)
    quiet = heard[heard[:, 0] <= np.percentile(heard[:, 0], 5)]
    normalised[~sound] = np.resize(quiet, (len(sound) - sound.sum(), dimension))
    return normalised
