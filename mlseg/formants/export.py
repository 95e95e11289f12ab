"""Formant tracks as CSV rows and as Praat files."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mlseg.features.cepstra import frame_times
from mlseg.features.spectrum import FRAME_SECONDS, SHIFT_SECONDS
from mlseg.formants import columns
from mlseg.formats.datadir import Utterance
from mlseg.formats.praat_formant import write_formant
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.output import whole_file

_ROWS_AT_ONCE = 4096


def csv_header(alternatives: int) -> tuple[str, ...]:
    return ("utt", "time", *columns.column_names(alternatives))


def csv_rows(utterance: str, table: Array, alternatives: int) -> Iterator[tuple[object, ...]]:
    """Times count from the start of the utterance."""
    decimals = [3 if name.endswith(("_p", "voicing")) else 1 for name in columns.column_names(alternatives)]
    scale, times = 10.0 ** np.array(decimals), frame_times(len(table)).round(4)
    for start in range(0, len(table), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        for time, row in zip(times[part].tolist(), (np.rint(table[part] * scale) / scale).tolist(), strict=True):
            row[columns.MEASURED] = int(row[columns.MEASURED])
            yield utterance, time, *row


def write_praat(folder: Path, utterance: Utterance, table: Array) -> None:
    """Write `folder/ID.Formant`, with times that count from the start of the recording, as Praat shows it."""
    target = folder / f"{utterance.id.replace('/', '%2F')}.Formant"
    end = utterance.start + FRAME_SECONDS + SHIFT_SECONDS * (len(table) - 1)
    with whole_file(target, Path(utterance.audio)) as path:
        write_formant(
            path,
            (utterance.start, end),
            utterance.start + FRAME_SECONDS / 2,
            SHIFT_SECONDS,
            table[:, columns.FREQUENCY],
            table[:, columns.BANDWIDTH],
            table[:, columns.MEASURED].astype(int),
            10 ** (table[:, columns.INTENSITY] / 10),
        )


@contextmanager
def csv_file(target: Path) -> Iterator[Path]:
    # `--csv *.wav`, with the table's name forgotten, must not cost a recording.
    if target.is_file() and target.stat().st_size:
        with target.open("rb") as file:
            if not file.read(16).startswith(b"utt,time,f1,"):
                raise MlsegError(
                    f"{target}: this file is not a table of formants; move it away, or choose another name"
                )
    with whole_file(target) as path:
        yield path


@contextmanager
def printed_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="mlseg-") as folder:
        yield (path := Path(folder) / "formants.csv")
        with path.open(encoding="utf-8") as file:
            shutil.copyfileobj(file, sys.stdout)
