"""Back-propagation through a feed-forward network, with dropout."""

from collections.abc import Callable

import numpy as np

from mlseg.nn.losses import Loss
from mlseg.nn.network import Network
from mlseg.nn.optimisers import Adam
from mlseg.runtime.jit import Array


class Dropout:
    """Zeroes a share of an array's values in place, and scales up the others by `boost`."""

    def __init__(self, share: float, seed: int) -> None:
        self._dropped, self._rng = round(256 * share), np.random.default_rng(seed)
        self.boost = np.float32(256 / (256 - self._dropped))

    def __call__(self, values: Array) -> None:
        if self._dropped:
            draws = self._rng.bit_generator.random_raw(values.size // 8 + 1).view(np.uint8)[: values.size]
            values *= draws.reshape(values.shape) >= self._dropped
            values *= self.boost


class NetworkTrainer:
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
        self._dropout = Dropout(dropout, seed)
        self.slopes = Network(network.sizes)  # the last gradient
        self.seen: list[Array] = []  # each layer's input in the last batch

    def gradient(self, inputs: Array, loss: Loss) -> tuple[float, Array]:
        """A batch's loss, and its gradient with respect to `network.parameters`, which the next call overwrites."""
        self.seen = layers = self.network.activations(inputs, self._dropout)
        value, error = loss(layers.pop())
        error = np.asarray(error, np.float32)
        for n in reversed(range(len(layers))):
            self.slopes.set_gradient(n, layers[n], error)
            if n > 0:
                error = error @ self.network.weights[n].T
                error *= layers[n] > 0
                error *= self._dropout.boost
        return value, self.slopes.parameters

    def step(self, inputs: Array, loss: Loss) -> float:
        """Learn from one batch. Returns its loss before the update."""
        value, gradient = self.gradient(inputs, loss)
        self._adam.descend(gradient)
        return value
