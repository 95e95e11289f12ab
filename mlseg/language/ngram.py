"""N-gram estimation by interpolated modified Kneser-Ney (Chen and Goodman, 1998)."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlseg.formats.arpa import END, LOG_ZERO, START, NgramModel, Ngrams
from mlseg.language.lexicon import NOISE, Lexicon

Integers = NDArray[np.int64]

START_ID, END_ID = 0, 1  # these take the places of the lexicon's <eps> and <unk>
_SMALL_TEXT_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


class _Counts(NamedTuple):
    """The distinct n-grams of one order, with the rows of their first and last n - 1 words in the order below."""

    ids: Integers
    counts: Integers
    prefixes: Integers
    suffixes: Integers


def _count(stream: Integers, size: int, order: int) -> list[_Counts]:
    """Counts for each order that occurs in `stream`, whose words are below `size`."""
    root = np.zeros(size, np.int64)
    levels = [_Counts(np.arange(size)[:, None], np.bincount(stream, minlength=size), root, root)]
    rows = stream  # the n-gram that ends at each position, or -1 if the sentence has not that many words yet
    for _ in range(1, order):
        ends = 1 + np.flatnonzero((rows[:-1] >= 0) & (stream[1:] != START_ID))
        if len(ends) == 0:
            break
        keys, first, inverse, counts = np.unique(rows[ends - 1] * size + stream[ends], True, True, True)
        prefixes, words = np.divmod(keys, size)
        levels.append(_Counts(np.column_stack([levels[-1].ids[prefixes], words]), counts, prefixes, rows[ends[first]]))
        rows = np.full(len(stream), -1)
        rows[ends] = inverse
    return levels


def _discounts(counts: Integers) -> NDArray[np.float64]:
    """What is taken from counts of 0, 1, 2 and more. A small text gives no sound estimate, and gets fixed ones."""
    seen = np.bincount(counts.clip(max=5), minlength=6)[1:5]
    if seen.all():
        k = np.arange(1, 4)
        discounts = k - (k + 1) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:-1]
        if (discounts > 0.1).all():
            return np.concatenate([[0], discounts])
    return _SMALL_TEXT_DISCOUNTS


class Level(NamedTuple):
    """The n-grams of one order, sorted. `prefixes` and `suffixes` are rows of the order below."""

    ids: Integers
    prefixes: Integers
    suffixes: Integers
    log_probs: NDArray[np.float64]
    backoffs: NDArray[np.float64]


def kneser_ney(stream: Integers, size: int, order: int, discount_scale: float = 1.0) -> list[Level]:
    """Each order's estimates from a stream of sentences, in which 0 starts one, 1 ends one and `size` is unknown."""
    levels = _count(stream, size + 1, order)
    lower = np.array([1 / (size - 1)])
    log_probs, backoffs = [], []
    for n, (ids, counts, prefixes, suffixes) in enumerate(levels):
        if n + 1 < len(levels):  # below the top order, what counts is how many different words came before
            preceded = np.bincount(levels[n + 1].suffixes, minlength=len(ids))
            counts = np.where(ids[:, 0] == START_ID, counts, preceded)
        counts = counts * ((ids != size).all(axis=1) & (ids[:, -1] != START_ID))
        taken = np.minimum(discount_scale * _discounts(counts), range(4))[counts.clip(max=3)]
        totals = np.bincount(prefixes, counts, len(lower))
        spare = np.where(totals > 0, np.bincount(prefixes, taken, len(lower)) / totals.clip(min=1), 1)
        lower = (counts - taken) / totals.clip(min=1)[prefixes] + spare[prefixes] * lower[suffixes]
        log_probs.append(np.log(lower))
        backoffs.append(np.log(spare))
    log_probs[0][START_ID] = LOG_ZERO
    estimates = zip(levels, log_probs, [*backoffs[1:], np.zeros(len(lower))], strict=True)
    return [Level(level.ids, level.prefixes, level.suffixes, *values) for level, *values in estimates]


def estimate_ngrams(sentences: Iterable[Sequence[int]], lexicon: Lexicon, order: int) -> NgramModel:
    """A model of sentences from `lexicon.encode`, in which every word of the lexicon has some probability.

    An unknown word is never predicted and is no part of any history, but it does keep its neighbours apart.
    """
    words = [START, END, *lexicon.words[2:]]
    unknown = len(words)
    stream = [
        word for sentence in sentences for word in (START_ID, *[unknown if w == NOISE else w for w in sentence], END_ID)
    ]
    orders = []
    for level in kneser_ney(np.array(stream, np.int64), unknown, order):
        if (kept := (level.ids != unknown).all(axis=1)).any():
            values = (each[kept].astype(np.float32) for each in (level.log_probs, level.backoffs))
            orders.append(Ngrams(level.ids[kept].astype(np.int32), *values))
    return NgramModel(words, orders)
