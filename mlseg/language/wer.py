"""Edit distance and alignment, with ties broken as Kaldi's `compute-wer` breaks them.

A column of the distance table is held as two integers whose bits mark where it rises and falls going down the
reference (Myers, 1999). A word then costs a few integer operations, and an hour's transcript a few megabytes. Only a
band about the diagonal is computed, and it is widened until no path outside it can be as short (Ukkonen, 1985).
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

Pair = tuple[str | None, str | None]
_Column = tuple[int, int]

_BLOCK_COLUMNS = 256
_FIRST_SLACK = 128


class Errors(NamedTuple):
    insertions: int
    deletions: int
    substitutions: int

    @property
    def total(self) -> int:
        return sum(self)


class _Block(NamedTuple):
    """Some columns of the band. They share the rows from `top` to `bottom`."""

    start: int
    top: int
    bottom: int
    before: _Column


class _Band:
    """The cells within `slack` of the diagonals that join the corners. A cell outside is taken at its dearest."""

    def __init__(self, ref: Sequence[Hashable], hyp: Sequence[Hashable], slack: int) -> None:
        self.hyp, self.blocks = hyp, list[_Block]()
        above, below = slack + max(0, len(hyp) - len(ref)), slack + max(0, len(ref) - len(hyp))
        # For each stretch of the reference, the rows at which each word stands.
        self._stretch = above + below + _BLOCK_COLUMNS
        self._places: list[dict[Hashable, int]] = [{} for _ in range(len(ref) // self._stretch + 2)]
        for row, word in enumerate(ref):
            places = self._places[row // self._stretch]
            places[word] = places.get(word, 0) | 1 << row % self._stretch
        column, top, bottom, at_top = (0, 0), 0, 0, 0
        for start in range(0, len(hyp), _BLOCK_COLUMNS):
            dropped, last = max(0, start - above) - top, min(len(ref), start + _BLOCK_COLUMNS + below)
            at_top += _descent(column, dropped) + min(_BLOCK_COLUMNS, len(hyp) - start)
            rises = column[0] | (1 << last - top) - (1 << bottom - top)
            top, bottom = top + dropped, last
            self.blocks.append(_Block(start, top, bottom, (rises >> dropped, column[1] >> dropped)))
            *_, column = self.columns(self.blocks[-1])
        self.distance = at_top + _descent(column, bottom - top) + len(ref) - bottom

    def columns(self, block: _Block) -> Iterator[_Column]:
        """The column before the block, then each of its own."""
        words, all_rows = self.hyp[block.start : block.start + _BLOCK_COLUMNS], (1 << block.bottom - block.top) - 1
        stretch, offset = divmod(block.top, self._stretch)
        places, following = self._places[stretch : stretch + 2]
        if offset or following:
            joined = ((word, places.get(word, 0) | following.get(word, 0) << self._stretch) for word in set(words))
            places = {word: rows >> offset & all_rows for word, rows in joined}
        yield block.before
        rises, falls = block.before
        for word in words:
            match = places.get(word, 0) | falls
            diagonal = (((match & rises) + rises) ^ rises) | match
            gains = (falls | ~(diagonal | rises)) << 1 | 1
            losses = (rises & diagonal) << 1
            rises, falls = (losses | ~(diagonal | gains)) & all_rows, gains & diagonal & all_rows
            yield rises, falls


def _descent(column: _Column, rows: int) -> int:
    """The distance that many rows down the column, less that at its top."""
    above = (1 << rows) - 1
    return (column[0] & above).bit_count() - (column[1] & above).bit_count()


def _sufficient_band(ref: Sequence[Hashable], hyp: Sequence[Hashable]) -> _Band:
    """A band that holds every shortest path. To leave it, a path must insert and delete more than `slack` words."""
    slack = _FIRST_SLACK
    while True:
        band = _Band(ref, hyp, slack)
        needed = (band.distance - abs(len(ref) - len(hyp))) // 2
        if needed <= slack:
            return band
        slack = min(needed, 16 * slack)


def edit_distance(ref: Sequence[Hashable], hyp: Sequence[Hashable]) -> int:
    return _sufficient_band(ref, hyp).distance


def align_words(ref: Sequence[str], hyp: Sequence[str]) -> list[Pair]:
    """(reference word, hypothesis word) pairs, with None on the empty side of an insertion or a deletion."""
    band, row = _sufficient_band(ref, hyp), len(ref)
    pairs: list[Pair] = []
    for block in reversed(band.blocks):
        columns = list(band.columns(block))
        column = len(columns) - 1
        while column:
            word, depth = hyp[block.start + column - 1], row - block.top
            insert = delete = pair = _descent(columns[column - 1], depth) + 1
            if depth:
                delete = _descent(columns[column], depth - 1) + 2
                pair = _descent(columns[column - 1], depth - 1) + (ref[row - 1] != word)
            paired = pair < min(insert, delete)
            down, across = paired or delete < insert, paired or delete >= insert
            pairs.append((ref[row - 1] if down else None, word if across else None))
            row, column = row - down, column - across
    return [*((word, None) for word in ref[:row]), *reversed(pairs)]


def errors_in(pairs: Sequence[Pair]) -> Errors:
    insertions, deletions = sum(ref is None for ref, _ in pairs), sum(hyp is None for _, hyp in pairs)
    return Errors(insertions, deletions, sum(ref != hyp for ref, hyp in pairs) - insertions - deletions)
