"""A lexicon as arrays, with the learnt probabilities of each pronunciation and of silence after it."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from mlseg.formats.bundle import Arrays
from mlseg.language.lexicon import SILENCE, Lexicon
from mlseg.model.alignment import WORD
from mlseg.runtime.jit import Array

_PRIOR_TOKENS = 2.0
_TIE_BREAK = 0.02


class Pronunciations(NamedTuple):
    words: list[str]
    word: Array  # (pronunciations,) sorted
    first_phone: Array  # (pronunciations + 1,)
    phones: Array
    label_costs: Array  # (2 x pronunciations,): without silence after it, then with

    def to_arrays(self) -> Arrays:
        return self._asdict() | {"words": np.frombuffer("\n".join(self.words).encode(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Pronunciations:
        return cls(arrays["words"].tobytes().decode().split("\n"), *(arrays[name] for name in cls._fields[1:]))

    def spoken(self, alignment: Array) -> list[str]:
        """An alignment's words."""
        return [self.words[word] for word in self.word[alignment[alignment[:, WORD] > 0, WORD]]]


def labels_of(alignment: Array) -> Array:
    """2 x pronunciation + (1 if silence follows), for each word but the last, whose silence says nothing of it."""
    spoken = alignment[alignment[:, WORD] >= 0, WORD]
    words = np.flatnonzero(spoken)[:-1]
    return 2 * spoken[words] + (spoken[words + 1] == 0)


def make_pronunciations(lexicon: Lexicon, label_counts: Array) -> Pronunciations:
    """The likeliest pronunciation of a word costs nothing, so that a word is not penalised for having several."""
    entries = lexicon.pronunciations
    word = np.array([entry.word for entry in entries], np.int32)
    first_phone = np.cumsum([0, *(len(entry.phones) for entry in entries)]).astype(np.int32)
    phones = np.fromiter(chain.from_iterable(entry.phones for entry in entries), np.int32)

    counts = label_counts.reshape(-1, 2)
    tokens = counts.sum(1)
    weight = tokens + _PRIOR_TOKENS * np.array([max(entry.probability, 1e-6) for entry in entries])
    likeliest = np.maximum.reduceat(weight, np.flatnonzero(np.diff(word, prepend=-1)))
    # Words that sound the same share their pauses. Only the language model may part them, or in a tie, their counts.
    sounds: dict[tuple[int, ...], int] = {}
    sound = np.array([sounds.setdefault(entry.phones, len(sounds)) for entry in entries])
    pooled = np.stack([np.bincount(sound, column)[sound] for column in counts.T], axis=1)
    pooled += _PRIOR_TOKENS * (counts.sum(0) + 1) / (tokens.sum() + 2)
    commonest = np.zeros(len(sounds))
    np.maximum.at(commonest, sound, tokens)
    own = np.log(likeliest[word] / weight) + _TIE_BREAK * (tokens < commonest[sound])
    costs = own[:, None] - np.log(pooled / pooled.sum(1, keepdims=True))
    costs[SILENCE] = 0
    return Pronunciations(lexicon.words, word, first_phone, phones, costs.astype(np.float32).ravel())
