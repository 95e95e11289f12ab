"""Output that appears whole or not at all, and never replaces a user's file."""

import json
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType

import msgspec

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.settings import Settings, dump_settings

_LEDGERS = ".mlseg"
_NOT_EDITED_BY_HAND = (".ark", ".npz", ".seal")


def _checksum(path: Path) -> int:
    return 0 if path.suffix in _NOT_EDITED_BY_HAND else zlib.crc32(path.read_bytes())


class Output:
    """A stage's output folder, as a context manager.

    Files are written to a hidden folder and moved into place when the block ends without an error. A ledger,
    `.mlseg/STAGE.json`, lists what the stage wrote. A rerun replaces those files alone, and only while they are as
    the stage left them. The settings in force are saved as `STAGE.yaml`. With `additive`, the files of earlier runs
    stay unless they are written again.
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
        shutil.rmtree(self._partial, ignore_errors=True)
        self._partial.mkdir(parents=True)
        try:
            listed = msgspec.json.decode(self._ledger.read_bytes(), type=dict[str, list[int]])
        except (FileNotFoundError, ValueError):
            listed = {}
        # A folder may come from someone else, so its ledger has no say over files outside it.
        self._own = {name: sums for name, sums in listed.items() if not {"/", ".."} & set(Path(name).parts)}
        self.write_text(f"{self._stage}.yaml", dump_settings(self._settings))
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

    def _write_ledger(self, entries: dict[str, list[int]]) -> None:
        with whole_file(self._ledger) as path:
            path.write_text(json.dumps(entries), "utf-8")

    def _commit(self) -> None:
        written = {name: [_checksum(self._partial / name)] for name in self._names if (self._partial / name).exists()}
        kept = {name: sums for name, sums in self._own.items() if self._additive and name not in self._names}
        # Old files go before new ones come, so that a kill leaves files missing but never two runs mixed.
        for name in self._own:
            if name not in kept and self._is_own(name):
                (self.folder / name).unlink()
        self._write_ledger(kept | written)
        for name in written:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(self._partial / name, self.folder / name)

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            if error is None:
                self._commit()
        finally:
            shutil.rmtree(self._partial, ignore_errors=True)


@contextmanager
def whole_file(target: Path) -> Iterator[Path]:
    """A path to write to, which replaces `target` when the block ends. For one file that the user named."""
    if target.exists() and not target.is_file():
        yield target  # a device or a pipe, such as /dev/stdout
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{os.getpid()}-{target.name}")
    try:
        yield partial
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
