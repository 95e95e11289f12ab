"""The recipes, run as users run them."""

import csv
import functools
import http.server
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs

from mlseg import stages
from mlseg.formats.datadir import read_transcripts
from mlseg.lattice.folder import read_lattices
from mlseg.model.model import read_model, write_model
from mlseg.runtime.settings import bundled

ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def recipe(name, work, *arguments, fails=False, recipes=None):
    command = [(recipes or bundled("recipes")) / name / "run.sh", "--work", work, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT, cwd=work.parent, check=False)
    assert (result.returncode != 0) == fails, result.stderr
    return result


def results(work):
    with (work / "results.tsv").open() as file:
        return {
            row.pop("system"): {k: float(v) for k, v in row.items()} for row in csv.DictReader(file, delimiter="\t")
        }


def test_custom_needs_no_lexicon_leaves_its_input_alone_and_follows_a_change_after_a_move(trained, tmp_path):
    def listing(*folders):
        return {path.name: path.stat().st_mtime_ns for folder in folders for path in folder.rglob("*")}

    before, work = listing(trained / "train"), tmp_path / "my $work"
    options = "--train", trained / "train", "--no-baselines", "--no-network"
    recipe("custom", work, *options)
    assert listing(trained / "train") == before
    (row,) = results(work).values()
    assert row["wer_low"] <= row["wer"] < 15 and row["seconds"] > 0
    assert stages.score(work / "data/test/text", work / "hyp.txt").wer.percent == pytest.approx(row["wer"], abs=0.01)

    work = work.rename(tmp_path / "moved")
    stages.decode(work / "data/test", work / "final", work / "final", tmp_path / "again")
    assert (tmp_path / "again/hyp.txt").read_text() == (work / "hyp.txt").read_text()

    before = listing(work / "exp/adapted/trained")
    (tmp_path / "grammar").write_text("(ONE | TWO)+")
    recipe("custom", work, *options, "--stage", "7", "--grammar", tmp_path / "grammar")
    assert {word for words in read_transcripts(work / "hyp.txt").values() for word in words} == {"ONE", "TWO"}
    assert results(work)["mmi"]["wer"] > 50
    assert listing(work / "exp/adapted/trained") == before


def commands(script):
    """A script's commands as someone would paste them, with those of the shared steps where it sources them."""
    pending = ""
    for line in script.read_text().splitlines(keepends=True):
        pending += line
        if (
            line.endswith("\\\n")
            or subprocess.run(["bash", "-n"], input=pending.encode(), capture_output=True).returncode
        ):
            continue
        if shared := re.fullmatch(r'source "\$recipes/(\w*steps.sh)"\n', pending):
            yield from commands(bundled("recipes") / shared[1])
        elif pending.strip() and not pending.startswith("#"):
            yield pending
        pending = ""
    assert not pending


def as_an4_sphere(trained, folder):
    """The synthetic corpus, laid out as CMU's an4_sphere is."""
    (folder / "etc").mkdir(parents=True)
    (folder / "wav").symlink_to(trained / "audio")
    for part in ("train", "test"):
        text = read_transcripts(trained / part / "text")
        (folder / f"etc/an4_{part}.fileids").write_text("".join(f"{part}/{k.split('-')[0]}/{k}\n" for k in text))
        lines = (f"<s> {' '.join(words)} </s> ({key})\n" for key, words in text.items())
        (folder / f"etc/an4_{part}.transcription").write_text("".join(lines))
    shutil.copy(trained / "audio/lexicon.txt", folder / "etc/an4.dic")
    shutil.copy(trained / "lm.arpa", folder / "etc/an4.ug.lm")
    return folder


def test_an4_can_be_pasted_into_a_shell_one_command_at_a_time(trained, tmp_path):
    corpus, work = as_an4_sphere(trained, tmp_path / "an4"), tmp_path / "work"
    options = shlex.join(["--corpus", str(corpus), "--work", str(work), "--no-baselines"])
    pasted = [f"set -- {options}\n", *commands(bundled("recipes") / "an4/run.sh")]
    with (tmp_path / "log").open("w") as log:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "text": True, "bufsize": 1}
        with subprocess.Popen(["bash"], cwd=bundled("recipes").parent, env=ENVIRONMENT, **pipes) as shell:
            for command in pasted:
                shell.stdin.write(f'{command}echo "status $?"\n')
                status = next(line for line in shell.stdout if line.startswith("status"))
                assert status == "status 0\n", command + (tmp_path / "log").read_text()[-1000:]
            assert shell.communicate("compgen -A function\n")[0].split() == ["choose_early", "fail", "stage"]
    assert results(work)["network"]["wer"] < 15

    # The tuned weights reached the search and final/, and the network can recognise with no help from the segments.
    lattices, final = read_lattices(work / "exp/network/decode"), read_model(work / "final")
    assert lattices.weights == final.weights != read_model(work / "exp/network/trained").weights
    write_model(tmp_path / "model.npz", replace(final, weights=structs.replace(final.weights, trajectory=1e-4)))
    stages.decode(work / "data/test", tmp_path / "model.npz", work / "final", tmp_path / "alone")
    assert stages.score(work / "data/test/text", tmp_path / "alone/hyp.txt").wer.percent < 30


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("an4.ug.lm", None, "an4.lm: No such"), ("an4.ug.lm", "ONE", "an4.ug.lm"), ("an4.dic", "", "an4.dic")],
)
def test_a_recipe_checks_its_inputs_before_it_computes_anything(trained, tmp_path, name, text, cause):
    file = as_an4_sphere(trained, tmp_path / "an4") / "etc" / name
    file.unlink() if text is None else file.write_text(text)
    assert cause in recipe("an4", tmp_path / "work", "--corpus", tmp_path / "an4", fails=True).stderr.splitlines()[-1]
    assert not list(tmp_path.glob("work/**/*.ark"))


