"""Minimum-risk decoding against enumeration of a lattice's paths."""

import itertools

import numpy as np
import pytest

from mlseg.language.wer import edit_distance
from mlseg.lattice.lattice import COLUMNS, LM, SOURCE, TARGET, WORD
from mlseg.lattice.mbr import mbr_decode
from mlseg.model.weights import Weights

WEIGHTS = Weights(lm=1.0, word_penalty=0.0, sharpness=1.0)


def softened(posterior):
    return (posterior + 0.01) / 1.02


def lattice_of(arcs):
    """From (source, target, word, probability); node n is at frame 10 n."""
    lattice = np.zeros((len(arcs), COLUMNS), np.float32)
    for row, (source, target, word, probability) in zip(lattice, arcs, strict=True):
        row[: WORD + 1], row[LM] = (source, target, 10 * source, 10 * target, word), np.log(probability)
    return lattice


def sentences(lattice, node=0):
    if node == lattice[:, TARGET].max():
        yield [], 1.0
    for arc in lattice[lattice[:, SOURCE] == node]:
        for words, probability in sentences(lattice, arc[TARGET]):
            yield [int(arc[WORD])] * bool(arc[WORD]) + words, probability * np.exp(arc[LM])


def test_the_answer_need_not_be_a_path():
    lattice = lattice_of(
        [(0, 1, 1, 0.4), (0, 2, 4, 0.3), (0, 3, 4, 0.3), (1, 4, 2, 1), (2, 4, 3, 1), (3, 4, 5, 1), (4, 5, 6, 1)]
    )
    assert [word.word for word in mbr_decode(lattice, WEIGHTS, False)] == [1, 2, 6]
    words = mbr_decode(lattice, WEIGHTS)
    assert [word.word for word in words] == [4, 2, 6]
    expected = softened(np.array([0.6, 0.4, 1]))
    np.testing.assert_allclose([word.confidence for word in words], expected, atol=1e-4)


def test_a_long_row_of_choices_gives_each_likeliest_word_with_its_probability():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(3), 1200)
    arcs = [(n, n + 1, k and 2 * n + k, p) for n, row in enumerate(shares) for k, p in enumerate(row) if k or n % 2]
    shares[::2, 0] = 0
    spoken = np.flatnonzero(shares.argmax(1))
    words = mbr_decode(lattice_of(arcs), WEIGHTS)
    assert [word.word for word in words] == (2 * spoken + shares.argmax(1)[spoken]).tolist()
    assert [word.start for word in words] == (10 * spoken).tolist()
    expected = softened((shares.max(1) / shares.sum(1))[spoken])
    np.testing.assert_allclose([word.confidence for word in words], expected, atol=1e-3)


def test_expected_errors_are_near_the_least_possible():
    risks = []
    for rng in map(np.random.default_rng, range(25)):
        spans = [(a, b) for b in range(1, 5) for a in range(max(0, b - 2), b) for _ in range(2)]
        lattice = lattice_of([(a, b, rng.integers(4), rng.uniform(0.1, 1) ** 2) for a, b in spans])
        paths = list(sentences(lattice))

        def risk(words, paths=paths):
            return sum(p * edit_distance(said, words) for said, p in paths) / sum(p for _, p in paths)

        answers = [mbr_decode(lattice, WEIGHTS, minimum_risk) for minimum_risk in (False, True)]
        assert all(a.start < a.end <= b.start for a, b in itertools.pairwise(answers[1]))
        least = min(risk(words) for size in range(4) for words in itertools.product((1, 2, 3), repeat=size))
        risks.append([*(risk([word.word for word in words]) for words in answers), least])
    best_path, consensus, least = np.mean(risks, 0)
    assert consensus < best_path - 0.05
    assert consensus == pytest.approx(least, rel=0.04)
