"""Kaldi's text tables: an id, then the rest of the line."""

import os
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import read_lines

Report = Callable[[str], None]


class Row(NamedTuple):
    line: int
    value: str


def refuse(problem: str) -> None:
    raise MlsegError(problem)


def read_keyed(path: Path, report: Report = refuse) -> dict[str, Row]:
    """Rows by id. A repeated id goes to `report`. Ids are composed (NFC), as file systems differ on accents."""
    rows: dict[str, Row] = {}
    for number, line in read_lines(path):
        key, *rest = line.split(None, 1)
        key = unicodedata.normalize("NFC", key)
        if key in rows:
            report(f"{path}:{number}: the id {key} is already on line {rows[key].line}")
        else:
            rows[key] = Row(number, rest[0] if rest else "")
    return rows


def locate(path: str, folder: Path) -> str:
    """An absolute path for one written in a table: from the working directory as in Kaldi, or else from `folder`."""
    if len(path) > 2 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    path = os.path.expanduser(path)
    if os.path.isabs(path):
        return path
    nearby = not os.path.exists(path) and os.path.exists(folder / path)
    return str((folder / path if nearby else Path(path)).absolute())
