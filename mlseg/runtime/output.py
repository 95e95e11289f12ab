"""Output that appears whole or not at all, and never replaces a user's file."""

import errno
import logging
import os
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import BinaryIO

import msgspec

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.settings import Settings, dump_settings

_LEDGERS = ".mlseg"
_NOT_EDITED_BY_HAND = (".ark", ".npz", ".seal")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _checksum(path: Path) -> int:
    return 0 if path.suffix in _NOT_EDITED_BY_HAND else zlib.crc32(path.read_bytes())


def _arrival(name: str) -> int:
    """A model stands alone, so it comes first. An index makes a folder look usable, so it comes last."""
    return {".npz": 0, ".scp": 2}.get(Path(name).suffix, 1)


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _lock(file: BinaryIO, path: Path, target: Path) -> bool:
    """False if the process that held the file has meanwhile moved or removed it."""
    if sys.platform == "win32":
        file.close()
        return True
    import fcntl

    with suppress(OSError):  # some cluster file systems have no locks
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            logging.getLogger("mlseg").info("%s: waiting for another run that is writing here", target)
            fcntl.flock(file, fcntl.LOCK_EX)
    return _is_at(file, path)


@contextmanager
def _claim(path: Path, target: Path) -> Iterator[None]:
    """Make the file `path`, once no other process holds it, and remove it at the end. It stands for `target`."""
    try:
        while True:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                if not _lock(file, path, target):
                    continue
                try:
                    yield
                finally:
                    if file.closed or _is_at(file, path):
                        path.unlink(missing_ok=True)
                return
    except OSError as error:
        if error.errno in _NO_ROOM or error.filename in (str(path), str(path.parent)):
            error.filename = str(target)
        raise


class Output:
    """A stage's output folder, as a context manager.

    Files are written to a hidden folder and moved into place when the block ends without an error. A ledger,
    `.mlseg/STAGE.json`, lists what the stage wrote. A rerun replaces those files alone, and only while they are as
    the stage left them. The settings in force are saved as `STAGE.yaml`. With `additive`, the files of earlier runs
    stay unless they are written again. Two runs of a stage into one folder take turns.
    """

    def __init__(self, folder: Path, stage: str, settings: Settings, additive: bool = False) -> None:
        self.folder = folder.absolute()
        self._stage, self._additive = stage, additive
        self._settings = settings
        self._ledger = self.folder / _LEDGERS / f"{stage}.json"
        self._partial = self.folder / _LEDGERS / f"{stage}.partial"
        self._names: dict[str, None] = {}
        self._own: dict[str, list[int]] = {}

    def __enter__(self) -> "Output":
        if self.folder.exists() and not self.folder.is_dir():
            raise MlsegError(f"{self.folder}: this is a file, but `mlseg {self._stage}` writes a folder")
        with ExitStack() as stack:
            new = [folder for folder in self._ledger.parents if not folder.exists()]
            stack.callback(_remove_if_empty, new)
            stack.enter_context(_claim(self._ledger.with_suffix(".lock"), self.folder))
            stack.callback(shutil.rmtree, self._partial, ignore_errors=True)
            shutil.rmtree(self._partial, ignore_errors=True)
            self._partial.mkdir()
            try:
                listed = msgspec.json.decode(self._ledger.read_bytes(), type=dict[str, list[int]])
            except (FileNotFoundError, ValueError):
                listed = {}
            # A folder may come from someone else, so its ledger has no say over files outside it.
            self._own = {name: sums for name, sums in listed.items() if not {"/", ".."} & set(Path(name).parts)}
            self.write_text(f"{self._stage}.yaml", dump_settings(self._settings))
            stack.push(self._finish)
            self._stack = stack.pop_all()
        return self

    def path(self, name: str) -> Path:
        """Where to write the file that will become `folder / name`. Ask early: a clash is found here."""
        target = self.folder / name
        if target.exists() and not self._is_own(name):
            cause = (
                "has been edited since mlseg wrote it" if name in self._own else f"is not from `mlseg {self._stage}`"
            )
            raise MlsegError(f"{target}: this file {cause}; move it away, or choose another output folder")
        self._names[name] = None
        (self._partial / name).parent.mkdir(parents=True, exist_ok=True)
        return self._partial / name

    @property
    def scratch(self) -> Path:
        """A folder for work in progress, removed at the end."""
        return self._partial / _LEDGERS

    def write_text(self, name: str, text: str) -> None:
        self.path(name).write_text(text, "utf-8", newline="\n")

    def _is_own(self, name: str) -> bool:
        target = self.folder / name
        return name in self._own and target.is_file() and _checksum(target) in self._own[name]

    def _finish(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if error is not None:
            return
        written = {name: [_checksum(self._partial / name)] for name in self._names if (self._partial / name).exists()}
        kept = {name: sums for name, sums in self._own.items() if self._additive and name not in self._names}
        # Whatever needs room on the disk is done before any old file goes.
        ledger = self._partial / f"{_LEDGERS}.json"
        ledger.write_bytes(msgspec.json.encode(kept | written))
        for name in written:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        # Old files go before new ones come, so that a kill leaves files missing but never two runs mixed.
        # A model is swapped in one step, since it may be the stage's own input.
        for name in sorted(self._own.keys() - kept, key=_arrival, reverse=True):
            if (_arrival(name) or name not in written) and self._is_own(name):
                (self.folder / name).unlink()
        os.replace(ledger, self._ledger)
        for name in sorted(written, key=_arrival):
            os.replace(self._partial / name, self.folder / name)

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._stack.__exit__(kind, error, trace)


@contextmanager
def whole_file(target: Path) -> Iterator[Path]:
    """A path to write to, which replaces `target` when the block ends. For one file that the user named."""
    if target.exists() and not target.is_file():
        yield target  # a device or a pipe, such as /dev/stdout
        return
    target = target.resolve()
    partial = target.with_name(f".partial-{target.name}")
    with _claim(partial, target):
        partial.write_bytes(b"")
        yield partial
        os.replace(partial, target)
