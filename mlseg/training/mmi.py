"""Boosted maximum mutual information (MMI; Povey and others, 2008).

Numerator statistics come from the transcripts' alignments. Denominator statistics come from a search of a weak
language model's graph, which is boosted for every frame in a wrong phone. The update is extended Baum-Welch (EBW) on
the offsets alone, so the intermediate layer keeps its meaning.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np

from mlseg.corpus.corpus import Corpus, Item
from mlseg.graph.graph import Graph
from mlseg.lattice.forward_backward import arc_posteriors
from mlseg.model.alignment import frame_states, read_alignments
from mlseg.model.frontend import by_utterance
from mlseg.model.model import Model
from mlseg.model.posterior import Hidden, Observations, hidden_tables
from mlseg.model.segments import best_components, best_of_components
from mlseg.model.tables import compile_tables
from mlseg.model.weights import without_network
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import log, progress
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.workers import Workers
from mlseg.search.decoder import Pass
from mlseg.search.searcher import Searcher, make_limits
from mlseg.search.trellis import link_segments
from mlseg.training.statistics import Evidence, accumulate

_LEAST_POSTERIOR = 1e-3
_FIRST_BOOST = 0.3  # for each frame in a wrong phone, in units of LM log-probability
_PROBE_FRAMES = 8000  # about how much speech is searched to find the boost


class MmiSettings(Settings, frozen=True, kw_only=True):
    iterations: Annotated[int, about("Updates.", ge=1)] = 4
    rivals: Annotated[
        float, about("Share of frames in wrong phones in the first denominator; it sets the boost.", gt=0, lt=1)
    ] = 0.2
    caution: Annotated[float, about("Extended Baum-Welch's E: smoothing frames for each denominator frame.", ge=1)] = (
        2.0
    )
    smoothing: Annotated[float, about("Further smoothing frames for each mean (tau).", gt=0)] = 50.0
    max_minutes: Annotated[float, about("Speech used for one update; each takes a different part.", gt=0)] = 120.0
    beam: Annotated[float, about("Search beam, in units of LM log-probability.", gt=0)] = 10.0


def _boost_scores(phone_of_state: Array, spoken: Array, size: float, begin: int, count: int) -> Array:
    return (phone_of_state[:, None] != spoken.take(np.arange(begin, begin + count), mode="clip")) * np.float32(size)


def _shard_statistics(
    plan: Pass, graph: Graph, hidden: Hidden, boost: float, items: Sequence[Item]
) -> tuple[Array, Array, Array, float]:
    """The numerator's and denominator's Gram matrices, the difference of their sums, and frames in wrong phones."""
    model, tables = plan.model, plan.tables
    searcher, phone_of_state = Searcher(tables, model.frontend.dimension), model.tree.phone_of_state
    pieces, right, competing, weights, offset, wrong = [], [], [], [], 0, 0.0
    for features, alignment in zip(
        by_utterance(model.frontend.features(*items), items), read_alignments(items), strict=True
    ):
        spoken = phone_of_state[frame_states(alignment)]
        try:
            trellis = searcher.search(
                graph, features, plan.limits, partial(_boost_scores, phone_of_state, spoken, boost * plan.weights.lm)
            )
        except MlsegError:
            continue
        links = trellis.links
        posteriors, _ = arc_posteriors(
            links["source"], links["target"], links["weight"] / plan.weights.lm, trellis.last
        )
        states, starts, lengths, _ = link_segments(trellis, graph)
        kept = (states >= 0) & (posteriors > _LEAST_POSTERIOR)
        is_wrong = phone_of_state[states] != spoken.take(starts + lengths // 2, mode="clip")
        wrong += (posteriors * lengths)[kept] @ is_wrong[kept]
        competing.append(np.stack([states, starts + offset, lengths])[:, kept])
        weights.append(posteriors[kept])
        pieces.append(features)
        right.append(alignment)
        offset += len(features)
    if not pieces:
        raise MlsegError(f"no path through the graph fits {items[0].id} or the utterances after it")
    seen = Observations(np.concatenate(pieces), *np.zeros((2, offset, 0), np.float32))
    own = best_components(tables, seen.features, np.concatenate(right))[0]
    other = best_of_components(tables, seen.features, *np.concatenate(competing, axis=1))[0]
    numerator = accumulate(hidden, Evidence(seen, own, np.ones(len(own)), np.zeros(0)), squares=False)
    denominator = accumulate(hidden, Evidence(seen, other, np.concatenate(weights), np.zeros(0)), squares=False)
    return numerator.ww, denominator.ww, numerator.wy - denominator.wy, wrong


def _step(model: Model, corpus: Corpus, graph: Graph, boost: float, settings: MmiSettings, workers: Workers) -> Model:
    own, weights = model.parameters, without_network(model.weights)
    limits = make_limits(weights, settings.beam, settings.beam / 2, (0, 1500), look_ahead=True)
    plan = Pass(model, weights, compile_tables(own, weights), limits)
    hidden = hidden_tables(replace(own, covariances=own.covariances[:, :0]))
    shards = corpus.shards(40_000)
    parts = progress(workers.map(partial(_shard_statistics, plan, graph, hidden, boost), shards), len(shards), "mmi")
    numerator, denominator, difference, wrong = map(sum, zip(*parts, strict=True))
    record = {"rival_frames": float(100 * wrong / corpus.frames)}
    log.info("mmi: with boost %.2f, %.1f%% of denominator frames are in a wrong phone", boost, record["rival_frames"])
    # EBW: the denominator counts against the numerator, and E times its count is added back as smoothing, with tau.
    frame = own.basis.gram[-1] / len(own.basis.gram)
    curvature = numerator + (settings.caution - 1) * denominator + settings.smoothing * frame
    offsets = own.offsets + np.linalg.solve(curvature, difference - (numerator - denominator) @ hidden.acoustic_means)
    return replace(model, parameters=replace(own, offsets=offsets), history=(*model.history, record))


def _find_boost(model: Model, corpus: Corpus, graph: Graph, settings: MmiSettings, workers: Workers) -> float:
    """The boost that puts the wanted share of frames in wrong phones. An easy task needs more than a hard one."""
    sample, boost = replace(corpus, items=corpus.items[:: -(-corpus.frames // _PROBE_FRAMES)]), _FIRST_BOOST
    for _ in range(2):
        wrong = _step(model, sample, graph, boost, settings, workers).history[-1]["rival_frames"] / 100
        # The power of 0.8 damps the correction, since the share grows faster than the boost.
        boost *= float(np.clip(settings.rivals / max(wrong, 1e-6), 1 / 3, 3)) ** 0.8
    return boost


def train_mmi(model: Model, corpus: Corpus, graph: Graph, settings: MmiSettings, workers: Workers) -> Model:
    parts = int(np.ceil(corpus.frames / (6000 * settings.max_minutes)))
    boost = _find_boost(model, corpus, graph, settings, workers)
    for iteration in range(settings.iterations):
        part = replace(corpus, items=corpus.items[iteration % parts :: parts] or corpus.items)
        model = _step(model, part, graph, boost, settings, workers)
    return model
