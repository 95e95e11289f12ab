"""The segmental beam search, a frame at a time. One search serves alignment, training and decoding.

An active node keeps the scores with which it was entered over the last sixteen frames, one in each lane. Adding the
state's segment scores gives every segment that ends now, so leaving the node is one vector add and a maximum.
Segments that began at different times compete fairly: each is judged on all the frames up to now, and on the best
duration score that it can still reach.

The search leaves a trellis. A *record* is an arrival at a node at some time; a *link* joins two records by a segment
and an arc, or by an arc alone. Links are in topological order.
"""

from typing import NamedTuple

import numpy as np

from mlseg.graph.contexts import FINAL, JUMP_MASK, LABEL, START
from mlseg.model.scorer import Scratch, load_block, look_ahead_block, score_block
from mlseg.model.tables import Tables
from mlseg.runtime.jit import Array, bare_helper, bare_kernel, float32, inlined, int64
from mlseg.runtime.lanes import (
    LANES,
    first_at_least,
    lane,
    largest,
    load,
    maximum,
    prefetch,
    shift_in,
    splat,
    store,
    transpose,
)  # fmt: skip

RECORD = np.dtype([("node", "i4"), ("time", "i4"), ("score", "f4")])
# `weight` is the link's own log score. `score` is the path's on arrival, on the same footing as the record's.
LINK = np.dtype([("source", "i4"), ("target", "i4"), ("arc", "i4"), ("weight", "f4"), ("score", "f4")])
# An active node. `entry` is its score on entry in the coming frame, `exit` that of the best segment that ends now, and
# `bound` that of the best segment so far with the highest duration score that it can still get. Pruning uses `bound`.
INSTANCE = np.dtype([("node", "i4"), ("state", "i4"), ("entry", "f4"), ("bound", "f4"), ("exit", "f4")])
REPEAT = -1  # the arc of a link that enters the same node again
# The places in `Memory.counts`: how many instances are active and have ever been used; how many records, links and
# waiting records there are; whether an array has overflowed; and the latest record at the final node.
ACTIVE, INSTANCES, RECORDS, LINKS, WAITING, FULL, LAST = range(7)

_FIRST_WORD_MARK = 3 * LABEL  # lower marks have no label, or silence's
_BINS = 48  # bins to a beam's width in histogram pruning; the histogram spans two widths
_AHEAD = 4  # how many nodes ahead of their use the graph's arrays are prefetched
ROWS = LANES + 1  # one spare, since a stride of a power of two would use few of the cache's sets
_NEVER = float32(-np.inf)
_NO_RANK = np.iinfo(np.int32).min


class Limits(NamedTuple):
    """Beams and costs, as log scores."""

    beam: float
    lattice_beam: float
    lm_weight: float
    word_penalty: float
    min_active: int  # the beam widens, at most to twice its width, to keep this many nodes
    max_active: int  # the beam narrows to keep at most about this many nodes
    every_duration: bool  # link each duration of a segment, not only the best
    look_ahead: bool  # enter a node only if the next two frames, roughly scored, would leave it within the beam


class Memory(NamedTuple):
    counts: Array  # indexed by ACTIVE to LAST
    best: Array  # (1,) the last frame's best score, which is subtracted from all scores to keep float32 precise
    slots: Array  # (nodes,) a node's instance or record; valid only if that points back at the node
    instances: Array  # INSTANCE
    order: Array  # instance numbers: the active, then the free
    leaving: Array  # this frame's instances that have an exit within the beam
    entries: Array  # (instances, LANES) scores on entry: lane i is i frames ago
    origins: Array  # (instances, LANES) their records, by time modulo LANES; one lane is for the coming frame
    records: Array  # RECORD
    links: Array  # LINK
    waiting: Array  # this frame's records at nodes that emit nothing
    segments: Array  # (S, ROWS, LANES) segment scores: [state, last frame, d - 1]
    next_frames: Array  # (1 + D, LANES) like `Scratch.block`, but the sum of the two frames that come after each
    block_look_ahead: Array  # (components or more, LANES) each state's rough score on those, less the best's
    frame_look_ahead: Array  # (S,) this frame's column of that, or zeros
    scored: Array  # (S,) the block that each state's row of `segments` is for
    needed: Array  # (S + 1,) work space
    mixture: Array  # (LANES, LANES) work space
    histogram: Array


