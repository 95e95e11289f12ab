"""A model compiled for scoring. Every kind of model gives the same tables, so search never sees a model type.

With e_i = y_i - m_0, n_k = sum_i phi_k^2 and the trajectory integrated out (paper, section 4.3):

    log P(y | d) = sum_i log N(e_i; 0, R)
                 + sum_{k>0} m_k' R^-1 sum_i phi_k e_i  -  sum_{k,l>0} (sum_i phi_k phi_l) m_k' R^-1 m_l / 2
                 + sum_{k<V} sum_j [ h_kj^2 / (1 + n_k lambda_kj) - log(1 + n_k lambda_kj) ] / 2
    h_k          = (R^-1 W L_k)' sum_i phi_k (e_i - sum_{l>0} phi_l m_l)

Each sum over i is a weighted sum of one linear projection of the frames, called a *row*.
"""

from typing import NamedTuple

import numpy as np

from mlseg.model.parameters import Linearised, Parameters, diagonalise, whiteners
from mlseg.model.weights import Weights
from mlseg.runtime.jit import Array
from mlseg.runtime.lanes import LANES
from mlseg.runtime.workers import in_blocks

TILE = 8  # projections computed at once
_DIRECTIONS = 3  # how many of each term's widest directions search keeps; see docs/model.md
_LOOK_AHEAD_WEIGHT = 0.5  # at full weight, its mistakes would prune good paths


class Tables(NamedTuple):
    first_component: Array  # (S + 1,)
    projections: Array  # (C, ...) tiles of [1, y] weights, as (column, TILE): the whitener's, then the rows'
    term: Array  # (rows,) the basis function that weights each row; the first K - 1 rows are linear, the rest squared
    shift: Array  # (C, rows, max duration) added to a row's sum
    gain: Array  # (C, rows, max duration) multiplies its square
    constant: Array  # (C, max duration)
    tails: Array  # (max duration, 2): the other terms' sum s becomes b log2(1 + a s); no rows for a Gaussian
    raw: Array  # these three are those of `Basis`
    mix: Array
    span: Array
    ending: Array  # (S, LANES) log P(duration = d)
    lasting: Array  # (S, LANES) the best that a segment which has lasted d frames can still get for its duration
    transitions: Array  # (S, JUMPS) log-probabilities
    look_ahead: Array  # tiles of [1, y] weights: a rough frame score for each component, by which search looks ahead


