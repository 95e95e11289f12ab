"""The posterior of a segment's hidden trajectory, given its acoustic vectors and, in training, the tracker's formants.

The tracker is a second, noisy observation of the first A hidden dimensions, with a precision for every value.
The posterior is over u, where theta_k = mu_k + L_k u_k. Given y alone its precision is diagonal.
"""

from typing import NamedTuple

import numpy as np

from mlseg.model.parameters import Parameters
from mlseg.model.segments import frame_shapes
from mlseg.runtime.jit import Array, bare_helper, bare_kernel, int64


class Observations(NamedTuple):
    features: Array  # (T, D) float32
    anchors: Array  # (T, A) float32; A is 0 without a tracker
    precisions: Array  # (T, A) float32


class Hidden(NamedTuple):
    """The parts of a model that the posterior needs."""

    shapes: Array  # `Basis.values`
    gram: Array  # `Basis.gram`
    hidden_means: Array  # (C, K, q): mu_k
    acoustic_means: Array  # (C, K, D): m_k
    factors: Array  # (C, V, q, q): L_k
    probes: Array  # (C, V, q, D): (W L_k)' R^-1
    ratios: Array  # (C, V, q): lambda_k

    def part(self, components: slice) -> Hidden:
        return Hidden(self.shapes, self.gram, *(array[components] for array in self[2:]))


class Posterior(NamedTuple):
    """One segment's sums and posterior. N = V q."""

    acoustic: Array  # (K, D): sum_i phi_k y_i
    anchor_gram: Array  # (A, K, K): sum_i precision phi_k phi_l
    anchor_sums: Array  # (A, K): sum_i precision phi_k (anchor - mean trajectory)
    mean: Array  # (N,)
    covariance: Array  # (N, N)
    residual: Array  # (D,) work space
    evidence: Array  # (N,) work space
    pivot: Array  # (N,) work space


def hidden_tables(parameters: Parameters) -> Hidden:
    model, basis = parameters.linearised, parameters.basis
    arrays = (basis.values, basis.gram, parameters.means, model.means, model.factors, model.probes, model.ratios)
    return Hidden(*map(np.ascontiguousarray, arrays))


def make_posterior(hidden: Hidden, observations: Observations) -> Posterior:
    _, varying, size, dimension = hidden.probes.shape
    terms, anchored, n = hidden.gram.shape[1], observations.anchors.shape[1], varying * size
    shapes = ((terms, dimension), (anchored, terms, terms), (anchored, terms), n, (n, n), dimension, n, n)
    return Posterior(*map(np.zeros, shapes))


@bare_helper
def _invert(matrix: Array, pivot: Array) -> float:
    """Invert a positive definite matrix in place, by Gauss-Jordan elimination. Returns its log-determinant."""
    determinant = 1.0
    size = len(matrix)
    for k in range(size):
        determinant *= matrix[k, k]
        scale = 1.0 / matrix[k, k]
        matrix[k, k] = 1.0
        for j in range(size):
            pivot[j] = matrix[k, j] * scale
        for i in range(size):
            weight = matrix[i, k]
            matrix[i, k] = 0.0
            for j in range(size):
                matrix[i, j] -= weight * pivot[j]
        for j in range(size):
            matrix[k, j] = pivot[j]
    return np.log(determinant)


@bare_helper
def _sum_frames(hidden: Hidden, seen: Observations, c: int, start: int, length: int, out: Posterior) -> float:
    """Fill the sums in `out`. Returns minus twice the anchors' log-density about the mean trajectory."""
    terms, dimension = out.acoustic.shape
    shapes = hidden.shapes[length - 1]
    for k in range(terms):
        for j in range(dimension):
            out.acoustic[k, j] = 0.0
        for i in range(length):
            for j in range(dimension):
                out.acoustic[k, j] += shapes[k, i] * seen.features[start + i, j]
    deviance = 0.0
    for a in range(seen.anchors.shape[1]):
        for k in range(terms):
            out.anchor_sums[a, k] = 0.0
            for m in range(terms):
                out.anchor_gram[a, k, m] = 0.0
        volume = 1.0
        for i in range(length):
            precision, error = seen.precisions[start + i, a], np.float64(seen.anchors[start + i, a])
            for k in range(terms):
                error -= shapes[k, i] * hidden.hidden_means[c, k, a]
            deviance += precision * error * error
            volume *= 2 * np.pi / precision
            for k in range(terms):
                out.anchor_sums[a, k] += precision * shapes[k, i] * error
                for m in range(terms):
                    out.anchor_gram[a, k, m] += precision * shapes[k, i] * shapes[m, i]
        deviance += np.log(volume)
    return deviance


