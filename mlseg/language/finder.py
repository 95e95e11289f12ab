"""Finding the words of a transcript in a vocabulary, however they are cased, punctuated or run together."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import regex

from mlseg.language.orthography import Orthography, casing_of, has_unspaced, part_spans, tidy_tokens
from mlseg.language.tokens import (
    APOSTROPHE_MARKS,
    LETTERS,
    NOISE,
    NOTE,
    SILENCE,
    SILENCE_MARKERS,
    SPOKEN_SYMBOLS,
    UNKNOWN_MARKERS,
    compose,
    fold_case,
    without_optional_marks,
)

_MARKERS = dict.fromkeys(SILENCE_MARKERS, SILENCE) | dict.fromkeys(UNKNOWN_MARKERS, NOISE)
_MAX_EDGE_MARKS = 8
_MAX_PARTS = 16  # of one word, such as mother-in-law or a Thai compound
_WORDS_SAMPLED = 2000  # to learn a vocabulary's conventions from
_CORE = regex.compile(rf"{NOTE.pattern}|[{LETTERS}](?:.*[{LETTERS}])?")
_SPOKEN = regex.compile(f"[{SPOKEN_SYMBOLS}]")
_APOSTROPHE = regex.compile(f"[{APOSTROPHE_MARKS}]")
_FOOTNOTE = regex.compile(r"(?<=\p{L}\W*)[⁰¹²³⁴-⁹]+")
_HAN = regex.compile(r"\p{Han}")


class Word(NamedTuple):
    text: str  # as the transcript writes it, without the punctuation around it
    number: int | None  # its index in the vocabulary, if it is there


class WordFinder:
    """`numbers` has the index of each word. With `capitals_are_phones`, a capital was spelt as a phone of its own."""

    def __init__(self, numbers: Mapping[str, int], capitals_are_phones: bool = False) -> None:
        self._exact, self._capitals_are_phones = numbers, capitals_are_phones
        self._divided: dict[str, list[Word]] = {}

    @cached_property
    def _sample(self) -> list[str]:
        return list(self._exact)[:: 1 + len(self._exact) // _WORDS_SAMPLED]

    @cached_property
    def _cased(self) -> Orthography:
        """Case is ignored unless the vocabulary itself tells words or phones apart by it."""
        casing = casing_of(self._sample)
        if casing == "contrastive" and not self._capitals_are_phones:
            casing = casing if len(set(map(fold_case, self._exact))) < len(self._exact) else "plain"
        return Orthography(casing)

    @cached_property
    def orthography(self) -> Orthography:
        found = Orthography.of([(word,) for word in self._sample])
        return Orthography(self._cased.casing, found.apostrophe_is_letter, found.inner_marks)

    @cached_property
    def _folded(self) -> dict[str, int]:
        """Of words that differ only in case, the last in sorted order wins: the lower-case one."""
        text = "\n".join(self._exact)
        whole = self._cased.casing != "contrastive"
        keys = self._cased.fold(text).split("\n") if whole else map(self._cased.fold, self._exact)
        return _MARKERS | dict(zip(keys, self._exact.values(), strict=True))

    @cached_property
    def _loose(self) -> dict[str, str]:
        """The words that a looser comparison changes."""
        words = [word for word in self._exact if not word.isascii()]
        return {key: word for word in words if (key := self._cased.fold_loosely(word)) != self._cased.fold(word)}

    @cached_property
    def _characters(self) -> set[str]:
        return set("".join(self._exact))

    @cached_property
    def _unspaced_beginnings(self) -> set[str]:
        return {word[:end] for word in filter(has_unspaced, self._folded) for end in range(1, len(word) + 1)}

    def _match(self, word: str) -> int | None:
        """As written; in any case; or by a looser comparison, where one side cannot show the difference."""
        if (number := self._exact.get(word)) is not None:
            return number
        if (number := self._folded.get(self._cased.fold(word))) is not None:
            return number
        if word.isupper() and (entry := self._loose.get(self._cased.fold_loosely(word))):
            return self._exact[entry]
        if word.isascii():
            return _MARKERS.get(word.lower())
        key = self._cased.fold_loosely(word)
        if (number := self._exact.get(without_optional_marks(word.upper()))) is not None and word != word.upper():
            return number if self._cased.casing == "plain" else None
        lost = set(self._cased.fold(word)) - set(key) - {"\u0131"}
        return self._folded.get(key) if lost and self._characters.isdisjoint(lost) else None

    def find(self, token: str, keep_apostrophes: bool = False) -> Word:
        """The token as one word. The closest match wins, as ever more punctuation is taken off its ends."""
        token = compose(token)
        if (number := self._match(token)) is not None:
            return Word(token, number)
        if not (core := _CORE.search(token)):
            return Word(token, None if _SPOKEN.search(token) else SILENCE)
        start, end = core.span()
        if keep_apostrophes:
            start -= bool(start and _APOSTROPHE.match(token, start - 1))
            end += bool(_APOSTROPHE.match(token, end))
        lefts = range(max(0, start - _MAX_EDGE_MARKS), start + 1)
        rights = range(end, min(len(token), end + _MAX_EDGE_MARKS) + 1)
        for left, right in sorted(itertools.product(lefts, rights), key=lambda cut: cut[0] - cut[1]):
            if right - left < len(token) and (number := self._match(token[left:right])) is not None:
                return Word(token[left:right], number)
        return Word(token[start:end], None)

    def _with_clitic(self, word: str) -> list[Word]:
        """An elided word and the next, such as l' and eau, or else the one unknown word."""
        if "'" in word and not self.orthography.apostrophe_is_letter:
            cut = word.index("'") + 1
            halves = [Word(half, self._match(half)) for half in (word[:cut], word[cut:])]
            if all(half.number for half in halves):
                return halves
        return [Word(word, None)]

    def _fewest_parts(self, word: str) -> list[Word]:
        """The division that leaves the fewest parts unknown, and then has the fewest words."""
        spans = part_spans(word)
        costs, steps = [(0, 0)] * (len(spans) + 1), [(0, 0)] * len(spans)
        for first in reversed(range(len(spans))):
            costs[first], steps[first] = (costs[first + 1][0] + 1, costs[first + 1][1] + 1), (first + 1, -1)
            for last in range(first + 1, min(first + _MAX_PARTS, len(spans)) + 1):
                text, cost = word[spans[first][0] : spans[last - 1][1]], (costs[last][0], costs[last][1] + 1)
                if has_unspaced(text) and self._cased.fold(text) not in self._unspaced_beginnings:
                    break
                if cost <= costs[first] and (number := self._match(text)):
                    costs[first], steps[first] = cost, (last, number)
        words: list[Word] = []
        first = start = 0
        while first < len(spans):
            last, number = steps[first]
            if number < 0 and words and words[-1].number is None and not _HAN.match(word, spans[first][0]):
                words.pop()  # unknown parts that follow each other are one unknown word
            else:
                start = spans[first][0]
            words.append(Word(word[start : spans[last - 1][1]], None if number < 0 else number))
            first = last
        return words

    def _divide_word(self, word: str) -> list[Word]:
        """A word that the vocabulary lacks as it stands."""
        if NOTE.fullmatch(word):
            return [Word(word, None)]
        parts = [
            half
            for part in self._fewest_parts(word)
            for half in ([part] if part.number else self._with_clitic(part.text))
        ]
        if all(part.number for part in parts) or has_unspaced(word):
            return parts
        if number := self._match("".join(word[start:end] for start, end in part_spans(word))):
            return [Word(word, number)]  # such as to-day or colo(u)r
        return parts if "-" in word else [Word(word, None)]

    def _divide_token(self, token: str) -> Iterator[Word]:
        if not token.isascii() and _FOOTNOTE.search(token) and self._characters.isdisjoint("⁰¹²³⁴⁵⁶⁷⁸⁹"):
            token = _FOOTNOTE.sub("", token)
        if token.isalnum() and not has_unspaced(token):
            yield Word(compose(token), self._match(compose(token)))
            return
        keep = bool(_APOSTROPHE.search(token)) and self.orthography.apostrophe_is_letter
        if (whole := self.find(token, keep)).number is not None:
            yield whole
            return
        spans = self.orthography.word_spans(token)
        for at, (start, end) in enumerate(spans):
            before, after = spans[at - 1][1] if at else 0, spans[at + 1][0] if at + 1 < len(spans) else len(token)
            found = self.find(token[before:after], keep)
            yield from self._divide_word(token[start:end]) if found.number is None else [found]

    def _words(self, token: str) -> list[Word]:
        if (words := self._divided.get(token)) is None:
            found = [Word(token, self._exact[token])] if token in self._exact else self._divide_token(token)
            words = self._divided[token] = [word for word in found if word.number != SILENCE]
        return words

    def _is_known(self, token: str) -> bool:
        return all(word.number is not None for word in self._words(token))

    def divide(self, tokens: Sequence[str]) -> list[Word]:
        """A sentence's words, without silence. A token may hold none, one or several."""
        if not all(token in self._exact or token.isalnum() for token in tokens):
            tokens = tidy_tokens(tokens, self._exact)
            if any(_APOSTROPHE.search(token) and not self._is_known(token) for token in tokens):
                bare = self.orthography.unquoted(tokens)
                tokens = [token if self._is_known(token) else other for token, other in zip(tokens, bare, strict=True)]
        return [word for token in tokens for word in self._words(token)]

    def encode(self, tokens: Sequence[str]) -> list[int]:
        """The indexes of the words of `divide`, with noise for an unknown one."""
        if all(map(self._exact.__contains__, tokens)):
            return list(filter(None, map(self._exact.__getitem__, tokens)))
        return [word.number or NOISE for word in self.divide(tokens)]
