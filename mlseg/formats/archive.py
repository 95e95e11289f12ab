"""Kaldi's binary archives (ark) and their indexes (scp)."""

import math
import os
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from types import TracebackType
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlseg.formats.keyed import locate, read_keyed, write_keyed
from mlseg.formats.seal import VERSIONS, check_seal, make_seal
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output

_LARGEST_VALUE = 1e6  # of any feature
_BINARY = b"\0B"
_MAX_KEY_BYTES = 4096
_SIZED_INT = np.dtype([("size", "u1"), ("value", "<i4")])
_PLAIN = {b"FM ": ("<f4", 2), b"DM ": ("<f8", 2), b"FV ": ("<f4", 1), b"DV ": ("<f8", 1)}
_CODES = {b"CM2": "<u2", b"CM3": "u1"}
_NO_ARRAY = "expected a matrix or a vector: the archive is damaged or holds something else"
_POSITION = re.compile(r"(.*):([0-9]{1,18})")


class Entry(NamedTuple):
    """Where one array lies."""

    path: str
    offset: int
    held: NDArray[Any] | None = None  # the array itself, if it is in memory; `path` then only names it in messages


def _encode(array: NDArray[Any]) -> bytes:
    sizes = b"".join(struct.pack("<bi", 4, size) for size in array.shape)
    if array.dtype.kind in "iu" and array.ndim == 1:
        items = np.empty(len(array), _SIZED_INT)
        items["size"], items["value"] = 4, array
        if not np.array_equal(items["value"], array):
            raise ValueError("an archive's integers have 32 bits")
        return sizes + items.tobytes()
    for token, (dtype, dimensions) in _PLAIN.items():
        if array.dtype == dtype and array.ndim == dimensions:
            if array.size == 0:  # Kaldi accepts no other empty shape
                sizes = struct.pack("<bi", 4, 0) * dimensions
            return token + sizes + array.tobytes()
    raise ValueError(f"an archive cannot hold {array.dtype} in {array.ndim} dimensions")


class _Header(NamedTuple):
    """`form` is Kaldi's token, or empty for integers. Compressed values lie from `least` to `least + span`."""

    form: bytes
    shape: tuple[int, ...]
    least: float = 0.0
    span: float = 0.0


class ArchiveWriter:
    """Writes NAME.ark and NAME.scp: float32 or float64 matrices and vectors, and integer vectors."""

    def __init__(self, output: Output, name: str) -> None:
        self._final = output.folder / f"{name}.ark"
        self._ark = output.path(f"{name}.ark")
        self._scp = output.path(f"{name}.scp")
        self._seal = output.path(f"{name}.seal") if name in VERSIONS else None
        self._places: list[tuple[str, str]] = []

    def __enter__(self) -> ArchiveWriter:
        self._file = self._ark.open("wb")
        return self

    def write(self, key: str, array: NDArray[Any]) -> None:
        self._append(key, _encode(array))

    def write_codes(self, key: str, codes: NDArray[np.uint8], least: float, step: float) -> None:
        """Write the matrix `least + step * codes` in a byte for each value, which is Kaldi's form CM3."""
        if codes.dtype != np.uint8 or codes.ndim != 2:
            raise ValueError("codes must be a matrix of uint8")
        shape = codes.shape if codes.size else (0, 0)
        self._append(key, b"CM3 " + struct.pack("<ffii", least, 255 * step, *shape) + codes.tobytes())

    def _append(self, key: str, data: bytes) -> None:
        if key.split() != [key]:
            raise MlsegError(f"{self._final}: the id {key!r} is empty or has a space in it")
        self._file.write(key.encode() + b" ")
        self._places.append((key, f"{self._final}:{self._file.tell()}"))
        self._file.write(_BINARY)
        self._file.write(data)

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._file.close()
        if error is None:
            write_keyed(self._scp, self._places)
            if self._seal:
                self._seal.write_bytes(make_seal(self._ark))