@inlined
def _arrive(
    memory: Memory,
    nodes: Array,
    limits: Limits,
    node: int,
    time: int,
    source: int,
    arc: int,
    score: float,
    weight: float,
) -> None:
    """Enter `node` at `time`: find or make its record, activate it if it emits, and link it to the record `source`."""
    counts = memory.counts
    if (
        counts[LINKS] == len(memory.links)
        or counts[RECORDS] == len(memory.records)
        or max(counts[ACTIVE], counts[WAITING]) == len(memory.order)
    ):
        counts[FULL] = 1
        return
    state, held, record = nodes[node].state, int64(memory.slots[node]), counts[RECORDS]
    if state < 0:
        if held < record and memory.records[held].node == node and memory.records[held].time == time:
            record = held
        else:
            memory.slots[node] = record
            memory.waiting[counts[WAITING]] = record
            counts[WAITING] += 1
    else:
        if held >= counts[INSTANCES] or memory.instances[held].node != node:
            if counts[ACTIVE] == counts[INSTANCES]:
                memory.order[counts[ACTIVE]] = counts[INSTANCES]
                counts[INSTANCES] += 1
            held = int64(memory.order[counts[ACTIVE]])
            counts[ACTIVE] += 1
            memory.slots[node] = held
            instance = memory.instances[held]
            instance.node, instance.state, instance.entry = node, state, _NEVER
            store(memory.entries, held * LANES, splat(_NEVER))
        instance = memory.instances[held]
        if instance.entry > _NEVER:
            record = int64(memory.origins[held, time & (LANES - 1)])
        memory.origins[held, time & (LANES - 1)] = record
        instance.entry = max(instance.entry, score)
    arrival = memory.records[record]
    if record == counts[RECORDS]:
        counts[RECORDS] += 1
        arrival.node, arrival.time, arrival.score = node, time, score
    elif score > arrival.score:
        arrival.score = score
    elif arrival.score - score >= limits.lattice_beam:
        return
    link = memory.links[counts[LINKS]]
    link.source, link.target, link.arc, link.weight, link.score = source, record, arc, weight, score
    counts[LINKS] += 1


@inlined
def _leave(
    memory: Memory, nodes: Array, arcs: Array, tables: Tables, limits: Limits,
    node: int, time: int, source: int, entry: float, score: float, floor: float,
) -> None:  # fmt: skip
    """Follow each way out of `node`, which was entered at the record `source` with the score `entry`."""
    state, first = nodes[node].state, int64(nodes[node].first)
    # An emitting node has a self-loop that the graph does not store. It is taken here as the arc before its first.
    for at in range(first - (state >= 0), first + nodes[node].count):
        if at < first:
            target, total = node, score + tables.transitions[state, 0]
        else:
            arc = arcs[at]
            target, total = int64(arc.target), score - float32(limits.lm_weight) * arc.cost
            if state >= 0:
                total += tables.transitions[state, arc.mark & JUMP_MASK]
            if arc.mark >= _FIRST_WORD_MARK:
                total -= float32(limits.word_penalty)
        if total <= floor:
            continue
        entered = nodes[target].state
        if entered < 0 or total + memory.frame_look_ahead[entered] > floor:
            _arrive(memory, nodes, limits, target, time, source, at if at >= first else REPEAT, total, total - entry)


@bare_helper
def _close(memory: Memory, nodes: Array, arcs: Array, tables: Tables, limits: Limits, time: int, floor: float) -> None:
    """The epsilon closure: pass through the nodes that emit nothing, in order of rank. Their `state` is -1 - rank."""
    rank = -1
    while rank > _NO_RANK:
        following, i = _NO_RANK, 0
        while i < memory.counts[WAITING]:
            source = int64(memory.waiting[i])
            node, score = int64(memory.records[source].node), memory.records[source].score
            if nodes[node].state == rank:
                _leave(memory, nodes, arcs, tables, limits, node, time, source, score, score, floor)
            elif nodes[node].state < rank:
                following = max(following, nodes[node].state)
            if node == FINAL:
                memory.counts[LAST] = source
            i += 1
        rank = following
    memory.counts[WAITING] = 0


