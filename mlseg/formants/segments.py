"""One pass over a recording's marked stretches, for their levels, spectral moments and evidence of formants."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import soxr

from mlseg.features.audio import FULL_SCALE, excerpts
from mlseg.formants.evidence import Evidence, gather
from mlseg.formants.spectra import RATE
from mlseg.runtime.jit import Array

LONGEST = 120.0  # seconds in a segment
_PIECE = 20.0  # seconds that are analysed at once
_MARGIN = 1.0  # seconds of context, from which the background and the recording's band are judged


class Span(NamedTuple):
    start: float
    end: float


class Sound(NamedTuple):
    """What was heard in one span. Whatever could not be measured is NaN."""

    intensity: float  # the mean square, in dB relative to full scale
    moments: Array  # centre of gravity and standard deviation in Hz, skewness, and excess kurtosis
    evidence: Evidence


def spectral_moments(samples: Array, rate: int) -> Array:
    """Of the power spectrum under a Hann window, as Praat defines them."""
    window = np.sin(np.pi * (np.arange(len(samples)) + 0.5) / len(samples)) ** 2
    size = 1 << len(samples).bit_length()
    power = np.abs(np.fft.rfft((samples - np.average(samples, weights=window)) * window, size)) ** 2
    hertz = np.fft.rfftfreq(size, 1 / rate)
    centre = np.average(hertz, weights=power)
    second, third, fourth = (np.average((hertz - centre) ** order, weights=power) for order in (2, 3, 4))
    return np.array([centre, np.sqrt(second), third / second**1.5, fourth / second**2 - 3])


def _runs(spans: Sequence[Span]) -> Iterator[Sequence[Span]]:
    first = 0
    for at in range(1, len(spans) + 1):
        if at == len(spans) or spans[at].end - spans[first].start > _PIECE:
            yield spans[first:at]
            first = at


def analyse(blocks: Iterable[Array], rate: int, spans: Sequence[Span], moments: bool = False) -> Iterator[Sound]:
    """A `Sound` for each span, from consecutive blocks of samples on the 16-bit scale. Spans are in order of start."""
    runs = list(_runs(spans))
    # Excerpts start on whole seconds, so that a token's frames do not depend on which other tokens are measured.
    starts = [max(0, int(run[0].start - _MARGIN)) for run in runs]
    ends = [max(span.end for span in run) + _MARGIN for run in runs]
    pieces = excerpts(blocks, ((start * rate, round(end * rate)) for start, end in zip(starts, ends, strict=True)))
    for samples, run, offset in zip(pieces, runs, starts, strict=True):
        shifted = [Span(span.start - offset, span.end - offset) for span in run]
        found = gather(samples if rate == RATE else soxr.resample(samples, rate, RATE), shifted)
        for (start, end), evidence in zip(shifted, found, strict=True):
            own = samples[max(0, round(start * rate)) : max(0, round(end * rate))].astype(float)
            power = own.var() if len(own) else 0
            level = 10 * np.log10(power / FULL_SCALE**2) if power else np.nan
            yield Sound(level, spectral_moments(own, rate) if moments and power else np.full(4, np.nan), evidence)
