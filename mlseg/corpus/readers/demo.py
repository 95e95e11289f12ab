"""The synthetic corpus that mlseg makes itself: PART/text and PART/SPEAKER/SPEAKER-TAKE.wav."""

from pathlib import Path

from mlseg.corpus.readers import CorpusSettings
from mlseg.formats.datadir import Utterance, read_transcripts
from mlseg.runtime.errors import MlsegError


def read(source: Path, settings: CorpusSettings) -> list[Utterance]:
    if settings.part not in ("train", "test"):
        raise MlsegError("demo needs --part train or --part test")
    folder = source.absolute() / settings.part
    if not (folder / "text").is_file():
        raise MlsegError(f"{source}: this is not the demo corpus; name a new or empty folder to have it made")
    utterances = []
    for key, words in read_transcripts(folder / "text").items():
        speaker = key.partition("-")[0]
        utterances.append(Utterance(key, speaker, key, str(folder / speaker / f"{key}.wav"), words=words))
    return utterances
