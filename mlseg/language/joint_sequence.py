"""A joint-sequence model of spelling and sound (Bisani and Ney, 2008): an n-gram over graphones.

One n-gram reads words from their ends and proposes pronunciations, and another judges them from their beginnings.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlseg.language.graphones import Graphone, Symbols
from mlseg.language.ngram import END_ID, START_ID, kneser_ney

# These were chosen on a held-out part of the nine tenths of CMUdict that the benchmark trains on.
_ORDER = 7
_DISCOUNT_SCALE = 1.1
_HYPOTHESES = 16
_BEAM = 10.0

_WORDS_AT_ONCE = 2000
_ROOT = 0


class _Automaton:
    """A back-off n-gram with a state for each of its n-grams, which moves many hypotheses at once."""

    def __init__(self, sequences: Sequence[Sequence[int]], size: int) -> None:
        stream = np.fromiter(chain.from_iterable((START_ID, *each, END_ID) for each in sequences), np.int64)
        levels = kneser_ney(stream, size, _ORDER, _DISCOUNT_SCALE)
        below = list(zip(levels, np.cumsum([0, 1, *(len(level.ids) for level in levels)]), strict=False))
        self._size = size + 1
        self._keys = np.concatenate(
            [[-1], *((at + each.prefixes) * self._size + each.ids[:, -1] for each, at in below)]
        )
        self._suffixes = np.concatenate([[_ROOT], *(at + each.suffixes for each, at in below)])
        self._log_probs = np.concatenate([[0], *(each.log_probs for each in levels)])
        self._backoffs = np.concatenate([[0], *(each.backoffs for each in levels)])

    def start(self, count: int) -> NDArray[Any]:
        return np.full(count, 1 + START_ID)

    def step(self, states: NDArray[Any], first: NDArray[Any], stop: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """(hypotheses, choices): the log-probability and the next state for each symbol from `first` up to `stop`."""
        scores = np.full((len(states), int((stop - first).max())), -np.inf)
        following = np.zeros(scores.shape, np.int64)
        rows, penalty = np.arange(len(states)), np.zeros(len(states))
        while len(rows):
            lowest = states * self._size + first[rows]
            begin, end = np.searchsorted(self._keys, [lowest, lowest + (stop - first)[rows]])
            source = np.repeat(np.arange(len(rows)), end - begin)
            nodes = np.arange(len(source)) + (end - (end - begin).cumsum())[source]
            cells = rows[source] * scores.shape[1] + self._keys[nodes] - lowest[source]
            new = following.ravel()[cells] == _ROOT  # a longer history has precedence
            scores.ravel()[cells[new]] = (self._log_probs[nodes] + penalty[source])[new]
            following.ravel()[cells[new]] = nodes[new]
            more = (states != _ROOT) & (end - begin < (stop - first)[rows])
            rows, penalty, states = rows[more], (penalty + self._backoffs[states])[more], self._suffixes[states[more]]
        return scores, following

    def score(self, states: NDArray[Any], symbols: NDArray[Any]) -> NDArray[Any]:
        """The log-probability of each row of symbols, and of the end after it."""
        total = np.zeros(len(states))
        for column in (*symbols.T, np.full(len(states), END_ID)):
            scores, following = self.step(states, column, column + 1)
            total, states = total + scores[:, 0], following[:, 0]
        return total


class JointSequenceModel:
    def __init__(self, aligned: Sequence[Sequence[Graphone]]) -> None:
        graphones = sorted(set(chain.from_iterable(aligned)))
        index = {graphone: number for number, graphone in enumerate(graphones, END_ID + 1)}
        self._letter_of = np.array([-1, -1, *(letter for letter, _ in graphones)])
        self._phones_of = [(), (), *(phones for _, phones in graphones)]
        self.letters = {letter for letter, _ in graphones}
        sequences = [[index[graphone] for graphone in entry] for entry in aligned]
        self._forward = _Automaton(sequences, len(self._letter_of))
        self._backward = _Automaton([sequence[::-1] for sequence in sequences], len(self._letter_of))

    def _search(self, letters: NDArray[Any]) -> Iterator[tuple[int, list[int], float]]:
        """The row, graphones and log-probability of the likeliest readings of each row of letters."""
        owner, total = np.arange(len(letters)), np.zeros(len(letters))
        states, paths = self._backward.start(len(letters)), np.zeros((len(letters), 0), np.int64)
        for column in letters.T[::-1]:
            first, stop = np.searchsorted(self._letter_of, [column[owner], column[owner] + 1])
            scores, following = self._backward.step(states, first, stop)
            scores += total[:, None]
            best = np.maximum.reduceat(scores.max(1), np.searchsorted(owner, np.arange(len(letters))))
            rows, choices = np.nonzero(scores > best[owner, None] - _BEAM)
            order = np.lexsort((-scores[rows, choices], owner[rows]))
            kept = order[np.arange(len(rows)) - np.searchsorted(owner[rows], owner[rows]) < _HYPOTHESES]
            rows, choices = rows[kept], choices[kept]
            owner, total, states = owner[rows], scores[rows, choices], following[rows, choices]
            paths = np.column_stack([first[rows] + choices, paths[rows]])
        total += self._backward.score(states, paths[:, :0]) + self._forward.score(
            self._forward.start(len(paths)), paths
        )
        return zip(owner.tolist(), paths.tolist(), (total / 2).tolist(), strict=True)

    def pronounce(self, words: Sequence[Symbols]) -> list[Symbols]:
        """Each word's likeliest phones, summed over the ways of dividing them; none if a letter is not known."""
        by_length = defaultdict(list)
        for number, word in enumerate(words):
            if word and self.letters.issuperset(word):
                by_length[len(word)].append(number)
        weights: list[dict[Symbols, float]] = [{} for _ in words]
        for numbers in by_length.values():
            for start in range(0, len(numbers), _WORDS_AT_ONCE):
                batch = numbers[start : start + _WORDS_AT_ONCE]
                for row, path, score in self._search(np.array([words[number] for number in batch])):
                    if phones := tuple(chain.from_iterable(map(self._phones_of.__getitem__, path))):
                        own = weights[batch[row]]
                        own[phones] = np.logaddexp(own.get(phones, -np.inf), score)
        return [max(own, key=own.__getitem__, default=()) for own in weights]
