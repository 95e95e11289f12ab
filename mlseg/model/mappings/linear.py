"""eta(x) = W x + b."""

from typing import Self

import numpy as np

from mlseg.model.mappings import Layout, Moments, SynthesisMapping
from mlseg.runtime.jit import Array
from mlseg.runtime.workers import on_threads

RIDGE = 2.0  # the precision of the zero-mean prior on each element of W and b


def regress(moments: Moments, inputs: Array, ridge: float = RIDGE) -> Array:
    """For (C, n, F) inputs at the points, the (F, D) matrix B that minimises ridge |B|^2 + the error of inputs @ B."""
    design = moments.projection @ inputs
    (count, _, width), dimension = inputs.shape, moments.wy.shape[2]
    xx, size = design.mT @ moments.ww @ design, width * dimension
    products = xx.reshape(count, width**2).T @ moments.precision.reshape(count, dimension**2)
    system = products.reshape(width, width, dimension, dimension).transpose(0, 2, 1, 3).reshape(size, size)
    system.flat[:: size + 1] += ridge
    pull = (design.mT @ moments.wy @ moments.precision).sum(0)
    return np.linalg.solve(system, pull.ravel()).reshape(width, dimension)


class Mapping(SynthesisMapping):
    """`matrix` is (classes, q + 1, D): the rows of W', then b."""

    @classmethod
    def start(cls, layout: Layout) -> Self:
        # The tracker gives anchored dimensions their meaning. Free ones need a push, since zero is a fixed point of EM.
        matrix = np.zeros((layout.classes, layout.hidden_dim + 1, layout.frontend.dimension))
        free = matrix[:, layout.frontend.anchored : -1]
        free[:] = 0.1 * np.random.default_rng(0).standard_normal(free.shape[1:])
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
        def fitted(index: int) -> Array:
            own = moments.of_class(index)
            return regress(own, np.pad(own.points, ((0, 0), (0, 0), (0, 1)), constant_values=1))

        return type(self)({"matrix": np.stack(list(on_threads(fitted, range(len(self.arrays["matrix"])))))})
