"""From audio to words, with nothing prepared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

from mlseg.corpus.bandwidth import warn_if_muffled
from mlseg.corpus.encoded import with_encoded_audio
from mlseg.corpus.pieces import Piece, corpus_of
from mlseg.features.audio import audio_info
from mlseg.features.cepstra import MfccSettings, utterance_cepstra
from mlseg.features.spectrum import FRAME_SECONDS, SHIFT_SECONDS
from mlseg.features.speech import detect_speech
from mlseg.features.voices import split_by_voice
from mlseg.formats.ctm import seconds
from mlseg.formats.datadir import Utterance
from mlseg.formats.spoken import Label, Transcript
from mlseg.language.lexicon import SILENCE
from mlseg.lattice.mbr import Word, mbr_decode
from mlseg.model.alignment import phones_of
from mlseg.model.model import Model
from mlseg.model.tracts import Tract, Vtln, can_normalise, measure_tract, warp_factor, warped
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import Tally, log, progress
from mlseg.runtime.settings import about
from mlseg.runtime.workers import Workers
from mlseg.search.finished import Finished
from mlseg.search.passes import SearchSettings, prepare_search, run_pass

LATTICE_BEAM = 6.0
_TRACTS_MEASURED = 12  # of a speaker's utterances, and of a voice's pieces in each


class TranscriberSettings(SearchSettings, frozen=True, kw_only=True):
    phones: Annotated[bool, about("Give phones in place of words.")] = False
    vtln: Vtln = True


class _Heard(NamedTuple):
    """A piece of an utterance."""

    piece: Piece
    whole: Utterance
    first: int  # its first frame in the whole
    tract: Tract | None


def _cut(features: MfccSettings, normalise: bool, task: tuple[Utterance, bool]) -> tuple[float, list[_Heard]] | str:
    """The utterance's length and pieces, or why it cannot be read. The flag says that it stands for its speaker."""
    whole, is_sampled = task
    try:
        cepstra = utterance_cepstra(whole, features)
        length = audio_info(whole, allow_pipes=features.allow_pipes).seconds
        speech, heard = detect_speech(cepstra, features), []
        spans = split_by_voice(cepstra, speech)
        voices = {voice: [begin for begin, _, own in spans if own == voice] for voice in {span[2] for span in spans}}
        sampled = {begin for voice, own in voices.items() if voice or is_sampled for begin in _sample(own)}
        for begin, end, voice in spans:
            start, speaker = whole.start + begin * SHIFT_SECONDS, f"{whole.speaker}/{whole.id}/{voice}"
            stop = start + (end - begin - 1) * SHIFT_SECONDS + FRAME_SECONDS
            part = replace(whole, id=f"{whole.id}/{begin}", start=start, end=stop, words=None)
            piece = Piece(
                replace(part, speaker=speaker) if voice else part, cepstra[begin:end], None, speech.part(begin, end)
            )
            tract = measure_tract(part, speech.kept[begin:end], features) if normalise and begin in sampled else None
            heard.append(_Heard(piece, whole, begin, tract))
    except MlsegError as error:
        return str(error)
    return length, heard


