"""Kaldi data directories: `wav.scp`, and optionally `text`, `utt2spk` and `segments`."""

import hashlib
import math
import os
import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mlseg.formats.keyed import Report, Row, locate, read_keyed, refuse
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output


@dataclass(frozen=True, slots=True)
class Utterance:
    """`audio` is an absolute path, a command ending in `|`, or empty in a directory that has only features.

    `start` and `end` are seconds into the recording; an `end` of None is its end. `words` is None with no transcript.
    """

    id: str
    speaker: str
    recording: str
    audio: str
    start: float = 0.0
    end: float | None = None
    words: tuple[str, ...] | None = None


def is_command(audio: str) -> bool:
    return audio.endswith("|")


def read_transcripts(path: Path) -> dict[str, tuple[str, ...]]:
    return {key: tuple(row.value.split()) for key, row in read_keyed(path).items()}


def read_speakers(path: Path, report: Report = refuse) -> dict[str, str]:
    """An `utt2spk` file."""
    speakers = {}
    for key, (number, speaker) in read_keyed(path, report).items():
        if len(speaker.split()) == 1:
            speakers[key] = unicodedata.normalize("NFC", speaker)
        else:
            report(f"{path}:{number}: expected `UTTERANCE SPEAKER`, with no space in either")
    return speakers


def _read_recordings(folder: Path, report: Report) -> dict[str, str]:
    recordings = {}
    for key, (number, audio) in read_keyed(folder / "wav.scp", report).items():
        if audio:
            recordings[key] = audio if is_command(audio) else locate(audio, folder)
        else:
            report(f"{folder / 'wav.scp'}:{number}: expected `ID AUDIO`, separated by a space")
    return recordings


def _parse_segment(row: Row, recordings: dict[str, str]) -> tuple[str, float, float | None]:
    try:
        recording, first, last = row.value.split()
        start, end = float(first), float(last)
    except ValueError:
        raise ValueError("expected `UTTERANCE RECORDING START END`, with times such as 1.25") from None
    recording = unicodedata.normalize("NFC", recording)
    if recording not in recordings:
        raise ValueError(f"the recording {recording} is not in wav.scp")
    if not (0 <= start < 1e9 and (start < end < math.inf or end == -1)):
        raise ValueError(f"a segment cannot run from {first} to {last}")
    return recording, start, None if end == -1 else end


def _read_sources(folder: Path, report: Report) -> dict[str, tuple[str, str, float, float | None]]:
    """Each utterance's recording, audio, start and end."""
    if not (folder / "wav.scp").exists():
        if (folder / "feats.scp").exists():
            return {key: (key, "", 0.0, None) for key in read_keyed(folder / "feats.scp", report)}
        cause = "it has no wav.scp" if folder.is_dir() else "there is no such folder"
        raise MlsegError(f"{folder}: not a data directory: {cause}")
    recordings = _read_recordings(folder, report)
    if not (folder / "segments").exists():
        return {key: (key, audio, 0.0, None) for key, audio in recordings.items()}
    sources = {}
    for key, row in read_keyed(folder / "segments", report).items():
        try:
            recording, start, end = _parse_segment(row, recordings)
            sources[key] = (recording, recordings[recording], start, end)
        except ValueError as error:
            report(f"{folder / 'segments'}:{row.line}: {error}")
    return sources


def read_data(folder: Path, report: Report = refuse) -> list[Utterance]:
    """The utterances that have audio (or features), sorted by id. One that `utt2spk` lacks is its own speaker.

    A malformed or repeated line goes to `report`, which by default raises.
    """
    sources = _read_sources(folder, report)
    if not sources:
        report(f"{folder}: this data directory has no utterances")
    speakers = read_speakers(folder / "utt2spk", report) if (folder / "utt2spk").exists() else {}
    text = read_keyed(folder / "text", report) if (folder / "text").exists() else {}
    for name, table in (("utt2spk", speakers), ("text", text)):
        if table and sources and sources.keys().isdisjoint(table):
            report(f"{folder / name}: none of its ids, such as {next(iter(table))}, is an utterance of this directory")
    return [
        Utterance(key, speakers.get(key, key), *sources[key], tuple(text[key].value.split()) if key in text else None)
        for key in sorted(sources)
    ]


