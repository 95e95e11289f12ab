"""Mel-frequency cepstra, equal to those of Kaldi's `compute-mfcc-feats --dither=0`."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from mlseg.features.audio import AudioSettings, Samples, audio_blocks
from mlseg.features.spectrum import FRAME_SECONDS, SHIFT_SECONDS, PowerSpectrum, frame_sizes
from mlseg.formats.datadir import Utterance
from mlseg.formats.stamp import check_fresh
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.settings import about, load_settings

Matrix = NDArray[np.float32]

MAX_DEFAULT_RATE = 16000
_LIFTER = 22
_FLOOR = np.finfo(np.float32).eps
_WARP_LOW, _WARP_MARGIN = 100.0, 500.0  # Hz: the warp is a plain scaling from the first to Nyquist less the second


class MfccSettings(AudioSettings, frozen=True):
    sample_rate: Annotated[int | None, about("Rate to resample to, in Hz.  [default: the corpus's, up to 16000]")] = (
        None
    )
    num_ceps: Annotated[int, about("Cepstra a frame, counting the zeroth.", ge=1)] = 13
    num_mel_bins: Annotated[int, about("Triangular mel filters.", ge=3, le=512)] = 23
    use_energy: Annotated[bool, about("Put log energy in place of the zeroth cepstrum.")] = True
    low_freq: Annotated[float, about("Lower edge of the filters, in Hz.", ge=0)] = 20.0
    high_freq: Annotated[float, about("Upper edge, in Hz; 0 or less is an offset from half the sample rate.")] = 0.0

    def __post_init__(self) -> None:
        if self.sample_rate is not None and self.sample_rate not in range(4000, 48001, 100):
            raise ValueError("`sample_rate` must be a multiple of 100, from 4000 to 48000")

    @property
    def rate(self) -> int:
        return self.sample_rate or MAX_DEFAULT_RATE

    @property
    def upper_edge(self) -> float:
        return self.high_freq if self.high_freq > 0 else self.rate / 2 + self.high_freq


def frame_count(samples: int, rate: int) -> int:
    """How many whole frames fit in that many samples."""
    length, shift = frame_sizes(rate)
    return max(0, 1 + (samples - length) // shift)


def frame_times(count: int) -> NDArray[np.float64]:
    """The frames' centres, in seconds."""
    return FRAME_SECONDS / 2 + SHIFT_SECONDS * np.arange(count)


def _mel(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


def mel_filters(settings: MfccSettings, frequencies: NDArray[Any], warp: float = 1.0) -> NDArray[np.float64]:
    """The weight of each frequency in each filter: (filters, frequencies)."""
    low, high, nyquist = settings.low_freq, settings.upper_edge, settings.rate / 2
    if not low < high <= nyquist:
        raise MlsegError(
            f"settings: low_freq and high_freq give {low:g} to {high:g} Hz; the audio has 0 to {nyquist:g}"
        )
    edges = np.linspace(_mel(low), _mel(high), settings.num_mel_bins + 2)
    if warp != 1:
        first = max(_WARP_LOW, 2 * low) * max(1, warp)
        last = min(nyquist - _WARP_MARGIN, 0.95 * high) * min(1, warp)
        hertz = 700 * np.expm1(edges / 1127)
        edges = _mel(np.interp(hertz, [low, first, last, high], [low, first / warp, last / warp, high]))
    left, centre, right, mel = edges[:-2, None], edges[1:-1, None], edges[2:, None], _mel(frequencies)
    filters = np.minimum((mel - left) / (centre - left), (right - mel) / (right - centre)).clip(min=0)
    if not filters.any(axis=1).all():
        raise MlsegError(f"settings: num_mel_bins is too large: of {len(filters)} filters, some hold no frequency")
    return filters


def cosine_transform(settings: MfccSettings) -> NDArray[np.float64]:
    """From log mel energies to liftered cepstra: (cepstra, filters)."""
    bins, order = settings.num_mel_bins, np.arange(settings.num_ceps)[:, None]
    if settings.num_ceps > bins:
        raise MlsegError(f"settings: num_ceps ({settings.num_ceps}) cannot exceed num_mel_bins ({bins})")
    transform = np.sqrt(np.where(order, 2, 1) / bins) * np.cos(np.pi / bins * (np.arange(bins) + 0.5) * order)
    return transform * (1 + _LIFTER / 2 * np.sin(np.pi * order / _LIFTER))


@functools.cache
def band_transform(settings: MfccSettings) -> Matrix:
    """From cepstra back to smoothed log mel energies: (cepstra, filters)."""
    return np.linalg.pinv(cosine_transform(settings)).T.astype(np.float32)


@functools.lru_cache(maxsize=32)
def _plan(settings: MfccSettings, warp: float) -> tuple[PowerSpectrum, Matrix, Matrix]:
    spectrum = PowerSpectrum(settings.rate)
    filters = mel_filters(settings, spectrum.frequencies, warp)
    return spectrum, filters.astype(np.float32), cosine_transform(settings).astype(np.float32)


def check_settings(settings: MfccSettings) -> None:
    """Raise if the settings contradict one another."""
    _plan(settings, 1.0)


def compute_cepstra(samples: Samples, settings: MfccSettings, warp: float = 1.0) -> Matrix:
    """(frames, cepstra) from samples at `settings.rate`; no rows if they are shorter than a frame.

    `warp` is Kaldi's `--vtln-warp`: the filters move to f / warp, so above 1 formants seem higher, as from a shorter
    vocal tract.
    """
    spectrum, filters, transform = _plan(settings, warp)
    count = frame_count(len(samples), settings.rate)
    bands, energy = spectrum.band_energies(np.asarray(samples, np.float32), count, filters)
    cepstra = np.log(np.maximum(bands, _FLOOR, out=bands), out=bands).T @ transform.T
    if settings.use_energy:
        cepstra[:, 0] = np.log(np.maximum(energy, _FLOOR))
    return cepstra


def stream_cepstra(blocks: Iterable[Samples], settings: MfccSettings, warp: float = 1.0) -> Matrix:
    """`compute_cepstra` of the blocks joined end to end, holding one at a time."""
    shift = frame_sizes(settings.rate)[1]
    parts = [np.empty((0, settings.num_ceps), np.float32)]
    rest = np.empty(0, np.float32)
    for block in blocks:
        samples = np.concatenate([rest, block]) if len(rest) else block
        parts.append(compute_cepstra(samples, settings, warp))
        rest = samples[len(parts[-1]) * shift :]
    return np.concatenate(parts)


def utterance_cepstra(utterance: Utterance, settings: MfccSettings) -> Matrix:
    blocks = audio_blocks(utterance, settings.rate, channel=settings.channel, allow_pipes=settings.allow_pipes)
    if not len(cepstra := stream_cepstra(blocks, settings)):
        raise MlsegError(f"{utterance.audio}: shorter than one frame (25 ms)")
    return cepstra


def read_feature_settings(folder: Path) -> MfccSettings | None:
    """The settings that made a data directory's features, or None if mlseg did not. Raises if absent or stale."""
    return load_settings(MfccSettings, folder / "mfcc.yaml") if check_fresh(folder, "mfcc") else None


def batch_cepstra(batch: Sequence[Utterance], settings: MfccSettings) -> list[Matrix | str]:
    """Each utterance's cepstra, or why it has none."""
    results: list[Matrix | str] = []
    for utterance in batch:
        try:
            results.append(utterance_cepstra(utterance, settings))
        except MlsegError as error:
            results.append(str(error))
    return results
