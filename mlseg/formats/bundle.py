"""Model and graph files: named arrays and versioned JSON metadata in a zip, whose CRCs catch damage. No pickle."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlseg.runtime.errors import MlsegError

Arrays = dict[str, NDArray[Any]]

VERSION = 3
ANY_KIND = "file"

_MOST_EXPANSION = 200  # mlseg does not compress, but a user may have


def write_bundle(path: Path, kind: str, metadata: dict[str, Any], arrays: Arrays) -> None:
    header = json.dumps({"kind": kind, "version": VERSION, "arrays": sorted(arrays), **metadata})
    contents: dict[str, Any] = {"metadata": np.frombuffer(header.encode(), np.uint8), **arrays}
    with path.open("wb") as file:
        np.savez(file, **contents)


def _read_array(bundle: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with bundle.open(f"{name}.npy") as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
        if file.read(1):  # the CRC is checked only once a member is read to its end
            raise ValueError(f"{name} is longer than its header says")
    return np.asarray(array, order="C")


@contextmanager
def read_bundle(path: Path, kind: str) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """The metadata and arrays. A failure to make sense of them, also inside the block, is reported as damage."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as bundle:
                size = sum(member.file_size for member in bundle.infolist())
                require(size <= _MOST_EXPANSION * path.stat().st_size, "it claims an impossible size")
                metadata = json.loads(_read_array(bundle, "metadata").tobytes())
                if kind not in (metadata["kind"], ANY_KIND):
                    raise MlsegError(f"{path}: this is a {metadata['kind']}, not a {kind}")
                if metadata["version"] > VERSION:
                    raise MlsegError(
                        f"{path}: written by a later release (format {metadata['version']}); upgrade mlseg"
                    )
                arrays = {name: _read_array(bundle, name) for name in metadata["arrays"]}
            yield metadata, arrays
        except MlsegError:
            raise
        except Exception as error:  # zipfile and numpy raise a dozen kinds, depending on which byte is wrong
            raise MlsegError(f"{path}: damaged, or not an mlseg {kind} ({_cause(error):.100})") from None


def _cause(error: Exception) -> str:
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def expect(name: str, array: NDArray[Any], dtype: str, *shape: int | None) -> tuple[int, ...]:
    """The array's shape, which must match where it is given. `dtype` is a kind, such as `f`, or a type, as `f4`."""
    require(array.dtype.isnative and array.dtype.str[1:].startswith(dtype), f"{name} has the type {array.dtype}")
    fits = array.ndim == len(shape) and all(size in (None, real) for size, real in zip(shape, array.shape, strict=True))
    require(fits, f"{name} has the shape {array.shape}")
    return array.shape


def within(name: str, array: NDArray[Any], low: float, high: float) -> None:
    fits = not array.size or low <= array.min().item() <= array.max().item() <= high
    require(fits, f"{name}: a value is out of range")


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}."): array for name, array in arrays.items() if name.startswith(f"{prefix}.")}
