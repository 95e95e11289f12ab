"""Recognised words with their times, as CTM, subtitles, JSON and TextGrid."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mlseg.formats.ctm import ctm_line
from mlseg.formats.textgrid import Interval, write_textgrid

_CUE_CHARACTERS, _CUE_SECONDS, _CUE_PAUSE = 42, 6.0, 0.6
_INERT = str.maketrans("<>{}", "\u2039\u203a()")  # players take these for markup, and SubRip has no escapes


class Label(NamedTuple):
    """A word or a phone."""

    start: float
    end: float
    text: str
    confidence: float


class Transcript(NamedTuple):
    name: str
    audio: str
    seconds: float
    words: list[Label]
    channel: str = ""
    sides: tuple[Transcript, ...] = ()  # what was said on each channel, where several were joined

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


def _cues(words: list[Label]) -> Iterator[list[Label]]:
    cue: list[Label] = []
    for word in words:
        too_long = sum(len(each.text) + 1 for each in cue) + len(word.text) > _CUE_CHARACTERS
        if cue and (too_long or word.start - cue[-1].end > _CUE_PAUSE or word.end - cue[0].start > _CUE_SECONDS):
            yield cue
            cue = []
        cue.append(word)
    if cue:
        yield cue


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02},{milliseconds % 1000:03}"


def as_srt(transcript: Transcript) -> str:
    return "".join(
        f"{number}\n{_clock(cue[0].start)} --> {_clock(cue[-1].end)}\n"
        f"{' '.join(word.text for word in cue).translate(_INERT)}\n\n"
        for number, cue in enumerate(_cues(transcript.words), 1)
    )


def as_ctm(transcript: Transcript) -> str:
    """Sorted by channel and then by time, as sclite requires."""
    sides = transcript.sides or (transcript,)
    return "".join(ctm_line(transcript.name, *word, side.channel) + "\n" for side in sides for word in side.words)


def json_words(words: Sequence[Label]) -> list[dict[str, object]]:
    return [
        {"word": text, "start": round(start, 4), "end": round(end, 4), "confidence": round(confidence, 3)}
        for start, end, text, confidence in words
    ]


def as_json(transcript: Transcript) -> str:
    """One line."""
    words = json_words(transcript.words)
    facts = {"name": transcript.name, "audio": transcript.audio, "seconds": round(transcript.seconds, 4)}
    line = json.dumps(facts | {"text": transcript.text, "words": words}, ensure_ascii=False) + "\n"
    return line.encode(errors="backslashreplace").decode()  # JSON's own escape, for a path that is not UTF-8


def label_tiers(tiers: dict[str, list[Label]], judged: bool = True) -> dict[str, list[Interval]]:
    """The labels, and then a tier of confidences for each of their tiers."""
    return {name: [label[:3] for label in labels] for name, labels in tiers.items()} | {
        f"{name} confidence": [(label.start, label.end, f"{label.confidence:.2f}") for label in labels]
        for name, labels in tiers.items()
        if judged
    }


def write_words_textgrid(path: Path, transcript: Transcript) -> None:
    tiers = {f"{side.channel or 'mix'} - words": side.words for side in transcript.sides}
    write_textgrid(path, transcript.seconds, label_tiers(tiers or {"words": transcript.words}))


def _join(name: str, parts: Sequence[Transcript]) -> Transcript:
    words = sorted(word for part in parts for word in part.words)
    whole = Transcript(name, parts[0].audio, max(part.seconds for part in parts), words)
    if len(channels := sorted({part.channel for part in parts})) == 1:
        return whole._replace(channel=channels[0])
    return whole._replace(sides=tuple(_join(name, [p for p in parts if p.channel == each]) for each in channels))


def join_transcripts(parts: Sequence[Transcript], names: dict[str, str]) -> list[Transcript]:
    """One transcript for each name, so that the segments of a recording share its time line."""
    groups = defaultdict(list)
    for part in parts:
        groups[names[part.name]].append(part)
    return [_join(name, own) for name, own in groups.items()]


def render(transcript: Transcript, form: str, named: bool) -> str:
    if form == "text":
        return f"{transcript.name}\t" * named + f"{transcript.text}\n"
    return {"ctm": as_ctm, "srt": as_srt, "json": as_json}[form](transcript)
