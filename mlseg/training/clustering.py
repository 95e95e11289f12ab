"""Tying triphone states with a decision tree whose questions come from the data, so that any language's phones work."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlseg.corpus.corpus import Item
from mlseg.model.alignment import FRAMES, contexts_of, read_alignments
from mlseg.model.frontend import Frontend
from mlseg.model.parameters import whiteners
from mlseg.model.tree import FIRST_SPEECH_PHONE, LEFT, PLACE, PLACES, RIGHT, Tree
from mlseg.runtime.jit import Array

MIN_LEAF_FRAMES = 60
_MIN_GAIN = 2.0  # a split's least gain in log-likelihood, for each dimension
_PRIOR_FRAMES = 200.0  # the weight of the pooled covariance in each unit's own
_COUNT, _SUM = 0, slice(1, None)  # the columns of `ContextSums.sums`


class ContextSums(NamedTuple):
    contexts: Array  # (N, 4) distinct rows of unit, left phone, right phone and place, sorted
    sums: Array  # (N, 1 + D): frames, then the sum of their vectors
    squares: Array  # (units, D, D)


def group_sums(values: Array, groups: Array, count: int) -> Array:
    """(count, D): the sum of the rows of `values` in each group."""
    order = np.argsort(groups, kind="stable")
    first = np.flatnonzero(np.diff(groups[order], prepend=-1))
    sums = np.zeros((count, values.shape[1]))
    sums[groups[order[first]]] = np.add.reduceat(values[order], first, dtype=float)
    return sums


def merge_contexts(parts: Sequence[ContextSums]) -> ContextSums:
    contexts, sums = np.concatenate([part.contexts for part in parts]), np.concatenate([part.sums for part in parts])
    keys = np.ravel_multi_index(tuple(contexts.T), tuple(contexts.max(0) + 1))
    _, distinct, group = np.unique(keys, return_index=True, return_inverse=True)
    return ContextSums(
        contexts[distinct], group_sums(sums, group, len(distinct)), np.sum([p.squares for p in parts], 0)
    )


def sum_contexts(frontend: Frontend, tree: Tree, items: Sequence[Item]) -> ContextSums:
    alignments = read_alignments(items)
    contexts = np.concatenate([contexts_of(alignment, tree) for alignment in alignments])
    contexts = contexts.repeat(np.concatenate([alignment[:, FRAMES] for alignment in alignments]), axis=0)
    features = frontend.features(*items)
    order = np.argsort(contexts[:, 0], kind="stable")
    by_unit = np.split(features[order], np.searchsorted(contexts[order, 0], np.arange(1, len(tree.roots))))
    squares = np.stack([own.T @ own for own in by_unit]).astype(float)
    return merge_contexts([ContextSums(contexts, np.pad(features, ((0, 0), (1, 0)), constant_values=1), squares)])


def _merges(points: Array) -> list[Array]:
    """Every cluster that Ward's method forms from the points, as a mask, from the first merge to the last."""
    from scipy.cluster.hierarchy import linkage  # here, since it is slow to import and most stages build no tree

    masks = list(np.eye(len(points), dtype=bool))
    for first, second in linkage(points, "ward")[:, :2].astype(int) if len(points) > 1 else ():
        masks.append(masks[first] | masks[second])
    return masks[len(points) :]


class _Whitened(NamedTuple):
    sums: Array  # as in ContextSums, in a space where the covariance of the context's unit is the identity
    unit_means: Array  # (units, D), in a space where the covariance pooled over all units is the identity


def _whiten(stats: ContextSums) -> _Whitened:
    unit = stats.contexts[:, 0]
    totals = group_sums(stats.sums, unit, len(stats.squares))
    frames, means = totals[:, _COUNT, None, None], totals[:, _SUM] / np.maximum(totals[:, _COUNT, None], 1)
    scatter = stats.squares - frames * means[:, :, None] * means[:, None]
    pooled = scatter.sum(0) / frames.sum() + 1e-3 * np.eye(means.shape[1])
    sums = stats.sums.copy()
    bounds = np.searchsorted(unit, np.arange(len(totals) + 1))
    for index, whitener in enumerate(whiteners((scatter + _PRIOR_FRAMES * pooled) / (frames + _PRIOR_FRAMES))):
        own = sums[bounds[index] : bounds[index + 1]]
        own[:, _SUM] = own[:, _SUM] @ whitener.T
    return _Whitened(sums, means @ whiteners(pooled[None])[0].T)


