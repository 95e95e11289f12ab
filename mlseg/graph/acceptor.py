"""What may be said: a weighted automaton over words, from a transcript or an n-gram model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlseg.formats.arpa import LOG_ZERO, NgramModel
from mlseg.language.lexicon import NOISE
from mlseg.runtime.jit import Array

EPSILON = 0
EMPTY_HISTORY = 1  # the state of an n-gram's acceptor that has the unigrams

_FILLER_COST = 25.0  # chosen on utterances of LibriSpeech's and AN4's training speakers, with words left out


class Acceptor(NamedTuple):
    """State 0 is the start. Arcs are sorted by source, word and cost. Costs are negative natural log-probabilities."""

    source: Array
    target: Array
    word: Array  # an index into the lexicon's words, or EPSILON
    cost: Array
    final: Array  # (states,) the cost of stopping; infinite where that is not allowed


def make_acceptor(source: Array, target: Array, word: Array, cost: Array, final: Array) -> Acceptor:
    order = np.lexsort((cost, word, source))
    integers = (array[order].astype(np.int32) for array in (source, target, word))
    return Acceptor(*integers, cost[order].astype(np.float32), final.astype(np.float32))  # type: ignore[call-arg]


def from_words(words: Sequence[int], fillers: Sequence[int] = ()) -> Acceptor:
    """Spoken noise may come before each of the words whose places are in `fillers`."""
    states = np.arange(len(words) + 1, dtype=np.int32)
    final = np.full(len(states), np.inf, np.float32)
    final[-1] = 0
    plain = states[:-1], states[1:], np.array(words, np.int32), np.zeros(len(words), np.float32)
    if not fillers:
        return Acceptor(*plain, final)
    places = np.minimum(fillers, len(words))
    loops = places, places, np.full(len(places), NOISE), np.full(len(places), _FILLER_COST)
    return make_acceptor(*map(np.append, plain, loops, strict=True), final)  # type: ignore[call-arg]


class _Index:
    """Finds n-grams by their words. Every n-gram has a number; 0 is the empty history, and -1 means not listed."""

    def __init__(self, model: NgramModel) -> None:
        self._vocabulary = len(model.words)
        self._sorted: list[tuple[Array, Array]] = []
        histories, size = [], 1
        for ngrams in model.orders:
            histories.append(self.find(ngrams.ids[:, :-1]))
            keys = histories[-1] * self._vocabulary + ngrams.ids[:, -1]
            order = np.argsort(keys)
            self._sorted.append((np.append(keys[order], np.iinfo(np.int64).max), np.append(order + size, -1)))
            size += len(keys)
        self.history = np.concatenate([[-1], *histories])

    def find(self, ids: Array) -> Array:
        found = np.zeros(len(ids), np.int64)
        for column, (keys, numbers) in zip(ids.T, self._sorted, strict=False):
            wanted = found * self._vocabulary + column
            position = np.searchsorted(keys, wanted)
            found = np.where((found >= 0) & (keys[position] == wanted), numbers[position], -1)
        return found

    def longest_suffix(self, ids: Array) -> Array:
        found = np.zeros(len(ids), np.int64)
        for first in range(ids.shape[1] - 1, 0, -1):
            longer = self.find(ids[:, first:])
            found = np.where(longer >= 0, longer, found)
        return found


def from_ngrams(model: NgramModel, word_of: Array) -> Acceptor:
    """A state for each history and an epsilon arc for each back-off. A word whose `word_of` is negative is dropped."""
    index = _Index(model)
    history = index.history
    suffix = np.concatenate([[0], *(index.longest_suffix(ngrams.ids) for ngrams in model.orders)])
    last = np.concatenate([[0], *(ngrams.ids[:, -1] for ngrams in model.orders)])
    cost = -np.concatenate([[0], *(ngrams.log_probs for ngrams in model.orders)])
    backoff = -np.concatenate([[0], *(ngrams.backoffs for ngrams in model.orders)])
    backoff[len(backoff) - len(model.orders[-1].ids) :] = 0
    begin, end = (model.words.index(mark) if mark in model.words else -1 for mark in ("<s>", "</s>"))
    spoken = (history >= 0) & (word_of[last] > 0)
    ending = (history >= 0) & (last == end)

    # An n-gram that nothing follows needs no state: arcs go straight to where it backs off.
    has_state = np.zeros(len(history), bool)
    has_state[0] = has_state[history[spoken | ending]] = True
    landing, detour = np.arange(len(history)), np.zeros(len(history))
    for _ in model.orders:
        passing = ~has_state[landing]
        detour += np.where(passing, backoff[landing], 0)
        landing = np.where(passing, suffix[landing], landing)

    state = has_state.cumsum()  # from 1, after the start
    final = np.full(state[-1] + 1, np.inf)
    final[state[history[ending]]] = cost[ending]
    if not ending.any():
        final[state[0]] = 0
    backing = np.flatnonzero(has_state)[1:]
    opening = index.find(np.array([[begin]])).clip(0)
    arrival = np.concatenate([opening, suffix[backing], np.flatnonzero(spoken)])
    return make_acceptor(
        np.concatenate([[0], state[backing], state[history[spoken]]]),
        state[landing[arrival]],
        np.concatenate([np.full(1 + len(backing), EPSILON), word_of[last[spoken]]]),
        np.concatenate([[0], backoff[backing], cost[spoken]]) + detour[arrival],
        final,
    )


class Backoff:
    """Exact n-gram scores from an n-gram's acceptor: a history backs off only if it lacks the word.

    A search may take any epsilon arc, and so can find a sentence likelier than the model does.
    """

    def __init__(self, acceptor: Acceptor) -> None:
        self._acceptor = acceptor
        self._keys = np.full(len(acceptor.source) + 1, np.iinfo(np.int64).max)
        np.left_shift(acceptor.source, 32, out=self._keys[:-1], dtype=np.int64)
        self._keys[:-1] |= acceptor.word

    def _follow(self, state: int, word: int) -> tuple[float, int] | None:
        arc = self._keys.searchsorted(key := state << 32 | word)
        return (self._acceptor.cost.item(arc), self._acceptor.target.item(arc)) if self._keys.item(arc) == key else None

    def advance(self, state: int, word: int) -> tuple[float, int]:
        """The word's log-probability and the state after it. A word that the model lacks is scored as its <unk>."""
        here, paid = state, 0.0
        while (arc := self._follow(here, word)) is None:
            if (lower := self._follow(here, EPSILON)) is None:
                return (LOG_ZERO, here) if word == NOISE else self.advance(state, NOISE)
            paid, here = paid + lower[0], lower[1]
        return -paid - arc[0], arc[1]

    def finish(self, state: int) -> float:
        """The log-probability that the sentence ends here."""
        paid = 0.0
        while self._acceptor.final[state] == np.inf:
            if (lower := self._follow(state, EPSILON)) is None:
                return LOG_ZERO
            paid, state = paid + lower[0], lower[1]
        return -paid - self._acceptor.final.item(state)
