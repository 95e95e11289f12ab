"""Adam on gradients whose layer inputs are decorrelated, which learns more from each batch."""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from mlseg.formants.network import Network, Trainer, cross_entropy
from mlseg.runtime.jit import Array

PARTS = 4  # of a batch, whatever the number of threads, so that the result does not depend on it
_SAMPLE_EVERY, _REFRESH_EVERY = 8, 128  # steps
_MEMORY = 0.9
_DAMPING = 0.05  # of the mean eigenvalue


def inverse_root(moments: Array) -> Array:
    values, vectors = np.linalg.eigh(moments)
    return (vectors / np.sqrt(values.clip(0) / values.mean() + _DAMPING)) @ vectors.T


class WhitenedTrainer:
    """Trains a classifier in place. The threads are Python's, since BLAS's own stall when the machine is busy."""

    def __init__(
        self, network: Network, rate: Callable[[int], float], weight_decay: float, dropout: float, seed: int
    ) -> None:
        self._adam = Trainer(network, rate, weight_decay=weight_decay)
        self._parts = [Trainer(network, dropout=dropout, seed=PARTS * seed + part) for part in range(PARTS)]
        self._moments: list[Array] = [np.zeros((len(layer), len(layer)), np.float32) for layer in network.layers]
        self._whiteners = list(self._moments)

    def _whiten(self, layer: int) -> None:
        steps = self._adam.steps
        if steps % _SAMPLE_EVERY == 0:
            seen = np.concatenate([part.seen[layer] for part in self._parts])
            seen = np.pad(seen, ((0, 0), (0, 1)), constant_values=1)
            self._moments[layer] = _MEMORY * self._moments[layer] + seen.T @ seen
            if steps % _REFRESH_EVERY == 0 or steps.bit_count() == 1:
                self._whiteners[layer] = inverse_root(self._moments[layer]) / PARTS
        total, *others = (part.slopes.layers[layer] for part in self._parts)
        for other in others:
            total += other
        np.matmul(self._whiteners[layer], total, out=self._adam.slopes.layers[layer])

    def step(self, inputs: Array, labels: Array, threads: Executor) -> float:
        """Learn from one batch. Returns its cross entropy before the update."""
        losses = map(cross_entropy, np.array_split(labels, PARTS))
        values = [
            value for value, _ in threads.map(Trainer.gradient, self._parts, np.array_split(inputs, PARTS), losses)
        ]
        list(threads.map(self._whiten, reversed(range(len(self._moments)))))
        self._adam.descend()
        return float(np.mean(values))
