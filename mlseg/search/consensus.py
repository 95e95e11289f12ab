"""Word confidences and minimum-risk decoding, from the posteriors of arcs that overlap in time."""

from typing import NamedTuple

import numpy as np

from mlseg.model.weights import Weights
from mlseg.runtime.jit import Array, kernel
from mlseg.search.lattice import END, START, WORD, arc_scores, best_paths, integers, posteriors


class Word(NamedTuple):
    word: int
    start: int  # frames
    end: int
    confidence: float


@kernel
def _overlaps(order: Array, group: Array, start: Array, end: Array, density: Array) -> Array:
    """For each arc, the sum over the arcs of its group of density x frames shared. `order` is by group, then start."""
    totals = np.zeros(len(order))
    for i in range(len(order)):
        a = order[i]
        for j in range(i, len(order)):
            b = order[j]
            if group[b] != group[a] or start[b] >= end[a]:
                break
            shared = min(end[a], end[b]) - start[b]
            totals[a] += shared * density[b]
            if b != a:
                totals[b] += shared * density[a]
    return totals


def _agreement(lattice: Array, weights: Weights) -> tuple[Array, Array]:
    """For each arc, how much of its own word, and how much of any word, is expected within its frames."""
    start, end, word = integers(lattice, START, END, WORD)
    probability = posteriors(lattice, arc_scores(lattice, weights) * weights.sharpness / weights.lm)[0]
    density = probability * (word > 0) / (end - start)
    steps = np.bincount(start, density, end.max() + 1) - np.bincount(end, density)
    running = np.concatenate([[0], steps.cumsum().cumsum()])
    return _overlaps(np.lexsort((start, word)), word, start, end, density), running[end] - running[start]


def decide(lattice: Array, weights: Weights, minimum_risk: bool = True) -> list[Word]:
    """The words with the fewest expected errors, or else those of the best path."""
    same, anything = _agreement(lattice, weights)
    start, end, word = integers(lattice, START, END, WORD)
    scores = arc_scores(lattice, weights)
    if minimum_risk:  # a word is an insertion, less one error for each word it covers, less one more if they match
        scores = (same + anything - 1) * (word > 0) + 1e-4 * scores / weights.lm
    path = [arc for arc in next(best_paths(lattice, scores))[0] if word[arc]]
    confidences = calibrated(same[path], weights)
    return [
        Word(int(word[arc]), int(start[arc]), int(end[arc]), float(c)) for arc, c in zip(path, confidences, strict=True)
    ]


def log_odds(posterior: Array) -> Array:
    """Softened at both ends, since a lattice is pruned and so cannot tell 0.999 from 1."""
    posterior = posterior.clip(0, 1)
    return np.log((posterior + 0.01) / (1.01 - posterior))


def calibrated(posterior: Array, weights: Weights) -> Array:
    return 1 / (1 + np.exp(-weights.confidence_slope * log_odds(posterior) - weights.confidence_shift))
