"""The E-step for one shard: by given alignments, by Viterbi search, or by forward-backward over segments."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mlseg.corpus.corpus import Item
from mlseg.graph.graph import Graph
from mlseg.lattice.forward_backward import arc_posteriors
from mlseg.model.alignment import FRAMES, JUMP, STATE, read_alignments
from mlseg.model.frontend import by_utterance
from mlseg.model.posterior import Hidden, Observations, anchor_scores
from mlseg.model.scorer import score_segments
from mlseg.model.segments import best_components, every_component
from mlseg.model.tables import Tables
from mlseg.model.tree import JUMPS
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.search.decoder import Decoder, Pass
from mlseg.search.trellis import Trellis, best_path, link_segments
from mlseg.training.statistics import Evidence, Statistics, accumulate


class Occupancy(NamedTuple):
    segments: Array  # rows of (component, first frame, d)
    weights: Array
    transitions: Array  # (S, JUMPS) counts
    log_likelihood: float


@dataclass
class Expectation:
    evidence: Evidence | None = None
    statistics: Statistics | None = None  # its sums, in its place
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
    # Many links share a segment, so each distinct (state, first frame, length) is scored once.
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


def _log_jacobian(items: Sequence[Item]) -> float:
    """The log-determinant of the fMLLR transforms, summed over frames. It makes adapted likelihoods comparable."""
    total = 0.0
    for _, group in groupby(items, lambda item: item.speaker.name):
        if (transform := (own := list(group))[0].speaker.transform) is not None:
            total += sum(item.frames for item in own) * float(np.linalg.slogdet(transform[:-1])[1])
    return total


def expect(plan: Pass, hidden: Hidden, realign: bool, items: Sequence[Item]) -> Expectation:
    model, result = plan.model, Expectation()
    if not (items := [item for item in items if realign or item.alignment]):
        return result
    seen = Observations(model.frontend.features(*items), *model.frontend.anchors(model.settings.tracker_noise, *items))
    parts: list[Occupancy] = []
    if realign:
        decoder, frames = Decoder(plan), 0
        for item, *own in zip(items, *(by_utterance(values, items) for values in seen), strict=True):
            try:
                trellis, graph = decoder.search(item, own[0])
            except MlsegError as error:
                result.failed[item.id] = str(error)
                continue
            result.alignments[item.id] = best_path(trellis, graph, model.tree)[0]
            if plan.limits.every_duration:
                weight = plan.limits.lm_weight
                parts.append(forward_backward(plan.tables, hidden, Observations(*own), trellis, graph, weight))
                parts[-1].segments[:, 1] += frames
            frames += item.frames
    if result.failed:
        kept = np.repeat([item.id in result.alignments for item in items], [item.frames for item in items])
        seen = Observations(*(values[kept] for values in seen))
        items = [item for item in items if item.id in result.alignments]
    if items:
        rows = np.concatenate(list(result.alignments.values()) or read_alignments(items))
        segments, weights, transitions, totals = zip(
            *(parts or [along_alignment(plan.tables, seen.features, rows)]), strict=True
        )
        result.evidence = Evidence(seen, np.concatenate(segments), np.concatenate(weights), np.sum(transitions, 0))
        result.log_likelihood = sum(totals) + _log_jacobian(items)
    return result


def expect_sums(plan: Pass, hidden: Hidden, realign: bool, items: Sequence[Item]) -> Expectation:
    """The same, summed where it was found. So a cluster does that work too, and sends no speech back."""
    result = expect(plan, hidden, realign, items)
    return replace(result, evidence=None, statistics=accumulate(hidden, result.evidence) if result.evidence else None)
