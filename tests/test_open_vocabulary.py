"""Words that the n-gram lacks: those of the lexicon, those that the user lists, and those that are spelt out."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from test_search import search, state_sequences, with_contexts
from toy import random_model, sample_segment

from mlseg import stages
from mlseg.formats.datadir import read_data, read_transcripts
from mlseg.graph import spelling_model
from mlseg.graph.acceptor import from_ngrams, from_words
from mlseg.graph.graph import read_graph, write_graph
from mlseg.graph.open_vocabulary import new_word_share, ngram_graph
from mlseg.language.ngram import estimate_ngrams
from mlseg.lattice.lattice import DURATION, LEXICAL, LM, TRAJECTORY, WORD, arc_scores, best_paths
from mlseg.search.collapse import word_lattice
from mlseg.search.searcher import Searcher

KNOWN, NEW = ["a", "ab", "ba", "aba", "abba", "bab", "baba"], "babba"


def spelt_model(words):
    entries = [(word, tuple(word), 1.0) for word in words]
    return with_contexts(random_model(4, components=2, spread=4.0, words=entries), 1)


def bigram(model):
    lexicon = model.lexicon
    sentences = [lexicon.encode(text.split()) for text in ("a ab", "ba aba a", "abba", "bab ab baba")]
    return from_ngrams(estimate_ngrams(sentences, lexicon, 2), np.array([-1, -1, *range(2, len(lexicon.words))]))


@pytest.fixture(autouse=True)
def small_lexicons_are_spelt(monkeypatch):
    monkeypatch.setattr(spelling_model, "_FEWEST_WORDS", 3)


def test_spellings_have_probabilities_that_sum_to_nearly_one():
    model = spelling_model.estimate_spelling(spelt_model(KNOWN).lexicon)
    total = sum(np.exp(-model.cost(word)) for size in range(1, 11) for word in itertools.product([2, 3], repeat=size))
    assert 0.95 < total <= 1
    assert model.cost([3, 2, 3, 2]) < model.cost([3, 3, 3, 3])


def test_the_share_of_new_words_counts_words_that_follow_only_one_other():
    # Nine bigrams end in a word. Two end in `a` and two in `ab`, and the other five each in a word of its own.
    assert new_word_share(bigram(spelt_model(KNOWN))) == pytest.approx(5 / 9)


@pytest.mark.parametrize("seed", range(4))
def test_a_spelt_word_has_the_acoustic_score_that_the_lexicon_would_give_it(seed, tmp_path):
    model, informed = spelt_model(KNOWN), spelt_model([*KNOWN, NEW])
    rng, said = np.random.default_rng(seed), list(state_sequences(informed, informed.lexicon.encode([NEW])))[seed][0]
    segments = [sample_segment(rng, model.parameters, state, 3)[0] for state in said]
    features = np.concatenate(segments, dtype=np.float32)
    write_graph(tmp_path / "graph.npz", ngram_graph(model, bigram(model), True), model)
    graph = read_graph(tmp_path, model)

    plan, trellis, forced = search(informed, from_words(informed.lexicon.encode([NEW])), features, lattice_beam=1)
    expected = word_lattice(plan, trellis, forced, features)[0]
    expected = expected[next(best_paths(expected, arc_scores(expected, plan.weights)))[0]]
    plan = replace(plan, model=model, limits=plan.limits._replace(lattice_beam=25.0))
    lattice, spelt = word_lattice(plan, Searcher(plan.tables, 5).search(graph, features, plan.limits), graph, features)

    names = [*graph.pronunciations.words, *spelt]
    paths = (lattice[path] for path, _ in best_paths(lattice, arc_scores(lattice, plan.weights)))
    found = next(arcs for arcs in paths if [names[int(word)] for word in arcs[:, WORD] if word] == [NEW])
    for column in (TRAJECTORY, DURATION):
        assert found[:, column].sum() == pytest.approx(expected[:, column].sum(), abs=0.01)
    unknown, after = graph.backoff.advance(0, 1)
    assert found[:, LM].sum() == pytest.approx(unknown + graph.backoff.finish(after), abs=1e-3)
    spelling = graph.spelling.cost([model.lexicon.phones.index(letter) for letter in NEW])
    assert found[:, LEXICAL].sum() == pytest.approx(
        -graph.pronunciations.label_costs[2 + seed % 2] - spelling, abs=1e-3
    )
    assert not set(spelt) & set(KNOWN)


@pytest.fixture(scope="module")
def without_seven(run, trained, tmp_path_factory):
    """A lexicon and a bigram that lack SEVEN, and a recording in which it is said."""
    root = tmp_path_factory.mktemp("without")
    for name, source in (("lexicon", trained / "audio/lexicon.txt"), ("text", trained / "train/text")):
        lines = source.read_text().splitlines(keepends=True)
        (root / name).write_text("".join(line for line in lines if "SEVEN" not in line))
    run("lang", root / "lang", "--lexicon", root / "lexicon")
    run("lm", root / "text", root / "lm.arpa", "--order", 2)
    return root, next(each for each in read_data(trained / "test") if "SEVEN" in each.words)


@pytest.mark.parametrize("is_open", [True, False])
def test_a_word_of_the_lexicon_is_recognised_though_the_ngram_lacks_it(run, trained, without_seven, tmp_path, is_open):
    root, said = without_seven
    stages.graph(trained / "model", tmp_path, lm=root / "lm.arpa", open_vocabulary=is_open)
    assert ("SEVEN" in run("transcribe", trained / "model", said.audio, "--graph", tmp_path).stdout) == is_open


def test_transcribe_adds_listed_words_and_gives_phones(run, trained, without_seven, tmp_path):
    root, said = without_seven
    stages.graph(trained / "model", tmp_path / "graph", lm=root / "lm.arpa", lang=root / "lang")
    command = "transcribe", trained / "model", said.audio, "--graph", tmp_path / "graph"
    assert "SEVEN" not in run(*command).stdout
    for line, heard in (("# names\nSeven\n", "Seven"), ("siete S EH1 V AH0 N\n", "siete")):
        (tmp_path / "words").write_text(line)
        words = run(*command, "--words", tmp_path / "words").stdout.split()
        assert words == [heard if word == "SEVEN" else word for word in said.words]
    assert "S EH V AH N" in run(*command, "--words", tmp_path / "words", "--phones").stdout
    for line, cause in (("siete S EH V Q N", "words:1: the model has no phone Q"), ("семь", "cannot tell how семь")):
        (tmp_path / "words").write_text(line, "utf-8")
        assert cause in run(*command, "--words", tmp_path / "words", fails=True).stderr


def test_more_sentences_are_added_once_and_held_out_ones_never(run, tmp_path):
    texts = {"train": "a one two\n", "held": "b three four\n", "more": "One, two.\nThree four!\nfive six\nfive six\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    run("sentences", tmp_path / "train", tmp_path / "out", "--more", tmp_path / "more", "--dev", tmp_path / "held")
    assert list(read_transcripts(tmp_path / "out").values()) == [("one", "two"), ("five", "six"), ("five", "six")]
