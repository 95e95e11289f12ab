"""Reading a data directory as a corpus: each utterance's speech is found, and summed by speaker."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg.corpus.corpus import Corpus, Item, Speaker
from mlseg.features.anchors import MAX_OWN_TRACKS, TRACKER_COLUMNS, formant_stats
from mlseg.features.cepstra import MfccSettings, read_feature_settings
from mlseg.features.cmvn import CmvnStats, cepstral_stats, levelled
from mlseg.features.speech import (
    Span,
    Speech,
    detect_speech,
    even_stretches,
    louder_frames,
    spans_of,
    with_room_for,
)
from mlseg.features.speech_network import level_unit
from mlseg.features.vectors import Vectors
from mlseg.formats.archive import Entry, check_magnitude, read_entry, read_index
from mlseg.formats.datadir import Utterance, read_data
from mlseg.formats.stamp import check_fresh
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import Tally, log
from mlseg.runtime.workers import Workers

_SURVEY_BATCH = 256


def _read_matrix(entry: Entry, gaps: bool = False) -> Array:
    matrix = read_entry(entry)
    if matrix.ndim != 2 or not matrix.size:
        raise MlsegError(f"{entry.path}: expected a matrix with a row for each frame")
    check_magnitude(matrix[~np.isnan(matrix)] if gaps else matrix, entry)
    return matrix


class Source(NamedTuple):
    """An utterance that has yet to be surveyed."""

    utterance: Utterance
    features: Entry
    formants: Entry | None
    speech: Speech | None = None  # if it has been detected already
    vectors: Vectors | None = None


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
    sources = (Source(item.utterance, item.features, item.formants, None, item.vectors) for item in corpus.items)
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
    for (utterance, features, tracks, _, vectors), found in surveyed:
        own = zip(found.stretches, islice(remaining, len(found.stretches)), strict=True)
        gains = tuple((*span, gain) for span, gain in own if gain)
        yield Item(utterance, speaker, found.frames, features, tracks, None, own_tracks, found.gaps, gains, vectors)
