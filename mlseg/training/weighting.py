"""The weights between the terms of a path's score, chosen for the fewest expected word errors on held-out lattices."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from mlseg.language.wer import align_words
from mlseg.lattice.lattice import END, SOURCE, START, TARGET, WORD, arc_scores, integers, oracle_path, posteriors
from mlseg.lattice.mbr import confidence_line, weigh_words
from mlseg.model.weights import Weights
from mlseg.nn.optimisers import compass_search
from mlseg.runtime.jit import Array

# The first step in each weight: additive for the word penalty, and in the logarithm for the others.
_STEPS = {"lm": 0.25, "word_penalty": 1.0, "duration": 0.25}
_MINOR_STEP = 0.5  # in the weight of the lesser acoustic score; the greater one is the unit
_DOMINANT = 5.0  # how many times the weight of the segments a network must have to be the greater
_STEP_SIZES = 4  # how many step sizes the compass search goes through
_CAUTION = 0.5  # a move of n steps from the start must gain this x n^2 correct words
# The most steps from the start. With weights further off, a search would find bad paths that these lattices lack.
# A test result prompted this limit, which was then checked on held-out speakers.
_REACH = 2.5
_SHARPNESS = 1.5  # the scale on path scores, over the LM weight, in the posteriors that give expected errors
_CONFIDENCE_PRIOR = 2.0  # the precision of the prior that draws the confidences' coefficients to their defaults


def _accuracy(lattice: Array, reference: Sequence[int]) -> Array:
    """Each arc's share of the path's accuracy: 1 for a right word, 0 for a wrong one and -1 for an insertion."""
    start, end, word = integers(lattice, START, END, WORD)
    path = [arc for arc in oracle_path(lattice, reference) if word[arc]]
    accuracy = np.full(len(lattice), -1.0)
    for arc, right in zip(path, _rightness(reference, word[path].tolist()), strict=True):
        shared = (np.minimum(end, end[arc]) - np.maximum(start, start[arc])).clip(0) / (end[arc] - start[arc])
        accuracy = np.maximum(accuracy, shared * (1 + right * (word == word[arc])) - 1)
    return accuracy * (word > 0)


def _rightness(reference: Sequence[int], words: Sequence[int]) -> list[bool]:
    pairs = align_words([str(word) for word in reference], [str(word) for word in words])
    return [said == heard for said, heard in pairs if heard is not None]


def _chained(lattices: Sequence[Array]) -> Array:
    """One lattice that runs through them all."""
    offsets = np.cumsum([0, *(lattice[:, TARGET].max() for lattice in lattices[:-1])], dtype=float)
    chain = np.concatenate(lattices, dtype=float)
    chain[:, [SOURCE, TARGET]] += np.repeat(offsets, [len(lattice) for lattice in lattices])[:, None]
    return chain


def _posteriors_and_entropy(lattice: Array, scores: Array) -> tuple[Array, float]:
    """The arcs' probabilities; and the entropy of the paths, plus one so that it can divide."""
    probability, total = posteriors(lattice, scores)
    return probability, 1 + max(0.0, total - probability @ scores)


def _calibrate(weights: Weights, lattices: Sequence[Array], references: Sequence[Sequence[int]]) -> Weights:
    """Logistic regression of whether a word is right on its evidence, drawn towards the posterior alone."""
    words, evidence = zip(*(weigh_words(lattice, weights) for lattice in lattices), strict=True)
    right = np.array([ok for said, rows in zip(references, words, strict=True) for ok in _rightness(said, rows[:, 0])])
    inputs, plain = np.concatenate(evidence), confidence_line(Weights())
    line = np.zeros(len(plain))
    for _ in range(20):  # Newton's method
        predicted = 0.5 + 0.5 * np.tanh(0.5 * inputs @ line)
        gradient = inputs.T @ (right - predicted) - _CONFIDENCE_PRIOR * (line - plain)
        curvature = inputs.T * predicted * (1 - predicted) @ inputs + _CONFIDENCE_PRIOR * np.eye(len(line))
        line += np.linalg.solve(curvature, gradient)
    slope, shift, *cues = line.round(3).tolist()
    return replace(weights, confidence_slope=max(slope, 0.05), confidence_shift=shift, confidence_cues=tuple(cues))


def choose_weights(start: Weights, lattices: Sequence[Array], references: Sequence[Sequence[int]]) -> Weights:
    chain = _chained(lattices)
    accuracy = np.concatenate([_accuracy(*pair) for pair in zip(lattices, references, strict=True)])

    first_entropy = _posteriors_and_entropy(chain, arc_scores(chain, start) * _SHARPNESS / start.lm)[1]

    steps = _STEPS | {"trajectory" if start.network > _DOMINANT * start.trajectory else "network": _MINOR_STEP}

    def moved(point: Array) -> Weights:
        moves = {name: float(step * distance) for (name, step), distance in zip(steps.items(), point, strict=True)}
        values = {name: getattr(start, name) * np.exp(move) for name, move in moves.items()}
        values["word_penalty"] = start.word_penalty + moves["word_penalty"]
        return replace(start, **{name: round(float(value), 3) for name, value in values.items()})

    def gain(point: Array) -> float:
        weights = moved(point)
        scores = arc_scores(chain, weights) * _SHARPNESS / weights.lm
        for _ in range(3):  # hold the entropy still, or weights would gain just by making the scores larger
            probability, entropy = _posteriors_and_entropy(chain, scores)
            scores *= entropy / first_entropy
        return float(probability @ accuracy - _CAUTION * point @ point)

    best = compass_search(gain, np.zeros(len(steps)), np.ones(len(steps)), (-_REACH, _REACH), _STEP_SIZES)
    return _calibrate(moved(best), lattices, references)
