"""The conventions of a text, learnt from the text itself, and the division of its sentences into words."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Literal

import regex

from mlseg.formats.notes import split_words
from mlseg.language.tokens import (
    APOSTROPHE_LETTERS,
    APOSTROPHE_MARKS,
    LETTERS,
    NOTE,
    SILENCE_MARKERS,
    SPOKEN_SYMBOLS,
    UNSPACED,
    compose,
    fold_case,
    is_note,
    plain_letters,
    without_optional_marks,
)

Casing = Literal["plain", "turkic", "contrastive"]

# These shares are of distinct words. They are set by judgement, well apart from both kinds of text, and are not fitted.
_TURKIC_SHARE = 0.03  # with a dotless i or a dotted capital, of those with any i
_CONTRASTIVE_SHARE = 0.05  # with an inner capital
_INNER_MARK_SHARE = 0.2  # with a mark between letters, of those that have the mark
_LONGEST_MEAN_WORD = 4.5  # in characters, where a script that needs no spaces has been given them

_INNER_CAPITAL = regex.compile(r"\p{Ll}\p{M}*\p{Lu}(?!\p{Ll}{2})")  # as in qaH or kitAb, but not McLeod or isiZulu
_ELISION = regex.compile(
    r".+'(?:s|t|d|m|n|ll|re|ve|em|clock)|.+(?:s|in)'|'(?:em|t|s|n'?|tis|twas|cause|till?|bout)|o'.{4,}|ma'am"
    r"|(?:[cdjlmnst]|.*qu|.*ll|un|aujourd)'(?:[aeiouyhàâéèêîíòóôœ].*)?"
)
_OPENING = regex.compile(rf"^([^{LETTERS}]*?)[{APOSTROPHE_MARKS}]+(?=[^{LETTERS}]*[{LETTERS}])")
_CLOSING = regex.compile(rf"(?r)(?<=[{LETTERS}][^{LETTERS}]*)[{APOSTROPHE_MARKS}]([^{LETTERS}{APOSTROPHE_MARKS}]*)$")
_ANY_APOSTROPHE = regex.compile(f"[{APOSTROPHE_MARKS}{APOSTROPHE_LETTERS}]")
_UNSPACED_CHARACTER = regex.compile(
    rf"(?=[{UNSPACED}])[\u0e40-\u0e44\u0ec0-\u0ec4]?\X"
)  # some vowels are written first
_INVISIBLE_SPACE = regex.compile(rf"(?<=[{UNSPACED}])\u200b")
_SPACE_IN_UNSPACED = regex.compile(rf"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")
_BRACKET = regex.compile(r"[\[<{]")
_LETTER = regex.compile(rf"[{LETTERS}{SPOKEN_SYMBOLS}]")
_JOINER = r"[-_.()\u200c\u05be\u203f]"
_PART = regex.compile(rf"{_UNSPACED_CHARACTER.pattern}|(?:(?<=\d)\.(?=\d)|(?!{_JOINER})[^{UNSPACED}])+")
_COMPOUND_JOINER = regex.compile(r"[-_\u05be]|(?<!\d)\.|\.(?!\d)")


def has_unspaced(text: str) -> bool:
    """Whether any of it is in a script that is written without spaces, such as Chinese, Japanese or Thai."""
    return not text.isascii() and bool(_UNSPACED_CHARACTER.search(text))


def join_words(words: Iterable[str]) -> str:
    """With spaces between the words, except in scripts that have none."""
    text = " ".join(words)
    return text if text.isascii() else _SPACE_IN_UNSPACED.sub("", text)


def part_spans(word: str) -> list[tuple[int, int]]:
    """Where a word's parts lie: between hyphens and the like, and at each character of an unspaced script."""
    return [part.span() for part in _PART.finditer(word)]


def compound_parts(word: str) -> list[str]:
    """The words that hyphens, underscores or full stops join."""
    return [word] if word.isalnum() or is_note(word) else list(filter(None, _COMPOUND_JOINER.split(word)))