def write_data(output: Output, utterances: Iterable[Utterance]) -> None:
    """Write the tables, in the byte order that Kaldi expects. `segments` and `text` appear only when needed."""
    ordered = sorted(utterances, key=lambda utterance: utterance.id)
    tables: dict[str, dict[str, str]] = defaultdict(dict)
    by_speaker = defaultdict(list)
    segmented = any(u.recording != u.id or u.start or u.end is not None for u in ordered)
    for u in ordered:
        if u.id in tables["utt2spk"]:
            raise MlsegError(f"{u.audio}: another utterance already has the id {u.id}")
        if "\n" in u.audio or "\r" in u.audio:
            raise MlsegError(f"{u.audio!r}: wav.scp cannot hold a path with a line break; rename the file")
        tables["utt2spk"][u.id] = u.speaker
        by_speaker[u.speaker].append(u.id)
        if u.audio:
            tables["wav.scp"][u.recording] = u.audio
        if segmented:
            tables["segments"][u.id] = f"{u.recording} {u.start} {-1 if u.end is None else u.end}"
        if u.words is not None:
            tables["text"][u.id] = " ".join(u.words)
    tables["spk2utt"] = {speaker: " ".join(keys) for speaker, keys in by_speaker.items()}
    for name, table in tables.items():
        output.write_text(name, "".join(f"{key} {table[key]}".rstrip(" ") + "\n" for key in sorted(table)))


def as_id(name: str) -> str:
    return re.sub(r"\s+", "_", unicodedata.normalize("NFC", name))


def file_name(key: str) -> str:
    """An id as one component of a path, with what any system forbids there written as %XX."""
    return re.sub(r'^\.|[\0-\x1f%/\\:*?"<>|]', lambda match: f"%{ord(match[0]):02X}", key)


def distinct_ids(paths: Sequence[Path]) -> list[str]:
    """Each file's stem, with as many of its folders in front as it takes to tell it from the others."""
    parts = [(*path.absolute().parent.parts[1:], path.stem) for path in paths]
    ids = [as_id(part[-1]) for part in parts]
    for depth in range(2, max(map(len, parts), default=0) + 1):
        folders = defaultdict(set)
        for key, part in zip(ids, parts, strict=True):
            folders[key].add(part[:-1])
        ids = [
            as_id("-".join(part[-depth:])) if len(folders[key]) > 1 else key
            for key, part in zip(ids, parts, strict=True)
        ]
    taken, seen = set(ids), Counter[str]()
    for position, key in enumerate(ids):  # what is left differs by extension or spacing, if at all
        seen[key] += 1
        if seen[key] > 1:
            while f"{key}-{seen[key]}" in taken:
                seen[key] += 1
            ids[position] = f"{key}-{seen[key]}"
            taken.add(ids[position])
    return ids


def audio_state(audio: str) -> list[tuple[int, int]]:
    """The size and time of an audio file, or of each file that a command names."""
    try:
        paths = shlex.split(audio) if is_command(audio) else [audio]
    except ValueError:
        return []
    states = [os.stat(path) for path in paths if os.path.isfile(path)]
    return [(state.st_size, state.st_mtime_ns) for state in states]


def audio_stamp(folder: Path) -> str:
    """A cheap fingerprint of a directory's audio: `wav.scp`, `segments`, and the files' sizes and times."""
    sources = _read_sources(folder, refuse)
    states = {audio: audio_state(audio) for audio in {source[1] for source in sources.values()}}
    # A path is left out, since the same file goes by several: relative, absolute or through a link.
    facts = [
        (key, audio if is_command(audio) else os.path.basename(audio), start, end, states[audio])
        for key, (_, audio, start, end) in sorted(sources.items())
    ]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
