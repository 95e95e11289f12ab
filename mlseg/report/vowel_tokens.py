"""The tokens of a vowel table, read back for plotting, though a spreadsheet or R may have saved it again."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg.formats.datadir import as_id
from mlseg.formats.table import unescaped
from mlseg.language.phonetics import ARPABET
from mlseg.language.vowels import marked_stress, without_prosody
from mlseg.report.plot_settings import PlotSettings
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import log
from mlseg.runtime.text import read_text

TABLES = (".csv", ".tsv", ".txt")
SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")

_SEPARATORS = ",;\t "
_TITLE_LINES = 20
_MISSING = frozenset(("", "na", "nan", "#n/a", "null", "none", "--undefined--"))
_MARKED = ("1", "1.0", "1,0", "1.00", "1,00", "true", "t", "yes", "x")
_FORMANT = re.compile(r"f([12])(?:_(lobanov|nearey))?(?:_(\d+(?:\.\d+)?))?")
_GROUPED = re.compile(r"[1-9][,.'\s](\d{3})(?:[.,](\d*))?")  # as a spreadsheet's number format writes 1,234.5
_HERTZ_RANGE = 20, 20_000
_MOST_PANELS, _MOST_VOWELS, _NAMES_LISTED = 200, 200, 40


class Tokens(NamedTuple):
    """Panels and vowels are numbered, as places in their lists of names."""

    panel_names: list[str]
    vowel_names: list[str]
    panel: Array
    vowel: Array
    is_outlier: Array
    values: Array  # (tokens, 2): F1 and F2 at the chosen point
    tracks: Array  # (tokens, points, 2), with NaN where nothing was measured; no points without trajectories


class _Table:
    """Headings are in small letters. Cells are separated by commas, semicolons or tabs, or by R's spaces."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() in SPREADSHEETS:
            raise MlsegError(f"{path}: save this spreadsheet as CSV (UTF-8)")
        self.path, self._file = path, io.StringIO(read_text(path))
        for self._header_line in range(1, _TITLE_LINES + 1):
            line = self._file.readline()[: csv.field_size_limit()]
            for self._separator in _SEPARATORS:
                cells = next(csv.reader([line], delimiter=self._separator, skipinitialspace=True), [])
                self.header = [cell.strip().lower() for cell in cells]
                if "vowel" in self.header and any(map(_FORMANT.fullmatch, self.header)):
                    return
        raise MlsegError(f"{path}: expected a table from `mlseg measure`, with the columns vowel, f1_50 and f2_50")

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(self._file, delimiter=self._separator, skipinitialspace=True)
        width, row_names = len(self.header), None
        try:
            for cells in reader:
                if not any(cells) or [cell.strip().lower() for cell in cells[:2]] == self.header[:2]:
                    continue  # an empty row, or the header of a second table that was joined to this one
                if row_names is None:  # R's write.table gives the rows' names no heading
                    row_names = int(len(cells) == width + 1 and cells[0].isdecimal())
                if any(cells[row_names + width :]):
                    raise csv.Error("this row has more cells than the header")
                yield self._header_line + reader.line_num, cells[row_names:] + [""] * (width + row_names - len(cells))
        except csv.Error as error:
            raise MlsegError(f"{self.path}:{self._header_line + reader.line_num}: {error}") from None

    def read(self, names: Sequence[str]) -> tuple[Sequence[int], dict[str, Sequence[str]]]:
        """Each row's line number, and those of these columns that the table has."""
        places = {name: self.header.index(name) for name in names if name in self.header}
        rows = [(line, *(cells[at] for at in places.values())) for line, cells in self._rows()]
        if not rows:
            raise MlsegError(f"{self.path}: the table has no rows")
        lines, *columns = zip(*rows, strict=True)
        return lines, dict(zip(places, columns, strict=True))


