"""Moving phone boundaries to where the sound changes.

Training gives a model no reason to start a phone where a phonetician would: a state may as well straddle a change as
stop at it. So each boundary goes to the sharpest change nearby, unless it already lies within that change.
"""

import numpy as np

from mlseg.features.cepstra import MfccSettings, log_bands
from mlseg.runtime.jit import Array

_LOUDNESS_POWER = 1 / 3  # in log power, a window that barely touches a loud sound would already seem to be inside it
_SIDE = 2  # frames compared on each side of a boundary
_SPREAD = 8.0  # frames: the deviation of a Gaussian that favours small moves
_MOVES = np.arange(-12, 13)
_WITHIN = 0.5  # of the change's peak
_SHORTEST = 2  # frames left to a phone


def spectral_change(cepstra: Array, settings: MfccSettings) -> Array:
    """At each of the frames + 1 boundaries, how far the loudness spectrum after it is from the one before."""
    loudness = np.exp(_LOUDNESS_POWER * log_bands(cepstra, settings))
    padded = loudness.take(np.arange(-_SIDE, len(cepstra) + _SIDE), axis=0, mode="clip")
    sides = np.add.reduce([padded[shift : len(padded) - _SIDE + 1 + shift] for shift in range(_SIDE)])
    return np.linalg.norm(sides[_SIDE:] - sides[:-_SIDE], axis=1)


def sharpen(edges: Array, change: Array) -> Array:
    """`edges` are increasing frame numbers. The first and last stay, and no other passes the middle of a phone."""
    room, inner = (np.diff(edges) - _SHORTEST).clip(0) // 2, edges[1:-1]
    allowed = (-room[:-1, None] <= _MOVES) & (room[1:, None] >= _MOVES)
    merit = change.take(inner[:, None] + _MOVES, mode="clip") * np.exp(-0.5 * (_MOVES / _SPREAD) ** 2)
    best = inner + _MOVES[np.where(allowed, merit, -1).argmax(1)]
    return np.concatenate([edges[:1], np.where(change[inner] >= _WITHIN * change[best], inner, best), edges[-1:]])
