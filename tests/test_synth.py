import csv
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from mlseg import stages
from mlseg.features.cepstra import MfccSettings, compute_cepstra
from mlseg.formants.vocoder import vocode
from mlseg.formats.archive import read_archive
from mlseg.model.frontend import REACH, WINDOW
from mlseg.model.generation import RIDGE, solve_frames
from mlseg.model.model import read_model, write_model

WORDS = ["ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX", "SEVEN", "EIGHT", "NINE", "ZERO"]


def tracks(folder):
    with (folder / "tracks.csv").open() as file:
        rows = list(csv.DictReader(file))
    return np.array([[float(row[name]) for name in ("f1", "f2", "f3")] for row in rows]), [row["phone"] for row in rows]


def test_solving_for_frames_is_the_dense_least_squares():
    rng, frames, size = np.random.default_rng(0), 7, 2
    matrix, vectors = rng.normal(size=(len(WINDOW) * size, 3)), rng.normal(size=(frames, 3))
    roots, which = rng.normal(size=(2, 3, 3)), rng.integers(2, size=frames)
    covariances, unknowns = roots @ roots.mT + np.eye(3), (frames + 2 * REACH) * size
    system, right = RIDGE * np.eye(unknowns), np.zeros(unknowns)
    for frame in range(frames):
        seen = matrix.T @ np.eye(unknowns)[frame * size :][: len(matrix)]
        system += seen.T @ np.linalg.solve(covariances[which[frame]], seen)
        right += seen.T @ np.linalg.solve(covariances[which[frame]], vectors[frame])
    expected = np.linalg.solve(system, right).reshape(-1, size)[REACH:-REACH]
    assert solve_frames(matrix, vectors, covariances, which) == pytest.approx(expected)


@pytest.mark.parametrize("use_energy", [True, False])
def test_the_vocoders_sound_has_the_cepstra_asked_for(trained, use_energy):
    settings = MfccSettings(use_energy=use_energy)
    samples = soundfile.read(next((trained / "audio/test/test000").glob("*.wav")), dtype="int16")[0]
    wanted = compute_cepstra(samples, settings)
    made = compute_cepstra(vocode(wanted, None, settings, 120, np.random.default_rng(0)), settings)
    assert np.mean((made - wanted).var(0) / wanted.var(0)) < 0.4
    assert np.abs((made - wanted).mean(0) / wanted.std(0)).max() < 0.6


def test_the_recogniser_understands_its_own_speech(run, trained, tmp_path):
    rng, said = np.random.default_rng(0), tmp_path / "said"
    (tmp_path / "text").write_text("".join(f"a/{n} {' '.join(rng.permutation(WORDS))}\n" for n in range(3)))
    run("synth", trained / "model", said, "--text", tmp_path / "text")
    run("mfcc", said)
    run("decode", said, trained / "model", trained / "graph", tmp_path / "decode")
    assert stages.score(tmp_path / "text", tmp_path / "decode/hyp.txt").wer.percent <= 10
    lengths = [{key: len(rows) for key, rows in read_archive(said / name)} for name in ("cepstra.ark", "feats.ark")]
    assert lengths[0] == lengths[1]


def test_seed_rate_scale_and_pauses(run, trained, tmp_path):
    def say(*flags, words=WORDS):
        run("synth", trained / "model", tmp_path, *words, *flags)
        return (tmp_path / "synth.wav").read_bytes(), *tracks(tmp_path)

    sound, formants, phones = say()
    assert say()[0] == sound != say("--seed", 1)[0] == say("--seed", 1)[0] != say("--seed", 2)[0]
    assert len(say("--rate", 2)[1]) == pytest.approx(len(formants) / 2, abs=2)
    assert np.median(say("--formant-scale", 1.1)[1] / formants, axis=0) == pytest.approx(1.1, abs=0.01)
    assert say(words=["one,", *WORDS[1:]])[2].count("<sil>") > phones.count("<sil>") + 15


def test_an_adapted_model_speaks_with_its_adapted_parameters(trained, tmp_path):
    model = read_model(trained / "model")
    blurred = replace(model.parameters, means=0 * model.parameters.means)
    write_model(tmp_path / "model.npz", replace(model, unadapted=blurred))
    for folder, name in ((trained / "model", "plain"), (tmp_path, "adapted")):
        stages.synth(folder, tmp_path / name, "ONE")
    assert np.array_equal(tracks(tmp_path / "plain")[0], tracks(tmp_path / "adapted")[0])


def test_bad_requests_are_refused(run, trained, tmp_path):
    model = trained / "model"
    assert "no pronunciation for ELEVEN" in run("synth", model, tmp_path, "ELEVEN", fails=True).output
    assert "no words" in run("synth", model, tmp_path, "...", fails=True).output
    assert "give the words" in run("synth", model, tmp_path, fails=True).output
    assert "minutes" in run("synth", model, tmp_path, "SEVEN " * 1000, fails=True).output
    assert (
        "no hidden formants"
        in run("synth", trained / "hmm", tmp_path, "ONE", "--formant-scale", 1.1, fails=True).output
    )
    assert not list(tmp_path.glob("*.wav"))
    run("synth", trained / "hmm", tmp_path, "ONE")
