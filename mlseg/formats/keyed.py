"""Kaldi's text tables: an id, then the rest of the line."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.moved import relocated
from mlseg.runtime.text import not_utf8, read_lines

Report = Callable[[str], None]

_RAW_BYTE = re.compile("[\udc80-\udcff]")


class Row(NamedTuple):
    line: int
    value: str


def refuse(problem: str) -> None:
    raise MlsegError(problem)


def _is_there(place: str, folder: Path) -> bool:
    """Whether the part of a path that is not UTF-8 exists. A file below it that is missing is reported later."""
    odd = re.match(f".*{_RAW_BYTE.pattern}[^/]*?(?=/|:[0-9]+$|$)", locate(place, folder))
    return place.endswith("|") or (odd is not None and os.path.exists(odd[0]))


def read_keyed(path: Path, report: Report = refuse) -> dict[str, Row]:
    """Rows by id. A repeated id goes to `report`. Ids are composed (NFC), as file systems differ on accents.

    The paths in an `.scp` are the file system's bytes, which need not be UTF-8 so long as they name something.
    """
    rows: dict[str, Row] = {}
    has_paths = path.suffix == ".scp"
    for number, line in read_lines(path, "surrogateescape" if has_paths else "strict"):
        key, *rest = line.split(None, 1)
        if has_paths and _RAW_BYTE.search(line) and (_RAW_BYTE.search(key) or not _is_there(rest[0], path.parent)):
            raise not_utf8(path, number)
        key = unicodedata.normalize("NFC", key)
        if key in rows:
            report(f"{path}:{number}: the id {key} is already on line {rows[key].line}")
        else:
            rows[key] = Row(number, rest[0] if rest else "")
    return rows


def write_keyed(path: Path, rows: Iterable[tuple[str, str]]) -> None:
    lines = (f"{key} {value}".rstrip(" ") + "\n" for key, value in rows)
    path.write_text("".join(lines), "utf-8", "surrogateescape", newline="\n")


def locate(path: str, folder: Path) -> str:
    """An absolute path for one written in a table: from the working directory as in Kaldi, or else from `folder`."""
    if len(path) > 2 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    path = os.path.expanduser(path)
    if os.path.isabs(path):
        return relocated(path, folder)
    nearby = not os.path.exists(path) and os.path.exists(folder / path)
    return str((folder / path if nearby else Path(path)).absolute())