@bare_helper
def _score_states(memory: Memory, tables: Tables, scratch: Scratch, block: int, extra: Array, extra_at: int) -> None:
    """Segment scores in this block for the active states that lack them, each by the state's best component."""
    count = 0
    for i in range(memory.counts[ACTIVE]):
        state = memory.instances[memory.order[i]].state
        memory.needed[count] = state  # kept only if the count goes up, which avoids a branch
        count += memory.scored[state] != block
        memory.scored[state] = block
    for i in range(count):
        state = int64(memory.needed[i])
        first, end = tables.first_component[state], tables.first_component[state + 1]
        next_state = memory.needed[min(i + 1, count - 1)]
        extra_start = state * extra.shape[1] + extra_at if len(extra) > 1 else 0
        for component in range(first, end):
            following = component + 1 if component + 1 < end else tables.first_component[next_state]
            score_block(tables, int64(component), int64(following), scratch, extra, extra_start)
            for at in range(0, tables.constant.shape[1] * LANES, LANES):
                scores = load(scratch.scores, at)
                if component > first:
                    scores = maximum(scores, load(memory.mixture, at))
                store(memory.mixture, at, scores)
        transpose(memory.mixture, memory.segments, state * ROWS * LANES)


@bare_helper
def _look_ahead(memory: Memory, tables: Tables, features: Array, time: int, extra: Array, extra_at: int) -> None:
    """Score every state roughly on the two frames after each frame of the block that starts at `time`."""
    next_frames, block_look_ahead = memory.next_frames, memory.block_look_ahead
    states, last = len(tables.ending), len(features) - 1
    for step in range(LANES):
        first, second = min(time + step + 1, last), min(time + step + 2, last)
        next_frames[0, step] = 2  # the rough score is linear in [1, y], so two frames are scored by their sum
        for i in range(features.shape[1]):
            next_frames[1 + i, step] = features[first, i] + features[second, i]
    look_ahead_block(tables, next_frames, block_look_ahead)
    best = splat(_NEVER)
    for state in range(states):
        scores = splat(_NEVER)
        for component in range(tables.first_component[state], tables.first_component[state + 1]):
            scores = maximum(scores, load(block_look_ahead, component * LANES))
        if len(extra) > 1:
            at = state * extra.shape[1] + extra_at
            scores = scores + load(extra, at + 1) + load(extra, at + 2)
        store(block_look_ahead, state * LANES, scores)
        best = maximum(best, scores)
    for state in range(states):
        store(block_look_ahead, state * LANES, load(block_look_ahead, state * LANES) - best)


@bare_helper
def _extend(memory: Memory, tables: Tables, step: int) -> float:
    """Take every active node one frame on. Returns the best of their bounds."""
    best, level = _NEVER, splat(memory.best[0])
    for i in range(memory.counts[ACTIVE]):
        held = int64(memory.order[i])
        instance = memory.instances[held]
        state = int64(instance.state)
        entries = shift_in(load(memory.entries, held * LANES), instance.entry) - level
        store(memory.entries, held * LANES, entries)
        at = (state * ROWS + step) * LANES
        prefetch(memory.segments, at + LANES)
        scores = entries + load(memory.segments, at)
        bound = largest(scores + load(tables.lasting, state * LANES))
        instance.entry, instance.bound = _NEVER, bound
        instance.exit = largest(scores + load(tables.ending, state * LANES))
        best = max(best, bound)
    return best


@bare_helper
def _prune(memory: Memory, limits: Limits, best: float, beam: float) -> float:
    """Free the nodes outside the beam, as adjusted by the limits on their number. Returns the lowest score allowed."""
    active = memory.counts[ACTIVE]
    if (limits.min_active or active > limits.max_active) and beam < np.inf:
        for position in range(2 * _BINS + 1):
            memory.histogram[position] = 0
        for i in range(active):
            loss = best - memory.instances[memory.order[i]].bound
            memory.histogram[int(min(2 * _BINS, loss * _BINS / beam))] += 1
        # Take in bins up to `max_active` nodes inside the beam, and up to `min_active` nodes beyond it.
        position, kept = 1, memory.histogram[0]
        while position < 2 * _BINS:
            kept += memory.histogram[position]
            if kept > (limits.max_active if position < _BINS else limits.min_active):
                break
            position += 1
        beam *= position / _BINS
    floor, kept = float32(best - beam), 0
    for i in range(active):
        held = memory.order[i]
        if memory.instances[held].bound > floor:
            memory.order[i], memory.order[kept] = memory.order[kept], held
            kept += 1
        else:
            memory.instances[held].node = -1
    memory.counts[ACTIVE] = kept
    return floor


