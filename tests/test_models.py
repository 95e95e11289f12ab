"""The alternatives to the default model, trained through the command line: mappings, noise, layers and bases."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mlseg.features.cepstra import cosine_transform, mel_filters
from mlseg.formats.archive import ArchiveWriter, read_archive, read_entry, read_index
from mlseg.model import mappings
from mlseg.model.mappings.formant import BANDWIDTHS, ORDERS, mel_warp
from mlseg.model.model import read_model
from mlseg.model.parameters import noise_matrices
from mlseg.model.settings import ModelSettings
from mlseg.runtime.output import Output
from mlseg.runtime.settings import Settings, bundled, load_settings
from mlseg.training.start import check_settings

CONFIGS = bundled("conf") / "models"
TOOLS = Path(__file__).parent.parent / "tools"


@pytest.fixture(scope="module")
def make(run, trained):
    """A first model from the stored alignments, which has had three steps of EM."""

    def init(folder, *flags, data=trained / "train", fails=False):
        result = run("init", data, folder, "--earlier", trained / "model", "--keep-tree", *flags, fails=fails)
        return result.output if fails else read_model(folder)

    return init


@pytest.fixture(scope="module")
def word_errors(run, trained):
    def decode(model):
        run("decode", trained / "test", model, trained / "graph", model / "decode")
        return float(run("score", trained / "test/text", model / "decode/hyp.txt").stdout.split()[1])

    return decode


@pytest.fixture(scope="module", params=["polynomial", "network", "formant"])
def curved(request, make, tmp_path_factory):
    """Stiffer than its config: synthetic speech has far less noise to hide a bend than real speech has."""
    folder, config = tmp_path_factory.mktemp(request.param), CONFIGS / f"map-{request.param}.yaml"
    make(folder, "--config", config, "--stiffness", 5 * load_settings(ModelSettings, config).stiffness)
    return folder


def test_every_config_is_a_different_model():
    every = [load_settings(ModelSettings, path) for path in CONFIGS.glob("*.yaml")]
    assert all(len(check_settings(settings).values) == settings.max_duration for settings in every)
    assert len(set(every)) == len(every) > 16


def test_the_recipes_adapted_model_sees_seven_frames_and_recognises(run, trained, make, word_errors, tmp_path):
    config = "--config", bundled("conf") / "adapted.yaml"
    first = make(tmp_path / "first", *config)
    by_frame = np.abs(first.frontend.matrix).reshape(9, -1).max(1)
    assert (by_frame > 0).tolist() == [False, *[True] * 7, False]
    assert (first.frontend.dimension, first.weights.lm) == (48, 17)
    run("train", trained / "train", tmp_path / "first", tmp_path / "model", "--iterations", 2)
    assert word_errors(tmp_path / "model") < 15
    assert "odd" in make(tmp_path / "even", *config, "--lda-frames", 6, fails=True)
    assert "frame_fit" in make(tmp_path / "diagonal", *config, "--covariance", "diagonal", fails=True)


def test_jacobians_equal_finite_differences(curved):
    own, step = read_model(curved).parameters, 2e-3
    points, moves = own.means[:, :1], step * np.eye(own.mapping.hidden_dim)
    after, before = (own.mapping.value(points + sign * moves, own.classes) for sign in (1, -1))
    jacobian = own.mapping.jacobian(points[:, 0], own.classes)
    errors = np.abs((after - before).mT / (2 * step) - jacobian).max((1, 2))
    assert np.percentile(errors, 80) < 1e-3  # a step may cross one of a network's corners
    assert np.abs(own.mapping.curve_jacobian(points[:, 0], own.classes)).max() > 0.02


def test_linearised_scores_are_near_the_integral(curved, trained, monkeypatch):
    monkeypatch.syspath_prepend(TOOLS / "benchmark")
    measure = runpy.run_path(str(TOOLS / "benchmark/linearisation.py"))["measure"]
    assert np.median(measure(trained / "test", curved, segments=300, samples=300)) < 0.1


def test_curved_mappings_recognise(curved, word_errors):
    assert word_errors(curved) < 15


def test_the_formant_mapping_gives_the_cepstra_of_its_resonators(trained):
    features, formants = read_model(trained / "model").features, np.array([[500.0], [1500.0], [2500.0]])
    poles = np.exp((2j * formants - BANDWIDTHS[:, None]) * np.pi / features.rate)
    hertz = np.linspace(0, features.rate / 2, 513)
    delay, filters = np.exp(-2j * np.pi * hertz / features.rate), mel_filters(features, hertz)
    power = np.abs((1 - poles * delay) * (1 - poles.conj() * delay)).prod(0) ** -2
    expected = cosine_transform(features) @ np.log(filters @ power / filters.sum(1))
    found = (2 / ORDERS * (poles**ORDERS).real.sum(0)) @ mel_warp(features)
    assert np.linalg.norm((found - expected)[1:]) < 0.1 * np.linalg.norm(expected[1:])


NEW_MAPPING = """
import numpy as np

