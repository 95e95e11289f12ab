"""A transcript as a row of tied states, for matching it roughly with its sound."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlseg.language.lexicon import NOISE, SILENCE
from mlseg.model.model import Model
from mlseg.model.tree import WORD_FINAL, WORD_INITIAL, Tree, tied_state
from mlseg.runtime.jit import Array, bare_kernel

VARIANTS = 3  # pronunciations of a word


class Script(NamedTuple):
    """A transcript as tied states."""

    states: Array  # (cells, variants): a cell scores as the best of its states; -1 in a word with no pronunciation
    first: Array  # (words + 1,) where each word's states begin
    breaks: Array  # (words + 1,) whether a phrase begins here

    @property
    def words(self) -> int:
        return len(self.first) - 1

    def part(self, begin: int, end: int) -> Script:
        first = self.first[begin : end + 1]
        return Script(self.states[first[0] : first[-1]], first - first[0], self.breaks[begin : end + 1])


def _ranges(starts: Array, lengths: Array) -> Array:
    """The numbers from each start, end to end."""
    return np.arange(lengths.sum()) + (starts + lengths - lengths.cumsum()).repeat(lengths)


@bare_kernel
def _spell(tree: Tree, first_phone: Array, phones: Array, entries: Array, states: Array, first: Array) -> None:
    """Fill `states` with those of these pronunciations, said with no pause, and `first` with where each one's begin."""
    count, left = 0, SILENCE
    for word in range(len(entries)):
        begin, last = first_phone[entries[word]], first_phone[entries[word] + 1] - 1
        following = phones[first_phone[entries[word + 1]]] if word + 1 < len(entries) else SILENCE
        for at in range(begin, last + 1):
            phone, right = phones[at], phones[at + 1] if at < last else following
            place = WORD_INITIAL * (at == begin) + WORD_FINAL * (at == last)
            for unit in range(tree.first_unit[phone], tree.first_unit[phone + 1]):
                states[count] = -1 if phone == NOISE else tied_state(tree, unit, left, right, place)
                count += 1
            left = phone
        first[word + 1] = count


def _spelt(model: Model, entries: Array) -> tuple[Array, Array]:
    known, tree = model.pronunciations, model.tree
    most = (known.first_phone[entries + 1] - known.first_phone[entries]).sum() * np.diff(tree.first_unit).max()
    states, first = np.empty(most, np.int64), np.zeros(len(entries) + 1, np.int64)
    _spell(tree, known.first_phone, known.phones, entries, states, first)
    return states[: first[-1]], first


def make_script(model: Model, words: Sequence[int], breaks: Array) -> Script:
    """A word has as many cells as its likeliest pronunciation has states. Its others are stretched to fit those."""
    known = model.pronunciations
    begin, end = np.searchsorted(known.word, np.array([words, np.add(words, 1)], known.word.dtype))
    entries = _ranges(begin, counts := end - begin)
    costs = known.label_costs.reshape(-1, 2)[entries].min(1)
    ranked, best = entries[np.lexsort((costs, np.arange(len(words)).repeat(counts)))], counts.cumsum() - counts
    states, first = _spelt(model, ranked[best])
    word = np.arange(len(words)).repeat(np.diff(first))
    share = (np.arange(len(word)) - first[word] + 0.5) / np.diff(first)[word]
    variants = np.repeat(states[:, None], VARIANTS, axis=1)
    for rank in range(1, min(VARIANTS, counts.max())):
        others, starts = _spelt(model, ranked[best + np.minimum(rank, counts - 1)])
        own = counts[word] > rank
        variants[own, rank] = others[starts[word] + (share * np.diff(starts)[word]).astype(int)][own]
    return Script(variants, first, breaks)
