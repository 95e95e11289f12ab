"""The kernel behind `PowerSpectrum`: sixteen frames at a time, one in each lane, from samples to band energies.

The FFT is our own so that framing, window, transform and filter bank are one pass over frames that stay in the cache.
The same steps with numpy and `scipy.fft` take several times as long; docs/speed.md has the figure.

A real frame of N samples is transformed as N / 2 complex ones, z[m] = x[2m] + i x[2m+1], by radix-2 steps. Then

    2 X[k] = (Z[k] + Z*[N/2 - k]) - i exp(-2πi k / N) (Z[k] - Z*[N/2 - k])

A work area has a row of lanes for each number; a complex number takes two rows.
"""

import numpy as np

from mlseg.runtime.jit import Array, bare_helper, float32, kernel
from mlseg.runtime.lanes import LANES, broadcast, load, splat, store, transpose

_PAIR = 2 * LANES


@bare_helper
def _transform(work: Array, twiddles: Array, half: int) -> None:
    """The complex FFT, in place, from bit-reversed order.

    `twiddles` holds the real and imaginary parts of exp(-2πi k / N).
    """
    span = 1
    while span < half:
        step = 2 * half // span
        for first in range(0, half, 2 * span):
            for j in range(span):
                low, high = (first + j) * _PAIR, (first + j + span) * _PAIR
                cosine, sine = broadcast(twiddles, j * step), broadcast(twiddles, j * step + 1)
                a, b, c, d = load(work, low), load(work, low + LANES), load(work, high), load(work, high + LANES)
                real, imaginary = c * cosine - d * sine, c * sine + d * cosine
                store(work, low, a + real)
                store(work, low + LANES, b + imaginary)
                store(work, high, a - real)
                store(work, high + LANES, b - imaginary)
        span *= 2


@bare_helper
def _power(work: Array, twiddles: Array, half: int, power: Array) -> None:
    """|X[k]|² from Z, by the module's equation, for k and N / 2 - k together."""
    quarter = splat(float32(0.25))
    for k in range(half // 2 + 1):
        low, high = k * _PAIR, (half - k) * _PAIR if k else 0
        cosine, sine = broadcast(twiddles, 2 * k), broadcast(twiddles, 2 * k + 1)
        a, b, c, d = load(work, low), load(work, low + LANES), load(work, high), load(work, high + LANES)
        real, imaginary = (b + d) * cosine + (a - c) * sine, (b + d) * sine - (a - c) * cosine
        one, two = a + c + real, b - d + imaginary
        store(power, k * LANES, quarter * (one * one + two * two))
        one, two = a + c - real, b - d - imaginary
        store(power, (half - k) * LANES, quarter * (one * one + two * two))


@kernel
def band_energies(
    samples: Array,
    count: int,
    shift: int,
    emphasis: float,
    window: Array,
    places: Array,
    twiddles: Array,
    filters: Array,
    memory: Array,
    bands: Array,
) -> None:
    """Fills a row of `bands` for each filter, and a last one with the energies. Its width is a multiple of LANES.

    `places` is each sample's row in the work area. `memory` has room for two frames of N samples and a tile.
    """
    length, size, width = len(window), len(places), bands.shape[1]
    frames, work, tile = memory, memory[size * LANES :], memory[2 * size * LANES :]
    spans = np.empty((len(filters), 2), np.int64)
    for band in range(len(filters)):
        begin, end = 0, filters.shape[1]
        while begin < end and filters[band, begin] == 0:
            begin += 1
        while begin < end and filters[band, end - 1] == 0:
            end -= 1
        spans[band, 0], spans[band, 1] = begin, end
    zero, lag = splat(float32(0)), splat(float32(emphasis))
    for first in range(0, count, LANES):
        for start in range(0, length, LANES):
            n = min(start, length - LANES)
            for lane in range(LANES):
                store(tile, lane * LANES, load(samples, min(first + lane, count - 1) * shift + n))
            transpose(tile, frames, n * LANES)
        origin, mean, energy, before = load(frames, 0), zero, zero, zero
        for n in range(length):
            mean = mean + (load(frames, n * LANES) - origin)  # so that a constant frame is exactly silent
        mean = origin + mean * splat(float32(1 / length))
        for n in range(length):
            value = load(frames, n * LANES) - mean
            store(work, places[n] * LANES, broadcast(window, n) * (value - lag * before))
            energy, before = energy + value * value, value
        for n in range(length, size):
            store(work, places[n] * LANES, zero)
        _transform(work, twiddles, size // 2)
        _power(work, twiddles, size // 2, frames)
        for band in range(len(filters)):
            total = zero
            for k in range(spans[band, 0], spans[band, 1]):
                total = total + broadcast(filters, band * filters.shape[1] + k) * load(frames, k * LANES)
            store(bands, band * width + first, total)
        store(bands, len(filters) * width + first, energy)
