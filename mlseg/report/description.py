"""Facts about any file that mlseg stores."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlseg.formats.archive import read_archive, read_entry, read_index
from mlseg.formats.bundle import ANY_KIND, read_bundle
from mlseg.runtime.errors import MlsegError

_IN_A_FOLDER = ("model.npz", "graph.npz", "rescorer.npz", "lat.scp", "feats.scp", "ali.scp", "formants.scp")
_ZIP = b"PK"


def _describe_archive(entries: Iterable[tuple[str, NDArray[Any]]]) -> dict[str, Any]:
    keys, rows, forms = [], [], Counter[str]()
    low, high, not_finite = np.inf, -np.inf, 0
    for key, array in entries:
        keys.append(key)
        rows.append(len(array))
        forms[f"{array.dtype} " + (f"matrix of {array.shape[1]} columns" if array.ndim == 2 else "vector")] += 1
        finite = array[np.isfinite(array)]
        not_finite += array.size - finite.size
        if finite.size:
            low, high = min(low, finite.min().item()), max(high, finite.max().item())
    return {
        "entries": len(keys),
        "first_ids": keys[:3],
        "contents": dict(forms),
        "rows": {"total": sum(rows), "fewest": min(rows, default=0), "most": max(rows, default=0)},
        "values": {"lowest": round(low, 4), "highest": round(high, 4)} if low <= high else {},
        "not_finite": not_finite,
    }


def _describe_bundle(path: Path) -> dict[str, Any]:
    with read_bundle(path, ANY_KIND) as (metadata, arrays):
        facts = {"kind": metadata["kind"], "format_version": metadata["version"]}
        if facts["kind"] == "graph":
            return facts | {
                "tree": metadata["tree"],
                "words": len(arrays["words"].tobytes().split(b"\n")) - 2,
                "pronunciations": len(arrays["word"]) - 2,
                "nodes": len(arrays["nodes"]),
                "emitting_nodes": int(np.count_nonzero(arrays["nodes"]["state"] >= 0)),
                "arcs": len(arrays["arcs"]),
                "megabytes": round(path.stat().st_size / 1e6, 2),
            }
        if facts["kind"] != "model":
            return facts | {"arrays": {name: list(array.shape) for name, array in arrays.items()}}
    from mlseg.model.model import read_model
    from mlseg.model.summary import summarise

    model = read_model(path)
    return facts | {"tree": model.tree_stamp} | summarise(model)


def describe(path: Path) -> dict[str, Any]:
    """A folder stands for its main file."""
    if path.is_dir():
        found = [path / name for name in _IN_A_FOLDER if (path / name).is_file()]
        if not found:
            raise MlsegError(f"{path}: has none of {', '.join(_IN_A_FOLDER)}")
        path = found[0]
    if path.suffix == ".scp" and path.name != "wav.scp":
        entries = ((key, read_entry(entry)) for key, entry in read_index(path).items())
        return {"kind": "archive", "file": str(path), **_describe_archive(entries)}
    if path.suffix == ".ark":
        return {"kind": "archive", "file": str(path), **_describe_archive(read_archive(path))}
    with path.open("rb") as file:
        if path.suffix != ".npz" and file.read(len(_ZIP)) != _ZIP:
            raise MlsegError(f"{path}: expected a model, a graph, an archive (.ark) or an archive's index (.scp)")
    return _describe_bundle(path)
