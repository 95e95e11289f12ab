"""Mean and variance normalisation by speaker, drawn towards the training speakers' values when speech is scarce."""

from collections.abc import Sequence

import numpy as np

from mlseg.runtime.jit import Array

_MEAN_PRIOR_FRAMES, _VARIANCE_PRIOR_FRAMES = 30.0, 300.0
_SPEECH_LEVEL = 0.3  # of the way from an utterance's quiet frames to its loud ones


def weighted_sums(values: Array, weights: Array) -> Array:
    """(3, dimension): the total weight, and weighted sums of values and of their squares."""
    weighted = weights * values
    return np.stack([weights.sum(0), weighted.sum(0), (weighted * values).sum(0)])


def cepstral_sums(cepstra: Array) -> Array:
    """Over the louder frames only, so that the amount of silence in a recording does not matter."""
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


def normalised_cepstra(cepstra: Array, sums: Array, prior: Array) -> Array:
    mean, deviation = mean_and_deviation(sums, prior)
    return (cepstra.astype(np.float32, copy=False) - mean) / deviation
