"""From words to phones: a prefix tree at each state of the acceptor, with word endings shared and costs pushed early.

Silence is optional at the start and after each word. A word's last phone carries its *label*,
2 x pronunciation + (1 if silence follows). Silence itself is pronunciation 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlseg.graph.acceptor import EPSILON, Acceptor
from mlseg.graph.hashing import VALUE, make_table, slot
from mlseg.language.lexicon import SILENCE
from mlseg.model.pronunciations import Pronunciations
from mlseg.model.tree import PLACES, WORD_FINAL, WORD_INITIAL
from mlseg.runtime.jit import Array, bare_helper, bare_kernel, inlined, int64, kernel

PHONE_ARC = np.dtype([("next", "i4"), ("target", "i4"), ("symbol", "i4"), ("label", "i4"), ("cost", "f4")])
NO_PHONE = NO_LABEL = -1
SILENCE_SYMBOL = SILENCE * PLACES + WORD_INITIAL + WORD_FINAL
NODES_USED, ARCS_USED = range(2)  # the places in `PhoneGraph.sizes`

# For one state of the acceptor: how many words share a prefix, its node, and the cost of the cheapest of them.
_PREFIX = np.dtype([("users", "i4"), ("node", "i4"), ("cost", "f4")])
_COUNT, _BUILD, _CLEAR = range(3)


class PhoneGraph(NamedTuple):
    """Node s is state s of the acceptor; node states + s is the silence before it. The start is node 2 x states."""

    first: Array  # (nodes,) a node's first arc, or -1; `next` links the rest
    arcs: Array  # PHONE_ARC; a symbol is phone x PLACES + place, or NO_PHONE
    sizes: Array  # nodes and arcs in use
    final: Array  # (states,)
    depth: Array  # (states,) the longest run of epsilon arcs into a state


class Spellings(NamedTuple):
    """The lexicon as sequences of symbols, each a phone with its place in the word."""

    first_of_word: Array  # (words + 1,) pronunciations
    first_symbol: Array  # (pronunciations + 1,)
    symbols: Array
    prefix: Array  # for each symbol, the same number wherever the symbols up to it are the same
    label_costs: Array  # (2 x pronunciations,)
    work: Array  # _PREFIX for each prefix, zero between uses


@kernel
def _number_prefixes(first_symbol: Array, symbols: Array, alphabet: int, table: Array) -> Array:
    prefix = np.empty(len(symbols), np.int32)
    for pronunciation in range(len(first_symbol) - 1):
        parent = 0
        for at in range(first_symbol[pronunciation], first_symbol[pronunciation + 1]):
            row = slot(table, parent * alphabet + symbols[at])
            if table[row, VALUE] == 0:
                table[row, VALUE] = at + 1
            parent = table[row, VALUE]
            prefix[at] = parent - 1
    return prefix


def make_spellings(known: Pronunciations) -> Spellings:
    symbols = known.phones * PLACES
    symbols[known.first_phone[:-1]] += WORD_INITIAL
    symbols[known.first_phone[1:] - 1] += WORD_FINAL
    prefix = _number_prefixes(known.first_phone, symbols, int(symbols.max()) + 1, make_table(len(symbols)))
    first_of_word = np.searchsorted(known.word, np.arange(known.word[-1] + 2)).astype(np.int32)
    return Spellings(
        first_of_word, known.first_phone, symbols, prefix, known.label_costs, np.zeros(len(symbols), _PREFIX)
    )


@bare_helper
def _add_arc(graph: PhoneGraph, source: int, target: int, symbol: int, label: int, cost: float) -> None:
    arc = graph.arcs[graph.sizes[ARCS_USED]]
    arc.next, arc.target, arc.symbol, arc.label, arc.cost = graph.first[source], target, symbol, label, cost
    graph.first[source] = graph.sizes[ARCS_USED]
    graph.sizes[ARCS_USED] += 1


@inlined
def _link(graph: PhoneGraph, source: int, target: int, symbol: int, label: int, cost: float) -> None:
    _add_arc(graph, int64(source), int64(target), int64(symbol), int64(label), np.float64(cost))


@bare_helper
def _add_word(
    graph: PhoneGraph, words: Spellings, tails: Array, source: int, target: int, entry: int, cost: float
) -> None:
    """Follow the prefix tree while other words share it; then join the ending that all arcs to `target` share."""
    begin, last = words.first_symbol[entry], words.first_symbol[entry + 1] - 1
    cheapest = min(words.label_costs[2 * entry], words.label_costs[2 * entry + 1])
    node, at, paid = source, int64(begin), 0.0
    while at < last and words.work[words.prefix[at]].users > 1:
        shared = words.work[words.prefix[at]]
        if shared.node == 0:
            shared.node = graph.sizes[NODES_USED]
            graph.sizes[NODES_USED] += 1
            _link(graph, node, shared.node, words.symbols[at], NO_LABEL, shared.cost - paid)
        node, at, paid = shared.node, at + 1, shared.cost
    owed = cost - paid
    if at < last:
        row = slot(tails, target * len(words.first_symbol) + entry)
        is_new = tails[row, VALUE] == 0
        if is_new:
            tails[row, VALUE] = graph.sizes[NODES_USED]
            graph.sizes[NODES_USED] += last - begin
        tail = tails[row, VALUE] - begin  # tail + i is the node after symbol i
        _link(graph, node, tail + at, words.symbols[at], NO_LABEL, owed + cheapest)
        if not is_new:
            return
        for inner in range(begin + 1, last):
            _link(graph, tail + inner - 1, tail + inner, words.symbols[inner], NO_LABEL, 0.0)
        node, owed = tail + last - 1, -np.float64(cheapest)
    for pause in range(2):
        label = 2 * entry + pause
        _link(
            graph, node, target + pause * len(graph.final), words.symbols[last], label, owed + words.label_costs[label]
        )


@bare_helper
def _add_state(graph: PhoneGraph, acceptor: Acceptor, words: Spellings, tails: Array, begin: int, end: int) -> None:
    """Add the arcs `begin:end` of one state, in three sweeps: count each prefix's words, build, clear the counts."""
    for phase in (_COUNT, _BUILD, _CLEAR):
        for arc in range(begin, end):
            source, target, word = int64(acceptor.source[arc]), int64(acceptor.target[arc]), acceptor.word[arc]
            if word == EPSILON:
                if phase == _BUILD:
                    _link(graph, source, target, NO_PHONE, NO_LABEL, acceptor.cost[arc])
                continue
            for entry in range(words.first_of_word[word], words.first_of_word[word + 1]):
                if phase == _BUILD:
                    _add_word(graph, words, tails, source, target, int64(entry), np.float64(acceptor.cost[arc]))
                    continue
                cost = acceptor.cost[arc] + min(words.label_costs[2 * entry], words.label_costs[2 * entry + 1])
                for at in range(words.first_symbol[entry], words.first_symbol[entry + 1]):
                    shared = words.work[words.prefix[at]]
                    shared.cost = cost if shared.users == 0 else min(shared.cost, cost)
                    shared.users, shared.node = shared.users + 1 if phase == _COUNT else 0, 0


