"""Short-time power spectra, with Kaldi's framing: mean removed, pre-emphasis, Povey window, zero padding."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

FRAME_SECONDS, SHIFT_SECONDS = 0.025, 0.01
PRE_EMPHASIS = 0.97


def frame_sizes(rate: int) -> tuple[int, int]:
    """A frame's length and the shift between frames, in samples."""
    return rate // 40, rate // 100


class PowerSpectrum:
    """`frequencies` gives the frequency of each bin. `sizes` may replace the usual length and shift, in samples."""

    def __init__(self, rate: int, sizes: tuple[int, int] | None = None) -> None:
        self.length, self.shift = sizes or frame_sizes(rate)
        bits = (self.length - 1).bit_length()
        size = 1 << bits
        self.frequencies = np.arange(size // 2 + 1) * rate / size
        reversed_pairs = np.arange(size // 2).reshape([2] * (bits - 1)).T.ravel()
        self._tables = (
            (np.hanning(self.length) ** 0.85).astype(np.float32),
            (2 * reversed_pairs[:, None] + np.arange(2)).ravel(),
            np.exp(-2j * np.pi * self.frequencies / rate).astype(np.complex64).view(np.float32),
        )

    def band_energies(self, samples: Matrix, count: int, filters: Matrix) -> tuple[Matrix, Matrix]:
        """For the first `count` frames: `filters` applied to the power spectra, (filters, count); and the energies."""
        from mlseg.features.fourier import LANES, band_energies  # here, since loading numba takes half a second

        if count and (count - 1) * self.shift + self.length > len(samples):
            raise ValueError(f"{len(samples)} samples do not hold {count} frames")
        bands = np.empty((len(filters) + 1, count + -count % LANES), np.float32)
        memory = np.empty((4 * len(self.frequencies) + LANES) * LANES, np.float32)
        memory = memory[-memory.ctypes.data // 4 % LANES :]  # so that no vector straddles two cache lines
        samples, filters = (np.require(array, np.float32, ["C", "W"]) for array in (samples, filters))
        band_energies(samples, count, self.shift, PRE_EMPHASIS, *self._tables, filters, memory, bands)
        return bands[:-1, :count], bands[-1, :count]
