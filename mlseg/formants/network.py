"""A small feed-forward network in numpy: float32, ReLU hidden layers, a linear output, and Adam.

network = Network.random([inputs, 512, 512, classes])
trainer = Trainer(network, warm_cosine(2e-3, steps), dropout=0.1, weight_decay=0.01)
for batch, labels in batches:
    loss = trainer.step(batch, cross_entropy(labels))
log_posteriors = log_softmax(network.forward(frames))
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from mlseg.runtime.jit import Array, kernel

Loss = Callable[[Array], tuple[float, Array]]
"""From a batch's outputs, which it may overwrite, to the mean loss and its gradient with respect to them."""

_MEAN_DECAY, _SQUARE_DECAY = 0.9, 0.995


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


def warm_cosine(peak: float, steps: int, warm_up: float = 0.03) -> Callable[[int], float]:
    """A learning rate that rises to `peak` over the share `warm_up` of `steps`, then falls to zero on a cosine."""
    return lambda step: (
        peak * min(1, (step + 1) / (warm_up * steps)) * math.cos(min(step / steps, 1) * math.pi / 2) ** 2
    )


@kernel
def _adam(parameters: Array, gradient: Array, mean: Array, square: Array, rate: np.float32, kept: np.float32) -> None:
    tiny = np.float32(1e-16)  # keeps the averages of a dead unit clear of slow denormal numbers
    for i in range(len(parameters)):
        mean[i] += np.float32(1 - _MEAN_DECAY) * (gradient[i] - mean[i]) + tiny * tiny
        square[i] += np.float32(1 - _SQUARE_DECAY) * (gradient[i] * gradient[i] + tiny - square[i])
        parameters[i] = kept * parameters[i] - rate * mean[i] / np.sqrt(square[i] + tiny)


class Adam:
    """Updates a contiguous array in place, with decoupled weight decay."""

    def __init__(self, parameters: Array, rate: float | Callable[[int], float], weight_decay: float) -> None:
        """`rate` is the learning rate, or a function that gives it for each step, counted from 0."""
        self.steps = 0
        self._parameters, self._rate, self._weight_decay = parameters.reshape(-1), rate, weight_decay
        self._mean, self._square = np.zeros((2, parameters.size), np.float32)

    def descend(self, gradient: Array) -> None:
        rate = self._rate(self.steps) if callable(self._rate) else self._rate
        self.steps += 1
        unbiased = np.float32(rate * math.sqrt(1 - _SQUARE_DECAY**self.steps) / (1 - _MEAN_DECAY**self.steps))
        kept = np.float32(1 - rate * self._weight_decay)
        _adam(self._parameters, gradient.reshape(-1), self._mean, self._square, unbiased, kept)


class Trainer:
    """Trains a network in place by Adam, with dropout of hidden units."""

    def __init__(
        self,
        network: Network,
        rate: float | Callable[[int], float] = 1e-3,
        *,
        weight_decay: float = 0.0,
        dropout: float = 0.0,
        seed: int = 0,
    ) -> None:
        self.network = network
        self._adam = Adam(network.parameters, rate, weight_decay)
        self._dropped = round(256 * dropout)
        self._boost = np.float32(256 / (256 - self._dropped))
        self._rng = np.random.default_rng(seed)
        self.slopes = Network(network.sizes)  # the last gradient
        self.seen: list[Array] = []  # each layer's input in the last batch

    def _drop(self, values: Array) -> None:
        draws = self._rng.bit_generator.random_raw(values.size // 8 + 1).view(np.uint8)[: values.size]
        values *= draws.reshape(values.shape) >= self._dropped
        values *= self._boost

    def gradient(self, inputs: Array, loss: Loss) -> tuple[float, Array]:
        """A batch's loss, and its gradient with respect to `network.parameters`, which the next call overwrites."""
        self.seen = layers = self.network.activations(inputs, self._drop if self._dropped else None)
        value, error = loss(layers.pop())
        error = np.asarray(error, np.float32)
        for n in reversed(range(len(layers))):
            np.matmul(layers[n].T, error, out=self.slopes.weights[n])
            np.matmul(np.ones(len(error), np.float32), error, out=self.slopes.biases[n])
            if n > 0:
                error = error @ self.network.weights[n].T
                error *= layers[n] > 0
                if self._dropped:
                    error *= self._boost
        return value, self.slopes.parameters

    def step(self, inputs: Array, loss: Loss) -> float:
        """Learn from one batch. Returns its loss before the update."""
        value, gradient = self.gradient(inputs, loss)
        self._adam.descend(gradient)
        return value


def softmax(outputs: Array) -> Array:
    """Probabilities along the last axis, in place. None is below e⁻⁴⁰ of the largest: denormal numbers are slow."""
    outputs -= outputs.max(axis=-1, keepdims=True)
    np.exp(np.maximum(outputs, -40, out=outputs), out=outputs)
    outputs *= 1 / outputs.sum(axis=-1, keepdims=True)
    return outputs


def log_softmax(outputs: Array) -> Array:
    """Log probabilities along the last axis, in place."""
    outputs -= outputs.max(axis=-1, keepdims=True)
    outputs -= np.log(np.exp(outputs).sum(axis=-1, keepdims=True))
    return outputs


def cross_entropy(labels: Array) -> Loss:
    """The loss of a softmax over the outputs, given each row's class."""

    def loss(outputs: Array) -> tuple[float, Array]:
        error, rows = softmax(outputs), np.arange(len(labels))
        value = -float(np.log(error[rows, labels]).mean())
        error[rows, labels] -= 1
        error *= 1 / len(labels)
        return value, error

    return loss


def squared_error(targets: Array, weights: Array | float = 1.0) -> Loss:
    """Half the squared distance from `targets`, averaged over rows. `weights` broadcasts against the targets."""

    def loss(outputs: Array) -> tuple[float, Array]:
        difference = outputs - targets
        error = difference * weights / len(targets)
        return 0.5 * float(np.vdot(error, difference)), error

    return loss
