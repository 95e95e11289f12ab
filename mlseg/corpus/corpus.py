"""A data directory's archives, by speaker, in shards that can be worked on apart."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg.features.anchors import MAX_OWN_TRACKS, TRACKER_COLUMNS, formant_stats
from mlseg.features.cepstra import MfccSettings, read_feature_settings
from mlseg.features.cmvn import CmvnStats, cepstral_stats, levelled
from mlseg.features.speech import (
    Span,
    Speech,
    detect_speech,
    even_stretches,
    louder_frames,
    mask_of,
    spans_of,
    with_room_for,
)
from mlseg.features.speech_network import level_unit
from mlseg.formats.archive import Entry, read_entry, read_index
from mlseg.formats.datadir import Utterance, read_data
from mlseg.formats.stamp import check_fresh
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import Tally, log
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
    gains: tuple[
        tuple[int, int, float], ...
    ] = ()  # spans, and what brings their zeroth cepstrum to the speaker's level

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


class Source(NamedTuple):
    """An utterance that has yet to be surveyed."""

    utterance: Utterance
    features: Entry
    formants: Entry | None
    speech: Speech | None = None  # if it has been detected already


class _Survey(NamedTuple):
    frames: int
    gaps: tuple[Span, ...]
    stretches: dict[Span, CmvnStats]  # each at one level
    louder: CmvnStats | None
    formants: CmvnStats | None


def _read_tracks(entry: Entry, frames: int, own: bool) -> Array:
    tracks = _read_matrix(entry, gaps=own)
    if len(tracks) != frames:
        raise MlsegError(f"{entry.path}: {len(tracks)} frames, but its features have {frames}")
    if own and tracks.shape[1] > MAX_OWN_TRACKS:
        raise MlsegError(f"{entry.path}: {tracks.shape[1]} tracks, but the most is {MAX_OWN_TRACKS}")
    if not own and tracks.shape[1] < TRACKER_COLUMNS:
        raise MlsegError(f"{entry.path}: has too few columns to be from `mlseg formants`")
    return tracks


def _survey(source: Source, settings: MfccSettings | None, own: bool, text: bool) -> _Survey:
    cepstra, louder = _read_matrix(source.features), None
    if settings is not None and cepstra.shape[1] != settings.num_ceps:
        raise MlsegError(
            f"{source.features.path}: has {cepstra.shape[1]} cepstra, but mfcc.yaml says {settings.num_ceps}"
        )
    speech = source.speech or detect_speech(cepstra, settings)
    if settings is None:
        stretches = {(0, len(cepstra)): cepstral_stats(cepstra)}
        louder = cepstral_stats(cepstra[louder_frames(cepstra, speech.kept)])
    else:
        speech = with_room_for(len(source.utterance.words or ()) * text, speech, cepstra)
        parts = ((a, b, cepstra[a:b]) for a, b in even_stretches(cepstra, speech, settings))
        stretches = {(a, b): cepstral_stats(part[louder_frames(part, speech.kept[a:b])]) for a, b, part in parts}
    formants = source.formants and formant_stats(_read_tracks(source.formants, len(cepstra), own)[speech.kept], own)
    return _Survey(len(cepstra), tuple(spans_of(~speech.kept)), stretches, louder, formants)


def _survey_batch(settings: MfccSettings | None, own: bool, text: bool, batch: Sequence[Source]) -> list[_Survey | str]:
    results: list[_Survey | str] = []
    for source in batch:
        try:
            results.append(_survey(source, settings, own, text))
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
    for utterance in utterances:
        if lack := _lack(utterance, features, tracks, name, text):
            tally.fail(utterance.id, f"{folder}: {lack}")
        else:
            usable.append(Source(utterance, features[utterance.id], tracks[utterance.id] if tracks else None))
    items = survey(usable, settings, workers, tally, own_tracks=own, text=text)
    if silent := [item.id for item in items if not item.kept_frames]:
        log.info(
            "%s: no speech was found in %d of %d utterances, such as %s", folder, len(silent), len(items), silent[0]
        )
    return Corpus(folder, items, settings)


def survey(
    sources: Iterable[Source],
    settings: MfccSettings | None,
    workers: Workers,
    tally: Tally,
    *,
    own_tracks: bool = False,
    text: bool = False,
) -> list[Item]:
    """Find the speech in each utterance, and sum it by speaker. Transcripts are heeded only with `text`."""
    ordered = sorted(sources, key=lambda source: source.utterance.speaker)
    batches = (ordered[at : at + _SURVEY_BATCH] for at in range(0, len(ordered), _SURVEY_BATCH))
    results = (
        each for batch in workers.map(partial(_survey_batch, settings, own_tracks, text), batches) for each in batch
    )
    speakers = groupby(_consistent(zip(ordered, results, strict=True), tally), lambda pair: pair[0].utterance.speaker)
    items = [item for name, own in speakers for item in _speaker_items(name, list(own), settings, own_tracks)]
    if not items:
        tally.finish()
    return items


def as_made_with(settings: MfccSettings, corpus: Corpus, workers: Workers, text: bool) -> Corpus:
    """Another toolkit's features, surveyed again now that a model has said what they are."""
    sources = (Source(item.utterance, item.features, item.formants) for item in corpus.items)
    items = survey(sources, settings, workers, Tally("survey"), own_tracks=corpus.items[0].own_tracks, text=text)
    return replace(corpus, items=items, settings=settings)


def _consistent(surveyed: Iterable[tuple[Source, _Survey | str]], tally: Tally) -> Iterator[tuple[Source, _Survey]]:
    """Those that could be read, and have as many columns as the first."""
    first = None
    for source, found in surveyed:
        if isinstance(found, str):
            tally.fail(source.utterance.id, found)
            continue
        columns, tracks = next(iter(found.stretches.values())).dimension, found.formants and found.formants.dimension
        name, first_columns, first_tracks = first = first or (source.utterance.id, columns, tracks)
        if columns != first_columns:
            tally.fail(
                source.utterance.id, f"{source.features.path}: its features have another dimension than {name}'s"
            )
        elif source.formants and tracks != first_tracks:
            tally.fail(source.utterance.id, f"{source.formants.path}: it has another number of tracks than {name}")
        else:
            yield source, found


def _summed(parts: Iterable[CmvnStats | None]) -> CmvnStats | None:
    present = [part for part in parts if part is not None]
    return CmvnStats(*np.sum(present, 0)) if present else None


def _speaker_items(
    name: str, surveyed: Sequence[tuple[Source, _Survey]], settings: MfccSettings | None, own_tracks: bool
) -> Iterator[Item]:
    surveys = [found for _, found in surveyed]
    stretches = [stats for found in surveys for stats in found.stretches.values()]
    cepstra, all_gains = levelled(stretches, None if settings is None else level_unit(settings))
    formants, louder = _summed(found.formants for found in surveys), _summed(found.louder for found in surveys)
    speaker, remaining = Speaker(name, cepstra, formants, louder=louder), iter(all_gains.tolist())
    for (utterance, features, tracks, _), found in surveyed:
        own = zip(found.stretches, islice(remaining, len(found.stretches)), strict=True)
        gains = tuple((*span, gain) for span, gain in own if gain)
        yield Item(utterance, speaker, found.frames, features, tracks, None, own_tracks, found.gaps, gains)
