"""From a trellis of segments to a lattice of words.

Where paths meet that have said the same words at different times, only the best goes on. A path is known by the best
word history at its last word boundary, so this removes most of what determinisation would, in one sweep. In a graph
that spells words out, paths are also told apart by the phones of the word so far.
"""

from typing import NamedTuple

import numpy as np

from mlseg.graph.contexts import BOUNDARY, LABEL
from mlseg.graph.graph import Graph
from mlseg.graph.letter_model import letters_of
from mlseg.language.lexicon import NOISE
from mlseg.lattice.forward_backward import path_scores
from mlseg.lattice.lattice import COLUMNS, END, LEXICAL, LM, SOURCE, START, TARGET, TRAJECTORY, WORD, rescored
from mlseg.lattice.letters import Spelling, with_letter_scores
from mlseg.model.segments import best_of_components
from mlseg.model.tree import Tree
from mlseg.runtime.jit import Array, bare_helper, bare_kernel, int64
from mlseg.search.beam import REPEAT
from mlseg.search.decoder import Pass
from mlseg.search.trellis import Trellis, link_segments

# The best way found from a word's start to a record; or, once the word has ended there, an arc of the lattice.
_PARTIAL = np.dtype(
    [
        *(("history", "i8"), ("next", "i4"), ("start", "i4"), ("end", "i4"), ("label", "i4"), ("loss", "f8")),
        # A hash of the word's phones so far; the phone that ends here, if one does; the partial that this extends.
        *(("spelling", "i8"), ("phone", "i4"), ("origin", "i4")),
    ]
)
_OPEN, _ENDED, _BEST_ENDED = range(3)
_NONE = -1
_SPELLINGS_KEPT = 6  # the best of those that reach one record after the same words
_HASH_FACTOR = -0x61C8864680B583EB  # 2^64 over the golden ratio, as an int64: Fibonacci hashing of word histories


class _Work(NamedTuple):
    heads: Array  # (3, records): the lists of open and ended partials, and the best ended one
    partials: Array  # _PARTIAL
    sums: Array  # (partials, terms)
    words: Array  # the word of each pronunciation
    phones: Array  # the phone that each link ends, or _NONE
    beam: float
    every_timing: bool  # keep paths that differ only in their word boundaries


