"""Checks that a data directory's tables agree with one another."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mlseg.features.audio import AudioInfo, AudioSettings, audio_blocks, audio_info
from mlseg.features.cepstra import frame_count
from mlseg.formats.datadir import Utterance
from mlseg.formats.keyed import Row, read_keyed
from mlseg.formats.stamp import ARCHIVES, check_fresh
from mlseg.language.lexicon import read_lexicon
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.progress import log


class Tables:
    """A directory's tables with their line numbers. `source` names the one that defines the utterances."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        names = [name for name in ("wav.scp", "segments", "feats.scp", "text", "utt2spk") if (folder / name).exists()]
        self.rows: dict[str, dict[str, Row]] = {name: read_keyed(folder / name, lambda _: None) for name in names}
        self.source = "feats.scp" if "wav.scp" not in names else "segments" if "segments" in names else "wav.scp"

    def place(self, name: str, key: str) -> str:
        return f"{self.folder / name}:{self.rows[name][key].line}"


def table_problems(tables: Tables, utterances: Sequence[Utterance]) -> Iterator[str]:
    """Ids that one table has and another lacks, and stale archives."""
    for name, what in (("text", "transcript"), ("utt2spk", "speaker")):
        if name not in tables.rows:
            continue
        for key in tables.rows[name]:
            if key not in tables.rows[tables.source]:
                yield f"{tables.place(name, key)}: {key} is not in {tables.source}"
        for utterance in utterances:
            if utterance.id not in tables.rows[name]:
                yield f"{tables.place(tables.source, utterance.id)}: {utterance.id} has no {what} in {name}"
    for stage, archive in ARCHIVES.items():
        if (tables.folder / f"{archive}.scp").exists():
            try:
                check_fresh(tables.folder, stage)
            except MlsegError as error:
                yield str(error)


def check_audio(utterance: Utterance, settings: AudioSettings) -> AudioInfo | str:
    """Decode all of it, since damage can lie anywhere."""
    try:
        info = audio_info(utterance, allow_pipes=settings.allow_pipes)
        blocks = audio_blocks(utterance, info.rate, channel=settings.channel, allow_pipes=settings.allow_pipes)
        samples = sum(map(len, blocks))
    except MlsegError as error:
        return str(error)
    return info if frame_count(samples, info.rate) else f"{utterance.audio}: shorter than one frame (25 ms)"


def note_missing_words(tables: Tables, path: Path) -> None:
    lexicon = read_lexicon(path)
    missing: dict[str, list[str]] = {}
    for key, row in tables.rows.get("text", {}).items():
        for word in lexicon.divide(row.value.split()):
            if word.number is None:
                missing.setdefault(word.text, []).append(key)
    for token, keys in missing.items():
        log.warning("%s: %s is not in the lexicon (%d in all)", tables.place("text", keys[0]), token, len(keys))
    if missing:
        log.warning(
            "%d words are not in %s; `mlseg lang` guesses their pronunciations where it can", len(missing), path
        )
