"""Making a folder a recipe's work folder."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from mlseg.corpus.readers.folder import find_audio
from mlseg.report.work import read_work
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.ledger import WORK_MARK, Ledger, Written, folder_ledger, write_ledger
from mlseg.runtime.text import read_text

_RESERVED = ("results.tsv", "hyp.txt", "final", "scores", "exp", "folds")


def check_place(work: Path, inputs: Sequence[Path]) -> None:
    """Searches for recordings pass over a work folder, so it must not be a folder that holds the input's."""
    for given in inputs:
        if not given.exists():
            raise MlsegError(f"{given}: there is no such file or folder")
    if work.exists() and not work.is_dir():
        raise MlsegError(f"{work}: this is a file, but --work names a folder")
    place, is_new = work.resolve(), work.is_dir() and not (work / WORK_MARK).exists()
    for given in (path.resolve() for path in inputs):
        is_table = given.suffix.lower() in (".csv", ".tsv")
        is_inside = place.is_relative_to(given.parent if is_table else given)
        if place == given or (is_new and is_inside and find_audio(work)):
            raise MlsegError(f"{work}: this folder holds the input {given}; choose a folder of its own for --work")
    for name in _RESERVED if is_new else ():
        if (work / name).exists():
            raise MlsegError(f"{work / name}: this is not from an mlseg recipe; move it away, or choose another --work")


def _is_copy(file: Path, originals: Iterator[Path]) -> bool:
    """Whether the file is the same as one of these, or is what a full disk left of one."""
    content = file.read_bytes()
    length = len(content) if file.suffix == ".npz" else None
    return any(each.read_bytes()[:length] == content for each in originals if each.is_file())


def _is_as_scored(work: Path) -> bool:
    """Whether results.tsv has a row for each system, with its score, and nothing else."""
    with suppress(MlsegError, OSError):
        found = read_work(work)
        lists = [read_text(path).split() for path in (*work.glob("exp/systems"), *work.glob("folds/*/exp/systems"))]
        scores = [(row, found.score(row.system).wer) for row in found.rows]
        agree = all((r.errors, r.words, f"{r.wer:.2f}") == (s.errors, s.total, f"{s.percent:.2f}") for r, s in scores)
        return agree and [row.system for row in found.rows] in lists
    return False


def _as_left_by_0_2(work: Path) -> Iterator[Path]:
    """The recipes of 0.2.0 copied their results into place with no ledger. These are the copies that are unedited."""
    runs = [work, *sorted(work.glob("folds/*"))]
    for file in work.glob("scores/*/hyp.txt"):
        parts = (run / "exp" / file.parent.name / "decode/hyp.txt" for run in runs)
        pooled = b"".join(part.read_bytes() for part in parts if part.is_file())
        if sorted(file.read_bytes().splitlines()) == sorted(pooled.splitlines()):
            yield file
    if (work / "hyp.txt").is_file() and _is_copy(work / "hyp.txt", work.glob("scores/*/hyp.txt")):
        yield work / "hyp.txt"
    for file in filter(Path.is_file, work.glob("final/*")):
        places = "graph" if file.name == "graph.npz" else "*/tuned"
        if _is_copy(file, (each / file.name for run in runs for each in run.glob(f"exp/{places}"))):
            yield file
    if _is_as_scored(work):
        yield work / "results.tsv"


def mark_work(work: Path) -> None:
    """Mark the folder, and let `mlseg finish` replace the results that 0.2.0 left there."""
    (work / WORK_MARK).parent.mkdir(parents=True, exist_ok=True)
    (work / WORK_MARK).touch()
    if not (ledger := folder_ledger(work, "finish")).exists():
        files = {file.relative_to(work).as_posix(): Written.of(file) for file in _as_left_by_0_2(work)}
        if files:
            write_ledger(ledger, Ledger(files))
