"""Phones that borrow a model's states, and MAP re-estimation."""

# ruff: noqa: RUF001

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from toy import random_model, sample_segment

from mlseg.language.any_language import any_vocabulary
from mlseg.language.lexicon import Lexicon
from mlseg.language.nearest import Inventory
from mlseg.language.phonetics import sounds_of
from mlseg.model.adaptation import Adaptation
from mlseg.model.alignment import FRAMES, STATE, conform, spread_phones
from mlseg.model.borrowing import borrow
from mlseg.model.model import read_model, write_model
from mlseg.model.ready import read_ready_model
from mlseg.model.ready_words import ready_for


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        (None, {"kʰ": "K", "ɓ": "B", "t͡s": "T S", "t͡ʃʼ": "CH", "ɳ": "N", "ɔ̃ː": "AO", "ʂ": "SH", "ᵐb": "B", "q": "K"}),
        ("p t k m n s l a i u", {"b": "p", "ŋ": "n", "ʃ": "s", "ɾ": "l", "e": "i", "ʊ": "u", "w": "u", "æ": "a"}),
    ],
)
def test_a_phone_is_like_its_neighbours_on_the_chart(known, expected):
    names = known.split() if known else read_ready_model().lexicon.phones
    found = map(Inventory(names).substitutes, sounds_of(list(expected), False))
    assert [" ".join(names[phone] for phone in phones) for phones in found] == list(expected.values())


@pytest.mark.parametrize(
    ("text", "labels", "sounds"),
    [
        ("Shangaa 12", "sh a ng aa", "ʃ a ŋ a"),
        ("yaja yaya", "y a j a", "j a dʒ a"),
        ("lyhyt", "l y h y t", "l y h y t"),
        ("keéma3", "k eé m a3", "k e m a"),
        ("ŋasha ʃaː", "ŋ a s h a", "ŋ a s h a"),
        ("щука", "щ у к а", "ʃ u k a"),
        ("नमस्ते", "न म स् ते", "na ma s te"),
        ("がき", "が", "ɡa"),
    ],
)
def test_spelling_keeps_its_own_labels_and_is_read_by_its_conventions(text, labels, sounds):
    lexicon, read, _ = any_vocabulary([text.split()])
    word = lexicon.divide(text.split())[0].number
    (phones,) = ([lexicon.phones[p] for p in entry.phones] for entry in lexicon.pronunciations if entry.word == word)
    assert " ".join(phones) == labels
    assert " ".join("".join(each.letter for each in read[phone].segments) for phone in phones) == sounds


def test_a_renamed_phone_has_the_donors_state_in_every_context():
    donor = read_ready_model()
    lexicon = Lexicon.from_entries([("word", ("AH0", "AH1", "K", "S", "IY2"), 1.0)])
    model = borrow(donor, lexicon, {})
    own = np.array([donor.lexicon.phones.index(name.rstrip("012")) for name in lexicon.phones])
    rng = np.random.default_rng(0)
    phones, ends = rng.integers(len(own), size=20_000), rng.integers(-1, 1, size=20_000)
    states = (
        conform(spread_phones(said, np.full(len(said), 3), ends, tree), tree, 1)[:, STATE]
        for said, tree in ((phones, model.tree), (own[phones], donor.tree))
    )
    pairs, new, old = set(zip(*states, strict=True)), model.parameters, donor.parameters
    assert len(pairs) == len(model.tree.unit_of_state)  # so none is borrowed that no context reaches
    for (state, lent), name in product(pairs, ("acoustic_means", "noise", "weights", "loading")):
        assert getattr(new, name)[new.state == state] == pytest.approx(getattr(old, name)[old.state == lent], abs=1e-9)


@pytest.mark.parametrize("phones", ["a k͡p ǃ t͡ɬʼ v̩ ʔ kʷ ˈiː˥", "p17 ☃ 中 %", "ah0 y r"])
def test_any_phones_give_a_model_that_passes_the_checks_on_a_stored_one(phones, tmp_path):
    given = Lexicon.from_entries([("word", tuple(phones.split()), 1.0), ("unsaid", ("z",), 1.0)])
    write_model(tmp_path / "model.npz", ready_for("any", [["word"]], given)[0])
    model = read_model(tmp_path)
    assert [name for name in model.lexicon.phones if name[0] != "<"] == sorted(phones.split())
    np.testing.assert_allclose(np.bincount(model.parameters.state, model.parameters.weights), 1)


def test_adaptation_moves_what_it_hears_as_far_as_the_frames_allow_and_nothing_else():
    model, rng = random_model(0, variability=0), np.random.default_rng(0)
    prior, heard = model.parameters, model.tree.phone_of_state[model.parameters.state] == 2
    moved = []
    for repeats in (3, 1000):
        alignment = conform(spread_phones(*np.tile([[2], [6], [0]], repeats), model.tree), model.tree, 3)
        features = np.concatenate([sample_segment(rng, prior, *row)[0] for row in alignment[:, [STATE, FRAMES]]])
        sums = Adaptation(prior, model.tree)
        sums.add(np.float32(features + 3), alignment, np.ones(len(features), bool))
        new = sums.estimate(prior)
        moved.append((new.offsets - prior.offsets)[heard, 0].mean())
        np.testing.assert_allclose(new.offsets[~heard], prior.offsets[~heard])
        np.testing.assert_allclose(new.noise[~heard], prior.noise[~heard])
    assert 0 < moved[0] < 2 and moved[1] == pytest.approx(3, abs=0.1)
    np.testing.assert_allclose(new.noise[heard], prior.noise[heard], atol=0.2 * prior.noise.max())

    # The result does not depend on the parameters from which the errors were measured.
    again = Adaptation(replace(prior, offsets=new.offsets), model.tree)
    again.add(np.float32(features + 3), alignment, np.ones(len(features), bool))
    for name in ("offsets", "noise"):
        np.testing.assert_allclose(getattr(again.estimate(prior), name), getattr(new, name), atol=1e-6)
