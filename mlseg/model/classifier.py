"""The paper's classification mapping as a network: from a window of acoustic vectors to a score for each state.

P(state) = P(its unit) P(state | unit). The network gives a score for each unit, and a vector that stands for the
context; a state's score within its unit is linear in that vector. Training need then score only one unit's states.

A convolutional network steps by two frames, and gives the outputs of both. At each step it takes such a window, or in a
model with a pretrained encoder, that encoder's vector.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mlseg.features.vectors import FRAMES_A_VECTOR
from mlseg.formats.bundle import Arrays, nest, unnest
from mlseg.model.frontend import windows
from mlseg.nn.convolution import ConvolutionalNetwork
from mlseg.nn.network import Network
from mlseg.runtime.jit import Array, bare_kernel

_VALUES_AT_ONCE = 1 << 16  # which stay in the cache


@bare_kernel
def _less_maxima(scores: Array, unit: Array, maxima: Array) -> None:
    """Take from each state's row the largest values of its unit."""
    for state in range(len(scores)):
        own, largest = scores[state], maxima[unit[state]]
        for frame in range(len(own)):
            largest[frame] = max(largest[frame], own[frame])
    for state in range(len(scores)):
        own, largest = scores[state], maxima[unit[state]]
        for frame in range(len(own)):
            own[frame] -= largest[frame]


@bare_kernel
def _add_rows(values: Array, unit: Array, sums: Array) -> None:
    for state in range(len(values)):
        own, total = values[state], sums[unit[state]]
        for frame in range(len(own)):
            total[frame] += own[frame]


@bare_kernel
def _shift_rows(scores: Array, unit: Array, shifts: Array, log_priors: Array) -> None:
    for state in range(len(scores)):
        own, shift, prior = scores[state], shifts[unit[state]], log_priors[state]
        for frame in range(len(own)):
            own[frame] = own[frame] + shift[frame] - prior


class Classifier(NamedTuple):
    network: Network | ConvolutionalNetwork  # its outputs are the units' scores, then the context vector's E values
    offsets: Array  # the frames that it sees, relative to the first that it classifies; none with an encoder
    first_state: Array  # (units + 1,)
    contexts: Array  # (S, E + 1): each state's weights on the context vector, and its bias
    log_priors: Array  # (S,)

    def frame_scores(self, features: Array, weight: float, begin: int, count: int) -> Array:
        """(S, count): weight x log P(state | frames) / P(state), less the same for the frame's best state."""
        if isinstance(self.network, ConvolutionalNetwork):
            return self.vector_scores(partial(self._paired, features), weight, begin, count)
        return self.state_scores(self.network.forward(windows(features, begin, begin + count, self.offsets)), weight)

    def _paired(self, features: Array, begin: int, end: int) -> Array:
        return windows(features, FRAMES_A_VECTOR * begin, FRAMES_A_VECTOR * end, self.offsets, FRAMES_A_VECTOR)

    def vector_scores(self, read: Callable[[int, int], Array], weight: float, begin: int, count: int) -> Array:
        """The same, from a function that reads the inputs of a range of steps."""
        assert isinstance(self.network, ConvolutionalNetwork)
        first, end, reach = begin // FRAMES_A_VECTOR, (begin + count - 1) // FRAMES_A_VECTOR + 1, self.network.reach
        outputs = self.network.forward(read(first - reach, end + reach))
        frames = outputs.reshape(FRAMES_A_VECTOR * len(outputs), -1)
        return self.state_scores(frames[begin - FRAMES_A_VECTOR * first :][:count], weight)

    def state_scores(self, outputs: Array, weight: float) -> Array:
        """The same, from the network's outputs for each frame."""
        count, units, outputs = len(outputs), len(self.first_state) - 1, outputs.T.copy()
        scores = self.contexts @ np.vstack([outputs[units:], np.ones(count, np.float32)])
        unit = np.arange(units).repeat(np.diff(self.first_state))
        _less_maxima(scores, unit, np.full((units, count), -np.inf, scores.dtype))
        sums, step = np.zeros((units, count), scores.dtype), 1 + _VALUES_AT_ONCE // count
        for first in range(0, len(scores), step):
            _add_rows(np.exp(scores[first : first + step]), unit[first:], sums)
        _shift_rows(scores, unit, outputs[:units] - np.log(sums), self.log_priors)
        scores -= scores.max(0)
        scores *= np.float32(weight)
        return scores

    def to_arrays(self) -> Arrays:
        return dict(zip(self._fields[1:], self[1:], strict=True)) | nest("network", self.network.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Classifier:
        kind = ConvolutionalNetwork if "network.spacings" in arrays else Network
        return cls(kind.from_arrays(unnest("network", arrays)), *(arrays[name] for name in cls._fields[1:]))


def from_format_1(arrays: Arrays) -> Arrays:
    """That network had an output for each state: the same as one unit, with the last hidden layer as the context."""
    old = Network.from_arrays(unnest("network", arrays))
    *sizes, states = old.sizes
    new = Network([*sizes, 1 + sizes[-1]])
    for layer, kept in zip(new.layers[:-1], old.layers, strict=False):
        layer[:] = kept
    new.weights[-1][:, 1:] = np.eye(sizes[-1])
    rest = np.array([0, states]), old.layers[-1].T.copy(), arrays["log_priors"]
    return Classifier(new, arrays["offsets"], *rest).to_arrays()
