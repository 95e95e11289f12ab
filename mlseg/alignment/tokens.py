"""Each labelled phone of a recording, with what its tiers say of it: its word, neighbours, stress and syllable."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from mlseg.formats.datadir import Utterance
from mlseg.formats.phone_tiers import SpeakerTiers
from mlseg.formats.textgrid import Interval
from mlseg.language.vowels import is_syllabic_consonant, marked_stress

PAUSE = "<sil>"
_TOUCHING = 0.002  # seconds between two marks that were meant as one
_BRIEF_PAUSE = 0.2  # seconds


class Token(NamedTuple):
    utterance: str
    recording: str
    speaker: str
    word: str
    phone: str
    previous: str
    next: str
    previous_word: str
    next_word: str
    start: float
    end: float
    confidence: float | None
    stress: int | None
    syllable: int | None  # counting from 1 in the word; a consonant has none
    syllables: int | None
    overlap: bool  # whether someone else is speaking


def _talk(phones: Sequence[Interval]) -> list[Interval]:
    """The phones and the brief pauses between them, which an aligner puts where another voice drowns this one."""
    pauses = [(before[1], after[0], "") for before, after in pairwise(phones)]
    return [*phones, *(pause for pause in pauses if 0 < pause[1] - pause[0] < _BRIEF_PAUSE)]


class _Spans:
    """Intervals in order of their starts, which may overlap."""

    def __init__(self, spans: Sequence[Interval]) -> None:
        self._spans, self._starts = spans, [start for start, _, _ in spans]
        self._reach = list(accumulate((end for _, end, _ in spans), max))

    def crossing(self, start: float, end: float) -> list[int]:
        near = range(bisect_right(self._reach, start), bisect_left(self._starts, end))
        return [at for at in near if self._spans[at][1] > start]

    def around(self, phone: Interval) -> int | None:
        """The shortest interval that holds the phone's middle."""
        middle = (phone[0] + phone[1]) / 2
        holding = self.crossing(middle, middle + 1e-9)
        return min(holding, key=lambda at: self._spans[at][1] - self._spans[at][0], default=None)


def _by_word(tiers: SpeakerTiers) -> Iterator[tuple[int | None, list[int]]]:
    """Runs of phones, each with the number of its word if it is in one."""
    words = _Spans(tiers.words)
    for word, run in groupby(range(len(tiers.phones)), lambda at: words.around(tiers.phones[at])):
        yield word, list(run)


def pronunciations(tiers: SpeakerTiers) -> Iterator[list[str]]:
    return ([tiers.phones[at][2] for at in run] for _, run in _by_word(tiers))


def _stresses(labels: Sequence[str], nuclei: Sequence[int]) -> dict[int, int | None]:
    """IPA's mark may stand on the syllable's first consonant. In a word that has a mark, other syllables have 0."""
    marks = [marked_stress(label) for label in labels]
    unmarked = 0 if any(marks) else None
    return {
        at: next((mark for mark in reversed(marks[before + 1 : at + 1]) if mark is not None), unmarked)
        for before, at in zip([-1, *nuclei], nuclei, strict=False)
    }


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _neighbour(phones: Sequence[Interval], at: int, step: int) -> str:
    if not 0 <= at + step < len(phones):
        return PAUSE
    first, second = sorted((at, at + step))
    return phones[at + step][2] if phones[second][0] - phones[first][1] < _TOUCHING else PAUSE


def list_tokens(
    recording: str, speakers: Mapping[str, SpeakerTiers], vowels: Collection[str], utterances: Sequence[Utterance] = ()
) -> Iterator[Token]:
    """Every phone of every speaker. Where the `utterances` are not known, the recording counts as one."""
    for speaker, tiers in speakers.items():
        others = _Spans(sorted(span for name, own in speakers.items() if name != speaker for span in _talk(own.phones)))
        spoken = [each for each in utterances if each.speaker == speaker] or utterances
        turns = sorted((each.start, each.end or float("inf"), each.id) for each in spoken)
        in_turn, scores = _Spans(turns), {(start, end): _number(text) for start, end, text in tiers.confidences}
        turn_of_word = [in_turn.around(word) for word in tiers.words]
        for word, run in _by_word(tiers):
            labels = [tiers.phones[at][2] for at in run]
            nuclei = [at for at, label in enumerate(labels) if label in vowels or is_syllabic_consonant(label)]
            if word is None:
                before = text = after = ""
                stresses, syllables = {at: marked_stress(labels[at]) for at in nuclei}, {}
            else:
                before, text, after = (
                    tiers.words[at][2] if 0 <= at < len(tiers.words) and turn_of_word[at] == turn_of_word[word] else ""
                    for at in (word - 1, word, word + 1)
                )
                stresses, syllables = _stresses(labels, nuclei), {at: number for number, at in enumerate(nuclei, 1)}
            for place, at in enumerate(run):
                start, end, label = phone = tiers.phones[at]
                turn = in_turn.around(phone)
                yield Token(
                    utterance=recording if turn is None else turns[turn][2],
                    recording=recording,
                    speaker=speaker,
                    word=text,
                    phone=label,
                    previous=_neighbour(tiers.phones, at, -1),
                    next=_neighbour(tiers.phones, at, 1),
                    previous_word=before,
                    next_word=after,
                    start=start,
                    end=end,
                    confidence=scores.get((start, end)),
                    stress=stresses.get(place),
                    syllable=syllables.get(place),
                    syllables=len(syllables) or None,
                    overlap=bool(others.crossing(start + _TOUCHING, end - _TOUCHING)),
                )
