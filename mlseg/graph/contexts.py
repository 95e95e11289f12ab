"""From phones to tied states, with cross-word context.

A phone's states depend on the phone after it, so they are laid down one phone late. A *context* is a node of the
phone graph with the last two phones read, the second of them still to be emitted. Back-off happens between contexts,
before a word's last phone, so that phone fans out to every right context once, not once for each history.
"""

from typing import NamedTuple

import numpy as np

from mlseg.graph.hashing import VALUE, make_table, slot
from mlseg.graph.phones import ARCS_USED, NO_LABEL, NO_PHONE, PhoneGraph
from mlseg.language.lexicon import SILENCE
from mlseg.model.tree import FIRST_SPEECH_PHONE, PLACES, WORD_FINAL, WORD_INITIAL, Tree, tied_state
from mlseg.runtime.jit import Array, bare_helper, bare_kernel, int64

# A node's `state` is the tied state that it emits, or -1 - rank if it emits nothing (see `_rank`).
# Its arcs are the `count` that begin at `first`.
NODE = np.dtype([("state", "i4"), ("first", "i4"), ("count", "i4")])
# A mark is (label + 1) x LABEL + BOUNDARY if a word ends here + the jump taken out of an emitting node.
ARC = np.dtype([("target", "i4"), ("mark", "i4"), ("cost", "f4")])
JUMP_MASK, BOUNDARY, LABEL = 3, 4, 8
FINAL, START = 0, 1

_CONTEXT = np.dtype([("node", "i4"), ("place", "i4"), ("left", "i4"), ("symbol", "i4"), ("label", "i4")])
_NODES, _ARCS, _CONTEXTS, _SHARED = range(4)  # the places in `_Work.counts`
_WHOLE_WORD = WORD_INITIAL + WORD_FINAL


class _Work(NamedTuple):
    nodes: Array
    arcs: Array
    contexts: Array  # _CONTEXT, in the order found; `place` is the node of the phone graph
    counts: Array
    known: Array  # hash table of contexts
    shared: Array  # hash table of nodes that have one plain arc
    branches: Array  # ARC: the ways out of one context
    states: Array  # (branches, states in a phone): the tied states on each of them
    order: Array
    labels: int
    deepest: int
    skip: bool


@bare_helper
def _rank(phones: PhoneGraph, work: _Work, place: int, symbol: int) -> int:
    """The order in which the search visits a frame's non-emitting nodes. Every epsilon arc leads to a higher rank."""
    states = len(phones.depth)
    if place == 2 * states:  # the start
        rank = 0
    elif place < states:  # a state of the acceptor, which comes after the states that back off to it
        rank = 1 + phones.depth[place]
    else:  # inside a word, or before a silence
        rank = 1
    if symbol != NO_PHONE:  # a context that has read a phone comes after all those that have not
        rank += work.deepest + 1
    return rank


@bare_helper
def _context(phones: PhoneGraph, tree: Tree, work: _Work, place: int, left: int, symbol: int, label: int) -> int:
    """The node for a context. A one-phone word's label waits with it, so that labels stay inside their words."""
    count = len(tree.first_unit)
    if symbol < FIRST_SPEECH_PHONE * PLACES:
        left = SILENCE
    pending = symbol + 1 if label == NO_LABEL else count * PLACES + label
    key = (place * count + left) * (count * PLACES + work.labels) + pending  # a different number for each context
    row = slot(work.known, key)
    if work.known[row, VALUE] == 0:
        work.known[row, VALUE] = node = work.counts[_NODES]
        context = work.contexts[work.counts[_CONTEXTS]]
        context.node, context.place, context.left, context.symbol, context.label = node, place, left, symbol, label
        work.nodes[node].state = -1 - _rank(phones, work, place, symbol)
        work.counts[_NODES] += 1
        work.counts[_CONTEXTS] += 1
    return work.known[row, VALUE]


@bare_helper
def _add_arc(work: _Work, target: int, mark: int, cost: float) -> None:
    arc = work.arcs[work.counts[_ARCS]]
    arc.target, arc.mark, arc.cost = target, mark, cost
    work.counts[_ARCS] += 1


@bare_helper
def _differ(states: Array, a: int, b: int, length: int) -> int:
    """Compare the first `length` states of two branches, as `strcmp` does."""
    for position in range(length):
        if states[a, position] != states[b, position]:
            return states[a, position] - states[b, position]
    return 0


@bare_helper
def _emitting_node(tree: Tree, work: _Work, begin: int, end: int, position: int, is_last: bool) -> None:
    """Make one node for the branches `order[begin:end]`, and turn the first of them into the way to that node."""
    head = work.branches[work.order[begin]]
    state, cheapest, node = work.states[work.order[begin], position], head.cost, work.counts[_NODES]
    for i in range(begin, end):
        cheapest = min(cheapest, work.branches[work.order[i]].cost)
    if end == begin + 1 and head.mark < LABEL:
        row = slot(work.shared, int64(head.target) * len(tree.unit_of_state) + state)
        if work.shared[row, VALUE] != 0:
            head.target, head.mark = work.shared[row, VALUE], 0
            return
        work.shared[row, VALUE] = node
        work.counts[_SHARED] += 1
    work.counts[_NODES] += 1
    first = work.counts[_ARCS]
    for i in range(begin, end):
        branch = work.branches[work.order[i]]
        cost = np.float64(branch.cost - cheapest)
        _add_arc(work, int64(branch.target), int64(branch.mark + 1), cost)
        if work.skip and not is_last:
            skipped = work.nodes[branch.target]
            for at in range(skipped.first, skipped.first + skipped.count):
                onward = work.arcs[at]
                if onward.mark & JUMP_MASK == 1:
                    _add_arc(work, int64(onward.target), int64(onward.mark + 1), cost + onward.cost)
    made = work.nodes[node]
    made.state, made.first, made.count = state, first, work.counts[_ARCS] - first
    head.target, head.mark, head.cost = node, 0, cheapest


