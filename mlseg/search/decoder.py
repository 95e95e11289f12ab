"""A model, its compiled tables and a search: what aligns or decodes one utterance."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from mlseg.corpus.corpus import Item
from mlseg.features.speech import mask_of, spans_of
from mlseg.graph.acceptor import from_words
from mlseg.graph.graph import Graph, GraphCompiler
from mlseg.language.lexicon import SILENCE
from mlseg.model.model import Model
from mlseg.model.tables import Tables
from mlseg.model.weights import Weights
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.search.beam import Limits
from mlseg.search.searcher import Searcher
from mlseg.search.trellis import Trellis

_GRAPHS_KEPT = 64  # for corpora that say the same things again
_GAP_MARGIN = 10  # frames; so near to its edge, a gap may be a part of a word, as a closure or a dropout is
_GAP_COST = 2.0  # of a frame of speech anywhere else in a gap, in units of LM log-probability


class Leeway(NamedTuple):
    """What may come between a transcript's words, other than the usual optional pause. These are places of words."""

    joins: tuple[int, ...] = ()  # no pause may come before these
    fillers: tuple[int, ...] = ()  # spoken noise may come before these


@dataclass(frozen=True)
class Pass:
    """One way of searching a corpus. Without a graph, each utterance is searched for its own transcript."""

    model: Model
    weights: Weights
    tables: Tables
    limits: Limits
    graph: Graph | None = None
    unadapted: Tables | None = None  # in place of `tables`, for a speaker who has no transform
    leeway: Mapping[str, Leeway] = field(default_factory=dict)  # by utterance


class Decoder:
    """Carries out a pass. Not for use by two threads at once."""

    def __init__(self, plan: Pass) -> None:
        self.plan = plan
        self.searcher = Searcher(plan.tables, plan.model.frontend.dimension)
        if plan.graph is None:
            compiler = GraphCompiler(plan.model)
            self._transcript_graph = lru_cache(_GRAPHS_KEPT)(
                lambda leeway, *words: compiler.compile(from_words(words, leeway.fillers), joins=leeway.joins)
            )

    def _frames_needed(self, words: list[int]) -> int:
        model = self.plan.model
        known, states = model.pronunciations, np.diff(model.tree.first_unit)
        shortest = (states + 1) // 2 if model.settings.skip else states
        frames = np.add.reduceat(shortest[known.phones], known.first_phone[:-1])
        return int(np.minimum.reduceat(frames, np.flatnonzero(np.diff(known.word, prepend=-1)))[words or [0]].sum())

    def _frame_scores(self, item: Item, features: Array, mute: Array, begin: int, count: int) -> Array:
        model, weights = self.plan.model, self.plan.weights
        muted, heard = spans_of(mute[begin : begin + count]), np.flatnonzero(~mute[begin : begin + count])
        if model.classifier and weights.network and not muted:
            return model.network_scores(item, features, weights.network, begin, count)
        scores = np.zeros((len(model.tree.unit_of_state), count), np.float32)
        if model.classifier and weights.network and len(heard):
            first, end = int(heard[0]), int(heard[-1]) + 1
            scores[:, first:end] = model.network_scores(item, features, weights.network, begin + first, end - first)
        costs = np.float32(_GAP_COST * weights.lm) * (model.tree.phone_of_state != SILENCE)[:, None]
        for first, end in muted:
            scores[:, first:end] -= costs
        return scores

    def search(self, item: Item, features: Array) -> tuple[Trellis, Graph]:
        model, limits = self.plan.model, self.plan.limits
        inner = ((a and a + _GAP_MARGIN, b if b == item.frames else max(0, b - _GAP_MARGIN)) for a, b in item.gaps)
        mute = mask_of(inner, item.frames)
        scores = partial(self._frame_scores, item, features, mute) if self.plan.weights.network or mute.any() else None
        if (graph := self.plan.graph) is not None:
            return self.searcher.search(graph, features, limits, scores), graph
        words = model.lexicon.encode(item.utterance.words or ())
        graph = self._transcript_graph(self.plan.leeway.get(item.id, Leeway()), *words)
        try:
            return self.searcher.search(graph, features, limits, scores), graph
        except MlsegError:
            if (needed := self._frames_needed(words)) > len(features):
                raise MlsegError(f"its transcript needs {needed} frames, but the audio has {len(features)}") from None
            if not item.kept_frames:
                raise MlsegError("its audio is silent") from None
            raise MlsegError("its transcript does not fit the audio, even with the widest beam") from None
