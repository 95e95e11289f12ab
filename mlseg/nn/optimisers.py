"""Adam, its learning-rate schedule, and a search for the maximum of a function that has no gradient."""

import math
from collections.abc import Callable

import numpy as np

from mlseg.runtime.jit import Array, kernel

_MEAN_DECAY, _SQUARE_DECAY = 0.9, 0.995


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


def compass_search(
    gain: Callable[[Array], float], start: Array, steps: Array, bounds: tuple[Array | float, Array | float], sizes: int
) -> Array:
    """A local maximum of `gain` within the bounds, which are the lowest and highest values of each coordinate.

    Each axis is tried both ways, and a move that gains is taken. When none gains, the steps are halved, until `sizes`
    sizes of step have been used.
    """
    point, best, (low, high) = start, gain(start), bounds
    for halvings in range(sizes):
        before = -np.inf
        while best > before:
            before = best
            for move in np.vstack([np.diag(steps), -np.diag(steps)]) / 2**halvings:
                moved = point + move
                if ((low <= moved) & (moved <= high)).all() and (value := gain(moved)) > best:
                    point, best = moved, value
    return point