from mlseg.model.mappings._curved import CurvedMapping
from mlseg.model.mappings.linear import regress


class Mapping(CurvedMapping):
    @classmethod
    def start_curve(cls, layout):
        return {"sines": np.zeros((layout.classes, layout.hidden_dim, layout.frontend.dimension))}

    def curve(self, points, classes):
        return np.sin(points) @ self.arrays["sines"][classes]

    def curve_jacobian(self, points, classes):
        return self.arrays["sines"][classes].mT * np.cos(points)[:, None]

    def fit_curve(self, moments):
        parts = map(moments.of_class, range(len(self.arrays["sines"])))
        return {"sines": np.stack([regress(own, np.sin(own.points)) for own in parts])}
"""


def test_a_new_mapping_takes_one_file_and_a_config(run, trained, make, word_errors, tmp_path, monkeypatch):
    assert NEW_MAPPING.strip() in (TOOLS.parent / "docs/model.md").read_text("utf-8")
    (tmp_path / "sine.py").write_text(NEW_MAPPING)
    (tmp_path / "sine.yaml").write_text("mapping: sine\nmapping_classes: broad\n")
    monkeypatch.setattr(mappings, "__path__", [*mappings.__path__, str(tmp_path)])  # as if it were in the package
    make(tmp_path / "first", "--config", tmp_path / "sine.yaml")
    run("train", trained / "train", tmp_path / "first", tmp_path / "model", "--iterations", 1)
    assert np.abs(read_model(tmp_path / "model").parameters.mapping.arrays["sines"]).max() > 0.01
    assert word_errors(tmp_path / "model") < 15
    del sys.modules[f"{mappings.__name__}.sine"]


@pytest.mark.parametrize("noise", ["class", "point"])
def test_shared_noise_is_made_of_few_covariances(make, tmp_path, noise):
    model = make(tmp_path, "--noise", noise, "--noise-centres", 3, "--mapping-classes", "global")
    own, count = model.parameters, {"class": 1, "point": 3}[noise]
    assert np.linalg.matrix_rank(own.noise.reshape(len(own.state), -1), 1e-8) == count
    assert noise_matrices(own, model.settings) == count


def test_rates_are_found_and_kept(run, make, word_errors, tmp_path):
    model = make(tmp_path, "--config", CONFIGS / "fixed-exponential.yaml")
    (rate,) = json.loads(run("info", tmp_path, "--json").stdout)["settings"]["rates"]
    assert model.parameters.basis.values[-1, 1, 1] == pytest.approx(rate)
    assert word_errors(tmp_path) < 15


def correlations(first, second):
    return np.diag(np.corrcoef(first.T, second.T), first.shape[1])


def test_amplitudes_are_heard_from_cepstra(run, trained, make, tmp_path):
    assert make(tmp_path / "model", "--amplitudes").parameters.mapping.hidden_dim == 13
    run("infer", trained / "test", tmp_path / "model", tmp_path / "out", "--tracker", "scale", "--no-csv")
    tracked, heard = read_index(trained / "test/formants.scp"), dict(read_archive(tmp_path / "out/tracks.ark"))
    levels = np.concatenate([read_entry(tracked[key])[:, 8:11] for key in heard])
    assert correlations(np.concatenate(list(heard.values()))[:, :3], levels).min() > 0.85


def with_tracks(source, folder, edit):
    """A copy of a data directory whose only tracks are `edit` of its formant archive, as coils.scp."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("formants.*", ".mlseg", "*.ark"))
    tracks = {key: edit(matrix).astype(np.float32) for key, matrix in read_archive(source / "formants.ark")}
    with Output(folder, "coils", Settings()) as output, ArchiveWriter(output, "coils") as archive:
        for key, matrix in tracks.items():
            archive.write(key, matrix)
    return tracks


