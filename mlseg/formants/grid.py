"""A distribution over a formant is a histogram on a grid of log frequencies that spans men, women and children."""

import numpy as np

from mlseg.runtime.jit import Array

BINS = 64
LIMITS = np.array([(170, 1500), (480, 4000), (1200, 5200), (2300, 6600)], np.float32)
_LOW = np.log(LIMITS[:, 0])
STEP = (np.log(LIMITS[:, 1]) - _LOW) / (BINS - 1)


def to_bins(hertz: Array) -> Array:
    """Places on the grid, not rounded, of F1 to F4 along the last axis."""
    return (np.log(hertz) - _LOW) / STEP


def to_hertz(bins: Array) -> Array:
    return np.exp(_LOW + STEP * bins)


def bell(centres: Array, widths: Array | float) -> Array:
    """Gaussian histograms along a new last axis, with centres and standard deviations in bins."""
    distance = np.arange(BINS, dtype=np.float32) - np.clip(centres, 0, BINS - 1)[..., None]
    distance /= np.asarray(widths, np.float32)[..., None]
    heights = np.exp(-0.5 * np.minimum(distance * distance, 60))
    return heights / heights.sum(axis=-1, keepdims=True)
