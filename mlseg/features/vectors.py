"""An encoder's vectors on disk, which are read a few seconds at a time."""

from typing import NamedTuple

import numpy as np

from mlseg.formats.archive import Entry, check_magnitude, read_rows
from mlseg.runtime.jit import Array
from mlseg.runtime.settings import Settings

FRAMES_A_VECTOR = 2

_VECTORS_AT_ONCE = 2048


class EncoderName(Settings, frozen=True):
    """Which encoder made some vectors. The fields are empty for another toolkit's."""

    name: str = ""
    stamp: str = ""
    source: str = ""  # the folder or name that it was opened by


class Vectors(NamedTuple):
    """Vector j stands for the frames 2 j and 2 j + 1 of a matrix's utterance."""

    entry: Entry
    rows: int
    dimension: int
    frames_a_row: int = FRAMES_A_VECTOR  # or 1, and then two rows are averaged
    first_frame: int = 0  # where a piece of that utterance begins

    def after(self, frames: int) -> Vectors:
        return self._replace(first_frame=self.first_frame + frames)

    def read(self, begin: int, end: int) -> Array:
        """The vectors from `begin` up to `end`. Beyond the matrix, its first or last row repeats."""
        rows_a_vector = FRAMES_A_VECTOR // self.frames_a_row
        wanted = np.arange(begin * rows_a_vector, end * rows_a_vector).clip(0, self.rows - 1)
        rows = read_rows(self.entry, wanted[0], wanted[-1] + 1)
        check_magnitude(rows, self.entry)
        rows = rows if len(rows) == len(wanted) else rows[wanted - wanted[0]]
        return rows if rows_a_vector == 1 else 0.5 * (rows[::2] + rows[1::2])


class Projection(NamedTuple):
    """How a model sees an encoder's vectors."""

    mean: Array  # (E,)
    deviation: Array  # (E,)
    matrix: Array  # (E, d): LDA of the standardised vectors

    def standardised(self, vectors: Vectors, begin: int, end: int) -> Array:
        values = vectors.read(begin, end)
        values -= self.mean
        values /= self.deviation
        return values

    def frames(self, vectors: Vectors, count: int) -> Array:
        """(count, d): the projected vectors, interpolated to the times of the first `count` frames."""
        place = (vectors.first_frame + np.arange(count) - 0.5) / FRAMES_A_VECTOR
        before = np.floor(place).astype(int)
        first, end = before[0], before[-1] + 2
        blocks = ((at, min(at + _VECTORS_AT_ONCE, end)) for at in range(first, end, _VECTORS_AT_ONCE))
        matrix = self.matrix / self.deviation[:, None]
        projected = np.concatenate([vectors.read(*block) @ matrix for block in blocks]) - self.mean @ matrix
        share = (place - before).astype(np.float32)[:, None]
        return projected[before - first] * (1 - share) + projected[before - first + 1] * share
