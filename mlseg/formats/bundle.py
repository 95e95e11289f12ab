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

VERSION = 1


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
    return array


@contextmanager
def read_bundle(path: Path, kind: str) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """The metadata and arrays. A failure to make sense of them, also inside the block, is reported as damage."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as bundle:
                metadata = json.loads(_read_array(bundle, "metadata").tobytes())
                if metadata["kind"] != kind:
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
            raise MlsegError(f"{path}: damaged, or not an mlseg {kind} ({error!r:.100})") from None


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}."): array for name, array in arrays.items() if name.startswith(f"{prefix}.")}
