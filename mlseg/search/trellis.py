"""The trellis that a search leaves: pruning it, and reading its best path and its segments."""

from typing import NamedTuple

import numpy as np

from mlseg.graph.contexts import BOUNDARY, JUMP_MASK, LABEL
from mlseg.graph.graph import Graph
from mlseg.model.alignment import COLUMNS, FRAMES, JUMP, STATE, UNIT, WORD
from mlseg.model.tree import Tree
from mlseg.runtime.jit import Array, bare_helper, bare_kernel, int64
from mlseg.search.beam import REPEAT


class Trellis(NamedTuple):
    """Record 0 is the start. Every record lies on a path to `last`."""

    records: Array
    links: Array
    excess: Array  # how far the best path through each record falls below the best of all
    last: int


@bare_kernel
def compact(records: Array, links: Array, excess: Array, beam: float, renumbered: Array) -> tuple[int, int]:
    """Keep what leads, within `beam`, to a record whose `excess` starts at zero. Returns how much is left."""
    for at in range(len(links) - 1, -1, -1):
        link = links[at]
        loss = excess[link.target] + (records[link.target].score - link.score)
        if loss <= beam and loss < np.inf:
            excess[link.source] = min(excess[link.source], loss)
        else:
            link.source = -1
    kept_records = kept_links = 0
    for at in range(len(records)):
        renumbered[at] = kept_records
        if excess[at] < np.inf:
            records[kept_records], excess[kept_records] = records[at], excess[at]
            kept_records += 1
    for at in range(len(links)):
        link = links[at]
        if link.source >= 0:
            link.source, link.target = renumbered[link.source], renumbered[link.target]
            links[kept_links] = link
            kept_links += 1
    return kept_records, kept_links


@bare_helper
def _best_link(trellis: Trellis, record: int, end: int) -> int:
    """The last link before `end` that gave the record its score. Links are in order of their targets' times."""
    records, links, low = trellis.records, trellis.links, 0
    while low < end:
        middle = (low + end) // 2
        if records[links[middle].target].time <= records[record].time:
            low = middle + 1
        else:
            end = middle
    at = end - 1
    while at >= 0 and (links[at].target != record or links[at].score != records[record].score):
        at -= 1
    return at


@bare_kernel
def _best_path(trellis: Trellis, nodes: Array, arcs: Array, units: Array, rows: Array) -> tuple[int, float]:
    """Fill `rows` from the end. Returns the first one used, and the path's score."""
    record, row, word_end, score = trellis.last, len(rows), len(rows) - 1, 0.0
    at = _best_link(trellis, int64(record), len(trellis.links))
    while at >= 0:
        link = trellis.links[at]
        origin = trellis.records[link.source]
        state = nodes[origin.node].state
        if state >= 0:
            row -= 1
            mark = 0 if link.arc == REPEAT else arcs[link.arc].mark
            rows[row, UNIT], rows[row, STATE] = units[state], state
            rows[row, JUMP], rows[row, WORD] = mark & JUMP_MASK, -1
            rows[row, FRAMES] = trellis.records[record].time - origin.time
            if mark & BOUNDARY:
                word_end = row
            if mark >= LABEL:
                rows[word_end, WORD] = (mark // LABEL - 1) // 2
        record, score = link.source, score + link.weight
        at = _best_link(trellis, int64(record), at)
    return row, score


def best_path(trellis: Trellis, graph: Graph, tree: Tree) -> tuple[Array, float]:
    """The best path as an alignment, and its score."""
    rows = np.empty((trellis.records["time"][trellis.last], COLUMNS), np.int32)
    first, score = _best_path(trellis, graph.nodes, graph.arcs, tree.unit_of_state, rows)
    return rows[first:].copy(), score


def link_segments(trellis: Trellis, graph: Graph) -> tuple[Array, Array, Array, Array]:
    """Each link's state (negative where it emits nothing), first frame, length and jump."""
    origins, arc = trellis.records[trellis.links["source"]], trellis.links["arc"]
    lengths = trellis.records["time"][trellis.links["target"]] - origins["time"]
    jumps = np.where(arc == REPEAT, 0, graph.arcs["mark"][arc] & JUMP_MASK)
    return graph.nodes["state"][origins["node"]], origins["time"], lengths, jumps