@bare_helper
def _emit_phone(tree: Tree, work: _Work, count: int, length: int) -> int:
    """Lay down the states of `count` branches as a prefix tree, leaves first. Returns how many branches are left."""
    order = work.order
    for i in range(count):  # an insertion sort, which brings branches with a common prefix together
        j = i
        while j > 0 and _differ(work.states, order[j - 1], int64(i), length) > 0:
            order[j] = order[j - 1]
            j -= 1
        order[j] = i
    for position in range(length - 1, -1, -1):
        begin, kept = int64(0), 0
        for end in range(1, count + 1):
            if end == count or _differ(work.states, order[begin], order[end], position + 1) != 0:
                _emitting_node(tree, work, begin, end, position, position == length - 1)
                order[kept] = order[begin]
                begin, kept = end, kept + 1
        count = kept
    return count


@bare_helper
def _expand(phones: PhoneGraph, tree: Tree, work: _Work, index: int) -> None:
    """Make a context's arcs: its waiting phone's states for each phone that can follow, then its epsilon arcs."""
    context = work.contexts[index]
    place, left, symbol, label = context.place, context.left, context.symbol, context.label
    phone = SILENCE if symbol == NO_PHONE else symbol // PLACES
    length = 0 if symbol == NO_PHONE else tree.first_unit[phone + 1] - tree.first_unit[phone]
    can_stop = symbol != NO_PHONE and place < len(phones.final) and phones.final[place] < np.inf
    count, at = int64(0), phones.first[place]
    while at >= 0 or can_stop:
        branch, right, spoken = work.branches[count], SILENCE, label
        if at < 0:
            branch.target, branch.cost, can_stop = FINAL, phones.final[place], False
        else:
            arc = phones.arcs[at]
            at = arc.next
            if arc.symbol == NO_PHONE:
                continue
            if arc.symbol % PLACES == _WHOLE_WORD:  # a one-phone word's label waits until that phone is emitted
                waiting = int64(arc.label)
            else:
                waiting, spoken = int64(NO_LABEL), max(label, arc.label)
            branch.target = _context(phones, tree, work, int64(arc.target), int64(phone), int64(arc.symbol), waiting)
            branch.cost, right = arc.cost, arc.symbol // PLACES
        branch.mark = (spoken + 1) * LABEL + (BOUNDARY if length and symbol & WORD_FINAL else 0)
        for position in range(length):
            work.states[count, position] = tied_state(
                tree, tree.first_unit[phone] + position, left, right, symbol % PLACES
            )
        count += 1
    count = _emit_phone(tree, work, count, int64(length))

    first = work.counts[_ARCS]
    for i in range(count):
        branch = work.branches[work.order[i]]
        _add_arc(work, int64(branch.target), int64(0), np.float64(branch.cost))
    at = phones.first[place]
    while at >= 0:
        arc = phones.arcs[at]
        if arc.symbol == NO_PHONE:
            target = _context(phones, tree, work, int64(arc.target), int64(left), int64(symbol), int64(label))
            _add_arc(work, target, int64(0), np.float64(arc.cost))
        at = arc.next
    work.nodes[context.node].first, work.nodes[context.node].count = first, work.counts[_ARCS] - first


@bare_kernel
def _build(phones: PhoneGraph, tree: Tree, work: _Work) -> bool:
    """Expand every context, breadth first. Returns False if the work arrays are too small."""
    work.nodes[FINAL].state, work.nodes[FINAL].first, work.nodes[FINAL].count = -1, 0, 0
    work.counts[_NODES] = START
    nothing = int64(NO_PHONE)
    _context(phones, tree, work, 2 * len(phones.final), int64(SILENCE), nothing, nothing)
    index = int64(0)
    while index < work.counts[_CONTEXTS]:
        fan, at = 1, phones.first[work.contexts[index].place]
        while at >= 0:
            fan, at = fan + 1, phones.arcs[at].next
        room = fan * (2 * work.states.shape[1] + 1)
        if (
            fan > len(work.branches)
            or max(work.counts[_NODES], work.counts[_ARCS]) + room > len(work.nodes)
            or work.counts[_CONTEXTS] + fan > len(work.contexts)
            or work.counts[_SHARED] + room > len(work.shared) * 0.8
        ):
            return False
        _expand(phones, tree, work, index)
        index += 1
    for at in range(work.counts[_ARCS]):  # step over contexts that have one way out
        arc = work.arcs[at]
        node = work.nodes[arc.target]
        if node.state < 0 and node.count == 1:
            arc.target, arc.cost = work.arcs[node.first].target, arc.cost + work.arcs[node.first].cost
    return True


def expand_contexts(phones: PhoneGraph, tree: Tree, labels: int, skip: bool) -> tuple[Array, Array]:
    """The nodes and arcs of the search graph."""
    longest, deepest = int(np.diff(tree.first_unit).max()), int(phones.depth.max()) + 1
    size = int(1.5 * phones.sizes[ARCS_USED]) + 64
    while True:
        room, fan = size * (2 * longest + 2), min(size, 1024 + size // 16)
        work = _Work(
            np.empty(room, NODE),
            np.empty(room, ARC),
            np.empty(size, _CONTEXT),
            np.zeros(4, np.int64),
            make_table(size),
            make_table(2 * size),
            np.empty(fan, ARC),
            np.empty((fan, longest), np.int32),
            np.empty(fan, np.int64),
            labels,
            deepest,
            skip,
        )
        if _build(phones, tree, work):
            return work.nodes[: work.counts[_NODES]], work.arcs[: work.counts[_ARCS]]
        size *= 2
