"""The transcript that lies beside a recording: plain text, Audacity's labels or a TextGrid."""

import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from mlseg.formats.textgrid import Interval, read_textgrid
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import read_lines

SUFFIXES = (".textgrid", ".lab", ".txt")  # where a recording has several, the earliest wins

_NOTE = re.compile(r"\[[^][]{1,80}\]|<[^<>]{1,80}>|\{[^{}]{1,80}\}")
_AUDACITY = re.compile(r"(\d+[.,]\d+)\t(\d+[.,]\d+)(?:\t(.*))?")
_TIMED = re.compile(r"\d+[.,]\d+\s+\d+[.,]\d+\s+\S*[^\W\d].*|\d+\s+\d{5,}\s+\S*[^\W\d].*")
_FOREIGN = re.compile(r"\{\\rtf|#!MLF!#|File type = |.*\d:\d\d[.,]\d+ --> ")
_LAYERED_SHARE = 0.9


def split_words(text: str) -> tuple[str, ...]:
    """Tokens. A note of several words, such as `[door slams]`, is one."""
    return tuple(_NOTE.sub(lambda note: f" {note[0][0]}{'_'.join(note[0][1:-1].split())}{note[0][-1]} ", text).split())


def textgrid_beside(audio: Path) -> Path | None:
    names = (stem + suffix for stem in (audio.stem, audio.name) for suffix in (".TextGrid", ".textgrid", ".TEXTGRID"))
    return next((path for name in names if os.path.isfile(path := audio.with_name(name))), None)


def _shared_seconds(first: Sequence[Interval], second: Sequence[Interval]) -> float:
    edges = sorted(edge for start, end, _ in (*first, *second) for edge in ((start, 1), (end, -1)))
    depths = itertools.accumulate(step for _, step in edges)
    return sum(b[0] - a[0] for (a, b), depth in zip(itertools.pairwise(edges), depths, strict=False) if depth > 1)


def _speech_tiers(path: Path, wanted: Sequence[str]) -> dict[str, list[Interval]]:
    tiers = {name: [entry for entry in tier if entry[0] < entry[1]] for name, tier in read_textgrid(path).tiers.items()}
    tiers = {name: tier for name, tier in tiers.items() if tier}
    if wanted:
        chosen = {name: tier for name, tier in tiers.items() if name.casefold() in map(str.casefold, wanted)}
        if tiers and not chosen:
            raise MlsegError(f"{path}: none of its tiers ({', '.join(tiers)}) is among --tiers")
        return chosen
    for (name, tier), (other, rival) in itertools.combinations(tiers.items(), 2):
        shorter = min(sum(end - start for start, end, _ in each) for each in (tier, rival))
        if _shared_seconds(tier, rival) > _LAYERED_SHARE * shorter:
            raise MlsegError(
                f"{path}: the tiers `{name}` and `{other}` label the same speech; name the transcripts with --tiers"
            )
    return tiers


def read_transcript(path: Path, tiers: Sequence[str] = ()) -> str | dict[str, list[Interval]]:
    """The whole recording's text, or else timed stretches of it by tier."""
    if path.suffix.lower() == ".textgrid":
        return _speech_tiers(path, tiers)
    lines = [line for _, line in read_lines(path)]
    labels = [match for line in lines if (match := _AUDACITY.fullmatch(line))]
    if lines and len(labels) == len(lines):
        spans = [(float(m[1].replace(",", ".")), float(m[2].replace(",", ".")), m[3]) for m in labels if m[3]]
        return {"": [span for span in spans if span[0] < span[1]]}
    if any(map(_FOREIGN.match, lines[:3])) or 2 * sum(bool(_TIMED.fullmatch(line)) for line in lines) > len(lines):
        raise MlsegError(f"{path}: this has times or markup in it; give plain words, Audacity's labels or a TextGrid")
    return " ".join(lines)