def _number(cell: str, is_hertz: bool) -> float:
    """No formant is under 10 Hz, so in 1,234 Hz the comma marks thousands. Any other comma is a decimal one."""
    if (cell := cell.strip()).lower() in _MISSING:
        return math.nan
    if is_hertz and (grouped := _GROUPED.fullmatch(cell)):
        cell = f"{cell[0]}{grouped[1]}.{grouped[2] or 0}"
    value = float(cell.replace(",", "."))
    if not (_HERTZ_RANGE[0] <= value <= _HERTZ_RANGE[1] if is_hertz else abs(value) < _HERTZ_RANGE[0] ** 2):
        raise ValueError
    return value


def _numbers(path: Path, lines: Sequence[int], name: str, cells: Sequence[str], is_hertz: bool) -> list[float]:
    values = []
    for line, cell in zip(lines, cells, strict=True):
        try:
            values.append(_number(cell, is_hertz))
        except ValueError:
            kind = "a formant in Hz" if is_hertz else "a normalised formant"
            raise MlsegError(f"{path}:{line}: `{cell}`, in the column {name}, is not {kind}") from None
    return values


def _name(cell: str) -> str:
    return unicodedata.normalize("NFC", unescaped(cell.strip()))


def _check_intact(path: Path, vowels: set[str]) -> None:
    """Excel spoils IPA in two ways, neither of which leaves a table that is invalid."""
    advice = "open the original with Data > From Text/CSV, as UTF-8, and save it as CSV UTF-8"
    for vowel in vowels:
        if vowel and not vowel.strip("?"):
            raise MlsegError(f"{path}: the vowel `{vowel}` was lost in saving this table; {advice}")
        with suppress(UnicodeError):
            if (meant := vowel.encode("cp1252").decode()) != vowel:
                raise MlsegError(f"{path}: `{meant}` has become `{vowel}` in saving this table; {advice}")


def _listed(names: Sequence[str]) -> str:
    return ",".join(names[:_NAMES_LISTED]) + ",..." * (len(names) > _NAMES_LISTED)


def _natural(name: str) -> list[str]:
    """A key that puts s2 before s10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name.casefold())] + [name]


def _among(path: Path, kind: str, wanted: Sequence[str], *spellings: Array) -> Array:
    """Which tokens have one of the `wanted` names, in any of these spellings. Case counts only if it has to."""
    chosen = np.full(len(spellings[0]), not wanted)
    for name in map(_name, wanted):
        found = np.any([own == name for own in spellings], axis=0)
        if not found.any():
            found = np.any(
                [np.isin(np.char.lower(own), [name.lower(), as_id(name).lower()]) for own in spellings], axis=0
            )
        if not found.any():
            known = _listed(sorted(set(spellings[0].tolist()) - {""}, key=_natural))
            raise MlsegError(f"{path}: no token has the {kind} {name}" + f"; choose from {known}" * bool(known))
        chosen |= found
    return chosen


def _formant_columns(table: _Table, settings: PlotSettings) -> tuple[list[str], list[str]]:
    """The names of F1 and F2 at the chosen point; and at each point of a trajectory, in order."""
    scale = settings.scale if settings.scale in ("lobanov", "nearey") else None
    found = (match for match in map(_FORMANT.fullmatch, table.header) if match and match[2] == scale)
    names = {(float(match[3] or 50), match[1]): match[0] for match in found}
    points = sorted(point for point, formant in names if formant == "1" and (point, "2") in names)
    if not points:
        stem = f"_{scale}" if scale else ""
        raise MlsegError(f"{table.path}: has no columns such as f1{stem}_50 and f2{stem}_50")
    chosen = min(points, key=lambda point: abs(point - 50)) if settings.point is None else settings.point
    if chosen not in points:
        raise MlsegError(f"{table.path}: has no point {chosen:g}; choose from {_listed([f'{p:g}' for p in points])}")
    if settings.trajectories and len(points) < 2:
        raise MlsegError(f"{table.path}: has only one point in each vowel; trajectories need more --points")
    path = [names[point, formant] for point in points for formant in "12"] if settings.trajectories else []
    return [names[chosen, "1"], names[chosen, "2"]], path


def _numbered(path: Path, names: Array, most: int, kind: str, advice: str) -> tuple[list[str], Array]:
    distinct = sorted(set(names.tolist()), key=_natural)
    if len(distinct) > most:
        raise MlsegError(f"{path}: {len(distinct):,} {kind} are more than the {most} that a plot can have; {advice}")
    numbers = {name: number for number, name in enumerate(distinct)}
    return distinct, np.array([numbers[name] for name in names.tolist()])


def _bark(hertz: Array) -> Array:
    """Traunmüller's (1990) formula."""
    return 26.81 * hertz / (1960 + hertz) - 0.53


