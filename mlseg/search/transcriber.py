"""From audio to words, with nothing prepared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mlseg.corpus.bandwidth import warn_if_muffled
from mlseg.corpus.encoded import with_encoded_audio
from mlseg.corpus.pieces import Piece, corpus_of
from mlseg.features.audio import audio_info
from mlseg.features.cepstra import MfccSettings, utterance_cepstra
from mlseg.features.encoder import Encoder
from mlseg.features.spectrum import FRAME_SECONDS, SHIFT_SECONDS
from mlseg.features.speech import Speech, detect_speech
from mlseg.features.voices import split_by_voice
from mlseg.formats.ctm import seconds
from mlseg.formats.datadir import Utterance
from mlseg.formats.spoken import Label, Transcript
from mlseg.graph.graph import Graph
from mlseg.language.lexicon import SILENCE
from mlseg.lattice.mbr import Word, mbr_decode
from mlseg.model.alignment import phones_of
from mlseg.model.model import Model
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import Tally, log, progress
from mlseg.runtime.workers import Workers
from mlseg.search.passes import SearchSettings, prepare_search, run_pass

_LATTICE_BEAM = 6.0


def _cut(features: MfccSettings, utterance: Utterance) -> tuple[float, list[tuple[int, int, Array, Speech]]] | str:
    """The utterance's length, and each piece's first frame, voice, cepstra and speech; or why it cannot be read."""
    try:
        cepstra = utterance_cepstra(utterance, features)
        length = audio_info(utterance, allow_pipes=features.allow_pipes).seconds
    except MlsegError as error:
        return str(error)
    speech = detect_speech(cepstra, features)
    return length, [(a, voice, cepstra[a:b], speech.part(a, b)) for a, b, voice in split_by_voice(cepstra, speech)]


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
    model: Model,
    graph: Graph,
    features: MfccSettings,
    settings: SearchSettings,
    scratch: Path,
    workers: Workers,
    tally: Tally,
    encoder: Encoder | None = None,
    phones: bool = False,
) -> list[Transcript]:
    """The words or phones of each utterance that can be read, in the order given, with their times in its recording.

    A piece that cannot be decoded goes to `tally`, under its utterance's name, and the other pieces' words are kept.
    """
    transcripts: dict[str, Transcript] = {}
    origins: dict[str, tuple[Utterance, int]] = {}

    def pieces() -> Iterator[Piece]:
        results = progress(workers.map(partial(_cut, features), utterances), len(utterances), "reading")
        for whole, result in zip(utterances, results, strict=True):
            if isinstance(result, str):
                tally.fail(whole.id, result)
                continue
            transcripts[whole.id] = Transcript(whole.id, whole.audio, whole.start + result[0], [], whole.channel)
            if not result[1]:
                log.info("%s: no speech was found", whole.id)
            for begin, voice, cepstra, speech in result[1]:
                speaker = f"{whole.speaker}/{whole.id}/{voice}" if voice else whole.speaker
                origins[key := f"{whole.id}/{begin}"] = whole, begin
                start = whole.start + begin * SHIFT_SECONDS
                end = start + (len(cepstra) - 1) * SHIFT_SECONDS + FRAME_SECONDS
                part = replace(whole, id=key, speaker=speaker, start=start, end=end, words=None)
                yield Piece(part, cepstra, speech=speech)

    corpus = corpus_of(pieces(), model.features, scratch, workers)
    if encoder:
        corpus = with_encoded_audio(corpus, encoder, features, scratch, workers)
    lost: dict[str, list[str]] = defaultdict(list)
    decoded = set()
    if corpus.items:
        warn_if_muffled(corpus, model.frontend.cepstra.mean)
        weights = settings.applied_to(model.weights)
        plan, corpus = prepare_search(model, corpus, graph, weights, settings, workers, _LATTICE_BEAM)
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
    kept = (each for name, each in transcripts.items() if name in decoded or name not in lost)
    done = [each._replace(words=sorted(each.words)) for each in kept]
    tally.done += len(done)
    return done
