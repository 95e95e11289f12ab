"""Finding what an index points to, after both have been moved."""

import functools
import os
from pathlib import Path

from mlseg.runtime.ledger import HIDDEN, WORK_MARK, read_ledger


@functools.lru_cache(64)
def _former_places(ledgers: Path, _modified: int) -> tuple[str, ...]:
    return tuple(sorted({read_ledger(path).folder for path in ledgers.glob("*.json")}))


def relocated(path: str, folder: Path) -> str:
    """The absolute `path`, which a table in `folder` names; or, if it is gone, where it has moved with that folder."""
    if os.path.exists(path) or not (ledgers := folder.absolute() / HIDDEN).is_dir():
        return path
    folder, places = ledgers.parent, _former_places(ledgers, ledgers.stat().st_mtime_ns)
    candidates = [os.path.normpath(folder / os.path.relpath(path, place)) for place in places if place]
    if "" in places:  # 0.2.0 did not note where a folder was, so only a recipe's work folder is searched
        parts = Path(path).parts
        for work in (parent for parent in folder.parents if (parent / WORK_MARK).exists()):
            candidates += [str(work.joinpath(*parts[start:])) for start in range(1, len(parts) - 2)]
    return next(filter(os.path.isfile, candidates), path)
