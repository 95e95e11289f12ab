"""Noise covariances that a class of states shares: one, or a function of the hidden point (paper, section 3.2)."""

import numpy as np

from mlseg.model.parameters import Parameters
from mlseg.model.settings import ModelSettings
from mlseg.runtime.jit import Array

_ROUNDS = 8  # of soft k-means


def _nearness(points: Array, frames: Array, count: int) -> Array:
    """(points, centres): each point's shares in up to `count` centres, placed among the points by soft k-means."""
    frames = frames + 1
    mean = frames @ points / frames.sum()
    width = frames @ ((points - mean) ** 2).sum(1) / (frames.sum() * count) + 1e-6

    def distances(centres: Array) -> Array:
        return ((points[:, None] - centres) ** 2).sum(2)

    centres = points[[frames.argmax()]]
    while len(centres) < min(count, len(points)):
        centres = np.vstack([centres, points[(frames * distances(centres).min(1)).argmax()]])
    for _ in range(_ROUNDS):
        apart = distances(centres)
        shares = np.exp(np.maximum((apart.min(1, keepdims=True) - apart) / width, -30))
        shares /= shares.sum(1, keepdims=True)
        centres = (shares.T * frames) @ points / (frames @ shares)[:, None]
    return shares


def shared_noise(parameters: Parameters, scatter: Array, overall: Array, settings: ModelSettings) -> Array:
    """R(x) = sum_j share_j(x) R_j at each component's mean mid-point. A class has its own R_j; with one, R is tied."""
    noise = np.empty(scatter.shape)
    for index in np.unique(parameters.classes):
        own = parameters.classes == index
        frames = parameters.frames[own]
        shares = _nearness(parameters.means[own, 0], frames, settings.noise_centres if settings.noise == "point" else 1)
        pooled = np.tensordot(shares.T, scatter[own], 1) + settings.noise_prior * overall
        noise[own] = np.tensordot(shares / (frames @ shares + settings.noise_prior), pooled, 1)
    return noise
