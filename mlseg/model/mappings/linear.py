"""eta(x) = W x + b."""

from typing import Self

import numpy as np

from mlseg.model.mappings import Moments, SynthesisMapping
from mlseg.runtime.jit import Array

RIDGE = 2.0  # the precision of the zero-mean prior on each element of W and b


def weighted_regression(xx: Array, xy: Array, precision: Array) -> Array:
    """The (n, D) matrix B that minimises RIDGE |B|^2 + the sum over components of (y - B'x)' precision (y - B'x)."""
    count, inputs, dimension = xy.shape
    products = xx.reshape(count, inputs**2).T @ precision.reshape(count, dimension**2)
    size = inputs * dimension
    system = products.reshape(inputs, inputs, dimension, dimension).transpose(0, 2, 1, 3).reshape(size, size)
    system.flat[:: size + 1] += RIDGE
    return np.linalg.solve(system, (xy @ precision).sum(0).ravel()).reshape(inputs, dimension)


class Mapping(SynthesisMapping):
    """`matrix` is (classes, q + 1, D): the rows of W', then b."""

    @classmethod
    def start(cls, classes: int, anchored: int, free: int, dimension: int) -> Self:
        # The tracker gives anchored dimensions their meaning. Free ones need a push, since zero is a fixed point of EM.
        matrix = np.zeros((classes, anchored + free + 1, dimension))
        matrix[:, anchored:-1] = 0.1 * np.random.default_rng(0).standard_normal((free, dimension))
        return cls({"matrix": matrix})

    @property
    def hidden_dim(self) -> int:
        return int(self.arrays["matrix"].shape[1]) - 1

    def value(self, points: Array, classes: Array) -> Array:
        matrix = self.arrays["matrix"][classes]
        return points @ matrix[:, :-1] + matrix[:, -1:]

    def jacobian(self, points: Array, classes: Array) -> Array:
        return self.arrays["matrix"][classes, :-1].mT

    def fit(self, moments: Moments) -> Self:
        members = (moments.classes == index for index in range(len(self.arrays["matrix"])))
        matrices = [weighted_regression(moments.xx[own], moments.xy[own], moments.precision[own]) for own in members]
        return type(self)({"matrix": np.stack(matrices)})
