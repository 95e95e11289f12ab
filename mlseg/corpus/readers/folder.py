"""Anyone's own recordings: a folder with a transcript beside each, or a table that lists them."""

import functools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from mlseg.corpus.readers import FolderSettings
from mlseg.features.audio import utterances_from_files
from mlseg.formats.datadir import Utterance, as_id, distinct_ids, read_data
from mlseg.formats.keyed import Report
from mlseg.formats.manifest import read_manifest
from mlseg.formats.transcripts import SUFFIXES, read_transcript, split_words
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log

# Some of these cannot be decoded. They are found all the same, so that they are reported and not passed over.
AUDIO = (".wav", ".flac", ".aiff", ".aif", ".sph", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".wma")
MANIFESTS = (".csv", ".tsv")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _walk(source: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder and its files, leaving out hidden ones and recipes' work. A loop of links is followed once."""
    seen = set()
    for root, folders, names in os.walk(source.absolute(), followlinks=True):
        if (real := os.path.realpath(root)) in seen or Path(root, ".mlseg", "recipe").exists():
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield Path(root), [Path(root, name) for name in sorted(names) if not name.startswith(".")]


def _by_stem(files: Collection[Path], suffixes: tuple[str, ...]) -> dict[str, Path]:
    ranked = [path for suffix in reversed(suffixes) for path in files if path.suffix.lower() == suffix]
    return {unicodedata.normalize("NFC", path.stem): path for path in ranked}


def find_audio(source: Path) -> list[Path]:
    """The recordings under a folder. Of one that is there in several formats, the lossless one."""
    return sorted(path for _, files in _walk(source) for path in _by_stem(files, AUDIO).values())


def _speaker(audio: Path, key: str, source: Path, settings: FolderSettings) -> str:
    if settings.speaker == "file":
        return key
    if settings.speaker == "prefix":
        return as_id(re.split(r"(?<=.)[-_ ]", audio.stem)[0])
    inside = audio.parent.relative_to(source).parts if audio.is_relative_to(source) else audio.parent.parts[-1:]
    return as_id("-".join(inside if settings.speaker != "one" else ()) or source.resolve().name or "speaker")


def _beside(audio: Path, key: str, path: Path, source: Path, settings: FolderSettings) -> list[Utterance]:
    speaker, transcript = _speaker(audio, key, source, settings), read_transcript(path, settings.tiers)
    if isinstance(transcript, str):
        return [Utterance(key, speaker, key, str(audio), words=split_words(transcript))] if transcript else []
    is_named = audio.parent != source or settings.speaker is not None
    utterances: list[Utterance] = []
    spans = sorted((*span, tier) for tier, spans in transcript.items() for span in spans)
    for number, (start, end, text, tier) in enumerate(spans, 1):
        own = speaker
        if tier and settings.speaker != "one":
            own = as_id(tier) if not is_named else f"{speaker}-{as_id(tier)}" if len(transcript) > 1 else speaker
        utterances.append(Utterance(f"{key}-{number:04}", own, key, str(audio), max(start, 0), end, split_words(text)))
    return utterances


def _read_folder(source: Path, settings: FolderSettings, unmatched: Report) -> list[Utterance]:
    pairs: dict[Path, Path | None] = {}
    spare = []
    for _, files in _walk(source):
        texts = _by_stem(files, SUFFIXES)
        loose = {_folded(stem): path for stem, path in texts.items()}
        recordings = _by_stem(files, AUDIO)
        uses = Counter(map(_folded, recordings))
        for stem, audio in recordings.items():
            alike = loose.get(_folded(stem)) if uses[_folded(stem)] == 1 else None
            pairs[audio] = texts.get(stem) or alike or loose.get(_folded(audio.name))
        used = {pairs[audio] for audio in recordings.values()}
        spare += [path for path in texts.values() if path not in used]
    transcribed = any(pairs.values())
    tables = [path for path in sorted(source.iterdir()) if path.suffix.lower() in MANIFESTS and path.name[0] != "."]
    if not transcribed and len(tables) == 1:
        return _read_manifest(tables[0], settings, unmatched)
    for path in spare:
        unmatched(f"{path}: there is no audio file of this name beside it")
    utterances = []
    for (audio, text), key in zip(pairs.items(), distinct_ids(list(pairs)), strict=True):
        if not transcribed:
            utterances.append(Utterance(key, _speaker(audio, key, source, settings), key, str(audio)))
        elif found := text and _beside(audio, key, text, source, settings):
            utterances += found
        else:
            unmatched(f"{text}: it is empty" if text else f"{audio}: there is no transcript beside it")
    return utterances


def _read_manifest(path: Path, settings: FolderSettings, unmatched: Report) -> list[Utterance]:
    root = Path(settings.audio or path.parent).absolute()
    listing = functools.cache(lambda folder: _by_stem(list(folder.glob("*")), AUDIO))
    everything = functools.cache(lambda: find_audio(root))
    counts = functools.cache(lambda: Counter(_folded(audio.stem) for audio in everything()))
    anywhere = functools.cache(lambda: {_folded(audio.stem): audio for audio in everything()})

    def locate(name: str) -> Path:
        """As written; or with an extension added; or, for a bare name, the only such file in any sub-folder."""
        if os.path.isfile(given := root / os.path.expanduser(name)):
            return given
        if os.path.isfile(given := root / name.replace("\\", "/")):
            return given
        stem = given.stem if given.suffix.lower() in AUDIO else given.name
        if near := listing(given.parent).get(unicodedata.normalize("NFC", stem)):
            return near
        return anywhere()[_folded(stem)] if given.parent == root and counts()[_folded(stem)] == 1 else given

    rows = read_manifest(path)
    transcribed = any(row.text for row in rows)
    files = {name: locate(name) for name in dict.fromkeys(row.audio for row in rows)}
    if files and not any(map(os.path.isfile, files.values())):
        raise MlsegError(f"{path}: none of its files, such as {rows[0].audio}, is in {root}; say where with --audio")
    distinct = list(dict.fromkeys(files.values()))
    keys, taken = dict(zip(distinct, distinct_ids(distinct), strict=True)), Counter[Path]()
    names: dict[str, str] = {}
    repeats = Counter((files[row.audio], row.start, row.end) for row in rows)
    versions = Counter(span for span, _ in {((files[row.audio], row.start, row.end), row.text) for row in rows})
    uses = Counter(files[row.audio] for row in rows)
    utterances, kept = [], set()
    for row in rows:
        audio, place = files[row.audio], f"{path}:{row.line}"
        span = (audio, row.start, row.end)
        if (span, row.text) in kept:
            continue
        if versions[span] > 1:
            unmatched(f"{place}: another row gives {row.audio} a different transcript")
        elif transcribed and not row.text:
            unmatched(f"{place}: {row.audio} has no transcript")
        else:
            kept.add((span, row.text))
            taken[audio] += 1
            key, is_whole = keys[audio], uses[audio] == repeats[span]
            name = as_id(row.id or (key if is_whole else f"{key}-{taken[audio]:04}"))
            speaker = as_id(row.speaker or _speaker(audio, key, root, settings))
            speaker = names.setdefault(speaker.casefold(), speaker)
            words = split_words(row.text) if row.text else None
            utterances.append(Utterance(name, speaker, key, str(audio), row.start, row.end, words))
    return utterances


def read(source: Path, settings: FolderSettings, unmatched: Report) -> list[Utterance]:
    """`unmatched` hears of each recording or transcript that is left out for lack of the other."""
    if source.is_dir():
        return _read_folder(source.absolute(), settings, unmatched)
    if source.suffix.lower() in AUDIO:
        raise MlsegError(f"{source}: name the folder that holds this recording, or a table that lists it")
    return _read_manifest(source, settings, unmatched)


def list_unmatched(output: Output, problems: list[str], name: str) -> None:
    if problems:
        output.write_text(name, "".join(f"{problem}\n" for problem in problems))
        log.warning("%d left out (listed in %s), such as %s", len(problems), output.folder / name, problems[-1])


def read_recordings(sources: Sequence[Path]) -> list[Utterance]:
    if len(sources) == 1 and (sources[0] / "wav.scp").is_file():
        return read_data(sources[0])
    files = [file for source in sources for file in (find_audio(source) if source.is_dir() else [source])]
    if not files:
        raise MlsegError(f"{sources[0]}: there are no recordings here" if sources else "name the audio after the model")
    return utterances_from_files(files)
