"""Loss functions. Each takes a batch's outputs, which it may overwrite, and gives the mean loss and its gradient."""

from collections.abc import Callable

import numpy as np

from mlseg.runtime.jit import Array

Loss = Callable[[Array], tuple[float, Array]]


def softmax(outputs: Array) -> Array:
    """Probabilities along the last axis, in place. None is below e⁻⁴⁰ of the largest: denormal numbers are slow."""
    outputs -= outputs.max(axis=-1, keepdims=True)
    np.exp(np.maximum(outputs, -40, out=outputs), out=outputs)
    outputs *= 1 / outputs.sum(axis=-1, keepdims=True)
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
