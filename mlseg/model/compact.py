"""A model's arrays in a quarter of the room, for a finished recogniser and for the ready model.

A covariance is stored as the lower triangle of its Cholesky factor, which stays positive definite however it is
rounded. The largest arrays are in half precision, and the others in single precision.
"""

from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np

from mlseg.formats.bundle import Arrays, expect, require
from mlseg.runtime.jit import Array

# By the last part of an array's name.
_FACTORED = ("noise", "covariances")
_HALVED = (*_FACTORED, "offsets", "inverse")


@dataclass(frozen=True)
class PackedCovariances:
    """Stands for a stack of covariances. Indexing its first axis multiplies out those that are asked for."""

    factors: Array  # (..., D (D + 1) / 2)

    @property
    def shape(self) -> tuple[int, ...]:
        size = isqrt(2 * self.factors.shape[-1])
        return *self.factors.shape[:-1], size, size

    def __len__(self) -> int:
        return len(self.factors)

    def __getitem__(self, rows: Any) -> Array:
        packed, size = self.factors[rows], self.shape[-1]
        lower = np.zeros((*packed.shape[:-1], size, size))
        for row in range(size):
            lower[..., row, : row + 1] = packed[..., row * (row + 1) // 2 :][..., : row + 1]
        return lower @ lower.mT

    def diagonals(self) -> Array:
        """Those of the factors."""
        return self.factors[..., np.arange(1, self.shape[-1] + 1).cumsum() - 1].astype(float)


def compacted(arrays: Arrays) -> tuple[Arrays, list[str]]:
    """The arrays as they are stored, and the names of those that were in double precision."""
    stored = dict(arrays)
    doubles = [name for name, array in arrays.items() if array.dtype == np.float64]
    for name in doubles:
        own, array = name.partition(".")[2], arrays[name]
        if own in _FACTORED:
            array = np.linalg.cholesky(array)[..., *np.tril_indices(array.shape[-1])]
        stored[name] = array.astype(np.float16 if own in _HALVED else np.float32)
    return stored, doubles


def expanded(stored: Arrays, doubles: list[str]) -> dict[str, Any]:
    """The inverse of `compacted`. The noise stays packed, since a search needs only a few of its rows at a time."""
    arrays: dict[str, Any] = dict(stored)
    for name in doubles:
        expect(name, stored[name], "f", *stored[name].shape)
        if (own := name.partition(".")[2]) in _FACTORED:
            packed = PackedCovariances(stored[name])
            require(stored[name].shape[-1] == sum(range(packed.shape[-1] + 1)), f"{name} is not a triangle")
            arrays[name] = packed if own == "noise" else packed[:]
        elif own != "inverse":  # which recognition does not use
            arrays[name] = stored[name].astype(float)
    return arrays
