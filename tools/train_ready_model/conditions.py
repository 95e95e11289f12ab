"""Rooms, microphones, noise and the telephone's band, applied to clean speech without moving it in time."""

from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from mlseg.features.perturb import in_noise

RATE = 16000


class Condition(NamedTuple):
    response: np.ndarray  # the room's impulse response, which starts with the direct sound
    colour: np.ndarray  # log gains, at points from 0 Hz to half the rate
    band: tuple[float, float]  # Hz
    snr: float  # dB

    def __call__(self, samples, rng):
        size = next_fast_len(len(samples) + len(self.response), real=True)
        hertz = np.linspace(0, RATE / 2, size // 2 + 1, dtype=np.float32)
        colour = np.exp(np.interp(np.sqrt(hertz / hertz[-1]), np.linspace(0, 1, len(self.colour)), self.colour))
        heard = irfft(rfft(samples, size) * rfft(self.response, size) * colour.astype(np.float32), size)
        low, high = self.band
        band = 1 / np.sqrt(1 + (low / (hertz + 1)) ** 6) * np.clip((high - hertz) / 300 + 1, 0, 1) ** 2
        heard = irfft(rfft(in_noise(heard[: len(samples)], self.snr, rng), size) * band, size)[: len(samples)]
        return (heard * (samples.std() / heard.std()) + rng.random(len(samples), np.float32) - 0.5).astype(np.float32)


def random_condition(rng):
    """Half have a room that can be heard, a fifth have the band of a telephone or an old tape, and all have noise."""
    decay = rng.uniform(0.1, 0.7)  # seconds to fall by 60 dB
    times = np.arange(int(decay * RATE)) / RATE
    response = rng.standard_normal(len(times)) * 1000 ** (-times / decay) * (times > rng.uniform(0.002, 0.015))
    response = np.convolve(response, np.hanning(rng.integers(3, 7)), "same")  # walls take more of the treble
    direct = rng.uniform(2, 20) if rng.random() < 0.5 else rng.uniform(20, 50)  # dB above the reverberation
    response *= 10 ** (-direct / 20) / np.linalg.norm(response)
    response[0] = 1
    narrow = rng.uniform(100, 300), rng.choice([3400, 3700, rng.uniform(3400, 6000)])
    band = narrow if rng.random() < 0.2 else (rng.uniform(10, 100), RATE)
    colour = rng.normal(0, 0.4, 8) + np.linspace(0, rng.normal(0, 0.8), 8)
    return Condition(response.astype(np.float32), colour, band, rng.triangular(8, 45, 75))
