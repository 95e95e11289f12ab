"""Minimum Bayes risk (MBR) decoding and word confidences, by aligning a whole lattice with one sentence.

The recursion is that of Xu, Povey, Mangu and Zhu (2011). The sentence has an empty slot on each side of every word.
Each slot takes the word most often aligned with it, until none changes.

That would drop a new word whose probability is shared among many spellings. Where words are spelt out, the sentence is
instead the one of the best few with the fewest expected errors in letters and words.
"""

from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from mlseg.language.wer import edit_distance
from mlseg.lattice.lattice import (
    END,
    NETWORK,
    SOURCE,
    START,
    TARGET,
    WORD,
    arc_scores,
    best_paths,
    integers,
    posteriors,
    renumbered,
)
from mlseg.model.weights import Weights
from mlseg.runtime.jit import Array, bare_helper, bare_kernel, int64

_ROUNDS = 5  # the most times that the sentence is revised
_PART_ARCS = 1000  # a long lattice is decoded in parts of about this size
_UNLIKELY = 1e-40
_INSERTION = 1 + 1e-5  # so that a tie puts a word in an empty slot
_MATCHED, _INSERTED, _DELETED = 0.0, 1.0, 2.0
_FACTS = 4  # the numbers of an arc that are summed by posterior: 1, start, end and network score
_ERRORS, _MOVE = range(2)  # the rows of the edit distance's work space
_USUAL_FRAMES = 30  # a word of this length gets no change in confidence from its length
# These suited held-out utterances of a one-hour corpus: the sentences that vote and that may be chosen, the scale on
# their scores over the LM weight, and how many wrong letters a wrong word counts for.
_VOTERS, _CANDIDATES, _VOTE_SHARPNESS, _WORD_WORTH = 40, 15, 0.5, 2


class Word(NamedTuple):
    word: int
    start: int  # frames
    end: int
    confidence: float


class _Arcs(NamedTuple):
    source: Array
    target: Array
    word: Array  # numbered within the part; 0 is silence
    share: Array  # of the probability of reaching the target
    facts: Array  # (arcs, _FACTS)


class _Slots(NamedTuple):
    """The slots that hold a word. Times and network scores are averages over the arcs that voted for it."""

    word: Array
    posterior: Array
    start: Array
    end: Array
    network: Array


@bare_helper
def _follow(before: Array, word: int, slots: Array, work: Array) -> None:
    """One row of the edit distance: fill `work` with the errors at each slot, and the move that led to each."""
    insertion = _INSERTION * (word > 0)
    work[_ERRORS, 0], work[_MOVE, 0] = before[0] + insertion, _INSERTED
    for q in range(1, len(before)):
        errors, move = before[q - 1] + (word != slots[q - 1]), _MATCHED
        if before[q] + insertion < errors:
            errors, move = before[q] + insertion, _INSERTED
        if work[_ERRORS, q - 1] + (slots[q - 1] > 0) < errors:
            errors, move = work[_ERRORS, q - 1] + (slots[q - 1] > 0), _DELETED
        work[_ERRORS, q], work[_MOVE, q] = errors, move


@bare_kernel
def _vote(arcs: _Arcs, slots: Array, errors: Array, mass: Array, work: Array, votes: Array) -> None:
    """Add to `votes` (slots, words, _FACTS) the probability that each word fills each slot, times its facts."""
    for arc in range(len(arcs.word)):
        _follow(errors[arcs.source[arc]], int64(arcs.word[arc]), slots, work)
        for q in range(len(slots) + 1):
            errors[arcs.target[arc], q] += arcs.share[arc] * work[_ERRORS, q]
    for arc in range(len(arcs.word) - 1, -1, -1):
        source, word, carried = arcs.source[arc], int64(arcs.word[arc]), 0.0
        _follow(errors[source], word, slots, work)
        for q in range(len(slots), -1, -1):
            carried += arcs.share[arc] * mass[arcs.target[arc], q]
            if work[_MOVE, q] == _MATCHED:
                for column in range(_FACTS):
                    votes[q - 1, word, column] += carried * arcs.facts[arc, column]
            if work[_MOVE, q] != _DELETED:
                mass[source, q - (work[_MOVE, q] == _MATCHED)] += carried
                carried = 0.0


