"""The M-step: conditional maximisations of the expected log-likelihood plus the log-prior.

Priors draw each component towards its unit (one position in one phone), and each unit towards the whole model. They
are estimated from the same statistics, unless `priors` already holds them: pass one dictionary to successive updates
to freeze them. The log-prior, up to a constant, is the sum of

    -tau (log|R| + tr(R^-1 R_0)) / 2,  and the same for each Sigma_k
    -tau r_k' R^-1 r_k / 2
    -tau (mu_k - mu_0)' Sigma_k^-1 (mu_k - mu_0) / 2,  with the identity for Sigma_k where the term is fixed
    tau sum p_0 log p,  for mixture weights, durations and transitions; and the mapping's own.
"""

from dataclasses import replace

import numpy as np

from mlseg.formats.bundle import Arrays
from mlseg.model.mappings import Moments
from mlseg.model.parameters import Parameters, whiteners
from mlseg.model.settings import ModelSettings
from mlseg.model.tree import JUMPS, Tree
from mlseg.runtime.jit import Array
from mlseg.runtime.workers import in_blocks, on_threads, row_blocks
from mlseg.training.frame_fit import frame_scatter, with_frame_covariances
from mlseg.training.noise import shared_noise
from mlseg.training.priors import tree_average, unit_averages
from mlseg.training.statistics import Statistics

# The strength tau of each prior, counted in segments.
MEAN_PRIOR = 2.0
DURATION_PRIOR = 10.0
TRANSITION_PRIOR = 5.0
WEIGHT_PRIOR = 1.0
_FLOOR = 1e-3  # frames of unit variance in the widest prior, which keep it positive definite whatever the data


def allowed_jumps(tree: Tree, skip: bool) -> Array:
    """(S, JUMPS) bool."""
    remaining = tree.first_unit[tree.phone_of_state + 1] - tree.unit_of_state
    return np.arange(JUMPS) <= np.minimum(remaining, 1 + skip)[:, None]


def _trajectories(
    old: Parameters, sums: Statistics, unit: Array, strength: float, priors: Arrays
) -> tuple[Array, Array]:
    """The means and covariances of the random terms."""
    factors = old.linearised.factors
    varying, size = factors.shape[1:3]
    counts = (sums.durations @ (np.diagonal(old.basis.gram, axis1=1, axis2=2)[:, :varying] > 0))[:, :, None]
    means = old.means[:, :varying]
    deviations = (factors @ sums.u[..., None])[..., 0]
    centre = priors.setdefault("means", unit_averages(deviations + counts * means, counts, unit, MEAN_PRIOR, 0.0)[unit])
    shift = (deviations + MEAN_PRIOR * (centre - means)) / (counts + MEAN_PRIOR)
    scatter = (
        factors @ sums.uu @ factors.mT
        + MEAN_PRIOR * (centre - means)[..., None] * (centre - means)[..., None, :]
        - ((counts + MEAN_PRIOR) * shift)[..., None] * shift[..., None, :]
    )
    counts = counts[..., None]
    parent = priors.setdefault("covariances", unit_averages(scatter, counts, unit, strength, np.eye(size))[unit])
    return means + shift, (scatter + strength * parent) / (counts + strength)


def _regression(parameters: Parameters, factors: Array) -> tuple[Array, Array]:
    """(C, U, D): the acoustic mean as a function of the regressor, without offsets; and the Jacobian W."""
    return np.concatenate([parameters.mapped_means(), factors @ parameters.loading.mT], axis=1), parameters.loading


