"""The formant tracker: an inverse map says which resonance is which, and linear prediction says exactly where."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import numpy as np

from mlseg.features.audio import AudioSettings, audio_blocks, audio_info
from mlseg.features.cepstra import frame_count
from mlseg.features.spectrum import PRE_EMPHASIS, frame_sizes
from mlseg.formants import columns
from mlseg.formants.candidates import find_poles
from mlseg.formants.continuity import REACH, follow, glides, take_peaks
from mlseg.formants.grid import STEP, to_hertz
from mlseg.formants.inverse import InverseMap, load_map
from mlseg.formants.pitch import track_pitch
from mlseg.formants.spectra import BANDS, NARROWEST_BAND, RATE, band_powers, describe, smooth, upper_edge
from mlseg.formats.datadir import Utterance
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.settings import about

# A long recording is tracked a piece at a time, with enough overlap that continuity does not notice the joins.
_PIECE, _OVERLAP = 2000, 100

_EVIDENCE_WEIGHT = 0.5  # neighbouring frames share most of their samples, so each counts for less than one
_MOVES = glides(np.full(columns.FORMANTS, 4.0))
_JUMP = np.float32(1e-3)
_PEAK_WIDTH = 4  # bins
_CAPTURE = np.array([0.125, 0.07, 0.05, 0.05], np.float32)[:, None, None]  # how far off a pole may be, in log Hz
_SHARP = 150.0  # a pole with this bandwidth counts half
_GUESS_WEIGHT, _GUESS_BANDWIDTH = 0.04, 500.0
# The one scale for each formant that is fitted to measurements of real speech. F4 has none, and takes F3's.
_CALIBRATION = np.array([0.65, 0.65, 0.55, 0.55], np.float32)
UNKNOWN_SPREAD = np.array([0.35, 0.28, 0.16, 0.13], np.float32)  # relative deviation of a formant that cannot be seen
_CLEAR_SPREAD = UNKNOWN_SPREAD / 2
_SYLLABLE = (np.hanning(43)[1:-1] / 21).astype(np.float32)
_VOICE_BANDS = slice(*np.searchsorted(BANDS, [150, 3000]))
_FULL_SCALE_DB = 20 * np.log10(32768.0).item()
EMPHASIS = (1 + PRE_EMPHASIS**2 - 2 * PRE_EMPHASIS * np.cos(2 * np.pi / RATE * BANDS)).astype(np.float32)


class FormantSettings(AudioSettings, frozen=True):
    inverse_map: Annotated[
        Literal["network", "codebook", "polynomial"], about("The mapping from a spectrum to formants.")
    ] = "network"
    alternatives: Annotated[int, about("Further hypotheses to list for each formant.", ge=0, le=3)] = 0


def _ramp(values: Array, zero: float, one: float) -> Array:
    return np.minimum(np.maximum((values - zero) / (one - zero), 0), 1)


def levels(powers: Array, energy: Array) -> tuple[Array, Array, float]:
    """In dB: each frame's power in the band of the voice, its whole power, and the background of the first."""
    intensity, level = 10 * np.log10([energy, powers[_VOICE_BANDS].sum(axis=0)]) - _FULL_SCALE_DB
    ranked = np.sort(level)
    return level, intensity, max(ranked[-1] - 55, min(ranked[len(level) // 20] + 2, ranked[-1] - 25))


def voicing_of(periodicity: Array, level: Array, intensity: Array, background: float) -> Array:
    """A frame is voiced if it is periodic, stands above the background, and is more than mains hum."""
    audible = _ramp(level - np.maximum(background, intensity - 34), 0, 6)
    return _ramp(periodicity, 0.4, 0.75) * audible


def _clarity(powers: Array, energy: Array) -> Array:
    """From 1 in a vowel to 0 in a closure, which is far weaker than the vowels around it, or in a pure tone."""
    prominence = 10 * np.log10(energy / smooth(energy[None], _SYLLABLE, 1)[0])
    breadth = (powers > 1e-4 * powers.max(axis=0)).sum(axis=0, dtype=np.float32)
    return _ramp(prominence, -22, -2) * _ramp(breadth, 8, 16)


def _between(values: Array, frames: int, limit: float = np.inf) -> Array:
    """From every other frame to all. Neighbours that differ by more than `limit` are not averaged."""
    result = np.repeat(values, 2, axis=0)
    change = values[1:] - values[:-1]
    result[1:-1:2] += change / 2 * (np.abs(change) <= limit)
    return result[:frames]


def _hypotheses(powers: Array, voicing: Array, inverse: InverseMap, count: int) -> Iterator[tuple[Array, Array, Array]]:
    """The peaks of each formant's posterior, best first: frequency, probability, and relative spread about it.

    The inverse map sees every other frame, since its input is smoothed over time.
    """
    scores = inverse.scores(describe(powers, 2))
    scores -= scores.max(axis=2, keepdims=True)
    scores *= (_EVIDENCE_WEIGHT * (0.3 + 0.7 * voicing[::2]))[:, None, None]
    posterior = follow(np.exp(np.maximum(scores, -16, out=scores), out=scores), _MOVES, _JUMP)
    for rank in range(count):
        centre, mass, distance = take_peaks(posterior, _PEAK_WIDTH)
        frequency = to_hertz(_between(centre, len(voicing), _PEAK_WIDTH if rank else 1.5 * REACH))
        yield frequency, _between(mass, len(voicing)), _between(STEP * distance, len(voicing))


def peaked(powers: Array) -> Array:
    """Raised to the power 9/8, the spectrum draws the poles to its peaks, and away from the noise between them."""
    return powers * np.sqrt(np.sqrt(np.sqrt(powers)))


def analyses(edge: float) -> list[tuple[float, int]]:
    """Ceilings and numbers of pole pairs, from a resonance in 1,150 Hz, as in a woman, to one in 900, as in a man."""
    plans = (edge, 1150), (min(0.92 * edge, 7000), 1000), (min(edge, 5500), 900)
    return [(ceiling, round(ceiling / spacing)) for ceiling, spacing in plans]


def to_poles(guess: Array, poles: Array, widths: Array) -> tuple[Array, Array, Array]:
    """Move each formant, (frames, 4), to the mean of the sharp poles that are near it and nearer to no other.

    Returns frequencies, bandwidths, and the total weight of those poles.
    """
    distance = np.square((np.log(poles) - np.log(np.ascontiguousarray(guess.T))[:, None]) / _CAPTURE)
    weights = np.exp(-0.5 * np.minimum(distance, 60)) * (distance == distance.min(axis=0))
    weights *= 1 / (1 + np.square(widths / _SHARP))
    support = weights.sum(axis=1).T + _GUESS_WEIGHT
    frequency = np.einsum("kpt,pt->tk", weights, poles) + _GUESS_WEIGHT * guess
    bandwidth = np.einsum("kpt,pt->tk", weights, np.minimum(widths, RATE)) + _GUESS_WEIGHT * _GUESS_BANDWIDTH
    return frequency / support, bandwidth / support, support


def _spread(frequency: Array, guess: Array, doubt: Array, support: Array, seen: Array) -> Array:
    """Standard deviations as shares of the frequency.

    They grow where the inverse map is unsure, where the poles disagree with it or are weak, where the formant moves
    within the frame, and where it cannot be seen at all.
    """
    change = np.log(guess[1:] / guess[:-1])
    variance = (np.square(doubt) + np.square(np.log(frequency / guess))) / (support + 0.3)
    variance[1:] += np.square(change)
    return np.sqrt(
        np.minimum(_CALIBRATION**2 * variance, UNKNOWN_SPREAD**2) + np.square(UNKNOWN_SPREAD * np.square(1 - seen))
    )


def _amplitudes(powers: Array, frequency: Array) -> Array:
    """The strongest of the five bands around each formant, in dB relative to full scale."""
    bands = np.minimum(np.searchsorted(BANDS, frequency) + np.arange(-2, 3)[:, None, None], len(BANDS) - 1)
    nearby = powers[bands, np.arange(len(frequency))[:, None]] / EMPHASIS[bands]
    return 10 * np.log10(nearby.max(axis=0)) - _FULL_SCALE_DB


def _track_piece(samples: Array, inverse: InverseMap, alternatives: int) -> Array:
    powers, energy = band_powers(samples)
    edge = upper_edge(powers)
    f0, periodicity = track_pitch(samples, len(energy))
    level, intensity, background = levels(powers, energy)
    voicing = voicing_of(periodicity, level, intensity, background)
    (guess, _, doubt), *others = _hypotheses(powers, voicing, inverse, 1 + alternatives)
    frequency, bandwidth, support = to_poles(guess, *find_poles(peaked(powers), analyses(edge)))
    frequency.sort(axis=1)

    in_band = _ramp(np.maximum(frequency, guess), edge, edge - 300) * (edge >= NARROWEST_BAND)
    seen = (voicing * _clarity(powers, energy))[:, None] * in_band
    spread = _spread(frequency, guess, doubt, support, seen)
    measured = (seen >= 0.5) & (spread < _CLEAR_SPREAD)

    table = np.empty((len(energy), len(columns.COLUMNS)), np.float32)
    table[:, columns.FREQUENCY] = frequency
    table[:, columns.DEVIATION] = frequency * spread
    table[:, columns.AMPLITUDE] = _amplitudes(powers, frequency)
    table[:, columns.BANDWIDTH] = bandwidth
    table[:, columns.VOICING] = voicing
    table[:, columns.F0] = f0 * (voicing >= 0.5)
    table[:, columns.INTENSITY] = intensity
    table[:, columns.MEASURED] = np.logical_and.accumulate(measured, axis=1).sum(axis=1)
    return np.hstack([table, *(part for other in others for part in other[:2])])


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


def track_utterance(utterance: Utterance, settings: FormantSettings, mfcc_rate: int = RATE) -> Array:
    """An utterance's rows, as many as it has cepstra at `mfcc_rate`."""
    blocks = audio_blocks(utterance, RATE, channel=settings.channel, allow_pipes=settings.allow_pipes)
    table = track(blocks, load_map(settings.inverse_map), settings.alternatives)
    if len(table) == 0:
        raise MlsegError(f"{utterance.audio}: shorter than one frame (25 ms)")
    if mfcc_rate != RATE:  # resampling rounds the length, which can gain or lose the last frame
        seconds = audio_info(utterance, allow_pipes=settings.allow_pipes).seconds
        frames = max(1, frame_count(int(seconds * mfcc_rate + 0.500001), mfcc_rate))
        table = table[np.minimum(np.arange(frames), len(table) - 1)]
    return table
