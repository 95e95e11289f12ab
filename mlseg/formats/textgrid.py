"""Praat TextGrids.

praatio is not used, since it accepts a truncated file, misreads times such as 1e-05 and alters labels.
"""

import io
import math
import re
import struct
from collections import deque
from collections.abc import Container, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import decode_text

Interval = tuple[float, float, str]


_DECIMALS = 4
_INTERVALS = "IntervalTier"
_BINARY, _CHRONOLOGICAL = b"ooBinaryFile", "Praat chronological TextGrid text file"
# Long and short forms hold the same strings and numbers in the same order; all else is commentary.
_VALUE = re.compile(r'"((?:[^"]|"")*+)"|(?<![^\s=])([-+]?[\d.]+(?:[eE][-+]?\d+)?)(?!\S)|![^\n]*|\[[^\]\n]{0,20}\]')


class TextGrid(NamedTuple):
    """Tiers in the file's order, with their labelled intervals only. A point is an interval of no length."""

    duration: float
    tiers: dict[str, list[Interval]]


class Tier(NamedTuple):
    """A tier just as its file has it, with its empty intervals."""

    kind: str
    name: str
    start: float
    end: float
    entries: list[Interval]


def _number(value: float) -> str:
    return format(Decimal(text), "f") if "e" in (text := repr(float(value))) else text  # praatio cannot read 1e-05


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _tier_lines(number: int, tier: Tier) -> Iterator[str]:
    kind = "intervals" if tier.kind == _INTERVALS else "points"
    yield f"    item [{number}]:\n        class = {_quoted(tier.kind)}\n        name = {_quoted(tier.name)}\n"
    yield f"        xmin = {_number(tier.start)}\n        xmax = {_number(tier.end)}\n"
    yield f"        {kind}: size = {len(tier.entries)}\n"
    for place, (start, end, text) in enumerate(tier.entries, 1):
        fields = (
            (f"xmin = {_number(start)}", f"xmax = {_number(end)}", f"text = {_quoted(text)}")
            if tier.kind == _INTERVALS
            else (f"number = {_number(start)}", f"mark = {_quoted(text)}")
        )
        yield "\n            ".join((f"        {kind} [{place}]:", *fields)) + "\n"


def lanes(entries: Sequence[Interval], start: float, end: float) -> list[list[Interval]]:
    """The intervals with their gaps filled. One that overlaps an earlier one goes to a further list."""
    found: list[list[Interval]] = [[(start, start, "")]]
    for first, last, text in sorted(entry for entry in entries if entry[0] < entry[1]):
        if (lane := next((lane for lane in found if lane[-1][1] <= first), None)) is None:
            found.append(lane := [(start, start, "")])
        lane += (lane[-1][1], first, ""), (first, last, text)
    return [[entry for entry in (*lane, (lane[-1][1], end, "")) if entry[0] < entry[1]] for lane in found]


def free_name(name: str, taken: Container[str]) -> str:
    return next(free for free in chain([name], (f"{name} {n}" for n in count(2))) if free not in taken)


def write_textgrid(
    path: Path, duration: float, tiers: Mapping[str, Sequence[Interval]], kept: Sequence[Tier] = ()
) -> None:
    """Write the long form: `kept` unchanged, then `tiers`, each with a number if its name is taken.

    Gaps become empty intervals. A tier in which every entry has no length is a point tier.
    """
    rounded = {
        name: [(round(a, _DECIMALS), round(b, _DECIMALS), c) for a, b, c in tier] for name, tier in tiers.items()
    }
    start = min([0.0, *(tier.start for tier in kept)])
    end = max([duration, *(last for entries in rounded.values() for _, last, _ in entries)])
    written = list(kept)
    for name, entries in rounded.items():
        points = bool(entries) and all(first == last for first, last, _ in entries)
        for lane in [entries] if points else lanes(entries, start, end):
            free = free_name(name, {tier.name for tier in written})
            written.append(Tier("TextTier" if points else _INTERVALS, free, start, end, lane))
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(f'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = {_number(start)}\n')
        file.write(f"xmax = {_number(end)}\ntiers? <exists>\nsize = {len(written)}\nitem []:\n")
        for number, tier in enumerate(written, 1):
            file.writelines(_tier_lines(number, tier))


