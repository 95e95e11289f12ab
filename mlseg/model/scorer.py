"""Segment scores from compiled tables: every duration, for sixteen end frames at once, with time as the vector axis."""

from typing import Any, NamedTuple

import numpy as np

from mlseg.model.basis import MAX_TERMS
from mlseg.model.tables import TILE, Tables
from mlseg.runtime.jit import Array, bare_helper, bare_kernel, inlined, int64
from mlseg.runtime.lanes import LANES, ONE_REGISTER, aligned, broadcast, load, log2, maximum, prefetch, splat, store


class Scratch(NamedTuple):
    block: Array  # (1 + D, LANES): ones, then sixteen frames
    history: Array  # (C, 2 + rows, LANES): each component's frame values in the last block it scored
    window: Array  # (2 + padded rows, 2 LANES): frame scores, extra scores and rows, in the last block and this
    scores: Array  # (LANES, LANES): [d - 1, last frame]


def make_scratch(tables: Tables, dimension: int) -> Scratch:
    count, rows, _ = tables.shift.shape
    block = aligned((1 + dimension, LANES))
    block[0] = 1
    return Scratch(
        block, aligned((count, 2 + rows, LANES)), aligned((2 + rows + TILE, 2 * LANES)), aligned((LANES, LANES))
    )


@bare_helper
def load_block(features: Array, start: int, end: int, block: Array, lane: int) -> None:
    for frame in range(start, end):
        for i in range(features.shape[1]):
            block[1 + i, lane + frame - start] = features[frame, i]


@inlined
def _tile(weights: Array, at: int, ahead: int, block: Array, columns: int) -> Any:
    """Eight projections of sixteen frames. The sums are separate variables so that they stay in registers."""
    a = b = c = d = e = f = g = h = splat(0.0)
    for column in range(columns):
        y = load(block, column * LANES)
        w = at + column * TILE
        prefetch(weights, w + ahead)
        a = a + y * broadcast(weights, w)
        b = b + y * broadcast(weights, w + 1)
        c = c + y * broadcast(weights, w + 2)
        d = d + y * broadcast(weights, w + 3)
        e = e + y * broadcast(weights, w + 4)
        f = f + y * broadcast(weights, w + 5)
        g = g + y * broadcast(weights, w + 6)
        h = h + y * broadcast(weights, w + 7)
    return a, b, c, d, e, f, g, h


@inlined
def _project(weights: Array, at: int, ahead: int, block: Array, columns: int) -> Any:
    """A tile's projections: in two halves if all eight sums would not stay in registers. Unused sums cost nothing."""
    if ONE_REGISTER:
        return _tile(weights, at, ahead, block, columns)
    return _tile(weights, at, ahead, block, columns)[:4] + _tile(weights, at + 4, ahead, block, columns)[:4]


@bare_helper
def look_ahead_block(tables: Tables, block: Array, scores: Array) -> None:
    """Fill `scores`, (components rounded up to whole tiles, LANES), with the rough scores of sixteen frames."""
    for tile in range(len(tables.look_ahead)):
        values = _project(tables.look_ahead, tile * len(block) * TILE, len(block) * TILE, block, len(block))
        for i in range(TILE):
            store(scores, (tile * TILE + i) * LANES, values[i])


@inlined
def _add_row(tables: Tables, component: int, row: int, span: int, scratch: Scratch) -> None:
    """Add one row's part to every segment's score, from `span` running sums that grow back from the last frame."""
    terms, longest, _ = tables.mix.shape
    own = (component * len(tables.term) + row) * longest
    mix = tables.term[row] * longest * MAX_TERMS
    first = second = third = fourth = splat(0.0)
    for back in range(longest):
        value = load(scratch.window, (2 + row) * 2 * LANES + LANES - back)
        at = mix + back * MAX_TERMS
        first = first + value
        total = broadcast(tables.shift, own + back) + first * broadcast(tables.mix, at)
        if span > 1:
            second = second + value * broadcast(tables.raw, longest + back)
            total = total + second * broadcast(tables.mix, at + 1)
        if span > 2:
            third = third + value * broadcast(tables.raw, 2 * longest + back)
            fourth = fourth + value * broadcast(tables.raw, 3 * longest + back)
            total = total + third * broadcast(tables.mix, at + 2) + fourth * broadcast(tables.mix, at + 3)
        if row >= terms - 1:
            total = total * total * broadcast(tables.gain, own + back)
        store(scratch.scores, back * LANES, load(scratch.scores, back * LANES) + total)


