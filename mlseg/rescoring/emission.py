"""What the rescorers share: speech cut into phones, and a linear Gaussian map to its cepstra for each phone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mlseg.runtime.jit import Array

_PRIOR_FRAMES = 100.0  # the weight of the fit to all phones in each phone's own
_FLOOR = 1e-3  # added to that prior's variances, to keep it positive definite


class Segmented(NamedTuple):
    """An utterance under one hypothesis."""

    cepstra: Array  # (T, D), normalised by speaker
    phones: Array
    frames: Array  # of each phone

    @property
    def labels(self) -> Array:
        """Each frame's phone."""
        return self.phones.repeat(self.frames)


def pooled(speech: Sequence[Segmented]) -> Segmented:
    return Segmented(*(np.concatenate(part) for part in zip(*speech, strict=True)))


def by_phone(labels: Array) -> Iterator[tuple[int, Array]]:
    """Each phone that occurs, with its frames."""
    order = np.argsort(labels, kind="stable")
    phones, first = np.unique(labels[order], return_index=True)
    return zip(phones.tolist(), np.split(order, first[1:]), strict=True)


class Emission(NamedTuple):
    """y = W x + b + e, with e ~ N(0, R)."""

    matrix: Array  # (phones, q + 1, D): the rows of W', then b
    whitener: Array  # (phones, D, D): lower triangular, with whitener whitener' = R^-1

    @property
    def white_loading(self) -> Array:
        return self.matrix[:, :-1] @ self.whitener

    @property
    def noise_parameters(self) -> int:
        phones, dimension, _ = self.whitener.shape
        return phones * dimension * (dimension + 1) // 2

    def white_errors(self, points: Array, cepstra: Array, labels: Array) -> Array:
        errors = np.empty(cepstra.shape)
        for phone, own in by_phone(labels):
            matrix = self.matrix[phone]
            errors[own] = (cepstra[own] - points[own] @ matrix[:-1] - matrix[-1]) @ self.whitener[phone]
        return errors

    def log_likelihood(self, errors: Array, labels: Array) -> float:
        """The log-likelihood of the frames that have these `white_errors`."""
        volumes = np.log(self.whitener.diagonal(0, 1, 2)).sum(1)
        return float(volumes[labels].sum() - (np.vdot(errors, errors) + errors.size * np.log(2 * np.pi)) / 2)


def fit_emission(points: Array, cepstra: Array, labels: Array, phones: int, shared: bool = False) -> Emission:
    """Regression, with each phone drawn towards the fit to all of them; if `shared`, only its noise is its own."""
    size = points.shape[1] + 1
    joint = np.column_stack([points, np.ones(len(points)), cepstra])
    moments = np.zeros((phones, joint.shape[1], joint.shape[1]))
    for phone, own in by_phone(labels):
        moments[phone] = joint[own].T @ joint[own]
    moments += _PRIOR_FRAMES * (moments.sum(0) / len(joint) + _FLOOR * np.eye(joint.shape[1]))
    fitted = np.broadcast_to(moments.sum(0), moments.shape) if shared else moments
    matrix = np.linalg.solve(fitted[:, :size, :size], fitted[:, :size, size:])
    to_error = np.concatenate([-matrix, np.tile(np.eye(cepstra.shape[1]), (phones, 1, 1))], axis=1)
    noise = to_error.mT @ moments @ to_error / moments[:, size - 1, size - 1, None, None]
    return Emission(matrix, np.linalg.cholesky(np.linalg.inv(noise)))
