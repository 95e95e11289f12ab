"""The transcript that lies beside a recording: plain text, Audacity's labels or a TextGrid."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mlseg.formats.datadir import as_id
from mlseg.formats.textgrid import Interval, read_textgrid
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import notice
from mlseg.runtime.text import read_lines

SUFFIXES = (".textgrid", ".lab", ".txt")  # where a recording has several, the earliest wins

_NOTE = re.compile(r"\[[^][]{1,80}\]|<[^<>]{1,80}>|\{[^{}]{1,80}\}")
_SECONDS = r' *"?(-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d\d?)?)"? *'
_AUDACITY = re.compile(rf'{_SECONDS}\t{_SECONDS}(?:\t(?:"([^"]*)"|(.*)))?')
_FREQUENCIES = re.compile(r"\\\t[-\d.,]+\t[-\d.,]+")
# Two times and then words, as other programs and spreadsheets write labels; or HTK's and TIMIT's whole numbers.
_TIMED = re.compile(r'(?:"?\d[\d:]*+(?:[.,]\d++){1,3}"?[\s,;]+){2}\S*[^\W\d]|\d+\s+\d{5,}\s+\S*[^\W\d]')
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


def layered_tiers(tiers: dict[str, list[Interval]]) -> Iterator[tuple[str, str]]:
    """The pairs of tiers that seem to label the same speech, as words and phones do."""
    for (name, tier), (other, rival) in itertools.combinations(tiers.items(), 2):
        shorter = min(sum(end - start for start, end, _ in each) for each in (tier, rival))
        if _shared_seconds(tier, rival) > _LAYERED_SHARE * shorter:
            yield name, other


def choose_tiers(path: Path, tiers: dict[str, list[Interval]], wanted: Sequence[str]) -> dict[str, list[Interval]]:
    """The tiers that have labelled intervals and, if any are `wanted`, are among those. The log names the others."""
    names = {as_id(name).casefold() for name in wanted}
    labelled = {name: tier for name, tier in tiers.items() if tier}
    chosen = {name: tier for name, tier in labelled.items() if not (names and name) or as_id(name).casefold() in names}
    if labelled and not chosen:
        raise MlsegError(f"{path}: none of its tiers ({', '.join(labelled)}) is among --tiers")
    for name in tiers:
        if name and name not in chosen:
            reason = "it is not among --tiers" if name in labelled else "it has no labelled interval"
            notice("unused tiers", f"{path}: the tier `{name}` is not used, since {reason}")
    return chosen


def _audacity_labels(path: Path, lines: list[tuple[int, str]]) -> list[Interval] | None:
    """None if the lines are not labels. A line that starts with a backslash gives a label's frequencies."""
    matches = {number: _AUDACITY.fullmatch(line) for number, line in lines if not _FREQUENCIES.fullmatch(line)}
    found = [match for match in matches.values() if match]
    # Whole numbers alone would be samples or HTK's units, not seconds.
    if all((match[1] + match[2]).isdecimal() for match in found):
        return None
    labels = []
    for number, match in matches.items():
        if not match:
            raise MlsegError(f"{path}:{number}: expected a label like the others: START, END and the words, with tabs")
        start, end = (float(time.replace(",", ".")) for time in match.groups()[:2])
        if (text := match[3] or match[4]) and start < end:
            labels.append((start, end, text))
        else:
            reason = "it has no length" if text else "it has no words"
            notice("unused labels", f"{path}:{number}: this label is not used, since {reason}")
    return labels


def read_transcript(path: Path) -> str | dict[str, list[Interval]]:
    """The whole recording's text, or else timed stretches of it by tier. Audacity's one tier has no name."""
    if path.suffix.lower() == ".textgrid":
        tiers = read_textgrid(path).tiers
        return {name: [entry for entry in tier if entry[0] < entry[1]] for name, tier in tiers.items()}
    numbered = read_lines(path)
    if (labels := _audacity_labels(path, numbered)) is not None:
        return {"": labels}
    lines = [line for _, line in numbered]
    if any(map(_FOREIGN.match, lines[:3])) or 2 * sum(bool(_TIMED.match(line)) for line in lines) > len(lines):
        raise MlsegError(f"{path}: this has times or markup in it; give plain words, Audacity's labels or a TextGrid")
    return " ".join(lines)
