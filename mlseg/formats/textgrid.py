"""Praat TextGrids."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import read_text

Interval = tuple[float, float, str]

_DECIMALS = 4  # finer would let praatio write a time as 1e-05, which it cannot read back
# Long and short forms hold the same strings and numbers in the same order; all else is commentary.
_VALUE = re.compile(r'"((?:[^"]|"")*+)"|(?<![^\s=])([-+]?[\d.]+(?:[eE][-+]?\d+)?)(?!\S)|![^\n]*|\[[^\]\n]{0,20}\]')


class TextGrid(NamedTuple):
    """Tiers in the file's order, with their labelled intervals only. A point is an interval of no length."""

    duration: float
    tiers: dict[str, list[Interval]]


def write_textgrid(path: Path, duration: float, tiers: Mapping[str, Sequence[Interval]]) -> None:
    """Write the long form, with gaps as empty intervals. A tier in which every entry has no length is a point tier."""
    from praatio import textgrid

    duration = round(float(max([duration, *(end for entries in tiers.values() for _, end, _ in entries)])), _DECIMALS)
    grid = textgrid.Textgrid(0, duration)
    for name, entries in tiers.items():
        rounded = [(round(float(a), _DECIMALS), round(float(b), _DECIMALS), label) for a, b, label in entries]
        if entries and all(start == end for start, end, _ in entries):
            grid.addTier(textgrid.PointTier(name, [(time, label) for time, _, label in rounded], 0, duration))
        else:
            grid.addTier(textgrid.IntervalTier(name, [entry for entry in rounded if entry[0] < entry[1]], 0, duration))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True, minimumIntervalLength=None)


def _values(text: str) -> Iterator[str | float]:
    for match in _VALUE.finditer(text):
        if match[1] is not None:
            yield match[1].replace('""', '"')
        elif match[2]:
            yield float(match[2])


def read_textgrid(path: Path) -> TextGrid:
    """Read the long or short form. A repeated tier name gets a number.

    The parsing is done here because praatio accepts a truncated file, and misreads times such as 1e-05.
    """
    values = _values(read_text(path))

    def take(kind: type) -> str:
        if not isinstance(value := next(values, None), kind):
            raise ValueError
        return str(value)

    def number() -> float:
        return float(take(float))

    tiers: dict[str, list[Interval]] = {}
    try:
        if not take(str).startswith("ooTextFile") or take(str) != "TextGrid":
            raise ValueError
        _, duration = number(), number()
        for _ in range(int(number())):
            kind, name, _, _ = take(str), take(str), number(), number()
            entries = []
            for _ in range(int(number())):
                start = number()
                entries.append((start, number() if kind == "IntervalTier" else start, take(str).strip()))
            while name in tiers:
                name = f"{name} {len(tiers) + 1}"
            tiers[name] = [entry for entry in entries if entry[2]]
    except (ValueError, OverflowError):
        raise MlsegError(f"{path}: not a TextGrid in text form, or a truncated one") from None
    return TextGrid(duration, tiers)
