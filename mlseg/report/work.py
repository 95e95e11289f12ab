"""What a recipe leaves in its work folder."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from mlseg.formats.results import COLUMNS
from mlseg.language.scoring import Score
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import read_lines


class Row(msgspec.Struct, frozen=True):
    system: str
    wer: float
    errors: int
    words: int
    parameters: int
    seconds: float
    wer_low: float
    wer_high: float


def result_row(system: str, score: Score, parameters: int, seconds: float) -> dict[str, str]:
    return {
        "system": system,
        "wer": f"{score.wer.percent:.2f}",
        "errors": str(score.wer.errors),
        "words": str(score.wer.total),
        "parameters": str(parameters),
        "seconds": f"{seconds:.1f}",
        "wer_low": f"{score.interval[0]:.2f}",
        "wer_high": f"{score.interval[1]:.2f}",
    }


@dataclass(frozen=True)
class Work:
    folder: Path
    rows: list[Row]

    def score(self, system: str) -> Score:
        path = self.folder / "scores" / system / "score.json"
        if not path.is_file():
            raise MlsegError(f"{path}: there is no such file; `mlseg score --details {path.parent}` writes it")
        try:
            return msgspec.json.decode(path.read_bytes(), type=Score)
        except ValueError as error:
            raise MlsegError(f"{path}: damaged, or not from `mlseg score` ({error})") from None

    def runs(self, system: str) -> list[Path]:
        """The folders in which the system was trained and tested: the work folder itself, or each fold's."""
        folders = [self.folder, *sorted((self.folder / "folds").glob("*"))]
        return [folder for folder in folders if (folder / "exp" / system / "tuned").is_dir()]

    def model(self, system: str) -> Path:
        """The system's model folder; the last fold's, if there are several."""
        if runs := self.runs(system):
            return runs[-1] / "exp" / system / "tuned"
        if system == self.rows[-1].system and (self.folder / "final").is_dir():
            return self.folder / "final"
        raise MlsegError(f"{self.folder / 'exp' / system / 'tuned'}: there is no such model")


def read_work(folder: Path) -> Work:
    path = folder / "results.tsv"
    if not path.is_file():
        raise MlsegError(f"{folder}: has no results.tsv; expected the work folder of a recipe that has finished")
    lines = read_lines(path)
    if len(lines) < 2 or lines[0][1].split("\t") != list(COLUMNS):
        raise MlsegError(f"{path}: expected the header `{' '.join(COLUMNS)}`, then a row for each system")
    rows = []
    for number, line in lines[1:]:
        try:
            rows.append(msgspec.convert(dict(zip(COLUMNS, line.split("\t"), strict=True)), Row, strict=False))
        except ValueError:
            raise MlsegError(f"{path}:{number}: expected a system's name and {len(COLUMNS) - 1} numbers") from None
    return Work(folder, rows)
