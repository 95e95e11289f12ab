"""A Viterbi search of a transcript with no beam, which between any two words may pause, pass a filler or skip words.

A *filler* is any sound that is not in the transcript. Time advances in steps, and a path has one cell in each.
"""

from typing import NamedTuple

import numpy as np

from mlseg.alignment.script import Script
from mlseg.runtime.jit import Array, bare_kernel, float32, int64

PAUSE, FILLER = -1, -2  # what a step belongs to, if not to a word
STEPS_AT_ONCE = 4096

_CELLS_AT_ONCE = 1 << 25

# Three cells come before each word, and after the last. The others are the states of the words.
_FILLING, _SKIP, _JUNCTION = range(3)
_BETWEEN = 3
_BY_PAUSE, _BY_FILLER, _BY_WORD, _BY_SKIP = range(4)  # how a junction was reached


class Costs(NamedTuple):
    """In units of tempered log-likelihood. The defaults suit a model that fits the speech poorly; see `matching`."""

    staying: float = 1.5  # of another step in one state
    hurrying: float = 0.5  # of passing over a state
    filler: float = 0.2  # the gain of a step of speech in a filler; the best of wrong texts gains about as much
    edge: float = 3.5  # of each end of a filler, or of a run of skipped words
    in_phrase: float = 7.0  # more for that, where the text has no break
    in_sound: float = 8.0  # and where the sound has no pause
    dropping: float = 25.0  # of a run of skipped words
    skipping: float = 0.1  # of each of its words
    word_floor: float = 3.5  # the most that a step of a word costs, so that one odd sound cannot condemn it
    pause_floor: float = 2.5  # the same for a step of a pause


@bare_kernel
def _forward(
    scores: Array, columns: Array, junctions: Array, edges: Array, costs: Array, values: Array, ways: Array
) -> None:
    """Take `values[0]` through some steps, and note in `ways` how each cell was reached.

    The last three columns of `scores` have the scores of a pause and of a filler, and the cost of an edge.
    """
    staying, hurrying, dropping, skipping = costs[0], costs[1], costs[2], costs[3]
    old, new = values[0], values[1]
    for step in range(len(scores)):
        row, way = scores[step], ways[step]
        for cell in range(len(columns) - 2):
            stay, move, hurry = old[cell + 2] - staying, old[cell + 1], old[cell] - hurrying
            onward = move if move >= hurry else hurry
            way[cell + 2] = 0 if stay >= onward else 1 if move >= hurry else 2
            new[cell + 2] = stay if stay >= onward else onward
        for cell in range(len(columns)):
            new[cell] += row[columns[cell]]
        pause, filler, edge = row[-3], row[-2], row[-1]
        skipped = opened = float32(-np.inf)
        for word in range(len(junctions)):
            at, toll = junctions[word], edges[word] + edge
            way[at - 2], way[at - 1] = old[at] - toll > old[at - 2], opened > skipped
            new[at - 2] = max(old[at] - toll, old[at - 2]) + filler
            skipped = max(opened, skipped) - skipping
            best, came = old[at] + pause, _BY_PAUSE
            if new[at - 2] - toll > best:
                best, came = new[at - 2] - toll, _BY_FILLER
            if word and new[at - 3] > best:
                best, came = new[at - 3], _BY_WORD
            if skipped - toll > best:
                best, came = skipped - toll, _BY_SKIP
            new[at], new[at - 1], way[at], opened = best, -np.inf, came, best - toll - dropping
        old, new = new, old
    for cell in range(len(columns)):
        values[0, cell] = old[cell]


@bare_kernel
def _trace(ways: Array, word_of: Array, junctions: Array, cell: int, cells: Array) -> int:
    """Fill `cells` with each step's, back from the last; a pause has its junction. Returns the cell before them."""
    step = len(cells) - 1
    while step >= 0:
        way, word = int64(ways[step, cell]), word_of[cell]
        place = cell - junctions[word] + _JUNCTION
        if place == _SKIP:
            cell = junctions[word - 1] - 1 + way
        elif place == _JUNCTION and way != _BY_PAUSE:
            cell -= 2 if way == _BY_FILLER else 3 if way == _BY_WORD else 1
        else:
            cells[step] = cell
            step -= 1
            cell += 2 * way if place == _FILLING else -way
    return cell


