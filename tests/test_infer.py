"""`mlseg infer`: hidden trajectories and state posteriors."""

import csv
import shutil

import numpy as np
import pytest

from mlseg.formants.columns import MEASURED
from mlseg.formats.archive import read_archive
from mlseg.model.alignment import COLUMNS, FRAMES, STATE


def stacked(path):
    return np.concatenate([matrix for _, matrix in sorted(read_archive(path))])


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def heard(run, trained, tmp_path_factory):
    """From features alone: the data directory has no formants."""
    root = tmp_path_factory.mktemp("infer")
    shutil.copytree(trained / "test", root / "data", ignore=shutil.ignore_patterns("formants.*"))
    run("infer", root / "data", trained / "model", root / "out")
    return root / "out"


def test_state_posteriors_are_distributions_that_favour_the_best_path(heard):
    agreed, soft = [], []
    archives = read_archive(heard / "posteriors.ark"), read_archive(heard / "ali.ark")
    for (_, rows), (_, flat) in zip(*archives, strict=True):
        states, frames = flat[STATE::COLUMNS].repeat(flat[FRAMES::COLUMNS]), rows[:, 0].astype(int)
        np.testing.assert_allclose(np.bincount(frames, rows[:, 2]), np.ones(len(states)), atol=0.01)
        agreed += list(np.bincount(frames, rows[:, 2] * (rows[:, 1] == states[frames])))
        soft += list(np.bincount(frames) > 1)
    assert np.mean(agreed) > 0.8 and np.mean(soft) > 0.05


def test_csv_files_say_what_the_archives_do(heard):
    rows = sorted(table(heard / "hidden.csv"), key=lambda row: row["utt"])
    hidden, hertz = stacked(heard / "hidden.ark"), stacked(heard / "hertz.ark")
    columns = [[float(row[name]) for name in ("x1", "x7_var", "f2", "f3_sd")] for row in rows]
    np.testing.assert_allclose(columns, np.hstack([hidden[:, [0, 13]], hertz[:, [1, 5]]]), atol=0.051)
    assert float(rows[0]["time"]) == 0.0125 and (hidden[:, 7:] > 0).all()
    assert len(table(heard / "posteriors.csv")) == len(stacked(heard / "posteriors.ark"))


def test_the_more_it_takes_from_the_tracker_the_nearer_it_comes(run, trained, heard, tmp_path):
    tracks, folders = stacked(trained / "test/formants.ark"), [heard, tmp_path / "scale", tmp_path / "joint"]
    for folder in folders[1:]:
        run("infer", trained / "test", trained / "model", folder, "--tracker", folder.name, "--no-csv")
    measured = tracks[:, MEASURED] >= 3
    ratios = [(stacked(folder / "hertz.ark")[:, :3] / tracks[:, :3])[measured] for folder in folders]
    none, scale, joint = (np.abs(np.log(ratio)).mean() for ratio in ratios)
    assert joint < scale < none < 0.15
    # Many frames share the tracker's errors, so together they are not much surer than one.
    assert 0.7 < np.median((stacked(folders[2] / "hertz.ark")[:, 3:] / tracks[:, 4:7])[measured]) <= 1.05
    assert (stacked(folders[2] / "hidden.ark")[:, 7:] <= stacked(folders[1] / "hidden.ark")[:, 7:] + 1e-6).all()


def test_a_model_whose_noise_is_fitted_to_frames_hears_the_formants_as_well(run, trained, tmp_path):
    tracks, errors = stacked(trained / "test/formants.ark"), []
    for flag in ("--frame-fit", "--no-frame-fit"):
        run("init", trained / "train", tmp_path / "first", "--earlier", trained / "model", "--keep-tree", flag)
        run("train", trained / "train", tmp_path / "first", tmp_path / "model", "--iterations", 2)
        run("infer", trained / "test", tmp_path / "model", tmp_path / "out", "--tracker", "scale", "--no-csv")
        ratios = stacked(tmp_path / "out/hertz.ark")[:, :3] / tracks[:, :3]
        errors.append(np.abs(np.log(ratios[tracks[:, MEASURED] >= 3])).mean())
    assert errors[0] < 1.05 * errors[1]


def test_decoded_speech_needs_no_transcripts(run, trained, heard, tmp_path):
    shutil.copytree(trained / "test", tmp_path / "data", ignore=shutil.ignore_patterns("formants.*", "text"))
    assert "text" in run("infer", tmp_path / "data", trained / "model", tmp_path / "out", fails=True).output
    run("infer", tmp_path / "data", trained / "model", tmp_path / "out", "--graph", trained / "graph", "--no-csv")
    ratios = stacked(tmp_path / "out/hertz.ark")[:, :3] / stacked(heard / "hertz.ark")[:, :3]
    assert np.median(np.abs(ratios - 1)) < 0.01
    assert not (tmp_path / "out/hidden.csv").exists()


def test_what_cannot_be_inferred_is_refused(run, trained, heard, tmp_path):
    assert "no intermediate layer" in run("infer", trained / "test", trained / "hmm", tmp_path, fails=True).output
    result = run("infer", heard.parent / "data", trained / "model", tmp_path, "--tracker", "joint", fails=True)
    assert "mlseg formants" in result.output
