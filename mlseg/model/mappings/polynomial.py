"""eta(x) = W x + b + a weighted sum of the products x_i x_j."""

import numpy as np

from mlseg.formats.bundle import Arrays
from mlseg.model.mappings import Layout, Moments
from mlseg.model.mappings._curved import CurvedMapping
from mlseg.model.mappings.linear import regress
from mlseg.runtime.jit import Array

RIDGE = 100.0  # the precision of the zero-mean prior on each product's weights
_PRODUCTS_AT_ONCE = 8  # a solve costs the cube of this, so the products take turns


def _products(points: Array) -> Array:
    first, second = np.triu_indices(points.shape[-1])
    return points[..., first] * points[..., second]


class Mapping(CurvedMapping):
    """`products` is (classes, q (q + 1) / 2, D)."""

    @classmethod
    def start_curve(cls, layout: Layout) -> Arrays:
        count = layout.hidden_dim * (layout.hidden_dim + 1) // 2
        return {"products": np.zeros((layout.classes, count, layout.frontend.dimension))}

    def curve(self, points: Array, classes: Array) -> Array:
        return _products(points) @ self.arrays["products"][classes]

    def curve_jacobian(self, points: Array, classes: Array) -> Array:
        (first, second), unit = np.triu_indices(self.hidden_dim), np.eye(self.hidden_dim)
        slopes = points[:, first, None] * unit[second] + points[:, second, None] * unit[first]
        return self.arrays["products"][classes].mT @ slopes

    def fit_curve(self, moments: Moments) -> Arrays:
        fitted = self.arrays["products"].copy()
        for index, weights in enumerate(fitted):
            own = moments.of_class(index)
            inputs = _products(own.points)
            for first in range(0, len(weights), _PRODUCTS_AT_ONCE):
                turn = slice(first, first + _PRODUCTS_AT_ONCE)
                weights[turn] = 0
                weights[turn] = regress(own.less(inputs @ weights), inputs[..., turn], RIDGE)
        return {"products": fitted}
