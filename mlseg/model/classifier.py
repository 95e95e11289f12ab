"""The paper's classification mapping as a network: from a window of acoustic vectors to a score for each state."""

from typing import NamedTuple

import numpy as np

from mlseg.features.frontend import windows
from mlseg.formants.network import Network
from mlseg.formats.bundle import Arrays, nest, unnest
from mlseg.runtime.jit import Array


class Classifier(NamedTuple):
    network: Network
    offsets: Array  # the frames that it sees, relative to the one classified
    log_priors: Array  # (S,)

    def frame_scores(self, features: Array, weight: float, begin: int, count: int) -> Array:
        """(S, count): weight x log P(state | frames) / P(state), less the same for the frame's best state."""
        outputs = self.network.forward(windows(features, begin, begin + count, self.offsets))
        outputs -= self.log_priors
        outputs -= outputs.max(1, keepdims=True)
        return np.multiply(outputs.T, np.float32(weight), order="C")

    def to_arrays(self) -> Arrays:
        return {"offsets": self.offsets, "log_priors": self.log_priors, **nest("network", self.network.to_arrays())}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Classifier":
        return cls(Network.from_arrays(unnest("network", arrays)), arrays["offsets"], arrays["log_priors"])