def _moments(old: Parameters, factors: Array, ww: Array, wy: Array, precision: Array, stiffness: Array) -> Moments:
    """`_regression` in terms of the mapping's values at points: along the mean trajectory, and by central differences.

    Each second difference is a further regressor whose target is zero. That keeps a mapping close to the tangent
    that scores use in its place.
    """
    shapes, middle = old.basis.values[-1], old.means[:, :1]
    (terms, longest), (_, axes, size) = shapes.shape, factors.shape
    steps = np.sqrt((shapes**2).mean(1)).clip(0.1).repeat(size)[:axes, None]  # how far each term moves x
    # Bending is also measured along oblique directions, where products of two dimensions show.
    oblique = np.linalg.qr(np.random.default_rng(0).standard_normal((min(axes, size),) * 2))[0] @ factors[:, :size]
    moves = np.concatenate([steps * factors, oblique], axis=1)
    points = np.concatenate([shapes.T @ old.means, middle + moves, middle - moves, middle], axis=1)
    count = moves.shape[1]
    projection = np.zeros((terms + axes + count, points.shape[1]))
    projection[:terms, :longest] = np.linalg.pinv(shapes.T)
    projection[terms : terms + axes, longest:-1] = np.kron([0.5, -0.5], np.eye(axes, count)) / steps
    projection[terms + axes :, longest:] = np.hstack([np.eye(count), np.eye(count), np.full((count, 1), -2)])
    bends = terms + axes + np.arange(count)

    def padded(ww: Array, wy: Array, stiffness: Array) -> tuple[Array, Array]:
        ww = np.pad(ww, ((0, 0), (0, count), (0, count)))
        ww[:, bends, bends] = stiffness
        return ww, np.pad(wy, ((0, 0), (0, count), (0, 0)))

    ww, wy = in_blocks(padded, ww, wy, stiffness)
    return Moments(old.classes, points, ww, wy, precision, projection)


def _fixed_means(
    new: Parameters, sums: Statistics, ww: Array, error: Array, weighted: Array, loading: Array, centre: Array
) -> Array:
    """The means of the terms that have no variance, by regression on the acoustic vectors and the anchors."""
    count, terms, size = new.means.shape
    fixed = slice(new.covariances.shape[1], terms)
    means, anchored = new.means[:, fixed], np.arange(sums.anchor_gram.shape[1])
    system = np.einsum("ckl,cij->ckilj", ww[:, fixed, fixed], loading.mT @ weighted)
    system[:, :, anchored, :, anchored] += sums.anchor_gram[:, :, fixed, fixed].swapaxes(0, 1)
    pull = error[:, fixed] @ weighted + MEAN_PRIOR * (centre - means)
    pull[:, :, anchored] += sums.anchor_error[:, :, fixed].mT
    unknowns = means.shape[1] * size
    system = system.reshape(count, unknowns, unknowns) + MEAN_PRIOR * np.eye(unknowns)
    return means + np.linalg.solve(system, pull.reshape(count, unknowns, 1)).reshape(means.shape)


def _precision(noise: Array) -> tuple[Array]:
    whitener = whiteners(noise)
    return (whitener.mT @ whitener,)


def _synthesis(
    old: Parameters, sums: Statistics, unit: Array, settings: ModelSettings, priors: Arrays
) -> tuple[Parameters, Array]:
    """A new mapping, fixed means and offsets; and the scatter of the noise that is left."""
    count, terms, size = old.means.shape
    model, varying = old.linearised, old.covariances.shape[1]
    (precision,) = in_blocks(_precision, old.noise)
    factors = model.factors.mT.reshape(count, varying * size, size)
    # The offsets are solved for in closed form and substituted, so the mapping and means are fitted jointly with them.
    has_offsets = settings.offsets != "none"

    def substituted(ww: Array, wy: Array) -> tuple[Array, Array, Array]:
        absorbed = np.linalg.inv(ww[:, :terms, :terms] + settings.offset_prior * np.eye(terms)) * has_offsets
        overlap = ww[:, :, :terms] @ absorbed
        return absorbed, ww - overlap @ ww[:, :terms], wy - overlap @ wy[:, :terms]

    absorbed, ww, wy = in_blocks(substituted, sums.ww, sums.wy)
    stiffness = settings.stiffness * sums.ww[:, :1, 0]
    new = replace(old, mapping=old.mapping.fit(_moments(old, factors, ww, wy, precision, stiffness)))

    predicted, loading = _regression(new, factors)
    (weighted,) = in_blocks(lambda precision, loading: (precision @ loading,), precision, loading)
    del precision  # as large as the scatter that is about to be made
    if varying < terms:
        frames = sums.ww[:, :1, :1]
        centre = priors.setdefault(
            "fixed", unit_averages(frames * old.means[:, varying:], frames, unit, MEAN_PRIOR, 0.0)[unit]
        )
        fixed = _fixed_means(new, sums, ww, wy - ww @ predicted, weighted, loading, centre)
        new = replace(new, means=np.concatenate([old.means[:, :varying], fixed], axis=1))
        predicted, loading = _regression(new, factors)
    offsets = absorbed @ (sums.wy[:, :terms] - sums.ww[:, :terms] @ predicted)
    if settings.offsets == "confined":
        offsets -= offsets @ weighted @ np.linalg.solve(loading.mT @ weighted + 1e-9 * np.eye(size), loading.mT)
    predicted[:, :terms] += offsets

    def scatter(predicted: Array, offsets: Array, ww: Array, wy: Array, yy: Array) -> tuple[Array]:
        half = predicted.mT @ (0.5 * ww @ predicted - wy) + 0.5 * settings.offset_prior * offsets.mT @ offsets
        return (yy + half + half.mT,)

    return replace(new, offsets=offsets), in_blocks(scatter, predicted, offsets, sums.ww, sums.wy, sums.yy)[0]