@bare_helper
def _start_word(work: _Work, record: int, used: int) -> None:
    """Open the partial `used` at `record`. Its history is a hash of the words on the best path that ends there."""
    best, new = work.heads[_BEST_ENDED, record], work.partials[used]
    new.next, new.start, new.end, new.label, new.loss = work.heads[_OPEN, record], record, _NONE, _NONE, 0.0
    new.spelling, new.phone, new.origin = 0, _NONE, _NONE
    new.history = record if work.every_timing or best < 0 else work.partials[best].history
    if best >= 0 and not work.every_timing and work.partials[best].label > 1:
        word = int64(work.words[work.partials[best].label // 2])
        new.history = (new.history + word + work.partials[best].spelling * (word == NOISE)) * _HASH_FACTOR
    work.heads[_OPEN, record], work.heads[_BEST_ENDED, record] = used, _NONE


@bare_kernel
def _collapse(trellis: Trellis, marks: Array, terms: Array, work: _Work) -> int:
    """Returns how many partials were used, or -1 if there are too few."""
    heads, partials, used = work.heads, work.partials, int64(0)
    for at in range(len(trellis.links)):
        link, mark, phone = trellis.links[at], marks[at], work.phones[at]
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
                spelling = before.spelling if phone == _NONE else (before.spelling + phone + 1) * _HASH_FACTOR
                found, better = heads[kind, target], 0
                while found >= 0:
                    other = partials[found]
                    if other.history == before.history and other.label == label:
                        if other.spelling == spelling:
                            break
                        better += other.loss < loss
                    found = other.next
                if found < 0 and better < _SPELLINGS_KEPT:
                    found, used = used, used + 1
                    new = partials[found]
                    new.next, new.history, new.label, new.loss = heads[kind, target], before.history, label, np.inf
                    new.spelling = spelling
                    new.end, heads[kind, target] = target if kind == _ENDED else _NONE, found
                if found >= 0 and loss < partials[found].loss:
                    partials[found].loss, partials[found].start = loss, before.start
                    partials[found].phone, partials[found].origin = phone, origin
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


def _phones_ended(trellis: Trellis, graph: Graph, tree: Tree) -> Array:
    """The phone that each link ends, or _NONE. They are needed only where words are spelt out."""
    if graph.spelling is None:
        return np.full(len(trellis.links), _NONE, np.int32)
    states, _, _, jumps = link_segments(trellis, graph)
    phones, units = tree.phone_of_state[states.clip(0)], tree.unit_of_state[states.clip(0)]
    return np.where((states >= 0) & (units + jumps >= tree.first_unit[phones + 1]), phones, _NONE).astype(np.int32)


def _name_spelt_words(lattice: Array, partials: Array, ended: Array, graph: Graph) -> dict[str, Spelling]:
    """Give each arc of <unk> its own word and the score of its spelling. Returns the words that the graph lacks."""
    assert graph.spelling is not None
    arcs, new = np.flatnonzero(lattice[:, WORD] == NOISE), dict[str, int]()
    _, examples, kind = np.unique(partials["spelling"][ended[arcs]], return_index=True, return_inverse=True)
    (numbers, costs), spellings = np.zeros((2, len(examples))), dict[str, Spelling]()
    phone_of, origin_of = partials["phone"].item, partials["origin"].item
    for index, at in enumerate(ended[arcs[examples]].tolist()):
        phones: list[int] = []
        while at != _NONE:
            phones, at = [phone_of(at)] * (phone_of(at) != _NONE) + phones, origin_of(at)
        if (word := graph.spelling.written(phones)) in graph.word_numbers:
            numbers[index] = graph.word_numbers[word]
        else:
            numbers[index] = new.setdefault(word, len(graph.pronunciations.words) + len(new))
            costs[index] = spellings.setdefault(word, Spelling(phones, graph.spelling.cost(phones))).cost
    lattice[arcs, WORD] = numbers[kind]
    lattice[arcs, LEXICAL] -= costs[kind]
    return spellings


def _with_letters(plan: Pass, lattice: Array, graph: Graph, spelt: list[Spelling]) -> tuple[Array, Array]:
    """The lattice as the letter model rescores it, and which of the spelt words it still has."""
    assert graph.letters is not None
    known = graph.pronunciations
    count, beam = len(known.words), plan.limits.lattice_beam / plan.weights.lm
    spellings = {
        word: Spelling(letters_of(known, word), 0.0) if word < count else spelt[word - count]
        for word in np.unique(lattice[:, WORD]).astype(int).tolist()
    }
    lattice = with_letter_scores(lattice, graph.letters, spellings, count, plan.weights, beam)
    arcs = lattice[:, WORD] >= count
    kept, numbers = np.unique(lattice[arcs, WORD].astype(int) - count, return_inverse=True)
    lattice[arcs, WORD] = count + numbers
    return lattice, kept


def word_lattice(plan: Pass, trellis: Trellis, graph: Graph, features: Array) -> tuple[Array, list[str]]:
    """The lattice, and its words that were spelt out. Those are numbered on from the graph's last word."""
    arcs, known, limits = trellis.links["arc"], graph.pronunciations, plan.limits
    marks = np.where(arcs == REPEAT, 0, graph.arcs["mark"][arcs])
    terms = _link_terms(plan, trellis, graph, features, marks)
    size, used, phones = len(arcs) + 2, -1, _phones_ended(trellis, graph, plan.model.tree)
    while used < 0:
        size *= 3
        heads, sums = np.full((3, len(trellis.records)), _NONE, np.int32), np.zeros((size, terms.shape[1]))
        work = _Work(
            heads, np.empty(size, _PARTIAL), sums, known.word, phones, limits.lattice_beam + 0.01, limits.every_duration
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
    spelt = _name_spelt_words(lattice, work.partials, ended, graph) if graph.spelling else {}
    lattice, names = rescored(lattice, graph.backoff) if graph.rescores else lattice, list(spelt)
    if graph.letters is None:
        return lattice, names
    lattice, kept = _with_letters(plan, lattice, graph, list(spelt.values()))
    return lattice, [names[index] for index in kept]
