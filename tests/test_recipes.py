"""The recipes, run as users run them."""

import csv
import functools
import http.server
import os
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest

from mlseg import stages
from mlseg.runtime.settings import bundled


def recipe(name, work, *arguments, fails=False):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [bundled("recipes") / name / "run.sh", "--work", work, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=work.parent, check=False)
    assert (result.returncode != 0) == fails, result.stderr
    return result


def results(work):
    with (work / "results.tsv").open() as file:
        return {
            row.pop("system"): {k: float(v) for k, v in row.items()} for row in csv.DictReader(file, delimiter="\t")
        }


def test_custom_needs_no_lexicon_and_leaves_its_input_alone(trained, tmp_path):
    def listing():
        return {path: path.stat().st_mtime_ns for part in ("train", "test") for path in (trained / part).rglob("*")}

    before, work = listing(), tmp_path / "my $work"
    recipe("custom", work, "--train", trained / "train", "--test", trained / "test", "--no-baselines")
    assert listing() == before
    (row,) = results(work).values()
    assert row["wer_low"] <= row["wer"] < 15
    assert stages.score(trained / "test/text", work / "hyp.txt").wer.percent == pytest.approx(row["wer"], abs=0.01)
    assert stages.info(work / "final")["weights"]["network"] > 0


def test_a_recipe_refuses_unknown_options_and_a_users_results(tmp_path):
    assert "unknown option --corpse" in recipe("an4", tmp_path, "--corpse", "x", fails=True).stderr
    (tmp_path / "hyp.txt").write_text("mine")
    assert "hyp.txt" in recipe("demo", tmp_path, fails=True).stderr
    assert (tmp_path / "hyp.txt").read_text() == "mine"


def test_an4_downloads_and_meets_its_figures(corpus, tmp_path):
    with tarfile.open(tmp_path / "an4.tar", "w") as archive:
        archive.add(corpus("an4"), "an4-master")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        work = tmp_path / "work"
        recipe("an4", work, "--no-network", "--url", f"http://127.0.0.1:{server.server_port}/an4.tar")
        server.shutdown()
    rows = results(work)
    assert list(rows)[:3] == ["hmm", "multilevel-hmm", "segmental"]
    assert rows["segmental"]["wer"] <= 8.4
    assert list(rows.values())[-1]["wer"] < rows["segmental"]["wer"]
    stages.lattice("oracle", work / "exp/segmental/decode", text=work / "data/test/text", out=tmp_path / "oracle.txt")
    assert stages.score(work / "data/test/text", tmp_path / "oracle.txt").wer.percent <= rows["segmental"]["wer"] / 2