def tidy_tokens(tokens: Sequence[str], listed: Container[str] = ()) -> list[str]:
    """Composed, with a note of several words as one token, and split at the zero-width spaces of Thai or Khmer.

    The brackets in a `listed` word open no note.
    """
    text = " ".join(tokens)
    text = text if text.isascii() else compose(_INVISIBLE_SPACE.sub(" ", text))
    if _BRACKET.search(text) and any(token not in listed for token in tokens if _BRACKET.search(token)):
        return list(split_words(text))
    return text.split()


def _inner_marks(types: Collection[str]) -> str:
    """The punctuation that serves as letters: a colon for length, `?` for a glottal stop, `!` for a click."""
    marks = ""
    for mark, fewest in ((":", 1), ("?", 2), ("!", 2)):
        marked = [token for token in types if mark in token]
        inner = sum(bool(regex.search(rf"[\p{{LC}}\p{{M}}][{mark}]\p{{Ll}}", token)) for token in marked)
        marks += mark * (inner >= max(fewest, _INNER_MARK_SHARE * len(marked)))
    return marks


def _apostrophe_is_letter(sentences: Iterable[Sequence[str]], types: Collection[str]) -> bool:
    """Whether most apostrophes outside quotations are unexplained by elision (don't, l'eau) or a name's ending."""
    marked = set(filter(_ANY_APOSTROPHE.search, types))
    unquoted = chain.from_iterable(Orthography().words(each) for each in sentences if not marked.isdisjoint(each))
    words = {plain_letters(word) for word in unquoted if _ANY_APOSTROPHE.search(word)}
    if sum(not set(word).isdisjoint(APOSTROPHE_LETTERS[1:]) for word in marked) > len(marked) / 2:
        return True  # only the first of these forms is also used for elision
    free = {token.lower() for token in types if len(token) > 3} if words else set()
    if casing_of(types) == "turkic":  # where an apostrophe comes between a name and its suffixes
        words = {word for word in words if not word.partition("'")[0].istitle()}
    elided = [bool(_ELISION.fullmatch(word) or free.intersection(word.split("'"))) for word in map(str.lower, words)]
    return 2 * sum(elided) < len(elided)


def casing_of(types: Collection[str]) -> Casing:
    """How a text with these distinct words uses capitals."""
    text = "\n".join(types)
    if not (text.islower() or text.isupper()):
        inner = sum(map(bool, map(_INNER_CAPITAL.search, types)))
        if inner >= max(2, _CONTRASTIVE_SHARE * len(types)):
            return "contrastive"
    turkic = text.count("\u0131") + text.count("\u0130")
    return "turkic" if turkic > _TURKIC_SHARE * (text.count("i") + text.count("I")) else "plain"


def _lacks_spaces(sentences: Sequence[Sequence[str]], types: Collection[str]) -> bool:
    """Whether a script that needs no spaces is written without them, or with them only between phrases."""
    if not has_unspaced("".join(types)):
        return False
    unspaced = [list(filter(has_unspaced, tidy_tokens(sentence))) for sentence in sentences]
    tokens = list(chain.from_iterable(unspaced))
    spaced = sum(len(each) > 1 for each in unspaced) > sum(map(bool, unspaced)) / 4
    return not spaced or len(_UNSPACED_CHARACTER.findall("".join(tokens))) > _LONGEST_MEAN_WORD * len(tokens)


