"""A model, its compiled tables and a search: what aligns or decodes one utterance."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from mlseg.corpus.corpus import Item
from mlseg.features.cmvn import has_sound
from mlseg.formats.archive import read_entry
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
_GAP_FRAMES = 10  # digital silence this near to a sound may be a gap inside a word
_MUTE_COST = 2.0  # of a frame of speech in any other digital silence, in units of LM log-probability


@dataclass(frozen=True)
class Pass:
    """One way of searching a corpus. Without a graph, each utterance is searched for its own transcript."""

    model: Model
    weights: Weights
    tables: Tables
    limits: Limits
    graph: Graph | None = None
    unadapted: Tables | None = None  # in place of `tables`, for a speaker who has no transform


class Decoder:
    """Carries out a pass. Not for use by two threads at once."""

    def __init__(self, plan: Pass) -> None:
        self.plan = plan
        self._searcher = Searcher(plan.tables, plan.model.frontend.dimension)
        if plan.graph is None:
            compiler = GraphCompiler(plan.model)
            self._transcript_graph = lru_cache(_GRAPHS_KEPT)(lambda *words: compiler.compile(from_words(words)))

    def _frames_needed(self, words: list[int]) -> int:
        model = self.plan.model
        known, states = model.pronunciations, np.diff(model.tree.first_unit)
        shortest = (states + 1) // 2 if model.settings.skip else states
        frames = np.add.reduceat(shortest[known.phones], known.first_phone[:-1])
        return int(np.minimum.reduceat(frames, np.flatnonzero(np.diff(known.word, prepend=-1)))[words or [0]].sum())

    def _frame_scores(self, features: Array, mute: Array, begin: int, count: int) -> Array:
        model, weights = self.plan.model, self.plan.weights
        if model.classifier and weights.network:
            scores = model.classifier.frame_scores(features, weights.network, begin, count)
        else:
            scores = np.zeros((len(model.tree.unit_of_state), count), np.float32)
        muted = np.flatnonzero(mute[begin : begin + count])
        scores[np.ix_(model.tree.phone_of_state != SILENCE, muted)] -= _MUTE_COST * weights.lm
        return scores

    def search(self, item: Item, features: Array) -> tuple[Trellis, Graph]:
        model, limits = self.plan.model, self.plan.limits
        mute = np.zeros(len(features), bool)
        if item.has_mute:
            sounds = np.convolve(has_sound(read_entry(item.features)), np.ones(2 * _GAP_FRAMES + 1))
            mute = sounds[_GAP_FRAMES:-_GAP_FRAMES] == 0
        scores = partial(self._frame_scores, features, mute) if self.plan.weights.network or mute.any() else None
        if (graph := self.plan.graph) is not None:
            return self._searcher.search(graph, features, limits, scores), graph
        words = model.lexicon.encode(item.utterance.words or ())
        graph = self._transcript_graph(*words)
        try:
            return self._searcher.search(graph, features, limits, scores), graph
        except MlsegError:
            if (needed := self._frames_needed(words)) > len(features):
                raise MlsegError(f"its transcript needs {needed} frames, but the audio has {len(features)}") from None
            raise MlsegError("its transcript does not fit the audio, even with the widest beam") from None
