"""A recipe's `results.tsv`: a header, then a row a system."""

import re
from pathlib import Path

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import whole_file
from mlseg.runtime.text import read_lines

COLUMNS = ("system", "wer", "errors", "words", "parameters", "seconds", "wer_low", "wer_high")


def record_result(path: Path, row: dict[str, str]) -> None:
    """Add a system's row, or replace it where it stands."""
    if not re.fullmatch(r'\w[^\t\r\n"]*', row["system"]):
        raise MlsegError(f"{path}: a system's name starts with a letter or digit and has no tab or double quote")
    lines = [line for _, line in read_lines(path)] if path.is_file() else []
    if lines and lines[0].split("\t") != list(COLUMNS):
        raise MlsegError(f"{path}: not a results table, whose header is `{' '.join(COLUMNS)}`; choose another file")
    new = "\t".join(row[column] for column in COLUMNS)
    lines = [new if line.split("\t")[0] == row["system"] else line for line in lines[1:]]
    with whole_file(path) as partial:
        table = ["\t".join(COLUMNS), *lines, *([] if new in lines else [new])]
        partial.write_text("\n".join(table) + "\n", "utf-8", newline="\n")
