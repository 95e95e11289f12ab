"""What is kept of each marked segment until all of its speaker's have been heard: its spectra and its pitch."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlseg.features.cepstra import frame_times
from mlseg.features.spectrum import frame_sizes
from mlseg.formants.candidates import find_poles
from mlseg.formants.pitch import track_pitch
from mlseg.formants.spectra import RATE, band_powers, upper_edge
from mlseg.formants.tracker import analyses, levels, peaked, voicing_of
from mlseg.runtime.jit import Array, kernel


class Evidence(NamedTuple):
    """The frames whose centres lie in one segment, or else the one that is nearest."""

    places: Array  # (frames,) their centres, as shares of the segment's length
    spectra: Array  # (frames, bands) log powers below the segment's highest, in float16
    f0: Array  # (frames,) the likeliest, whether or not the frame is voiced
    periodicity: Array  # (frames,)
    voicing: Array  # (frames,) as in the tracker's archives
    prominence: Array  # (frames,) dB above the background, in the band of the voice
    edge: float  # where the recording's band ends, in Hz


def gather(samples: Array, spans: Iterable[tuple[float, float]]) -> Iterator[Evidence]:
    """From samples at 16 kHz on the 16-bit scale, and each segment's start and end in seconds."""
    samples = np.pad(samples, (0, max(0, frame_sizes(RATE)[0] - len(samples))))
    powers, energy = band_powers(samples)
    edge, times = upper_edge(powers), frame_times(len(energy))
    f0, periodicity = track_pitch(samples, len(energy))
    level, intensity, background = levels(powers, energy)
    frames = np.array([f0, periodicity, voicing_of(periodicity, level, intensity, background), level - background], "f")
    for start, end in spans:
        first, last = np.searchsorted(times, (start, end))
        if first == last:
            first = np.abs(times - (start + end) / 2).argmin()
        own = slice(first, max(last, first + 1))
        spectra = np.log(powers[:, own].T / powers[:, own].max()).astype(np.float16, order="C")
        is_recorded = start < len(samples) / RATE and end > 0
        f0, periodicity, voicing, prominence = frames[:, own].copy()
        places = (times[own] - start) / (end - start)
        yield Evidence(places, spectra, f0, periodicity, voicing * is_recorded, prominence * is_recorded, edge)


@kernel
def _average(values: Array, first: Array, last: Array, reach: int) -> Array:
    result = np.zeros(values.shape, np.float32)
    for t in range(len(values)):
        total = np.float32(0)
        for near in range(max(first[t], t - reach), min(last[t], t + reach) + 1):
            weight = np.float32(reach + 1 - abs(near - t))
            total += weight
            for k in range(values.shape[1]):
                result[t, k] += weight * values[near, k]
        for k in range(values.shape[1]):
            result[t, k] /= total
    return result


class Frames:
    """The frames of several segments, end to end. Nothing is ever carried from one segment into the next."""

    def __init__(self, tokens: Sequence[Evidence]) -> None:
        self.counts = np.array([len(token.places) for token in tokens])
        self.starts = self.counts.cumsum() - self.counts
        self.first, self.last = self.starts.repeat(self.counts), (self.starts + self.counts - 1).repeat(self.counts)
        self.places = np.concatenate([token.places for token in tokens])
        self.spectra = np.concatenate([token.spectra for token in tokens], dtype=np.float32)
        self.powers = np.exp(self.spectra)
        self.f0 = np.concatenate([token.f0 for token in tokens])
        self.periodicity = np.concatenate([token.periodicity for token in tokens])
        self.voicing = np.concatenate([token.voicing for token in tokens])
        self.prominence = np.concatenate([token.prominence for token in tokens])
        self.edge = np.array([token.edge for token in tokens], np.float32).repeat(self.counts)

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def poles(self) -> tuple[Array, Array]:
        """Frequencies and bandwidths, (poles, frames). Narrow bands have fewer, and fill up with ones that are flat."""
        found = {}
        for edge in np.unique(self.edge).tolist():
            found[edge] = find_poles(peaked(self.powers[self.edge == edge].T.clip(1e-12)), analyses(edge))
        hertz, widths = np.full((2, max(len(own) for own, _ in found.values()), len(self)), 1e6, np.float32)
        for edge, own in found.items():
            hertz[: len(own[0]), self.edge == edge], widths[: len(own[0]), self.edge == edge] = own
        return hertz, widths.clip(max=1e6)

    def split(self, values: Array) -> list[Array]:
        return np.split(values, self.starts[1:])

    def shifted(self, frames: int) -> Array:
        """The index of the frame that is so much later, or of the segment's last or first."""
        return np.clip(np.arange(len(self)) + frames, self.first, self.last)

    def average(self, values: Array, reach: int) -> Array:
        """Of (frames, n) values, under a triangular window that reaches so many frames each way."""
        return _average(np.ascontiguousarray(values, np.float32), self.first, self.last, reach)
