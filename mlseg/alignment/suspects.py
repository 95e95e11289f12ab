"""Which alignments to distrust, where, and why.

A model fits some speakers, languages and phones better than others. So each phone's confidence and timing are judged
against what is usual for that phone and that speaker among everything that was aligned together.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from mlseg.alignment.aligner import Stretch, judged_frames
from mlseg.alignment.matching import best_run
from mlseg.features.spectrum import SHIFT_SECONDS
from mlseg.features.speech import spans_of
from mlseg.formats.spoken import Label
from mlseg.language.lexicon import NOISE, SILENCE, Lexicon
from mlseg.language.tokens import is_note
from mlseg.model.frontend import split_at
from mlseg.runtime.jit import Array

# The limits were set so that few right transcripts are flagged: of LibriSpeech's training speakers, clean and in noise;
# of AN4's; and, with an English model, of Mboshi's and of half of VoxAngeles's languages.
_PRIOR_PHONES = 8.0  # at the overall mean, which are counted in the mean of each phone and speaker
_LEAST_EXPECTED = 0.68  # no speaker's mean confidence is taken to be lower; wrong transcripts get about 0.5
_HOPELESS = 0.35  # a mean confidence that is suspect, whatever else was aligned with it
_USUAL_FRAMES, _MOST_FRAMES = 8, 24  # a phone's evidence grows as the root of its length, up to this
_LEAST_DEVIATIONS = {"confidence": 0.17, "length": 0.35, "move": 0.5}  # those of clear speech that the model suits
_WIDENING = 1.4  # of the deviation of confidences, which are far from Gaussian
_SLACK = 0.5  # deviations that each phone's confidence may fall short by
# Limits in deviations, for a word that stands alone, and their rise for ten times the words, which have more chances.
_POOR_FIT, _ODD_TIMING = (2.2, 2.6), (2.9, 4.0)
_UNCERTAIN = 4.8, 3.0  # the same for sharpening's doubts; the first alone was chosen with that half's human marks
_PAUSE_SLACK, _SPARE_FRAMES = 0.15, 12.0  # how far a pause's confidence may fall short; and that beyond it, in frames
_SHORTEST_FILLER = 0.22  # seconds
# A word was probably not said if it has so many phones, which on average have fewer frames and fall further short.
_FEWEST_PHONES, _SQUEEZED, _UNSAID = 4, 4.5, 0.62
_MOST_WORDS = 400  # in a cell of a table
_ORDINARY_PAUSE = 0.8  # the confidence that a pause with a breath or a click in it still gets


class Verdict(NamedTuple):
    """A row of the table of utterances, or of suspects."""

    utterance: str
    recording: str
    speaker: str
    start: float
    end: float
    confidence: float
    problem: str
    worst_word: str
    worst_word_start: float | None
    text: str


class Verdicts(NamedTuple):
    """Each list has the least confident first."""

    utterances: list[Verdict]  # a row for each utterance, or part of one, with its worst problem
    suspects: list[Verdict]  # a row for each place that has a problem


class _Cues(NamedTuple):
    """For each phone of a stretch, how much worse it is than usual."""

    misfit: Array  # in deviations of confidence; 0 in pauses and spoken noise
    shortfall: Array  # the same, as a difference of confidences
    oddness: Array  # the same for its length, together with how far sharpening moved its edges
    spare: Array  # of a pause: frames of it that are not like a pause


def _usual(values: Array, groups: Array) -> Array:
    """For each value, how far the mean of its group is from the mean of all."""
    return (np.bincount(groups, values - values.mean()) / (np.bincount(groups) + _PRIOR_PHONES))[groups]


def _residuals(values: Array, speakers: Array, phones: Array, least: float = -np.inf) -> Array:
    """How far each value is from what is usual for its speaker, or from `least`, and then for its phone."""
    expected = values.mean() + _usual(values, speakers)
    return values - np.maximum(expected, least) - _usual(values - expected, phones)


def _in_deviations(name: str, residuals: Array) -> Array:
    return residuals / max(residuals.std(), _LEAST_DEVIATIONS[name])


def _cues(stretches: Sequence[Stretch], counts: Sequence[Array]) -> Iterator[_Cues]:
    """`counts` has the frames of each phone that were judged."""
    sizes = [len(each) for each in counts]
    speakers = np.unique([each.item.speaker.name for each in stretches if each.item], return_inverse=True)[1].repeat(
        sizes
    )
    phone, frames = np.concatenate([each.phones.phone for each in stretches]), np.concatenate(counts)
    scores = np.concatenate([each.confidences for each in stretches])
    lengths = np.concatenate([np.diff(each.edges) for each in stretches])
    shifts = (np.abs(each.edges - np.append(0, each.phones.frames.cumsum())) for each in stretches)
    moves = np.concatenate([np.maximum(shift[:-1], shift[1:]) for shift in shifts])
    last = np.append(phone[1:] == SILENCE, True)  # before a pause, and so drawn out
    last[np.cumsum(sizes) - 1] = True
    misfit, shortfall, oddness, spare = np.zeros((4, len(phone)))
    if (own := phone > NOISE).any():
        groups = speakers[own], phone[own]
        weight = np.sqrt(frames[own].clip(max=_MOST_FRAMES) / _USUAL_FRAMES) / _WIDENING
        shortfall[own] = -_residuals(scores[own], *groups, _LEAST_EXPECTED)
        misfit[own] = weight * _in_deviations("confidence", shortfall[own])
        logs = np.log(lengths[own] + 2)
        length = _in_deviations("length", _residuals(logs - _usual(logs, last[own].astype(int)), *groups))
        move = _in_deviations("move", _residuals(np.sqrt(moves[own]), *groups))
        oddness[own] = np.hypot(np.hypot(length, move.clip(0)), misfit[own].clip(0))
    if (own := phone == SILENCE).any():
        usual = np.minimum(scores[own].mean() + _usual(scores[own], speakers[own]) - _PAUSE_SLACK, _ORDINARY_PAUSE)
        spare[own] = frames[own] * (1 - scores[own] / usual.clip(_PAUSE_SLACK)).clip(0)
    return map(_Cues, *(split_at(values, sizes) for values in (misfit, shortfall, oddness, spare)), strict=True)


def _poor_runs(misfit: Array, limit: float) -> Iterator[tuple[int, int]]:
    """The first phone and the end of each run of phones that fit badly."""
    values = (misfit - _SLACK) * (misfit != 0)
    while (run := best_run(values))[2] > limit:
        yield run[:2]
        values[run[0] : run[1]] = -values.clip(0).sum()


def _abridged(words: Sequence[str]) -> str:
    half = _MOST_WORDS // 2
    return " ".join(words if len(words) <= _MOST_WORDS else [*words[:half], "...", *words[-half:]])


def _row(
    stretch: Stretch, start: float, end: float, confidence: float, problem: str, words: Sequence[Label]
) -> Verdict:
    whole, worst = stretch.utterance, min((w for w in words if w.confidence), key=lambda w: w.confidence, default=None)
    return Verdict(
        *(whole.id, whole.recording, whole.speaker, round(start, 2), round(end, 2), round(confidence, 3), problem),
        *(worst.text if worst else "", worst and round(worst.start, 2), _abridged([word.text for word in words])),
    )


def _stray_sounds(stretch: Stretch, cues: _Cues) -> Iterator[Verdict]:
    times = stretch.times()
    for at in np.flatnonzero(cues.spare > _SPARE_FRAMES).tolist():
        problem = f"about {cues.spare[at] * SHIFT_SECONDS:.1f} s of sound is not in the transcript"
        yield _row(stretch, times[at], times[at + 1], float(stretch.confidences[at]), problem, ())
    for at in np.flatnonzero(stretch.fillers()).tolist():
        if times[at + 1] - times[at] >= _SHORTEST_FILLER:
            problem = f"{times[at + 1] - times[at]:.1f} s of speech is not in the transcript"
            yield _row(stretch, times[at], times[at + 1], 0.0, problem, ())


def _doubtful_words(stretch: Stretch, cues: _Cues, words: list[Label], lexicon: Lexicon) -> Iterator[Verdict]:
    firsts = np.array([first for first, _, _ in stretch.word_spans(lexicon)], int)
    if not np.any(stretch.phones.phone > NOISE) and not all(is_note(word.text) for word in words):
        yield _row(stretch, words[0].start, words[-1].end, 0.0, "none of its words is in the lexicon", words)
    limits = _POOR_FIT, _ODD_TIMING, _UNCERTAIN
    poor_fit, odd_timing, uncertain = (least + rise * np.log10(len(words)) for least, rise in limits)
    spoken = stretch.phones.phone > NOISE
    count, frames, shortfall = np.add.reduceat([spoken, stretch.phones.frames * spoken, cues.shortfall], firsts, axis=1)
    poor = (count >= _FEWEST_PHONES) & (frames < _SQUEEZED * count) & (shortfall > _UNSAID * count)
    if spoken.any() and np.average(stretch.confidences[spoken], weights=stretch.phones.frames[spoken]) < _HOPELESS:
        poor |= count > 0
    for begin, end in _poor_runs(cues.misfit, poor_fit):
        poor[np.searchsorted(firsts, begin, "right") - 1 : np.searchsorted(firsts, end)] = True
    odd = np.maximum.reduceat(cues.oddness, firsts) > odd_timing
    doubts = np.maximum.reduceat(spoken * (0 if stretch.doubts is None else stretch.doubts), firsts)
    faults = {"a poor fit to the sound": poor, "unusual timing": odd, "uncertain boundaries": doubts > uncertain}
    for first, last in spans_of(np.any(list(faults.values()), axis=0)):
        own, fault = words[first:last], next(name for name, has in faults.items() if has[first:last].any())
        problem = f"the word {own[0].text} has {fault}" if len(own) == 1 else f"{len(own)} words have {fault}"
        yield _row(stretch, own[0].start, own[-1].end, float(np.mean([w.confidence for w in own])), problem, own)


def _places(stretch: Stretch, cues: _Cues, words: list[Label], lexicon: Lexicon) -> list[Verdict]:
    """A sound among doubtful words is a part of their problem."""
    doubtful = list(_doubtful_words(stretch, cues, words, lexicon)) if words else []
    sounds = (row for row in _stray_sounds(stretch, cues) if not any(o.start <= row.start < o.end for o in doubtful))
    return sorted([*doubtful, *sounds], key=lambda place: place.confidence)


def _confidence(stretch: Stretch, frames: Array, cues: _Cues) -> float:
    """The mean over frames of speech. Speech that the transcript leaves out counts as 0."""
    known = stretch.phones.phone > NOISE
    total = frames[known | stretch.fillers()].sum() + cues.spare.sum()
    return float(frames[known] @ stretch.confidences[known] / total) if total else float(not stretch.utterance.words)


class _Talk:
    """When each recording has words that were aligned."""

    def __init__(self, aligned: Sequence[Stretch], words: Sequence[list[Label]]) -> None:
        self._spans = defaultdict(list)
        for stretch, own in zip(aligned, words, strict=True):
            if own:
                self._spans[stretch.utterance.recording].append((own[0].start, own[-1].end, stretch.utterance.id))

    def explains(self, place: Verdict) -> bool:
        """Whether a sound with no words of its own is mostly that of another utterance, which overlaps it."""
        others = (span for span in self._spans[place.recording] if span[2] != place.utterance)
        shared = (min(end, place.end) - max(start, place.start) for start, end, _ in others)
        return not place.text and any(2 * seconds > place.end - place.start for seconds in shared)


def judge(stretches: Sequence[Stretch], lexicon: Lexicon) -> Verdicts:
    verdicts, aligned = Verdicts([], []), [each for each in stretches if each.item]
    counts = [judged_frames(each.item, each.phones)[1] for each in aligned if each.item]
    labels = [each.labels(lexicon)[0] for each in aligned]
    talk, judged = _Talk(aligned, labels), zip(labels, counts, _cues(aligned, counts) if aligned else (), strict=True)
    for stretch in (each for each in stretches if each.item or each.failure):
        times, text = stretch.times(), _abridged(stretch.utterance.words or ())
        if stretch.item:
            words, frames, cues = next(judged)
            whole = _row(stretch, times[0], times[-1], _confidence(stretch, frames, cues), "", words)
            found = _places(stretch, cues, words, lexicon)
        else:
            whole = _row(stretch, times[0], times[-1], 0.0, stretch.failure, ())
            found = [whole._replace(text=text)]
        places = list(filterfalse(talk.explains, found))
        if stretch.item or places:
            verdicts.utterances.append(whole._replace(problem=places[0].problem if places else "", text=text))
        verdicts.suspects.extend(places)
    return Verdicts(*(sorted(rows, key=lambda row: row.confidence) for rows in verdicts))