def _parts(source: Array, target: Array, size: int = _PART_ARCS) -> Iterator[tuple[int, int]]:
    """Runs of arcs between nodes that every path crosses, so that a long lattice costs no more than its pieces."""
    ends = np.flatnonzero(np.maximum.accumulate(target)[:-1] == np.minimum.accumulate(source[::-1])[-2::-1]) + 1
    ends = ends[np.unique(ends // size, return_index=True)[1][int(size > 1) :]]
    return pairwise([0, *ends.tolist(), len(source)])


def _agree(lattice: Array, probability: Array, sentence: Array, rounds: int) -> Array:
    """Revise `sentence` up to `rounds` times. Returns a row for each word, with the columns of `_Slots`."""
    source, target, word = integers(lattice, SOURCE, TARGET, WORD)
    nodes, (source, target) = np.unique(np.stack([source, target]), return_inverse=True)
    vocabulary = np.unique(np.append(word, 0))
    facts = np.column_stack([np.ones(len(word)), lattice[:, [START, END, NETWORK]]])
    share = probability / np.bincount(target, probability)[target]
    arcs = _Arcs(source, target, np.searchsorted(vocabulary, word), share, facts)
    chosen = np.searchsorted(vocabulary, sentence)
    for remaining in range(rounds, -1, -1):
        slots = np.zeros(2 * np.count_nonzero(chosen) + 1, np.int64)
        slots[1::2] = chosen[chosen > 0]
        errors, mass = np.zeros((2, len(nodes), len(slots) + 1))
        errors[0, 1:], mass[-1, -1] = (slots > 0).cumsum(), 1
        votes = np.zeros((len(slots), len(vocabulary), _FACTS))
        _vote(arcs, slots, errors, mass, np.empty((2, len(slots) + 1)), votes)
        votes[:, 0, 0] = 1 - votes[:, 1:, 0].sum(1)
        if not remaining or np.array_equal(chosen := votes[:, :, 0].argmax(1), slots):
            break
    found = votes[np.arange(len(slots)), slots][slots > 0]
    return np.column_stack([vocabulary[slots[slots > 0]], found[:, 0], found[:, 1:] / found[:, :1].clip(1e-300)])


def _safest_spelling(lattice: Array, scores: Array, written: Callable[[int], str]) -> list[int]:
    """The arcs of the likely sentence that is nearest to the others. `scores` are log-probabilities."""
    paths, totals = zip(*islice(best_paths(renumbered(lattice), scores), _VOTERS), strict=True)
    sentences = [[written(int(word)) for word in lattice[path, WORD] if word] for path in paths]
    errors = [
        [edit_distance(" ".join(own), " ".join(other)) + _WORD_WORTH * edit_distance(own, other) for other in sentences]
        for own in sentences[:_CANDIDATES]
    ]
    return list(paths[np.argmin(errors @ np.exp(np.array(totals) - totals[0]))])


def weigh_words(
    lattice: Array, weights: Weights, minimum_risk: bool = True, written: Callable[[int], str] | None = None
) -> tuple[Array, Array]:
    """Rows of word, start and end; and for each, the evidence that `confidence_line` weighs."""
    scores, (source, target, word) = arc_scores(lattice, weights), integers(lattice, SOURCE, TARGET, WORD)
    best = np.zeros(len(lattice), bool)
    if minimum_risk and written:
        votes, minimum_risk = scores * _VOTE_SHARPNESS / weights.lm, False
        for begin, end in _parts(source, target, 1):
            best[begin:end][_safest_spelling(lattice[begin:end], votes[begin:end], written)] = True
    else:
        best[next(best_paths(lattice, scores))[0]] = True
    probability = posteriors(lattice, scores * weights.sharpness / weights.lm)[0].clip(_UNLIKELY)
    rows = np.concatenate(
        [
            _agree(lattice[begin:end], probability[begin:end], word[begin:end][best[begin:end]], _ROUNDS * minimum_risk)
            for begin, end in _parts(source, target)
        ]
    )
    found = _Slots(*rows.T)
    if not minimum_risk:
        found.start[:], found.end[:] = lattice[best & (word > 0)][:, [START, END]].T
    steps = np.arange(len(rows))
    # Averaged times may overlap a little, so starts are made to rise, and each word ends by the next one's start.
    starts = np.maximum.accumulate(found.start.round() - steps) + steps
    ends = np.minimum(np.maximum(found.end.round(), starts + 1), np.append(starts[1:], np.inf)[: len(rows)])
    odds, frames = log_odds(found.posterior), ends - starts
    beside = 0.5 * (odds.take(steps - 1, mode="clip") + odds.take(steps + 1, mode="clip"))
    evidence = [odds, np.ones(len(rows)), beside, np.log(frames / _USUAL_FRAMES), found.network / frames]
    return np.column_stack([found.word, starts, ends]).astype(int), np.column_stack(evidence)


def log_odds(posterior: Array) -> Array:
    """The log-odds, softened at both ends, since a lattice is pruned and so cannot tell 0.999 from 1."""
    posterior = posterior.clip(0, 1)
    return np.log((posterior + 0.01) / (1.01 - posterior))


def confidence_line(weights: Weights) -> Array:
    """The coefficients of the logistic regression from a word's evidence to its confidence."""
    return np.array([weights.confidence_slope, weights.confidence_shift, *weights.confidence_cues])


def mbr_decode(
    lattice: Array, weights: Weights, minimum_risk: bool = True, written: Callable[[int], str] | None = None
) -> list[Word]:
    """The words with the fewest expected errors, or else those of the best path. With `written`, letters count too."""
    rows, evidence = weigh_words(lattice, weights, minimum_risk, written)
    # The logistic function, kept between 0.001 and 0.999.
    confidences = 0.5 + 0.5 * np.tanh(0.5 * evidence @ confidence_line(weights)).clip(-0.998, 0.998)
    return [Word(word, start, end, float(c)) for (word, start, end), c in zip(rows.tolist(), confidences, strict=True)]
