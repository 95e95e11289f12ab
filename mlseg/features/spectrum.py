"""Short-time power spectra, with Kaldi's framing: mean removed, pre-emphasis, Povey window, zero padding.

The transform is one Cooley-Tukey step whose two halves are matrix products, with time as the long axis. That is
faster than a library FFT of each frame, since the window and twiddle factors fold into the matrices and BLAS uses the
widest vectors that the processor has. Writing sample n = 16 a + b and bin k = j + M c, where M = N / 16:

    Z[b, j]    = Σ_a w[n] x[n] exp(-2πi j n / N)       j = 0 .. M/2, as x is real
    X[j + M c] = Σ_b Z[b, j] exp(-2πi c b / 16)        a bin above N/2 stands for its mirror image
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

FRAME_SECONDS, SHIFT_SECONDS = 0.025, 0.01
PRE_EMPHASIS = 0.97
_RADIX = 16
_FRAMES_AT_ONCE = 128


def frame_sizes(rate: int) -> tuple[int, int]:
    """A frame's length and the shift between frames, in samples."""
    return rate // 40, rate // 100


class PowerSpectrum:
    """`frequencies` gives the frequency of each squared term: real and imaginary parts, in no useful order."""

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
        self._second = np.block([[second.real, -second.imag], [second.imag, second.real]]).astype(np.float32)

        bins = j[:, None] + stride * np.tile(c, 2)
        repeated = (bins > size // 2) & (j[:, None] % (stride // 2) == 0)
        # No filter passes 0 Hz, so that is where the bins that come out twice are sent.
        self.frequencies = (np.where(repeated, 0, np.minimum(bins, size - bins)) * rate / size).ravel()

    def band_energies(self, samples: Matrix, count: int, filters: Matrix) -> tuple[Matrix, Matrix]:
        """For the first `count` frames: `filters` applied to the power spectra, (filters, count); and the energies."""
        bands, energy = np.empty((len(filters), count), np.float32), np.empty(count, np.float32)
        _, terms, depth = self._first.shape
        ones = np.ones(self.length, np.float32)
        for start in range(0, count, _FRAMES_AT_ONCE):
            width = min(_FRAMES_AT_ONCE, count - start)
            step = samples.strides[0]
            frames = as_strided(samples[start * self.shift :], (self.length, width), (step, step * self.shift)).copy()
            frames -= ones @ frames / self.length
            np.einsum("nt,nt->t", frames, frames, out=energy[start : start + width])
            emphasised = np.zeros((depth * _RADIX, width), np.float32)
            np.multiply(frames[:-1], -PRE_EMPHASIS, out=emphasised[1 : self.length])
            emphasised[1 : self.length] += frames[1:]
            half = np.empty((terms, _RADIX, width), np.float32)
            np.matmul(self._first, emphasised.reshape(depth, _RADIX, width).swapaxes(0, 1), out=half.swapaxes(0, 1))
            spectra = (self._second @ half.reshape(-1, 2 * _RADIX, width)).reshape(-1, width)
            np.matmul(filters, np.square(spectra, out=spectra), out=bands[:, start : start + width])
        return bands, energy