@bare_helper
def _exit(memory: Memory, nodes: Array, arcs: Array, tables: Tables, limits: Limits, time: int, floor: float) -> None:
    """End a segment at this frame wherever that stays within the beam."""
    count, step = 0, time & (LANES - 1)
    for i in range(memory.counts[ACTIVE]):
        memory.leaving[count] = memory.order[i]
        count += memory.instances[memory.order[i]].exit > floor
    for i in range(count):
        if i + 3 * _AHEAD < count:  # most of the time here would go on cache misses in the graph
            held = int64(memory.leaving[i + 3 * _AHEAD])
            prefetch(nodes, memory.instances[held].node)
            prefetch(memory.origins, held * LANES)
            prefetch(arcs, nodes[memory.instances[memory.leaving[i + 2 * _AHEAD]].node].first)
            near = nodes[memory.instances[memory.leaving[i + _AHEAD]].node]
            if near.count:
                prefetch(nodes, arcs[near.first].target)
                prefetch(memory.slots, arcs[near.first].target)
        held = int64(memory.leaving[i])
        instance, entries = memory.instances[held], load(memory.entries, held * LANES)
        node, state = int64(instance.node), int64(instance.state)
        exits = entries + load(memory.segments, (state * ROWS + step) * LANES) + load(tables.ending, state * LANES)
        top = instance.exit
        first = 0 if limits.every_duration else first_at_least(exits, top)
        for back in range(first, LANES if limits.every_duration else min(first + 1, LANES)):
            score = lane(exits, back)
            if score > floor and top - score <= limits.lattice_beam:
                source = int64(memory.origins[held, (time - back) & (LANES - 1)])
                _leave(memory, nodes, arcs, tables, limits, node, time + 1, source, lane(entries, back), score, floor)


@bare_kernel
def advance(
    memory: Memory, nodes: Array, arcs: Array, tables: Tables, scratch: Scratch, limits: Limits,
    features: Array, begin: int, end: int, extra: Array, extra_begin: int,
) -> int:  # fmt: skip
    """Search frames `begin` to `end`, or until the trellis is nearly full. Returns the frame reached.

    `extra` is (S, frames) more frame scores, from the block boundary `extra_begin` to a block past `end`; or one row
    of zeros.
    """
    counts = memory.counts
    if begin == 0:
        start = memory.records[0]
        start.node, start.time, start.score = START, 0, 0.0
        counts[RECORDS], counts[WAITING], memory.waiting[0], memory.best[0] = 1, 1, 0, 0.0
        _close(memory, nodes, arcs, tables, limits, begin, _NEVER)
    for time in range(begin, end):
        if counts[FULL] or counts[ACTIVE] == 0:
            return end
        if time > begin and counts[LINKS] > 0.9 * len(memory.links):
            return time
        step = time & (LANES - 1)
        if step == 0:
            load_block(features, time, min(time + LANES, len(features)), scratch.block, step)
            if limits.look_ahead:
                _look_ahead(memory, tables, features, time, extra, time - extra_begin)
        if limits.look_ahead:
            for state in range(len(memory.frame_look_ahead)):
                memory.frame_look_ahead[state] = memory.block_look_ahead[state, step]
        _score_states(memory, tables, scratch, time // LANES, extra, time - step - extra_begin)
        memory.best[0] = best = _extend(memory, tables, step)
        floor = _prune(memory, limits, best, limits.beam if time + 1 < len(features) else np.inf)
        _exit(memory, nodes, arcs, tables, limits, time, floor)
        _close(memory, nodes, arcs, tables, limits, time + 1, floor)
    return end
