"""CSV for spreadsheets."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path


def _inert(cell: object) -> object:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe. A negative number does not."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell
    return cell if cell.startswith("-") and cell[1:].replace(".", "", 1).isdecimal() else f"'{cell}"


def unescaped(cell: str) -> str:
    """Text as it was before `write_table` kept it from looking like a formula."""
    return cell[1:] if cell.startswith("'") and _inert(cell[1:]) == cell else cell


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write rows as they come, in UTF-8. None is an empty cell. `path` should come from `Output` or `whole_file`."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)
