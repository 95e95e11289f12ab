"""F0 and periodicity, from the normalised cross-correlation of the band below 1 kHz."""

import math

import numpy as np

from mlseg.formants.continuity import follow, glides
from mlseg.formants.spectra import RATE
from mlseg.runtime.jit import Array, kernel

_DECIMATION = 4
_HOP, _CENTRE = RATE // 100 // _DECIMATION, RATE // 80 // _DECIMATION
_WINDOW = 96
_SHORTEST, _LAGS = 6, 64  # periods from 667 Hz down to 58 Hz
_TAPS = 32
_LOW_PASS = (np.sinc(1700 / RATE * (np.arange(_TAPS) - 15.5)) * np.hamming(_TAPS) * 1700 / RATE).astype(np.float32)
_MARGIN = 64  # zeros at each end of the decimated signal, for windows that overhang
# A multiple of the period correlates as well as the period, so each doubling costs a little.
_PREFERENCE = (-0.05 * np.log2(1 + np.arange(_LAGS) / _SHORTEST)).astype(np.float32)
_SHARPNESS = 12
_MOVES = glides(np.array([1.2]))


@kernel
def _correlation_peaks(padded: Array, taps: Array, frames: int) -> Array:
    """The height and the exact period of the peak at each lag, (2, frames, lags). The height is 0 away from peaks."""
    count = (len(padded) - _TAPS) // _DECIMATION
    low, energy = np.zeros(count, np.float32), np.zeros(count + 1, np.float64)
    # Indices are unsigned, since a test for negative ones would keep the sums from being vectorised.
    for n in range(count):
        value = np.float32(0)
        for k in range(_TAPS):
            value += taps[k] * padded[np.uintp(_DECIMATION * n + k)]
        low[n] = value
    drift, total = low[0], 0.0
    for n in range(count):
        drift = np.float32(0.88) * drift + np.float32(0.12) * low[n] + np.float32(1e-6)  # offsets and rumble
        low[n] -= drift
        total += low[n] * low[n]
        energy[n + 1] = total
    scale = np.zeros(count, np.float32)
    for n in range(count - _WINDOW):
        scale[n] = 1 / math.sqrt(energy[np.uintp(n + _WINDOW)] - energy[n] + 1)
    peaks, curve = np.zeros((2, frames, _LAGS), np.float32), np.zeros(_LAGS + 2, np.float32)
    for t in range(frames):
        for i in range(_LAGS + 2):
            lag = _SHORTEST - 1 + i
            early = _MARGIN + _CENTRE + _HOP * t - (_WINDOW + lag) // 2
            product = np.float32(0)
            for n in range(_WINDOW):
                product += low[np.uintp(early + n)] * low[np.uintp(early + lag + n)]
            curve[i] = product * scale[np.uintp(early)] * scale[np.uintp(early + lag)]
        for i in range(_LAGS):
            left, top, right = curve[i], curve[i + 1], curve[i + 2]
            peaks[1, t, i] = _SHORTEST + i
            if top > 0.2 and top > left and top >= right:
                offset = (right - left) / (4 * top - 2 * left - 2 * right)
                peaks[0, t, i] = top + (right - left) * offset / 4
                peaks[1, t, i] += offset
    return peaks


def track_pitch(samples: Array, frames: int) -> tuple[Array, Array]:
    """For each frame, the likeliest F0 in Hz, and the correlation at that period: 1 for a perfect repeat."""
    before = _DECIMATION * _MARGIN + _TAPS // 2
    padded = np.concatenate([np.full(before, samples[0]), samples, np.full(before, samples[-1])])
    heights, periods = _correlation_peaks(padded, _LOW_PASS, frames)
    evidence = np.exp(_SHARPNESS * (heights + _PREFERENCE - 1))
    best = np.arange(frames), follow(evidence[:, None], _MOVES, np.float32(1e-4))[:, 0].argmax(axis=1)
    return RATE / _DECIMATION / periods[best], heights[best]