def _values(text: str) -> Iterator[str | float]:
    for match in _VALUE.finditer(text):
        if match[1] is not None:
            yield match[1].replace('""', '"')
        elif match[2]:
            yield float(match[2])


class _Text:
    """The strings and numbers of a text form, in order."""

    def __init__(self, text: str) -> None:
        self.values = deque(_values(text))

    def _take[T](self, kind: type[T]) -> T:
        if not self.values or not isinstance(value := self.values.popleft(), kind):
            raise ValueError
        return value

    def time(self) -> float:
        return self._take(float)

    def count(self) -> int:
        return int(self._take(float))

    def label(self) -> str:
        return self._take(str)

    kind = label


class _Binary:
    """The same from the binary form, which is big-endian."""

    def __init__(self, data: bytes) -> None:
        self._file = io.BytesIO(data)

    def unpack(self, form: str) -> Any:
        return struct.unpack(f">{form}", self._file.read(struct.calcsize(f">{form}")))[0]

    def time(self) -> float:
        return float(self.unpack("d"))

    def count(self) -> int:
        return int(self.unpack("i"))

    def kind(self) -> str:
        return str(self.unpack(f"{self.unpack('B')}s"), "latin-1")

    def label(self) -> str:
        if (length := self.unpack("H")) != 0xFFFF:
            return str(self.unpack(f"{length}s"), "latin-1")
        data = b""  # UTF-16, whose length counts a surrogate pair as one
        for _ in range(self.unpack("H")):
            data += (unit := self.unpack("2s")) + (self.unpack("2s") if 0xD8 <= unit[0] < 0xDC else b"")
        return data.decode("utf-16-be")


def _heading(source: _Text | _Binary) -> Tier:
    return Tier(source.kind(), source.label(), source.time(), source.time(), [])


def _add_entry(tier: Tier, source: _Text | _Binary) -> None:
    start = source.time()
    end = source.time() if tier.kind == _INTERVALS else start
    if not math.isfinite(start + end) or end < start:
        raise ValueError
    tier.entries.append((start, end, source.label()))


def _tier_by_tier(source: _Text | _Binary) -> tuple[float, list[Tier]]:
    if source.kind() != "TextGrid":
        raise ValueError
    _, duration, tiers = source.time(), source.time(), []
    if isinstance(source, _Binary):
        source.unpack("?")  # whether there are tiers
    for _ in range(source.count()):
        tiers.append(tier := _heading(source))
        for _ in range(source.count()):
            _add_entry(tier, source)
    return duration, tiers


def _chronological(source: _Text) -> tuple[float, list[Tier]]:
    _, duration = source.time(), source.time()
    tiers = {number: _heading(source) for number in range(1, source.count() + 1)}
    while source.values:
        _add_entry(tiers[source.count()], source)
    return duration, list(tiers.values())


def read_tiers(path: Path) -> tuple[float, list[Tier]]:
    """The end time and the tiers, from any form that Praat saves: long, short, chronological or binary."""
    data = path.read_bytes()
    try:
        if data.startswith(_BINARY):
            return _tier_by_tier(_Binary(data.removeprefix(_BINARY)))
        source = _Text(decode_text(data, path))
        if (form := source.label()) == _CHRONOLOGICAL:
            return _chronological(source)
        if form.startswith("ooTextFile"):
            grid = _tier_by_tier(source)
            if not source.values:  # anything further is an interval or a tier that the sizes leave out
                return grid
    except ValueError, OverflowError, KeyError, struct.error:
        pass
    raise MlsegError(f"{path}: not a TextGrid, or a truncated one, or one whose sizes or times are wrong")


def read_textgrid(path: Path) -> TextGrid:
    """What is labelled in a TextGrid. A repeated tier name gets a number."""
    duration, tiers = read_tiers(path)
    grid = TextGrid(duration, {})
    for _, name, _, _, entries in tiers:
        while name in grid.tiers:
            name = f"{name} {len(grid.tiers) + 1}"
        grid.tiers[name] = [(start, end, text.strip()) for start, end, text in entries if text.strip()]
    return grid
