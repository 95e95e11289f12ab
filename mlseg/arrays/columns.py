"""Tables as dictionaries of columns, to and from tiers."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlseg.arrays.samples import NAME
from mlseg.formats.textgrid import Interval
from mlseg.runtime.errors import MlsegError

Columns = dict[str, NDArray[Any]]

_HEADER = ("speaker", "tier", "start", "end", "label", "confidence")
_TIER = re.compile(r"(?:(.*) - )?(words|phones|transcript|problems)( confidence)?( \d+)?")  # as `align` names them


def _column(cells: Sequence[object]) -> NDArray[Any]:
    """An empty cell is NaN among numbers, and None among text."""
    if any(isinstance(cell, str) for cell in cells):
        return np.array(cells, object)
    return np.array([math.nan if cell is None else cell for cell in cells])


def as_columns(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Columns:
    return {name: _column([row[place] for row in rows]) for place, name in enumerate(header)}


def tier_columns(tiers: Mapping[str, Sequence[Interval]]) -> Columns:
    """The tiers that `align` wrote, with each confidence in the row of its word or phone."""
    rows: list[tuple[object, ...]] = []
    for name, tier in tiers.items():
        if (match := _TIER.fullmatch(name)) and not match[3]:
            scored = tiers.get(f"{name[: match.end(2)]} confidence{match[4] or ''}", ())
            scores = {start: float(text) for start, _, text in scored}
            speaker = None if match[2] == "problems" else match[1] or NAME
            rows += [(speaker, match[2], start, end, label, scores.get(start)) for start, end, label in tier]
    return as_columns(_HEADER, rows)


def _from_columns(marks: Mapping[str, Any]) -> dict[str, list[Interval]]:
    absent = [None] * len(marks["label"])
    tiers: dict[str, list[Interval]] = defaultdict(list)
    for speaker, tier, start, end, label, score in zip(*(marks.get(name, absent) for name in _HEADER), strict=True):
        name = f"{speaker} - " * isinstance(speaker, str) + (tier or "phones")
        tiers[name].append((start, end, label))
        if score is not None and not math.isnan(score):
            tiers[f"{name} confidence"].append((start, end, str(score)))
    return tiers


def as_tiers(marks: Mapping[str, Any]) -> dict[str, list[Interval]]:
    """From a table like that of `tier_columns`, or from tiers."""
    try:
        given = _from_columns(marks) if {"start", "end", "label"} <= set(marks.keys()) else marks
        tiers = {
            str(name): [(float(start), float(end), label) for start, end, label in tier if isinstance(label, str)]
            for name, tier in given.items()
        }
    except AttributeError, TypeError, ValueError:
        expected = "what `align` returned, or {'phones': [(start, end, label), ...]}, or the path of a TextGrid"
        raise MlsegError(f"marks: expected {expected}") from None
    for name, tier in tiers.items():
        for start, end, label in tier:
            if not 0 <= start <= end < math.inf:
                raise MlsegError(f"marks: `{label}` in `{name}` cannot run from {start:g} to {end:g} s")
    return tiers
