"""The cross entropy of a classifier's two choices: of the unit, and of the state within it."""

import numpy as np

from mlseg.model.classifier import Classifier
from mlseg.nn.losses import Loss, cross_entropy, softmax
from mlseg.runtime.jit import Array, bare_kernel, float32

_NEGLIGIBLE = 1e-4  # a probability too small to be worth its gradient


@bare_kernel
def _within_units(contexts: Array, vectors: Array, choices: Array, errors: Array, slopes: Array, work: Array) -> float:
    """A choice is a row of `vectors`, its state, and its unit's first state and size. Adds to both gradients."""
    total, size = 0.0, contexts.shape[1]
    for n in range(len(choices)):
        row, state, first, count = choices[n, 0], choices[n, 1], choices[n, 2], choices[n, 3]
        vector, error, top, mass = vectors[row], errors[row], float32(-np.inf), float32(0)
        for i in range(count):
            weights, score = contexts[first + i], float32(0)
            for j in range(size):
                score += weights[j] * vector[j]
            work[i], top = score, max(top, score)
        total += top - work[state - first]
        for i in range(count):
            work[i] = np.exp(max(work[i] - top, float32(-40)))
            mass += work[i]
        total += np.log(mass)
        for i in range(count):
            step = work[i] / mass - float32(first + i == state)
            if abs(step) > _NEGLIGIBLE:
                weights, slope = contexts[first + i], slopes[first + i]
                for j in range(size):
                    error[j] += step * weights[j]
                for j in range(size):
                    slope[j] += step * vector[j]
    return total


def state_loss(classifier: Classifier, states: Array, slopes: Array) -> Loss:
    """The loss also writes to `slopes` the gradient of its sum with respect to the contexts.

    `states` has a row for each row of outputs, which may stand for several frames.
    """
    first, contexts, states = classifier.first_state, classifier.contexts, states.ravel()

    def loss(outputs: Array) -> tuple[float, Array]:
        said = outputs.reshape(len(states), -1)
        split, units = len(first) - 1, np.searchsorted(first, states, "right") - 1
        value, said[:, :split] = cross_entropy(units)(said[:, :split].copy())
        vectors = np.hstack([said[:, split:], np.ones((len(said), 1), np.float32)])
        choices = np.column_stack([np.arange(len(states)), states, first[units], np.diff(first)[units]])
        errors, slopes[:] = np.zeros_like(vectors), 0
        work = np.empty(len(contexts), np.float32)
        value += _within_units(contexts, vectors, choices[np.argsort(states)], errors, slopes, work) / len(states)
        said[:, split:] = errors[:, :-1] / len(states)
        return value, outputs

    return loss


def through_states(classifier: Classifier, outputs: Array, errors: Array) -> tuple[Array, Array]:
    """A loss's gradients for the frames' outputs and for the contexts, from that for log P(state), (frames, S)."""
    starts, sizes = classifier.first_state[:-1], np.diff(classifier.first_state)
    vectors = np.hstack([outputs[:, len(starts) :], np.ones((len(outputs), 1), np.float32)])
    within, by_unit = vectors @ classifier.contexts.T, np.add.reduceat(errors, starts, 1)
    within = np.exp(np.maximum(within - np.maximum.reduceat(within, starts, 1).repeat(sizes, 1), -40))
    errors = errors - within * (by_unit / np.add.reduceat(within, starts, 1)).repeat(sizes, 1)
    by_unit -= softmax(outputs[:, : len(starts)].copy()) * by_unit.sum(1, keepdims=True)
    return np.hstack([by_unit, errors @ classifier.contexts[:, :-1]]), errors.T @ vectors
