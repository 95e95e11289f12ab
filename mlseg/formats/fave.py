"""FAVE's transcripts: rows of a speaker's id and name, a start, an end and the words, with tabs between them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mlseg.formats.manifest import column_of, is_time, parse_seconds
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import notice

_EXPECTED = "expected ID, NAME, START, END and the words, with tabs between them"
_NAMES = {"name": "name", "tier": "id"}  # headings that a table of recordings does not have
_TELLTALE = re.compile(r"\(\(\s*\)\)|\{(?:LG|NS|BR|CG|LS)\}")
_EDITS = (
    (r"\(\(\s*\)\)", " {unclear} "),
    (r"\(\(|\)\)|\{(?:SP|sp)\}", " "),  # round words that the transcriber was unsure of; a pause
    (r"(?<!\S)\+[^\W\d]\S*", ""),  # the word that was meant, after a partial one
    (r"(?<!\S)\*(?=\w)", ""),  # before a mispronounced word
    (r"(?<!\S)([\w']+-|-[^\W\d][\w']*)(?=[,.?!]?(?!\S))", r"{\1}"),  # a partial word, whose sounds no lexicon has
)


class Row(NamedTuple):
    tier: str
    speaker: str
    start: float
    end: float
    text: str


def has_markup(text: str) -> bool:
    return bool(_TELLTALE.search(text))


def without_markup(text: str) -> str:
    """The words that were said. Any other sound is a note in braces, as FAVE's `{LG}` is."""
    for pattern, replacement in _EDITS:
        text = re.sub(pattern, replacement, text)
    return " ".join(text.split())


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if re.fullmatch(r'"(?:[^"]|"")*+"', cell) else cell


def _split(line: str) -> list[str]:
    return [_unquoted(cell.strip()) for cell in line.split("\t")]


def _header(line: str) -> list[int] | None:
    """The places of the id, name, start, end and words, if this line is a header that names them."""
    meanings = [_NAMES.get(cell.lower()) or column_of(cell) for cell in _split(line)]
    people = [place for place, meaning in enumerate(meanings) if meaning in ("id", "speaker", "name")]
    people.sort(key=lambda place: ("id", "speaker", "name").index(meanings[place] or ""))
    meanings = ["end" if meaning == "offset" else meaning for meaning in meanings]
    if not people or not {"start", "end", "text"} <= set(meanings):
        return None
    return [people[0], people[-1], *map(meanings.index, ("start", "end", "text"))]


def _cells(line: str, header: list[int] | None) -> list[str] | None:
    """In FAVE's order, or None if the line is no row. A row that has one name gets it twice."""
    cells = _split(line)
    is_numbered = len(cells) > 4 and cells[1].isdecimal() and is_time(cells[3])  # a speaker's name may be a number
    if header:
        cells = ["".join(cells[place : place + 1]) for place in header]
    elif len(cells) > 2 and not is_time(cells[0]) and is_time(cells[1]) and not is_numbered:
        cells.insert(0, cells[0])
    return cells if len(cells) > 3 and is_time(cells[2]) and is_time(cells[3]) else None


def is_fave(lines: Sequence[tuple[int, str]]) -> bool:
    return any(_cells(line, None) or _header(line) for _, line in lines if "\t" in line)


def _words(cells: list[str], duration: float, place: str) -> str:
    """From the cells after the end. ELAN's export may put a duration first."""
    cells = list(filter(None, cells))
    is_duration = cells and is_time(cells[0]) and abs(parse_seconds(cells[0], 1, place) - duration) < 0.002
    if is_duration and (len(cells) > 1 or not cells[0].isdecimal()):
        del cells[0]
    if len(cells) > 1:
        raise MlsegError(f"{place}: {_EXPECTED}, and nothing more; or put a header above the columns")
    return without_markup("".join(cells))


def read_rows(path: Path, text: str) -> list[Row]:
    """Lines above the first row are titles, or a header."""
    rows, started, header = [], False, None
    for number, line in enumerate(text.split("\n"), 1):
        place = f"{path}:{number}"
        if cells := _cells(line if header else line.strip(), header):
            started, (start, end) = True, (parse_seconds(cell, 1, place) for cell in cells[2:4])
            if end < start:
                raise MlsegError(f"{place}: an utterance cannot run from {start:g} to {end:g} s")
            if (said := _words(cells[4:], end - start, place)) and start < end:
                rows.append(Row(cells[0] or cells[1], cells[1] or cells[0], start, end, said))
            else:
                notice(
                    "unused labels", f"{place}: this row is not used, since it has no {'length' if said else 'words'}"
                )
        elif found := _header(line):
            header = found
        elif any(_split(line)):
            if started or header or re.search(r"\t\d+[.,]\d", line):
                raise MlsegError(f"{place}: {_EXPECTED}, and times such as 61.5")
            notice("unused labels", f"{place}: this line is not used, since it has no times")
    return rows
