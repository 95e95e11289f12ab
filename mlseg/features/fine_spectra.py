"""Spectra that are finer in time than the cepstra, for placing boundaries. Frame n is centred at n x 5 ms."""

from functools import cache

import numpy as np

from mlseg.features.audio import Samples
from mlseg.features.cepstra import MfccSettings, mel_filters
from mlseg.features.spectrum import PowerSpectrum
from mlseg.runtime.jit import Array

RATE, SHIFT = 16000, 80
STEP = SHIFT / RATE  # seconds
# Each window's length in samples, and its mel bands. The short one finds a burst; the long one spans a pitch period.
_WINDOWS = ((112, 10), (256, 22))
BANDS = sum(bands for _, bands in _WINDOWS)

_MARGIN = max(length for length, _ in _WINDOWS) // 2
_LOUD = 0.97  # the quantile of the frames' energies that is taken for the level of the speech
_FLOOR = 1e-7  # of that level
_CENTRE, _SPREAD = -8.0, 3.0  # of the bands' logarithms in speech, roughly


@cache
def _plans() -> list[tuple[PowerSpectrum, Array]]:
    spectra = [(PowerSpectrum(RATE, (length, SHIFT)), MfccSettings(num_mel_bins=bands)) for length, bands in _WINDOWS]
    return [(each, mel_filters(settings, each.frequencies).astype(np.float32)) for each, settings in spectra]


def fine_spectra(samples: Samples) -> Array:
    """(frames, BANDS): log energies, relative to the level of the loud frames. The samples are at `RATE`."""
    count, padded = 1 + len(samples) // SHIFT, np.pad(samples, _MARGIN, "reflect")
    bands = np.vstack(
        [each.band_energies(padded[_MARGIN - each.length // 2 :], count, filters)[0] for each, filters in _plans()]
    )
    rank = int(_LOUD * count)
    bands *= 1 / max(np.partition(bands.sum(0), rank)[rank], 1)
    bands += np.float32(_FLOOR)
    return np.ascontiguousarray((np.log(bands, out=bands).T - np.float32(_CENTRE)) / np.float32(_SPREAD))
