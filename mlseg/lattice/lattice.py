"""Word lattices. A lattice is a float32 matrix with a row for each arc, in topological order.

Paths run from node 0 to the highest node. The score columns are unweighted natural log-probabilities. The graph
pushes the LM's scores towards the start, so that column is right for a whole path, not for each word.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from mlseg.graph.acceptor import Backoff
from mlseg.lattice.forward_backward import arc_posteriors, path_scores
from mlseg.model.weights import Weights
from mlseg.runtime.jit import Array

SOURCE, TARGET, START, END, WORD, TRAJECTORY, DURATION, NETWORK, LM, LEXICAL = range(10)  # word 0 is silence
COLUMNS = 10
ROUNDING = 1e-6  # more than two sums of one path's scores can differ by


def integers(lattice: Array, *columns: int) -> list[Array]:
    return [lattice[:, column].astype(np.int32) for column in columns]


def arc_scores(lattice: Array, weights: Weights) -> Array:
    scales = np.array([weights.trajectory, weights.duration, weights.network, weights.lm, weights.lm])
    return lattice[:, TRAJECTORY:] @ scales - weights.lm * weights.word_penalty * (lattice[:, WORD] > 0)


def posteriors(lattice: Array, scores: Array) -> tuple[Array, float]:
    source, target = integers(lattice, SOURCE, TARGET)
    return arc_posteriors(source, target, scores, int(target.max()))


def pruned(lattice: Array, weights: Weights, beam: float) -> Array:
    """The arcs of whole paths within `beam` of the best, in units of LM log-probability."""
    source, target = integers(lattice, SOURCE, TARGET)
    scores, last = arc_scores(lattice, weights) / weights.lm, int(target.max())
    behind, ahead = path_scores(source, target, scores, last + 1, last, False)
    return renumbered(lattice[behind[source] + scores + ahead[target] >= ahead[0] - beam - ROUNDING])


def renumbered(arcs: Array) -> Array:
    """A copy, with its nodes numbered from 0 in order of time."""
    arcs, keys = arcs.copy(), arcs[:, [START, END]].astype(np.int64) << 32 | arcs[:, [SOURCE, TARGET]].astype(np.int64)
    arcs[:, [SOURCE, TARGET]] = np.unique(keys, return_inverse=True)[1]
    return arcs


def _leaving(lattice: Array) -> dict[int, list[int]]:
    arcs = defaultdict(list)
    for arc, node in enumerate(lattice[:, SOURCE].astype(int).tolist()):
        arcs[node].append(arc)
    return arcs


def best_paths(lattice: Array, scores: Array) -> Iterator[tuple[list[int], float]]:
    """The best path for each distinct word sequence, best first: its arcs and its score."""
    source, target, word = integers(lattice, SOURCE, TARGET, WORD)
    last = int(target.max())
    ahead = path_scores(source, target, scores, last + 1, last, False)[1]
    loss = (ahead[source] - scores - ahead[target]).clip(0).round(6).tolist()
    leaving, targets, words = _leaving(lattice), target.tolist(), word.tolist()
    # A* search, with the exact score to the end. An entry is (loss, -step, node, the number of its word sequence).
    prefixes: dict[tuple[int, int], int] = {}
    steps: list[tuple[int, int]] = []  # the step before, and the arc
    seen, queue = set(), [(0.0, 1, 0, 0)]  # of equal paths the newest goes first, so that ties do not flood the queue
    while queue:
        lost, step, node, prefix = heapq.heappop(queue)
        if (node, prefix) in seen:
            continue
        seen.add((node, prefix))
        if node == last:
            path, at = [], -step
            while at >= 0:
                at, arc = steps[at]
                path.append(arc)
            yield path[::-1], float(ahead[0] - lost)
        for arc in leaving[node]:
            longer = prefixes.setdefault((prefix, words[arc]), len(prefixes) + 1) if words[arc] else prefix
            heapq.heappush(queue, (lost + loss[arc], -len(steps), targets[arc], longer))
            steps.append((-step, arc))


def oracle_path(lattice: Array, reference: Sequence[int]) -> list[int]:
    """The arcs of a path with the fewest word errors. A reference word that the lattice cannot have is negative."""
    source, target, word = integers(lattice, SOURCE, TARGET, WORD)
    wanted, ramp = np.array(reference, int), np.arange(len(reference) + 1, dtype=np.int32)
    # errors[node, n] is the least edit distance between a path to that node and the first n reference words.
    errors = np.full((target.max() + 1, len(ramp)), 1 << 30, np.int32)
    errors[0] = ramp

    def through(arc: int) -> Array:
        """Errors after this arc, before any further deletions."""
        before = errors[source[arc]]
        if word[arc] == 0:
            return before
        return np.minimum(before + 1, np.append(1 << 30, before[:-1] + (wanted != word[arc])))

    for arc in range(len(lattice)):
        errors[target[arc]] = np.minimum(errors[target[arc]], np.minimum.accumulate(through(arc) - ramp) + ramp)
    path, node, position = [], int(target.max()), len(reference)
    while node:
        arrivals = (
            arc for arc in np.flatnonzero(target == node).tolist() if through(arc)[position] == errors[node, position]
        )
        if (found := next(arrivals, None)) is None:
            position -= 1
            continue
        path.append(int(found))
        if word[found] and errors[source[found], position] + 1 != errors[node, position]:
            position -= 1
        node = source[found]
    return path[::-1]


def rescored(lattice: Array, scorer: Backoff) -> Array:
    """The same paths with another language model's scores. A node is split for each history that reaches it."""
    source, target, word = (column.tolist() for column in integers(lattice, SOURCE, TARGET, WORD))
    last, rows, count = max(target), [], 1
    copies: dict[int, dict[int, int]] = defaultdict(dict, {0: {0: 0}})
    advance = cache(scorer.advance)
    for arc in range(len(lattice)):
        for history, node in copies[source[arc]].items():
            score, after = advance(history, word[arc]) if word[arc] else (0.0, history)
            if target[arc] == last:
                rows.append((arc, node, -1, score + scorer.finish(after)))
                continue
            if after not in copies[target[arc]]:
                copies[target[arc]][after], count = count, count + 1
            rows.append((arc, node, copies[target[arc]][after], score))
    arcs, sources, targets, scores = np.array(rows).T
    result = lattice[arcs.astype(int)]
    result[:, SOURCE], result[:, TARGET], result[:, LM] = sources, np.where(targets < 0, count, targets), scores
    return result


def kaldi_text(key: str, lattice: Array, weights: Weights) -> str:
    """A compact lattice in Kaldi's text form, already weighted: its best path is ours at Kaldi's default scales."""
    total = arc_scores(lattice, weights) / weights.lm
    graph = lattice[:, LM].astype(float) + lattice[:, LEXICAL] - weights.word_penalty * (lattice[:, WORD] > 0)
    source, target, word = integers(lattice, SOURCE, TARGET, WORD)
    lines = [
        f"{source[arc]} {target[arc]} {word[arc]} {-graph[arc]:.5f},{graph[arc] - total[arc]:.5f},"
        for arc in np.argsort(source, kind="stable")
    ]
    return "\n".join([f"{key} ", *lines, f"{target.max()} 0,0,", ""])
