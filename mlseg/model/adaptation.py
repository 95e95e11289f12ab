"""Maximum a posteriori (MAP) re-estimation of a trained model on other speech (Gauvain and Lee, 1994).

The model is its own prior, so a state that is not heard stays as it is, and one that is heard for long enough is in
effect trained afresh. The intermediate layer is left alone: the acoustic offsets and the noise take up the change.
A component's mean moves first with its whole unit, and then by itself, as far as the frames of each allow.
"""

from dataclasses import replace

import numpy as np

from mlseg.model.alignment import FRAMES, JUMP, STATE
from mlseg.model.parameters import Parameters
from mlseg.model.segments import best_components, frame_shapes
from mlseg.model.tables import compile_tables
from mlseg.model.tree import FIRST_SPEECH_PHONE, Tree
from mlseg.model.weights import ALIGNMENT_WEIGHTS
from mlseg.runtime.jit import Array

# The strength of each prior. None was fitted: the last two are those of training.
_MEAN_PRIOR = 30.0  # frames, which are about ten tokens of a phone
_NOISE_PRIOR = 300.0  # frames
_SEGMENT_PRIOR = 10.0  # segments, for mixture weights, durations and transitions


def _drawn_to(prior: Array, counts: Array) -> Array:
    smoothed = counts * (prior > 0) + _SEGMENT_PRIOR * prior
    return smoothed / smoothed.sum(1, keepdims=True)


class Adaptation:
    """Sums over aligned speech, of how far it lies from the mean trajectories of `current`."""

    def __init__(self, current: Parameters, tree: Tree) -> None:
        self._current, self._tables = current, compile_tables(current, ALIGNMENT_WEIGHTS)
        self._unit = tree.unit_of_state[current.state]
        self._is_pause = tree.phone_of_state[current.state] < FIRST_SPEECH_PHONE
        count, _, dimension = current.offsets.shape
        self._frames, self._segments, self._errors = np.zeros(count), np.zeros(count), np.zeros((count, dimension))
        self._squares = np.zeros((len(tree.roots), dimension, dimension))
        self._durations, self._transitions = np.zeros(current.durations.shape), np.zeros(current.transitions.shape)

    def add(self, features: Array, alignment: Array, counted: Array) -> None:
        """`counted` says which frames are to be learnt from. A segment counts if its first frame does."""
        components, starts, lengths = best_components(self._tables, features, alignment)[0].T
        states, jumps = alignment[alignment[:, FRAMES] > 0][counted[starts]][:, [STATE, JUMP]].T
        np.add.at(self._segments, components[counted[starts]], 1)
        np.add.at(self._durations, (states, lengths[counted[starts]] - 1), 1)
        np.add.at(self._transitions, (states, jumps), 1)
        segment, shapes = frame_shapes(self._current.basis.values, lengths)
        owner = components[segment[counted]]
        errors = features[counted] - np.einsum("tk,tkd->td", shapes[counted], self._current.acoustic_means[owner])
        np.add.at(self._frames, owner, 1)
        np.add.at(self._errors, owner, errors)
        for unit in np.unique(units := self._unit[owner]):
            own = errors[units == unit]
            self._squares[unit] += own.T @ own

    def _by_unit(self, sums: Array) -> Array:
        """For each component, the total of its unit."""
        return np.add.reduceat(sums, np.flatnonzero(np.diff(self._unit, prepend=-1)))[self._unit]

    def estimate(self, prior: Parameters) -> Parameters:
        """`prior` is the model as it was before any adaptation."""
        frames, moved = self._frames[:, None], self._current.offsets[:, 0] - prior.offsets[:, 0]
        errors, unit_frames = self._errors + frames * moved, self._by_unit(frames)
        shift = self._by_unit(errors) / (unit_frames + _MEAN_PRIOR)
        shift += (errors - frames * shift) / (frames + _MEAN_PRIOR)
        offsets, step = prior.offsets.copy(), shift - moved
        offsets[:, 0] += shift
        half = step[:, :, None] * (0.5 * frames * step - self._errors)[:, None, :]
        scatter = self._squares[self._unit] + self._by_unit(half + half.mT)
        noise = (scatter + _NOISE_PRIOR * prior.noise[:]) / (unit_frames[:, :, None] + _NOISE_PRIOR)
        noise[self._is_pause] = prior.noise[self._is_pause]  # these components are too unlike to share their scatter
        weights = self._segments + _SEGMENT_PRIOR * prior.weights
        return replace(
            prior,
            offsets=offsets,
            noise=noise,
            weights=weights / np.add.reduceat(weights, prior.first_component[:-1])[prior.state],
            durations=_drawn_to(prior.durations, self._durations),
            transitions=_drawn_to(prior.transitions, self._transitions),
        )
