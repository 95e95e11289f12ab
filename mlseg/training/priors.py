"""The averages that a component's estimates are drawn towards: its unit's, or those of its neighbours in the tree."""

import numpy as np

from mlseg.model.tree import IF_NO, IF_YES, Tree
from mlseg.runtime.jit import Array


def unit_averages(sums: Array, counts: Array, unit: Array, strength: float, floor: Array | float) -> Array:
    """Each unit's average of its rows of `sums`, itself drawn towards the overall average."""
    first = np.flatnonzero(np.diff(unit, prepend=-1))
    sums, counts = np.add.reduceat(sums, first), np.add.reduceat(counts, first)
    overall = (sums.sum(0) + floor) / (counts.sum(0) + 1)
    return (sums + strength * overall) / (counts + strength)


def tree_average(sums: Array, counts: Array, tree: Tree, state: Array, strength: float, of_unit: Array) -> Array:
    """For each state, the average of the other states of its unit, of which the nearest in the tree count for most.

    It starts as the unit's row of `of_unit`. At each question on the way to the state, the branch that is not taken is
    averaged in, with `strength` counts of what was known above it.
    """
    first = np.searchsorted(state, np.arange(len(tree.unit_of_state)))
    answers, averages = tree.nodes[:, [IF_YES, IF_NO]].tolist(), of_unit[tree.unit_of_state]
    leaves = np.add.reduceat(sums, first), np.add.reduceat(counts, first)
    for root, at in zip(tree.roots.tolist(), np.searchsorted(tree.unit_of_state, range(len(tree.roots))), strict=True):
        links, totals, priors = [root], {}, {root: averages[at].copy()}
        for link in links:  # this grows, so that every link comes after its parent
            links += answers[link] if link >= 0 else []
        for link in reversed(links):
            if link < 0:
                totals[link] = leaves[0][~link], leaves[1][~link]
            else:
                yes, no = (totals[answer] for answer in answers[link])
                totals[link] = yes[0] + no[0], yes[1] + no[1]
        for link in links:
            if link < 0:
                averages[~link] = priors[link]
                continue
            for taken, other in (answers[link], answers[link][::-1]):
                priors[taken] = (totals[other][0] + strength * priors[link]) / (totals[other][1] + strength)
    return averages
