"""For a phone that a model lacks, the parts of the model's own phones that sound most like it.

No number here was fitted: the tables are the IPA chart, and what is well known of American English.
"""

# ruff: noqa: RUF001

from collections.abc import Sequence
from math import dist
from typing import NamedTuple

from mlseg.language.phonetics import ASPIRATED, EJECTIVE, SYLLABIC, Segment, Sound, sounds_of

BEGINNING, MIDDLE, END = THIRDS = range(3)
_MOST_PARTS = 15

# The columns of the IPA chart, from the lips to the glottis.
_PLACES = {
    letter: place
    for place, letters in {
        0.0: "pbɓʘmʙɸβwʍ", 0.5: "ɱⱱfvʋ", 1.5: "θðǀ", 2.0: "tdɗǃǁnrɾɺszɬɮɹlɫ", 2.6: "ʃʒɧ", 2.8: "ʈɖᶑɳɽʂʐɻɭ",
        3.0: "ȶȡȵȴɕʑ", 3.6: "cɟʄǂɲçʝjɥʎ", 4.4: "kɡɠŋxɣɰʟ", 5.0: "qɢʛɴʀχʁ", 6.0: "ħʕʜʢʡ", 6.5: "ʔhɦ",
    }.items()
    for letter in letters
}  # fmt: skip
# Each manner as a point: how open the tract is, how noisy the sound, and how nasal.
_MANNERS = {
    "stop": (0, 1, 0), "glottal": (0, 1, 0), "fricative": (1, 3, 0), "h": (2, 3, 0), "nasal": (1.5, 0, 2),
    "tap": (1.5, 0, 0), "liquid": (2.5, 0, 0), "glide": (4.5, 0, 0), "vowel": (6, 0, 0),
}  # fmt: skip
# The rows of the vowel chart, by openness; each vowel's digit is its backness.
_VOWELS = {
    row[at]: (openness, int(row[at + 1]))
    for openness, row in {
        0.0: "i0y1ɨ2ʉ2ɯ3u4ɿ2ʅ2", 0.6: "ɪ1ʏ1ᵻ2ᵿ2ʊ3", 1.0: "e0ø1ɘ2ɵ2ɤ3o4", 1.5: "ə2ɚ2ɝ2", 2.0: "ɛ0œ1ɜ2ɞ2ʌ3ɔ4",
        2.6: "æ0ɐ2", 3.0: "a2ɶ1ɑ3ɒ4",
    }.items()
    for at in range(0, len(row), 2)
}  # fmt: skip
_GLIDE_VOWELS = {"j": "i", "ɥ": "y", "ɰ": "ɯ", "w": "u", "ʍ": "u", "ʋ": "u"}
_SECONDARY = {"ʷ": "w", "ʲ": "j"}
_VOICING = 1.2  # the distance between a voiced and a voiceless sound

# Sounds that lie between English phones, the nearest first. Digits choose the thirds of a phone that are used.
# English P, T and K are aspirated, and B, D and G are often voiceless; its EY, OW and UW glide, and its L is dark.
_BETWEEN_ENGLISH = {
    "a": "AA AH AE AY001", "ɐ": "AH AA", "e": "EY011 EH IH", "o": "OW011 AO UH", "u": "UW UH OW122 W011", "i": "IY IH",
    "ə": "AH IH UH", "ɨ": "IH UH", "ɯ": "UH UW IH", "ɤ": "UH AH", "y": "UW IY IH", "ø": "UH IH ER", "œ": "UH EH ER",
    "ɔ": "AO OW011 AA", "p": "P B", "t": "T D", "k": "K G", "pʰ": "P", "tʰ": "T", "kʰ": "K", "c": "K CH G",
    "b": "B V", "d": "D DH", "ɟ": "G JH D", "ʔ": "T001 K001 HH", "ɾ": "D R", "r": "R D", "l": "L N", "ɲ": "N NG Y",
    "ʎ": "L Y", "ɸ": "F HH", "β": "V B W", "ʋ": "V W", "ç": "HH SH", "ʝ": "Y ZH", "x": "HH K122 F", "ɣ": "G V HH",
    "ʁ": "G HH R", "ħ": "HH", "ʕ": "AA HH", "ɬ": "SH TH HH", "ɮ": "ZH L", "ɕ": "SH S", "ʑ": "ZH Z", "tʃ": "CH JH",
}  # fmt: skip


class Part(NamedTuple):
    """A third of a known phone."""

    phone: int
    third: int


class Likeness(NamedTuple):
    """A phone in terms of known ones."""

    parts: tuple[tuple[Part, ...], ...]  # for each of its states, those that it is like, the nearest first
    first: int  # the known phone that it is like to the phone before it
    last: int  # and to the phone after it


