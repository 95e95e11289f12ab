"""Changes to training speech that need no new alignment: of its cepstra, or of its samples."""

from functools import lru_cache

import numpy as np
import soxr

from mlseg.features.cepstra import MfccSettings, cosine_transform, mel_filters
from mlseg.runtime.jit import Array

_COLOUR_POINTS = 8


@lru_cache(256)
def warp_matrix(settings: MfccSettings, warp: float) -> Array:
    """The linear map from cepstra to those of the same smooth spectrum through a warped mel bank."""
    frequencies = np.linspace(0, settings.rate / 2, 2048)
    banks = (mel_filters(settings, frequencies, factor) for factor in (1.0, warp))
    plain, warped = (bank @ frequencies / bank.sum(1) for bank in banks)
    resampling = np.stack([np.interp(warped, plain, band) for band in np.eye(len(plain))])
    transform = cosine_transform(settings).T
    matrix = np.linalg.pinv(transform) @ resampling @ transform
    matrix[0], matrix[:, 0] = np.eye(len(matrix))[0], np.eye(len(matrix))[0]  # the level stays as it is
    return matrix.astype(np.float32)


def stretched(values: Array, labels: Array, rate: float, phase: float) -> tuple[Array, Array]:
    """The frames spoken `rate` times as fast, by interpolation, and the label of the nearest frame for each."""
    times = np.arange(min(phase, len(values) - 1), len(values) - 0.999, rate)
    before = times.astype(int)
    share = (times - before).astype(np.float32)[:, None]
    blended = values[before] * (1 - share) + values.take(before + 1, 0, mode="clip") * share
    return blended, labels[times.round().astype(int)]


def at_speed(samples: Array, speed: float) -> Array:
    """Played that many times as fast, which raises the pitch and formants alike."""
    return np.asarray(soxr.resample(samples, speed, 1, "LQ"))


def in_noise(samples: Array, decibels: float, rng: np.random.Generator) -> Array:
    """With noise that much weaker than the samples. Its spectrum is random, and tends to fall."""
    spectrum = np.fft.rfft(rng.standard_normal(1 << len(samples).bit_length(), np.float32))
    points = np.linspace(0, 1, _COLOUR_POINTS)
    log_gains = np.interp(np.sqrt(np.linspace(0, 1, len(spectrum))), points, rng.normal(-2 * points))
    noise = np.fft.irfft(spectrum * np.exp(log_gains))[: len(samples)]
    return (samples + noise * (samples.std() / noise.std() / 10 ** (decibels / 20))).astype(np.float32)
