"""Forward-backward and Viterbi scores over any acyclic graph: a word lattice, or the trellis of a search."""

import numpy as np

from mlseg.runtime.jit import Array, kernel


@kernel
def path_scores(source: Array, target: Array, weight: Array, nodes: int, last: int, total: bool) -> tuple[Array, Array]:
    """Forward scores from node 0 and backward scores to `last`: of all paths if `total`, or else of the best.

    Arcs are in topological order.
    """
    scores = np.full((2, nodes), -np.inf)
    scores[0, 0] = scores[1, last] = 0.0
    for way in range(2):
        for step in range(len(source)):
            at = len(source) - 1 - step if way else step
            here, there = (target[at], source[at]) if way else (source[at], target[at])
            old, new = scores[way, there], scores[way, here] + weight[at]
            scores[way, there] = max(old, new)
            if total and min(old, new) > -np.inf:
                scores[way, there] += np.log1p(np.exp(-abs(old - new)))
    return scores[0], scores[1]


def arc_posteriors(source: Array, target: Array, weight: Array, last: int) -> tuple[Array, float]:
    """The probability of each arc, and the log of the sum over all paths."""
    source, target = source.astype(np.int32), target.astype(np.int32)
    forward, backward = path_scores(source, target, weight.astype(np.float64), int(target.max()) + 1, last, True)
    return np.exp(forward[source] + weight + backward[target] - forward[last]), float(forward[last])
