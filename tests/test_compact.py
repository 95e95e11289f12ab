"""Compact model files, and graphs of pruned n-grams."""

import numpy as np
import pytest
from test_mishaps import edited, put
from test_ngram import lexicon_of, zipf_sentences

from mlseg import MlsegError, stages
from mlseg.graph.acceptor import EMPTY_HISTORY, EPSILON, Backoff, from_ngrams
from mlseg.graph.pruning import pruned_ngrams
from mlseg.language.ngram import estimate_ngrams
from mlseg.lattice.folder import read_lattices
from mlseg.lattice.lattice import LM, WORD, arc_scores, best_paths
from mlseg.model.model import read_model, write_model


@pytest.fixture(scope="module")
def compact(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("compact") / "model.npz"
    write_model(path, read_model(trained / "model"), compact=True)
    return path


def test_a_compact_model_has_no_doubles_and_nearly_the_same_parameters(trained, compact):
    assert not any(array.dtype == np.float64 for array in np.load(compact).values())
    assert compact.stat().st_size < 0.3 * (trained / "model/model.npz").stat().st_size
    whole, small = (read_model(path).parameters.to_arrays() for path in (trained / "model", compact))
    for name, array in whole.items():
        assert small[name].dtype == array.dtype
        np.testing.assert_allclose(small[name], array, atol=2e-3 * np.abs(array).max())


def test_a_compact_model_recognises_the_same_words_and_serves_other_stages(run, trained, compact, tmp_path):
    run("decode", trained / "test", compact, trained / "graph", tmp_path / "decode")
    assert (tmp_path / "decode/hyp.txt").read_text() == (trained / "decode/hyp.txt").read_text()
    run("train", trained / "test", compact, tmp_path / "trained", "--iterations", 3, "--adapt")
    run("mmi", trained / "test", compact, trained / "graph", tmp_path / "mmi", "--iterations", 1)
    run("adapt", trained / "test", compact, tmp_path / "adapted")
    run("infer", trained / "test", compact, tmp_path / "inferred", "--no-csv")
    assert stages.info(tmp_path / "mmi")["parameters"] == stages.info(trained / "model")["parameters"]


@pytest.mark.parametrize(
    "edit",
    [
        put("parameters.noise", (0, 0), 0),
        put("parameters.noise", (3, 1), np.inf),
        lambda arrays, _: arrays.update({"parameters.noise": arrays["parameters.noise"][:, 1:]}),
        lambda arrays, _: arrays.update({"parameters.noise": arrays["parameters.noise"][1:]}),
    ],
)
def test_an_inconsistent_compact_model_is_refused(compact, tmp_path, edit):
    with pytest.raises(MlsegError, match=r"model\.npz: damaged"):
        read_model(edited(compact, tmp_path / "model.npz", edit))


def log_likelihood(ngrams, sentences):
    scorer, total = Backoff(ngrams), 0.0
    for sentence in sentences:
        state = 0
        for word in sentence:
            score, state = scorer.advance(state, word)
            total += score
    return total


@pytest.mark.parametrize("order", [2, 3, 4])
def test_pruning_keeps_the_unigrams_a_distribution_and_the_ngrams_that_matter(order):
    lexicon, rng = lexicon_of(30), np.random.default_rng(order)
    sentences = zipf_sentences(300, 30) + [[9, 20, 13, 17]] * 30
    words = np.arange(2, len(lexicon.words))
    whole = from_ngrams(estimate_ngrams(sentences, lexicon, order), np.append([-1, -1], words))
    assert whole is pruned_ngrams(whole, 10**6)
    fits = []
    for most in (5, 50, 300):
        pruned = pruned_ngrams(whole, most)
        assert 0.8 * most - 3 <= np.count_nonzero((pruned.source > EMPTY_HISTORY) & (pruned.word != EPSILON)) <= most
        scorer = Backoff(pruned)
        for state in rng.integers(1, len(pruned.final), 10).tolist():
            total = np.exp([scorer.advance(state, word)[0] for word in words.tolist()]).sum()
            assert total + np.exp(scorer.finish(state)) == pytest.approx(1, abs=0.15)  # ends are not rescaled
        fits.append(log_likelihood(pruned, sentences))
    assert log_likelihood(pruned, [[9, 20, 13, 17]]) > log_likelihood(whole, [[9, 20, 13, 17]]) - 1
    assert fits == sorted(fits) and fits[-1] < log_likelihood(whole, sentences)


def test_a_pruned_graph_is_smaller_and_its_lattices_have_the_whole_ngrams_scores(run, trained, tmp_path):
    run("graph", trained / "model", tmp_path / "graph", "--lm", trained / "lm.arpa", "--max-ngrams", 5)
    assert stages.info(tmp_path / "graph")["arcs"] < 0.7 * stages.info(trained / "graph")["arcs"]
    run("decode", trained / "test", trained / "model", tmp_path / "graph", tmp_path / "decode")

    def best(folder):
        lattices = read_lattices(folder)
        for _, arcs in lattices:
            path = next(best_paths(arcs, arc_scores(arcs, lattices.weights)))[0]
            yield arcs[path, WORD][arcs[path, WORD] > 0].tolist(), pytest.approx(arcs[path, LM].sum(), abs=1e-3)

    assert list(best(tmp_path / "decode")) == [(words, score.expected) for words, score in best(trained / "decode")]
