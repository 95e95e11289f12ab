"""The shapes that a trajectory is made of."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

MAX_TERMS = 4
_USUAL_FRAMES = 4  # the duration at which a segment is taken as typical


class Basis(NamedTuple):
    """K functions phi_k(i, d) of the position i in a segment of d frames, with phi_0 = 1.

    The scorer keeps running sums back from a segment's last frame, so each function is also given as a mix of raw
    functions of j = d - 1 - i alone: phi_k(i, d) = sum_m mix[k, d - 1, m] raw[m, j], over m < span[k].
    """

    values: Array  # (max duration, K, max duration): [d - 1, k, i], zero for i >= d
    gram: Array  # (max duration, K, K): sum_i phi_k phi_l
    raw: Array  # (MAX_TERMS, max duration)
    mix: Array  # (K, max duration, MAX_TERMS)
    span: Array  # (K,)

    @property
    def usual_gram(self) -> Array:
        """(K, K): the mean of phi_k phi_l over a segment of a typical duration."""
        gram = self.gram[:_USUAL_FRAMES][-1]
        return gram / gram[0, 0]

    @property
    def usual_powers(self) -> Array:
        """(K,): how much of each term's variance a frame of that segment has."""
        return np.diagonal(self.usual_gram)


class Family(NamedTuple):
    """How to make a basis. Each function takes a number of frames and the rates."""

    shapes: Callable[[int, Array], Array]  # (K, d): phi_k(i, d)
    raw: Callable[[int, Array], Array]  # (K, max duration): functions of j, the first being 1
    span: tuple[int, ...]  # how many of the raw functions each phi_k is a mix of
    rates: tuple[tuple[float, float], ...] = ()  # the range of each


def _polynomial(terms: int, duration: int, rates: Array) -> Array:
    """Mid-point, slope and curvature: orthogonal over i, and zero where the segment is too short to have them."""
    position = (np.arange(duration) - (duration - 1) / 2) / duration
    square = position**2
    return np.stack([np.ones(duration), position, 4 * (square - square.mean())][:terms])


def _powers(terms: int, duration: int, rates: Array) -> Array:
    return np.arange(duration, dtype=float) ** np.arange(terms)[:, None]


def _modes(direction: int, duration: int, rates: Array) -> Array:
    """An asymptote, a decay towards it and, given two more rates, a damped oscillation; forwards or backwards in time.

    They are not made orthogonal, so the asymptote does not move with the duration.
    """
    time = direction * np.arange(duration)
    modes = [np.ones(duration), rates[0] ** time]
    if len(rates) > 1:
        modes += [rates[1] ** time * wave(rates[2] * time) for wave in (np.cos, np.sin)]
    return np.stack(modes)


_DECAY, _TURN = (0.3, 0.95), (0.2, 2.0)  # the share that is left after a frame; radians a frame
FAMILIES = {
    "constant": Family(partial(_polynomial, 1), partial(_powers, 1), (1,)),
    "linear": Family(partial(_polynomial, 2), partial(_powers, 2), (1, 2)),
    "quadratic": Family(partial(_polynomial, 3), partial(_powers, 3), (1, 2, 3)),
    "exponential": Family(partial(_modes, 1), partial(_modes, -1), (1, 2), (_DECAY,)),
    "dynamical": Family(partial(_modes, 1), partial(_modes, -1), (1, 2, 4, 4), (_DECAY, _DECAY, _TURN)),
}


def make_basis(name: str, max_duration: int, rates: Sequence[float] = ()) -> Basis:
    """Without `rates`, each is the middle of its range."""
    if name not in FAMILIES:
        raise MlsegError(f"unknown basis `{name}`; choose from {', '.join(FAMILIES)}")
    family = FAMILIES[name]
    terms, (low, high) = len(family.span), np.reshape(family.rates, (-1, 2)).T
    chosen = np.array(rates) if len(rates) else (low + high) / 2
    if len(chosen) != len(low) or not ((low <= chosen) & (chosen <= high)).all():
        ranges = "; ".join(f"one from {least} to {most}" for least, most in family.rates) or "none"
        raise MlsegError(f"`rates` does not suit the {name} basis, which takes {ranges}")
    raw = np.pad(family.raw(max_duration, chosen), ((0, MAX_TERMS - terms), (0, 0)))
    values = np.zeros((max_duration, terms, max_duration))
    mix = np.zeros((terms, max_duration, MAX_TERMS), np.float32)
    for last in range(max_duration):
        values[last, :, : last + 1] = family.shapes(last + 1, chosen)
        for k, span in enumerate(family.span):
            mix[k, last, :span] = np.linalg.lstsq(raw[:span, last::-1].T, values[last, k, : last + 1])[0]
    return Basis(values, values @ values.mT, raw.astype(np.float32), mix, np.array(family.span, np.int32))
