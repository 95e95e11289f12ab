"""Text with rough times: SubRip, WebVTT and Whisper's JSON.

pysubs2 is not used, since it reads WebVTT's notes and cue names, and any damaged line of times, as words.
"""

import html
import json
import math
import re
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import read_text

_CLOCK = r"(?:(\d{1,4}):)?(\d\d?):(\d\d?)(?:[.,:](\d{1,9}))?"
TIMING = re.compile(rf"{_CLOCK}\s*(?:-->|[\u2013\u2014]>|\u2192)\s*{_CLOCK}(?:\s.*)?")
_DAMAGED_TIMING = re.compile(r".*-->|\d+:\d\d:\d\d[.,]\d")
_NO_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s+([^<>]*)>")
_RUBY = re.compile(r"<rt>[^<]*")
_MARKUP = re.compile(r"</?(?:[bciuv]|ruby|rt|lang|font|span)(?:[.\s][^<>]*)?>|<\d[\d:.]*>|\{\\[^{}]*\}", re.IGNORECASE)
_BREAK = re.compile(r"<br ?/?>|\\N")
_SOUND = re.compile(r"^\(([^()]*)\)$")  # as in (door slams)
_LISTS = ("segments", "transcription", "chunks")  # in the files of Whisper, whisper.cpp and transformers
_KEYS = re.compile(rf'"(?:{"|".join(_LISTS)})"\s*:\s*\[|^\s*(?:\[\s*\{{[^{{}}]*|\{{\s*)"text"\s*:')


class Cue(NamedTuple):
    start: float
    end: float
    speaker: str  # empty unless the file has a field for it
    lines: list[str]


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")


def _raw_cues(path: Path, text: str) -> list[Cue]:
    """With their markup. Blank lines are not relied on, since editors add and drop them."""
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    written = [(number, line) for number, line in lines if line]
    cues: list[Cue] = []
    is_vtt, in_cue = text.lstrip().startswith("WEBVTT") or path.suffix.lower() == ".vtt", False
    for (number, line), (following_number, following) in pairwise([*written, (0, "")]):
        starts_block = number == 1 or not lines[number - 2][1]
        if match := TIMING.fullmatch(line):
            cues.append(Cue(_seconds(*match.groups()[:4]), _seconds(*match.groups()[4:]), "", []))
            in_cue = True
        elif _DAMAGED_TIMING.match(line):
            raise MlsegError(f"{path}:{number}: expected times such as `00:01:02,500 --> 00:01:04,000`")
        elif is_vtt and starts_block and _NO_CUE.match(line):
            in_cue = False
        elif in_cue:
            touches_next = following_number == number + 1
            may_be_name = (
                (starts_block or touches_next) if line.isdecimal() else is_vtt and starts_block and touches_next
            )
            if not (may_be_name and TIMING.fullmatch(following)):
                cues[-1].lines.append(line)
    if written and not cues and not written[0][1].startswith("WEBVTT"):
        raise MlsegError(f"{path}: these are not subtitles: no line has times such as `00:01:02,500 --> 00:01:04,000`")
    return cues


def _plain(line: str) -> str:
    return _SOUND.sub(r"[\1]", html.unescape(_MARKUP.sub("", _RUBY.sub("", line))).strip())


def _without_repeats(cues: list[Cue]) -> list[Cue]:
    """Live captions roll: each cue shows the end of the one before again. Karaoke shows all of it again."""

    def repeated(before: Cue, cue: Cue) -> int:
        sizes = range(len(cue.lines), 0, -1) if cue.start <= before.end + 0.1 else ()
        return next((size for size in sizes if cue.lines[:size] == before.lines[-size:]), 0)

    counts = [0, *(repeated(*pair) for pair in pairwise(cues))]
    if 2 * sum(map(bool, counts)) < len(cues) or all(len(cue.lines) < 2 for cue in cues):
        return cues
    return [cue._replace(lines=cue.lines[count:]) for cue, count in zip(cues, counts, strict=True)]


def read_subtitles(path: Path, text: str) -> list[Cue]:
    """A cue with several voices becomes several cues."""
    cues = []
    for cue in _raw_cues(path, text):
        parts = ["", *_VOICE.split(_BREAK.sub("\n", "\n".join(cue.lines)))]
        for voice, said in zip(parts[::2], parts[1::2], strict=True):
            if lines := list(filter(None, map(_plain, said.split("\n")))):
                cues.append(Cue(cue.start, cue.end, html.unescape(voice).strip(), lines))
    return _without_repeats(cues)


def is_whisper(path: Path) -> bool:
    """Whether this JSON file holds a transcript, and not other facts about a recording."""
    try:
        return bool(_KEYS.search(read_text(path, "replace")))
    except MlsegError, OSError:
        return False


def _segment(fields: dict[str, Any]) -> Cue:
    if "offsets" in fields:
        start, end = fields["offsets"]["from"] / 1000, fields["offsets"]["to"] / 1000
    else:
        start, end = fields.get("timestamp") or (fields.get("start"), fields.get("end"))
    times = float(start or 0), math.inf if end is None else float(end)
    if not math.isfinite(times[0]) or math.isnan(times[1]):
        raise ValueError
    speaker = "" if fields.get("speaker") is None else str(fields["speaker"])
    # Encoding fails on half of a surrogate pair, which JSON allows and no output file could hold.
    return Cue(*times, speaker.encode().decode(), [(fields["text"] or "").replace("\0", " ").encode().decode()])


def read_whisper(path: Path) -> list[Cue]:
    """The segments. The times of single words are not used."""
    try:
        data = json.loads(read_text(path))
        segments = data if isinstance(data, list) else next((data[key] for key in _LISTS if key in data), [data])
        return list(map(_segment, segments))
    except json.JSONDecodeError as error:
        raise MlsegError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    except AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError:
        expected = "`segments`, each with `text`, and `start` and `end` in seconds"
        raise MlsegError(f"{path}: this is not Whisper's JSON; expected {expected}") from None