@bare_helper
def infer(hidden: Hidden, seen: Observations, c: int, start: int, length: int, out: Posterior) -> float:
    """Fill `out` for component `c` and the given frames. Returns log P(anchors | y, c)."""
    _, varying, size, dimension = hidden.probes.shape
    gram, factors, n = hidden.gram[length - 1], hidden.factors[c], varying * size
    deviance = _sum_frames(hidden, seen, c, start, length, out)
    volume = 1.0
    for k in range(varying):
        for j in range(dimension):
            out.residual[j] = out.acoustic[k, j]
        for m in range(len(gram)):
            for j in range(dimension):
                out.residual[j] -= gram[k, m] * hidden.acoustic_means[c, m, j]
        for i in range(size):
            evidence = 0.0
            for j in range(dimension):
                evidence += hidden.probes[c, k, i, j] * out.residual[j]
            row, precision = k * size + i, 1 + gram[k, k] * hidden.ratios[c, k, i]
            for j in range(n):
                out.covariance[row, j] = 0.0
            out.evidence[row], out.mean[row] = evidence, evidence / precision
            out.covariance[row, row] = precision if seen.anchors.shape[1] else 1 / precision
            deviance += evidence * evidence / precision
            volume *= precision
    if seen.anchors.shape[1] == 0:
        return 0.0

    # So far `covariance` holds the precision given y. The anchors add to it, and then it is inverted.
    for a in range(seen.anchors.shape[1]):
        for k in range(varying):
            for m in range(varying):
                for j in range(size):
                    out.pivot[m * size + j] = out.anchor_gram[a, k, m] * factors[m, a, j]
            for i in range(size):
                weight = factors[k, a, i]
                out.evidence[k * size + i] += weight * out.anchor_sums[a, k]
                for j in range(n):
                    out.covariance[k * size + i, j] += weight * out.pivot[j]
    deviance += _invert(out.covariance, out.pivot) - np.log(volume)
    for i in range(n):
        mean = 0.0
        for j in range(n):
            mean += out.covariance[i, j] * out.evidence[j]
        out.mean[i] = mean
        deviance -= mean * out.evidence[i]
    return -0.5 * deviance


@bare_kernel
def _infer_all(
    hidden: Hidden,
    seen: Observations,
    segments: Array,
    work: Posterior,
    scores: Array,
    means: Array,
    covariances: Array,
) -> None:
    for s in range(len(segments)):
        c, start, length = int64(segments[s, 0]), int64(segments[s, 1]), int64(segments[s, 2])
        scores[s] = infer(hidden, seen, c, start, length, work)
        for i in range(means.shape[1]):
            means[s, i] = work.mean[i]
            for j in range(means.shape[1]):
                covariances[s, i, j] = work.covariance[i, j]


def _infer_segments(hidden: Hidden, seen: Observations, segments: Array, keep: bool) -> tuple[Array, Array, Array]:
    work = make_posterior(hidden, seen)
    count, size = len(segments), len(work.mean) * keep
    results = np.empty(count), np.empty((count, size)), np.empty((count, size, size))
    _infer_all(hidden, seen, segments, work, *results)
    return results


def anchor_scores(hidden: Hidden, seen: Observations, segments: Array) -> Array:
    """log P(anchors | y) for int32 rows of (component, first frame, d)."""
    return _infer_segments(hidden, seen, segments, False)[0]


def hidden_trajectory(hidden: Hidden, seen: Observations, segments: Array) -> tuple[Array, Array]:
    """The posterior mean and variance of x, each (frames, q), along rows of (component, first frame, d)."""
    _, means, covariances = _infer_segments(hidden, seen, segments, True)
    components, _, lengths = segments.T
    _, varying, size, _ = hidden.factors.shape
    segment, shapes = frame_shapes(hidden.shapes, lengths)
    factors = hidden.factors[components]
    terms = hidden.hidden_means[components]
    terms[:, :varying] += (factors @ means.reshape(len(segments), varying, size, 1))[..., 0]
    blocks = covariances.reshape(len(segments), varying, size, varying, size)
    spread = np.einsum("skai,skilj,slaj->skla", factors, blocks, factors, optimize=True)
    random = shapes[:, :varying]
    return np.einsum("tk,tka->ta", shapes, terms[segment]), np.einsum("tk,tl,tkla->ta", random, random, spread[segment])
