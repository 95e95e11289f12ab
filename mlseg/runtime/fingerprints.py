"""Cheap fingerprints of a stage's inputs, and of mlseg itself. None of them changes when a folder is moved."""

import functools
import hashlib
import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.ledger import checksum
from mlseg.runtime.moved import relocated
from mlseg.runtime.text import read_lines

_MOST_BYTES_READ = 1 << 22  # a larger file is known by its size and time, as audio is
_TABLES = (".csv", ".tsv")
_MAIN_FILES = (".scp", ".npz", "words.txt")  # of a data directory or lattices, a model or graph, and a lexicon
_OFFSET = re.compile(r":[0-9]+$")


def digest(facts: Iterable[object]) -> str:
    total = hashlib.sha256()
    for fact in facts:
        total.update(ascii(fact).encode())
    return total.hexdigest()[:24]


def _size_and_time(path: str | Path) -> str:
    try:
        state = os.stat(path)
    except OSError, ValueError:
        return ""
    return f"{state.st_size}@{state.st_mtime_ns}"


def file_state(path: Path) -> str:
    """Empty if there is no such file."""
    if not path.is_file():
        return ""
    size = path.stat().st_size
    return f"{size}-{checksum(path):08x}" if size <= _MOST_BYTES_READ else _size_and_time(path)


def _index_state(scp: Path) -> str:
    """The entries, each with the state of the archive or audio that it names, or of the files in its command."""

    @functools.cache
    def target_state(name: str) -> str:
        name = os.path.expanduser(name.strip("\"'"))
        if not os.path.isabs(name):
            return _size_and_time(name) or _size_and_time(scp.parent / name)
        if name.endswith(f"{os.sep}{scp.stem}.ark") and (beside := _size_and_time(scp.with_suffix(".ark"))):
            return beside
        return _size_and_time(name) or _size_and_time(relocated(name, scp.parent))

    def entry(line: str) -> tuple[object, ...]:
        key, value = [*line.split(None, 1), ""][:2]
        if value.endswith("|"):
            return line, [target_state(word) for word in shlex.split(value) if os.path.isfile(word)]
        return key, os.path.basename(value), target_state(_OFFSET.sub("", value))

    try:
        return digest(entry(line) for _, line in read_lines(scp, "surrogateescape"))
    except MlsegError, ValueError:  # the stage says what is wrong with it, if it reads it
        return file_state(scp)


def input_states(path: Path) -> dict[Path, str] | None:
    """The state of a file, or of each file in a folder.

    None if there is no telling what a stage will read: a pipe, a table of recordings, or a folder of loose files.
    """
    if not path.is_dir():
        is_stream = not path.is_file() or path.absolute().parts[1:3] in (("dev", "stdin"), ("dev", "fd"))
        return None if is_stream or path.suffix.lower() in _TABLES else {path: file_state(path)}
    names = sorted(name for name in os.listdir(path) if not name.startswith("."))
    if not any(name.endswith(_MAIN_FILES) for name in names):
        return None
    files = (file for name in names if (file := path / name).is_file())
    return {file: _index_state(file) if file.suffix == ".scp" else file_state(file) for file in files}


@functools.cache
def code_state() -> str:
    """Of mlseg's source and the weights that come with it."""
    package = Path(__file__).parent.parent
    files = []
    for root, folders, names in os.walk(package):
        folders[:] = [name for name in folders if name != "__pycache__"]
        files += [Path(root, name) for name in names if name.endswith((".py", ".npz"))]
    return digest(map(file_state, sorted(files)))
