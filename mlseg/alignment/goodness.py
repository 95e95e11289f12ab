"""Goodness of pronunciation (GOP): how well each aligned segment fits, against the phone that would fit it best."""

import numpy as np

from mlseg.language.lexicon import NOISE
from mlseg.model.alignment import FRAMES, STATE
from mlseg.model.scorer import score_segments
from mlseg.model.segments import every_component
from mlseg.model.tables import Tables
from mlseg.model.tree import Tree
from mlseg.runtime.jit import Array

_RIVALS = 6  # the components with the best rough scores, which are then scored in full
_TEMPERATURE = 4.0  # a segment whose log-likelihood is this far a frame below the best has a confidence of 1 / e
_SEGMENTS_AT_ONCE = 512


def _shortlist(weights: Array, features: Array, starts: Array, lengths: Array, count: int) -> Array:
    """(segments, count): the components whose linear scores, by `weights`, are the best on each segment."""
    sums = np.column_stack([lengths, np.add.reduceat(features, starts)]).astype(np.float32)
    rivals = np.empty((len(starts), count), np.int32)
    for begin in range(0, len(starts), _SEGMENTS_AT_ONCE):
        scores = sums[begin : begin + _SEGMENTS_AT_ONCE] @ weights
        for column in rivals[begin : begin + _SEGMENTS_AT_ONCE].T:
            column[:] = scores.argmax(1)
            scores[np.arange(len(scores)), column] = -np.inf
    return rivals


def segment_confidences(tables: Tables, tree: Tree, features: Array, alignment: Array, rivals: int = _RIVALS) -> Array:
    """From 0 to 1 for each segment. It is 1 if no other phone does better. Spoken noise fits anything, and gets 0."""
    states, lengths = alignment[:, STATE], alignment[:, FRAMES]
    starts, phones = lengths.cumsum() - lengths, tree.phone_of_state
    phone_of = phones.repeat(np.diff(tables.first_component))
    allowed = np.flatnonzero(phone_of != NOISE)
    weights = tables.look_ahead.mT.reshape(-1, features.shape[1] + 1)[allowed].T
    others = allowed[_shortlist(weights, features, starts, lengths, min(rivals, len(allowed)))]
    own, _, first = every_component(tables, states, starts, lengths)
    rows = np.stack(np.broadcast_arrays(others, starts[:, None], lengths[:, None]), axis=2).reshape(-1, 3)
    scores = score_segments(tables, features, np.concatenate([own, rows], dtype=np.int32))
    theirs, same = scores[len(own) :].reshape(others.shape), phone_of[others] == phones[states, None]
    ours = np.maximum(np.maximum.reduceat(scores[: len(own)], first), np.where(same, theirs, -np.inf).max(1))
    return np.exp((ours - theirs.max(1)).clip(max=0) / (lengths * _TEMPERATURE)) * (phones[states] != NOISE)
