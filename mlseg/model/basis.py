"""The shapes that a trajectory is made of."""

from typing import NamedTuple

import numpy as np

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

MAX_TERMS = 4
_POLYNOMIAL_TERMS = {"constant": 1, "linear": 2, "quadratic": 3}


class Basis(NamedTuple):
    """K functions phi_k(i, d) of the position i in a segment of d frames, with phi_0 = 1.

    The scorer keeps running sums back from a segment's last frame, so each function is also given as a mix of raw
    functions of j = d - 1 - i alone: phi_k(i, d) = sum_m mix[k, d - 1, m] raw[m, j], over m < span[k].
    """

    values: Array  # (max duration, K, max duration): [d - 1, k, i], zero for i >= d
    gram: Array  # (max duration, K, K): sum_i phi_k phi_l
    raw: Array  # (MAX_TERMS, max duration)
    mix: Array  # (K, max duration, MAX_TERMS)
    span: Array  # (K,)


def _polynomial(terms: int, duration: int) -> Array:
    """Mid-point, slope and curvature: orthogonal over i, and zero where the segment is too short to have them."""
    position = (np.arange(duration) - (duration - 1) / 2) / duration
    square = position**2
    return np.stack([np.ones(duration), position, 4 * (square - square.mean())][:terms])


def _assemble(shapes: list[Array], raw: Array, span: list[int]) -> Basis:
    """A basis from its (K, d) values at each duration and the raw functions that span them."""
    longest, terms = len(shapes), len(span)
    values = np.zeros((longest, terms, longest))
    mix = np.zeros((terms, longest, MAX_TERMS), np.float32)
    for last, shape in enumerate(shapes):
        values[last, :, : last + 1] = shape
        for k in range(terms):
            mix[k, last, : span[k]] = np.linalg.lstsq(raw[: span[k], last::-1].T, shape[k])[0]
    padded = np.zeros((MAX_TERMS, longest), np.float32)
    padded[: len(raw)] = raw
    return Basis(values, values @ values.mT, padded, mix, np.array(span, np.int32))


def make_basis(name: str, max_duration: int) -> Basis:
    if name not in _POLYNOMIAL_TERMS:
        raise MlsegError(f"unknown basis `{name}`; choose from {', '.join(_POLYNOMIAL_TERMS)}")
    terms = _POLYNOMIAL_TERMS[name]
    raw = np.arange(max_duration, dtype=float) ** np.arange(terms)[:, None]
    return _assemble([_polynomial(terms, d + 1) for d in range(max_duration)], raw, list(range(1, terms + 1)))
