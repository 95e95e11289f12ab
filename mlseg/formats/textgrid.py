"""Praat TextGrids.

praatio is not used, since it accepts a truncated file, misreads times such as 1e-05 and alters labels.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import read_text

Interval = tuple[float, float, str]

_DECIMALS = 4
_INTERVALS = "IntervalTier"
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


def _lanes(entries: Sequence[Interval], start: float, end: float) -> list[list[Interval]]:
    """The intervals with their gaps filled. One that overlaps an earlier one goes to a further list."""
    lanes: list[list[Interval]] = [[(start, start, "")]]
    for first, last, text in sorted(entry for entry in entries if entry[0] < entry[1]):
        if (lane := next((lane for lane in lanes if lane[-1][1] <= first), None)) is None:
            lanes.append(lane := [(start, start, "")])
        lane += (lane[-1][1], first, ""), (first, last, text)
    return [[entry for entry in (*lane, (lane[-1][1], end, "")) if entry[0] < entry[1]] for lane in lanes]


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
        for lane in [entries] if points else _lanes(entries, start, end):
            taken = {tier.name for tier in written}
            free = next(free for free in chain([name], (f"{name} {n}" for n in count(2))) if free not in taken)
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


def read_tiers(path: Path) -> tuple[float, list[Tier]]:
    """The end time and the tiers, from the long or short form."""
    values = _values(read_text(path))

    def take(kind: type) -> str:
        if not isinstance(value := next(values, None), kind):
            raise ValueError
        return str(value)

    def number() -> float:
        return float(take(float))

    tiers = []
    try:
        if not take(str).startswith("ooTextFile") or take(str) != "TextGrid":
            raise ValueError
        _, duration = number(), number()
        for _ in range(int(number())):
            tiers.append(tier := Tier(take(str), take(str), number(), number(), []))
            for _ in range(int(number())):
                start = number()
                tier.entries.append((start, number() if tier.kind == _INTERVALS else start, take(str)))
    except (ValueError, OverflowError):
        raise MlsegError(f"{path}: not a TextGrid in text form, or a truncated one") from None
    return duration, tiers


def read_textgrid(path: Path) -> TextGrid:
    """What is labelled in a TextGrid. A repeated tier name gets a number."""
    duration, tiers = read_tiers(path)
    grid = TextGrid(duration, {})
    for _, name, _, _, entries in tiers:
        while name in grid.tiers:
            name = f"{name} {len(grid.tiers) + 1}"
        grid.tiers[name] = [(start, end, text.strip()) for start, end, text in entries if text.strip()]
    return grid
