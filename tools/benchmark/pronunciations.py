"""Guessed pronunciations against a held-out tenth of CMUdict, without stress.

The words are divided by a checksum of their spelling. A guess is right if it is any of the word's pronunciations.
"""

import time
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import click
from _shared import EXISTING, header, row

from mlseg.formats.dictionary import read_dictionary
from mlseg.language.cmudict import Cmudict
from mlseg.language.guessing import Guesser
from mlseg.language.lexicon import Lexicon
from mlseg.language.wer import edit_distance

_TEST, _DEVELOPMENT = 0, 1
_ENGLISH_STEP, _NEW_WORDS = 10, 30


class Result(NamedTuple):
    learnt: int
    guessed: int
    words_wrong: float
    phones_wrong: float
    seconds: float


def _checksum(word: str) -> int:
    return zlib.crc32(word.lower().encode())


def _as_english_guesses(learnt: set[str], held: list[str]) -> list[list[str]]:
    """As `align ... english` makes them, for one transcript's worth of new words at a time."""
    known = Cmudict([line for line in Cmudict().lines if line.split()[0].partition("(")[0] in learnt])
    guesses = (guess for at in range(0, len(held), _NEW_WORDS) for guess in known.guess(held[at : at + _NEW_WORDS]))
    return [[phone.rstrip("012") for phone in guess] for guess in guesses]


def measure(
    dictionary: Path, development: bool = False, most_words: int | None = None, english: bool = False
) -> Result:
    """With `development`, another tenth is guessed, and the test tenth is not used at all."""
    listed = defaultdict(list)
    for word, phones, _ in read_dictionary(dictionary):
        listed[word].append(phones)
    tenth = _DEVELOPMENT if development else _TEST
    held = [word for word in listed if _checksum(word) % 10 == tenth]
    learnt = sorted((word for word in listed if _checksum(word) % 10 > tenth), key=_checksum)[:most_words]
    lexicon = Lexicon.from_entries((word, phones, 1.0) for word in learnt for phones in listed[word])
    start = time.process_time()
    if english:
        held = [word for word in held if word.isalpha()][::_ENGLISH_STEP]
        guesses = _as_english_guesses(set(learnt), held)
    else:
        guesses = [[lexicon.phones[phone] for phone in guess] for guess in Guesser(lexicon).guess(held)]
    seconds = time.process_time() - start
    closest = [
        min((edit_distance(phones, guess), len(phones)) for phones in listed[word])
        for word, guess in zip(held, guesses, strict=True)
    ]
    errors, lengths = zip(*closest, strict=True)
    return Result(
        len(learnt), len(held), 100 * sum(map(bool, errors)) / len(held), 100 * sum(errors) / sum(lengths), seconds
    )


@click.command(help=__doc__)
@click.argument("dictionary", type=EXISTING)
@click.option("--development", is_flag=True, help="Guess a tenth of the training part, to choose settings.")
@click.option("--words", type=int, multiple=True, help="Also learn from only this many words; may be repeated.")
@click.option("--english", is_flag=True, help="Guess a tenth of those words as the model `english` does.")
def main(dictionary: Path, development: bool, words: tuple[int, ...], english: bool) -> None:
    print(header("Words learnt", "Words guessed", "Words wrong, %", "Phones wrong, %", "CPU s"))
    for most in (*words, None):
        print(row(*measure(dictionary, development, most, english)))


if __name__ == "__main__":
    main()