@dataclass(frozen=True)
class Orthography:
    casing: Casing = "plain"
    apostrophe_is_letter: bool = False
    inner_marks: str = ""  # other punctuation that serves as letters
    by_character: bool = False  # whether each character of an unspaced script is a word

    @classmethod
    def of(cls, sentences: Sequence[Sequence[str]]) -> Orthography:
        types = set(chain.from_iterable(sentences))
        apostrophe = _apostrophe_is_letter(sentences, types)
        return cls(casing_of(types), apostrophe, _inner_marks(types), _lacks_spaces(sentences, types))

    def fold(self, word: str) -> str:
        """The same for two ways of writing one word."""
        if self.casing == "contrastive" and not is_note(word):
            return plain_letters(word)
        return fold_case(word, self.casing == "turkic")

    def fold_loosely(self, word: str) -> str:
        """Also without what is lost in capitals: ß becomes SS, and Greek drops its accents."""
        folded = without_optional_marks(self.fold(word)).replace("ß", "ss")
        return folded if self.casing == "turkic" else folded.replace("\u0131", "i")

    @cached_property
    def _word(self) -> regex.Pattern[str]:
        letter = rf"[{LETTERS}{SPOKEN_SYMBOLS}]"
        after = rf"[{APOSTROPHE_MARKS}{self.inner_marks}\u200d]"
        joiner = rf"(?!(?<=\p{{Ll}}{{2}})\.\p{{Lu}}){_JOINER}|[·\u180e]|(?<=\d)[,:/](?=\d)|(?<=\p{{Hebrew}})\""
        first = f"[{APOSTROPHE_MARKS}{self.inner_marks.replace(':', '')}]?"
        return regex.compile(rf"{NOTE.pattern}|{first}{letter}(?:{letter}|{after}|(?:{joiner})(?='?{letter}))*")

    def word_spans(self, token: str) -> list[tuple[int, int]]:
        """Where a token's words lie. Hyphens and apostrophes stay within a word; other punctuation divides words."""
        return [word.span() for word in self._word.finditer(token)]

    def unquoted(self, tokens: Sequence[str]) -> list[str]:
        """The tokens without pairs of single quotation marks.

        Where the apostrophe is a letter, a pair must look like nothing else: curly, or closing after punctuation.
        """
        tokens, opened = list(tokens), None
        for at, token in enumerate(tokens):
            if token.isalnum():
                continue
            if _OPENING.match(token) and not (self.apostrophe_is_letter and opened is not None and token[0] == "'"):
                opened = at
            if opened is not None and (closing := _CLOSING.search(token)):
                after_punctuation = not _LETTER.match(token[closing.start() - 1])
                curly = "\u2018" in tokens[opened][:2] and closing[0][0] == "'"
                if after_punctuation or curly or not self.apostrophe_is_letter:
                    tokens[at] = token[: closing.start()] + closing[1]
                    tokens[opened], opened = _OPENING.sub(r"\1", tokens[opened]), None
        return tokens

    def _characters(self, word: str) -> Iterator[str]:
        start = 0
        for character in _UNSPACED_CHARACTER.finditer(word):
            yield from self._bare(word[start : character.start()])
            yield character[0]
            start = character.end()
        yield from self._bare(word[start:])

    def _bare(self, token: str) -> list[str]:
        return [token[start:end] for start, end in self.word_spans(token)]

    def words(self, tokens: Sequence[str]) -> list[str]:
        """A sentence's words in their own case, without punctuation or silence markers."""
        words: list[str] = []
        for token in self.unquoted(tidy_tokens(tokens)):
            if token.isalnum():
                words.append(token)
            elif token.lower() not in SILENCE_MARKERS:
                words += (word for word in self._bare(token) if word.lower() not in SILENCE_MARKERS)
        if not self.by_character:
            return words
        return [part for word in words for part in ([word] if is_note(word) else self._characters(word))]

    def usual_forms(self, counts: Counter[str]) -> dict[str, str]:
        """For each way of writing a word, the commonest way. A word in capitals joins the one that it may stand for."""
        ranked = sorted(counts, key=lambda word: (counts[word], word), reverse=True)
        forms: dict[str, str] = {}
        for word in ranked:
            forms.setdefault(self.fold(word), word)
        small = {self.fold(word) for word in ranked if not word.isupper()}
        loose = {self.fold_loosely(key): form for key, form in reversed(forms.items()) if key in small}
        usual = {}
        for word in ranked:
            key = self.fold(word)
            usual[word] = forms[key] if key in small else loose.get(self.fold_loosely(word), forms[key])
        return usual
