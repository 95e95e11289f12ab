"""LibriSpeech, or any folder laid out like it: READER/CHAPTER/, with audio and a `.trans.txt` in each."""

import os
from pathlib import Path

from mlseg.corpus.readers import CorpusSettings, audio_by_stem
from mlseg.formats.datadir import Utterance, as_id, read_transcripts

URL = "https://www.openslr.org/resources/12/{part}.tar.gz"


def read(source: Path, settings: CorpusSettings) -> list[Utterance]:
    utterances = []
    for root, _, names in os.walk((source / (settings.part or "")).absolute(), followlinks=True):
        for name in names:
            if name.endswith(".trans.txt") and not name.startswith("."):
                folder = Path(root)
                files = audio_by_stem(folder, (".wav", ".flac", ".opus", ".ogg", ".mp3"))
                reader = folder.parent.name
                speaker = as_id(reader if settings.speaker == "reader" else f"{reader}-{folder.name}")
                for key, words in read_transcripts(folder / name).items():
                    audio = files.get(key, folder / f"{key}.flac")
                    utterances.append(Utterance(key, speaker, key, str(audio), words=words))
    return utterances
