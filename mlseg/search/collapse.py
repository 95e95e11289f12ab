"""From a trellis of segments to a lattice of words."""

import numpy as np

from mlseg.model.segments import best_of_components
from mlseg.runtime.jit import Array, bare_kernel
from mlseg.search.beam import REPEAT
from mlseg.search.contexts import BOUNDARY, LABEL
from mlseg.search.decoder import Pass
from mlseg.search.graph import Graph
from mlseg.search.lattice import COLUMNS, END, LEXICAL, LM, SOURCE, START, TARGET, TRAJECTORY, WORD
from mlseg.search.trellis import Trellis, link_segments

# The best way found from a word's start to a record, or, once the word has ended, a whole arc of the lattice.
_PARTIAL = np.dtype([("next", "i4"), ("start", "i4"), ("end", "i4"), ("label", "i4"), ("loss", "f4")])
_OPEN, _ENDED = 0, 1
_NO_RECORD = -1


@bare_kernel
def _collapse(
    trellis: Trellis, marks: Array, terms: Array, beam: float, heads: Array, partials: Array, sums: Array
) -> int:
    """Returns how many partials were used, or -1 if there are too few."""
    used = 0
    for at in range(-1, len(trellis.links)):
        link, mark = trellis.links[max(at, 0)], marks[at] if at >= 0 else BOUNDARY
        target, kind = link.target if at >= 0 else 0, _ENDED if mark & BOUNDARY else _OPEN
        ended_before = heads[_ENDED, target] >= 0
        origin = heads[_OPEN, link.source] if at >= 0 else -1
        while origin >= 0:
            before = partials[origin]
            label = mark // LABEL - 1 if mark >= LABEL else before.label
            loss = before.loss + (trellis.records[target].score - link.score)
            if loss + trellis.excess[target] <= beam:
                found = heads[kind, target]
                while found >= 0 and (partials[found].start != before.start or partials[found].label != label):
                    found = partials[found].next
                if found < 0:
                    if used + 2 > len(partials):
                        return -1
                    found, used = used, used + 1
                    new = partials[found]
                    new.next, new.start, new.label, new.loss = heads[kind, target], before.start, label, np.inf
                    new.end, heads[kind, target] = target if kind == _ENDED else _NO_RECORD, found
                if loss < partials[found].loss:
                    partials[found].loss = loss
                    for term in range(sums.shape[1]):
                        sums[found, term] = sums[origin, term] + terms[at, term]
            origin = before.next
        if at < 0 or (not ended_before and heads[_ENDED, target] >= 0):  # a word may start here
            new = partials[used]
            new.next, new.start, new.end, new.label, new.loss = heads[_OPEN, target], target, _NO_RECORD, -1, 0.0
            heads[_OPEN, target], used = used, used + 1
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
    penalty = plan.limits.word_penalty * (marks // LABEL > 2)
    trajectory[emits] = (trellis.links["weight"] - duration - plan.limits.lm_weight * grammar + penalty)[emits]
    if weights.network:
        network[emits] = trajectory[emits] - best_of_components(tables, features, states, starts, lengths)[1]
        trajectory -= network
    return np.ascontiguousarray(terms.T / [weights.trajectory, weights.duration, weights.network or 1, 1])


def word_lattice(plan: Pass, trellis: Trellis, graph: Graph, features: Array) -> Array:
    arcs = trellis.links["arc"]
    marks = np.where(arcs == REPEAT, 0, graph.arcs["mark"][arcs])
    terms = _link_terms(plan, trellis, graph, features, marks)
    size, used = len(arcs) + 2, -1
    while used < 0:
        size *= 2
        partials, sums = np.empty(size, _PARTIAL), np.zeros((size, terms.shape[1]))
        heads = np.full((2, len(trellis.records)), -1, np.int32)
        used = _collapse(trellis, marks, terms, plan.limits.lattice_beam + 0.01, heads, partials, sums)
    ended = np.flatnonzero(partials["end"][:used] != _NO_RECORD)
    words, times = partials[ended], trellis.records["time"]
    records, nodes = np.unique(np.stack([words["start"], words["end"]]), return_inverse=True)
    nodes[1, words["end"] == trellis.last] = len(records)
    lattice = np.empty((len(words), COLUMNS), np.float32)
    lattice[:, SOURCE], lattice[:, TARGET] = nodes
    lattice[:, START], lattice[:, END] = times[words["start"]], times[words["end"]]
    lattice[:, WORD] = graph.pronunciations.word[words["label"] // 2]
    lattice[:, TRAJECTORY:LEXICAL] = sums[ended]
    lattice[:, LEXICAL] = -graph.pronunciations.label_costs[words["label"]]
    lattice[:, LM] -= lattice[:, LEXICAL]
    return lattice
