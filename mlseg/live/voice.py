"""What has been learnt of one voice in a stream: its tract length, its normalisation and its fMLLR transform."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlseg.corpus.corpus import Item, Speaker
from mlseg.corpus.survey import Source, survey
from mlseg.features.cepstra import MfccSettings
from mlseg.features.cmvn import CmvnStats
from mlseg.features.speech import Speech
from mlseg.features.vectors import Vectors
from mlseg.features.voices import voice_moments
from mlseg.formats.archive import Entry
from mlseg.formats.datadir import Utterance
from mlseg.model.fmllr import MAX_FRAMES, MIN_FRAMES, FmllrTarget, estimate_fmllr
from mlseg.model.model import Model
from mlseg.model.tables import Tables
from mlseg.model.tracts import Tract, warp_factor, warped
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import Tally
from mlseg.runtime.workers import Workers

NAME = "the stream"

_SETTLED_FRAMES = 1000  # of speech, after which one more utterance changes little
_GROWTH = 0.5  # a settled voice is adapted to again when this share has been added to its speech


@dataclass
class Said:
    """An utterance."""

    cepstra: Array
    speech: Speech
    vectors: Vectors | None = None
    alignment: Array | None = None

    @cached_property
    def moments(self) -> Array:
        return voice_moments(self.cepstra, self.speech.kept)


class Voice:
    """It keeps its last two minutes, so that memory does not grow."""

    def __init__(self, model: Model, features: MfccSettings) -> None:
        self._model, self._features = model, features
        self._said: deque[Said] = deque()
        self._new_frames = 0
        self.tracts: list[Tract] = []
        self.warp, self.moments = 1.0, np.zeros(1)
        self.speaker = Speaker(NAME, CmvnStats.empty(features.num_ceps), None)

    @property
    def is_settled(self) -> bool:
        return self.speaker.cepstra.frames >= _SETTLED_FRAMES

    @property
    def _frames(self) -> int:
        return sum(len(said.cepstra) for said in self._said)

    @property
    def has_grown(self) -> bool:
        return self._new_frames >= _GROWTH * (self._frames - self._new_frames)

    def add(self, said: Said) -> None:
        self._said.append(said)
        self._new_frames += len(said.cepstra)
        self.moments = self.moments + said.moments
        while self._frames > MAX_FRAMES:
            self.moments = self.moments - self._said.popleft().moments

    def _items(self, utterances: list[Said]) -> list[Item]:
        """With the statistics of these utterances alone."""
        whose = Utterance(NAME, NAME, NAME, "")
        entries = (Entry(NAME, 0, warped(said.cepstra, self._features, self.warp)) for said in utterances)
        sources = (
            Source(whose, entry, None, said.speech, said.vectors)
            for entry, said in zip(entries, utterances, strict=True)
        )
        return survey(sources, self._features, Workers(), Tally(NAME))

    def item(self, said: Said) -> Item:
        """An utterance that has not been added, as what is known of the voice would normalise it."""
        return self._items([said])[0]._replace(speaker=self.speaker)

    def _normalise(self) -> list[Item]:
        if self.tracts:
            self.warp = warp_factor(self._model, self.tracts)
        items = self._items(list(self._said))
        self.speaker = items[0].speaker._replace(transform=self.speaker.transform)
        return [item._replace(speaker=self.speaker) for item in items]

    def normalise(self) -> Item:
        """Estimate the warp and CMVN from all that has been added. Returns the latest utterance."""
        return self._normalise()[-1]

    def adapt(self, target: FmllrTarget | None, tables: Tables) -> Item:
        """The same, and the transform too from what has been aligned, if the model takes one."""
        items, self._new_frames = self._normalise(), 0
        pairs = zip(items, self._said, strict=True)
        aligned = [(item, said.alignment) for item, said in pairs if said.alignment is not None]
        if target is not None and aligned and self.speaker.cepstra.frames >= MIN_FRAMES:
            transform = estimate_fmllr(target, tables, self._model.frontend, aligned)
            self.speaker = self.speaker._replace(transform=transform)
        return items[-1]._replace(speaker=self.speaker)
