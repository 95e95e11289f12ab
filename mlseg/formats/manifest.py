"""A table of recordings, as a spreadsheet saves it: a header row, then a row for each utterance."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import notice
from mlseg.runtime.text import decode_text, read_text

# Each column's usual headings, and then those that count only where it has none of these.
_HEADINGS = {
    "audio": (
        "audio audiofile audiopath audiofilepath wav wavfile wavpath wavfilename file filename filepath path",
        "audiofilename audioname wavname recording sound soundfile clip video media",
    ),
    "text": ("text transcript transcription sentence words word", "orthography annotation prompt normalizedtext"),
    "speaker": (
        "speaker speakerid spk spkid talker participant subject clientid",
        "speakername speakercode talkerid talkername participantid participantname subjectid informant consultant who",
    ),
    "id": ("id utt uttid utterance utteranceid", ""),
    "start": ("start starttime starts begin onset tmin", "from begintime timestart xmin t1 beg segmentstart"),
    "end": ("end endtime ends stop tmax", "to until finish stoptime timeend xmax t2 segmentend"),
    "duration": ("", "duration dur length"),
    "offset": ("", "offset"),
    "channel": ("", "channel chan ch audiochannel channelid channelnumber"),
}
_MEANINGS = {
    heading: (column, rank)
    for column, ranks in _HEADINGS.items()
    for rank, headings in enumerate(ranks)
    for heading in headings.split()
}
_TIMES = ("start", "end", "duration", "offset")
_UNIT = re.compile(r"(.+?)(?:in)?(?:(ms|msecs?|milliseconds)|s|secs?|seconds|ssmsec|hhmmssms)")
_TIME_LIKE = re.compile(r"(start|end|begin|onset|offset|stop)(?![a-z])")
_SEPARATORS = "\t,;|"
_TITLE_LINES = 20
_TIME = re.compile(
    r"(?:(\d{1,4}):(\d\d?):|(\d{1,4}):(?=\d\d[.,]))?((?:\d{1,9}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?)"
)
_AUDIO_NAME = re.compile(r"\.(?:wav|flac|mp[34]|m4a|mov|webm|ogg|opus|sph|aiff?)\b", re.IGNORECASE)


class Row(NamedTuple):
    """A cell that is empty, or has no column, is None."""

    line: int
    audio: str
    text: str | None
    speaker: str | None
    id: str | None
    start: float
    end: float | None
    channel: str | None


class _Heading(NamedTuple):
    column: str
    rank: int
    unit: float = 1.0  # in seconds


def _heading(cell: str) -> _Heading | None:
    name = re.sub(r"[\W_]", "", cell).lower()
    if name in _MEANINGS:
        return _Heading(*_MEANINGS[name])
    if (match := _UNIT.fullmatch(name)) and _MEANINGS.get(match[1], ("",))[0] in _TIMES:
        return _Heading(_MEANINGS[match[1]][0], 2, 0.001 if match[2] else 1.0)
    return None


def column_of(cell: str) -> str | None:
    """The column that a heading stands for, unless it gives times in another unit than seconds."""
    return heading.column if (heading := _heading(cell)) and heading.unit == 1 else None


def _named(cells: list[str]) -> set[str]:
    return {heading.column for cell in cells if (heading := _heading(cell))}


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The index of the line that names the most columns, its separator and its cells."""
    candidates = [
        (index, separator, next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []))
        for index, line in enumerate(lines[:_TITLE_LINES])
        for separator in _SEPARATORS
    ]
    return max(candidates, key=lambda found: ("audio" in (named := _named(found[2])), len(named)))


def _choose_columns(header: list[str], place: str) -> dict[str, tuple[int, float]]:
    """The position and unit of each column that is used."""
    headings = {position: heading for position, cell in enumerate(header) if (heading := _heading(cell))}
    columns: dict[str, tuple[int, float]] = {}
    for position, (column, rank, unit) in sorted(headings.items(), key=lambda item: item[1].rank):
        first = columns.setdefault(column, (position, unit))[0]
        if first != position and rank == headings[first].rank and (rank == 0 or column not in _TIMES):
            raise MlsegError(
                f"{place}: both `{header[first]}` and `{header[position]}` could be the {column}; rename one"
            )
    if "audio" not in columns:
        raise MlsegError(
            f"{place}: expected a header row with the columns `audio` and `text`, and perhaps `speaker`, `start` and "
            "`end`, saved as CSV or TSV"
        )
    # An offset is the end beside an onset, and the start beside a duration.
    if "offset" in columns and "start" in columns and "onset" in header[columns["start"][0]].lower():
        columns.setdefault("end", columns.pop("offset"))
    elif "offset" in columns and "start" not in columns and "duration" in columns:
        columns["start"] = columns.pop("offset")
    if "start" not in columns or "end" in columns:
        columns.pop("duration", None)
    for position, cell in enumerate(header):
        is_unknown = position not in headings and _TIME_LIKE.match(cell.strip().lower())
        if is_unknown or position == columns.get("offset", [None])[0]:
            raise MlsegError(f"{place}: `{cell}` is unclear; give times in seconds, as `start` and `end`")
    return columns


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