def _vowel_distance(a: str, b: str) -> float:
    (height, backness), (other_height, other_backness) = _VOWELS[a], _VOWELS[b]
    return dist((height, 0.6 * backness), (other_height, 0.6 * other_backness)) + ((a in "ɚɝ") != (b in "ɚɝ"))


def _is_aspirated(segment: Segment) -> bool:
    return not segment.voiced and (ASPIRATED in segment.marks or EJECTIVE in segment.marks)


def distance(a: Segment, b: Segment) -> float:
    """How unlike two sounds are. One step of vowel height, or from the lips to the teeth, is about 1."""
    total = dist(_MANNERS[a.manner], _MANNERS[b.manner]) + _VOICING * (a.voiced != b.voiced)
    total += 0.3 * (_is_aspirated(a) != _is_aspirated(b)) + 0.02 * len(set(a.marks) ^ set(b.marks))
    vowels = [_GLIDE_VOWELS.get(each.letter, each.letter) for each in (a, b)]
    if all(vowel in _VOWELS for vowel in vowels):
        total += _vowel_distance(*vowels)
    elif a.letter in _PLACES and b.letter in _PLACES:
        total += 0.7 * abs(_PLACES[a.letter] - _PLACES[b.letter]) + ((a.letter in "ɹɻ") != (b.letter in "ɹɻ"))
    else:
        total += 3
    return total + 0.1 * (a.letter != b.letter)


class Inventory:
    """The sounds that a set of phones can stand for."""

    def __init__(self, phones: Sequence[str]) -> None:
        sounds = sounds_of(phones)
        self._arpabet = {sound.arpabet: n for n, sound in reversed(list(enumerate(sounds))) if sound.arpabet}
        self._known = {
            sound.segments: self._likeness([(number, THIRDS)])
            for number, sound in reversed(list(enumerate(sounds)))
            if sound.segments
        }
        for sound, text in zip(sounds_of(list(_BETWEEN_ENGLISH), False), _BETWEEN_ENGLISH.values(), strict=True):
            named = [(name.rstrip("012"), name[-3:] if name[-1].isdigit() else "012") for name in text.split()]
            if all(name in self._arpabet for name, _ in named):
                mixed = [(self._arpabet[name], list(map(int, thirds))) for name, thirds in named]
                self._known[sound.segments] = self._likeness(mixed)

    @staticmethod
    def _likeness(mixed: Sequence[tuple[int, Sequence[int]]]) -> Likeness:
        parts = tuple(tuple(Part(phone, thirds[state]) for phone, thirds in mixed) for state in THIRDS)
        whole = next((phone for phone, thirds in mixed if thirds[END] == END), mixed[0][0])
        return Likeness(parts, mixed[0][0], whole)

    def _nearest(self, segment: Segment) -> Likeness:
        """A sonorant that has lost its voice may also sound like [h], and a syllabic consonant like a schwa."""
        singles: list[tuple[Segment, ...]] = [known for known in self._known if len(known) == 1]
        is_whispered = not segment.voiced and segment.manner in ("vowel", "glide", "liquid", "tap", "nasal")
        found = self._known[min(singles or self._known, key=lambda known: distance(segment, known[0]))]
        for letter in "h" * is_whispered + "ə" * (SYLLABIC in segment.marks):
            if also := self._known.get((Segment(letter),)):
                found = found._replace(parts=tuple(a + b for a, b in zip(found.parts, also.parts, strict=True)))
        return found

    def source(self, sound: Sound) -> int | Likeness | None:
        """The same ARPAbet phone, or what the sound is like. None if it, or all of the set, could not be read."""
        if sound.arpabet in self._arpabet:
            return self._arpabet[sound.arpabet]
        if not sound.segments or not self._known:
            return None
        bare, marks = tuple(Segment(each.letter) for each in sound.segments), sound.segments[-1].marks
        if (found := self._known.get(sound.segments) or (self._known.get(bare) if len(bare) > 1 else None)) is None:
            each = list(map(self._nearest, sound.segments))
            # Where two sounds make one phone, the first has no end and the second no beginning.
            parts = [each[0].parts[BEGINNING], *(own.parts[MIDDLE] for own in each), each[-1].parts[END]]
            if sound.manner == "unknown":
                parts = [part for own in each for part in own.parts]
            found = Likeness(tuple(parts[:_MOST_PARTS]), each[0].first, each[-1].last)
        for mark, glide in _SECONDARY.items():
            if mark in marks:
                found = found._replace(last=self._nearest(Segment(glide)).last)
        return found

    def substitutes(self, sound: Sound) -> list[int]:
        """Whole known phones to say in its place; none if it could not be read."""
        if isinstance(found := self.source(sound), int):
            return [found]
        return list(dict.fromkeys(parts[0].phone for parts in found.parts)) if found else []