def _phone_points(tree: Tree, unit_means: Array) -> list[Array]:
    """Each phone as its start, its middle and its end, and as all three."""
    first, last = tree.first_unit[:-1], tree.first_unit[1:] - 1
    views = [unit_means[units] for units in (first, (first + last) // 2, last)]
    return [*views, np.hstack(views)]


def broad_classes(stats: ContextSums, tree: Tree, count: int) -> Array:
    """A class for each phone: 0 for silence and noise, then up to `count` groups of similar phones."""
    points = _phone_points(tree, _whiten(stats).unit_means)[-1][FIRST_SPEECH_PHONE:]
    classes = np.arange(len(points))
    for mask in _merges(points)[: max(0, len(points) - count)]:
        classes[mask] = classes[mask].min()
    return np.concatenate([[0] * FIRST_SPEECH_PHONE, 1 + np.unique(classes, return_inverse=True)[1]])


def _questions(tree: Tree, unit_means: Array) -> tuple[Array, list[Array]]:
    """The questions, as sets of phones and then of places in the word; and the ones that apply to each subject."""
    width, phones = tree.questions.shape[1], len(tree.first_unit) - 1
    clusters = [mask for points in _phone_points(tree, unit_means) for mask in _merges(points)[:-1]]
    sets = np.pad(np.unique(np.vstack([np.eye(phones, dtype=bool), *clusters]), axis=0), ((0, 0), (0, width - phones)))
    # Each way to divide the places in two is a number whose bits mark one side; the last place is on the other.
    places = (np.arange(1, 2 ** (PLACES - 1))[:, None] >> np.arange(width).clip(max=PLACES)) & 1 > 0
    about_phones = np.arange(len(sets))
    return np.vstack([sets, places]), [about_phones, about_phones, len(sets) + np.arange(len(places))]


@dataclass
class _Node:
    rows: Array
    subject: int = -1
    question: int = -1
    children: tuple[_Node, ...] = ()


def _best_split(node: _Node, contexts: Array, sums: Array, questions: Array, askable: list[Array]) -> float:
    """Set the node's question. Returns its gain in log-likelihood when both sides share one covariance."""
    best, own = 0.0, sums[node.rows]
    total = own.sum(0)
    for subject in (LEFT, RIGHT, PLACE):
        yes = questions[askable[subject]] @ group_sums(own, contexts[node.rows, 1 + subject], questions.shape[1])
        no = total - yes
        allowed = np.flatnonzero(np.minimum(yes[:, _COUNT], no[:, _COUNT]) >= MIN_LEAF_FRAMES)
        if len(allowed):
            yes, no = yes[allowed], no[allowed]
            apart = ((yes[:, _SUM] / yes[:, _COUNT, None] - no[:, _SUM] / no[:, _COUNT, None]) ** 2).sum(1)
            gains = 0.5 * apart * yes[:, _COUNT] * no[:, _COUNT] / total[_COUNT]
            if gains.max() > best:
                best, node.subject, node.question = gains.max(), subject, askable[subject][allowed[gains.argmax()]]
    return best


def grow_tree(stats: ContextSums, monophones: Tree, leaves: int) -> Tree:
    """Split the leaf with most to gain, until there are `leaves` or no split is worth its parameters."""
    sums, unit_means = _whiten(stats)
    questions, askable = _questions(monophones, unit_means)
    bounds = np.searchsorted(stats.contexts[:, 0], np.arange(len(monophones.roots) + 1))
    roots = [_Node(np.arange(bounds[unit], bounds[unit + 1])) for unit in range(len(monophones.roots))]
    queue: list[tuple[float, int, _Node]] = []

    def offer(node: _Node) -> None:
        gain = _best_split(node, stats.contexts, sums, questions, askable) if len(node.rows) > 1 else 0.0
        if gain > _MIN_GAIN * sums.shape[1]:
            heapq.heappush(queue, (-gain, node.rows[0], node))

    for root in roots[monophones.first_unit[FIRST_SPEECH_PHONE] :]:
        offer(root)
    for _ in range(leaves - len(roots)):
        if not queue:
            break
        node = heapq.heappop(queue)[2]
        answers = questions[node.question, stats.contexts[node.rows, 1 + node.subject]]
        node.children = _Node(node.rows[answers]), _Node(node.rows[~answers])
        for child in node.children:
            offer(child)

    nodes: list[list[int]] = []
    units: list[int] = []

    def link(node: _Node, unit: int) -> int:
        if not node.children:
            units.append(unit)
            return -len(units)
        nodes.append([node.subject, node.question, *[link(child, unit) for child in node.children]])
        return len(nodes) - 1

    links = np.array([link(root, unit) for unit, root in enumerate(roots)], np.int32)
    return Tree(
        monophones.first_unit, links, np.array(nodes, np.int32).reshape(-1, 4), questions, np.array(units, np.int32)
    )
