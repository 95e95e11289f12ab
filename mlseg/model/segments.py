"""From segments of states to segments of mixture components."""

import numpy as np

from mlseg.model.alignment import FRAMES, STATE
from mlseg.model.scorer import score_segments
from mlseg.model.tables import Tables
from mlseg.runtime.jit import Array


def every_component(tables: Tables, states: Array, starts: Array, lengths: Array) -> tuple[Array, Array, Array]:
    """A row of (component, first frame, d) for each component; each row's segment; each segment's first row."""
    counts = np.diff(tables.first_component)[states]
    first = counts.cumsum() - counts
    owner = np.repeat(np.arange(len(states)), counts)
    components = (tables.first_component[states] - first)[owner] + np.arange(len(owner))
    return np.stack([components, starts[owner], lengths[owner]], axis=1).astype(np.int32), owner, first


def best_of_components(
    tables: Tables, features: Array, states: Array, starts: Array, lengths: Array
) -> tuple[Array, Array]:
    """For each segment, the row of (component, first frame, d) of its best component, and that one's score."""
    rows, owner, first = every_component(tables, states, starts, lengths)
    scores = score_segments(tables, features, rows)
    winners = np.flatnonzero(scores == np.maximum.reduceat(scores, first)[owner])
    best = np.empty(len(states), np.int64)
    best[owner[winners]] = winners
    return rows[best], scores[best]


def best_components(tables: Tables, features: Array, alignment: Array) -> tuple[Array, Array]:
    """`best_of_components` for those of an alignment's segments that have frames."""
    states, lengths = alignment[alignment[:, FRAMES] > 0][:, [STATE, FRAMES]].T
    return best_of_components(tables, features, states, lengths.cumsum() - lengths, lengths)


def frame_shapes(shapes: Array, lengths: Array) -> tuple[Array, Array]:
    """For each frame of consecutive segments, its segment and the (K,) values of the basis there."""
    segment = np.repeat(np.arange(len(lengths)), lengths)
    position = np.arange(len(segment)) - (lengths.cumsum() - lengths)[segment]
    return segment, shapes[lengths[segment] - 1, :, position]
