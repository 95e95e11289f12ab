"""Edit distance and alignment, with ties broken as Kaldi's `compute-wer` breaks them.

A column of the distance table is held as two integers whose bits mark where it rises and falls going down the
reference (Myers, 1999). A word then costs a few integer operations, and an hour's transcript a few megabytes.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

Pair = tuple[str | None, str | None]
_Column = tuple[int, int]

_COLUMNS_KEPT = 256


class Errors(NamedTuple):
    insertions: int
    deletions: int
    substitutions: int

    @property
    def total(self) -> int:
        return sum(self)


class _Table:
    def __init__(self, ref: Sequence[str]) -> None:
        self.all_rows = (1 << len(ref)) - 1
        self.first: _Column = (self.all_rows, 0)
        self._places: dict[str, int] = {}
        for row, word in enumerate(ref):
            self._places[word] = self._places.get(word, 0) | 1 << row

    def columns(self, column: _Column, words: Iterable[str]) -> Iterator[_Column]:
        """`column`, then the one after each of `words`."""
        yield column
        rises, falls = column
        for word in words:
            match = self._places.get(word, 0) | falls
            diagonal = (((match & rises) + rises) ^ rises) | match
            gains = (falls | ~(diagonal | rises)) << 1 | 1
            losses = (rises & diagonal) << 1
            rises, falls = (losses | ~(diagonal | gains)) & self.all_rows, gains & diagonal & self.all_rows
            yield rises, falls


def _descent(column: _Column, row: int) -> int:
    """The distance at `row`, less that at the top of the column."""
    above = (1 << row) - 1
    return (column[0] & above).bit_count() - (column[1] & above).bit_count()


def edit_distance(ref: Sequence[str], hyp: Sequence[str]) -> int:
    table = _Table(ref)
    return len(hyp) + _descent(next(islice(table.columns(table.first, hyp), len(hyp), None)), len(ref))


def align_words(ref: Sequence[str], hyp: Sequence[str]) -> list[Pair]:
    """(reference word, hypothesis word) pairs, with None on the empty side of an insertion or a deletion."""
    table = _Table(ref)
    checkpoints = list(islice(table.columns(table.first, hyp), 0, len(hyp), _COLUMNS_KEPT))
    pairs: list[Pair] = []
    row = len(ref)
    for block in reversed(range(len(checkpoints))):
        words = hyp[block * _COLUMNS_KEPT : (block + 1) * _COLUMNS_KEPT]
        columns = list(table.columns(checkpoints[block], words))
        column = len(words)
        while column:
            word = words[column - 1]
            insert = delete = pair = _descent(columns[column - 1], row) + 1
            if row:
                delete = _descent(columns[column], row - 1) + 2
                pair = _descent(columns[column - 1], row - 1) + (ref[row - 1] != word)
            paired = pair < min(insert, delete)
            down, across = paired or delete < insert, paired or delete >= insert
            pairs.append((ref[row - 1] if down else None, word if across else None))
            row, column = row - down, column - across
    return [*((word, None) for word in ref[:row]), *reversed(pairs)]


def errors_in(pairs: Sequence[Pair]) -> Errors:
    insertions, deletions = sum(ref is None for ref, _ in pairs), sum(hyp is None for _, hyp in pairs)
    return Errors(insertions, deletions, sum(ref != hyp for ref, hyp in pairs) - insertions - deletions)
