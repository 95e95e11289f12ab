"""Growing mixtures, as far as each state's data allows."""

from dataclasses import replace

import numpy as np

from mlseg.model.parameters import PER_COMPONENT, Parameters
from mlseg.model.settings import ModelSettings
from mlseg.model.tree import FIRST_SPEECH_PHONE, Tree
from mlseg.runtime.jit import Array

_NUDGE = 0.4  # how far each half of a split moves, in standard deviations along the widest direction
_RIDGE = 0.01


def _widest(covariances: Array) -> Array:
    variances, directions = np.linalg.eigh(covariances)
    return _NUDGE * np.sqrt(variances[:, -1:].clip(0)) * directions[:, :, -1]


def split(parameters: Parameters, tree: Tree, settings: ModelSettings) -> Parameters:
    """Split the heaviest components of each state that has fewer than its data can train, at most doubling them."""
    first, state = parameters.first_component, parameters.state
    most = np.where(tree.phone_of_state < FIRST_SPEECH_PHONE, settings.silence_components, settings.max_components)
    wanted = np.minimum(np.add.reduceat(parameters.frames, first[:-1]) // settings.frames_per_component, most)
    rank = np.empty(len(state), np.int64)  # each component's place in its state, heaviest first
    rank[np.lexsort((-parameters.frames, state))] = np.arange(len(state)) - first[state]
    chosen = (rank < (wanted - np.diff(first))[state]) & (parameters.frames > settings.frames_per_component)
    if not chosen.any():
        return parameters

    origin = np.repeat(np.arange(len(state)), 1 + chosen)
    arrays = {name: getattr(parameters, name)[origin] for name in PER_COMPONENT}
    halves = chosen[origin]
    for name in ("frames", "segments", "weights"):
        arrays[name][halves] /= 2
    loading = parameters.loading[chosen]
    spread = parameters.frame_covariances(chosen)
    if settings.offsets == "none":
        # Only the hidden point can move. The ridge keeps it near, where the mapping hardly depends on it.
        inverse = np.linalg.solve(loading.mT @ loading + _RIDGE * np.eye(loading.shape[2]), loading.mT)
        reach = loading @ inverse
        name, nudge = "means", (inverse @ _widest(reach @ spread @ reach.mT)[..., None])[..., 0]
    else:
        name, nudge = "offsets", _widest(spread)
    arrays[name][halves, 0] += np.stack([nudge, -nudge], axis=1).reshape(-1, nudge.shape[1])
    return replace(parameters, inverse=None, **arrays)
