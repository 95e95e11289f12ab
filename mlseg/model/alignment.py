"""An alignment is an int32 matrix with a row for each segment. Archives hold it flattened."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlseg.corpus.corpus import Item
from mlseg.formats.archive import read_entries
from mlseg.language.lexicon import SILENCE
from mlseg.model.tree import WORD_FINAL, WORD_INITIAL, Tree, tied_state
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array, bare_kernel

# UNIT is a position in a phone, and STATE its tied state. JUMP is how many units on the next segment is: 0 repeats.
# WORD is the pronunciation, on a word's last segment (0 for silence), and -1 elsewhere.
UNIT, STATE, FRAMES, JUMP, WORD = range(5)
COLUMNS = 5


class Phones(NamedTuple):
    """An alignment's phones, in order."""

    phone: Array
    frames: Array
    word: Array  # as in WORD, on a word's last phone
    of_row: Array  # which of these each segment belongs to


def frame_states(alignment: Array) -> Array:
    return alignment[:, STATE].repeat(alignment[:, FRAMES])


def phones_of(alignment: Array, tree: Tree) -> Phones:
    phone = tree.phone_of_unit[alignment[:, UNIT]]
    is_last = alignment[:, UNIT] + alignment[:, JUMP] >= tree.first_unit[phone + 1]
    frames = np.diff(alignment[:, FRAMES].cumsum()[is_last], prepend=0)
    return Phones(phone[is_last], frames, alignment[is_last, WORD], is_last.cumsum() - is_last)


def contexts_of(alignment: Array, tree: Tree) -> Array:
    """Each segment's unit, left phone, right phone and place in the word."""
    phones = phones_of(alignment, tree)
    padded = np.concatenate([[SILENCE], phones.phone, [SILENCE]])
    ends = np.concatenate([[True], phones.word >= 0])
    place = WORD_INITIAL * ends[:-1] + WORD_FINAL * ends[1:]
    around = np.stack([padded[:-2], padded[2:], place], axis=1)[phones.of_row]
    return np.column_stack([alignment[:, UNIT], around]).astype(np.int32)


@bare_kernel
def _tie(tree: Tree, contexts: Array, rows: Array) -> None:
    for i in range(len(rows)):
        rows[i, STATE] = tied_state(tree, contexts[i, 0], contexts[i, 1], contexts[i, 2], contexts[i, 3])


def _split(rows: Array, pieces: Array) -> tuple[Array, Array]:
    """Each row as `pieces` rows of nearly equal length; and the position of each among them."""
    origin = np.repeat(np.arange(len(rows)), pieces)
    position = np.arange(len(origin)) - (pieces.cumsum() - pieces)[origin]
    split, frames, count = rows[origin], rows[origin, FRAMES].astype(np.int64), pieces[origin]
    split[:, FRAMES] = (frames * (position + 1) + count // 2) // count - (frames * position + count // 2) // count
    inner = position < count - 1
    split[inner, JUMP], split[inner, WORD] = 0, -1
    return split, position


def spread_phones(phone: Array, frames: Array, word: Array, tree: Tree) -> Array:
    """An alignment that shares each phone's frames evenly among its states. Pass it to `conform` before use."""
    rows = np.zeros((len(phone), COLUMNS), np.int32)
    rows[:, UNIT], rows[:, FRAMES], rows[:, WORD] = tree.first_unit[phone], frames, word
    rows, position = _split(rows, np.diff(tree.first_unit)[phone])
    rows[:, UNIT] += position
    rows[:, JUMP] = 1
    return rows


def conform(alignment: Array, tree: Tree, max_duration: int) -> Array:
    """Fit an alignment to another tree and another longest segment, keeping the time spent in each unit."""
    leaves = alignment[:, JUMP] > 0
    runs = alignment[leaves]
    runs[:, FRAMES] = np.diff(alignment[:, FRAMES].cumsum()[leaves], prepend=0)
    _tie(tree, contexts_of(runs, tree), runs)
    return _split(runs, np.maximum(-(-runs[:, FRAMES] // max_duration), 1))[0]


def read_alignments(items: Sequence[Item]) -> list[Array]:
    """The utterances' stored alignments, which must cover their frames."""
    if lacking := [item.id for item in items if item.alignment is None]:
        raise MlsegError(f"{lacking[0]}: has no alignment")
    entries = [item.alignment for item in items if item.alignment]
    alignments = read_entries(entries)
    for item, entry, flat in zip(items, entries, alignments, strict=True):
        if flat.dtype != np.int32 or len(flat) % COLUMNS or flat[FRAMES::COLUMNS].sum() != item.frames:
            raise MlsegError(f"{entry.path}: the alignment of {item.id} is damaged, or is for other features")
    return [flat.reshape(-1, COLUMNS) for flat in alignments]


def read_alignment(item: Item) -> Array:
    return read_alignments([item])[0]
