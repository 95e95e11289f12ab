"""The Free Spoken Digit Dataset: files named DIGIT_SPEAKER_TAKE.wav."""

import re
from pathlib import Path

from mlseg.corpus.readers import CorpusSettings, audio_by_stem
from mlseg.formats.datadir import Utterance
from mlseg.runtime.errors import MlsegError

URL = "https://github.com/Jakobovski/free-spoken-digit-dataset/archive/HEAD.tar.gz"

_DIGITS = ("ZERO", "ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX", "SEVEN", "EIGHT", "NINE")
_NAME = re.compile(r"([0-9])_(\S+)_[0-9]+")


def read(source: Path, settings: CorpusSettings) -> list[Utterance]:
    if settings.part:
        raise MlsegError("fsdd has no parts; divide it with `mlseg subset`")
    folder = source / "recordings" if (source / "recordings").is_dir() else source
    return [
        Utterance(stem, match[2], stem, str(path), words=(_DIGITS[int(match[1])],))
        for stem, path in audio_by_stem(folder, (".wav", ".flac")).items()
        if (match := _NAME.fullmatch(stem))
    ]
