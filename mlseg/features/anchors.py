"""What the intermediate layer is anchored to in training: the tracker's log formant frequencies."""

import numpy as np

from mlseg.features.normalise import weighted_sums
from mlseg.runtime.jit import Array

ANCHORED_FORMANTS = 3
_FIRST_DEVIATION = 4  # a formant archive starts with four frequencies and their four deviations
_WELL_MEASURED = 0.05  # a deviation of this share of the frequency halves a frame's weight


def log_formants(tracks: Array) -> tuple[Array, Array]:
    """The log frequencies of F1 to F3, and their variances."""
    hertz = np.maximum(tracks[:, :ANCHORED_FORMANTS], 1)
    return np.log(hertz), (tracks[:, _FIRST_DEVIATION : _FIRST_DEVIATION + ANCHORED_FORMANTS] / hertz) ** 2


def formant_sums(tracks: Array) -> Array:
    values, variances = log_formants(tracks.astype(np.float64))
    return weighted_sums(values, 1 / (1 + (variances / _WELL_MEASURED**2) ** 2))
