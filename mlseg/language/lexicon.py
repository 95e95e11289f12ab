"""Words, phones and pronunciations."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple

from mlseg.formats.dictionary import read_dictionary
from mlseg.language.finder import Word, WordFinder
from mlseg.language.orthography import Orthography
from mlseg.language.tokens import NOISE as NOISE
from mlseg.language.tokens import SILENCE as SILENCE
from mlseg.language.tokens import SILENCE_MARKERS, UNKNOWN_MARKERS, compose
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.settings import about
from mlseg.runtime.text import read_text

RESERVED_PHONES = ("<sil>", "<spn>")
RESERVED_WORDS = ("<eps>", "<unk>")

Entry = tuple[str, tuple[str, ...], float]  # a word, its phones and their probability
KeepStress = Annotated[bool, about("Keep ARPAbet vowels of different stress (AH0, AH1) as separate phones.")]

_HEADER = "# phones: "
_SPECIAL_PHONES = dict.fromkeys(["<sil>", "sil", "!sil"], SILENCE) | dict.fromkeys(["<spn>", "spn", "nsn"], NOISE)


class Pronunciation(NamedTuple):
    word: int
    phones: tuple[int, ...]
    probability: float


def _special_phone(name: str) -> int | None:
    """Silence or noise, if that is what this name means in Kaldi, Sphinx or the Montreal Forced Aligner."""
    return NOISE if len(name) > 2 and name[0] == name[-1] == "+" else _SPECIAL_PHONES.get(name.lower())


@dataclass
class Lexicon:
    """Index 0 of `phones`, `words` and `pronunciations` is silence, and index 1 is spoken noise.

    Pronunciations are sorted by word. `aliases` are the user's own names for words 0 and 1.
    """

    phones: list[str]
    words: list[str]
    pronunciations: list[Pronunciation]
    aliases: dict[str, int] = field(default_factory=dict)

    @classmethod
    def from_entries(cls, entries: Iterable[Entry]) -> Lexicon:
        """Silence within a word is dropped, and so is a repeated entry."""
        entries = list(entries)
        special = {name: _special_phone(name) for name in {name for _, names, _ in entries for name in names}}
        spoken: dict[str, dict[tuple[str, ...], float]] = {}
        aliases = {}
        for word, names, probability in entries:
            word = compose(word)
            names = tuple(name for name in names if special[name] != SILENCE)
            if not word or word.lower() in SILENCE_MARKERS or word.lower() in UNKNOWN_MARKERS:
                continue
            if all(special[name] == NOISE for name in names):
                aliases[word] = NOISE if names else SILENCE
            else:
                variants = spoken.setdefault(word, {})
                variants[names] = max(probability, variants.get(names, 0.0))
        used = {name for variants in spoken.values() for names in variants for name in names}
        phones = [*RESERVED_PHONES, *sorted(name for name in used if special[name] is None)]
        ids = dict.fromkeys(used, NOISE) | {name: index for index, name in enumerate(phones)}
        words = [*RESERVED_WORDS, *sorted(spoken)]
        pronunciations = [Pronunciation(index, (index,), 1.0) for index in (SILENCE, NOISE)]
        for index, word in enumerate(words[2:], 2):
            for names, probability in spoken[word].items():
                pronunciations.append(Pronunciation(index, tuple(map(ids.__getitem__, names)), probability))
        return cls(phones, words, pronunciations, {word: aliases[word] for word in sorted(aliases.keys() - spoken)})

    def entries(self) -> Iterator[Entry]:
        """The words other than the reserved two, and then the aliases."""
        for word, phones, probability in self.pronunciations[len(RESERVED_WORDS) :]:
            yield self.words[word], tuple(map(self.phones.__getitem__, phones)), probability
        yield from ((alias, (self.phones[index],), 1.0) for alias, index in self.aliases.items())

    def updated(self, entries: Iterable[Entry]) -> Lexicon:
        """With these entries too. They replace its own for the same word, in any case."""
        entries, fold = list(entries), self.orthography.fold
        replaced = {fold(word) for word, _, _ in entries}
        return Lexicon.from_entries([*(entry for entry in self.entries() if fold(entry[0]) not in replaced), *entries])

    @cached_property
    def _case(self) -> str:
        text = "".join(self.words[len(RESERVED_WORDS) :])
        return "upper" if text.isupper() else "lower" if text.islower() else "mixed"

    def in_own_case(self, word: str) -> str:
        """A new word in capitals or in small letters, if all the others are, and if that leaves it the same word."""
        cased = word.upper() if self._case == "upper" else word.lower() if self._case == "lower" else word
        return cased if self.orthography.fold(cased) == self.orthography.fold(word) else word

    @cached_property
    def _finder(self) -> WordFinder:
        numbers = self.aliases | {word: index for index, word in enumerate(self.words)}
        return WordFinder(numbers, any(map(str.isupper, self.phones)))

    @property
    def orthography(self) -> Orthography:
        return self._finder.orthography

    def lookup(self, token: str) -> int | None:
        """The index of one word; 0 for bare punctuation or a silence marker; None if it is unknown.

        This suits the words of a language model. A transcript's tokens may hold several words, and go to `divide`.
        """
        return self._finder.find(token).number

    def divide(self, tokens: Sequence[str]) -> list[Word]:
        """A transcript's words, each as it is written and with its index. They match `encode` one for one."""
        return self._finder.divide(tokens)

    def encode(self, tokens: Sequence[str]) -> list[int]:
        """A transcript's word indexes, with 1 for an unknown word, and without silence."""
        return self._finder.encode(tokens)

    def to_text(self) -> str:
        """A comment that lists the phones, then `WORD<TAB>PROBABILITY<TAB>PHONES` lines."""
        lines = [_HEADER + " ".join(self.phones)]
        for word, phones, probability in self.pronunciations:
            lines.append(f"{self.words[word]}\t{float(probability)}\t{' '.join([self.phones[p] for p in phones])}")
        lines += [f"{alias}\t1.0\t{self.phones[index]}" for alias, index in self.aliases.items()]
        return "\n".join(lines) + "\n"

    @classmethod
    def from_text(cls, text: str, source: object = "lexicon") -> Lexicon:
        """The inverse of `to_text`. `source` names the file in an error."""
        header, *lines = text.rstrip("\n").split("\n")
        lexicon = cls(header.removeprefix(_HEADER).split(), [], [])
        words, pronunciations = lexicon.words, lexicon.pronunciations
        phone_id = {name: index for index, name in enumerate(lexicon.phones)}.__getitem__
        try:
            for line in lines:
                word, probability, names = line.split("\t")
                phones = tuple(map(phone_id, names.split(" ")))
                if len(pronunciations) > NOISE and phones in ((SILENCE,), (NOISE,)):
                    lexicon.aliases[word] = phones[0]
                    continue
                if not words or word != words[-1]:
                    words.append(word)
                pronunciations.append(Pronunciation(len(words) - 1, phones, float(probability)))
            sound = header.startswith(_HEADER) and len(set(words)) == len(words) > NOISE
        except KeyError, ValueError:
            sound = False
        if not sound or not all(0 < entry.probability <= 1 for entry in pronunciations):
            raise MlsegError(
                f"{source}: not as `mlseg lang` wrote it; give an edited lexicon to `mlseg lang --lexicon`"
            )
        return lexicon


def read_lexicon(path: Path, *, keep_stress: bool = False) -> Lexicon:
    """A user's pronouncing dictionary."""
    lexicon = Lexicon.from_entries(read_dictionary(path, keep_stress=keep_stress))
    if len(lexicon.words) == len(RESERVED_WORDS):
        raise MlsegError(f"{path}: this lexicon has no words; expected `WORD PHONE PHONE ...` lines")
    return lexicon


def read_additions(path: Path, base: Lexicon) -> Lexicon:
    """A user's dictionary of words to add to `base`. Stress digits are kept if its phones have them."""
    keep_stress = any(name[-1] in "012" for name in base.phones)
    return Lexicon.from_entries(read_dictionary(path, keep_stress=keep_stress, phones=base.phones))


def read_lang(folder: Path) -> Lexicon:
    """The lexicon of a folder that `mlseg lang` wrote."""
    path = folder / "lexicon.txt"
    if not path.is_file():
        raise MlsegError(f"{folder}: expected a folder made by `mlseg lang`, with a lexicon.txt")
    return Lexicon.from_text(read_text(path), path)
