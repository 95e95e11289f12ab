"""A table of recordings, as a spreadsheet saves it: a header row, then a row for each utterance."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import read_text

_HEADINGS = {
    "audio": "audio audiofile audiopath audiofilepath wav wavfile wavpath wavfilename file filename filepath path",
    "text": "text transcript transcription sentence words word",
    "speaker": "speaker speakerid spk spkid talker participant subject clientid",
    "id": "id utt uttid utterance utteranceid",
    "start": "start starttime starts begin onset tmin",
    "end": "end endtime ends stop tmax",
}
_COLUMN_OF = {heading: column for column, headings in _HEADINGS.items() for heading in headings.split()}
_SEPARATORS = "\t,;|"
_TITLE_LINES = 20
_TIME = re.compile(r"(?:(\d{1,4}):(\d\d?):)?((?:\d{1,9}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?)")
_AUDIO_NAME = re.compile(r"\.(?:wav|flac|mp3|ogg|opus|sph|aiff?)\b", re.IGNORECASE)


class Row(NamedTuple):
    """A cell that is empty, or has no column, is None."""

    line: int
    audio: str
    text: str | None
    speaker: str | None
    id: str | None
    start: float
    end: float | None


def _column(heading: str) -> str | None:
    return _COLUMN_OF.get(re.sub(r"[\W_]", "", heading).lower())


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The index of the line that names the most columns, its separator and its cells."""
    candidates = [
        (index, separator, next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []))
        for index, line in enumerate(lines[:_TITLE_LINES])
        for separator in _SEPARATORS
    ]
    index, separator, cells = max(candidates, key=lambda found: len(set(map(_column, found[2])) - {None}))
    columns = list(map(_column, cells))
    if "audio" not in columns:
        raise MlsegError(
            f"{path}: expected a header row with the columns `audio` and `text`, and perhaps `speaker`, `start` and "
            "`end`, saved as CSV or TSV"
        )
    for column in _HEADINGS:
        if len(same := [cell for cell in cells if _column(cell) == column]) > 1:
            raise MlsegError(f"{path}:{index + 1}: both `{same[0]}` and `{same[1]}` could be the {column}; rename one")
    for cell in cells:
        if _column(cell) is None and re.match(r"(start|end|begin|onset|offset|stop)(?![a-z])", cell.strip().lower()):
            raise MlsegError(f"{path}:{index + 1}: `{cell}` is unclear; give times in seconds, as `start` and `end`")
    return index, separator, cells


def _records(path: Path, lines: list[str], first: int, separator: str) -> list[tuple[int, list[str]]]:
    """Each record with its line number. Spreadsheets quote cells; other programs write tabs and leave quotes alone."""
    body = io.StringIO("\n".join(lines[first:]))
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    records, number = [], first + 1
    try:
        for cells in reader:
            if any("\n" in cell and ("\t" in cell or separator == "|" or _AUDIO_NAME.search(cell)) for cell in cells):
                raise csv.Error("a quotation mark is not closed")
            records.append((number, cells))
            number = first + reader.line_num + 1
    except csv.Error as error:
        if separator in ",;":
            raise MlsegError(f"{path}:{number}: {error}; quote the whole cell, and double the marks in it") from None
        return [(number, line.split(separator)) for number, line in enumerate(lines[first:], first + 1)]
    return records


def _seconds(cell: str | None, place: str) -> float | None:
    if cell is None:
        return None
    if not (match := _TIME.fullmatch(cell)):
        raise MlsegError(f"{place}: `{cell}` is not a time; write seconds, such as 61.5, or 0:01:01.5")
    return 3600 * int(match[1] or 0) + 60 * int(match[2] or 0) + float(match[3].replace(",", "."))


def read_manifest(path: Path) -> list[Row]:
    """Cells are separated by tabs, commas, semicolons or bars. A title, empty rows and other columns are skipped."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise MlsegError(f"{path}: save this spreadsheet as CSV (UTF-8)")
    lines = [line.rstrip() for line in read_text(path).split("\n")]
    index, separator, header = _find_header(path, lines)
    columns, rows = list(map(_column, header)), []
    width = max(position for position, cell in enumerate(header, 1) if cell.strip() or position == 1)
    for number, cells in _records(path, lines, index + 1, separator):
        place, cells = f"{path}:{number}", [cell.strip() for cell in cells]
        if not any(cells) or list(map(_column, cells)) == columns:
            continue
        if any(cells[width:]):
            raise MlsegError(f"{place}: more cells than the header has; put quotes round a cell with {separator!r}")
        values = {column: cell for column, cell in zip(columns, cells, strict=False) if cell}
        if "audio" not in values:
            raise MlsegError(f"{place}: this row names no audio file")
        start, end = _seconds(values.get("start"), place) or 0.0, _seconds(values.get("end"), place)
        if end is not None and end <= start:
            raise MlsegError(f"{place}: an utterance cannot run from {start:g} to {end:g} s")
        text, speaker, key = map(values.get, ("text", "speaker", "id"))
        rows.append(Row(number, values["audio"], text, speaker, key, start, end))
    unread = [cell for cell in header if cell.strip() and _column(cell) is None]
    if "text" not in columns and unread:
        raise MlsegError(f"{path}:{index + 1}: no column is called `text`; rename `{unread[0]}` or another, or drop it")
    return rows
