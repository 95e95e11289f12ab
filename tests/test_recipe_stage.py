"""`mlseg recipe`. tools/check_wheel.sh runs a copied recipe to its end."""

import os
import subprocess

import pytest

from mlseg.runtime.settings import bundled


@pytest.mark.parametrize("name", sorted(script.parent.name for script in bundled("recipes").glob("*/run.sh")))
def test_a_copy_stands_alone(run, tmp_path, name):
    run("recipe", name, tmp_path / "first")
    copy = (tmp_path / "first").rename(tmp_path / "my $recipe")
    shown = subprocess.run([copy / "run.sh", "--help"], capture_output=True, text=True, check=True)
    assert "--work DIR" in shown.stdout
    assert (copy / "conf/models/start.yaml").is_file()
    assert {file.name for file in (bundled("recipes") / name).glob("*.txt")} <= {file.name for file in copy.rglob("*")}


def test_a_copy_finds_mlseg_outside_its_environment(run, tmp_path):
    run("recipe", "an4", tmp_path / "an4")
    (tmp_path / "empty").mkdir()
    command = [tmp_path / "an4/run.sh", "--corpus", "empty"]
    result = subprocess.run(command, capture_output=True, text=True, env={"PATH": os.defpath}, cwd=tmp_path)
    assert "mlseg prepare an4" in result.stderr
    assert "not found" not in result.stderr and "Error: " in result.stderr


def test_edits_are_kept_and_names_are_listed(run, tmp_path):
    run("recipe", "demo", tmp_path)
    run("recipe", "demo", tmp_path)
    (tmp_path / "conf/mfcc.yaml").write_text("# mine")
    assert "has been edited" in run("recipe", "demo", tmp_path, fails=True).stderr
    assert (tmp_path / "conf/mfcc.yaml").read_text() == "# mine"
    assert "an4, custom, demo" in run("recipe", "an5", tmp_path / "other", fails=True).stderr
    assert not (tmp_path / "other").exists()
