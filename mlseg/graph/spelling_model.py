"""Words that are in no lexicon, spelt out within the search by an n-gram of letters.

This needs a lexicon whose phones are its letters. The n-gram is estimated from the lexicon's words, each counted once,
since new words are like rare ones. Its symbols are 2 x phone + (1 if the word ends there). It is laid into the phone
graph with no back-off arcs, and each letter has its true place in the word, so a spelt word gets the same tied states
as it would from the lexicon.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlseg.formats.bundle import Arrays
from mlseg.graph.acceptor import EPSILON, Acceptor, from_ngrams
from mlseg.graph.phones import ARCS_USED, NO_LABEL, NODES_USED, PHONE_ARC, PhoneGraph
from mlseg.language.lexicon import NOISE, RESERVED_WORDS, Lexicon
from mlseg.language.ngram import estimate_ngrams
from mlseg.language.tokens import APOSTROPHE_LETTERS, compose
from mlseg.model.tree import FIRST_SPEECH_PHONE, PLACES, WORD_FINAL, WORD_INITIAL
from mlseg.runtime.jit import Array

_ORDER = 5
_MOST_CELLS = 1_000_000  # states x symbols; the order is lowered until the table is no larger
_UNLIKELY = 8.0  # the cost beyond which a letter gets no arc
_FEWEST_WORDS = 100  # of several letters, from which to learn how words are spelt
_FIRST_SYMBOL = len(RESERVED_WORDS)  # as a word of the n-gram


class SpellingModel(NamedTuple):
    """A deterministic automaton. State 0 is the start, and is never returned to."""

    letters: list[str]  # how each phone is written
    following: Array  # (states, symbols)
    costs: Array  # (states, symbols) negative natural log-probabilities; infinite where there is no arc

    def to_arrays(self) -> Arrays:
        return self._asdict() | {"letters": np.frombuffer("\n".join(self.letters).encode(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> SpellingModel:
        return cls(arrays["letters"].tobytes().decode().split("\n"), arrays["following"], arrays["costs"])

    def written(self, phones: Sequence[int]) -> str:
        return compose("".join(self.letters[phone] for phone in phones))

    def cost(self, phones: Sequence[int]) -> float:
        state, total = 0, 0.0
        for symbol in _symbols(phones):
            total, state = total + self.costs.item(state, symbol), self.following.item(state, symbol)
        return total


def _symbols(phones: Sequence[int]) -> list[int]:
    return [*(2 * phone for phone in phones[:-1]), 2 * phones[-1] + 1]


def _letters(lexicon: Lexicon) -> list[str]:
    """The phones in the lexicon's own case, and with its own form of apostrophe."""
    words = lexicon.words[len(RESERVED_WORDS) :]
    apostrophes = Counter(mark for word in words for mark in word if mark in f"'{APOSTROPHE_LETTERS}")
    usual = max(apostrophes, key=apostrophes.__getitem__, default="'")
    capitals = 2 * sum(map(str.isupper, words)) > len(words)
    return [(name.upper() if capitals else name).replace("\u02bc", usual) for name in lexicon.phones]


def _without_back_off(ngrams: Acceptor, symbols: int) -> tuple[Array, Array]:
    """Each state's successor and cost for every symbol. A state backs off to a lower one, but for the start."""
    states = len(ngrams.final)
    following, costs = np.zeros((states, symbols), np.int32), np.full((states, symbols), np.inf, np.float32)
    bounds = np.searchsorted(ngrams.source, np.arange(states + 1)).tolist()
    for state in (*range(1, states), 0):
        first, end = bounds[state : state + 2]
        if first < end and ngrams.word[first] == EPSILON:
            following[state], costs[state] = following[ngrams.target[first]], costs[ngrams.target[first]]
            costs[state] += ngrams.cost[first]
            first += 1
        own = ngrams.word[first:end] - _FIRST_SYMBOL
        following[state, own], costs[state, own] = ngrams.target[first:end], ngrams.cost[first:end]
    return following, costs


def estimate_spelling(lexicon: Lexicon, highest_order: int = _ORDER) -> SpellingModel | None:
    """None if the lexicon has too few words."""
    spellings = sorted({entry.phones for entry in lexicon.pronunciations if min(entry.phones) >= FIRST_SPEECH_PHONE})
    if sum(len(phones) > 1 for phones in spellings) < _FEWEST_WORDS:
        return None
    symbols = 2 * len(lexicon.phones)
    sentences = [[_FIRST_SYMBOL + symbol for symbol in _symbols(phones)] for phones in spellings]
    names = Lexicon([], [*RESERVED_WORDS, *map(str, range(symbols))], [])
    word_of = np.arange(len(names.words))
    word_of[:_FIRST_SYMBOL] = -1
    for order in range(highest_order, 0, -1):
        ngrams = from_ngrams(estimate_ngrams(sentences, names, order), word_of)
        if len(ngrams.final) * symbols <= _MOST_CELLS:
            break
    following, costs = _without_back_off(ngrams, symbols)
    costs[:, : 2 * FIRST_SPEECH_PHONE] = np.inf
    costs += np.log(np.exp(-costs).sum(1, keepdims=True))  # gives back what smoothing kept for symbols that cannot come
    costs[costs > _UNLIKELY] = np.inf
    return SpellingModel(_letters(lexicon), following, costs)


def with_spelling(graph: PhoneGraph, model: SpellingModel, state: int, cost: float, label_costs: Array) -> PhoneGraph:
    """With a way, at that cost, from a state of the acceptor through any spelling and back. Its label is <unk>'s."""
    source, symbol = np.nonzero(np.isfinite(model.costs))
    phone, is_last = np.divmod(symbol, 2)
    # A last letter has a second arc, for when silence follows.
    row = np.repeat(np.arange(len(source)), 1 + is_last)
    source, symbol, phone, is_last = source[row], symbol[row], phone[row], is_last[row] > 0
    pause, is_first = np.diff(row, prepend=-1) == 0, source == 0
    first_node, first_arc = graph.sizes[NODES_USED], graph.sizes[ARCS_USED]

    arcs = np.empty(len(row), PHONE_ARC)
    arcs["symbol"] = phone * PLACES + WORD_INITIAL * is_first + WORD_FINAL * is_last
    arcs["target"] = np.where(is_last, state + pause * len(graph.final), first_node + model.following[source, symbol])
    arcs["label"] = np.where(is_last, 2 * NOISE + pause, NO_LABEL)
    arcs["cost"] = model.costs[source, symbol] + cost * is_first + label_costs[2 * NOISE + pause] * is_last

    # Each node's arcs are a list that runs backwards from its last. The start's go before the state's own.
    first = np.concatenate([graph.first[:first_node], np.full(len(model.costs), -1, np.int32)])
    node, numbers = np.where(is_first, state, first_node + source), first_arc + np.arange(len(arcs))
    arcs["next"] = np.where(np.diff(source, prepend=-1) > 0, first[node], numbers - 1)
    is_head = np.diff(source, append=len(model.costs)) > 0
    first[node[is_head]] = numbers[is_head]
    sizes = np.array([len(first), first_arc + len(arcs)], np.int64)
    return graph._replace(first=first, arcs=np.concatenate([graph.arcs[:first_arc], arcs]), sizes=sizes)
