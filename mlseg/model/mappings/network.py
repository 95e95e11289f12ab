"""eta(x) = W x + b + a feed-forward network with one hidden layer."""

from collections.abc import Iterator

import numpy as np

from mlseg.formats.bundle import Arrays
from mlseg.model.mappings import Layout, Moments
from mlseg.model.mappings._curved import CurvedMapping
from mlseg.nn.network import Network
from mlseg.nn.optimisers import warm_cosine
from mlseg.nn.trainer import NetworkTrainer
from mlseg.runtime.jit import Array

_STEPS, _RATE = 30, 3e-3  # Adam's steps in each M-step, and its peak learning rate


def _improve(network: Network, moments: Moments) -> Array:
    """Take a few full-batch steps. Returns the best parameters seen, which are never worse than the first."""
    inputs, best = moments.points.reshape(-1, network.sizes[0]), np.inf
    single = Moments(moments.classes, *(array.astype(np.float32) for array in moments[1:]))

    def loss(outputs: Array) -> tuple[float, Array]:
        value, gradient = single.error(outputs.reshape(*moments.points.shape[:2], -1))
        return value, gradient.reshape(outputs.shape)

    trainer, kept = NetworkTrainer(network, warm_cosine(_RATE, _STEPS, 0.2)), network.parameters.copy()
    for _ in range(_STEPS if len(inputs) else 0):
        before = network.parameters.copy()
        if (value := trainer.step(inputs, loss)) < best:
            best, kept = value, before
    return kept


class Mapping(CurvedMapping):
    """`networks` has a row of parameters for each class."""

    @classmethod
    def start_curve(cls, layout: Layout) -> Arrays:
        network = Network.random([layout.hidden_dim, layout.settings.network_units, layout.frontend.dimension])
        network.biases[0][:] = np.random.default_rng(1).standard_normal(network.sizes[1])  # spreads the ReLUs' corners
        network.weights[-1][:] = 0
        return {"fixed_sizes": np.array(network.sizes), "networks": np.tile(network.parameters, (layout.classes, 1))}

    def _networks(self) -> Iterator[tuple[int, Network]]:
        for index, row in enumerate(self.arrays["networks"]):
            yield index, Network.from_arrays({"sizes": self.arrays["fixed_sizes"], "parameters": row})

    def curve(self, points: Array, classes: Array) -> Array:
        values = np.empty((*points.shape[:2], self.arrays["fixed_sizes"][-1]))
        for index, network in self._networks():
            values[classes == index] = network.forward(points[classes == index])
        return values

    def curve_jacobian(self, points: Array, classes: Array) -> Array:
        slopes = np.empty((len(points), self.arrays["fixed_sizes"][-1], self.hidden_dim))
        for index, network in self._networks():
            slopes[classes == index] = network.jacobian(points[classes == index])
        return slopes

    def fit_curve(self, moments: Moments) -> Arrays:
        return {"networks": np.stack([_improve(net, moments.of_class(index)) for index, net in self._networks()])}
