"""The words of some transcripts that a lexicon lacks: which can be given pronunciations, and the lists for the user."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from mlseg.language.finder import Word
from mlseg.language.guessing import Guesser
from mlseg.language.lexicon import Entry, Lexicon
from mlseg.language.spelling import ALL_SPELT, Speller
from mlseg.language.tokens import is_note
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log

_UNKNOWN_LETTERS = "they have letters or digits that the lexicon's words lack"
_MOSTLY_SPELT = 0.5
_HEADER = "# Guessed pronunciations, commonest word first. Correct them in a copy, and give that back to mlseg.\n"


class NewWords(NamedTuple):
    guessed: list[Entry]
    missing: Counter[str]  # the words that remain spoken noise
    basis: str = ""  # how good the guesses are, or why there are none
    rough: bool = False  # whether they are better than spoken noise, but too poor to learn the phones from

    def to_text(self) -> str:
        """The guesses, as a lexicon."""
        return _HEADER + "".join(f"{word}\t{' '.join(phones)}\n" for word, phones, _ in self.guessed)

    def report(self, output: Output, guessed: str, missing: str, flag: str) -> None:
        """Write the two lists under these names. `flag` is the option that takes the user's own pronunciations."""
        if self.guessed:
            output.write_text(guessed, self.to_text())
            log.log(
                logging.WARNING if self.rough else logging.INFO,
                "guessed the pronunciations of %d words (%s); to correct them, give a copy of %s to %s",
                *(len(self.guessed), self.basis, output.folder / guessed, flag),
            )
        if self.missing:
            output.write_text(missing, "".join(f"{word} {count}\n" for word, count in self.missing.most_common()))
        if counts := [count for word, count in self.missing.items() if not is_note(word)]:  # a note is meant as noise
            log.warning(
                "%d words (%d tokens) have no pronunciation and count as spoken noise%s; see %s, and add them with %s",
                len(counts),
                sum(counts),
                f" (no guesses were made: {self.basis})" if self.basis and not self.guessed else "",
                output.folder / missing,
                flag,
            )

    def check_for_training(self, words: Sequence[Word], data: Path) -> None:
        """Refuse if most of the running `words` of the data would have no sound pronunciation. Notes do not count."""
        spoken = [word for word in words if not is_note(word.text)]
        unknown = Counter(word.text for word in spoken if word.number is None)
        if not self.rough:
            unknown = Counter({word: count for word, count in self.missing.items() if not is_note(word)})
        if 2 * unknown.total() > len(spoken):
            cause = _UNKNOWN_LETTERS if self.guessed and not self.rough else self.basis
            raise MlsegError(
                f"{data}: {unknown.total() / len(spoken):.0%} of its words, such as {unknown.most_common(1)[0][0]}, "
                f"are not in the model's lexicon and cannot be guessed well enough to train on ({cause}); "
                "give their pronunciations with --lexicon"
            )


def unlisted_words(lexicon: Lexicon, lines: Iterable[Sequence[str]]) -> Counter[str]:
    """The words of a list that the lexicon lacks. Each stays whole, even if the lexicon has its parts."""
    counts, listed = Counter[str](), set(map(lexicon.orthography.fold, lexicon.words))
    for line in lines:
        for word in lexicon.orthography.words(line):
            counts[word] += lexicon.orthography.fold(word) not in listed
    return +counts


def _pronounce(lexicon: Lexicon, words: Sequence[str]) -> tuple[list[tuple[int, ...]], str, bool]:
    """Each word's phones, if it can be given any, the basis for them, and whether they are rough."""
    speller, basis = Speller(lexicon), ""
    share = speller.share_spelt()
    if share < ALL_SPELT:
        guesser = Guesser(lexicon)
        if not any(map(guesser.can_read, words)):
            basis = _UNKNOWN_LETTERS
        elif guesser.check.passed:
            return guesser.guess(words), str(guesser.check), guesser.check.is_rough
        else:
            basis = str(guesser.check)
    if share >= _MOSTLY_SPELT:
        return list(map(speller.phones, words)), "they are spelt letter by letter, as the lexicon's words are", False
    return [()] * len(words), basis, False


def guess_words(lexicon: Lexicon, counts: Counter[str]) -> NewWords:
    """Pronunciations for words that the lexicon lacks. Each is entered once, in the lexicon's case if that has one."""
    usual, totals = lexicon.orthography.usual_forms(counts), Counter[str]()
    for word, count in counts.items():
        totals[usual[word]] += count
    words = [word for word, _ in totals.most_common() if not is_note(word)]
    if not words:
        return NewWords([], totals)
    found, basis, rough = _pronounce(lexicon, words)
    guessed = []
    for word, phones in zip(words, found, strict=True):
        if phones:
            guessed.append((lexicon.in_own_case(word), tuple(lexicon.phones[phone] for phone in phones), 1.0))
            del totals[word]
    return NewWords(guessed, totals, basis, rough)
