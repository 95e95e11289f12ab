"""Formant candidates: the poles of linear predictors, found for many frames at once."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from mlseg.formants.spectra import BANDS
from mlseg.runtime.jit import Array, kernel

_LANES = 128  # frames solved side by side: the innermost loops run over them, so that they vectorise
_ITERATIONS = 14  # Durand-Kerner steps for each pair of roots
_WHITE_FLOOR = 2e-6  # keeps the predictor stable in single precision
_ONE, _ZERO, _TINY = np.float32(1), np.float32(0), np.float32(1e-20)


@kernel
def predictors(correlation: Array) -> Array:
    """Levinson's recursion. From autocorrelations, (order + 1, frames), to polynomials 1, a₁, a₂ ... of that shape."""
    size, frames = correlation.shape
    result = np.zeros((size, frames), np.float32)
    error, reflection = np.zeros(frames, np.float32), np.zeros(frames, np.float32)
    for t in range(frames):
        result[0, t] = _ONE
        error[t] = correlation[0, t]
    for order in range(1, size):
        for k in range(order):
            for t in range(frames):
                reflection[t] -= result[k, t] * correlation[order - k, t]
        for t in range(frames):
            reflection[t] = min(max(reflection[t] / error[t], np.float32(-0.9999)), np.float32(0.9999))
            error[t] *= _ONE - reflection[t] * reflection[t]
        for k in range((order + 1) // 2):
            low, high = result[k], result[order - k]
            for t in range(frames):
                low[t], high[t] = low[t] + reflection[t] * high[t], high[t] + reflection[t] * low[t]
        for t in range(frames):
            if order % 2 == 0:
                result[order // 2, t] *= _ONE + reflection[t]
            reflection[t] = _ZERO
    return result


@kernel
def quadratic_factors(polynomials: Array) -> Array:
    """Split polynomials of even order into factors z² - u z - v. Returns u, v and the last step: (3, pairs, frames).

    This is the Durand-Kerner iteration on pairs of roots, which needs only real numbers. With arithmetic modulo a
    factor, whose results have the form a z + b, each step adds to it the polynomial divided by all other factors.
    """
    pairs, frames = len(polynomials) // 2, polynomials.shape[1]
    result = np.zeros((3, pairs, frames), np.float32)
    a, b = np.zeros(_LANES, np.float32), np.zeros(_LANES, np.float32)
    c, d = np.zeros(_LANES, np.float32), np.zeros(_LANES, np.float32)
    for start in range(0, frames, _LANES):
        lanes = min(_LANES, frames - start)
        for i in range(pairs):  # the roots start evenly spaced on a circle of radius 0.9
            guess = 1.8 * math.cos(math.pi * (i + 0.45) / pairs)
            for t in range(start, start + lanes):
                result[0, i, t], result[1, i, t] = guess, -0.81
        for turn in range(_ITERATIONS * pairs):
            i = turn % pairs
            u, v, step = result[0, i, start:], result[1, i, start:], result[2, i, start:]
            for t in range(lanes):
                a[t], b[t], c[t], d[t] = _ZERO, _ONE, _ZERO, _ONE
            # Modulo factor i, a z + b becomes the polynomial, and c z + d the product of the other factors.
            for j in range(pairs):
                odd, even = polynomials[2 * j + 1, start:], polynomials[2 * j + 2, start:]
                for t in range(lanes):
                    middle = a[t] * u[t] + b[t]
                    a[t], b[t] = middle * u[t] + a[t] * v[t] + odd[t], middle * v[t] + even[t]
                if j != i:
                    other_u, other_v = result[0, j, start:], result[1, j, start:]
                    for t in range(lanes):
                        e, f = u[t] - other_u[t], v[t] - other_v[t]
                        c[t], d[t] = c[t] * (e * u[t] + f) + d[t] * e, c[t] * e * v[t] + d[t] * f
            for t in range(lanes):  # their quotient is the step, which is held to a size of 1/2
                mirror = d[t] + c[t] * u[t]
                norm = d[t] * mirror - c[t] * c[t] * v[t]
                du, dv = a[t] * d[t] - b[t] * c[t], b[t] * mirror - a[t] * c[t] * v[t]
                size = abs(du) + abs(dv)
                scale = np.copysign(_ONE, norm) / max(abs(norm), np.float32(2) * size + _TINY)
                u[t] -= du * scale
                v[t] -= dv * scale
                step[t] = size * abs(scale)
    return result


@functools.lru_cache(maxsize=512)
def _cosines(ceiling: float, pairs: int) -> Array:
    """From band powers to the autocorrelation of the spectrum below `ceiling`, as if that were the whole band."""
    hertz = (np.arange(1024) + 0.5) / 1024 * ceiling
    spread = np.array([np.interp(hertz, BANDS, row) for row in np.eye(len(BANDS))])
    matrix = np.cos(math.pi / ceiling * np.arange(2 * pairs + 1)[:, None] * hertz) @ spread.T / len(hertz)
    matrix[0] *= 1 + _WHITE_FLOOR
    return matrix.astype(np.float32)


def find_poles(powers: Array, analyses: Sequence[tuple[float, int]]) -> tuple[Array, Array]:
    """Frequencies and bandwidths in Hz, each (poles, frames), from one all-pole model for each analysis.

    An analysis is a ceiling in Hz and the number of pole pairs that model the spectrum below it. A pair of real
    poles, or one that did not settle, has an infinite bandwidth.
    """
    factors = [quadratic_factors(predictors(_cosines(*analysis) @ powers)) for analysis in analyses]
    u, v, step = np.concatenate(factors, axis=1)
    hertz = np.array([[ceiling / math.pi] for ceiling, pairs in analyses for _ in range(pairs)], np.float32)
    squared_radius = np.clip(-v, 1e-6, 0.9999)
    cosine = u / (2 * np.sqrt(squared_radius))
    bandwidth = np.where((np.abs(cosine) < 1) & (step < 0.02), -hertz * np.log(squared_radius), np.inf)
    return hertz * np.arccos(np.clip(cosine, -0.9999, 0.9999)), bandwidth
