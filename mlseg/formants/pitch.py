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
# The constants below tell a voice that is out of range from one within it. They were set on synthetic vowels with an
# F0 of 20 to 2,000 Hz, like those in tests/test_tracker.py.
_LONGEST_RING = 20  # the period of the lowest F1, 200 Hz
_PULSE, _DYING, _FARTHEST = 12, 32, 120  # 3 ms, 8 ms and 30 ms
_PULSE_CONTRAST = 3.0
_SHORTEST_FULL, _SHORTEST_SHRIEK = 22.5, 7.0  # periods at the full rate: 711 Hz, and about 2,300 Hz
_MOST_PERIODS, _LOOSEST_REPEAT = 5, 0.2  # any more takes the weak voicing of real women for a shriek


@kernel
def _low_band(padded: Array, taps: Array) -> tuple[Array, Array]:
    """The decimated signal, and its energy before each sample."""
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
    return low, energy


@kernel
def _correlation_peaks(low: Array, energy: Array, frames: int) -> Array:
    """The height and the exact period of the peak at each lag, (2, frames, lags). The height is 0 away from peaks."""
    scale = np.zeros(len(low), np.float32)
    for n in range(len(low) - _WINDOW):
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


@kernel
def _is_ringing(energy: Array, centre: int, period: float) -> bool:
    """Whether the period is that of F1, dying away after one pulse of a voice that is too low to be tracked.

    Summed over whole periods, a voice's energy is level. After a pulse it peaks, with far less before and after.
    """
    width = round(period * math.ceil(_PULSE / period))

    def power(start: int) -> float:
        start = min(max(start, 0), len(energy) - 1 - width)
        return energy[start + width] - energy[start]

    top = centre
    for start in range(centre - _WINDOW // 2 - width, centre + _WINDOW // 2, 2):
        if power(start) > power(top):
            top = start
    while top > centre - _FARTHEST - _WINDOW // 2 and power(top - width // 2) > power(top):
        top -= width // 2
    while top < centre + _FARTHEST and power(top + width // 2) > power(top):
        top += width // 2
    return power(top) > _PULSE_CONTRAST * max(power(top - width - _PULSE), power(top + _DYING))


@kernel
def _mismatch(window: Array, lag: float) -> float:
    """One less the correlation of the samples with themselves at a lag, which need not be whole."""
    whole, part = int(lag), np.float32(lag % 1)
    mean, difference, total = np.float32(0), np.float32(0), np.float32(1)
    for n in range(len(window)):  # a kernel that calls `mean` imports scipy.linalg whenever it is loaded
        mean += window[n]
    mean /= np.float32(len(window))
    for n in range(len(window) - whole - 1):
        before, after = window[np.uintp(n + whole)], window[np.uintp(n + whole + 1)]
        later = before + part * (after - before) - mean
        difference += (window[n] - mean - later) ** 2
        total += (window[n] - mean) ** 2 + later**2
    return float(difference / total)


@kernel
def _is_multiple(window: Array, period: float) -> bool:
    """Whether the samples repeat as well at a fraction of the period that is too short to be tracked."""
    allowed = -1.0
    for divisor in range(
        max(2, math.ceil(period / _SHORTEST_FULL)), min(int(period / _SHORTEST_SHRIEK), _MOST_PERIODS) + 1
    ):
        if allowed < 0:
            allowed = min(1.5 * _mismatch(window, period) + 0.01, _LOOSEST_REPEAT)
        if _mismatch(window, period / divisor) < allowed:
            return True
    return False


@kernel
def _in_range(padded: Array, energy: Array, periods: Array, heights: Array) -> Array:
    """For each frame, false if its period comes from a voice above or below the range of the lags."""
    believed = np.ones(len(periods), np.bool_)
    for t in range(len(periods)):
        if heights[t] > 0 and periods[t] < _LONGEST_RING:
            centre = _MARGIN + _CENTRE + _HOP * t
            first = _DECIMATION * (centre - _WINDOW // 2) + _TAPS // 2
            window = padded[first : first + _DECIMATION * _WINDOW]
            believed[t] = not (
                _is_ringing(energy, centre, periods[t]) or _is_multiple(window, _DECIMATION * periods[t])
            )
    return believed


def track_pitch(samples: Array, frames: int) -> tuple[Array, Array]:
    """For each frame, the likeliest F0 in Hz, and the correlation at that period: 1 for a perfect repeat.

    The correlation is 0 where the voice is out of range.
    """
    before = _DECIMATION * _MARGIN + _TAPS // 2
    padded = np.concatenate([np.full(before, samples[0]), samples, np.full(before, samples[-1])])
    low, energy = _low_band(padded, _LOW_PASS)
    heights, periods = _correlation_peaks(low, energy, frames)
    evidence = np.exp(_SHARPNESS * (heights + _PREFERENCE - 1))
    best = np.arange(frames), follow(evidence[:, None], _MOVES, np.float32(1e-4))[:, 0].argmax(axis=1)
    heights, periods = heights[best], periods[best]
    return RATE / _DECIMATION / periods, heights * _in_range(padded, energy, periods, heights)
