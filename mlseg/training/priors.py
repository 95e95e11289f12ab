"""The averages that a component's estimates are drawn towards: its unit's, or those of its neighbours in the tree."""

from itertools import pairwise, starmap

import numpy as np

from mlseg.model.tree import IF_NO, IF_YES, Tree
from mlseg.runtime.jit import Array
from mlseg.runtime.workers import on_threads


def _runs(values: Array) -> list[slice]:
    """Of equal values."""
    return list(starmap(slice, pairwise([*np.flatnonzero(np.diff(values, prepend=-1)), len(values)])))


def unit_averages(sums: Array, counts: Array, unit: Array, strength: float, floor: Array | float) -> Array:
    """Each unit's average of its rows of `sums`, itself drawn towards the overall average."""
    runs = _runs(unit)
    sums = np.concatenate(list(on_threads(lambda rows: np.add.reduceat(sums[rows], [0]), runs)))
    counts = np.add.reduceat(counts, [rows.start for rows in runs])
    overall = (sums.sum(0) + floor) / (counts.sum(0) + 1)
    return (sums + strength * overall) / (counts + strength)


def tree_average(sums: Array, counts: Array, tree: Tree, state: Array, strength: float, of_unit: Array) -> Array:
    """For each state, the average of the other states of its unit, of which the nearest in the tree count for most.

    It starts as the unit's row of `of_unit`. At each question on the way to the state, the branch that is not taken is
    averaged in, with `strength` counts of what was known above it.
    """
    answers, rows = tree.nodes[:, [IF_YES, IF_NO]].tolist(), _runs(state)
    averages, frames = np.empty((len(rows), *sums.shape[1:])), np.add.reduceat(counts, [own.start for own in rows])

    def total(own: slice) -> Array:
        return sums[own.start] if own.stop == own.start + 1 else np.add.reduceat(sums[own], [0])[0]

    for unit, root in enumerate(tree.roots.tolist()):  # in steps so small that threads would only wait for the GIL
        links, totals, priors = [root], {}, {root: of_unit[unit]}
        for link in links:  # this grows, so that every link comes after its parent
            links += answers[link] if link >= 0 else []
        for link in reversed(links):
            if link < 0:
                totals[link] = total(rows[~link]), frames[~link].item()
            else:
                yes, no = (totals[answer] for answer in answers[link])
                totals[link] = yes[0] + no[0], yes[1] + no[1]
        for link in links:
            if link < 0:
                averages[~link] = priors[link]
                continue
            above = strength * priors[link]
            for taken, other in (answers[link], answers[link][::-1]):
                priors[taken] = (totals[other][0] + above) / (totals[other][1] + strength)
    return averages
