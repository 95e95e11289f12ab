"""The E-step's sums, from weighted segments.

A frame's regressor is w_i = [phi_k(i, d) for every k; phi_k(i, d) u_k for k < V], where theta_k = mu_k + L_k u_k.
Both the hidden trajectory and the acoustic mean are linear in it.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlseg.model.posterior import Hidden, Observations, Posterior, infer, make_posterior
from mlseg.runtime.jit import Array, bare_helper, bare_kernel, int64
from mlseg.runtime.workers import on_threads, row_blocks


class Statistics(NamedTuple):
    """Expected sums for each of C components and S states. U = K + V q."""

    ww: Array  # (C, U, U)
    wy: Array  # (C, U, D)
    yy: Array  # (C, D, D)
    u: Array  # (C, V, q) over segments long enough to have the term
    uu: Array  # (C, V, q, q)
    anchor_gram: Array  # (C, A, K, K): precision phi_k phi_l
    anchor_error: Array  # (C, A, K): precision phi_k (anchor - x)
    durations: Array  # (C, max duration)
    transitions: Array  # (S, JUMPS)

    def add(self, other: Statistics) -> None:
        for own, more in zip(self, other, strict=True):
            own += more


class Evidence(NamedTuple):
    """Weighted segments, and what was observed in them. It grows with the speech, and not with the model."""

    seen: Observations
    segments: Array  # int32 rows of (component, first frame, d)
    weights: Array
    transitions: Array  # (S, JUMPS) counts


@bare_helper
def _add_segment(sums: Statistics, hidden: Hidden, post: Posterior, c: int, length: int, weight: float) -> None:
    _, varying, size, dimension = hidden.probes.shape
    gram, ww, wy = hidden.gram[length - 1], sums.ww[c], sums.wy[c]
    terms = len(gram)
    sums.durations[c, length - 1] += weight
    for k in range(terms):
        for m in range(terms):
            ww[k, m] += weight * gram[k, m]
        for j in range(dimension):
            wy[k, j] += weight * post.acoustic[k, j]
    for k in range(varying):
        if gram[k, k] == 0:
            continue
        for i in range(size):
            row = k * size + i
            mean = weight * post.mean[row]
            sums.u[c, k, i] += mean
            for j in range(dimension):
                wy[terms + row, j] += mean * post.acoustic[k, j]
            for m in range(terms):
                ww[m, terms + row] += mean * gram[k, m]
                ww[terms + row, m] += mean * gram[k, m]
            for j in range(size):  # the random terms are orthogonal, so products between two of them sum to zero
                product = weight * post.covariance[row, k * size + j] + mean * post.mean[k * size + j]
                sums.uu[c, k, i, j] += product
                ww[terms + row, terms + k * size + j] += gram[k, k] * product
    for a in range(len(post.anchor_sums)):
        for k in range(terms):
            sums.anchor_error[c, a, k] += weight * post.anchor_sums[a, k]
            for m in range(terms):
                sums.anchor_gram[c, a, k, m] += weight * post.anchor_gram[a, k, m]
        for m in range(varying):
            deviation = 0.0
            for j in range(size):
                deviation += hidden.factors[c, m, a, j] * post.mean[m * size + j]
            for k in range(terms):
                sums.anchor_error[c, a, k] -= weight * post.anchor_gram[a, k, m] * deviation


@bare_kernel
def _accumulate(
    sums: Statistics, hidden: Hidden, seen: Observations, segments: Array, weights: Array, post: Posterior
) -> None:
    for s in range(len(segments)):
        c, start, length = int64(segments[s, 0]), int64(segments[s, 1]), int64(segments[s, 2])
        infer(hidden, seen, c, start, length, post)
        _add_segment(sums, hidden, post, c, length, weights[s])


def _zeros(hidden: Hidden, anchored: int, transitions: tuple[int, ...], squares: bool) -> Statistics:
    count, varying, size, dimension = hidden.probes.shape
    longest, terms, _ = hidden.gram.shape
    width = terms + varying * size
    return Statistics(
        ww=np.zeros((count, width, width)),
        wy=np.zeros((count, width, dimension)),
        yy=np.zeros((count, dimension, dimension if squares else 0)),
        u=np.zeros((count, varying, size)),
        uu=np.zeros((count, varying, size, size)),
        anchor_gram=np.zeros((count, anchored, terms, terms)),
        anchor_error=np.zeros((count, anchored, terms)),
        durations=np.zeros((count, longest)),
        transitions=np.zeros(transitions),
    )


def _add_squares(yy: Array, features: Array, segments: Array, weights: Array) -> None:
    """The sum of y y' needs no posterior, so it is one matrix product for each component. The segments are sorted."""
    components, starts, lengths = segments.T
    offsets = np.concatenate([[0], lengths.cumsum()])
    frames = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
    scaled = features.take(frames, axis=0).astype(float)
    if (weights != 1).any():
        scaled *= np.repeat(np.sqrt(weights), lengths)[:, None]
    bounds = offsets[np.searchsorted(components, np.arange(len(yy) + 1))].tolist()
    for total, (first, end) in zip(yy, pairwise(bounds), strict=True):
        if end > first:
            total += scaled[first:end].T @ scaled[first:end]


def accumulate(hidden: Hidden, evidence: Evidence, sums: Statistics | None = None, squares: bool = True) -> Statistics:
    """`sums` with the evidence added in place, or new sums. Without `squares`, `yy` is left empty.

    Threads take different components, so they share one set of sums, and the result does not depend on their number.
    """
    seen, anchored = evidence.seen, evidence.seen.anchors.shape[1]
    total = sums or _zeros(hidden, anchored, evidence.transitions.shape, squares)
    order = np.argsort(evidence.segments[:, 0], kind="stable")
    components = evidence.segments[order, 0]

    def add(block: slice) -> None:
        rows, own = order[slice(*np.searchsorted(components, [block.start, block.stop]))], hidden.part(block)
        segments, weights, part = evidence.segments[rows], evidence.weights[rows], _zeros(own, anchored, (0,), False)
        segments[:, 0] -= block.start
        _accumulate(part, own, seen, segments, weights, make_posterior(own, seen))
        for name in set(Statistics._fields) - {"yy", "transitions"}:
            getattr(total, name)[block] += getattr(part, name)
        if squares:
            _add_squares(total.yy[block], seen.features, segments, weights)

    list(on_threads(add, row_blocks(len(total.ww))))
    total.transitions[:] += evidence.transitions
    return total
