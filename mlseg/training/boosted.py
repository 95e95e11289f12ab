"""Boosted maximum mutual information: moving each mean trajectory away from the speech that it is confused with.

The competing paths come from the ordinary search, with a bonus for every frame in the wrong phone. The update is
extended Baum-Welch on the offsets, so the intermediate layer keeps its meaning.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np

from mlseg.features.corpus import Corpus, Item
from mlseg.features.frontend import by_utterance
from mlseg.model.alignment import FRAMES, STATE, read_alignments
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
from mlseg.search.graph import Graph
from mlseg.search.searcher import Searcher, make_limits
from mlseg.search.trellis import arc_posteriors, link_segments
from mlseg.training.statistics import accumulate

_LEAST_POSTERIOR = 1e-3
_FIRST_BOOST = 0.3  # for each frame in a wrong phone, in units of LM log-probability
_PROBE_FRAMES = 8000


class MmiSettings(Settings, frozen=True, kw_only=True):
    iterations: Annotated[int, about("Updates.", ge=1)] = 4
    rivals: Annotated[
        float, about("Share of frames that wrong phones should win at first; it sets the boost.", gt=0, lt=1)
    ] = 0.2
    caution: Annotated[float, about("Frames that hold a mean where it is, for each frame of competition.", ge=1)] = 2.0
    smoothing: Annotated[float, about("Further frames that hold it.", gt=0)] = 50.0
    max_minutes: Annotated[float, about("Speech used for one update; each takes a different part.", gt=0)] = 120.0
    beam: Annotated[float, about("Search beam, in units of LM log-probability.", gt=0)] = 10.0


def _bonus(phone_of_state: Array, spoken: Array, size: float, begin: int, count: int) -> Array:
    return (phone_of_state[:, None] != spoken.take(np.arange(begin, begin + count), mode="clip")) * np.float32(size)


def _compete(
    plan: Pass, graph: Graph, hidden: Hidden, boost: float, items: Sequence[Item]
) -> tuple[Array, Array, Array, float]:
    """The basis's Gram matrix for the transcripts and for their rivals; the difference of their sums; frames lost."""
    model, tables = plan.model, plan.tables
    searcher, phone_of_state = Searcher(tables, model.frontend.dimension), model.tree.phone_of_state
    pieces, right, rivals, weights, offset, wrong = [], [], [], [], 0, 0.0
    for features, alignment in zip(
        by_utterance(model.frontend.features(*items), items), read_alignments(items), strict=True
    ):
        spoken = phone_of_state[alignment[:, STATE]].repeat(alignment[:, FRAMES])
        try:
            trellis = searcher.search(
                graph, features, plan.limits, partial(_bonus, phone_of_state, spoken, boost * plan.weights.lm)
            )
        except MlsegError:
            continue
        links = trellis.links
        posteriors = arc_posteriors(links["source"], links["target"], links["weight"] / plan.weights.lm, trellis.last)[
            0
        ]
        states, starts, lengths, _ = link_segments(trellis, graph)
        kept = (states >= 0) & (posteriors > _LEAST_POSTERIOR)
        wrong += (posteriors * lengths)[kept] @ (
            phone_of_state[states] != spoken.take(starts + lengths // 2, mode="clip")
        )[kept]
        rivals.append(np.stack([states, starts + offset, lengths])[:, kept])
        weights.append(posteriors[kept])
        pieces.append(features)
        right.append(alignment)
        offset += len(features)
    if not pieces:
        raise MlsegError(f"no path through the graph fits {items[0].id} or the utterances after it")
    seen = Observations(np.concatenate(pieces), *np.zeros((2, offset, 0), np.float32))
    own = best_components(tables, seen.features, np.concatenate(right))[0]
    other = best_of_components(tables, seen.features, *np.concatenate(rivals, axis=1))[0]
    gained = accumulate(hidden, seen, own, np.ones(len(own)), np.zeros(0), squares=False)
    lost = accumulate(hidden, seen, other, np.concatenate(weights), np.zeros(0), squares=False)
    return gained.ww, lost.ww, gained.wy - lost.wy, wrong


def _step(model: Model, corpus: Corpus, graph: Graph, boost: float, settings: MmiSettings, workers: Workers) -> Model:
    own, weights = model.parameters, without_network(model.weights)
    limits = make_limits(weights, settings.beam, settings.beam / 2, (0, 1500), look_ahead=True)
    plan = Pass(model, weights, compile_tables(own, weights), limits)
    hidden = hidden_tables(replace(own, covariances=own.covariances[:, :0]))
    shards = corpus.shards(40_000)
    parts = progress(workers.map(partial(_compete, plan, graph, hidden, boost), shards), len(shards), "mmi")
    gained, lost, difference, wrong = map(sum, zip(*parts, strict=True))
    record = {"rival_frames": float(100 * wrong / corpus.frames)}
    log.info("mmi: with boost %.2f, %.1f%% of frames are lost to a rival phone", boost, record["rival_frames"])
    frame = own.basis.gram[-1] / len(own.basis.gram)
    stiffness = gained + (settings.caution - 1) * lost + settings.smoothing * frame
    offsets = own.offsets + np.linalg.solve(stiffness, difference - (gained - lost) @ hidden.acoustic_means)
    return replace(model, parameters=replace(own, offsets=offsets), history=(*model.history, record))


def _find_boost(model: Model, corpus: Corpus, graph: Graph, settings: MmiSettings, workers: Workers) -> float:
    """An easy task needs a large bonus before it has any rivals; the same would leave a hard one nothing but rivals."""
    sample, boost = replace(corpus, items=corpus.items[:: -(-corpus.frames // _PROBE_FRAMES)]), _FIRST_BOOST
    for _ in range(2):
        lost = _step(model, sample, graph, boost, settings, workers).history[-1]["rival_frames"] / 100
        boost *= float(np.clip(settings.rivals / max(lost, 1e-6), 1 / 3, 3)) ** 0.8
    return boost


def train_mmi(model: Model, corpus: Corpus, graph: Graph, settings: MmiSettings, workers: Workers) -> Model:
    parts = int(np.ceil(corpus.frames / (6000 * settings.max_minutes)))
    boost = _find_boost(model, corpus, graph, settings, workers)
    for iteration in range(settings.iterations):
        part = replace(corpus, items=corpus.items[iteration % parts :: parts] or corpus.items)
        model = _step(model, part, graph, boost, settings, workers)
    return model
