"""From a trellis of segments to a lattice of words.

Where paths meet that have said the same words at different times, only the best goes on. A path is known by the best
word history at its last word boundary, so this removes most of what determinisation would, in one sweep.
"""

from typing import NamedTuple

import numpy as np

from mlseg.graph.contexts import BOUNDARY, LABEL
from mlseg.graph.graph import Graph
from mlseg.lattice.forward_backward import path_scores
from mlseg.lattice.lattice import COLUMNS, END, LEXICAL, LM, SOURCE, START, TARGET, TRAJECTORY, WORD, rescored
from mlseg.model.segments import best_of_components
from mlseg.runtime.jit import Array, bare_helper, bare_kernel, int64
from mlseg.search.beam import REPEAT
from mlseg.search.decoder import Pass
from mlseg.search.trellis import Trellis, link_segments

# The best way found from a word's start to a record; or, once the word has ended there, an arc of the lattice.
_PARTIAL = np.dtype(
    [("history", "i8"), ("next", "i4"), ("start", "i4"), ("end", "i4"), ("label", "i4"), ("loss", "f8")]
)
_OPEN, _ENDED, _BEST_ENDED = range(3)
_NONE = -1
_HASH_FACTOR = -0x61C8864680B583EB  # 2^64 over the golden ratio, as an int64: Fibonacci hashing of word histories


class _Work(NamedTuple):
    heads: Array  # (3, records): the lists of open and ended partials, and the best ended one
    partials: Array  # _PARTIAL
    sums: Array  # (partials, terms)
    words: Array  # the word of each pronunciation
    beam: float
    every_timing: bool  # keep paths that differ only in their word boundaries


@bare_helper
def _start_word(work: _Work, record: int, used: int) -> None:
    """Open the partial `used` at `record`. Its history is a hash of the words on the best path that ends there."""
    best, new = work.heads[_BEST_ENDED, record], work.partials[used]
    new.next, new.start, new.end, new.label, new.loss = work.heads[_OPEN, record], record, _NONE, _NONE, 0.0
    new.history = record if work.every_timing or best < 0 else work.partials[best].history
    if best >= 0 and not work.every_timing and work.partials[best].label > 1:
        new.history = (new.history + work.words[work.partials[best].label // 2]) * _HASH_FACTOR
    work.heads[_OPEN, record], work.heads[_BEST_ENDED, record] = used, _NONE


@bare_kernel
def _collapse(trellis: Trellis, marks: Array, terms: Array, work: _Work) -> int:
    """Returns how many partials were used, or -1 if there are too few."""
    heads, partials, used = work.heads, work.partials, int64(0)
    for at in range(len(trellis.links)):
        link, mark = trellis.links[at], marks[at]
        target, kind = link.target, _ENDED if mark & BOUNDARY else _OPEN
        if at == 0 or heads[_BEST_ENDED, link.source] >= 0:
            _start_word(work, int64(link.source), used)
            used += 1
        origin = heads[_OPEN, link.source]
        while origin >= 0:
            before = partials[origin]
            label = mark // LABEL - 1 if mark >= LABEL else before.label
            loss = before.loss + (trellis.records[target].score - link.score)
            if used + 2 > len(partials):
                return -1
            if loss + trellis.excess[target] <= work.beam:
                found = heads[kind, target]
                while found >= 0 and (partials[found].history != before.history or partials[found].label != label):
                    found = partials[found].next
                if found < 0:
                    found, used = used, used + 1
                    new = partials[found]
                    new.next, new.history, new.label, new.loss = heads[kind, target], before.history, label, np.inf
                    new.end, heads[kind, target] = target if kind == _ENDED else _NONE, found
                if loss < partials[found].loss:
                    partials[found].loss, partials[found].start = loss, before.start
                    for term in range(terms.shape[1]):
                        work.sums[found, term] = work.sums[origin, term] + terms[at, term]
                    best = heads[_BEST_ENDED, target]
                    if kind == _ENDED and (best < 0 or loss < partials[best].loss):
                        heads[_BEST_ENDED, target] = found
            origin = before.next
    return used


def _link_terms(plan: Pass, trellis: Trellis, graph: Graph, features: Array, marks: Array) -> Array:
    """Each link's unweighted trajectory, duration, network and graph scores."""
    tables, weights, arcs = plan.tables, plan.weights, trellis.links["arc"]
    states, starts, lengths, jumps = link_segments(trellis, graph)
    emits = np.flatnonzero(states >= 0)
    states, starts, lengths = states[emits], starts[emits], lengths[emits]
    trajectory, duration, network, grammar = terms = np.zeros((4, len(arcs)))
    grammar[:] = np.where(arcs == REPEAT, 0, -graph.arcs["cost"][arcs])
    duration[emits] = tables.ending[states, lengths - 1] + tables.transitions[states, jumps[emits]]
    penalty = plan.limits.word_penalty * (marks // LABEL > 2)  # lower marks have no label, or silence's
    # The trajectory's score is what is left of the link's weight once the other terms are taken out.
    trajectory[emits] = (trellis.links["weight"] - duration - plan.limits.lm_weight * grammar + penalty)[emits]
    if weights.network:
        network[emits] = trajectory[emits] - best_of_components(tables, features, states, starts, lengths)[1]
        trajectory -= network
    return np.ascontiguousarray(terms.T / [weights.trajectory, weights.duration, weights.network or 1, 1])


def word_lattice(plan: Pass, trellis: Trellis, graph: Graph, features: Array) -> Array:
    arcs, known, limits = trellis.links["arc"], graph.pronunciations, plan.limits
    marks = np.where(arcs == REPEAT, 0, graph.arcs["mark"][arcs])
    terms = _link_terms(plan, trellis, graph, features, marks)
    size, used = len(arcs) + 2, -1
    while used < 0:
        size *= 3
        heads, sums = np.full((3, len(trellis.records)), _NONE, np.int32), np.zeros((size, terms.shape[1]))
        work = _Work(
            heads, np.empty(size, _PARTIAL), sums, known.word, limits.lattice_beam + 0.01, limits.every_duration
        )
        used = _collapse(trellis, marks, terms, work)
    ended = np.flatnonzero(work.partials["end"][:used] != _NONE)
    start, end = work.partials["start"][ended], work.partials["end"][ended]
    # Keep the words from which the end can be reached.
    ahead = path_scores(start, end, np.zeros(len(ended)), len(trellis.records), trellis.last, False)[1]
    ended = ended[ahead[end] == 0]

    words, times = work.partials[ended], trellis.records["time"]
    records, nodes = np.unique(np.stack([words["start"], words["end"]]), return_inverse=True)
    nodes[1, words["end"] == trellis.last] = len(records)
    lattice = np.empty((len(words), COLUMNS), np.float32)
    lattice[:, SOURCE], lattice[:, TARGET] = nodes
    lattice[:, START], lattice[:, END] = times[words["start"]], times[words["end"]]
    lattice[:, WORD] = known.word[words["label"] // 2]
    lattice[:, TRAJECTORY:LEXICAL] = sums[ended]
    lattice[:, LEXICAL] = -known.label_costs[words["label"]]
    lattice[:, LM] -= lattice[:, LEXICAL]
    return lattice if graph.ngrams is None else rescored(lattice, graph.backoff)
