"""The latest samples of a stream and their cepstra, counted in frames from its start."""

import numpy as np
import soxr

from mlseg.features.audio import Samples
from mlseg.features.cepstra import MfccSettings, compute_cepstra
from mlseg.features.spectrum import FRAME_SECONDS, SHIFT_SECONDS, frame_sizes
from mlseg.runtime.jit import Array


class Stream:
    """Samples are mono, on the 16-bit scale."""

    def __init__(self, rate: int, features: MfccSettings) -> None:
        self._rate, self._features, self._shift = rate, features, frame_sizes(features.rate)[1]
        self._resampler = None if rate == features.rate else soxr.ResampleStream(rate, features.rate, 1)
        self._waiting: list[Samples] = []
        self._unframed = np.empty(0, np.float32)  # at the features' rate, from the start of the next frame
        self._samples, self._first_sample = np.empty(0, np.float32), 0
        self._cepstra, self.first = np.empty((0, features.num_ceps), np.float32), 0

    @property
    def end(self) -> int:
        """How many frames there have been."""
        return self.first + len(self._cepstra)

    def may_reach(self, frames: int, more: int = 0) -> bool:
        """Whether there may be so many frames, from the samples that are waiting and `more`."""
        return self.end + 1 + (sum(map(len, self._waiting)) + more) / (SHIFT_SECONDS * self._rate) >= frames

    def add(self, samples: Samples, wanted: int = 0) -> None:
        """The samples wait, to be framed together with later ones, until there may be `wanted` frames."""
        self._waiting.append(samples)
        if not self.may_reach(wanted):
            return
        samples, self._waiting = np.concatenate(self._waiting), []
        self._samples = np.concatenate([self._samples, samples])
        resampled = self._resampler.resample_chunk(samples) if self._resampler else samples
        self._unframed = np.concatenate([self._unframed, resampled])
        cepstra = compute_cepstra(self._unframed, self._features)
        self._cepstra = np.concatenate([self._cepstra, cepstra])
        self._unframed = self._unframed[len(cepstra) * self._shift :]

    def _sample(self, frame: float) -> int:
        return round(frame * SHIFT_SECONDS * self._rate) - self._first_sample

    def forget_before(self, frame: int) -> None:
        if frame > self.first:
            dropped = self._sample(frame)
            self._samples, self._first_sample = self._samples[dropped:], self._first_sample + dropped
            self._cepstra, self.first = self._cepstra[frame - self.first :], frame

    def cepstra(self, begin: int, end: int) -> Array:
        return self._cepstra[begin - self.first : end - self.first]

    def samples(self, begin: int, end: int, rate: int) -> Samples:
        """Those of these frames, at `rate`."""
        own = self._samples[self._sample(begin) : self._sample(end - 1 + FRAME_SECONDS / SHIFT_SECONDS)]
        return own if rate == self._rate else soxr.resample(own, self._rate, rate)