def _noise(new: Parameters, scatter: Array, tree: Tree, settings: ModelSettings, priors: Arrays) -> Array:
    """Overwrites `scatter`, since a large model has no room for more arrays of its size."""
    identity, frames = np.eye(scatter.shape[1]), new.frames[:, None, None]
    if settings.covariance == "diagonal":
        scatter *= identity
    floor = identity + _FLOOR * frames.sum() * identity
    if settings.noise != "state":
        overall = priors.setdefault("noise", (scatter.sum(0) + floor) / (frames.sum() + 1))
        return shared_noise(new, scatter, overall, settings)
    owner = tree.unit_of_state[new.state]
    parents = unit_averages(scatter, frames, owner, settings.noise_prior, floor)
    if settings.tree_prior:
        owner, parents = new.state, tree_average(scatter, frames, tree, new.state, settings.tree_prior, parents)
    parents = priors.setdefault("noise", parents)

    def smooth(rows: slice) -> None:
        scatter[rows] += settings.noise_prior * parents[owner[rows]]
        scatter[rows] /= frames[rows] + settings.noise_prior

    list(on_threads(smooth, row_blocks(len(scatter))))
    return scatter


def _distributions(counts: Array, allowed: Array, unit: Array, strength: float, name: str, priors: Arrays) -> Array:
    parent = unit_averages(counts, counts.sum(1, keepdims=True), unit, strength, 1 / counts.shape[1])[unit] * allowed
    smoothed = counts * allowed + strength * priors.setdefault(name, parent)
    return smoothed / smoothed.sum(1, keepdims=True)


def update(
    old: Parameters,
    sums: Statistics,
    tree: Tree,
    settings: ModelSettings,
    priors: Arrays | None = None,
    last: bool = False,
) -> Parameters:
    """After the `last` step the model is used for search, which `settings.frame_fit` prepares it for."""
    priors = {} if priors is None else priors
    unit, first = tree.unit_of_state[old.state], old.first_component[:-1]
    frames, segments = sums.ww[:, :1, :1], sums.durations.sum(1)
    new, scatter = _synthesis(old, sums, unit, settings, priors)
    means, covariances = _trajectories(old, sums, unit, settings.trajectory_prior, priors)
    durations = np.add.reduceat(sums.durations, first)
    jumps = allowed_jumps(tree, settings.skip)
    new = replace(
        new,
        frames=frames.ravel().copy(),
        segments=segments,
        weights=(segments + WEIGHT_PRIOR) / np.add.reduceat(segments + WEIGHT_PRIOR, first)[old.state],
        means=np.concatenate([means, new.means[:, means.shape[1] :]], axis=1),
        covariances=covariances,
        durations=_distributions(durations, np.ones(1), tree.unit_of_state, DURATION_PRIOR, "durations", priors),
        transitions=_distributions(
            sums.transitions, jumps, tree.unit_of_state, TRANSITION_PRIOR, "transitions", priors
        ),
    )
    new = replace(new, noise=_noise(new, scatter, tree, settings, priors), inverse=None)
    if last and settings.frame_fit and covariances.size:
        return with_frame_covariances(new, _noise(new, frame_scatter(new, sums), tree, settings, {}))
    return new
