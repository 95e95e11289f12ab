"""Long recordings in pieces: cut at pauses, grouped by voice, and held as a corpus of their own."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mlseg.corpus.corpus import Corpus, read_corpus
from mlseg.features.cepstra import MfccSettings
from mlseg.formats.archive import ArchiveWriter
from mlseg.formats.datadir import Utterance
from mlseg.runtime.jit import Array
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.settings import Settings
from mlseg.runtime.workers import Workers


class Piece(NamedTuple):
    utterance: Utterance
    cepstra: Array
    tracks: Array | None = None


def corpus_of(pieces: Iterable[Piece], settings: MfccSettings | None, scratch: Path, workers: Workers) -> Corpus:
    """Write the pieces to archives in the folder `scratch`. Either all have tracks or none does."""
    utterances: dict[str, Utterance] = {}
    with Output(scratch, "pieces", Settings()) as output, ExitStack() as archives:
        features, tracks = archives.enter_context(ArchiveWriter(output, "feats")), None
        for piece in pieces:
            key = f"{len(utterances):09}"
            utterances[key] = piece.utterance
            features.write(key, piece.cepstra)
            if piece.tracks is not None:
                tracks = tracks or archives.enter_context(ArchiveWriter(output, "formants"))
                tracks.write(key, piece.tracks)
        output.write_text("utt2spk", "".join(f"{key} {each.speaker}\n" for key, each in utterances.items()))
    if not utterances:
        return Corpus(scratch, [], settings)
    corpus = read_corpus(scratch, workers, Tally("pieces"), formants=tracks is not None)
    items = [item._replace(utterance=utterances[item.id]) for item in corpus.items]
    return replace(corpus, items=items, settings=settings)
