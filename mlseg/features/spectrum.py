"""Short-time power spectra, with Kaldi's framing: mean removed, pre-emphasis, Povey window, zero padding.

The transform is one Cooley-Tukey step whose two halves are matrix products, with time as the long axis. That is
faster than a library FFT of each frame, since the window and twiddle factors fold into the matrices and BLAS uses the
widest vectors that the processor has. Writing sample n = 16 a + b and bin k = j + M c, where M = N / 16:

    Z[b, j]    = Σ_a w[n] x[n] exp(-2πi j n / N)       j = 0 .. M/2, as x is real
    X[j + M c] = Σ_b Z[b, j] exp(-2πi c b / 16)        a bin above N/2 stands for its mirror image
"""

import threading

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

FRAME_SECONDS, SHIFT_SECONDS = 0.025, 0.01
PRE_EMPHASIS = 0.97
_RADIX = 16
_VECTOR = 16  # float32 values in a cache line
_FRAMES_AT_ONCE = 9 * _VECTOR  # an odd multiple, or rows compete for the same places in the cache


def frame_sizes(rate: int) -> tuple[int, int]:
    """A frame's length and the shift between frames, in samples."""
    return rate // 40, rate // 100


class PowerSpectrum:
    """`frequencies` gives the frequency of each bin, in the order that the transform leaves them."""

    def __init__(self, rate: int) -> None:
        self.length, self.shift = frame_sizes(rate)
        size = 1 << (self.length - 1).bit_length()
        stride = size // _RADIX
        depth = -(-self.length // _RADIX)
        window = np.zeros(depth * _RADIX)
        window[: self.length] = np.hanning(self.length) ** 0.85

        n = np.arange(depth * _RADIX).reshape(depth, _RADIX).T[:, None, :]
        j = np.arange(stride // 2 + 1)
        first = window[n] * np.exp(-2j * np.pi * j[:, None] * n / size)
        self._first = np.stack([first.real, first.imag], axis=2).reshape(_RADIX, -1, depth).astype(np.float32)
        c = np.arange(_RADIX)
        second = np.exp(-2j * np.pi * c[:, None] * c / _RADIX)
        self._second = np.block([[[[second.real, -second.imag]]], [[[second.imag, second.real]]]]).astype(np.float32)

        bins = j[:, None] + stride * c
        repeated = (bins > size // 2) & (j[:, None] % (stride // 2) == 0)
        # No filter passes 0 Hz, so that is where the bins that come out twice are sent.
        self.frequencies = (np.where(repeated, 0, np.minimum(bins, size - bins)) * rate / size).ravel()
        self._ones = np.ones(self.length, np.float32)
        self._local = threading.local()

    def _scratch(self) -> Matrix:
        """This thread's two work areas, which start on a cache line. Fresh memory would cost as much as the sums."""
        if not hasattr(self._local, "scratch"):
            size = 4 * len(self.frequencies) * _FRAMES_AT_ONCE
            memory = np.empty(size + _VECTOR, np.float32)
            self._local.scratch = memory[-memory.ctypes.data // 4 % _VECTOR :][:size].reshape(2, -1)
        return self._local.scratch

    def _analyse(self, samples: Matrix) -> tuple[Matrix, Matrix]:
        """The power (bins, frames) and energy of frames given as columns. Each step writes to the other work area."""
        _, terms, depth = self._first.shape
        count = samples.shape[1]
        width = count + -count % _VECTOR
        here, there = (area[: terms * _RADIX * width].reshape(-1, width) for area in self._scratch())
        frames = here[: self.length]
        frames[:, :count], frames[:, count:] = samples, 0
        frames -= self._ones @ frames / self.length
        energy = np.einsum("nt,nt->t", frames, frames)
        there[0] = there[self.length : depth * _RADIX] = 0  # the window is zero there
        np.multiply(frames[:-1], -PRE_EMPHASIS, out=there[1 : self.length])
        there[1 : self.length] += frames[1:]
        emphasised = there[: depth * _RADIX].reshape(depth, _RADIX, width)
        np.matmul(self._first, emphasised.swapaxes(0, 1), out=here.reshape(terms, _RADIX, width).swapaxes(0, 1))
        parts = there.reshape(2, -1, _RADIX, width)
        np.matmul(self._second, here.reshape(-1, 2 * _RADIX, width), out=parts)
        real, imaginary = np.square(parts, out=parts).reshape(2, -1, width)
        real += imaginary
        return real, energy[:count]

    def band_energies(self, samples: Matrix, count: int, filters: Matrix) -> tuple[Matrix, Matrix]:
        """For the first `count` frames: `filters` applied to the power spectra, (filters, count); and the energies."""
        bands, energies = np.empty((len(filters), count), np.float32), np.empty(count, np.float32)
        step = samples.strides[0]
        frames = as_strided(samples, (self.length, count), (step, step * self.shift))
        for start in range(0, count, _FRAMES_AT_ONCE):
            block = slice(start, start + _FRAMES_AT_ONCE)
            power, energy = self._analyse(frames[:, block])
            bands[:, block], energies[block] = (filters @ power)[:, : len(energy)], energy
        return bands, energies
