"""Pronunciations for words that a lexicon lacks, learnt from those that it has."""

import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from mlseg.language.graphones import Graphone, Symbols, align_letters
from mlseg.language.joint_sequence import JointSequenceModel
from mlseg.language.lexicon import NOISE, RESERVED_WORDS, Lexicon
from mlseg.language.tokens import is_note
from mlseg.language.wer import edit_distance

_MOST_LETTERS = 60
_COMMON_SHARE = 0.02  # of words; a digit or symbol in fewer is read out, as in 3D, and is no letter
_FOLDS = 5
_WORDS_CHECKED = 200
_WORDS_LEARNT_IN_CHECK = 5000
_FEWEST_PHONES_CHECKED = 40
# Guesses from English lexicons with up to half of their held-out phones wrong aligned the words of each half of
# the TIMIT sample better than spoken noise did, and a shuffled lexicon's far worse. This leaves a margin for chance.
_MOST_PHONE_ERRORS = 0.4
# With 30% wrong, training mostly on guesses gave half as many errors again on AN4's held-out speakers.
_MOST_PHONE_ERRORS_TO_TRAIN = 0.2


class Check(NamedTuple):
    """How well held-out words of the lexicon were guessed."""

    errors: int
    phones: int

    @property
    def passed(self) -> bool:
        return self.phones >= _FEWEST_PHONES_CHECKED and self.errors <= _MOST_PHONE_ERRORS * self.phones

    @property
    def is_rough(self) -> bool:
        return self.errors > _MOST_PHONE_ERRORS_TO_TRAIN * self.phones

    def __str__(self) -> str:
        if self.phones < _FEWEST_PHONES_CHECKED:
            return "too few of the lexicon's words share their letters for guesses to be checked"
        return f"{self.errors / self.phones:.0%} of the phones were wrong in words held out of the lexicon"


class Guesser:
    """Its letters are decomposed, so that an accent or a part of a Hangul syllable is learnt once for all its uses."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._fold = lexicon.orthography.fold
        spellings = [self._spelling(word) for word in lexicon.words]
        uses = Counter("".join(spellings[len(RESERVED_WORDS) :]))
        alphabet = (
            letter
            for letter in sorted(uses)
            if unicodedata.category(letter)[0] in "LMP" or uses[letter] >= _COMMON_SHARE * len(spellings)
        )
        self._index = {letter: number for number, letter in enumerate(alphabet)}
        self._entries = [
            (letters, phones)
            for word, phones, _ in lexicon.pronunciations[len(RESERVED_WORDS) :]
            if NOISE not in phones and (letters := self._letters(spellings[word]))
        ]

    def _spelling(self, word: str) -> str:
        return "" if is_note(word) else unicodedata.normalize("NFD", self._fold(word))

    def _letters(self, spelling: str) -> Symbols:
        """Accents and punctuation that the lexicon lacks are passed over. With any other new letter, there are none."""
        letters = []
        for letter in spelling:
            if letter in self._index:
                letters.append(self._index[letter])
            elif not ("\u0300" <= letter <= "\u036f" or letter in "'-_.()·"):
                return ()
        return tuple(letters) if len(letters) <= _MOST_LETTERS else ()

    def can_read(self, word: str) -> bool:
        return bool(self._entries and self._letters(self._spelling(word)))

    @cached_property
    def _aligned(self) -> dict[int, list[Graphone]]:
        return dict(align_letters(self._entries))

    @cached_property
    def check(self) -> Check:
        """Cross-validation by word. A large lexicon is judged by a part of it, which errs on the safe side."""
        variants = defaultdict(list)
        for number, (letters, _) in enumerate(self._entries):
            variants[letters].append(number)
        words = sorted(variants, key=lambda letters: zlib.crc32(repr(letters).encode()))[:_WORDS_LEARNT_IN_CHECK]
        errors = phones = 0
        size = min(_WORDS_CHECKED, -(-len(words) // _FOLDS))
        for start in range(0, min(len(words), _WORDS_CHECKED), size or 1):
            held, rest = words[start : start + size], words[:start] + words[start + size :]
            if learnt := [self._aligned[n] for word in rest for n in variants[word] if n in self._aligned]:
                for word, guess in zip(held, JointSequenceModel(learnt).pronounce(held), strict=True):
                    if guess:
                        listed = (self._entries[number][1] for number in variants[word])
                        wrong, length = min((edit_distance(each, guess), len(each)) for each in listed)
                        errors, phones = errors + wrong, phones + length
        return Check(errors, phones)

    def guess(self, words: Sequence[str]) -> list[Symbols]:
        """Each word's phones; none for a note, or for a word with a letter that the lexicon lacks."""
        model = JointSequenceModel(list(self._aligned.values()))
        return model.pronounce([self._letters(self._spelling(word)) for word in words])
