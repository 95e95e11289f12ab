"""What the intermediate layer is anchored to in training: the tracker's formants, or tracks that the user supplies."""

import numpy as np

from mlseg.features.cmvn import CmvnStats
from mlseg.runtime.jit import Array

ANCHORED_FORMANTS = 3
MAX_OWN_TRACKS = 24
_FIRST_DEVIATION, _FIRST_AMPLITUDE = 4, 8  # a formant archive starts with four each of frequencies, these, and those
TRACKER_COLUMNS = _FIRST_AMPLITUDE + ANCHORED_FORMANTS  # how many of its columns are read
_WELL_MEASURED = 0.05  # a deviation of this share of the frequency halves a frame's weight


def track_values(tracks: Array, own: bool) -> tuple[Array, Array]:
    """The values and their variances: the log frequencies of F1 to F3, then their levels in dB.

    Or, if the archive is the user's `own`, its columns. NaN marks a gap, which gets an infinite variance.
    """
    if own:
        return np.nan_to_num(tracks), np.where(np.isnan(tracks), np.inf, 0).astype(tracks.dtype)
    hertz = np.maximum(tracks[:, :ANCHORED_FORMANTS], 1)
    deviations, levels = (tracks[:, at : at + ANCHORED_FORMANTS] for at in (_FIRST_DEVIATION, _FIRST_AMPLITUDE))
    return np.hstack([np.log(hertz), levels]), np.hstack([(deviations / hertz) ** 2, np.zeros_like(levels)])


def formant_stats(tracks: Array, own: bool = False) -> CmvnStats:
    values, variances = track_values(tracks.astype(np.float64), own)
    doubt = variances if own else np.tile(variances[:, :ANCHORED_FORMANTS], 2)
    return CmvnStats.of(values, 1 / (1 + (doubt / _WELL_MEASURED**2) ** 2))
