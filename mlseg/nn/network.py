"""A small feed-forward network in numpy: float32, ReLU hidden layers and a linear output."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from mlseg.runtime.jit import Array


class Network:
    """Layer n computes `x @ weights[n] + biases[n]`. Both are views of the one vector `parameters`."""

    def __init__(self, sizes: Sequence[int]) -> None:
        """A network of zeros. `sizes` gives the width of the input, of each hidden layer and of the output."""
        self.sizes = tuple(int(size) for size in sizes)
        self.parameters = np.zeros(sum((rows + 1) * columns for rows, columns in pairwise(self.sizes)), np.float32)
        self.layers: list[Array] = []  # weights, with the biases as a last row
        self.weights: list[Array] = []
        self.biases: list[Array] = []
        start = 0
        for rows, columns in pairwise(self.sizes):
            layer = self.parameters[start : start + (rows + 1) * columns].reshape(rows + 1, columns)
            self.layers.append(layer)
            self.weights.append(layer[:-1])
            self.biases.append(layer[-1])
            start += layer.size

    @classmethod
    def random(cls, sizes: Sequence[int], seed: int = 0) -> "Network":
        """He's initialisation, for inputs of about unit variance. Outputs start small."""
        network, rng = cls(sizes), np.random.default_rng(seed)
        for weights in network.weights:
            weights[:] = rng.standard_normal(weights.shape, np.float32) * math.sqrt(2 / len(weights))
        network.weights[-1] *= 0.1
        return network

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Network":
        """The inverse of `to_arrays`. Raises ValueError if the arrays do not fit together."""
        network = cls(list(arrays["sizes"]))
        network.parameters[:] = arrays["parameters"].reshape(network.parameters.shape)
        return network

    def to_arrays(self) -> dict[str, Array]:
        return {"sizes": np.array(self.sizes), "parameters": self.parameters.copy()}

    def __reduce__(self) -> tuple[object, ...]:
        # A copy made field by field would have weights that are no longer views of its parameters.
        return Network.from_arrays, (self.to_arrays(),)

    def activations(self, inputs: Array, drop: Callable[[Array], None] | None = None) -> list[Array]:
        """The values of every layer, from the inputs to the outputs. `drop` may alter each hidden layer in place."""
        layers = [np.asarray(inputs, np.float32)]
        for weights, biases in zip(self.weights, self.biases, strict=True):
            values = layers[-1] @ weights
            values += biases
            if weights is not self.weights[-1]:
                np.maximum(values, 0, out=values)
                if drop is not None:
                    drop(values)
            layers.append(values)
        return layers

    def forward(self, inputs: Array) -> Array:
        """(rows, inputs) to (rows, outputs)."""
        return self.activations(inputs)[-1]

    def jacobian(self, inputs: Array) -> Array:
        """(rows, inputs) to the derivatives of the outputs, (rows, outputs, inputs)."""
        slopes = np.tile(self.weights[0], (len(inputs), 1, 1))
        for hidden, weights in zip(self.activations(inputs)[1:-1], self.weights[1:], strict=True):
            slopes = (slopes * (hidden > 0)[:, None, :]) @ weights
        return slopes.transpose(0, 2, 1)
