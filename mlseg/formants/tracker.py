"""The formant tracker: an inverse map says which resonance is which, and linear prediction says exactly where."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import numpy as np

from mlseg.features.audio import AudioSettings, audio_blocks
from mlseg.features.cepstra import frame_count
from mlseg.features.spectrum import PRE_EMPHASIS, frame_sizes
from mlseg.formants import columns
from mlseg.formants.candidates import find_poles
from mlseg.formants.continuity import follow, glides, take_peaks
from mlseg.formants.grid import STEP, to_hertz
from mlseg.formants.inverse import InverseMap, load_map
from mlseg.formants.pitch import track_pitch
from mlseg.formants.spectra import BANDS, RATE, band_powers, describe, upper_edge
from mlseg.formats.datadir import Utterance
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.settings import about

# A long recording is tracked a piece at a time, with enough overlap that continuity does not notice the joins.
_PIECE, _OVERLAP = 2000, 100

_EVIDENCE_WEIGHT = 0.3  # neighbouring frames share most of their samples, so each counts for less than one
_MOVES = glides(np.full(columns.FORMANTS, 2.0))
_JUMP = np.float32(1e-6)
_PEAK_WIDTH = 4
_CAPTURE = np.array([0.12, 0.07, 0.05, 0.05], np.float32)[:, None, None]  # how far a pole may be, in log frequency
_CALIBRATION = np.array([0.6, 0.6, 0.6, 0.6], np.float32)
_UNKNOWN = np.array([0.3, 0.25, 0.15, 0.12], np.float32)  # relative deviation of a formant that cannot be seen
_FULL_SCALE_DB = 20 * np.log10(32768.0).item()
_EMPHASIS = (1 + PRE_EMPHASIS**2 - 2 * PRE_EMPHASIS * np.cos(2 * np.pi / RATE * BANDS)).astype(np.float32)


class FormantSettings(AudioSettings, frozen=True):
    inverse_map: Annotated[
        Literal["network", "codebook", "polynomial"], about("The mapping from a spectrum to formants.")
    ] = "network"
    alternatives: Annotated[int, about("Further hypotheses to list for each formant.", ge=0, le=3)] = 0


def _ramp(values: Array, zero: float, one: float) -> Array:
    return np.minimum(np.maximum((values - zero) / (one - zero), 0), 1)


def _candidates(powers: Array, edge: float) -> tuple[Array, Array]:
    """Poles from several analyses, each allowing about one resonance a kilohertz."""
    low = min(edge, 5500)
    plans = [(edge, round(edge / 1000)), (min(edge, 7700), round(edge / 1100)), (low, round(low / 920))]
    frequencies, bandwidths = zip(*(find_poles(powers, *plan) for plan in dict.fromkeys(plans)), strict=True)
    return np.concatenate(frequencies), np.concatenate(bandwidths)


def _refine(guess: Array, poles: Array, widths: Array) -> tuple[Array, Array]:
    """Move each formant, (frames, 4), to the mean of the sharp poles near it. Returns frequencies and bandwidths."""
    distance = np.square((np.log(poles) - np.log(np.ascontiguousarray(guess.T))[:, None]) / _CAPTURE)
    weights = np.exp(-0.5 * np.minimum(distance, 60)) * (distance == distance.min(axis=0)) / (1 + (widths / 300) ** 2)
    total = weights.sum(axis=1).T + 0.03
    frequency = (np.einsum("kpt,pt->tk", weights, poles) + 0.03 * guess) / total
    return frequency, (np.einsum("kpt,pt->tk", weights, np.minimum(widths, 1e4)) + 0.03 * 500) / total


def _amplitudes(powers: Array, frequency: Array) -> Array:
    """The strongest of the five bands around each formant, in dB relative to full scale."""
    bands = np.minimum(np.searchsorted(BANDS, frequency) + np.arange(-2, 3)[:, None, None], len(BANDS) - 1)
    return (
        10 * np.log10((powers[bands, np.arange(len(frequency))[:, None]] / _EMPHASIS[bands]).max(axis=0))
        - _FULL_SCALE_DB
    )


def _track_piece(samples: Array, inverse: InverseMap, alternatives: int) -> Array:
    powers, energy = band_powers(samples)
    edge = upper_edge(powers)
    intensity = 10 * np.log10(energy) - _FULL_SCALE_DB
    f0, periodicity = track_pitch(samples, len(energy))
    voicing = _ramp(periodicity, 0.3, 0.7) * _ramp(intensity - intensity.max(), -50, -35)

    scores = inverse.scores(describe(powers))
    scores -= scores.max(axis=2, keepdims=True)
    scores *= (_EVIDENCE_WEIGHT * (0.3 + 0.7 * voicing))[:, None, None]
    posterior = follow(np.exp(np.maximum(scores, -12, out=scores), out=scores), _MOVES, _JUMP)
    centre, _, distance = take_peaks(posterior, _PEAK_WIDTH)
    frequency, bandwidth = _refine(to_hertz(centre), *_candidates(powers, edge))
    frequency.sort(axis=1)

    seen = voicing[:, None] * _ramp(frequency, edge, edge - 100)
    spread = np.hypot(_CALIBRATION * STEP * distance, _UNKNOWN * (1 - seen) ** 2)
    measured = (seen >= 0.5) & (spread < _UNKNOWN / 2)

    table = np.empty((len(energy), len(columns.COLUMNS) + 2 * columns.FORMANTS * alternatives), np.float32)
    table[:, columns.FREQUENCY] = frequency
    table[:, columns.DEVIATION] = frequency * spread
    table[:, columns.AMPLITUDE] = _amplitudes(powers, frequency)
    table[:, columns.BANDWIDTH] = bandwidth
    table[:, columns.VOICING] = voicing
    table[:, columns.F0] = f0 * (voicing >= 0.5)
    table[:, columns.INTENSITY] = intensity
    table[:, columns.MEASURED] = np.logical_and.accumulate(measured, axis=1).sum(axis=1)
    for start in range(len(columns.COLUMNS), table.shape[1], 2 * columns.FORMANTS):
        centre, mass, _ = take_peaks(posterior, _PEAK_WIDTH)
        table[:, start : start + 2 * columns.FORMANTS] = np.hstack([to_hertz(centre), mass])
    return table


def _pieces(blocks: Iterable[Array]) -> Iterator[tuple[Array, slice]]:
    """Overlapping stretches of samples, each with the frames that are its own."""
    length, shift = frame_sizes(RATE)
    held, first = np.empty(0, np.float32), 0
    for block in blocks:
        held = np.concatenate([held, block], dtype=np.float32)
        # The last piece is never short, since levels and bandwidth are judged within a piece.
        while frame_count(len(held), RATE) > 1.5 * _PIECE:
            yield held[: (_PIECE + _OVERLAP - 1) * shift + length], slice(first, _PIECE)
            held, first = held[(_PIECE - _OVERLAP) * shift :], _OVERLAP
    if len(held) >= length:
        yield held, slice(first, None)


def track(blocks: Iterable[Array], inverse: InverseMap, alternatives: int = 0) -> Array:
    """A row of `column_names(alternatives)` for each frame, from consecutive blocks of samples.

    Samples are at 16 kHz, on the 16-bit scale. Audio shorter than a frame gives no rows.
    """
    tables = [_track_piece(samples, inverse, alternatives)[own] for samples, own in _pieces(blocks)]
    return np.concatenate([np.empty((0, len(columns.column_names(alternatives))), np.float32), *tables])


def track_utterance(utterance: Utterance, settings: FormantSettings) -> Array:
    blocks = audio_blocks(utterance, RATE, channel=settings.channel, allow_pipes=settings.allow_pipes)
    table = track(blocks, load_map(settings.inverse_map), settings.alternatives)
    if len(table) == 0:
        raise MlsegError(f"{utterance.audio}: shorter than one frame (25 ms)")
    return table
