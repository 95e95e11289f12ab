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
_EVIDENCE_FRAMES = 8  # the evidence for a stretch is the log-odds of being in a word that so many of its frames reach
_LIKELY, _SURE = 1.0, 5.0  # the least and the most evidence that is asked for; clear speech has over 8
_FRAMES_A_DOUBT = 100  # a stretch needs one more for each so many frames, since it has more chances to seem speech
_STANDS_OUT = 2.0  # in log energy (9 dB), above the sound on one side of it
_BRIEF, _BRIEF_BENEFIT = 150, 2.0  # in so few frames a lone word gives little evidence, so its log-odds are raised
_LONG_PAUSE = 100  # frames; a shorter stretch without speech is a gap only if it is surely some other, loud, sound
_SURELY_NOT = -2.0  # log-odds
_FRAMES_A_WORD = 8  # nobody speaks faster
_SPEECH_LEVEL = 0.3  # of the way from an utterance's quiet frames to its loud ones
_SYLLABLE_FRAMES = 40  # so many frames of speech hold the peak of a syllable
_PHRASE_PAUSE, _SHORTEST_PHRASE = 15, 15  # frames
_PAUSE_SPREAD = 1.5  # in log energy: how far the frames of a pause rise above its quietest
_FEW_FRAMES = 100  # so little may be a breath or an aside, and is at another level only if its background is too
_LEVEL_CHANGE = 4.0  # in log energy (17 dB): syllables' peaks seldom fall so far unless the speaker or gain changes


class Speech(NamedTuple):
    """Two truth values for each frame."""

    kept: Array  # it is in no gap
    spoken: Array  # it is in what is surely a phrase, by which the level of the speech can be judged

    def part(self, begin: int, end: int) -> Speech:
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


