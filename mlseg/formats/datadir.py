"""Kaldi data directories: `wav.scp`, and optionally `text`, `utt2spk`, `segments` and `reco2file_and_channel`."""

import functools
import hashlib
import math
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from mlseg.formats.keyed import Report, Row, locate, read_keyed, refuse, write_keyed
from mlseg.formats.streams import audio_state, is_command, split_offset
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import notice
from mlseg.runtime.output import Output

_CHANNELS, _LINES = "reco2file_and_channel", "utt2lines"


class Line(NamedTuple):
    """A line, paragraph or subtitle of a transcript."""

    speaker: str
    length: int  # in tokens


@dataclass(frozen=True, slots=True)
class Utterance:
    """`audio` is an absolute path, a command ending in `|`, or empty in a directory that has only features.

    `start` and `end` are seconds into the recording; an `end` of None is its end. `words` is None with no transcript.
    `channel` is the speaker's own, as CTM writes it (A or 1 is the left), or empty for a mix. Kaldi takes each channel
    for a recording of its own, whose id in `wav.scp` is then `side`; here, `recording` is what they share.

    `lines` divides `words` where the transcript has several lines, which may be several speakers'. `transcript` is the
    file that they were read from, unless that is a table or a data directory.
    """

    id: str
    speaker: str
    recording: str
    audio: str
    start: float = 0.0
    end: float | None = None
    words: tuple[str, ...] | None = None
    channel: str = ""
    side: str = ""
    lines: tuple[Line, ...] = ()
    transcript: str = ""


class _Source(NamedTuple):
    recording: str
    audio: str
    start: float = 0.0
    end: float | None = None
    channel: str = ""
    side: str = ""


def channel_index(label: str) -> int | None:
    """The number from 0 of a channel that is labelled from A or from 1; None for any other label."""
    if re.fullmatch("[A-Za-z]", label):
        return ord(label.upper()) - ord("A")
    return int(label) - 1 if re.fullmatch("[1-9][0-9]?", label) else None


def channel_label(index: int) -> str:
    return chr(ord("A") + index) if index < 26 else str(index + 1)


def on_channel(utterance: Utterance, index: int | None) -> Utterance:
    if index is None:
        return utterance
    return replace(utterance, channel=channel_label(index), side=f"{utterance.recording}-{channel_label(index)}")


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


def _read_recordings(folder: Path, report: Report) -> dict[str, _Source]:
    recordings = {}
    for key, (number, audio) in read_keyed(folder / "wav.scp", report).items():
        if is_command(audio):
            recordings[key] = _Source(key, audio)
        elif audio:
            path, offset = split_offset(audio)
            recordings[key] = _Source(key, locate(path, folder) + ("" if offset is None else f":{offset}"))
        else:
            report(f"{folder / 'wav.scp'}:{number}: expected `ID AUDIO`, separated by a space")
    sides = read_keyed(folder / _CHANNELS, report) if (folder / _CHANNELS).exists() else {}
    for key, (number, value) in sides.items():
        if len(fields := value.split()) != 2 or channel_index(fields[1]) is None:
            report(f"{folder / _CHANNELS}:{number}: expected `RECORDING FILE CHANNEL`, where A or 1 is the left")
        elif key in recordings:
            recordings[key] = recordings[key]._replace(recording=as_id(fields[0]), channel=fields[1], side=key)
    return recordings


def _parse_segment(row: Row, recordings: dict[str, _Source]) -> _Source:
    try:
        recording, first, last, *channel = row.value.split()
        start, end, (index,) = float(first), float(last), [*map(int, channel)] or [-1]
    except ValueError:
        raise ValueError("expected `UTTERANCE RECORDING START END`, with times such as 1.25") from None
    recording = unicodedata.normalize("NFC", recording)
    if recording not in recordings:
        raise ValueError(f"the recording {recording} is not in wav.scp")
    if not (0 <= start < 1e9 and (start < end < math.inf or end == -1)):
        raise ValueError(f"a segment cannot run from {first} to {last}")
    source = recordings[recording]._replace(start=start, end=None if end == -1 else end)
    if index >= 0 and index != channel_index(source.channel):  # Kaldi's extract-segments takes a channel, from 0
        return source._replace(channel=channel_label(index), side=f"{recording}-{channel_label(index)}")
    return source


def _read_sources(folder: Path, report: Report) -> dict[str, _Source]:
    if not (folder / "wav.scp").exists():
        if (folder / "feats.scp").exists():
            return {key: _Source(key, "") for key in read_keyed(folder / "feats.scp", report)}
        cause = "it has no wav.scp" if folder.is_dir() else "there is no such folder"
        raise MlsegError(f"{folder}: not a data directory: {cause}")
    recordings = _read_recordings(folder, report)
    if not (folder / "segments").exists():
        return recordings
    sources = {}
    for key, row in read_keyed(folder / "segments", report).items():
        try:
            sources[key] = _parse_segment(row, recordings)
        except ValueError as error:
            report(f"{folder / 'segments'}:{row.line}: {error}")
    return sources


