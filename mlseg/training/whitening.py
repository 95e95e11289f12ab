"""A classifier's steps of Adam, on gradients whose layer inputs are decorrelated, which learns more from each batch."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from mlseg.model.classifier import Classifier
from mlseg.nn.convolution import ConvolutionTrainer
from mlseg.nn.network import Network
from mlseg.nn.optimisers import Adam
from mlseg.nn.trainer import NetworkTrainer
from mlseg.runtime.jit import Array
from mlseg.training.state_loss import state_loss

PARTS = 4  # of a batch, whatever the number of threads, so that the result does not depend on it
_SAMPLE_EVERY, _REFRESH_EVERY = 8, 128  # steps
_MEMORY = 0.9
_DAMPING = 0.05  # of the mean eigenvalue
CONTEXT_RATE = 3.0  # as a multiple of the network's, since most states are seldom seen


def inverse_root(moments: Array) -> Array:
    values, vectors = np.linalg.eigh(moments)
    return (vectors / np.sqrt(values.clip(0) / values.mean() + _DAMPING)) @ vectors.T


def summed(total: Array, *others: Array) -> Array:
    for other in others:
        total += other
    return total


class WhitenedTrainer:
    """Trains a classifier in place. The threads are Python's, since BLAS's own stall when the machine is busy."""

    def __init__(
        self, classifier: Classifier, rate: Callable[[int], float], weight_decay: float, dropout: float, seed: int
    ) -> None:
        network, self._classifier = classifier.network, classifier
        kind: Any = NetworkTrainer if isinstance(network, Network) else ConvolutionTrainer
        self._parts = [kind(network, dropout=dropout, seed=PARTS * seed + part) for part in range(PARTS)]
        self._context_slopes = np.zeros((PARTS, *classifier.contexts.shape), np.float32)
        self._adams = [Adam(layer, rate, weight_decay) for layer in network.layers]
        self._context_adam = Adam(classifier.contexts, lambda step: CONTEXT_RATE * rate(step), weight_decay)
        self._moments: list[Array] = [np.zeros((len(layer), len(layer)), np.float32) for layer in network.layers]
        self._whiteners = list(self._moments)

    def _update(self, layer: int) -> None:
        """The layer after the network's last is the contexts."""
        if layer == len(self._adams):
            self._context_adam.descend(summed(*self._context_slopes))
            return
        steps = self._adams[layer].steps
        if steps % _SAMPLE_EVERY == 0:
            seen = np.concatenate([part.seen[layer] for part in self._parts])
            seen = np.pad(seen, ((0, 0), (0, 1)), constant_values=1)
            self._moments[layer] = _MEMORY * self._moments[layer] + seen.T @ seen
            if steps % _REFRESH_EVERY == 0 or steps.bit_count() == 1:
                self._whiteners[layer] = inverse_root(self._moments[layer])
        self._adams[layer].descend(
            self._whiteners[layer] @ summed(*(part.slopes.layers[layer] for part in self._parts))
        )

    def step(self, inputs: Array, states: Array, threads: Executor) -> float:
        """Learn from one batch. Returns its cross entropy before the update."""
        losses = map(
            partial(state_loss, self._classifier), np.array_split(states, PARTS), self._context_slopes, strict=True
        )
        values = [
            value
            for value, _ in threads.map(
                type(self._parts[0]).gradient, self._parts, np.array_split(inputs, PARTS), losses
            )
        ]
        list(threads.map(self._update, range(len(self._adams) + 1)))
        return float(np.mean(values))
