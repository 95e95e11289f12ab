"""Mean and variance normalisation by speaker, drawn towards the training speakers' values when speech is scarce."""

from collections.abc import Sequence

import numpy as np

from mlseg.runtime.jit import Array

_MEAN_PRIOR_FRAMES, _VARIANCE_PRIOR_FRAMES = 30.0, 300.0
_SPEECH_LEVEL = 0.3  # of the way from an utterance's quiet frames to its loud ones
_FLAT = 1e-2
_PAUSE_DEVIATIONS = 3


def weighted_sums(values: Array, weights: Array) -> Array:
    """(3, dimension): the total weight, and weighted sums of values and of their squares."""
    weighted = weights * values
    return np.stack([weights.sum(0), weighted.sum(0), (weighted * values).sum(0)])


def has_sound(cepstra: Array) -> Array:
    """For each frame, whether it is anything but digital silence, whose spectrum is flat at the floor."""
    sound = cepstra[:, 0] >= 0
    sound[~sound] = np.abs(cepstra[~sound, 1:]).max(1, initial=0) > _FLAT
    return sound


def cepstral_sums(cepstra: Array) -> Array:
    """Over the louder frames only, so that the amount of silence in a recording does not matter."""
    if not len(cepstra := cepstra[has_sound(cepstra)]):
        return np.zeros((3, cepstra.shape[1]))
    level = np.sort(cepstra[:, 0])
    quiet, loud = level[len(level) // 20], level[-1 - len(level) // 20]
    speech = cepstra[cepstra[:, 0] >= quiet + _SPEECH_LEVEL * (loud - quiet)].astype(np.float64)
    return weighted_sums(speech, np.ones_like(speech))


def typical(sums: Sequence[Array]) -> Array:
    """(2, dimension): the mean over speakers, and the variance within a speaker."""
    weight, total, squares = np.stack(sums, axis=1)
    within = (squares - total**2 / np.maximum(weight, 1e-9)).sum(0)
    weight = np.maximum(weight.sum(0), 1e-9)
    return np.stack([total.sum(0) / weight, np.maximum(within / weight, 1e-6)])


def mean_and_deviation(sums: Array, prior: Array) -> tuple[Array, Array]:
    weight, total, squares = sums
    mean = (total + _MEAN_PRIOR_FRAMES * prior[0]) / (weight + _MEAN_PRIOR_FRAMES)
    scatter = squares - 2 * mean * total + weight * mean**2
    deviation = np.sqrt((scatter + _VARIANCE_PRIOR_FRAMES * prior[1]) / (weight + _VARIANCE_PRIOR_FRAMES))
    return mean.astype(np.float32), deviation.astype(np.float32)


def with_pauses(normalised: Array, sound: Array) -> Array:
    """Digital silence is unlike anything a model has heard, so the utterance's quietest frames stand in for it."""
    dimension = normalised.shape[1]
    heard = normalised[sound] if sound.any() else -_PAUSE_DEVIATIONS * np.eye(1, dimension)
    quiet = heard[heard[:, 0] <= np.percentile(heard[:, 0], 5)]
    normalised[~sound] = np.resize(quiet, (len(sound) - sound.sum(), dimension))
    return normalised
