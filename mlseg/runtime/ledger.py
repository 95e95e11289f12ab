"""Ledgers: which files a stage wrote, what they held, and what they were made from."""

import json
import os
import zipfile
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import msgspec

HIDDEN = ".mlseg"
WORK_MARK = f"{HIDDEN}/recipe"  # the file that makes a folder a recipe's work folder


class Place(msgspec.Struct, frozen=True, array_like=True):
    """A path as seen from an output folder, so that it is known again whether or not the two have moved together."""

    absolute: str
    relative: str  # empty for a pipe, which is never the same input twice

    @classmethod
    def of(cls, path: str | Path, folder: Path) -> Place:
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            return cls(os.path.abspath(path), "")
        absolute = os.path.realpath(path)
        try:
            return cls(absolute, os.path.relpath(absolute, os.path.realpath(folder)))
        except ValueError:  # on another drive
            return cls(absolute, absolute)

    def matches(self, other: Place) -> bool:
        return bool(self.relative) and (self.absolute == other.absolute or self.relative == other.relative)


class Places:
    """A set of places, in which a place is found by either of its forms."""

    def __init__(self, places: Iterable[Place]) -> None:
        self._forms = {form for place in places if place.relative for form in (place.absolute, place.relative)}

    def __contains__(self, place: Place) -> bool:
        return place.absolute in self._forms or place.relative in self._forms


def first_lost(earlier: Iterable[Place], sources: Iterable[Place]) -> Place | None:
    """One of the earlier sources that is not among the present ones."""
    present = Places(sources)
    return next((place for place in earlier if place not in present), None)


def checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
    return total


class Written(msgspec.Struct, omit_defaults=True):
    checksums: list[int]  # two while the file is being replaced, and none if 0.2.0 kept none
    size: int = 0
    sources: tuple[Place, ...] = ()  # none if they are not known

    @classmethod
    def of(cls, path: Path, sources: tuple[Place, ...] = ()) -> Written:
        return cls([checksum(path)], path.stat().st_size, sources)

    def or_earlier(self, earlier: Written | None) -> Written:
        """What is true of a file whether or not its replacement has arrived."""
        if earlier is None:
            return self
        return Written(earlier.checksums and self.checksums + earlier.checksums, self.size, self.sources)

    def is_edited(self, path: Path) -> bool:
        """An archive or model that has been cut short is damaged rather than edited, and a rerun may mend it."""
        if not path.is_file():
            return True
        if not self.checksums or path.suffix == ".seal" or checksum(path) in self.checksums:
            return False
        if path.suffix == ".npz":
            return zipfile.is_zipfile(path)
        return path.suffix != ".ark" or path.stat().st_size >= self.size


class Listing(msgspec.Struct):
    """One run's lines in the lists, such as STAGE.failed, of a folder that gathers several runs."""

    sources: tuple[Place, ...]
    texts: dict[str, str]


class Ledger(msgspec.Struct, omit_defaults=True):
    files: dict[str, Written]
    folder: str = ""  # where the folder was when the files were written
    listings: list[Listing] = []
    notes: Any = None  # whatever the stage wants to know on its next run


def encode(value: msgspec.Struct) -> bytes:
    """By Python's own JSON, which can also hold a file name that is not UTF-8."""
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def load[T](path: Path, kind: type[T]) -> T | None:
    """None if the file is missing or damaged."""
    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except OSError, ValueError, RecursionError:
        return None


def folder_ledger(folder: Path, stage: str) -> Path:
    return folder / HIDDEN / f"{stage}.json"


def file_ledger(file: Path) -> Path:
    """For a single file that was named on the command line."""
    return file.parent / HIDDEN / "files" / file.name


def read_ledger(path: Path) -> Ledger:
    ledger = load(path, Ledger)
    if ledger is None:  # 0.2.0 listed only names and checksums, with 0 for archives and models
        listed = load(path, dict[str, list[int]]) or {}
        unchecked = (".ark", ".npz")
        ledger = Ledger({name: Written([] if name.endswith(unchecked) else sums) for name, sums in listed.items()})
    # A folder may come from someone else, so its ledger has no say over files outside it.
    ledger.files = {name: entry for name, entry in ledger.files.items() if not {"/", ".."} & set(Path(name).parts)}
    return ledger


def write_ledger(path: Path, ledger: Ledger) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    partial.write_bytes(encode(ledger))
    os.replace(partial, path)


def objection(target: Path, entry: Written | None, sources: Collection[Place], stage: str) -> str | None:
    """Why a run from `sources` may not replace the file `target`, if it may not."""
    if entry is None:
        return f"is not from `mlseg {stage}`"
    if entry.is_edited(target):
        return "has been edited since mlseg wrote it"
    if sources and (lost := first_lost(entry.sources, sources)):
        return f"was made from another input, {lost.absolute}"
    return None
