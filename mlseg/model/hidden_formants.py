"""What a model heard in an aligned utterance: the posterior of its hidden trajectory, and of the formants in Hz.

This is the paper's inverse mapping, xi, from acoustic vectors to a distribution over trajectories (section 4.2).
"""

import numpy as np

from mlseg.corpus.corpus import Item, Speaker
from mlseg.features.anchors import ANCHORED_FORMANTS, track_values
from mlseg.formats.archive import read_entry
from mlseg.model.model import Model
from mlseg.model.parameters import Parameters
from mlseg.model.posterior import Hidden, Observations, hidden_tables, hidden_trajectory
from mlseg.model.segments import best_components
from mlseg.model.tables import compile_tables
from mlseg.model.weights import ALIGNMENT_WEIGHTS
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

# The deviation of log F1 to F3 about the trajectory, from the posterior's errors on AN4's vowels (see docs/model.md).
_DEPARTURE = np.array([0.085, 0.075, 0.05])


def _hidden(parameters: Parameters) -> Hidden:
    hidden, inverse = hidden_tables(parameters), parameters.inverse
    if inverse is None:
        return hidden
    roots = np.linalg.cholesky(parameters.covariances)
    probes = inverse[:, None] @ roots
    ratios, rotation = np.linalg.eigh((parameters.loading[:, None] @ roots).mT @ probes)
    return hidden._replace(factors=roots @ rotation, probes=(probes @ rotation).mT.copy(), ratios=ratios.clip(0))


class HiddenLayer:
    """Make one for a model and use it for many utterances. It can be shared by threads and sent to workers."""

    def __init__(self, model: Model) -> None:
        self._frontend, self._noise = model.frontend, model.settings.tracker_noise
        self._tables = compile_tables(model.parameters, ALIGNMENT_WEIGHTS)
        self._hidden = _hidden(model.parameters)
        self.has_formants = model.settings.formants
        tracks = model.frontend.tracks * bool(model.frontend.anchored)
        self.other_tracks = range(ANCHORED_FORMANTS * self.has_formants, tracks)  # amplitudes, or the user's own

    def trajectory(self, item: Item, alignment: Array, tracker: bool = False) -> tuple[Array, Array]:
        """The posterior mean and variance of x, each (frames, q): from cepstra alone, or joined with the tracker.

        `item` must carry the speaker transform that the alignment was made with, as a prepared pass's corpus does.
        """
        if tracker and item.formants is None:
            raise MlsegError(f"{item.id}: has no tracks to join with its cepstra")
        features = self._frontend.features(item)
        anchors = self._frontend.anchors(self._noise, item if tracker else item._replace(formants=None))
        segments, _ = best_components(self._tables, features, alignment)
        return hidden_trajectory(self._hidden, Observations(features, *anchors), segments)

    def in_hertz(self, speaker: Speaker, means: Array, variances: Array) -> tuple[Array, Array]:
        """F1 to F3 and their standard deviations, each (frames, 3).

        The hidden layer is normalised by speaker. If the corpus was read with its formants, the speaker's own mean
        and spread undo that; otherwise a typical training speaker's do.
        """
        if not self.has_formants:
            raise MlsegError("this model's intermediate layer is not anchored to formants")
        centre, spread = (values[:ANCHORED_FORMANTS] for values in self._frontend.formant_scale(speaker))
        hertz = np.exp(centre + spread * means[:, :ANCHORED_FORMANTS])
        return hertz, hertz * spread * np.sqrt(variances[:, :ANCHORED_FORMANTS])

    def in_own_units(self, speaker: Speaker, means: Array, variances: Array) -> tuple[Array, Array]:
        """The same for `other_tracks`, in the units of their archive."""
        centre, spread = (values[self.other_tracks] for values in self._frontend.formant_scale(speaker))
        return centre + spread * means[:, self.other_tracks], spread * np.sqrt(variances[:, self.other_tracks])

    def formants(self, item: Item, alignment: Array, tracker: bool = False) -> tuple[Array, Array]:
        """The F1 to F3 that were spoken, in Hz, and their standard deviations, each (frames, 3).

        A real formant departs from its segment's trajectory, however well that is known. So the trajectory's posterior
        is widened by `_DEPARTURE`. With `tracker`, it is then multiplied by each frame's own measurement.
        """
        hertz, deviations = self.in_hertz(item.speaker, *self.trajectory(item, alignment, tracker))
        variances = np.square(deviations / hertz) + np.square(_DEPARTURE)
        if tracker and item.formants:
            logs, doubts = (part[:, :ANCHORED_FORMANTS] for part in track_values(read_entry(item.formants), own=False))
            trust = variances / (variances + doubts)
            hertz, variances = hertz * np.exp(trust * (logs - np.log(hertz))), trust * doubts
        return hertz, hertz * np.sqrt(variances)
