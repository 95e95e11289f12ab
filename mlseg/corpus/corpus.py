"""A data directory's archives, by speaker, in shards that can be worked on apart."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg.features.anchors import MAX_OWN_TRACKS, TRACKER_COLUMNS, formant_stats
from mlseg.features.cepstra import MfccSettings, read_feature_settings
from mlseg.features.cmvn import CmvnStats, cepstral_stats, has_sound
from mlseg.formats.archive import Entry, read_entry, read_index
from mlseg.formats.datadir import Utterance, read_data
from mlseg.formats.stamp import check_fresh
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import Tally
from mlseg.runtime.workers import Workers

_SURVEY_BATCH = 256
_LARGEST_VALUE = 1e6
_SHARD_FRAMES = (40_000, 250_000)
_SHARDS = 8


class Speaker(NamedTuple):
    name: str
    cepstra: CmvnStats
    formants: CmvnStats | None
    transform: Array | None = None  # fMLLR, (D + 1, D): a matrix, then a bias


class Item(NamedTuple):
    """An utterance, with where to find what is known of it."""

    utterance: Utterance
    speaker: Speaker
    frames: int
    features: Entry
    formants: Entry | None = None
    alignment: Entry | None = None
    own_tracks: bool = False  # whether `formants` is in an archive that the user supplied
    has_mute: bool = True  # whether any frame may be digital silence

    @property
    def id(self) -> str:
        return self.utterance.id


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

    def with_transforms(self, transforms: Mapping[str, Array]) -> "Corpus":
        speakers = {item.speaker.name: item.speaker for item in self.items}
        speakers = {name: speaker._replace(transform=transforms.get(name)) for name, speaker in speakers.items()}
        return replace(self, items=[item._replace(speaker=speakers[item.speaker.name]) for item in self.items])

    def with_alignments(self, index: Mapping[str, Entry]) -> "Corpus":
        return replace(self, items=[item._replace(alignment=index.get(item.id)) for item in self.items])

    def stamps(self) -> set[str]:
        """A fingerprint of each speaker's features and transcripts."""
        stamps = set()
        for items in self.by_speaker():
            facts = ascii([(item.id, item.frames, item.utterance.words) for item in items]).encode()
            stamps.add(hashlib.sha256(facts + np.stack(items[0].speaker.cepstra).tobytes()).hexdigest()[:16])
        return stamps


def _read_matrix(entry: Entry, gaps: bool = False) -> Array:
    matrix = read_entry(entry)
    if matrix.ndim != 2 or not matrix.size:
        raise MlsegError(f"{entry.path}: expected a matrix with a row for each frame")
    if not np.abs(matrix).max(initial=0, where=~np.isnan(matrix) if gaps else True) < _LARGEST_VALUE:
        raise MlsegError(f"{entry.path}: holds values that are not finite, or are absurdly large")
    return matrix


class _Survey(NamedTuple):
    frames: int
    cepstra: CmvnStats
    formants: CmvnStats | None
    has_mute: bool


def _survey(own: bool, batch: Sequence[tuple[Entry, Entry | None]]) -> list[_Survey | str]:
    results: list[_Survey | str] = []
    for features, formants in batch:
        try:
            cepstra = _read_matrix(features)
            tracks = None if formants is None else _read_matrix(formants, gaps=own)
            if formants and tracks is not None and len(tracks) != len(cepstra):
                raise MlsegError(f"{formants.path}: {len(tracks)} frames, but its features have {len(cepstra)}")
            if formants and tracks is not None and own and tracks.shape[1] > MAX_OWN_TRACKS:
                raise MlsegError(f"{formants.path}: {tracks.shape[1]} tracks, but the most is {MAX_OWN_TRACKS}")
            if formants and tracks is not None and not own and tracks.shape[1] < TRACKER_COLUMNS:
                raise MlsegError(f"{formants.path}: has too few columns to be from `mlseg formants`")
            sound = has_sound(cepstra)
            stats = cepstral_stats(cepstra, sound), None if tracks is None else formant_stats(tracks, own)
            results.append(_Survey(len(cepstra), *stats, not sound.all()))
        except MlsegError as error:
            results.append(str(error))
    return results


def _index(folder: Path, name: str, stage: str) -> dict[str, Entry]:
    if not (folder / f"{name}.scp").exists():
        raise MlsegError(f"{folder}: has no {name}.scp; run `mlseg {stage} {folder}` first")
    return read_index(folder / f"{name}.scp")


def _lack(
    utterance: Utterance, features: Mapping[str, Entry], tracks: Mapping[str, Entry] | None, name: str, text: bool
) -> str:
    if utterance.id not in features:
        return "not in feats.scp"
    if tracks is not None and utterance.id not in tracks:
        return f"not in {name}.scp"
    return "has no transcript in `text`" if text and utterance.words is None else ""


def read_corpus(
    folder: Path, workers: Workers, tally: Tally, *, formants: bool | str = False, text: bool = False
) -> Corpus:
    """The utterances that have features, and formants and transcripts if asked. The others go to `tally`.

    A name for `formants` reads the user's archive of that name in their place.
    """
    utterances, settings = read_data(folder), read_feature_settings(folder)
    own, name = (True, formants) if isinstance(formants, str) else (False, "formants")
    features, tracks = _index(folder, "feats", "mfcc"), read_index(folder / f"{name}.scp") if own else None
    if formants is True:
        tracks = _index(folder, "formants", "formants")
        check_fresh(folder, "formants")
    usable = []
    for utterance in sorted(utterances, key=lambda utterance: utterance.speaker):
        if lack := _lack(utterance, features, tracks, name, text):
            tally.fail(utterance.id, f"{folder}: {lack}")
        else:
            usable.append((utterance, (features[utterance.id], tracks[utterance.id] if tracks else None)))
    batches = (
        [entries for _, entries in usable[at : at + _SURVEY_BATCH]] for at in range(0, len(usable), _SURVEY_BATCH)
    )
    surveys = (result for batch in workers.map(partial(_survey, own), batches) for result in batch)
    return Corpus(folder, _gather(zip(usable, surveys, strict=True), own, tally), settings)


def _gather(
    surveyed: Iterable[tuple[tuple[Utterance, tuple[Entry, Entry | None]], _Survey | str]],
    own_tracks: bool,
    tally: Tally,
) -> list[Item]:
    items: list[Item] = []
    for (utterance, entries), survey in surveyed:
        if isinstance(survey, str):
            tally.fail(utterance.id, survey)
            continue
        frames, cepstra, formants, has_mute = survey
        speaker = Speaker(utterance.speaker, cepstra, formants)
        if items and items[0].speaker.cepstra.dimension != cepstra.dimension:
            tally.fail(utterance.id, f"{entries[0].path}: its features have another dimension than {items[0].id}'s")
            continue
        first = items[0].speaker.formants if items else None
        if entries[1] and first is not None and formants is not None and first.dimension != formants.dimension:
            tally.fail(utterance.id, f"{entries[1].path}: it has another number of tracks than {items[0].id}")
            continue
        if items and items[-1].speaker.name == speaker.name:
            speaker = items[-1].speaker
            speaker.cepstra.add(cepstra)
            if speaker.formants is not None and formants is not None:
                speaker.formants.add(formants)
        items.append(Item(utterance, speaker, frames, *entries, own_tracks=own_tracks, has_mute=has_mute))
    if not items:
        tally.finish()
    return items
