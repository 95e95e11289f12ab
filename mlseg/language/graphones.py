"""Pronunciations divided among their letters. A letter with the phones that it stands for is a graphone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Symbols = tuple[int, ...]
Graphone = tuple[int, Symbols]

_ITERATIONS = 6
_MOST_PHONES = 6  # for one letter, as in a Chinese syllable or a Japanese kanji
_ENTRIES_COVERED = 0.98  # the rest are mostly abbreviations, with more phones than their letters can bear
_TIE_BREAK = 1e-6  # gives the sound of a doubled letter to the same one of the two in every word


class _Batch(NamedTuple):
    """Entries with one number of letters, and about the same number of phones."""

    entries: list[int]
    lengths: NDArray[Any]  # (entries,) phones
    choices: NDArray[Any]  # (letters, sizes, phones + 1, entries): each letter with `size` phones from each place


def _runs(phones: NDArray[Any], most: int, base: int) -> NDArray[Any]:
    """(sizes, phones + 1, entries): a number for each run of phones, which are counted from 1."""
    padded = np.pad(phones, ((0, most + 1), (0, 0)))
    runs = np.zeros((most + 1, len(phones) + 1, phones.shape[1]), np.int64)
    for size in range(1, most + 1):
        runs[size] = runs[size - 1] * base + padded[size - 1 : size + len(phones)]
    return runs


def _batches(entries: Sequence[tuple[Symbols, Symbols]], most: int) -> tuple[list[_Batch], NDArray[Any]]:
    """The entries that can be aligned, and the letter of each graphone that they might hold."""
    groups = defaultdict(list)
    for number, (letters, phones) in enumerate(entries):
        if len(phones) <= most * len(letters):
            groups[len(letters), len(phones) | 1].append(number)
    base = 2 + max(max(phones) for _, phones in entries)
    alphabet = 1 + max(max(letters) for letters, _ in entries)
    batches, codes = [], []
    for (_, width), numbers in groups.items():
        spelt = np.array([entries[number][0] for number in numbers]).T
        spoken = [entries[number][1] for number in numbers]
        runs = _runs(1 + np.array([(*phones, -1)[:width] for phones in spoken]).T, most, base)
        distinct, choices = np.unique(runs * alphabet + spelt[:, None, None], return_inverse=True)
        codes.append(distinct)
        batches.append(
            _Batch(numbers, np.array(list(map(len, spoken))), choices.astype(np.int32).reshape(-1, *runs.shape))
        )
    known = np.unique(np.concatenate(codes))
    for batch, distinct in zip(batches, codes, strict=True):
        batch.choices[:] = np.searchsorted(known, distinct)[batch.choices]
    return batches, known % alphabet


def _arrivals(before: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    """(sizes, phones + 1, entries): the weight of reaching each place with one more letter, of each size."""
    arrivals = np.zeros(weights.shape)
    for size in range(min(len(weights), len(before))):
        arrivals[size, size:] = (before * weights[size])[: len(before) - size]
    return arrivals


def _posteriors(batch: _Batch, weights: NDArray[Any]) -> NDArray[Any]:
    """The probability of each of the batch's choices, by the forward-backward algorithm."""
    letters, sizes, places, count = weights.shape
    forward = np.zeros((letters + 1, places, count))
    forward[0, 0] = 1
    for letter in range(letters):
        forward[letter + 1] = _arrivals(forward[letter], weights[letter]).sum(0)
    backward, ends = np.zeros((places + sizes, count)), (batch.lengths, np.arange(count))
    backward[ends] = 1 / forward[-1][ends].clip(min=1e-300)
    for letter in reversed(range(letters)):
        for size in range(sizes):
            weights[letter, size] *= backward[size : size + places]
        backward[:places] = weights[letter].sum(0)
    return weights * forward[:-1, None]


def _best_cuts(batch: _Batch, weights: NDArray[Any]) -> NDArray[Any]:
    """(entries, letters + 1): where each letter's phones begin, by the Viterbi algorithm."""
    best, sizes = np.zeros(weights.shape[2:]), []
    best[0] = 1
    for letter, own in enumerate(weights):
        arrivals = _arrivals(best, own * (1 - _TIE_BREAK * letter * np.arange(len(own)))[:, None, None])
        best = arrivals.max(0)
        sizes.append(arrivals.argmax(0))
    cuts = [batch.lengths]
    for chosen in reversed(sizes):
        cuts.append(cuts[-1] - chosen[cuts[-1], np.arange(len(batch.entries))])
    return np.array(cuts[::-1]).T


def align_letters(entries: Sequence[tuple[Symbols, Symbols]]) -> Iterator[tuple[int, list[Graphone]]]:
    """The index and graphones of each (letters, phones) that can be divided, with P(phones | letter) learnt by EM."""
    ratios = np.array([len(phones) / len(letters) for letters, phones in entries])
    most = int(np.clip(np.ceil(np.quantile(ratios, _ENTRIES_COVERED)), 2, _MOST_PHONES))
    batches, letter_of = _batches(entries, most)
    # A letter is first taken to have about the usual number of phones.
    prior = np.exp(-2 * np.abs(np.arange(most + 1) - np.median(ratios).round().clip(min=1)))[:, None, None]
    probabilities = np.ones(len(letter_of))
    for _ in range(_ITERATIONS if batches else 0):
        counts = np.full(len(letter_of), 1e-6)
        for batch in batches:
            posteriors = _posteriors(batch, probabilities[batch.choices] * prior)
            counts += np.bincount(batch.choices.ravel(), posteriors.ravel(), len(counts))
        probabilities, prior = counts / np.bincount(letter_of, counts)[letter_of], prior**0.5
    for batch in batches:
        for number, cuts in zip(batch.entries, _best_cuts(batch, probabilities[batch.choices]).tolist(), strict=True):
            letters, phones = entries[number]
            yield number, [(letter, phones[cuts[at] : cuts[at + 1]]) for at, letter in enumerate(letters)]