@pytest.mark.parametrize(("train", "work"), [("rec", "rec"), ("rec", "rec/ana"), ("rec/all.csv", "rec"), ("no", "new")])
def test_a_work_folder_that_would_hide_the_recordings_is_refused_and_nothing_is_left(tmp_path, train, work):
    (tmp_path / "rec/ana").mkdir(parents=True)
    for name in ("rec/ana/1.wav", "rec/all.csv"):
        (tmp_path / name).touch()
    before = sorted(tmp_path.rglob("*"))
    assert str(tmp_path / train) in recipe("custom", tmp_path / work, "--train", tmp_path / train, fails=True).stderr
    assert sorted(tmp_path.rglob("*")) == before


def test_a_second_recipe_in_one_work_folder_is_refused_until_the_first_is_gone(tmp_path):
    script = f'recipes={shlex.quote(str(bundled("recipes")))} work=work; source "$recipes/setup.sh"; echo held; read -r'
    (tmp_path / "first.sh").write_text(script)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path, "env": ENVIRONMENT}
    with subprocess.Popen(["bash", "first.sh"], **pipes) as first:
        assert first.stdout.readline() == b"held\n"
        assert "another recipe is running" in recipe("demo", tmp_path / "work", fails=True).stderr
        first.kill()
    with subprocess.Popen(["bash", "first.sh"], **pipes) as again:
        assert again.stdout.readline() == b"held\n"


def with_small_limits(folder):
    """A copy of the recipes, to which two minutes of speech are a large corpus."""
    for name in ("recipes", "conf"):
        shutil.copytree(bundled(name), folder / name)
    for path in [*folder.glob("recipes/*_steps.sh"), folder / "conf/quick-network.yaml"]:
        text = re.sub(r"choose_early \d+", "choose_early 2", path.read_text())
        path.write_text(text.replace("least_steps: 2000", "least_steps: 150"))
    return folder / "recipes"


def heard_by(model):
    return len((model / "ali.scp").read_text().splitlines())


@pytest.mark.parametrize("is_large", [False, True])
def test_quick_trains_one_system_on_all_the_speech_with_a_network_only_if_there_is_much(trained, tmp_path, is_large):
    work, data = tmp_path / "work", ("--train", trained / "train", "--test", trained / "test")
    recipes = with_small_limits(tmp_path) if is_large else None
    log = recipe("custom", work, *data, "--lexicon", trained / "audio/lexicon.txt", "--quick", recipes=recipes).stderr
    assert list(results(work)) == ["quick"] and results(work)["quick"]["wer"] < 15
    assert (read_model(work / "final").classifier is not None) == ("150 steps" in log) == is_large
    assert (heard_by(work / "exp/quick/hmm") < heard_by(work / "exp/quick/first")) == is_large
    assert heard_by(work / "exp/quick/first") == len(read_transcripts(trained / "train/text"))
    assert "--encoder" in recipe("custom", work, *data, "--quick", "--encoder", "any", fails=True).stderr


def test_a_large_corpus_starts_on_a_sample_but_every_system_that_is_tested_gets_all_of_it(trained, tmp_path):
    work, data = tmp_path / "work", ("--train", trained / "train", "--test", trained / "test")
    options = "--lexicon", trained / "audio/lexicon.txt", "--baselines", "--no-network", "--no-perturb"
    recipe("custom", work, *data, *options, recipes=with_small_limits(tmp_path))
    everything = len(read_transcripts(trained / "train/text"))
    assert all(heard_by(work / "exp" / early) < everything for early in ("start/trained", "hmm/trained", "adapted/hmm"))
    assert {heard_by(work / "exp" / late) for late in ("hmm/all", "segmental/trained", "adapted/trained")} == {
        everything
    }
    assert results(work)["mmi"]["wer"] < 15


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
        recipe("an4", work, "--no-network", "--no-perturb", "--url", f"http://127.0.0.1:{server.server_port}/an4.tar")
        server.shutdown()
    rows = results(work)
    assert list(rows)[:3] == ["hmm", "multilevel-hmm", "segmental"]
    assert rows["segmental"]["wer"] <= 8.4
    assert list(rows.values())[-1]["wer"] < rows["segmental"]["wer"]
    stages.lattice("oracle", work / "exp/segmental/decode", text=work / "data/test/text", out=tmp_path / "oracle.txt")
    assert stages.score(work / "data/test/text", tmp_path / "oracle.txt").wer.percent <= rows["segmental"]["wer"] / 2
