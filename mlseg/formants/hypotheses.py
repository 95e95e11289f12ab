"""The tracks that each marked segment might have."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mlseg.features.cepstra import frame_times
from mlseg.formants import columns
from mlseg.formants.inverse import load_map
from mlseg.formants.tracker import CLEAR_SPREAD, track
from mlseg.runtime.jit import Array


class Hypotheses(NamedTuple):
    """A segment's frames. Whatever could not be measured is NaN."""

    places: Array  # (frames,) their centres, as shares of the segment's length
    f0: Array  # (frames,)
    hertz: Array  # (frames, 3)
    deviations: Array  # (frames, 3)


def hypothesise(samples: Array, spans: Sequence[tuple[float, float, bool]]) -> Iterator[Hypotheses]:
    """From samples at 16 kHz, and each segment's start and end in seconds and whether it is a vowel."""
    table = track([samples], load_map("network"))
    table = table if len(table) else np.zeros((1, table.shape[1]), np.float32)
    times = frame_times(len(table))
    hertz, deviations, f0 = table[:, columns.FREQUENCY][:, :3], table[:, columns.DEVIATION][:, :3], table[:, columns.F0]
    clear = (deviations < CLEAR_SPREAD[:3] * hertz) & (f0[:, None] > 0)
    measured = np.logical_or.accumulate(clear[:, ::-1], axis=1)[:, ::-1]
    values = np.where(f0 > 0, f0, np.nan), np.where(measured, hertz, np.nan), np.where(measured, deviations, np.nan)
    for start, end, _ in spans:
        first = min(int(np.searchsorted(times, start)), len(times) - 1)
        own = slice(first, max(first + 1, int(np.searchsorted(times, end))))
        yield Hypotheses((times[own] - start) / (end - start), *(each[own] for each in values))
