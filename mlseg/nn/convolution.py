"""A residual network of convolutions over time, and back-propagation through it.

A linear layer takes each frame's inputs to the network's width. Each block then adds to its input the rectified
convolution of that input's normalised values, over three frames. A last linear layer gives the outputs.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from mlseg.nn.losses import Loss
from mlseg.nn.network import Layers
from mlseg.nn.trainer import Dropout
from mlseg.runtime.jit import Array


def _normalised(values: Array) -> tuple[Array, Array]:
    """Each row with a mean square of one, and the factor that made it so."""
    factor = 1 / np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1] + np.float32(1e-6))[:, None]
    return values * factor, factor


def _through_normalisation(error: Array, normalised: Array, factor: Array) -> Array:
    error -= normalised * (np.einsum("ij,ij->i", error, normalised) / error.shape[1])[:, None]
    error *= factor
    return error


def _windows(values: Array, spacing: int) -> Array:
    """Each row between those `spacing` before and after it, which are zero beyond the ends."""
    windows = np.zeros((len(values), 3, values.shape[1]), values.dtype)
    windows[spacing:, 0], windows[:, 1], windows[:-spacing, 2] = values[:-spacing], values, values[spacing:]
    return windows.reshape(len(values), 3 * values.shape[1])


def _through_windows(error: Array, spacing: int) -> Array:
    before, own, after = np.split(error, 3, axis=1)
    own = own.copy()
    own[:-spacing] += before[spacing:]
    own[spacing:] += after[:-spacing]
    return own


class ConvolutionalNetwork(Layers):
    """`sizes` has the widths of the inputs, blocks and outputs; `spacings` has each block's dilation, in frames."""

    def __init__(self, sizes: Sequence[int], spacings: Sequence[int]) -> None:
        inputs, width, outputs = self.sizes = tuple(int(size) for size in sizes)
        self.spacings = tuple(int(spacing) for spacing in spacings)
        super().__init__([(inputs, width), *[(3 * width, width)] * len(self.spacings), (width, outputs)])

    @property
    def reach(self) -> int:
        """How many frames on each side an output depends on."""
        return sum(self.spacings)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> ConvolutionalNetwork:
        return cls(list(arrays["sizes"]), list(arrays["spacings"])).filled(arrays["parameters"])

    def to_arrays(self) -> dict[str, Array]:
        return super().to_arrays() | {"spacings": np.array(self.spacings)}

    def forward(self, inputs: Array) -> Array:
        """(frames, inputs) to the outputs of all but the `reach` frames at each end, which lack some context."""
        return ConvolutionTrainer.run(self, inputs, Dropout(0, 0), shrink=True)[0]


class ConvolutionTrainer:
    """Finds gradients, with dropout of the blocks' outputs."""

    def __init__(self, network: ConvolutionalNetwork, *, dropout: float = 0.0, seed: int = 0) -> None:
        self.network, self._dropout = network, Dropout(dropout, seed)
        self.slopes = ConvolutionalNetwork(network.sizes, network.spacings)  # the last gradient
        self.seen: list[Array] = []  # each layer's input in the last batch

    @staticmethod
    def run(
        network: ConvolutionalNetwork, inputs: Array, drop: Dropout, shrink: bool = False
    ) -> tuple[Array, list[Array], list[tuple[Array, Array]], list[Array]]:
        """The outputs; each layer's input; each normalisation's result and factor; and what each block added.

        With `shrink`, each block leaves out the frames whose windows overhang the ends.
        """
        seen, norms, added = [inputs], [], []
        values = network.apply(0, inputs)
        for layer, spacing in enumerate(network.spacings, 1):
            norms.append(_normalised(values))
            kept = slice(spacing, -spacing) if shrink else slice(None)
            seen.append(_windows(norms[-1][0], spacing)[kept])
            values = values[kept]
            added.append(block := network.apply(layer, seen[-1]))
            drop(np.maximum(block, 0, out=block))
            values += block
        norms.append(_normalised(values))
        seen.append(norms[-1][0])
        return network.apply(-1, seen[-1]), seen, norms, added

    def gradient(self, inputs: Array, loss: Loss) -> tuple[float, Array]:
        """The loss on consecutive frames, and its gradient, which the next call overwrites."""
        network = self.network
        outputs, self.seen, norms, added = self.run(network, inputs, self._dropout)
        value, error = loss(outputs)
        self.slopes.set_gradient(-1, self.seen[-1], error)
        error = _through_normalisation(error @ network.weights[-1].T, *norms[-1])
        for block, spacing in reversed(list(enumerate(network.spacings))):
            own = error * (added[block] > 0)
            own *= self._dropout.boost
            self.slopes.set_gradient(block + 1, self.seen[block + 1], own)
            error += _through_normalisation(
                _through_windows(own @ network.weights[block + 1].T, spacing), *norms[block]
            )
        self.slopes.set_gradient(0, inputs, error)
        return value, self.slopes.parameters
