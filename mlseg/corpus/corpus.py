"""A data directory's archives, by speaker, in shards that can be worked on apart."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg.features.cepstra import MfccSettings
from mlseg.features.cmvn import CmvnStats
from mlseg.features.speech import (
    Span,
    mask_of,
)
from mlseg.features.vectors import Vectors
from mlseg.formats.archive import Entry
from mlseg.formats.datadir import Utterance
from mlseg.runtime.jit import Array

_SHARD_FRAMES = (40_000, 250_000)
_SHARDS = 8


class Speaker(NamedTuple):
    name: str
    cepstra: CmvnStats
    formants: CmvnStats | None
    transform: Array | None = None  # fMLLR, (D + 1, D): a matrix, then a bias
    # Of another toolkit's features, `cepstra` counts every frame. This is for a model that takes them to have a level.
    louder: CmvnStats | None = None


class Item(NamedTuple):
    """An utterance, with where to find what is known of it."""

    utterance: Utterance
    speaker: Speaker
    frames: int
    features: Entry
    formants: Entry | None = None
    alignment: Entry | None = None
    own_tracks: bool = False  # whether `formants` is in an archive that the user supplied
    gaps: tuple[Span, ...] = ()  # where there is neither speech nor an ordinary pause
    gains: tuple[tuple[int, int, float], ...] = ()  # spans, and what brings each to the speaker's level
    vectors: Vectors | None = None  # a pretrained encoder's

    @property
    def id(self) -> str:
        return self.utterance.id

    @property
    def kept_frames(self) -> int:
        """How many frames are in no gap."""
        return self.frames - sum(end - begin for begin, end in self.gaps)

    def gap_mask(self) -> Array:
        return mask_of(self.gaps, self.frames)


@dataclass(frozen=True)
class Corpus:
    folder: Path
    items: list[Item]  # grouped by speaker
    settings: MfccSettings | None  # None for features made by another toolkit

    @property
    def frames(self) -> int:
        return sum(item.frames for item in self.items)

    @property
    def dimension(self) -> int:
        return self.items[0].speaker.cepstra.dimension

    def by_speaker(self) -> list[list[Item]]:
        groups = defaultdict(list)
        for item in self.items:
            groups[item.speaker.name].append(item)
        return list(groups.values())

    def shards(self, frames: int | None = None) -> list[list[Item]]:
        """Runs of about `frames` frames. They do not depend on the number of jobs, so neither do sums over them."""
        total = self.frames
        count = -(-total // (frames or int(np.clip(total / _SHARDS, *_SHARD_FRAMES))))
        count += count % 2
        shards: list[list[Item]] = [[] for _ in range(count)]
        done = 0
        for item in self.items:
            shards[done * count // total].append(item)
            done += item.frames
        return [shard for shard in shards if shard]

    def with_transforms(self, transforms: Mapping[str, Array]) -> Corpus:
        speakers = {item.speaker.name: item.speaker for item in self.items}
        speakers = {name: speaker._replace(transform=transforms.get(name)) for name, speaker in speakers.items()}
        return replace(self, items=[item._replace(speaker=speakers[item.speaker.name]) for item in self.items])

    def with_alignments(self, index: Mapping[str, Entry]) -> Corpus:
        return replace(self, items=[item._replace(alignment=index.get(item.id)) for item in self.items])

    def stamps(self) -> set[str]:
        """A fingerprint of each speaker's features and transcripts."""
        stamps = set()
        for items in self.by_speaker():
            facts = ascii([(item.id, item.frames, item.utterance.words) for item in items]).encode()
            stamps.add(hashlib.sha256(facts + np.stack(items[0].speaker.cepstra).tobytes()).hexdigest()[:16])
        return stamps
