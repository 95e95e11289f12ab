"""Goodness of pronunciation (GOP): how well each aligned phone fits, against the phone that would have fitted best."""

import numpy as np

from mlseg.language.lexicon import NOISE
from mlseg.model.parameters import Parameters
from mlseg.model.tree import Tree
from mlseg.runtime.jit import Array

_FRAMES_A_SAMPLE = 4  # neighbouring acoustic vectors overlap, so little is lost
_TEMPERATURE = 4.0  # a frame whose log-likelihood is this far below the best phone's has a confidence of 1 / e
_SAMPLES_AT_ONCE = 1024


class Goodness:
    """Every mixture component as a Gaussian over single frames, linear in the products of z = [y, 1]."""

    def __init__(self, parameters: Parameters, tree: Tree) -> None:
        means, covariance = parameters.acoustic_means[:, 0], parameters.frame_covariances()
        residual = np.concatenate([np.broadcast_to(np.eye(means.shape[1]), covariance.shape), -means[..., None]], 2)
        form = residual.mT @ np.linalg.solve(covariance, residual)
        form[:, -1, -1] += np.linalg.slogdet(covariance)[1] - 2 * np.log(parameters.weights.clip(1e-9))
        self._rows, self._columns = np.triu_indices(form.shape[1])
        halves = np.where(self._rows == self._columns, -0.5, -1.0)
        self._weights = (form[:, self._rows, self._columns] * halves).astype(np.float32)
        self._first = np.searchsorted(tree.phone_of_state[parameters.state], np.arange(len(tree.first_unit) - 1))

    def phone_scores(self, features: Array) -> Array:
        """(phones, frames): the log-likelihood under each phone's best component, up to a constant."""
        extended = np.vstack([features.T, np.ones(len(features))]).astype(np.float32, order="C")
        scores = (extended[self._rows] * extended[self._columns]).T @ self._weights.T
        return np.maximum.reduceat(scores, self._first, axis=1).T

    def confidences(self, features: Array, phones: Array, frames: Array) -> Array:
        """From 0 to 1 for each phone in turn. Spoken noise fits anything, so it is left out, and gets 0."""
        # Sample evenly spaced frames from each phone. `owner` is the phone of each sample.
        counts = -(-frames // _FRAMES_A_SAMPLE)
        owner = np.repeat(np.arange(len(phones)), counts)
        place = (np.arange(len(owner)) - (counts.cumsum() - counts)[owner] + 0.5) / counts[owner]
        sampled = (frames.cumsum() - frames)[owner] + (place * frames[owner]).astype(int)
        deficits = np.empty(len(owner))
        for begin in range(0, len(owner), _SAMPLES_AT_ONCE):
            part = slice(begin, begin + _SAMPLES_AT_ONCE)
            scores = self.phone_scores(features[sampled[part]])
            scores[NOISE] = -np.inf
            deficits[part] = scores.max(0) - scores[phones[owner[part]], np.arange(scores.shape[1])]
        return np.bincount(owner, np.exp(-deficits / _TEMPERATURE)) / counts
