"""Training, decoding and lattices through the command line, on synthetic speech."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from mlseg import stages
from mlseg.formats.datadir import read_transcripts
from mlseg.model.model import read_model


def wer(trained, hypotheses):
    return stages.score(trained / "test/text", hypotheses).wer.percent


def lines(result):
    return [line.split() for line in result.stdout.splitlines()]


def test_the_default_model_is_multiple_level_and_segmental_and_recognises(run, trained):
    facts = json.loads(run("info", trained / "model", "--json").stdout)
    assert 3 <= facts["hidden_dim"] < facts["feature_dim"]
    assert facts["trajectory_variance"] > 0
    assert facts["mean_segment_frames"] > 2
    assert {"trajectory", "duration", "network"} <= set(facts["weights"])
    assert wer(trained, trained / "decode/hyp.txt") < 10


def test_decoding_needs_neither_formants_nor_text_and_does_not_depend_on_jobs(run, trained, tmp_path):
    shutil.copytree(trained / "test", tmp_path / "data", ignore=shutil.ignore_patterns("formants*", "text"))
    run("decode", tmp_path / "data", trained / "model", trained / "graph", tmp_path / "out", "--jobs", 3)
    for name in ("hyp.txt", "lat.ark"):
        assert (tmp_path / "out" / name).read_bytes() == (trained / "decode" / name).read_bytes()


def test_training_does_not_depend_on_jobs(run, trained, tmp_path):
    run("train", trained / "train", trained / "first", tmp_path, "--iterations", 4, "--jobs", 1)
    np.testing.assert_array_equal(*(read_model(path).parameters.noise for path in (tmp_path, trained / "model")))


def test_forward_backward_raises_the_likelihood_and_recognises(run, trained, tmp_path):
    run("train", trained / "train", trained / "model", tmp_path, "--iterations", 2, "--method", "forward-backward")
    before, after = (record["log_likelihood"] for record in read_model(tmp_path).history[-2:])
    assert after > before
    run("decode", trained / "test", tmp_path, trained / "graph", tmp_path / "out")
    assert wer(trained, tmp_path / "out/hyp.txt") < 10


@pytest.fixture(scope="module")
def adapted(run, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapted")
    run("train", trained / "train", trained / "model", folder, "--adapt", "--iterations", 3)
    return folder


def test_adaptation_raises_the_likelihood_and_does_no_harm_with_one_utterance_a_speaker(
    run, trained, adapted, tmp_path
):
    assert (
        read_model(adapted).history[-1]["log_likelihood"]
        > read_model(trained / "model").history[-1]["log_likelihood"] + 1
    )
    shutil.copytree(trained / "test", tmp_path / "data", ignore=shutil.ignore_patterns("utt2spk", "spk2utt"))
    rates = []
    for model in (trained / "model", adapted):
        run("decode", tmp_path / "data", model, trained / "graph", tmp_path / "out")
        rates.append(wer(trained, tmp_path / "out/hyp.txt"))
    assert rates[1] <= rates[0] + 1


@pytest.mark.parametrize("kind", ["--no-convolutional", "--convolutional"])
def test_a_network_joins_the_search_and_its_weight_is_tuned(run, trained, adapted, tmp_path, kind):
    for jobs in (1, 2):
        run(
            "network",
            trained / "train",
            adapted,
            tmp_path / str(jobs),
            "--epochs",
            3,
            "--width",
            64,
            kind,
            "--jobs",
            jobs,
        )
    np.testing.assert_array_equal(*(read_model(tmp_path / name).classifier.network.parameters for name in "12"))
    run("decode", trained / "test", tmp_path / "1", trained / "graph", tmp_path / "out")
    assert wer(trained, tmp_path / "out/hyp.txt") < 10
    run("tune", trained / "test/text", tmp_path / "out", tmp_path / "1", tmp_path / "tuned")
    assert read_model(tmp_path / "tuned").weights != read_model(tmp_path / "1").weights


@pytest.fixture(scope="module")
def deep(run, trained, tmp_path_factory):
    """Lattices with errors and many alternatives."""
    folder = tmp_path_factory.mktemp("deep")
    flags = "--word-penalty", -9, "--beam", 25, "--lattice-beam", 20, "--no-min-risk"
    run("decode", trained / "test", trained / "model", trained / "graph", folder, *flags)
    return folder


def test_best_path_nbest_oracle_and_ctm(run, trained, deep, tmp_path):
    best = read_transcripts(deep / "hyp.txt")
    assert {key: tuple(words) for key, *words in lines(run("lattice", "best-path", deep))} == best
    listed = lines(run("lattice", "nbest", deep, "--n", 3))
    assert {key[:-2]: tuple(words) for key, *words in listed if key.endswith("-1")} == best
    assert len({(key[:-2], *words) for key, *words in listed}) == len(listed) > 2 * len(best)
    run("lattice", "oracle", deep, "--text", trained / "test/text", "--out", tmp_path / "oracle.txt")
    assert 0 <= 2 * wer(trained, tmp_path / "oracle.txt") < wer(trained, deep / "hyp.txt")
    timed = lines(run("lattice", "ctm", deep))
    assert all(float(length) > 0 and 0 < float(confidence) < 1 for _, _, _, length, _, confidence in timed)
    assert [row[4] for row in timed] == [
        word for _, *words in lines(run("lattice", "min-risk", deep)) for word in words
    ]


def test_rescoring_with_another_language_model_changes_the_words(run, trained, deep, tmp_path):
    (tmp_path / "text").write_text("".join(f"u{n} ONE\n" for n in range(3000)))
    run("lm", tmp_path / "text", tmp_path / "one.arpa", "--lang", trained / "lang")
    counts = []
    for lm in (trained / "lm.arpa", tmp_path / "one.arpa"):
        run("lattice", "rescore", deep, "--lm", lm, "--out", tmp_path / "new")
        counts.append(len(run("lattice", "best-path", tmp_path / "new").stdout.split()))
    assert counts[0] == pytest.approx(len((deep / "hyp.txt").read_text().split()), rel=0.03)
    assert counts[1] < counts[0] - 10


def test_kaldi_finds_our_words_in_exported_lattices(run, peer, deep, tmp_path):
    run("lattice", "export", deep, "--out", tmp_path / "lattices.txt")
    command = [peer("lattice-best-path"), f"ark,t:{tmp_path}/lattices.txt", "ark,t:-"]
    words = [line.split()[0] for line in (deep / "words.txt").read_text().splitlines()]
    found = (
        line.split() for line in subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    )
    assert {key: tuple(words[int(n)] for n in numbers) for key, *numbers in found} == read_transcripts(deep / "hyp.txt")


def test_a_grammar_limits_what_is_heard(run, trained, tmp_path):
    (tmp_path / "grammar").write_text("# two kinds\n$low = one | TWO ;\n$low [THREE] $low\nNINE+ (FOUR FIVE)*\n")
    run("graph", trained / "model", tmp_path, "--grammar", tmp_path / "grammar")
    run("decode", trained / "test", trained / "model", tmp_path, tmp_path)
    heard = {" ".join(words) for words in read_transcripts(tmp_path / "hyp.txt").values()}
    assert len(heard) > 4
    assert all(re.fullmatch(r"(ONE|TWO)( THREE)? (ONE|TWO)|NINE( NINE)*( FOUR FIVE)*", words) for words in heard)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ONE\n(TWO", ":2: `)` is missing"),
        ("ELEVENTY", "not in the lexicon"),
        ("[ONE]+", "cannot repeat"),
        ("$x", "not defined"),
    ],
)
def test_a_bad_grammar_is_named(run, trained, tmp_path, text, cause):
    (tmp_path / "grammar").write_text(text)
    assert cause in run("graph", trained / "model", tmp_path, "--grammar", tmp_path / "grammar", fails=True).stderr


def test_a_graph_can_use_a_larger_lexicon(run, trained, tmp_path):
    (tmp_path / "lexicon").write_text("WON W AH N\nNEIN N AY N\n")
    (tmp_path / "grammar").write_text("(WON | NEIN)+")
    run("lang", tmp_path / "lang", "--lexicon", tmp_path / "lexicon")
    run("graph", trained / "model", tmp_path, "--grammar", tmp_path / "grammar", "--lang", tmp_path / "lang")
    run("decode", trained / "test", trained / "model", tmp_path, tmp_path)
    heard = read_transcripts(tmp_path / "hyp.txt")
    assert all("WON" in heard[key] for key, words in read_transcripts(trained / "test/text").items() if "ONE" in words)


def test_mismatched_graphs_and_features_are_refused(run, trained, tmp_path):
    assert (
        "another tree"
        in run("decode", trained / "test", trained / "hmm", trained / "graph", tmp_path, fails=True).stderr
    )
    run("prepare", "demo", trained / "audio", tmp_path / "data", "--part", "test")
    run("mfcc", tmp_path / "data", "--sample-rate", 8000)
    error = run("decode", tmp_path / "data", trained / "model", trained / "graph", tmp_path, fails=True).stderr
    assert "sample_rate 8000" in error
    assert not (tmp_path / "hyp.txt").exists()


def test_training_goes_on_past_a_bad_utterance_and_an_unknown_word(run, trained, tmp_path):
    shutil.copytree(trained / "train", tmp_path / "data")
    first, second, *rest = (trained / "train/text").read_text().splitlines()
    (tmp_path / "data/text").write_text("\n".join([first + " SEVEN" * 200, second + " ZUGZWANG", *rest]))
    run("train", tmp_path / "data", trained / "model", tmp_path / "model", "--iterations", 1)
    (failure,) = (tmp_path / "model/train.failed").read_text().splitlines()
    assert failure.startswith(first.split()[0])
    assert "needs 30" in failure
