"""Carnegie Mellon's AN4: spelt names, numbers and dates."""

import functools
import re
from pathlib import Path

from mlseg.corpus.readers import CorpusSettings, audio_by_stem
from mlseg.formats.datadir import Utterance
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import read_lines

URL = "https://github.com/cmusphinx/an4/archive/HEAD.tar.gz"

_LINE = re.compile(r"(.*)\((\S+)\)")


def read(source: Path, settings: CorpusSettings) -> list[Utterance]:
    if settings.part not in ("train", "test"):
        raise MlsegError("an4 needs --part train or --part test")
    listing, transcription = (source / "etc" / f"an4_{settings.part}.{kind}" for kind in ("fileids", "transcription"))
    if not listing.is_file():
        raise MlsegError(f"{source}: not the AN4 corpus: it has no etc/{listing.name}")
    transcripts = {}
    for number, line in read_lines(transcription):
        if not (match := _LINE.fullmatch(line)):
            raise MlsegError(f"{transcription}:{number}: expected `WORD WORD ... (ID)`")
        transcripts[match[2]] = tuple(word for word in match[1].split() if word not in ("<s>", "</s>"))
    files = functools.cache(lambda folder: audio_by_stem(folder, (".wav", ".flac", ".sph")))
    utterances = []
    for _, line in read_lines(listing):
        stem = source.absolute() / "wav" / line
        audio = files(stem.parent).get(stem.name, f"{stem}.wav")
        utterances.append(
            Utterance(stem.name, stem.parent.name, stem.name, str(audio), words=transcripts.get(stem.name))
        )
    return utterances
