"""What the parts of the benchmark share: Markdown tables, the cost of a process, and argument types.

Nothing large may be imported here: a child's peak memory starts from its parent's.
"""

import csv
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

EXISTING = click.Path(exists=True, path_type=Path, resolve_path=True)
OUTPUT = click.Path(path_type=Path, resolve_path=True)
MLSEG = (sys.executable, "-m", "mlseg")


def row(*cells: object) -> str:
    """A line of a Markdown table. A float is given to about three figures; format it first for anything else."""
    texts = (
        f"{cell:.{2 if cell < 10 else 1 if cell < 100 else 0}f}" if type(cell) is float else cell for cell in cells
    )
    return "| " + " | ".join(map(str, texts)) + " |"


def header(*names: str) -> str:
    return f"\n{row(*names)}\n{row(*['---'] * len(names))}"


def slashed(values: Iterable[float], form: str) -> str:
    """Several figures in one cell, such as F1 / F2 / F3."""
    return " / ".join(format(value, form) for value in values)


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


class Cost(NamedTuple):
    cpu: float  # user and system seconds, of every process
    wall: float
    megabytes: float  # the peak of the largest process


def run(command: Sequence[object], **options: Any) -> Cost:
    """Run a command, with the options of `subprocess.Popen`. Raises `CalledProcessError` if it fails."""
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], **options)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, peak)
