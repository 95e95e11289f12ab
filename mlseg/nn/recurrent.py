"""A long short-term memory (LSTM) network that predicts the next symbol, and back-propagation through time."""

from collections.abc import Mapping, Sequence

import numpy as np

from mlseg.nn.losses import cross_entropy
from mlseg.nn.network import Layers
from mlseg.nn.trainer import Dropout
from mlseg.runtime.jit import Array

PADDING = -1  # after the end of a sequence
_EMBEDDING, _INPUT, _RECURRENT, _OUTPUT = range(4)
_GATES = 4  # input, forget and output, then the new value


class RecurrentNetwork(Layers):
    """`sizes` has the number of symbols, and the widths of their embeddings and of the memory."""

    def __init__(self, sizes: Sequence[int]) -> None:
        symbols, embedding, width = self.sizes = tuple(int(size) for size in sizes)
        super().__init__([(symbols, embedding), (embedding, _GATES * width), (width, _GATES * width), (width, symbols)])

    @classmethod
    def random(cls, sizes: Sequence[int], seed: int = 0) -> RecurrentNetwork:
        """Embeddings have unit variance. The other weights are small, so that no gate starts saturated."""
        network, rng = cls(sizes), np.random.default_rng(seed)
        for layer, weights in enumerate(network.weights):
            weights[:] = rng.standard_normal(weights.shape) / (1 if layer == _EMBEDDING else (3 * sizes[-1]) ** 0.5)
        return network

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> RecurrentNetwork:
        return cls(list(arrays["sizes"])).filled(arrays["parameters"])

    def empty_states(self, count: int) -> Array:
        """(2, count, width): the outputs and the cells, before any symbol."""
        return np.zeros((2, count, self.sizes[-1]), np.float32)

    def _advance(self, gates: Array, states: Array) -> Array:
        """The next states. `gates` comes with the symbols' part of the gates' inputs, and leaves with their values."""
        gates += states[0] @ self.weights[_RECURRENT]
        logistic = gates[:, : 3 * self.sizes[-1]]
        logistic *= 0.5
        np.tanh(gates, out=gates)
        logistic *= 0.5
        logistic += 0.5
        admit, keep, show, new = gates.reshape(len(gates), _GATES, -1).swapaxes(0, 1)
        cells = keep * states[1] + admit * new
        return np.array([show * np.tanh(cells), cells])

    def step(self, symbols: Array, states: Array) -> tuple[Array, Array]:
        """The states after one more symbol each, and the log-probabilities of the symbol after that."""
        states = self._advance(self.apply(_INPUT, self.weights[_EMBEDDING][symbols]), states)
        scores = self.apply(_OUTPUT, states[0])
        scores -= scores.max(1, keepdims=True)
        return states, scores - np.log(np.exp(scores).sum(1, keepdims=True))

    def gradient(self, symbols: Array, drop: Dropout) -> tuple[float, Array]:
        """The mean cross entropy of all but the first row of `symbols`, (time, sequences), and its gradient."""
        (steps, count), width, slopes = symbols[1:].shape, self.sizes[-1], RecurrentNetwork(self.sizes)
        inputs, targets = symbols[:-1].ravel(), symbols[1:].ravel()
        embedded, real = self.weights[_EMBEDDING][inputs], targets != PADDING
        gates, states = self.apply(_INPUT, embedded).reshape(steps, count, -1), [self.empty_states(count)]
        for own in gates:
            states.append(self._advance(own, states[-1]))
        outputs, cells = np.stack(states, axis=1)
        seen = outputs[1:].reshape(-1, width)[real]
        drop(seen)
        value, error = cross_entropy(targets[real])(self.apply(_OUTPUT, seen))
        slopes.set_gradient(_OUTPUT, seen, error)
        errors = np.zeros((steps, count, width), np.float32)
        errors.reshape(-1, width)[real] = error @ self.weights[_OUTPUT].T * (seen != 0) * drop.boost

        # Each gate's value is replaced by the gradient of its input, from the last step back.
        backward, (later, cell_error) = self.weights[_RECURRENT].T.copy(), self.empty_states(count)
        for time in reversed(range(steps)):
            parts = gates[time].reshape(count, _GATES, -1).swapaxes(0, 1)
            admit, keep, show, new = parts.copy()
            error, squashed = errors[time] + later, np.tanh(cells[time + 1])
            cell_error += error * show * (1 - squashed * squashed)
            parts[0] = cell_error * new * admit * (1 - admit)
            parts[1] = cell_error * cells[time] * keep * (1 - keep)
            parts[2] = error * outputs[time + 1] * (1 - show)
            parts[3] = cell_error * admit * (1 - new * new)
            later, cell_error = gates[time] @ backward, cell_error * keep
        error = gates.reshape(steps * count, -1)
        np.matmul(outputs[:-1].reshape(-1, width).T, error, out=slopes.weights[_RECURRENT])
        slopes.set_gradient(_INPUT, embedded, error)
        np.add.at(slopes.weights[_EMBEDDING], inputs, error @ self.weights[_INPUT].T)
        return value, slopes.parameters
