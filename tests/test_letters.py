"""The recurrent letter model, and the lattices that it rescores."""

from itertools import pairwise

import numpy as np
import pytest
from test_mbr import WEIGHTS, lattice_of, sentences

from mlseg.graph.letter_model import SPACE, LetterModel, train_letter_model
from mlseg.language.lexicon import Lexicon
from mlseg.lattice import letters
from mlseg.lattice.folder import _is_sound
from mlseg.lattice.letters import SHARE, Spelling, with_letter_scores
from mlseg.lattice.mbr import mbr_decode
from mlseg.model.pronunciations import make_pronunciations
from mlseg.nn.recurrent import PADDING, RecurrentNetwork
from mlseg.nn.trainer import Dropout

SPELLINGS = {0: Spelling([0], 0), 2: Spelling([2], 0), 3: Spelling([2, 3], 0), 4: Spelling([3, 3, 2], 1.5)}


def log_probability(network, symbols):
    states, total = network.empty_states(1), 0.0
    for symbol, following in pairwise(symbols):
        states, scores = network.step(np.array([symbol]), states)
        total += float(scores[0, following])
    return total


def sentence_score(model, spellings):
    symbols = [symbol for phones in spellings for symbol in (*phones, SPACE)]
    return log_probability(model.network, [model.stop, *symbols, model.stop])


def random_case(seed):
    rng, network = np.random.default_rng(seed), RecurrentNetwork.random((5, 3, 4), seed)
    network.parameters *= 3
    arcs = [
        (node, min(node + step, 5), word, rng.uniform(0.1, 1))
        for node in range(5)
        for step, word in zip((1, 1, 2), rng.choice(list(SPELLINGS), 3, replace=False), strict=True)
    ]
    return lattice_of(arcs), network


def best_scores(lattice):
    return {tuple(words): np.log(share) for words, share in sorted(sentences(lattice), key=lambda each: each[1])}


def test_the_gradient_is_that_of_the_stepwise_scores():
    network, texts = RecurrentNetwork.random((5, 3, 4)), ([4, 2, 3, 0, 4], [4, 1, 4])
    network.parameters *= 2
    value, gradient = network.gradient(np.array([texts[0], texts[1] + [PADDING] * 2]).T, Dropout(0, 0))

    def loss(change):
        moved = RecurrentNetwork(network.sizes).filled(network.parameters + change)
        return -sum(log_probability(moved, text) for text in texts) / 6

    assert value == pytest.approx(loss(0), abs=1e-5)
    for layer, slopes in enumerate(RecurrentNetwork(network.sizes).filled(gradient).weights):
        change = RecurrentNetwork(network.sizes)
        change.weights[layer][:] = 0.003 * np.random.default_rng(layer).standard_normal(slopes.shape)
        expected = (loss(change.parameters) - loss(-change.parameters)) / 2
        assert (slopes * change.weights[layer]).sum() == pytest.approx(expected, rel=0.02, abs=1e-6)


def test_it_learns_that_a_word_agrees_with_the_one_before(monkeypatch):
    monkeypatch.setattr("mlseg.graph.letter_model._WIDTH", 32)
    words = [prefix + stem for prefix in "ab" for stem in ("c", "dd", "ecd", "de", "eec")]
    lexicon = Lexicon.from_entries((word, tuple(word), 1.0) for word in words)
    pairs = [(one, two) for one in words for two in words if one[0] == two[0] and "bde" not in (one, two)]
    known = make_pronunciations(lexicon, np.zeros(2 * len(lexicon.pronunciations)))
    model = train_letter_model([lexicon.encode(pair) for pair in pairs] * 8, known, len(lexicon.phones))

    def score(text):
        return sentence_score(model, [[lexicon.phones.index(letter) for letter in word] for word in text.split()])

    assert score("bc bde") > score("ac bde") + 1 and score("ac ade") > score("bc ade") + 1


@pytest.mark.parametrize("seed", range(4))
def test_with_no_pruning_each_sentence_gets_its_exact_score(seed, monkeypatch):
    monkeypatch.setattr(letters, "_WORDS_APART", 9)
    monkeypatch.setattr(letters, "_MOST_ARCS", 10_000)
    lattice, network = random_case(seed)
    model = LetterModel(network, 4)
    expected = {
        words: (1 - SHARE) * old
        + SHARE * (sentence_score(model, [SPELLINGS[word].phones for word in words]) + 1.5 * words.count(4))
        for words, old in best_scores(lattice).items()
    }
    assert best_scores(with_letter_scores(lattice, model, SPELLINGS, 4, WEIGHTS, 1e3)) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("beam", [1e-9, 1, 5])
def test_a_pruned_lattice_is_whole(beam, monkeypatch):
    monkeypatch.setattr(letters, "_MOST_ARCS", 3)
    for seed in range(20):
        lattice, network = random_case(seed)
        result = with_letter_scores(lattice, LetterModel(network, 4), SPELLINGS, 4, WEIGHTS, beam)
        assert _is_sound(result, 5) and best_scores(result).keys() <= best_scores(lattice).keys()


def test_a_word_that_the_user_adds_keeps_its_probability():
    lattice, model = lattice_of([(0, 1, 4, 0.25)]), LetterModel(random_case(0)[1], 4)
    assert best_scores(with_letter_scores(lattice, model, SPELLINGS, 5, WEIGHTS, 5)) == best_scores(lattice)


def test_like_spellings_outvote_a_likelier_word_in_every_part_of_a_lattice():
    names = ["", "", "otema", "bakulu", "bakúlu", "bakulú"]
    shares = {2: 0.34, 3: 0.2, 4: 0.23, 5: 0.23}
    lattice = lattice_of([(node, node + 1, word, share) for node in range(9) for word, share in shares.items()])
    assert [each.word for each in mbr_decode(lattice, WEIGHTS, False, names.__getitem__)] == [2] * 9
    assert [each.word for each in mbr_decode(lattice, WEIGHTS, True, names.__getitem__)] == [3] * 9
