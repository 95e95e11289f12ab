"""A pretrained encoder's vectors for an utterance: one for every two frames of cepstra, held as bytes.

Each layer's output is standardised frame by frame. The lower and the upper layers are then averaged apart, and set
side by side. Vector j is centred between the cepstral frames 2 j and 2 j + 1.
"""

import hashlib
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mlseg.features.audio import Samples
from mlseg.features.vectors import FRAMES_A_VECTOR, EncoderName
from mlseg.formats.bundle import Arrays
from mlseg.nn.whisper import WhisperEncoder
from mlseg.runtime.jit import Array

RATE = 16000
WINDOW, MARGIN = 500, 50  # vectors: those kept from one run of the encoder, and those heard on each side of them
STEP, ZERO = 1 / 16, 128  # a code c stands for (c - ZERO) x STEP

FFT_SIZE, _SHIFT = 400, 160  # samples
_HOP = FRAMES_A_VECTOR * _SHIFT
_LEAD = 80  # samples before the first spectrum's window, which centres it between the first two frames of cepstra
_TAPER = np.hanning(FFT_SIZE + 1)[:-1].astype(np.float32) / 32768
_RANGE = 8.0  # in log10 power: Whisper's floor, below the loudest band
_PEAK = 1.5  # where the loudest band is put, so that the recording's level does not matter; usual for ordinary speech
_BUILDING = threading.Lock()


def layer_groups(layers: int) -> tuple[tuple[int, ...], ...]:
    """The layers that are averaged, counted from 1: from a third to half way up, and the rest above them."""
    half = max(1, layers // 2)
    return tuple(range(max(1, layers // 3), half + 1)), tuple(range(min(half + 1, layers), layers + 1))


@dataclass(frozen=True)
class Encoder:
    name: str  # on Hugging Face, or of the folder that it first came from
    source: str  # the folder or name that it was opened by
    heads: int
    groups: tuple[tuple[int, ...], ...]
    filters: Array  # (bands, frequencies): the mel filters
    weights: Arrays
    _built: list[WhisperEncoder] = field(default_factory=list, compare=False, repr=False)

    @cached_property
    def identity(self) -> EncoderName:
        """Its stamp is the same for two encoders that give the same vectors."""
        digest = hashlib.sha256(ascii((self.heads, self.groups)).encode())
        for _, array in sorted(self.weights.items()):
            digest.update(array.tobytes())
        return EncoderName(self.name, digest.hexdigest()[:16], self.source)

    @property
    def dimension(self) -> int:
        return len(self.groups) * int(self.weights["positions"].shape[1])

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_built": []}

    def _network(self) -> WhisperEncoder:
        with _BUILDING:
            if not self._built:
                layers = [layer for group in self.groups for layer in group]
                self._built.append(WhisperEncoder(self.weights, self.heads, layers))
        return self._built[0]

    def log_mel(self, samples: Samples) -> Array:
        """Whisper's input, (bands, spectra), for the windows that start at every 160th sample."""
        from scipy.fft import rfft

        frames = np.lib.stride_tricks.sliding_window_view(samples, FFT_SIZE)[::_SHIFT]
        spectra = rfft(frames * _TAPER)
        bands = np.log10(np.maximum(self.filters @ (spectra.real**2 + spectra.imag**2).T, 1e-20))
        return (np.maximum(bands - bands.max(), -_RANGE) + _PEAK + 4) / 4

    def codes(self, mel: Array, delay: float = 0.0) -> Array:
        """(vectors, dimension) bytes."""
        position = round(delay * (WINDOW + 2 * MARGIN - mel.shape[1] // FRAMES_A_VECTOR))
        outputs, means = iter(self._network()(mel, position)), []
        for group in self.groups:
            total = np.zeros((1, 1), np.float32)
            for _ in group:
                values = next(outputs)
                values -= values.mean(1, keepdims=True)
                total = total + values / np.sqrt((values * values).mean(1, keepdims=True) + np.float32(1e-10))
            means.append(total / len(group))
        return (np.hstack(means) / np.float32(STEP) + np.float32(ZERO + 0.5)).clip(0, 255).astype(np.uint8)

    def encode(self, blocks: Iterable[Samples], delay: float = 0.0) -> Array:
        """The codes of consecutive blocks of samples at `RATE`, a window at a time.

        A `delay` of up to 1 hears a short stretch as if it came late in a window, as speech in a long recording does.
        """
        parts = [self.codes(self.log_mel(samples), delay)[kept] for samples, kept in windows(blocks)]
        return np.concatenate([np.empty((0, self.dimension), np.uint8), *parts])


def windows(blocks: Iterable[Samples]) -> Iterator[tuple[Samples, slice]]:
    """Overlapping stretches of the samples, and which of each one's vectors to keep. The last is padded with zeros."""
    held, first, spare = np.empty(0, np.float32), 0, FFT_SIZE - _SHIFT
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) >= (size := _LEAD + (first + WINDOW + MARGIN) * _HOP + spare):
            yield held[_LEAD:size], slice(first, first + WINDOW)
            held, first = held[(first + WINDOW - MARGIN) * _HOP :], MARGIN
    vectors = -(-len(held) // _HOP)
    if vectors > first:
        yield np.pad(held, (0, _LEAD + vectors * _HOP + spare - len(held)))[_LEAD:], slice(first, vectors)