def is_time(cell: str) -> bool:
    return bool(_TIME.fullmatch(cell))


def parse_seconds(cell: str, unit: float, place: str) -> float:
    match = _TIME.fullmatch(cell)
    if not match or (unit != 1 and re.search(r":|,\d{3}$", cell)):
        example = "seconds, such as 61.5, or 0:01:01.5" if unit == 1 else "milliseconds, such as 61500"
        raise MlsegError(f"{place}: `{cell}` is not a time; write {example}")
    minutes = 60 * int(match[1] or 0) + int(match[2] or match[3] or 0)
    return round(60 * minutes + unit * float(match[4].replace(",", ".")), 9)


def _check_commas(path: Path, records: list[tuple[int, list[str]]], positions: list[int]) -> None:
    """Where other times have a decimal point, the comma of 1,200 may well mark thousands."""
    times = [(number, cells[at].strip()) for number, cells in records for at in positions if at < len(cells)]
    if any(re.fullmatch(r"\d*\.\d+", cell) for _, cell in times):
        for number, cell in times:
            if re.fullmatch(r"[1-9]\d?,\d{3}", cell):
                raise MlsegError(f"{path}:{number}: `{cell}` is unclear beside times with a point; use no commas")


def _row(number: int, cells: list[str], columns: dict[str, tuple[int, float]], place: str) -> Row:
    values = {column: cells[at] for column, (at, _) in columns.items() if at < len(cells) and cells[at]}
    if "audio" not in values:
        raise MlsegError(f"{place}: this row names no audio file")
    times = {column: parse_seconds(values[column], columns[column][1], place) for column in _TIMES if column in values}
    if times and "start" in columns and "start" not in times:
        notice("rows with no start", f"{place}: this row has no start, so it runs from 0")
    start = times.get("start", 0.0)
    end = round(start + times["duration"], 9) if "duration" in times else times.get("end")
    if end is not None and end <= start:
        raise MlsegError(f"{place}: an utterance cannot run from {start:g} to {end:g} s")
    text, speaker, key, channel = map(values.get, ("text", "speaker", "id", "channel"))
    return Row(number, values["audio"], text, speaker, key, start, end, channel)


def _note_unused(header: list[str], columns: dict[str, tuple[int, float]], place: str) -> None:
    used = {position for position, _ in columns.values()}
    unused = [cell.strip() for position, cell in enumerate(header) if position not in used and cell.strip()]
    unknown = [cell for cell in unused if not _heading(cell)]
    if "text" not in columns and unknown:
        raise MlsegError(f"{place}: no column is called `text`; rename `{unknown[0]}` or another, or drop it")
    for cells, reason in (
        (unknown, "the heading is none of audio, text, speaker, start, end, duration, channel and id"),
        ([cell for cell in unused if _heading(cell)], "another column or the recording gives the same"),
    ):
        if cells:
            notice("unused columns", f"{place}: columns not used, since {reason}: `{'`, `'.join(cells)}`")


def table_columns(path: Path) -> set[str]:
    """The columns that a table's header names. Any fault in it is left for `read_manifest` to name."""
    with path.open("rb") as file:
        head = file.read(1 << 16)
    try:
        return _named(_find_header(decode_text(head, path, "replace").split("\n"))[2])
    except MlsegError:
        return set()


def lists_transcripts(path: Path) -> bool:
    return {"audio", "text"} <= table_columns(path)


def read_manifest(path: Path) -> list[Row]:
    """Cells are separated by tabs, commas, semicolons or bars. A title and empty rows are skipped."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise MlsegError(f"{path}: save this spreadsheet as CSV (UTF-8)")
    lines = [line.rstrip() for line in read_text(path).split("\n")]
    index, separator, header = _find_header(lines)
    columns, rows = _choose_columns(header, f"{path}:{index + 1}"), []
    width = max(position for position, cell in enumerate(header, 1) if cell.strip())
    titles = [cell.strip().lower() for cell in header[:width]]
    records = _records(path, lines, index + 1, separator)
    _check_commas(path, records, [columns[column][0] for column in _TIMES if column in columns])
    for number, cells in records:
        place, cells = f"{path}:{number}", [cell.strip() for cell in cells]
        if not any(cells) or [cell.lower() for cell in cells[:width]] == titles:
            continue
        if any(cells[width:]):
            raise MlsegError(f"{place}: more cells than the header has; put quotes round a cell with {separator!r}")
        rows.append(_row(number, cells, columns, place))
    _note_unused(header, columns, f"{path}:{index + 1}")
    return rows
