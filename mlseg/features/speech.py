"""Voice activity detection (VAD): the one place that decides which frames are speech, for every stage.

A *gap* is a stretch that is neither speech nor an ordinary pause beside it: noise, music, a long silence or digital
silence. Gaps count for nothing in normalisation and adaptation, and the search hears a pause in their place. The
constants were chosen on held-out speakers; docs/speech.md has the measurements.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlseg.features.cepstra import MfccSettings
from mlseg.features.speech_network import NEAR, SPOKEN, frame_levels, speech_odds, window_maxima
from mlseg.runtime.jit import Array

Span = tuple[int, int]  # a first frame, and the one after the last

_FLAT = 1e-2  # the largest cepstrum of a spectrum that lies at the floor
_SURE, _SURE_FRAMES = 1.0, 8  # a stretch is speech if this many of its frames have these log-odds of being in a word
_BRIEF, _BRIEF_DOUBT = 150, 3.0  # in so few frames a lone word gives little evidence, so its log-odds are raised
_LONG_PAUSE = 100  # frames; a shorter stretch without speech is a gap only if it is surely some other, loud, sound
_SURELY_NOT = -2.0  # log-odds
_FRAMES_A_WORD = 8  # nobody speaks faster
_SPEECH_LEVEL = 0.3  # of the way from an utterance's quiet frames to its loud ones
_SYLLABLE_FRAMES = 40  # so many frames of speech hold the peak of a syllable
_LEVEL_CHANGE = 4.0  # in log energy (17 dB): syllables' peaks seldom fall so far unless the speaker or gain changes


class Speech(NamedTuple):
    """Two truth values for each frame."""

    kept: Array  # it is in no gap
    spoken: Array  # it is in a word

    def part(self, begin: int, end: int) -> "Speech":
        return Speech(self.kept[begin:end], self.spoken[begin:end])


def spans_of(mask: Array) -> list[Span]:
    """The runs of true values."""
    padded = np.zeros(len(mask) + 2, bool)
    padded[1:-1] = mask
    edges = (padded[1:] != padded[:-1]).nonzero()[0].tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def mask_of(spans: Iterable[Span], frames: int) -> Array:
    mask = np.zeros(frames, bool)
    for begin, end in spans:
        mask[begin:end] = True
    return mask


def _has_sound(cepstra: Array) -> Array:
    """For each frame, whether it is anything but digital silence, whose spectrum is flat at the floor."""
    sound = cepstra[:, 0] >= 0
    if not sound.all():
        sound[~sound] = np.abs(cepstra[~sound, 1:]).max(1, initial=0) > _FLAT
    return sound


def _quiet_and_loud(level: Array) -> tuple[float, float]:
    """The 5th and 95th percentiles."""
    level = np.sort(level)
    return level[len(level) // 20], level[-1 - len(level) // 20]


def detect_speech(cepstra: Array, settings: MfccSettings | None) -> Speech:
    """Without `settings` the features are another toolkit's. Nothing is known of them, so all frames are speech."""
    if settings is None:
        return Speech(*np.ones((2, len(cepstra)), bool))
    odds, level, sound = speech_odds(cepstra, settings), cepstra[:, 0], _has_sound(cepstra)
    odds += _BRIEF_DOUBT * (len(cepstra) <= _BRIEF)
    kept, spoken = odds[:, NEAR] > 0, (odds[:, SPOKEN] > 0) & sound
    for begin, end in spans_of(kept):
        kept[begin:end] = np.count_nonzero(odds[begin:end, SPOKEN] > _SURE) >= min(_SURE_FRAMES, len(kept) / 2)
    spoken &= kept
    if not spoken.any():
        return Speech(spoken, spoken)
    for begin, end in spans_of(~kept):
        if end - begin < _LONG_PAUSE:
            around = slice(max(0, begin - _LONG_PAUSE), end + _LONG_PAUSE)
            middle = np.mean(_quiet_and_loud(level[around][kept[around]]))
            kept[begin:end] = odds[begin:end, NEAR].mean() > _SURELY_NOT or level[begin:end].max() < middle
    return Speech(kept & sound, spoken)


def with_room_for(words: int, speech: Speech, cepstra: Array) -> Speech:
    """A transcript outranks the detector. If its words cannot fit in the speech found, all sound counts as speech."""
    if np.count_nonzero(speech.kept) >= _FRAMES_A_WORD * words:
        return speech
    return Speech(sound := _has_sound(cepstra), louder_frames(cepstra, sound))


def louder_frames(cepstra: Array, kept: Array) -> Array:
    """Which frames describe the voice: the louder of those kept, so that the amount of pause does not matter."""
    if not len(level := cepstra[kept, 0]):
        return kept
    quiet, loud = _quiet_and_loud(level)
    return kept & (cepstra[:, 0] >= quiet + _SPEECH_LEVEL * (loud - quiet))


def _level_changes(level: Array, spoken: Array) -> list[int]:
    """The frames at which the speech passes between its two most distinct levels, if those are far apart."""
    frames, width = spoken.nonzero()[0], _SYLLABLE_FRAMES
    if len(frames) < 1.5 * width or np.ptp(peaks := window_maxima(level[frames], width)) < _LEVEL_CHANGE:
        return []
    # A morphological closing fills the dips between syllables, and leaves a step where it was.
    envelope = -window_maxima(-peaks.take(np.arange(1 - width, len(frames)), mode="clip"), width)
    # Otsu's threshold gives the two classes with the most variance between them.
    sums, counts = np.sort(envelope).cumsum(dtype=float), np.arange(1, len(frames))
    lower, upper = sums[:-1] / counts, (sums[-1] - sums[:-1]) / counts[::-1]
    best = ((upper - lower) ** 2 * counts * counts[::-1]).argmax()
    if (step := upper[best] - lower[best]) < _LEVEL_CHANGE:
        return []
    high = envelope > lower[best] + step / 2
    runs = [(begin, end) for begin, end in sorted(spans_of(high) + spans_of(~high)) if end - begin >= width // 2]
    changes = []
    for before, after in pairwise(runs):
        if high[before[0]] == high[after[0]]:
            continue
        # The background changes with the gain, so the change is put where it does: at the best step between the two.
        first, last = frames[max(before[0], before[1] - width)], frames[min(after[1] - 1, after[0] + width)]
        falls = high[before[0]]
        quiet = (
            level[frames[after[0]] : frames[after[1] - 1]] if falls else level[frames[before[0]] : frames[before[1]]]
        )
        floor, between = min(_quiet_and_loud(quiet)[0], level[first:last].min() + 1), level[first:last]
        excess = np.where(spoken[first:last], 0, (between - floor - step / 2).clip(-1, 1))
        excess += spoken[first:last] * np.where(high[np.searchsorted(frames, np.arange(first, last))], 0.5, -0.5)
        changes.append(first + 1 + int((excess.cumsum() * (1 if falls else -1)).argmax()))
    return sorted(set(changes))


def even_stretches(cepstra: Array, speech: Speech, settings: MfccSettings) -> list[Span]:
    """The utterance, divided wherever its speech becomes much louder or quieter."""
    level, stretches, waiting = frame_levels(cepstra, settings), [], [(0, len(cepstra))]
    while waiting:
        begin, end = waiting.pop()
        if changes := _level_changes(level[begin:end], speech.spoken[begin:end]):
            waiting += pairwise([begin, *(begin + change for change in changes), end])
        else:
            stretches.append((begin, end))
    return sorted(stretches)