def _tiles(rows: Array, means: Array, triangular: bool) -> list[Array]:
    """(C, n, D) projections of y - mean, as tiles. A triangular tile stops at its last non-zero column."""
    count, size, dimension = rows.shape
    affine = np.zeros((count, -(-size // TILE) * TILE, dimension + 1), np.float32)
    affine[:, :size, 0] = -(rows @ means[:, :, None])[..., 0]
    affine[:, :size, 1:] = rows
    return [
        affine[:, first : first + TILE, : first + TILE + 1 if triangular else None].mT.reshape(count, -1)
        for first in range(0, size, TILE)
    ]


def _log_lanes(probabilities: Array, weight: float) -> Array:
    lanes = np.full((len(probabilities), LANES), -np.inf, np.float32)
    lanes[:, : probabilities.shape[1]] = weight * np.log(probabilities)
    return lanes


def _moderated(parameters: Parameters, share: float) -> tuple[Linearised, Array, Array]:
    """The model with most of each trajectory's variance moved into the noise; that noise; and its whitener.

    Each term keeps its widest directions, and the mid-point only `share` of those. A frame's own distribution stays
    the same, but the frames of a segment become less alike. Without this a whole segment counts as one observation in
    just those directions that best tell phones apart. Above a share of a half, the other directions come back by
    degrees, so that a share of 1 is the model itself.
    """
    covariances, loading, noise = parameters.covariances, parameters.loading, parameters.noise[:]
    if share == 1 or not covariances.size:
        roots = np.linalg.cholesky(covariances)
    else:
        usual, widest = parameters.basis.usual_powers, _DIRECTIONS * (len(parameters.basis.gram) > 1)
        others = max(0.0, 2 * share - 1)
        variances, directions = np.linalg.eigh(covariances)
        variances[:, 0] *= share
        roots = (directions * np.sqrt(variances.clip(0))[:, :, None])[..., ::-1]
        roots[..., widest:] *= others**0.5
        roots = roots[..., : None if others else widest]
        moved = np.einsum("k,ckij->cij", usual[: covariances.shape[1]], covariances - roots @ roots.mT)
        noise = noise + loading @ moved @ loading.mT
    whitener = whiteners(noise)
    return Linearised(parameters.acoustic_means, *diagonalise(whitener, loading, roots)), noise, whitener


def _look_ahead_weights(averages: Array, noise: Array) -> Array:
    """Log-likelihoods, less what they have in common, if every component had this noise and no trajectory."""
    rows = averages @ np.linalg.inv(noise)
    affine = np.column_stack([-0.5 * (rows * averages).sum(1), rows]).astype(np.float32)
    return np.resize(affine, (-(-len(affine) // TILE), TILE, affine.shape[1])).mT.copy()


def _tails(weights: Weights, dimension: int, longest: int) -> Array:
    """`Tables.tails`, which turns -Q / 2 into -(nu + d D) log(1 + Q / nu) / 2, with nu = d / `weights.tails`."""
    if not weights.tails:
        return np.zeros((0, 2), np.float32)
    halves = np.arange(1, longest + 1) * weights.trajectory / 2
    steepness, height = -weights.tails / halves, -np.log(2) * (1 / weights.tails + dimension) * halves
    return np.column_stack([steepness, height]).astype(np.float32)


def _component_tables(parameters: Parameters, weights: Weights) -> tuple[Array, ...]:
    """The fields of `Tables` from `projections` to `constant`; each segment's average; and the summed noise."""
    model, noise, whitener = _moderated(parameters, weights.variability_weight)
    basis, scale = parameters.basis, weights.trajectory
    count, varying, hidden, dimension = model.probes.shape
    longest, terms, _ = basis.gram.shape
    slopes = model.means[:, 1:]
    white_slopes = slopes @ whitener.mT
    probes = model.probes.reshape(count, varying * hidden, dimension)
    probe_term = np.repeat(np.arange(varying), hidden)

    spread = 1 + model.ratios.reshape(count, -1, 1) * basis.gram[:, probe_term, probe_term].T
    shift, gain = np.zeros((2, count, terms - 1 + len(probe_term), longest), np.float32)
    shift[:, terms - 1 :] = -np.einsum("crl,drl->crd", probes @ slopes.mT, basis.gram[:, probe_term, 1:])
    if terms > 1:
        shift[:, 0] = -0.5 * scale * np.einsum("ckl,dkl->cd", white_slopes @ white_slopes.mT, basis.gram[:, 1:, 1:])
    gain[:, terms - 1 :] = 0.5 * scale / spread
    per_frame = np.log(np.diagonal(whitener, axis1=1, axis2=2)).sum(1) - 0.5 * dimension * np.log(2 * np.pi)
    constant = (
        np.log(parameters.weights)[:, None]
        + per_frame[:, None] * np.arange(1, longest + 1)
        - 0.5 * np.log(spread).sum(1)
    )
    rows = np.concatenate([scale * white_slopes @ whitener, probes], axis=1)
    tiles = _tiles(np.sqrt(0.5 * scale) * whitener, model.means[:, 0], True)
    return (
        np.hstack(tiles + _tiles(rows, model.means[:, 0], False)),
        np.concatenate([np.arange(1, terms), probe_term])[None].astype(np.int32),
        shift,
        gain,
        (scale * constant).astype(np.float32),
        basis.usual_gram[0] @ model.means,  # a decay's first term is not the average
        np.tensordot(parameters.frames + 1, noise, 1)[None],
    )


def compile_tables(parameters: Parameters, weights: Weights) -> Tables:
    """Components are taken a block at a time, so that little more than the tables is ever held."""
    projections, terms, shift, gain, constant, averages, noise_sums = in_blocks(
        lambda block: _component_tables(parameters.part(block), weights), np.arange(len(parameters.state))
    )
    basis, ending = parameters.basis, _log_lanes(parameters.durations, weights.duration)
    with np.errstate(divide="ignore"):
        transitions = (weights.duration * np.log(parameters.transitions)).astype(np.float32)
    look_ahead = _look_ahead_weights(averages, noise_sums.sum(0) / (parameters.frames + 1).sum())
    return Tables(
        parameters.first_component,
        projections,
        terms[0],
        shift,
        gain,
        constant,
        _tails(weights, averages.shape[1], len(basis.gram)),
        basis.raw,
        basis.mix,
        basis.span,
        ending,
        np.ascontiguousarray(np.maximum.accumulate(ending[:, ::-1], axis=1)[:, ::-1]),
        transitions,
        look_ahead * np.float32(_LOOK_AHEAD_WEIGHT * weights.trajectory),
    )
