"""The record of a stage's last run, by which it knows that its output is up to date."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from mlseg.runtime.fingerprints import code_state, digest, file_state, input_states
from mlseg.runtime.ledger import HIDDEN, Place, encode, file_ledger, load
from mlseg.runtime.run import EXISTS, Run

log = logging.getLogger("mlseg")

_MOST_WARNINGS = 30
_DERIVED = (".ark", ".scp", ".stamp", ".yaml", ".failed")


class Record(msgspec.Struct):
    """Paths are relative to the output folder."""

    code: str
    settings: str
    inputs: str
    paths: dict[str, list[Place]]  # by parameter
    outputs: dict[str, str]  # each file's state; empty for one that the run removed
    seconds: float
    printed: str | None
    warnings: list[str]


def folder_records(folder: Path) -> list[Record]:
    """Of the stages that wrote this folder."""
    return [record for path in sorted((folder / HIDDEN).glob("*.run")) if (record := load(path, Record))]


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if len(self.lines) < _MOST_WARNINGS:
            self.lines.append(record.getMessage())
        if logging.lastResort and log.handlers == [self] and not logging.root.handlers:
            logging.lastResort.handle(record)  # as Python would have done, had this handler not been here


def _input_states(run: Run) -> dict[Path, str] | None:
    states: dict[Path, str] = {}
    for name, paths in run.inputs.items():
        for path in paths:
            try:
                found = input_states(path)
            except OSError:
                return None
            if found is None:
                return None
            if name in run.outputs:  # features that are added to a data directory do not depend on one another
                found = {f: state for f, state in found.items() if f.name == "wav.scp" or f.suffix not in _DERIVED}
            states |= found
    return states


class Recorder:
    """Runs a stage unless its record shows that nothing has changed. `home` is its first output."""

    def __init__(self, run: Run, home: Path, settings: str) -> None:
        self._run, self._home, self._settings = run, home, settings
        self._states = _input_states(run)  # taken first, so that an edit during the run counts as a change

    def _location(self) -> tuple[Path, Path]:
        """The record's file, and the folder that its paths start from."""
        home = Path(os.path.realpath(self._home))
        if home.is_dir():
            return home / HIDDEN / f"{self._run.stage}.run", home
        return file_ledger(home).with_name(f"{home.name}.run"), home.parent

    def _paths(self, folder: Path) -> dict[str, list[Place]]:
        named = self._run.inputs | self._run.outputs
        return {name: [Place.of(path, folder) for path in paths] for name, paths in named.items()}

    def _inputs(self, outputs: dict[str, str], folder: Path) -> str:
        """A stage's own files are no input, though they lie in a folder that it reads."""
        states = (self._states or {}).items()
        return digest((file.name, state) for file, state in states if Place.of(file, folder).relative not in outputs)

    def _is_current(self, record: Record, folder: Path) -> bool:
        paths = self._paths(folder)
        if record.settings != self._settings or not (self._run.keep or record.code == code_state()):
            return False
        if {name: len(each) for name, each in paths.items()} != {name: len(v) for name, v in record.paths.items()}:
            return False
        pairs = [pair for name in paths for pair in zip(paths[name], record.paths[name], strict=True)]
        if not all(now.matches(then) for now, then in pairs) or record.inputs != self._inputs(record.outputs, folder):
            return False
        # An index into another folder's archive names it in full, so it is written again after a move.
        points_away = any(n.endswith(".scp") and f"{n[:-4]}.ark" not in record.outputs for n in record.outputs)
        before = {place.absolute for places in record.paths.values() for place in places}
        if points_away and any(place.absolute not in before for place in self._run.places(folder)):
            return False
        return all(self._is_intact(folder / name, state) for name, state in record.outputs.items())

    def _is_intact(self, file: Path, state: str) -> bool:
        if self._run.keep or state == EXISTS:
            return file.is_file() or not state
        return file_state(file) == state

    def call(self, function: Callable[[], Any], force: bool) -> Any:
        """The function's result, or the text that it returned before."""
        path, folder = self._location()
        record = None if force or self._states is None else load(path, Record)
        if record and self._is_current(record, folder):
            for warning in record.warnings:
                log.warning("%s", warning)
            log.info("%s: %s is up to date; --force makes it again", self._run.stage, self._home)
            return record.printed
        code, start = code_state(), time.monotonic()
        log.addHandler(warnings := _Warnings())
        try:
            result = function()
        finally:
            log.removeHandler(warnings)
        if isinstance(result, str | None) and not self._run.streamed:
            self._save(code, time.monotonic() - start, result, warnings.lines)
        return result

    def _save(self, code: str, seconds: float, printed: str | None, warnings: list[str]) -> None:
        path, folder = self._location()
        lasting = {file: state for file, state in self._run.written.items() if file.parent.is_dir()}  # not scratch
        if outputs := {Place.of(file, folder).relative: state for file, state in lasting.items()}:
            inputs = "" if self._states is None else self._inputs(outputs, folder)
            record = Record(code, self._settings, inputs, self._paths(folder), outputs, seconds, printed, warnings)
            with suppress(OSError):  # without a whole record, the stage merely runs again
                path.write_bytes(encode(record))