def _each(function: Callable[[str], str], cells: Sequence[str] | Array) -> Array:
    """The function is called once for each different cell."""
    results = {cell: function(str(cell)) for cell in set(cells)}
    return np.array([results[cell] for cell in cells])


def _in_ipa(vowel: str) -> str:
    bare = without_prosody(vowel)
    return "\u0259" if vowel.upper() == "AH0" else ARPABET.get(bare.upper(), bare) if len(bare) > 1 else bare


def _with_stress(path: Path, wanted: Sequence[str], cells: Array, vowels: Array) -> Array:
    """A table that has no column for stress may have it in the labels."""
    stresses = np.where(cells == "", _each(lambda vowel: str(marked_stress(vowel)), vowels), cells).astype("U1")
    if not np.char.isdecimal(stresses).any():
        raise MlsegError(f"{path}: no token has its stress marked, so --stress cannot choose")
    return np.isin(stresses, wanted)


def read_tokens(path: Path, settings: PlotSettings) -> Tokens:
    """The chosen tokens that have both formants. Vowels that differ only in stress are one."""
    table, by, labels = _Table(path), settings.panels.lower(), (settings.labels or "vowel").lower()
    for flag, column in {"panels": by, "labels": labels}.items():
        if column not in table.header and (flag, column) not in (("panels", "speaker"), ("panels", "none")):
            raise MlsegError(f"{path}: has no column `{column}` for --{flag}")
    at_point, along = _formant_columns(table, settings)
    lines, cells = table.read(["vowel", "speaker", "stress", "outlier", by, labels, *at_point, *along])

    def names(column: str) -> Array:
        return _each(_name, cells.get(column, [""] * len(lines)))

    is_hertz = settings.scale in ("hz", "bark")
    numbers = {name: _numbers(path, lines, name, cells[name], is_hertz) for name in dict.fromkeys(at_point + along)}
    values = np.array([numbers[name] for name in at_point + along]).T.reshape(len(lines), -1, 2)
    values = _bark(values) if settings.scale == "bark" else values
    written = names("vowel")
    _check_intact(path, set(written.tolist()))
    pooled = _each(without_prosody, written)
    vowels = names(labels) if settings.labels else _each(_in_ipa, written) if settings.ipa else pooled
    kept = _among(path, "vowel", settings.vowels, vowels, pooled, written)
    kept &= _among(path, "speaker", settings.speakers, names("speaker"))
    kept &= _with_stress(path, settings.stress, names("stress"), written) if settings.stress else True
    chosen, kept = kept, kept & ~np.isnan(values[:, 0]).any(axis=1) & (vowels != "")
    if not kept.any():
        raise MlsegError(f"{path}: none of the chosen tokens has both {at_point[0]} and {at_point[1]}")
    panel_names, panel = _numbered(path, names(by)[kept], _MOST_PANELS, "panels", "give --speakers or --panels none")
    vowel_names, vowel = _numbered(path, vowels[kept], _MOST_VOWELS, "vowels", "give --vowels")
    is_outlier = np.isin(np.char.lower(names("outlier")), _MARKED)
    if lost := sorted(set(names(by)[chosen].tolist()).difference(panel_names), key=_natural):
        log.warning("%s: there is no panel for %s, with no %s and %s", path, _listed(lost), *at_point)
    counts = kept.sum(), (kept & is_outlier).sum(), (chosen & ~kept).sum()
    log.info("plot: %d tokens, of which %d are outliers; %d more lack a formant or a label", *counts)
    return Tokens(panel_names, vowel_names, panel, vowel, is_outlier[kept], values[kept, 0], values[kept, 1:])