def _evidence(odds: Array) -> float:
    return float(np.sort(odds)[-min(_EVIDENCE_FRAMES, (len(odds) + 1) // 2)])


def _is_speech(odds: Array, level: Array, near: Array, begin: int, end: int) -> bool:
    """A passage of music or noise may be somewhat like speech, but then it is seldom louder than what surrounds it."""
    evidence = _evidence(odds[begin:end]) if end - begin >= min(_EVIDENCE_FRAMES, len(odds)) else -np.inf
    if evidence >= _SURE or evidence < _LIKELY + (end - begin) / _FRAMES_A_DOUBT:
        return evidence >= _SURE
    sides = slice(max(0, begin - _LONG_PAUSE), begin), slice(end, end + _LONG_PAUSE)
    around = [_quiet_and_loud(level[side][~near[side]])[1] for side in sides if not near[side].all()]
    return len(odds) <= _BRIEF or _quiet_and_loud(level[begin:end])[1] - min(around, default=-np.inf) >= _STANDS_OUT


def _sure_phrases(odds: Array, kept: Array) -> Array:
    phrases: list[Span] = []
    for begin, end in spans_of((odds > 0) & kept):
        phrases.append((phrases.pop()[0] if phrases and begin - phrases[-1][1] < _PHRASE_PAUSE else begin, end))
    sure = ((a, b) for a, b in phrases if b - a >= _SHORTEST_PHRASE and _evidence(odds[a:b]) >= _SURE)
    return mask_of(sure, len(odds)) & kept


def detect_speech(cepstra: Array, settings: MfccSettings | None) -> Speech:
    """Without `settings` the features are another toolkit's. Nothing is known of them, so all frames are speech."""
    if settings is None:
        return Speech(*np.ones((2, len(cepstra)), bool))
    plain, level, sound = speech_odds(cepstra, settings), frame_levels(cepstra, settings), _has_sound(cepstra)
    odds = plain + _BRIEF_BENEFIT * (len(cepstra) <= _BRIEF)
    near = odds[:, NEAR] > 0
    kept = mask_of((span for span in spans_of(near) if _is_speech(odds[:, SPOKEN], level, near, *span)), len(near))
    spoken = _sure_phrases(plain[:, SPOKEN], kept & sound)
    if not kept.any():
        return Speech(kept, spoken)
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
    return Speech(_has_sound(cepstra), speech.spoken)


def louder_frames(cepstra: Array, kept: Array) -> Array:
    """Which frames describe the voice: the louder of those kept, so that the amount of pause does not matter."""
    if not len(level := cepstra[kept, 0]):
        return kept
    quiet, loud = _quiet_and_loud(level)
    return kept & (cepstra[:, 0] >= quiet + _SPEECH_LEVEL * (loud - quiet))


def _syllable_peaks(level: Array, spoken: Array) -> tuple[Array, Array]:
    """The frames of each phrase, and their envelope: a morphological closing, which fills dips but keeps steps."""
    frames, envelope = [np.empty(0, int)], [np.empty(0, level.dtype)]
    for begin, end in spans_of(spoken):
        width = min(end - begin, _SYLLABLE_FRAMES)
        peaks = window_maxima(level[begin:end], width).take(np.arange(1 - width, end - begin), mode="clip")
        frames.append(np.arange(begin, end))
        envelope.append(-window_maxima(-peaks, width))
    return np.concatenate(frames), np.concatenate(envelope)


def _parting_level(envelope: Array) -> float | None:
    """Halfway between the means of Otsu's two classes, if they are far enough apart to be a change of level."""
    if not len(envelope) or envelope.max() - envelope.min() < _LEVEL_CHANGE:
        return None
    sums, counts = np.sort(envelope).cumsum(dtype=float), np.arange(1, len(envelope))
    lower, upper = sums[:-1] / counts, (sums[-1] - sums[:-1]) / counts[::-1]
    best = ((upper - lower) ** 2 * counts * counts[::-1]).argmax()
    return (lower[best] + upper[best]) / 2 if upper[best] - lower[best] >= _LEVEL_CHANGE else None


def _level_changes(level: Array, speech: Speech) -> list[int]:
    """The frames at which the speech passes between its two most distinct levels, if those are far apart."""
    frames, envelope = _syllable_peaks(level, speech.spoken)
    if (parting := _parting_level(envelope)) is None:
        return []
    high, changes = envelope > parting, []
    runs = [(a, b - 1) for a, b in sorted(spans_of(high) + spans_of(~high)) if b - a >= _SHORTEST_PHRASE]
    for before, after in pairwise(runs):
        if (falls := high[before[0]]) == high[after[0]]:
            continue
        # The quiet side takes as much of the pause between them as is no louder than its own background.
        first, last = frames[before[1]], frames[after[0]]
        quiet = slice(first, frames[after[1]] + 1) if falls else slice(frames[before[0]], last + 1)
        floor = _quiet_and_loud(level[quiet][speech.kept[quiet]])[0]
        excess = (level[first:last] - floor - _PAUSE_SPREAD).clip(-1, 1) * speech.kept[first:last]
        changes.append(int(first + 1 + (excess.cumsum() * (1 if falls else -1)).argmax()))
    parts = [slice(*span) for span in pairwise([0, *changes, len(level)])]
    floors = [_quiet_and_loud(level[part][speech.kept[part]])[0] for part in parts]
    few = [np.count_nonzero(speech.spoken[part]) < _FEW_FRAMES for part in parts]
    return [
        change
        for n, change in enumerate(changes)
        if not (few[n] or few[n + 1]) or abs(floors[n] - floors[n + 1]) > 2 * _PAUSE_SPREAD
    ]


def even_stretches(cepstra: Array, speech: Speech, settings: MfccSettings) -> list[Span]:
    """The utterance, divided wherever its speech becomes much louder or quieter."""
    level, stretches, waiting = frame_levels(cepstra, settings), [], [(0, len(cepstra))]
    while waiting:
        begin, end = waiting.pop()
        if changes := _level_changes(level[begin:end], speech.part(begin, end)):
            waiting += pairwise([begin, *(begin + change for change in changes), end])
        else:
            stretches.append((begin, end))
    return sorted(stretches)
