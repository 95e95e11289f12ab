"""FAVE's transcripts: rows of a speaker's id and name, a start, an end and the words, with tabs between them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mlseg.formats.manifest import is_time, parse_seconds
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import notice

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


def _cells(line: str) -> list[str] | None:
    """None if the line is no row. A row that has one name gets it twice."""
    cells = [_unquoted(cell.strip()) for cell in line.split("\t")]
    is_numbered = len(cells) > 4 and cells[1].isdecimal() and is_time(cells[3])  # a speaker's name may be a number
    if len(cells) > 2 and not is_time(cells[0]) and is_time(cells[1]) and not is_numbered:
        cells.insert(0, cells[0])
    return cells if len(cells) > 3 and is_time(cells[2]) and is_time(cells[3]) else None


def is_fave(lines: Sequence[tuple[int, str]]) -> bool:
    return any(_cells(line) for _, line in lines if "\t" in line)


def read_rows(path: Path, lines: Sequence[tuple[int, str]]) -> list[Row]:
    """Lines above the first row are headings. A duration after the end, as ELAN exports it, is passed over."""
    rows, started = [], False
    for number, line in lines:
        place, expected = f"{path}:{number}", "expected ID, NAME, START, END and the words, with tabs between them"
        if not (cells := _cells(line)):
            if line.strip('"\t') and (started or re.search(r"\t\d+[.,]\d", line)):
                raise MlsegError(f"{place}: {expected}")
            notice("unused labels", f"{place}: this line is not used, since it has no times")
            continue
        started, rest = True, list(filter(None, cells[4:]))
        start, end = (parse_seconds(cell, 1, place) for cell in cells[2:4])
        is_timed = len(rest) > 1 and is_time(rest[0])
        if rest and is_time(rest[0]) and abs(parse_seconds(rest[0], 1, place) - (end - start)) < 0.002:
            rest = rest[is_timed or not rest[0].isdecimal() :]
        elif is_timed:
            raise MlsegError(f"{place}: {expected}, and no other times")
        if end < start:
            raise MlsegError(f"{place}: an utterance cannot run from {start:g} to {end:g} s")
        if (text := without_markup(" ".join(rest))) and start < end:
            rows.append(Row(cells[0], cells[1] or cells[0], start, end, text))
        else:
            notice("unused labels", f"{place}: this row is not used, since it has no {'length' if text else 'words'}")
    return rows