@inlined
def score_block(tables: Tables, component: int, following: int, scratch: Scratch, extra: Array, extra_at: int) -> None:
    """Fill `scratch.scores` for the segments that end in `scratch.block`, adding sixteen frame scores from `extra`.

    A segment that starts before the block is scored rightly only if the component also scored the previous block.
    The tables of the component `following` are fetched meanwhile, since memory is slower than the arithmetic.
    """
    columns, rows, longest = len(scratch.block), len(tables.term), tables.constant.shape[1]
    at, ahead = component * tables.projections.shape[1], (following - component) * tables.projections.shape[1]
    # Each frame's own score is minus the squared length of its whitened error. The whitener is triangular.
    frame_score = splat(0.0)
    for first in range(0, columns - 1, TILE):
        used = min(first + TILE + 1, columns)
        a, b, c, d, e, f, g, h = _project(tables.projections, at, ahead, scratch.block, used)
        frame_score = frame_score - ((a * a + b * b + c * c + d * d) + (e * e + f * f + g * g + h * h))
        at += used * TILE
    store(scratch.window, LANES, frame_score)
    store(scratch.window, 3 * LANES, load(extra, extra_at))
    for first in range(0, rows, TILE):
        values = _project(tables.projections, at, ahead, scratch.block, columns)
        for i in range(TILE):
            store(scratch.window, (2 + first + i) * 2 * LANES + LANES, values[i])
        at += columns * TILE
    for row in range(2 + rows):  # put the last block's values before this block's, and keep these for the next
        past = (component * (2 + rows) + row) * LANES
        store(scratch.window, row * 2 * LANES, load(scratch.history, past))
        store(scratch.history, past, load(scratch.window, row * 2 * LANES + LANES))

    # Sum the frames' scores over each duration, and add each row's part.
    total = splat(0.0)
    for back in range(longest):
        total = total + load(scratch.window, LANES - back)
        store(scratch.scores, back * LANES, total)
    for row in range(rows):
        prefetch(tables.shift, (following * rows + row) * longest)
        prefetch(tables.gain, (following * rows + row) * longest)
        prefetch(scratch.history, (following * (2 + rows) + row) * LANES)
        span = tables.span[tables.term[row]]
        if span == 1:  # a constant span lets each case compile without the sums that it does not use
            _add_row(tables, component, row, int64(1), scratch)
        elif span == 2:
            _add_row(tables, component, row, int64(2), scratch)
        else:
            _add_row(tables, component, row, int64(MAX_TERMS), scratch)

    # Turn the Gaussian's exponent into Student's t's, if the tails are heavy. Then add the extra scores and constants.
    total = splat(0.0)
    for back in range(longest):
        total = total + load(scratch.window, 3 * LANES - back)
        fit = load(scratch.scores, back * LANES)
        if len(tables.tails):
            distance = maximum(fit * broadcast(tables.tails, 2 * back), splat(0.0))
            fit = log2(splat(1.0) + distance) * broadcast(tables.tails, 2 * back + 1)
        store(scratch.scores, back * LANES, fit + total + broadcast(tables.constant, component * longest + back))


@bare_kernel
def _score_segments(
    tables: Tables, scratch: Scratch, features: Array, segments: Array, zeros: Array, out: Array
) -> None:
    """Neighbouring segments of one component share a block, as far as they fit."""
    first = filled = int64(0)
    for n in range(len(segments)):
        component, start, length = int64(segments[n, 0]), int64(segments[n, 1]), segments[n, 2]
        load_block(features, start, start + length, scratch.block, filled)
        filled += length
        following = segments[min(n + 1, len(segments) - 1)]
        if n + 1 == len(segments) or following[0] != component or filled + following[2] > LANES:
            score_block(tables, component, int64(following[0]), scratch, zeros, int64(0))
            for own in range(n, first - 1, -1):
                out[own] = scratch.scores[segments[own, 2] - 1, filled - 1]
                filled -= segments[own, 2]
            first = n + 1


def score_segments(tables: Tables, features: Array, segments: Array) -> Array:
    """log (mixture weight x P(y | component, d)) for int32 rows of (component, first frame, d)."""
    order, (ordered, scores) = np.argsort(segments[:, 0], kind="stable"), np.empty((2, len(segments)))
    scratch = make_scratch(tables, features.shape[1])
    _score_segments(tables, scratch, features, segments[order], aligned((1, LANES)), ordered)
    scores[order] = ordered
    return scores
