"""The parameters of a multiple-level segmental HMM (paper, section 4).

A state emits a segment y_0 .. y_{d-1} from one of its mixture components:

    theta_k ~ N(mu_k, Sigma_k)                      for k < V; theta_k = mu_k for the other terms
    x_i     = sum_k phi_k(i, d) theta_k             the trajectory in the intermediate layer
    y_i     = eta(x_i) + sum_k phi_k r_k + e_i      e_i ~ N(0, R)
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mlseg.formats.bundle import Arrays, nest, unnest
from mlseg.model.basis import Basis
from mlseg.model.compact import PackedCovariances
from mlseg.model.mappings import SynthesisMapping, mapping_class
from mlseg.model.settings import ModelSettings
from mlseg.runtime.jit import Array, kernel
from mlseg.runtime.workers import in_blocks

PER_COMPONENT = ("state", "frames", "segments", "weights", "means", "covariances", "offsets", "noise")


class Linearised(NamedTuple):
    """Each component as a linear Gaussian model, with theta_k = mu_k + L_k u_k and u_k ~ N(0, I).

    L_k is chosen so that (W L_k)' R^-1 (W L_k) = diag(lambda_k): the elements of u stay independent given y.
    """

    means: Array  # (C, K, D): the mean acoustic trajectory m_k
    factors: Array  # (C, V, q, q): L_k
    probes: Array  # (C, V, q, D): (R^-1 W L_k)'
    ratios: Array  # (C, V, q): lambda_k


@kernel
def _invert_lower(factors: Array) -> Array:
    inverses = np.zeros(factors.shape)
    for c in range(len(factors)):
        for row in range(factors.shape[1]):
            target = inverses[c, row]
            target[row] = 1.0
            for earlier in range(row):
                source, weight = inverses[c, earlier], factors[c, row, earlier]
                for column in range(earlier + 1):
                    target[column] -= weight * source[column]
            for column in range(row + 1):
                target[column] /= factors[c, row, row]
    return inverses


def whiteners(covariances: Array) -> Array:
    """For each covariance, the lower triangular A with A'A its inverse."""
    return _invert_lower(np.ascontiguousarray(np.linalg.cholesky(covariances)))


def diagonalise(whitener: Array, loading: Array, roots: Array) -> tuple[Array, Array, Array]:
    """The fields of `Linearised` after the means, for Sigma_k = roots roots'. The roots need not be square."""
    white = whitener[:, None] @ (loading[:, None] @ roots)
    ratios, rotation = np.linalg.eigh(white.mT @ white)
    return roots @ rotation, (white @ rotation).mT @ whitener[:, None], ratios.clip(0)


@dataclass(frozen=True)
class Parameters:
    """C components in S states. A state's components are adjacent."""

    state: Array  # (C,)
    frames: Array  # (C,) how much each was trained on
    segments: Array  # (C,)
    weights: Array  # (C,) mixture weights
    means: Array  # (C, K, q): mu
    covariances: Array  # (C, V, q, q): Sigma
    offsets: Array  # (C, K, D): r
    noise: Array | PackedCovariances  # (C, D, D): R; `noise[:]` is always an array
    durations: Array  # (S, max duration) probabilities
    transitions: Array  # (S, JUMPS) probabilities
    class_of_state: Array  # (S,) which function of the mapping a state uses
    mapping: SynthesisMapping
    basis: Basis
    inverse: Array | None = None  # (C, D, q): what the inverse mapping takes for R^-1 W, if not that; see `frame_fit`

    @property
    def classes(self) -> Array:
        return self.class_of_state[self.state]

    @cached_property
    def first_component(self) -> Array:
        return np.searchsorted(self.state, np.arange(len(self.durations) + 1)).astype(np.int32)

    def mapped_means(self) -> Array:
        """eta of each mean trajectory, projected on the basis: (C, K, D). Exact when eta is linear."""
        shapes = self.basis.values[-1]
        inverse = np.linalg.pinv(shapes.T)

        def mapped(means: Array, classes: Array) -> tuple[Array]:
            return (inverse @ self.mapping.value(shapes.T @ means, classes),)

        return in_blocks(mapped, self.means, self.classes)[0]

    @cached_property
    def linearised(self) -> Linearised:
        def diagonalised(noise: Array, loading: Array, covariances: Array) -> tuple[Array, ...]:
            return diagonalise(whiteners(noise), loading, np.linalg.cholesky(covariances))

        return Linearised(self.acoustic_means, *in_blocks(diagonalised, self.noise, self.loading, self.covariances))

    @cached_property
    def acoustic_means(self) -> Array:
        return self.mapped_means() + self.offsets

    @cached_property
    def loading(self) -> Array:
        """(C, D, q): W, the Jacobian of eta at mu_0."""
        return self.mapping.jacobian(self.means[:, 0], self.classes)

    def frame_covariances(self, components: Array | slice = slice(None)) -> Array:
        """R + W Sigma_0 W': the covariance of a single frame, with the segment's mid-point integrated out."""
        own = self.part(components)
        return own.noise[:] + own.loading @ own.covariances[:, :1].sum(1) @ own.loading.mT

    def part(self, components: Array | slice) -> Parameters:
        """With only these components, for work that takes each by itself."""
        return replace(self, inverse=None, **{name: getattr(self, name)[components] for name in PER_COMPONENT})

    def to_arrays(self) -> Arrays:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        own = {name: part[:] for name, part in parts.items() if isinstance(part, np.ndarray | PackedCovariances)}
        return own | nest("mapping", self.mapping.arrays) | nest("basis", self.basis._asdict())

    @classmethod
    def from_arrays(cls, arrays: Arrays, mapping: str) -> Self:
        return cls(
            **{name: array for name, array in arrays.items() if "." not in name},
            mapping=mapping_class(mapping)(unnest("mapping", arrays)),
            basis=Basis(**unnest("basis", arrays)),
        )


def noise_matrices(parameters: Parameters, settings: ModelSettings) -> int:
    """How many covariances the components' noise is made from."""
    most = {"state": len(parameters.state), "class": 1, "point": settings.noise_centres}[settings.noise]
    return int(np.bincount(parameters.classes).clip(max=most).sum())
