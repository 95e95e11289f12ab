"""Moving phone boundaries to where the sound changes.

Training gives a model no reason to start a phone where a phonetician would: a state may as well straddle a change as
stop at it. So each boundary goes to a peak of change nearby, unless it already lies within that change.

The method and its constants were chosen on the human marks of 39 of Hillenbrand's speakers, and on synthetic speech.
docs/alignment.md has the errors on the other speakers.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from mlseg.alignment.aligner import Stretch
from mlseg.features.cepstra import MfccSettings, log_bands
from mlseg.formats.archive import read_entry
from mlseg.language.lexicon import SILENCE
from mlseg.model.model import Model
from mlseg.runtime.jit import Array

_LOUDNESS_POWER = 1 / 3  # in log power, a window that barely touches a loud sound would already seem to be inside it
_SIDE = 2  # frames compared on each side of a boundary
_SPREAD = 8.0  # frames: the deviation of a Gaussian that favours small moves
_FURTHEST = 12  # frames that a boundary may move
_MOVES = np.arange(-_FURTHEST, _FURTHEST + 1)
_STAYING = 2.0  # a peak must be this many times the change where the boundary already is
_REACH = 2 / 3  # the largest share of a phone that one boundary may take from it
_INTO_SPEECH = 3  # frames that a pause may take, since the model hears faint sounds better than loudness does
_SHORTEST = 3  # no phone is shortened to fewer frames than this


def spectral_change(cepstra: Array, settings: MfccSettings) -> Array:
    """At each of the frames + 1 boundaries, how far the loudness spectrum after it is from the one before."""
    loudness = np.exp(_LOUDNESS_POWER * log_bands(cepstra, settings))
    padded = loudness.take(np.arange(-_SIDE, len(cepstra) + _SIDE), axis=0, mode="clip")
    sides = np.add.reduce([padded[shift : len(padded) - _SIDE + 1 + shift] for shift in range(_SIDE)])
    return np.linalg.norm(sides[_SIDE:] - sides[:-_SIDE], axis=1)


def _merits(edges: Array, is_pause: Array, change: Array) -> Array:
    """The score of each move of each inner edge, (edges, moves). It is minus infinity where a move is not allowed."""
    room, places = _REACH * np.diff(edges), edges[1:-1, None] + _MOVES
    back = np.where(is_pause[1:], np.minimum(room[:-1], _INTO_SPEECH), room[:-1])
    forward = np.where(is_pause[:-1], np.minimum(room[1:], _INTO_SPEECH), room[1:])
    peaks = np.pad((change[1:-1] > change[:-2]) & (change[1:-1] >= change[2:]), 1)
    allowed = (-back[:, None] <= _MOVES) & (forward[:, None] >= _MOVES) & peaks.take(places, mode="clip")
    merits = np.where(allowed, change.take(places, mode="clip") * np.exp(-0.5 * (_MOVES / _SPREAD) ** 2), -np.inf)
    merits[:, _FURTHEST] = _STAYING * change[edges[1:-1]]
    return merits


def sharpen(edges: Array, is_pause: Array, change: Array) -> Array:
    """The best new places for the edges of consecutive phones, by dynamic programming. The first and last stay."""
    fixed, growth = np.where(_MOVES == 0, 0, -np.inf), _MOVES[:, None] - _MOVES
    totals, origins = fixed, []
    for length, merits in zip(np.diff(edges).tolist(), [*_merits(edges, is_pause, change), fixed], strict=True):
        ways = np.where(growth >= min(0, _SHORTEST - length), totals, -np.inf)
        origins.append(ways.argmax(1))
        totals = ways.max(1) + merits
    path = [_FURTHEST]
    for row in reversed(origins):
        path.append(row[path[-1]])
    return edges + _MOVES[path[::-1]]


def sharpened(model: Model, aligned: Iterable[list[Stretch]]) -> Iterator[list[Stretch]]:
    """Each utterance's stretches, with new edges."""

    def moved(stretch: Stretch) -> Stretch:
        if stretch.item is None or model.features is None:
            return stretch
        change = spectral_change(read_entry(stretch.item.features), model.features)
        return stretch._replace(edges=sharpen(stretch.edges, stretch.phones.phone == SILENCE, change))

    return (list(map(moved, stretches)) for stretches in aligned)