def _read_lines(path: Path, words: dict[str, tuple[str, ...]], report: Report) -> dict[str, tuple[Line, ...]]:
    """After an edit to `text`, the lines of one speaker are merely forgotten, but those of several are a fault."""
    found = {}
    for key, (number, value) in read_keyed(path, report).items():
        if not re.fullmatch(r"(?:\S+\s+[0-9]{1,9}(?:\s+|$))+", value):
            report(f"{path}:{number}: expected `UTTERANCE SPEAKER WORDS SPEAKER WORDS ...`, with counts of words")
            continue
        lines = tuple(map(Line, value.split()[::2], map(int, value.split()[1::2]), strict=True))
        if sum(line.length for line in lines) == len(words.get(key, ())):
            found[key] = lines
        elif key in words and len({line.speaker for line in lines}) > 1:
            report(f"{path}:{number}: these turns do not add up to the words in `text`; prepare the directory again")
    return found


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
        elif sources and (strays := sorted(table.keys() - sources.keys())):
            problem = f"{len(strays)} of its ids, such as {strays[0]}, are not used, since they have no audio"
            notice("tables with unused ids", f"{folder / name}: {problem}; `mlseg validate` lists them")
    words = {key: tuple(row.value.split()) for key, row in text.items()}
    lines = _read_lines(folder / _LINES, words, report) if (folder / _LINES).exists() else {}
    return [
        Utterance(key, speakers.get(key, key), words=words.get(key), lines=lines.get(key, ()), **sources[key]._asdict())
        for key in sorted(sources)
    ]


def _measure(audio: str) -> tuple[float, int]:
    """A recording's seconds and channels. They are zeros for a command, or for a file that cannot be read."""
    from mlseg.formats.sound import open_sound

    try:
        with open_sound(audio) as sound:
            sound.check_end()
            return round(sound.frames / sound.rate, 7), sound.channels
    except MlsegError:
        return 0.0, 0


def write_data(output: Output, utterances: Iterable[Utterance]) -> None:
    """Write the tables that are needed, as Kaldi expects them: in byte order, and with the segments' real ends."""
    ordered = sorted(utterances, key=lambda utterance: utterance.id)
    tables: dict[str, dict[str, str]] = defaultdict(dict)
    by_speaker, measure = defaultdict(list), functools.cache(_measure)
    segmented = any((u.side or u.recording) != u.id or u.start or u.end is not None for u in ordered)
    has_channels = any(u.channel for u in ordered)
    for u in ordered:
        side = u.side or u.recording
        if u.id in tables["utt2spk"]:
            raise MlsegError(f"{u.audio}: another utterance already has the id {u.id}")
        if "\n" in u.audio or "\r" in u.audio:
            raise MlsegError(f"{u.audio!r}: wav.scp cannot hold a path with a line break; rename the file")
        tables["utt2spk"][u.id] = u.speaker
        by_speaker[u.speaker].append(u.id)
        if u.audio and (other := tables["wav.scp"].setdefault(side, u.audio)) != u.audio:
            raise MlsegError(f"{u.audio}: this and {other} would both be the recording {side}; rename one")
        # Kaldi wants every recording listed, but has no label for a mix of channels.
        if u.channel or (has_channels and measure(u.audio)[1] == 1):
            tables[_CHANNELS][side] = f"{u.recording} {u.channel or 'A'}"
        if segmented:
            end = measure(u.audio)[0] if u.end is None else u.end
            tables["segments"][u.id] = f"{side} {u.start} {end if end > u.start else -1}"
        if u.words is not None:
            tables["text"][u.id] = " ".join(u.words)
        if u.lines and sum(line.length for line in u.lines) == len(u.words or ()):
            tables[_LINES][u.id] = " ".join(f"{speaker} {length}" for speaker, length in u.lines)
    tables["spk2utt"] = {speaker: " ".join(keys) for speaker, keys in by_speaker.items()}
    for name, table in tables.items():
        write_keyed(output.path(name), sorted(table.items()))


def as_id(name: str) -> str:
    """Spaces become underscores. A byte of a file's name that is not UTF-8 is written as %XX."""
    name = re.sub("[\udc80-\udcff]", lambda match: f"%{ord(match[0]) & 0xFF:02X}", name)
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


def audio_stamp(folder: Path) -> str:
    """A cheap fingerprint of a directory's audio: `wav.scp`, segments, channels, and the files' sizes and times."""
    sources = _read_sources(folder, refuse)
    states = {audio: audio_state(audio) for audio in {source.audio for source in sources.values()}}
    # A path is left out, since the same file goes by several: relative, absolute or through a link.
    facts = [
        (key, audio if is_command(audio) else os.path.basename(audio), start, end, states[audio], *channel)
        for key, (_, audio, start, end, channel, _) in sorted(sources.items())
    ]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
