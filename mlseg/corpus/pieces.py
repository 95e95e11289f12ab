"""Long recordings in pieces: cut at pauses, grouped by voice, and held as a corpus of their own."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from mlseg.corpus.corpus import Corpus
from mlseg.corpus.survey import Source, survey
from mlseg.features.cepstra import MfccSettings
from mlseg.features.speech import Speech
from mlseg.features.vectors import Vectors
from mlseg.formats.archive import ArchiveWriter, read_index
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
    speech: Speech | None = None  # if it was detected in the whole recording
    vectors: Vectors | None = None


def corpus_of(pieces: Iterable[Piece], settings: MfccSettings | None, scratch: Path, workers: Workers) -> Corpus:
    """Write the pieces to archives in the folder `scratch`. Either all have tracks or none does.

    The words of a piece's utterance, if it has any, are taken to be said in it.
    """
    known: dict[str, tuple[Utterance, Speech | None, Vectors | None]] = {}
    with Output(scratch, "pieces", Settings()) as output, ExitStack() as archives:
        features, tracks = archives.enter_context(ArchiveWriter(output, "feats")), None
        for piece in pieces:
            key = f"{len(known):09}"
            known[key] = piece.utterance, piece.speech, piece.vectors
            features.write(key, piece.cepstra)
            if piece.tracks is not None:
                tracks = tracks or archives.enter_context(ArchiveWriter(output, "formants"))
                tracks.write(key, piece.tracks)
    if not known:
        return Corpus(scratch, [], settings)
    cepstra, formants = read_index(scratch / "feats.scp"), read_index(scratch / "formants.scp") if tracks else {}
    sources = (
        Source(own, cepstra[key], formants.get(key), speech, vectors) for key, (own, speech, vectors) in known.items()
    )
    return Corpus(scratch, survey(sources, settings, workers, Tally("pieces"), text=True), settings)
