"""The E-step for one shard: by given alignments, by Viterbi search, or by forward-backward over segments."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mlseg.features.corpus import Item
from mlseg.model.alignment import FRAMES, JUMP, STATE, read_alignment
from mlseg.model.posterior import Hidden, Observations, anchor_scores
from mlseg.model.scorer import score_segments
from mlseg.model.segments import best_components, every_component
from mlseg.model.tables import Tables
from mlseg.model.tree import JUMPS
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.search.decoder import Decoder, Pass
from mlseg.search.graph import Graph
from mlseg.search.trellis import Trellis, arc_posteriors, best_path, link_segments
from mlseg.training.statistics import Statistics, accumulate


class Occupancy(NamedTuple):
    segments: Array  # rows of (component, first frame, d)
    weights: Array
    transitions: Array  # (S, JUMPS) counts
    log_likelihood: float


@dataclass
class Expectation:
    statistics: Statistics | None = None
    log_likelihood: float = 0.0
    alignments: dict[str, Array] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)


def _transition_counts(tables: Tables, states: Array, jumps: Array, weights: Array) -> Array:
    return np.bincount(states * JUMPS + jumps, weights, tables.transitions.size).reshape(-1, JUMPS)


def along_alignment(tables: Tables, features: Array, alignment: Array) -> Occupancy:
    """Each segment goes to the component that suits its acoustic vectors best, as in recognition."""
    segments, scores = best_components(tables, features, alignment)
    states, lengths, jumps = alignment[alignment[:, FRAMES] > 0][:, [STATE, FRAMES, JUMP]].T
    weights = np.ones(len(segments))
    total = scores.sum() + (tables.ending[states, lengths - 1] + tables.transitions[states, jumps]).sum(dtype=float)
    return Occupancy(segments, weights, _transition_counts(tables, states, jumps, weights), total)


def forward_backward(
    tables: Tables, hidden: Hidden, seen: Observations, trellis: Trellis, graph: Graph, lm_weight: float
) -> Occupancy:
    """Sum over the segmentations and components in a trellis, by the joint density of acoustic vectors and anchors."""
    states, starts, lengths, jumps = link_segments(trellis, graph)
    emits, arcs = np.flatnonzero(states >= 0), trellis.links["arc"]
    states, jumps = states[emits], jumps[emits]
    spans = len(seen.features) * (tables.ending.shape[1] + 1)
    keys = states * np.int64(spans) + starts[emits] * np.int64(tables.ending.shape[1] + 1) + lengths[emits]
    _, distinct, segment = np.unique(keys, return_index=True, return_inverse=True)
    rows, owner, first = every_component(tables, states[distinct], starts[emits][distinct], lengths[emits][distinct])
    joint = score_segments(tables, seen.features, rows) + anchor_scores(hidden, seen, rows)
    mixture = np.logaddexp.reduceat(joint, first)

    weights = -lm_weight * np.where(arcs >= 0, graph.arcs["cost"][arcs], 0).astype(float)
    weights[emits] += mixture[segment] + tables.ending[states, lengths[emits] - 1] + tables.transitions[states, jumps]
    posteriors, total = arc_posteriors(trellis.links["source"], trellis.links["target"], weights, trellis.last)
    shares = np.bincount(segment, posteriors[emits])[owner] * np.exp(joint - mixture[owner])
    kept = shares > 1e-9
    return Occupancy(rows[kept], shares[kept], _transition_counts(tables, states, jumps, posteriors[emits]), total)


def expect(plan: Pass, hidden: Hidden, realign: bool, items: Sequence[Item]) -> Expectation:
    model, result = plan.model, Expectation()
    decoder = Decoder(plan) if realign else None
    observations: list[Observations] = []
    alignments: list[Array] = []
    parts: list[Occupancy] = []
    frames = 0
    for item in items:
        if decoder is None and item.alignment is None:
            continue
        seen = Observations(model.frontend.features(item), *model.frontend.anchors(item, model.settings.tracker_noise))
        if decoder is None:
            alignments.append(read_alignment(item))
        else:
            try:
                trellis, graph = decoder.search(item, seen.features)
            except MlsegError as error:
                result.failed[item.id] = str(error)
                continue
            result.alignments[item.id] = best_path(trellis, graph, model.tree)[0]
            alignments.append(result.alignments[item.id])
            if plan.limits.every_duration:
                parts.append(forward_backward(plan.tables, hidden, seen, trellis, graph, plan.limits.lm_weight))
                parts[-1].segments[:, 1] += frames
        observations.append(seen)
        frames += item.frames
        if item.speaker.transform is not None:  # the Jacobian, which makes adapted likelihoods comparable
            result.log_likelihood += item.frames * float(np.linalg.slogdet(item.speaker.transform[:-1])[1])
    if observations:
        seen = Observations(*map(np.concatenate, zip(*observations, strict=True)))
        segments, weights, transitions, totals = zip(
            *(parts or [along_alignment(plan.tables, seen.features, np.concatenate(alignments))]), strict=True
        )
        result.statistics = accumulate(
            hidden, seen, np.concatenate(segments), np.concatenate(weights), np.sum(transitions, 0)
        )
        result.log_likelihood += sum(totals)
    return result