@bare_kernel
def _build(graph: PhoneGraph, acceptor: Acceptor, words: Spellings, tails: Array) -> None:
    states, arcs = len(graph.final), len(acceptor.source)
    graph.sizes[NODES_USED] = 2 * states + 1
    _link(graph, 2 * states, 0, NO_PHONE, NO_LABEL, 0.0)
    _link(graph, 2 * states, states, NO_PHONE, NO_LABEL, 0.0)
    for state in range(states):
        _link(graph, states + state, state, SILENCE_SYMBOL, 0, 0.0)
    begin = int64(0)
    for end in range(1, arcs + 1):
        if end == arcs or acceptor.source[end] != acceptor.source[begin]:
            _add_state(graph, acceptor, words, tails, begin, end)
            begin = end
    changed = True  # relax the epsilon arcs until every state has its depth
    while changed:
        changed = False
        for arc in range(arcs):
            if acceptor.word[arc] == EPSILON and graph.depth[acceptor.target[arc]] <= graph.depth[acceptor.source[arc]]:
                graph.depth[acceptor.target[arc]] = graph.depth[acceptor.source[arc]] + 1
                changed = True


def expand_words(acceptor: Acceptor, words: Spellings, joins: Sequence[int] = ()) -> PhoneGraph:
    """The acceptor must have no cycle of epsilon arcs. The silence before a state in `joins` leads nowhere."""
    begin, end = words.first_of_word[acceptor.word], words.first_of_word[acceptor.word + 1]
    entries, symbols = int((end - begin).sum()), int((words.first_symbol[end] - words.first_symbol[begin]).sum())
    states = len(acceptor.final)
    graph = PhoneGraph(
        np.full(2 * states + 1 + 2 * symbols, -1, np.int32),
        np.empty(2 + states + entries + 2 * symbols, PHONE_ARC),
        np.zeros(2, np.int64),
        acceptor.final,
        np.zeros(states, np.int32),
    )
    _build(graph, acceptor, words, make_table(entries))
    for state in joins:
        graph.first[states + min(state, states - 1)] = -1
    return graph
