"""A lexicon for the words of English transcripts, as people type them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, product

from mlseg.language.cmudict import Cmudict, Phones
from mlseg.language.lexicon import Entry, Lexicon
from mlseg.language.new_words import NewWords
from mlseg.language.numerals import is_symbol, readings
from mlseg.language.orthography import Orthography
from mlseg.language.spelling import missing_words
from mlseg.language.tokens import fold_case, is_note

_MOST_LETTERS = 60
_MOST_VARIANTS = 24  # of a token; and of each of its readings, a sixth as many
_LONGEST_INITIALS = 5
_LATER_VARIANT = 0.9  # the probability of all but a word's first pronunciation, which breaks ties of stress
_CASUAL_VARIANT = 0.01
_VOWEL = r"[A-Z]{2}\d"
# What often happens in running speech, as (pattern, replacement) on phones with a space on each side.
_CASUAL = {
    "a": (r" AH0 (?=[^L])", " IH0 "),
    "b": (r" IH0 ", " AH0 "),
    "c": (r"(?<= [NSFKPZV]) [TD] $", " "),
    "d": (r"^ HH (?=(IY|IH|ER|AE|AH)\d ([MZVD] )?$)", " "),
    "e": (r"(?<= DH) AH0 $", " IH0 "),
    "f": (r" AO(\d) (?!R)", r" AA\1 "),
    "g": (r" IH0 NG $", " IH0 N "),
    "h": (r"(?<=\w) AH0 (?=[LN] )", " "),
}
_CASUAL = {k: v for k, v in _CASUAL.items() if k in "a"}


def _plain(word: str) -> str:
    """In lower-case ASCII, but for the symbols that can be read out."""
    if (word := fold_case(word)).isascii():
        return word
    from anyascii import anyascii

    return "".join(each if is_symbol(each) else anyascii(each).lower() for each in word)


def _casual(phones: Phones) -> Iterator[Phones]:
    forms = [f" {' '.join(phones)} "]
    for pattern, replacement in _CASUAL.values():
        forms += [changed for form in forms if (changed := re.sub(pattern, replacement, form)) != form]
    return (tuple(form.split()) for form in forms[1:])


def _with_s(phones: Phones) -> Phones:
    """With the ending of a possessive."""
    if phones[-1] in ("S", "Z", "SH", "ZH", "CH", "JH"):
        return (*phones, "IH0", "Z")
    return (*phones, "S" if phones[-1] in ("P", "T", "K", "F", "TH") else "Z")


class _Pronouncer:
    """Pronounces tokens. Call `guess` with them all first, so that one model serves for all their new words."""

    def __init__(self, own: Lexicon | None) -> None:
        self._dictionary, self._guesses, self._own = Cmudict(), dict[str, Phones](), dict[str, list[Phones]]()
        for word, phones, _ in own.entries() if own else ():
            self._own.setdefault(_plain(word), []).append(phones)

    def _listed(self, word: str) -> list[Phones]:
        found = self._own.get(word) or self._dictionary.pronunciations(word)
        return found or (list(map(_with_s, self._listed(word[:-2]))) if word.endswith("'s") and word[:-2] else [])

    def _readings(self, token: str) -> list[list[str]]:
        """The ways of saying it as words. The dictionary has the names of letters as `a.` and so on."""
        plain = _plain(token)
        if re.fullmatch(r"[a-z](\.[a-z])+", plain):
            return [[letter + "." for letter in plain.split(".")]]
        for form in (plain, plain.strip("'"), re.sub(r"[-_()]", "", plain) * bool(re.search(r"\(", plain))):
            if form and self._listed(form):
                return [[form]]
        return [reading.split() for reading in readings(plain)] if len(plain) <= _MOST_LETTERS else []

    def guess(self, tokens: Iterable[str]) -> None:
        said = {word for token in tokens for reading in self._readings(token) for word in reading}
        new = sorted(word for word in said if not self._listed(word))
        self._guesses = dict(zip(new, self._dictionary.guess(new), strict=True))

    def is_guessed(self, token: str) -> bool:
        return any(word in self._guesses for reading in self._readings(token) for word in reading)

    def _as_initials(self, word: str) -> list[Phones]:
        if not (word.isascii() and word.isalpha() and len(word) <= _LONGEST_INITIALS):
            return []
        return [tuple(chain.from_iterable(self._dictionary.pronunciations(letter + ".")[0] for letter in word))]

    def _word(self, word: str, in_capitals: bool) -> list[Phones]:
        """A short word may be initials, if it is new or if it stands out in capitals."""
        found = self._listed(word) or list(filter(None, [self._guesses[word]]))
        initials = self._as_initials(word) if in_capitals or word in self._guesses else []
        return found + initials if re.search("[aeiouy]", word) or word not in self._guesses else initials + found

    def pronounce(self, token: str, stands_out: bool) -> list[Phones]:
        variants: list[Phones] = []
        for reading in self._readings(token):
            choices = product(*(self._word(word, stands_out) for word in reading))
            most = _MOST_VARIANTS // (1 if len(reading) == 1 else 6)
            variants += [tuple(chain(*choice)) for choice in islice(choices, most)]
        return list(dict.fromkeys(variants))


def _entries(word: str, variants: Sequence[Phones]) -> Iterator[Entry]:
    for number, phones in enumerate(variants):
        yield word, phones, _LATER_VARIANT if number else 1.0
        if len(variants) <= _MOST_VARIANTS // 6:
            yield from ((word, casual, _CASUAL_VARIANT) for casual in _casual(phones))


def english_lexicon(sentences: Sequence[Sequence[str]], own: Lexicon | None = None) -> tuple[Lexicon, NewWords]:
    """The sentences' words, with stress; and those that were guessed or cannot be said. `own` has precedence."""
    orthography, counts, stand_out = Orthography(), Counter[str](), set[str]()
    for sentence in sentences:
        words = [word for word in orthography.words(sentence) if not is_note(word)]
        counts.update(map(fold_case, words))
        if not all(map(str.isupper, filter(str.isalpha, words))):
            stand_out.update(fold_case(word) for word in words if word.isupper() and len(word) > 1)
    entries = list(own.entries()) if own else []
    given = {fold_case(word) for word, _, _ in entries}
    pronouncer, tokens, guessed = _Pronouncer(own), [word for word, _ in counts.most_common() if word not in given], []
    pronouncer.guess(tokens)
    for token in tokens:
        variants = pronouncer.pronounce(token, token in stand_out)
        entries += _entries(token, variants)
        guessed += [(token, phones, 1.0) for phones in variants if pronouncer.is_guessed(token)]
    lexicon = Lexicon.from_entries(entries)
    return lexicon, NewWords(guessed, missing_words(lexicon, sentences), "from words like them in CMUdict")