def test_a_layer_from_the_users_archive_with_gaps(run, trained, make, word_errors, tmp_path):
    def coils(matrix):
        return np.where(matrix[:, -1:] >= 3, matrix[:, :2] / 100, np.nan)

    with_tracks(trained / "train", tmp_path / "train", coils)
    truth = with_tracks(trained / "test", tmp_path / "test", coils)
    make(tmp_path / "first", "--tracks", "coils", data=tmp_path / "train")
    run("train", tmp_path / "train", tmp_path / "first", tmp_path / "model", "--iterations", 1)
    assert word_errors(tmp_path / "model") < 15

    run("infer", tmp_path / "test", tmp_path / "model", tmp_path / "out", "--tracker", "scale")
    heard = dict(read_archive(tmp_path / "out/tracks.ark"))
    found, true = (np.concatenate([part[key][:, :2] for key in heard]) for part in (heard, truth))
    found, true = (values[~np.isnan(true[:, 0])] for values in (found, true))
    assert correlations(found, true).min() > 0.8
    assert np.abs(found.mean(0) / true.mean(0) - 1).max() < 0.05
    assert (tmp_path / "out/hidden.csv").read_text("utf-8-sig").split(",")[5:8] == ["track1", "track2", "track1_sd"]

    with_tracks(trained / "test", tmp_path / "wider", lambda matrix: matrix[:, :3])
    refusal = run("infer", tmp_path / "wider", tmp_path / "model", tmp_path / "no", "--tracker", "scale", fails=True)
    assert "3 tracks, but the model's had 2" in refusal.output


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda matrix: matrix[::2, :2], "frames, but its features have"),
        (lambda matrix: np.tile(matrix, 2), "40 tracks, but the most is 24"),
        (lambda matrix: matrix[:, :2] + np.inf, "not finite"),
    ],
)
def test_a_bad_archive_is_named(trained, make, tmp_path, edit, cause):
    with_tracks(trained / "test", tmp_path / "data", edit)
    message = make(tmp_path / "model", "--tracks", "coils", data=tmp_path / "data", fails=True)
    assert "coils.ark" in message and cause in message


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--basis cubic", "unknown basis `cubic`"),
        ("--basis exponential", "set `variability` to 0 or 1"),
        ("--basis dynamical --variability 0 --rates 0.5", "`rates` does not suit the dynamical basis"),
        ("--rates 0.5", "takes none"),
        ("--mapping spline", "unknown mapping `spline`"),
        ("--mapping formant --no-formants", "needs `formants: true`"),
        ("--amplitudes --no-formants", "needs `formants: true`"),
        ("--no-formants --free-dimensions 0", "need an intermediate layer"),
        ("--tracks coils", "coils.scp"),
    ],
)
def test_settings_that_make_no_model_are_refused(make, tmp_path, flags, cause):
    assert cause in make(tmp_path / "model", *flags.split(), fails=True)
    assert not (tmp_path / "model/model.npz").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--models cubic", "cubic.yaml: there is no such model"),
        ("--models hmm-diag,hmm-diag", "another model is called hmm-diag"),
        ("--projection none", "--projection takes"),
    ],
)
def test_the_comparison_refuses_bad_options_before_any_work(tmp_path, flags, cause):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    corpus, work = tmp_path / "corpus", tmp_path / "work"
    corpus.mkdir()
    command = [bundled("recipes") / "an4/compare.sh", "--work", work, "--corpus", corpus, *flags.split()]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert result.returncode == 1 and cause in result.stderr
    assert not (work / "data").exists()