class StepScores(NamedTuple):
    """What the search needs to know of each step."""

    vectors: Array  # (steps, D + 2)
    weights: Array  # (variants, kinds of cell, D + 2): a cell's score is the best of its products with the vector
    varied: int  # the kinds from this one on have more than one state
    ceiling: Array  # the most that a cell may score
    pause: Array
    filler: Array
    edge: Array

    def rows(self, part: slice, costs: Costs) -> Array:
        """The scores as `_forward` takes them. The first kind of cell is that of a word with no pronunciation."""
        vectors = self.vectors[part]
        scores = np.empty((len(vectors), self.weights.shape[1] + 3), np.float32)
        np.matmul(vectors, self.weights[0].T, out=scores[:, :-3])
        for weights in self.weights[1:, self.varied :]:
            np.maximum(scores[:, self.varied : -3], vectors @ weights.T, out=scores[:, self.varied : -3])
        scores[:, 0], scores[:, -3:] = np.where(self.pause[part] < 0, self.filler[part] + costs.staying, 0), 0
        np.maximum(scores, -costs.word_floor, out=scores)
        limited = np.flatnonzero(self.ceiling[part] < np.inf)
        scores[limited] = np.minimum(scores[limited], self.ceiling[part][limited, None])
        scores[:, -3], scores[:, -2], scores[:, -1] = self.pause[part], self.filler[part], self.edge[part]
        return scores


def best_match(
    scores: StepScores, kinds: Array, script: Script, costs: Costs, starts: Array | None = None
) -> tuple[Array, Array]:
    """Each step's owner, and its place among the script's cells if it is in a word. `kinds` has each of those cells'.

    With `starts`, the cost of starting before each word, the path may start anywhere and end anywhere. To bound the
    memory, a large search keeps only the values at the start of each chunk of steps, and does the chunk again.
    """
    order = np.arange(script.words + 1)
    junctions = script.first + _BETWEEN * order + _JUNCTION
    word_of = order.repeat(np.append(np.diff(script.first), 0) + _BETWEEN)
    place = np.arange(len(word_of)) - junctions[word_of] + _JUNCTION
    columns = np.zeros(len(word_of), np.uint32)
    columns[place > _JUNCTION] = kinds
    edges = (costs.edge + costs.in_phrase * ~script.breaks).astype(np.float32)
    moves = np.array([costs.staying, costs.hurrying, costs.dropping, costs.skipping], np.float32)
    values = np.full((2, len(columns)), -np.inf, np.float32)
    if starts is None:
        values[0, junctions] = -(costs.dropping + edges[0] + edges + costs.skipping * order) * (order > 0)
    else:
        values[0, junctions] = values[0, junctions - _JUNCTION] = -starts
    steps = len(scores.pause)
    size = min(steps, STEPS_AT_ONCE, max(1, _CELLS_AT_ONCE // len(columns)))
    chunks, saved = [slice(at, at + size) for at in range(0, steps, size)], []
    ways, cells = np.empty((size, len(columns)), np.uint8), np.empty(steps, np.int64)
    for chunk in chunks:
        saved.append(values[0].copy())
        _forward(scores.rows(chunk, costs), columns, junctions, edges, moves, values, ways)
    cell = int(junctions[-1] if starts is None else values[0].argmax())
    for chunk in reversed(chunks):
        values[0] = saved.pop()
        if chunk is not chunks[-1]:
            _forward(scores.rows(chunk, costs), columns, junctions, edges, moves, values, ways)
        cell = _trace(ways, word_of, junctions, cell, cells[chunk])
    owner = np.where(place[cells] == _FILLING, FILLER, np.where(place[cells] == _JUNCTION, PAUSE, word_of[cells]))
    return owner, np.where(owner >= 0, cells - _BETWEEN * (owner + 1), -1)