def _sample[T](items: Sequence[T]) -> Sequence[T]:
    return items[:: -(-len(items) // _TRACTS_MEASURED)]


def _normalised(model: Model, features: MfccSettings, heard: Sequence[_Heard]) -> Iterator[Piece]:
    """The pieces, each warped by what was measured of its voice."""
    tracts: dict[str, list[Tract]] = defaultdict(list)
    for each in heard:
        tracts[each.piece.utterance.speaker] += [each.tract] if each.tract else []
    factors = {voice: warp_factor(model, own) if own else 1.0 for voice, own in tracts.items()}
    for piece, *_ in heard:
        yield piece._replace(cepstra=warped(piece.cepstra, features, factors[piece.utterance.speaker]))


def _phones(model: Model, alignment: Array, words: Sequence[Word]) -> Iterator[tuple[str, int, int, float]]:
    """The best path's phones and their frames, each with the confidence of its word."""
    found = phones_of(alignment, model.tree)
    ends = found.frames.cumsum()
    owners = np.searchsorted([word.end for word in words], ends - found.frames // 2).clip(max=len(words) - 1)
    for phone, frames, end, owner in zip(found.phone, found.frames.tolist(), ends.tolist(), owners, strict=True):
        if phone != SILENCE and words:
            yield model.lexicon.phones[phone], end - frames, end, words[owner].confidence


def transcribe_all(
    utterances: Sequence[Utterance],
    finished: Finished,
    settings: TranscriberSettings,
    scratch: Path,
    workers: Workers,
    tally: Tally,
) -> list[Transcript]:
    """The words or phones of each utterance that can be read, in the order given, with their times in its recording.

    A piece that cannot be decoded goes to `tally`, under its utterance's name, and the other pieces' words are kept.
    """
    (model, features, graph, encoder), phones = finished, settings.phones
    transcripts: dict[str, Transcript] = {}
    origins: dict[str, tuple[Utterance, int]] = {}
    by_speaker: dict[str, list[Utterance]] = defaultdict(list)
    for utterance in utterances:
        by_speaker[utterance.speaker].append(utterance)

    def pieces() -> Iterator[Piece]:
        sampled = {each.id for own in by_speaker.values() for each in _sample(own)}
        tasks = ((each, each.id in sampled) for own in by_speaker.values() for each in own)
        cut = partial(_cut, features, settings.vtln and can_normalise(model))
        results = progress(workers.map(cut, tasks), len(utterances), "reading")
        for own in by_speaker.values():
            heard: list[_Heard] = []
            for whole, result in zip(own, results, strict=False):
                if isinstance(result, str):
                    tally.fail(whole.id, result)
                    continue
                transcripts[whole.id] = Transcript(whole.id, whole.audio, whole.start + result[0], [], whole.channel)
                if not result[1]:
                    log.info("%s: no speech was found", whole.id)
                heard += result[1]
            origins.update((each.piece.utterance.id, (each.whole, each.first)) for each in heard)
            yield from _normalised(model, features, heard)

    corpus = corpus_of(pieces(), model.features, scratch, workers)
    if encoder:
        corpus = with_encoded_audio(corpus, encoder, features, scratch, workers)
    lost: dict[str, list[str]] = defaultdict(list)
    decoded = set()
    if corpus.items:
        warn_if_muffled(corpus, model.frontend.cepstra.mean)
        weights = settings.applied_to(model.weights)
        plan, corpus = prepare_search(model, corpus, graph, weights, settings, workers, LATTICE_BEAM)
        for item, result in run_pass(plan, corpus, workers, "decoding"):
            whole, begin = origins[item.id]
            if isinstance(result, str):
                first, last = whole.start + seconds(begin), whole.start + seconds(begin + item.frames)
                lost[whole.id].append(f"from {first:.1f} to {last:.1f} s, {result}")
                continue
            decoded.add(whole.id)
            written = partial(result.word, graph)
            words = mbr_decode(result.lattice, weights, not phones, written if graph.spelling else None)
            labels = ((written(word), start, end, confidence) for word, start, end, confidence in words)
            for text, start, end, confidence in _phones(model, result.alignment, words) if phones else labels:
                times = whole.start + seconds(begin + start), whole.start + seconds(begin + end)
                transcripts[whole.id].words.append(Label(*times, text, confidence))
    for name, reasons in lost.items():
        rest = "; the rest is transcribed" if name in decoded else ""
        tally.fail(name, f"{transcripts[name].audio}: {'; '.join(reasons)}{rest}")
    read = (transcripts[each.id] for each in utterances if each.id in transcripts)
    kept = (each for each in read if each.name in decoded or each.name not in lost)
    done = [each._replace(words=sorted(each.words)) for each in kept]
    tally.done += len(done)
    return done