class _Reader:
    """Reads arrays from an open archive, checking each size against the bytes that are left before allocating."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = os.fstat(file.fileno()).st_size

    def at(self, entry: Entry) -> _Reader:
        self._file.seek(entry.offset)
        return self

    def _error(self, cause: str) -> MlsegError:
        return MlsegError(f"{self._file.name}: {cause} (at byte {self._file.tell()})")

    def _bytes(self, count: int) -> bytes:
        data = self._file.read(count)
        if len(data) < count:
            raise self._error("the archive is cut short")
        return data

    def _values(self, dtype: Any, *shape: int) -> NDArray[Any]:
        rows, columns = shape[0], shape[-1] if len(shape) > 1 else 1
        if rows * columns * np.dtype(dtype).itemsize > self._size - self._file.tell():
            raise self._error(f"the archive is cut short or damaged: it has no room for {rows} x {columns} values")
        values = np.empty(shape, dtype)
        if self._file.readinto(values) != values.nbytes:  # type: ignore[attr-defined]
            raise self._error("the archive is cut short")
        return values

    def _integer(self, read: bytes = b"") -> int:
        size, value = struct.unpack("<bi", read + self._bytes(5 - len(read)))
        if size != 4:
            raise self._error("the archive is damaged: expected a size")
        return int(value)

    def _by_quantiles(self, header: _Header) -> NDArray[np.float32]:
        _, (rows, columns), least, span = header
        # Each column has four quantiles, and its bytes interpolate between them.
        quantiles = least + span / 65535 * self._values("<u2", 4 * columns).reshape(columns, 4).astype(np.float32)
        codes = self._values("u1", columns, rows).T
        matrix = np.zeros((rows, columns), np.float32) + quantiles[:, 0]
        for piece, (low, high) in enumerate([(0, 64), (64, 192), (192, 255)]):
            step = (quantiles[:, piece + 1] - quantiles[:, piece]) / (high - low)
            matrix += (codes.clip(low, high) - low) * step
        return matrix

    def header(self) -> _Header:
        if self._bytes(2) != _BINARY:
            raise self._error("no binary Kaldi array here: the archive is damaged, in text form, or not this index's")
        token = self._bytes(3)
        if token in _PLAIN:
            header = _Header(token, tuple(self._integer() for _ in range(_PLAIN[token][1])))
        elif token == b"CM " or (token in _CODES and self._bytes(1) == b" "):
            least, span, rows, columns = struct.unpack("<ffii", self._bytes(16))
            if not abs(least) + abs(span) < 1e38:
                raise self._error("the archive is damaged: a compressed matrix has an impossible range")
            header = _Header(token, (rows, columns), least, span)
        elif token[0] == 4:
            header = _Header(b"", (self._integer(token),))
        else:
            raise self._error(_NO_ARRAY)
        if min(header.shape) < 0 or (min(header.shape) == 0 and max(header.shape) > 0):
            raise self._error("the archive is damaged: an array has an impossible size")
        return header

    def array(self, rows: slice = slice(None)) -> NDArray[Any]:
        """Only these rows are read, except from the form CM, which is stored by columns."""
        form, (count, *rest), least, span = header = self.header()
        if form == b"CM ":
            return self._by_quantiles(header)[rows]
        dtype = np.dtype(_PLAIN[form][0] if form in _PLAIN else _CODES.get(form, _SIZED_INT))
        begin, end, _ = rows.indices(count)
        self._file.seek(min(begin * math.prod(rest) * dtype.itemsize, self._size), os.SEEK_CUR)
        values = self._values(dtype, max(0, end - begin), *rest)
        if form in _CODES:
            return least + span / (256**dtype.itemsize - 1) * values.astype(np.float32)
        if not form and not (values["size"] == 4).all():
            raise self._error(_NO_ARRAY)
        return values if form else values["value"].astype(np.int32)

    def key(self) -> str | None:
        """The next id, or None at the end."""
        start = self._file.tell()
        head = self._file.read(_MAX_KEY_BYTES)
        if not head:
            return None
        key, space, _ = head.partition(b" ")
        self._file.seek(start + len(key) + len(space))
        if not space or not key:
            raise self._error("expected an id: the archive is cut short or damaged")
        return key.decode(errors="replace")


@contextmanager
def _open(path: str) -> Iterator[_Reader]:
    try:
        with open(path, "rb") as file:
            yield _Reader(file)
    except OSError as error:
        raise MlsegError(f"{path}: {error.strerror}") from None


def read_entries(entries: Iterable[Entry]) -> list[NDArray[Any]]:
    arrays = []
    for (path, is_stored), own in groupby(entries, lambda entry: (entry.path, entry.held is None)):
        if not is_stored:
            arrays += [np.array(entry.held) for entry in own]
            continue
        with _open(path) as reader:
            arrays += [reader.at(entry).array() for entry in own]
    return arrays


def read_entry(entry: Entry) -> NDArray[Any]:
    return read_entries([entry])[0]


def check_magnitude(values: NDArray[Any], entry: Entry) -> None:
    if not -_LARGEST_VALUE < values.min(initial=0) <= values.max(initial=0) < _LARGEST_VALUE:
        raise MlsegError(f"{entry.path}: holds values that are not finite, or are absurdly large")


def read_rows(entry: Entry, begin: int, end: int) -> NDArray[np.float32]:
    """Those of a matrix's rows from `begin` up to `end` that it has."""
    if entry.held is not None:
        return entry.held[max(0, begin) : max(0, end)].astype(np.float32)
    with _open(entry.path) as reader:
        return reader.at(entry).array(slice(max(0, begin), max(0, end))).astype(np.float32, copy=False)


def read_shape(entry: Entry) -> tuple[int, ...]:
    with _open(entry.path) as reader:
        return reader.at(entry).header().shape


def read_archive(ark: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    check_seal(ark)
    with ark.open("rb") as file:
        reader = _Reader(file)
        while (key := reader.key()) is not None:
            yield key, reader.array()


def _holds(ark: Path, key: str, offset: int) -> bool:
    label = key.encode() + b" "
    if not ark.is_file() or offset < len(label):
        return False
    with ark.open("rb") as file:
        file.seek(offset - len(label))
        return file.read(len(label)) == label


def read_index(scp: Path) -> dict[str, Entry]:
    """Each id's place, with absolute paths.

    An index that names only NAME.ark, and has that archive beside it, is read from there whatever folder it names:
    the pair has been copied or moved.
    """
    index: dict[str, Entry] = {}
    located: dict[str, str] = {}
    for key, (number, place) in read_keyed(scp).items():
        if not place or place.endswith(("|", "]")):
            raise MlsegError(f"{scp}:{number}: expected `ID ARCHIVE:OFFSET`; copy-feats can expand commands and ranges")
        path, offset = match.groups() if (match := _POSITION.fullmatch(place)) else (place, 0)
        if path not in located:
            located[path] = locate(path, scp.parent)
        index[key] = Entry(located[path], int(offset))
    beside = scp.absolute().with_suffix(".ark")
    if [Path(path).name for path in located] == [beside.name]:
        key, entry = next(iter(index.items()))
        if _holds(beside, key, entry.offset):
            index = {key: Entry(str(beside), entry.offset) for key, entry in index.items()}
    for path in {entry.path for entry in index.values()}:
        check_seal(Path(path))
    return index
