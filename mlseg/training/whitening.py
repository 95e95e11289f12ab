"""Adam on gradients whose layer inputs are decorrelated, which learns about as much from half the batches."""

from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from mlseg.formants.network import Loss, Network, Trainer
from mlseg.runtime.jit import Array

_SAMPLE_EVERY, _REFRESH_EVERY = 8, 128  # steps
_MEMORY = 0.9
_DAMPING = 0.05  # of the mean eigenvalue


def inverse_root(moments: Array) -> Array:
    with threadpool_limits(1):  # so that the result does not depend on the number of threads
        values, vectors = np.linalg.eigh(moments)
        return (vectors / np.sqrt(values.clip(0) / values.mean() + _DAMPING)) @ vectors.T


class WhitenedTrainer(Trainer):
    def __init__(
        self, network: Network, rate: Callable[[int], float], weight_decay: float, dropout: float, seed: int
    ) -> None:
        super().__init__(network, rate, weight_decay=weight_decay, dropout=dropout, seed=seed)
        self._moments = [np.zeros((len(layer), len(layer)), np.float32) for layer in network.layers]
        self._whiteners: list[Array] = []

    def gradient(self, inputs: Array, loss: Loss) -> tuple[float, Array]:
        value, gradient = super().gradient(inputs, loss)
        if self.steps % _SAMPLE_EVERY == 0:
            for moments, seen in zip(self._moments, self._seen, strict=True):
                extended = np.pad(seen, ((0, 0), (0, 1)), constant_values=1)
                moments *= _MEMORY
                moments += extended.T @ extended
            if self.steps % _REFRESH_EVERY == 0 or self.steps.bit_count() == 1:
                self._whiteners = [inverse_root(moments) for moments in self._moments]
        for layer, whitener in zip(self._gradient.layers, self._whiteners, strict=True):
            layer[:] = whitener @ layer
        return value, gradient
