import csv
import shutil

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from mlseg import stages
from mlseg.formats.datadir import read_transcripts
from mlseg.rescoring.emission import Emission, Segmented
from mlseg.rescoring.nbest import Hypothesis, choose_weight, totals
from mlseg.rescoring.targets import TargetModel, fit_target_model

PHONES, HIDDEN, DIMENSION = 4, 2, 3


def random_model(rng, noisy, inertia=3.0):
    roots = rng.normal(size=(PHONES, DIMENSION, DIMENSION))
    whitener = np.linalg.cholesky(roots @ roots.mT + 4 * np.eye(DIMENSION))
    matrix = rng.normal(size=(HIDDEN + 1, DIMENSION)) + 0.3 * rng.normal(size=(PHONES, HIDDEN + 1, DIMENSION))
    return TargetModel(2 * rng.normal(size=(PHONES, HIDDEN)), inertia, noisy, Emission(matrix, whitener))


def dense(model, labels):
    """The mean and covariance of all the cepstra; the covariance of the trajectory; and the map between them."""
    differences = np.diff(np.eye(len(labels)), axis=0)
    smoother = np.linalg.inv(np.eye(len(labels)) + model.inertia * differences.T @ differences)
    matrix, whitener = model.emission.matrix[labels], model.emission.whitener[labels]
    loading, prior = block_diag(*matrix[:, :-1].mT), model.noisy * np.kron(smoother, np.eye(HIDDEN))
    mean = loading @ (smoother @ model.targets[labels]).ravel() + matrix[:, -1].ravel()
    return mean, loading @ prior @ loading.T + block_diag(*np.linalg.inv(whitener @ whitener.mT)), prior, loading


def sample(model, rng, count, edges=False):
    phones, frames = rng.integers(PHONES, size=count), rng.integers(1, 9, count)
    if edges:  # as silence is in speech
        phones[[0, -1]], frames[[0, -1]] = 0, 12
    mean, covariance, _, _ = dense(model, phones.repeat(frames))
    return Segmented(
        rng.multivariate_normal(mean, covariance, method="cholesky").reshape(-1, DIMENSION), phones, frames
    )


@pytest.mark.parametrize("noisy", [False, True])
def test_a_target_models_score_is_the_dense_gaussians(noisy):
    rng = np.random.default_rng(0)
    for count in [1] * 12 + [2, 5, 9]:
        model = random_model(rng, noisy)
        speech = sample(model, rng, count)
        expected = multivariate_normal(*dense(model, speech.labels)[:2]).logpdf(speech.cepstra.ravel())
        assert model.score(speech) == pytest.approx(expected)


def test_process_noise_is_drawn_from_its_posterior():
    rng = np.random.default_rng(1)
    model = random_model(rng, True)
    speech = sample(model, rng, 2)
    mean, covariance, prior, loading = dense(model, speech.labels)
    gain = prior @ loading.T @ np.linalg.inv(covariance)
    draws = np.array([model.draw_departures(speech, rng).ravel() for _ in range(1500)])
    white = (draws - gain @ (speech.cepstra.ravel() - mean)) @ np.linalg.cholesky(
        np.linalg.inv(prior - gain @ loading @ prior)
    )
    assert np.abs(white.mean(0)).max() < 0.12
    assert np.abs(np.cov(white.T) - np.eye(white.shape[1])).max() < 0.15


@pytest.mark.parametrize("noisy", [False, True])
def test_fitting_comes_close_to_the_model_that_made_the_data(noisy):
    rng = np.random.default_rng(2)
    truth = random_model(rng, noisy, inertia=9.0)
    speech = [sample(truth, rng, 12, edges=True) for _ in range(120)]

    def loss(iterations):
        fitted = fit_target_model(speech[:100], PHONES, HIDDEN, noisy, iterations)
        return np.mean([(truth.score(each) - fitted.score(each)) / len(each.cepstra) for each in speech[100:]])

    assert loss(12) < min(0.2, 0.8 * loss(1))


def test_the_weight_is_zero_unless_the_rescorer_helps():
    lists = [[Hypothesis(("a",), 0.0, 0.0), Hypothesis(("b",), -1.0, 50.0), Hypothesis(("c",), -2.0)]]
    assert choose_weight(lists, [[0, 1, 0]]) == 0
    assert totals(lists[0], choose_weight(lists, [[1, 0, 1]])).argmax() == 1
    assert totals([Hypothesis(("a",), 0.0), lists[0][1]], 1.0).argmax() == 0


@pytest.mark.parametrize("kind", ["target", "target-noisy", "synthesis"])
def test_a_rescorer_prefers_the_right_words(run, trained, tmp_path, kind):
    data, model, text = tmp_path / "data", trained / "model", trained / "test/text"
    shutil.copytree(trained / "test", data, ignore=shutil.ignore_patterns("text"))
    run("decode", data, model, trained / "graph", tmp_path / "wide", "--lattice-beam", 30, "--beam", 30)
    run("rescorer", kind, trained / "train", model, tmp_path / "fit", "--minutes", 2, "--iterations", 2)
    arguments = data, model, tmp_path / "wide", tmp_path / "fit"
    run("rescore", *arguments, tmp_path / "alone", "--weight", 1000, "--n", 3)
    with (tmp_path / "alone/nbest.csv").open() as file:
        listed = {f"{row['utt']}-{row['rank']}": row["words"] for row in csv.DictReader(file)}
    lines = (line.partition(" ") for line in stages.lattice("nbest", tmp_path / "wide", n=3).split("\n"))
    assert listed == {key: words for key, _, words in lines}
    said, heard = read_transcripts(text), read_transcripts(tmp_path / "alone/hyp.txt")
    contested = [key for key in said if f"{key}-3" in listed]
    assert len(contested) > 20
    assert np.mean([heard[key] == said[key] for key in contested]) > 0.6  # chance is a third
    if kind == "target":
        run("rescore", *arguments, tmp_path / "tuned", "--tune", text, "--n", 3)
        run("rescore", *arguments, tmp_path / "again", "--config", tmp_path / "tuned/weight.yaml")
        assert (tmp_path / "again/hyp.txt").read_text() == (tmp_path / "tuned/hyp.txt").read_text()
        assert "--weight" in run("rescore", *arguments, tmp_path / "x", fails=True).output
        assert (
            "no features"
            in run("rescore", trained / "train", *arguments[1:], tmp_path / "x", "--weight", 1, fails=True).output
        )
