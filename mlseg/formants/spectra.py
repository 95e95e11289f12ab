"""The spectra that the tracker works from, and what the inverse maps see of them. Time is the last axis."""

import functools

import numpy as np

from mlseg.features.cepstra import frame_count
from mlseg.features.spectrum import PowerSpectrum
from mlseg.runtime.jit import Array, kernel

RATE = 16000
NARROWEST_BAND = 2800  # Hz: the inverse maps know nothing narrower than a telephone's
# Band centres in Hz: close enough to show harmonics around F1, and wider apart above.
BANDS = np.concatenate([np.arange(0, 1250, 31.25), np.arange(1250, 4750, 62.5), np.arange(4750, 8001, 125)])
FEATURES = len(BANDS) + len(BANDS[1::2])

_NEAR = np.array([0.25, 0.5, 0.25], np.float32)  # taps that smooth over neighbouring frames
_FAR = (np.hanning(17)[1:-1] / 8).astype(np.float32)  # taps that smooth over 150 ms
_SILENT = 1e-6  # power, on the 16-bit scale: far below one bit of noise
_RANGE = 17.0  # nepers of power kept below a frame's peak: 74 dB
# The fall over 500 Hz that marks the end of the band. Below a telephone's edge it must be too steep for a vowel.
_CLIFF = np.select([BANDS >= NARROWEST_BAND, BANDS >= 700], [10**-2.5, 10**-5.5], 0)


@functools.cache
def _plan() -> tuple[PowerSpectrum, Array]:
    spectrum = PowerSpectrum(RATE)
    filters = np.array([np.interp(spectrum.frequencies, BANDS, row) for row in np.eye(len(BANDS))])
    filters[:, spectrum.frequencies == 0] = 0
    # Scaled so that a sinusoid's peak is its mean square.
    filters *= 2 / (np.hanning(spectrum.length) ** 0.85).sum() ** 2 * (BANDS[1] / np.gradient(BANDS))[:, None]
    return spectrum, filters.astype(np.float32)


@kernel
def smooth(rows: Array, taps: Array, step: int) -> Array:
    """Every `step`th row, the first being row `step - 1`, filtered along its length. The ends repeat."""
    length, reach = rows.shape[1], len(taps) // 2
    result = np.zeros((len(rows) // step, length), np.float32)
    padded = np.empty(length + 2 * reach, np.float32)
    for row in range(len(result)):
        source, target = rows[step * row + step - 1], result[row]
        for t in range(reach):
            padded[t] = source[0]
            padded[reach + length + t] = source[length - 1]
        middle = padded[reach:]
        for t in range(length):
            middle[t] = source[t]
        for k in range(len(taps)):
            tap, shifted = taps[k], padded[k:]
            for t in range(length):
                target[t] += tap * shifted[t]
    return result


def band_powers(samples: Array) -> tuple[Array, Array]:
    """Pre-emphasised power density, (bands, frames), and each frame's mean square, from samples at 16 kHz.

    Each spectrum is averaged with its neighbours, so that it does not depend on where the pitch pulses fall.
    """
    spectrum, filters = _plan()
    powers, energy = spectrum.band_energies(samples, frame_count(len(samples), RATE), filters)
    powers += _SILENT
    return smooth(powers, _NEAR, 1), energy / spectrum.length + _SILENT


def describe(powers: Array, step: int = 1) -> Array:
    """The input to the inverse maps, (frames, FEATURES): the log spectrum, and that of the 150 ms around it.

    Both are relative to the frame's peak, so the recording level does not matter. Every `step`th frame is taken.
    """
    features = np.concatenate([powers[:, ::step], smooth(powers, _FAR, 2)[:, ::step]])
    return relative_to_peak(np.log(features, out=features))


def relative_to_peak(features: Array) -> Array:
    """The last step of `describe`, in place, from log powers that are (FEATURES, frames)."""
    features -= features[: len(BANDS)].max(axis=0) - _RANGE / 2
    return np.clip(features, -_RANGE / 2, _RANGE, out=features).T


def upper_edge(powers: Array) -> float:
    """Where the recording's band ends, in Hz: where the mean spectrum falls steeply and does not rise again."""
    mean = powers.mean(axis=1)
    above = np.maximum.accumulate(mean[::-1])[::-1]
    beyond = np.interp(BANDS + 500, BANDS, above)
    cliff = (mean == above) & (beyond < _CLIFF * above) & (beyond < 1e-4 * above[0])
    if not cliff.any():
        return RATE / 2
    return float(BANDS[above >= 0.03 * above[cliff.argmax()]][-1])
