"""A lexicon for the words of English transcripts, as people type them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, product

from mlseg.language.cmudict import Cmudict, Phones
from mlseg.language.lexicon import Entry, Lexicon
from mlseg.language.new_words import NewWords
from mlseg.language.numerals import is_symbol, readings, unit_after
from mlseg.language.orthography import Orthography
from mlseg.language.spelling import missing_words
from mlseg.language.tokens import fold_case, is_note

_MOST_LETTERS = 60
_VARIANTS_A_READING = 4  # of a token that is read as several words
_LONGEST_INITIALS = 5
_LATER_VARIANT = 0.9  # the probability of all but a word's first pronunciation, which breaks ties of stress


def _plain(word: str) -> str:
    """In lower-case ASCII, but for the symbols that can be read out."""
    if (word := fold_case(word)).isascii():
        return word
    from anyascii import anyascii

    return "".join(each if is_symbol(each) else anyascii(each).lower() for each in word)


def _with_high_schwas(phones: Phones) -> Phones:
    """CMUdict writes AH0 for most reduced vowels, but except before L they are as often nearer to IH0."""
    return tuple("IH0" if pair[0] == "AH0" and pair[1] != "L" else pair[0] for pair in pairwise([*phones, ""]))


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
        return any(word in self._guesses for reading in self._readings(token)[:1] for word in reading)

    def _as_initials(self, word: str) -> list[Phones]:
        if not (word.isascii() and word.isalpha() and len(word) <= _LONGEST_INITIALS):
            return []
        return [tuple(chain.from_iterable(self._dictionary.pronunciations(letter + ".")[0] for letter in word))]

    def _word(self, word: str, in_capitals: bool) -> list[Phones]:
        """A short word may be initials, if it is new or if it stands out in capitals."""
        found = self._listed(word) or list(filter(None, [self._guesses[word]]))
        initials = self._as_initials(word) if in_capitals or word in self._guesses else []
        return found + initials if re.search("[aeiouy]", word) or word not in self._guesses else initials + found

    def pronounce(self, token: str, stands_out: bool = False) -> list[Phones]:
        variants: list[Phones] = []
        for reading in self._readings(token):
            is_alone = len(reading) == 1
            choices = product(*(self._word(word, stands_out and is_alone) for word in reading))
            variants += [tuple(chain(*each)) for each in islice(choices, None if is_alone else _VARIANTS_A_READING)]
        return list(dict.fromkeys(variants))


class _Usage:
    """The words of some sentences, and what their surroundings show of how they may be said."""

    def __init__(self, sentences: Sequence[Sequence[str]]) -> None:
        self.counts, self.in_capitals = Counter[str](), set[str]()
        self.followed_by, self.beginning_of = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        orthography = Orthography()
        for sentence in sentences:
            words = [word for word in orthography.words(sentence) if not is_note(word)]
            self.counts.update(folded := list(map(fold_case, words)))
            if not all(map(str.isupper, filter(str.isalpha, words))):
                self.in_capitals.update(fold_case(word) for word in words if word.isupper() and len(word) > 1)
            broken = {fold_case(token.rstrip("-")) for token in sentence if token.endswith("-")}
            for word, following in pairwise(folded):
                if unit := unit_after(word, following):
                    self.followed_by[following].add(unit)
                if word in broken and following.startswith(word):
                    self.beginning_of[word].add(following)

    def variants(self, token: str, pronouncer: _Pronouncer) -> list[Phones]:
        """A word that is broken off, as in `th- the`, may be the first phones of the next."""
        own = pronouncer.pronounce(token, token in self.in_capitals)
        units = [phones for unit in sorted(self.followed_by[token]) for phones in pronouncer.pronounce(unit)]
        wholes = [phones for whole in sorted(self.beginning_of[token]) for phones in pronouncer.pronounce(whole)[:1]]
        starts = [whole[:size] for whole in wholes for size in range(1, len(token) + 1)]
        return list(dict.fromkeys([*own, *(phones + unit for phones in own for unit in units), *starts]))


def _entries(word: str, variants: Sequence[Phones]) -> Iterator[Entry]:
    for number, phones in enumerate(variants):
        yield word, phones, _LATER_VARIANT if number else 1.0
        if number < _VARIANTS_A_READING:
            yield word, _with_high_schwas(phones), _LATER_VARIANT


def english_lexicon(sentences: Sequence[Sequence[str]], own: Lexicon | None = None) -> tuple[Lexicon, NewWords]:
    """The sentences' words, with stress; and those that were guessed or cannot be said. `own` has precedence."""
    entries, usage, pronouncer, guessed = list(own.entries()) if own else [], _Usage(sentences), _Pronouncer(own), []
    given = {fold_case(word) for word, _, _ in entries}
    tokens = [word for word, _ in usage.counts.most_common() if word not in given]
    pronouncer.guess([*tokens, *chain.from_iterable(usage.followed_by.values())])
    for token in tokens:
        entries += _entries(token, variants := usage.variants(token, pronouncer))
        if variants and pronouncer.is_guessed(token):
            guessed.append((token, variants[0], 1.0))
    lexicon = Lexicon.from_entries(entries)
    return lexicon, NewWords(guessed, missing_words(lexicon, sentences), "from words like them in CMUdict")
