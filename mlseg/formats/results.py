"""A recipe's `results.tsv`: a header, then a row a system."""

import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.ledger import Ledger, Written, file_ledger, first_lost, read_ledger, write_ledger
from mlseg.runtime.output import replacing
from mlseg.runtime.run import Run, current_run
from mlseg.runtime.text import read_lines

COLUMNS = ("system", "wer", "errors", "words", "parameters", "seconds", "wer_low", "wer_high")


def check_system(name: str, path: Path) -> None:
    if not re.fullmatch(r'\w[^\t\r\n"]*', name):
        raise MlsegError(f"{path}: a system's name starts with a letter or digit and has no tab or double quote")


def row_line(row: dict[str, str]) -> str:
    return "\t".join(row[column] for column in COLUMNS)


def table_text(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in ("\t".join(COLUMNS), *lines))


def _system(line: str) -> str:
    return line.split("\t")[0]


def _key(line: str) -> str:
    """A row's name in the ledger, which takes only names that could be a file's."""
    return f"row-{_system(line).encode().hex()}"


def record_result(path: Path, row: dict[str, str]) -> None:
    """Add a system's row, or replace it where it stands. The rule for output files applies to each row."""
    check_system(row["system"], path)
    new, sources = row_line(row), (current_run.get() or Run()).places(path.resolve().parent)
    lines = [line for _, line in read_lines(path)] if path.is_file() else []
    if lines and lines[0].split("\t") != list(COLUMNS):
        raise MlsegError(f"{path}: not a results table, whose header is `{' '.join(COLUMNS)}`; choose another file")
    with replacing(path) as partial:
        lines = [line for _, line in read_lines(path)][1:] if path.is_file() else []  # again, now that it is locked
        # A table with no ledger is from `mlseg finish` or 0.2.0, and its rows are taken as they stand.
        ledger = file_ledger(path.resolve())
        rows = read_ledger(ledger).files or {_key(line): Written([zlib.crc32(line.encode())]) for line in lines}
        entry = Written([zlib.crc32(new.encode())], sources=sources)
        for old in (line for line in lines if _system(line) == row["system"] and line != new):
            earlier = rows.get(_key(old))
            if earlier is None or zlib.crc32(old.encode()) not in earlier.checksums:
                cause = "has been edited since mlseg wrote it"
            elif lost := first_lost(earlier.sources, sources):
                cause = f"was scored from another file, {lost.absolute}"
            else:
                entry.checksums.append(zlib.crc32(old.encode()))  # in case the new table does not arrive
                continue
            raise MlsegError(f"{path}: the row {row['system']} {cause}; delete it, or choose another --system")
        lines = [new if _system(line) == row["system"] else line for line in lines]
        partial.write_text(table_text([*lines, *([] if new in lines else [new])]), "utf-8", newline="\n")
        if partial != path:
            write_ledger(ledger, Ledger(rows | {_key(new): entry}))
