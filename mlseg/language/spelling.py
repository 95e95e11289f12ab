"""Pronunciations from spelling alone, and the words that a lexicon lacks."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import regex

from mlseg.language.lexicon import NOISE, RESERVED_PHONES, RESERVED_WORDS, Lexicon
from mlseg.language.orthography import Orthography
from mlseg.language.tokens import compose, is_note, plain_letters
from mlseg.language.vowels import is_vowel

_GLOTTAL = "\u02bc"  # the phone of every form of apostrophe
_STRESS = r"\u02c8\u02cc\ua71b\ua71c"  # with upstep and downstep, which also come before their syllable
_TONE = r"\u02e5-\u02eb\u02c7\u02c9-\u02cb\ua700-\ua716⁰¹²³⁴-⁹"
_NASAL_ONSET = r"\u207f\u1d50\u1d51\u1dac\u1dae-\u1db0"
_MODIFIER = r"\u02b0-\u02b8\u02c0\u02c1\u02d0\u02d1\u02de\u02e0-\u02e4\u1d2c-\u1d6a\u1d9b-\u1dbf\u207f\u2071:\ua789"
_BASE = rf"(?![{_MODIFIER}{_STRESS}{_TONE}])[\p{{L}}\p{{N}}?!]"
_SEGMENT = regex.compile(
    rf"(?P<stress>[{_STRESS}])|(?P<tone>[{_TONE}]+)|(?:(?!:)[{_MODIFIER}])*{_BASE}"
    rf"(?:[\u0361\u035c]\p{{M}}*{_BASE}|\p{{M}}|(?![{_NASAL_ONSET}][bdɖɟg\u0261ɢptckqszʒʃvf])[{_MODIFIER}]"
    rf"|(?<=[ptʈckqsʃɬxχfθɕʂbzh]\p{{Lm}}?){_GLOTTAL})*"  # after these consonants an apostrophe marks an ejective
)
_LONE_MARK = regex.compile(f"[{_STRESS}{_TONE}]")
_FULL_LETTER = regex.compile(r"[\p{LC}\p{Lo}\p{Nd}]")
_SYLLABIC = "\u0329"
ALL_SPELT = 0.95  # this share of a lexicon's words leaves room for the exceptions that a user has added
_ENTRIES_CHECKED = 300


def _is_nucleus(segment: str) -> bool:
    return is_vowel(compose(segment)) or segment[0] == "y" or _SYLLABIC in segment


def _with_prosody(found: Sequence[regex.Match[str]]) -> list[str]:
    """The segments, with each stress mark on the next vowel and each tone on the vowel before it."""
    segments: list[str] = []
    stress, syllable = "", 0
    for match in found:
        if match["stress"]:
            stress += match[0]
        elif not match["tone"]:
            segments.append(match[0])
            if stress and _is_nucleus(match[0]):
                segments[-1], stress = stress + match[0], ""
        elif segments:
            vowels = [at for at in range(syllable, len(segments)) if _is_nucleus(segments[at])]
            segments[vowels[-1] if vowels else -1] += match[0]
            syllable = len(segments)
    return segments


def spell(word: str, orthography: Orthography, marks_apart: bool = False) -> tuple[str, ...]:
    """One phone for each letter or IPA segment, with its marks. A Hangul syllable gives its letters.

    With `marks_apart`, marks of stress and tone stay where they are written, each on its own.
    """
    letters = orthography.fold(word).replace("'", _GLOTTAL * orthography.apostrophe_is_letter)
    letters = "".join(letter for letter in letters if letter not in "?!" or letter in orthography.inner_marks)
    found = list(_SEGMENT.finditer(unicodedata.normalize("NFD", letters)))
    return tuple(map(compose, [match[0] for match in found] if marks_apart else _with_prosody(found)))


def spelt_lexicon(sentences: Sequence[Sequence[str]], words: Iterable[str] = ()) -> Lexicon:
    """Each word of the sentences, and each of `words`, with its letters as phones. A note is spoken noise.

    A word takes its most frequent case, but loses a capital that it sometimes does without.
    """
    listed = [(word,) for word in words]
    orthography = Orthography.of([*sentences, *listed])
    whole = replace(orthography, by_character=False)
    if listed:  # a list shows nothing of how sentences are spaced
        orthography = replace(whole, by_character=Orthography.of(sentences).by_character)
    counts = Counter(word for sentence in sentences for word in orthography.words(sentence))
    counts.update(word for entry in listed for word in whole.words(entry))
    usual = orthography.usual_forms(counts)
    small = {form: word for word, form in usual.items() if form.istitle() and word.islower()}
    noise = (RESERVED_PHONES[NOISE],)
    forms = {small.get(form, form) for form in usual.values()}
    spellings = {word: noise if is_note(word) else spell(word, orthography) for word in forms}
    return Lexicon.from_entries((word, letters, 1.0) for word, letters in spellings.items() if letters)


class Speller:
    """Spells words in the phones of a lexicon that was itself spelt, however finely that divided its letters."""

    def __init__(self, lexicon: Lexicon) -> None:
        names = list(enumerate(lexicon.phones))[len(RESERVED_PHONES) :]
        self._lexicon, self._index = lexicon, {self._key(name): number for number, name in names}
        self._marks_apart = any(_LONE_MARK.fullmatch(name) for _, name in names)
        self._orthography = replace(lexicon.orthography, apostrophe_is_letter=any("'" in key for key in self._index))

    @staticmethod
    def _key(segment: str) -> str:
        return unicodedata.normalize("NFD", plain_letters(segment))

    def _nearest(self, key: str) -> Iterator[int]:
        """The longest phones that make up a segment. A mark that none has is dropped, and a new letter is noise."""
        while key:
            size = next((size for size in range(len(key), 0, -1) if key[:size] in self._index), 0)
            if size:
                yield self._index[key[:size]]
            elif (plain := key[0].upper().casefold()) != key[0]:  # a capital, ß or the dotless i
                yield from self._nearest(plain)
            elif _FULL_LETTER.match(key):
                yield NOISE
            key = key[size or 1 :]

    def phones(self, word: str) -> tuple[int, ...]:
        """Nothing for a note, or for a word with no letter that the lexicon has."""
        segments = () if is_note(word) else spell(word, self._orthography, self._marks_apart)
        phones = tuple(phone for segment in segments for phone in self._nearest(self._key(segment)))
        return phones if set(phones) - {NOISE} else ()

    def share_spelt(self) -> float:
        """The share of the lexicon's own words that are spelt so, apostrophes aside."""
        entries = self._lexicon.pronunciations[len(RESERVED_WORDS) :]
        entries = entries[:: 1 + len(entries) // _ENTRIES_CHECKED]
        glottal = {self._index.get("'")}
        right = sum(
            [p for p in self.phones(self._lexicon.words[word]) if p not in glottal]
            == [p for p in phones if p not in glottal]
            for word, phones, _ in entries
        )
        return right / max(len(entries), 1)


def missing_words(lexicon: Lexicon, sentences: Iterable[Sequence[str]]) -> Counter[str]:
    """How often each word that the lexicon lacks occurs."""
    return Counter(word.text for sentence in sentences for word in lexicon.divide(sentence) if word.number is None)
