"""A small feed-forward network in numpy: float32, ReLU hidden layers and a linear output."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Self

import numpy as np

from mlseg.runtime.jit import Array


class Layers:
    """Linear layers, at first of zeros. Layer n computes `x @ weights[n] + biases[n]`. All are in `parameters`."""

    sizes: tuple[int, ...]

    def __init__(self, shapes: Sequence[tuple[int, int]]) -> None:
        """`shapes` has each layer's inputs and outputs."""
        self.parameters = np.zeros(sum((rows + 1) * columns for rows, columns in shapes), np.float32)
        self.layers: list[Array] = []  # weights, with the biases as a last row
        self.weights: list[Array] = []
        self.biases: list[Array] = []
        start = 0
        for rows, columns in shapes:
            layer = self.parameters[start : start + (rows + 1) * columns].reshape(rows + 1, columns)
            self.layers.append(layer)
            self.weights.append(layer[:-1])
            self.biases.append(layer[-1])
            start += layer.size

    def randomised(self, seed: int = 0) -> Self:
        """He's initialisation, in place, for inputs of about unit variance. Outputs start small."""
        rng = np.random.default_rng(seed)
        for weights in self.weights:
            weights[:] = rng.standard_normal(weights.shape, np.float32) * math.sqrt(2 / len(weights))
        self.weights[-1] *= 0.1
        return self

    def filled(self, parameters: Array) -> Self:
        """With these parameters, in place. Raises ValueError if they do not fit."""
        self.parameters[:] = parameters.reshape(self.parameters.shape)
        return self

    def apply(self, layer: int, inputs: Array) -> Array:
        values = inputs @ self.weights[layer]
        values += self.biases[layer]
        return values

    def set_gradient(self, layer: int, inputs: Array, error: Array) -> None:
        """Make this layer the gradient of a like one's, given its inputs and the gradient of its outputs."""
        np.matmul(inputs.T, error, out=self.weights[layer])
        np.matmul(np.ones(len(error), np.float32), error, out=self.biases[layer])

    def to_arrays(self) -> dict[str, Array]:
        return {"sizes": np.array(self.sizes), "parameters": self.parameters.copy()}

    def __reduce__(self) -> tuple[object, ...]:
        # A copy made field by field would have weights that are no longer views of its parameters.
        return type(self).from_arrays, (self.to_arrays(),)  # type: ignore[attr-defined]


class Network(Layers):
    def __init__(self, sizes: Sequence[int]) -> None:
        """`sizes` gives the width of the input, of each hidden layer and of the output."""
        self.sizes = tuple(int(size) for size in sizes)
        super().__init__(list(pairwise(self.sizes)))

    @classmethod
    def random(cls, sizes: Sequence[int], seed: int = 0) -> Network:
        return cls(sizes).randomised(seed)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Network:
        """The inverse of `to_arrays`. Raises ValueError if the arrays do not fit together."""
        return cls(list(arrays["sizes"])).filled(arrays["parameters"])

    def activations(self, inputs: Array, drop: Callable[[Array], None] | None = None) -> list[Array]:
        """The values of every layer, from the inputs to the outputs. `drop` may alter each hidden layer in place."""
        layers = [np.asarray(inputs, np.float32)]
        for layer in range(len(self.layers)):
            values = self.apply(layer, layers[-1])
            if layer + 1 < len(self.layers):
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
