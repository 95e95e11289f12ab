"""eta(x) = x: trajectories lie in the acoustic space, and the model has no separate intermediate level."""

from typing import Self

import numpy as np

from mlseg.model.mappings import Layout, Moments, SynthesisMapping
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array


class Mapping(SynthesisMapping):
    @classmethod
    def start(cls, layout: Layout) -> Self:
        if layout.frontend.anchored:
            raise MlsegError("the identity mapping has no intermediate layer to anchor; set `formants: false`")
        return cls({"dimension": np.array(layout.frontend.dimension)})

    @property
    def hidden_dim(self) -> int:
        return int(self.arrays["dimension"])

    def value(self, points: Array, classes: Array) -> Array:
        return points

    def jacobian(self, points: Array, classes: Array) -> Array:
        return np.broadcast_to(np.eye(self.hidden_dim), (len(points), self.hidden_dim, self.hidden_dim))

    def fit(self, moments: Moments) -> Self:
        return self
