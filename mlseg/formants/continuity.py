"""Continuity over whole tracks: the forward-backward recursion on a grid of frequencies."""

import numpy as np

from mlseg.runtime.jit import Array, kernel

REACH = 7  # bins that a track may glide in a frame; beyond that it jumps


def glides(widths: Array) -> Array:
    """The probability of each move from -REACH to REACH bins, for tracks that typically move by `widths` bins."""
    weights = np.exp(-np.abs(np.arange(-REACH, REACH + 1)) / widths[:, None])
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel
def follow(evidence: Array, moves: Array, jump: np.float32) -> Array:
    """Each track's posterior given all frames, from positive likelihoods. Both are (frames, tracks, bins).

    The weight of a transition is `moves[track, change + REACH] + jump`, or `jump` alone beyond REACH.
    """
    frames, tracks, bins = evidence.shape
    posterior = np.empty((frames, tracks, bins), np.float32)
    belief = np.zeros((tracks, bins + 2 * REACH), np.float32)
    expected = np.zeros(bins, np.float32)
    for turn in range(2 * frames):
        forward = turn < frames
        t = turn if forward else 2 * frames - 1 - turn
        carried = np.float32(turn != 0 and turn != frames)
        for k in range(tracks):
            for i in range(bins):
                total = np.float32(0)
                for move in range(2 * REACH + 1):
                    total += moves[k, move] * belief[k, i + move]
                expected[i] = carried * total + jump
            total = np.float32(0)
            for i in range(bins):
                total += expected[i] * evidence[t, k, i]
            for i in range(bins):
                belief[k, i + REACH] = expected[i] * evidence[t, k, i] / total
            if forward:
                for i in range(bins):
                    posterior[t, k, i] = belief[k, i + REACH]
            else:
                total = np.float32(0)
                for i in range(bins):
                    total += expected[i] * posterior[t, k, i]
                for i in range(bins):
                    posterior[t, k, i] *= expected[i] / total
    return posterior


@kernel
def take_peaks(posterior: Array, width: int) -> Array:
    """Take out of each histogram, (frames, tracks, bins), its highest bin and the `width` bins on either side.

    Returns (3, frames, tracks): the mean of what was taken, its mass, and the whole histogram's mean distance from it.
    """
    frames, tracks, bins = posterior.shape
    result = np.zeros((3, frames, tracks), np.float32)
    for t in range(frames):
        for k in range(tracks):
            row, top, height = posterior[t, k], 0, np.float32(0)
            for i in range(bins):
                if row[i] > height:
                    top, height = i, row[i]
            mass, moment, distance = np.float32(1e-30), np.float32(0), np.float32(0)
            for i in range(max(top - width, 0), min(top + width + 1, bins)):
                mass += row[i]
                moment += row[i] * np.float32(i)
            mean = moment / mass
            for i in range(bins):
                distance += row[i] * abs(np.float32(i) - mean)
            for i in range(max(top - width, 0), min(top + width + 1, bins)):
                row[i] = 0
            result[0, t, k], result[1, t, k], result[2, t, k] = mean, mass, distance
    return result
