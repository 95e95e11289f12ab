"""The one rule for outputs: a run replaces only what it makes again from the same input, and never an edit."""

import csv
import errno
import json
import os
import shutil
import subprocess
import sys
import zlib

import numpy as np
import pytest

from mlseg.formats.archive import read_archive, read_index
from mlseg.formats.datadir import read_transcripts
from mlseg.model.model import read_model


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".mlseg" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def as_from_0_2(folder):
    """Leave only the ledgers that release 0.2.0 kept, in its format."""
    for hidden in list(folder.rglob(".mlseg")):
        shutil.rmtree(hidden / "files", ignore_errors=True)
        for path in [*hidden.glob("*.run"), *hidden.glob("finish.json"), *hidden.parent.glob("lat.model")]:
            path.unlink()
        for path in hidden.glob("*.json"):
            files = [hidden.parent / name for name in json.loads(path.read_text())["files"] if name != "lat.model"]
            sums = [0 if file.suffix in (".ark", ".npz", ".seal") else zlib.crc32(file.read_bytes()) for file in files]
            names = (file.relative_to(hidden.parent).as_posix() for file in files)
            path.write_text(json.dumps({name: [total] for name, total in zip(names, sums, strict=True)}))


@pytest.fixture
def people(trained, tmp_path, monkeypatch):
    """rec/ana and rec/luis, whose recordings are both called 001 and 002."""
    monkeypatch.chdir(tmp_path)
    text = read_transcripts(trained / "test/text")
    for name, speaker in (("ana", "test000"), ("luis", "test001")):
        (folder := tmp_path / "rec" / name).mkdir(parents=True)
        for number in ("001", "002"):
            shutil.copy(trained / f"audio/test/{speaker}/{speaker}-{number}.wav", folder / f"{number}.wav")
            (folder / f"{number}.txt").write_text(" ".join(text[f"{speaker}-{number}"]))
    return tmp_path / "rec"


def aligned_names(out):
    """The recordings in an output folder, on which its files must agree."""
    names = {line.split()[0] for line in (out / "words.ctm").read_text().splitlines()}
    assert names == {line.split()[0] for line in (out / "phones.ctm").read_text().splitlines()}
    assert sorted(names) == sorted(row["recording"] for row in rows(out / "utterances.csv"))
    assert names == read_index(out / "ali.scp").keys()
    return names


@pytest.mark.parametrize("earlier_release", [False, True])
def test_aligning_a_second_folder_keeps_the_first(run, trained, people, tmp_path, earlier_release):
    out = tmp_path / "out"
    run("align", "rec/ana", trained / "model", out)
    first, segments = contents(out), dict(read_archive(out / "ali.ark"))
    if earlier_release:
        as_from_0_2(out)
    run("align", "rec/luis", trained / "model", out)
    both = contents(out)
    assert aligned_names(out) == {"001", "002", "luis-001", "luis-002"} == {p.stem for p in out.glob("textgrids/*")}
    assert both["textgrids/001.TextGrid"] == first["textgrids/001.TextGrid"] != both["textgrids/luis-001.TextGrid"]
    for name in ("words.ctm", "phones.ctm", "utterances.csv"):
        assert set(first[name].splitlines()) < set(both[name].splitlines())
    np.testing.assert_array_equal(dict(read_archive(out / "ali.ark"))["001"], segments["001"])
    for name in ("ana", "luis"):
        run("align", people / name, trained / "model", out)
    assert contents(out) == both


def test_a_rerun_follows_its_own_folder_and_loses_no_textgrid(run, trained, people, tmp_path):
    out = tmp_path / "out"
    (people / "ana/003.txt").write_text("ONE")
    run("align", "rec/ana", trained / "model", out)
    (out / "textgrids/001.TextGrid").write_text("corrected")
    run("align", "rec/luis", trained / "model", out)
    assert "003.txt" in (out / "align.unmatched").read_text()
    run("align", "rec/ana", trained / "model", out)
    assert (out / "textgrids/001.TextGrid").read_text() == "corrected"
    for name in ("001.wav", "001.txt", "003.txt"):
        (people / "ana" / name).unlink()
    run("align", "rec/ana", trained / "model", out)
    assert aligned_names(out) == {"002", "luis-001", "luis-002"}
    assert (out / "textgrids/001.TextGrid").read_text() == "corrected" and not (out / "align.unmatched").exists()
    run("align", "rec", trained / "model", out)
    assert len(aligned_names(out)) == 3 == len(list(out.glob("textgrids/*"))) - 1


def test_vowels_of_a_second_folder_join_the_table(run, trained, people, tmp_path):
    run("vowels", "rec/ana", trained / "model", "out")
    first = rows(tmp_path / "out/vowels.csv")
    for _ in range(2):
        run("vowels", "rec/luis", trained / "model", "out", "--points", "30")
    both = rows(tmp_path / "out/vowels.csv")
    assert [{name: row[name] for name in first[0]} for row in both if row["speaker"] == "ana"] == first
    luis = [row for row in both if row["speaker"] == "luis"]
    assert {row["recording"] for row in luis} == {"luis-001", "luis-002"} and any(row["f1_30"] for row in luis)
    assert len({(row["recording"], row["start"]) for row in both}) == len(both)


def test_a_transcript_is_not_replaced_by_that_of_another_recording(run, trained, people, tmp_path):
    def transcribe(*audio, fails=False):
        return run("transcribe", trained / "model", *audio, "--graph", trained / "graph", "--out", "tx", fails=fails)

    transcribe("rec/ana")
    before = contents(tmp_path / "tx")
    assert str(people / "ana/001.wav") in transcribe("rec/luis", fails=True).stderr
    assert contents(tmp_path / "tx") == before
    shutil.copy(people / "luis/001.wav", people / "ana/001.wav")
    transcribe(people / "ana/001.wav")
    assert [name for name, data in contents(tmp_path / "tx").items() if data != before[name]] == ["001.txt"]


# A command with two choices of its principal input, and a flag that changes what it writes to OUT.
SINGLE_FILES = [
    ("lm --plain {} OUT", "rec/ana/001.txt", "rec/luis/001.txt", "--order=1"),
    ("formants {} --csv OUT", "rec/ana/001.wav", "rec/luis/001.wav", "--alternatives=2"),
    ("plot {} OUT --seconds 0.2", "rec/ana/001.wav", "rec/luis/001.wav", "--top=3000"),
    ("lattice ctm {} --out OUT", "one", "two", "--word-penalty=-500"),
]


@pytest.mark.parametrize(("command", "first", "second", "flag"), SINGLE_FILES)
def test_a_single_file_follows_the_rule(run, trained, people, tmp_path, command, first, second, flag):
    def attempt(source, *flags, fails=False):
        return run(*command.format(source).replace("OUT", "out.png").split(), *flags, fails=fails).stderr

    for name in ("one", "two"):
        shutil.copytree(trained / "decode", name)
    (out := tmp_path / "out.png").write_text("a book")
    attempt(first, fails=True)
    assert out.read_text() == "a book"
    out.unlink()
    attempt(first, flag)
    before = out.read_bytes()
    assert "another input" in attempt(second, fails=True) and out.read_bytes() == before
    attempt(first)
    assert out.read_bytes() != before
    out.write_bytes(edited := out.read_bytes() + b"mine\n")
    assert "has been edited" in attempt(first, fails=True) and out.read_bytes() == edited


def test_an_input_is_never_replaced(run, trained, tmp_path):
    ref = tmp_path / "ref"
    run("lattice", "best-path", trained / "decode", "--out", ref, "--word-penalty", 500)
    run("tune", ref, trained / "decode", trained / "model", tmp_path / "tuned")
    run("train", trained / "test", trained / "model", tmp_path / "model", "--iterations", 1)
    before = contents(tmp_path)
    for command in (
        ("lattice", "oracle", trained / "decode", "--text", ref, "--out", ref),
        ("train", trained / "test", tmp_path / "model", tmp_path / "model", "--iterations", 1),
    ):
        assert "is an input of this command" in run(*command, fails=True).stderr
    assert contents(tmp_path) == before


def test_a_folder_is_not_filled_from_another_input_nor_an_edited_model_replaced(run, trained, people, tmp_path):
    run("prepare", "folder", "rec/ana", "data")
    assert str(people / "ana") in run("prepare", "folder", "rec/luis", "data", fails=True).stderr
    graph = "graph", trained / "model", "graph", "--lm", trained / "lm.arpa"
    run(*graph)
    whole = (file := tmp_path / "graph/graph.npz").read_bytes()
    file.write_bytes(whole[:1000])
    run(*graph)
    assert file.read_bytes() == whole
    np.savez(file, mine=np.ones(1))
    assert "has been edited" in run(*graph, fails=True).stderr


def test_a_row_of_results_follows_the_rule(run, tmp_path):
    def score(hyp, text, system, fails=False):
        (tmp_path / hyp).write_text(text)
        return run("score", ref, tmp_path / hyp, "--results", table, "--system", system, fails=fails).stderr

    ref, table = tmp_path / "ref", tmp_path / "results.tsv"
    ref.write_text("a X Y\n")
    score("one", "a X\n", "hmm")
    assert "another file" in score("two", "a X Y\n", "hmm", fails=True)
    table.write_text(table.read_text().replace("50.00", "49.00"))
    score("two", "a X Y\n", "other")
    assert "has been edited" in score("one", "a\n", "hmm", fails=True) and "49.00" in table.read_text()


@pytest.fixture
def work(run, trained, tmp_path):
    """A finished work folder."""
    run("begin", work := tmp_path / "work")
    for name, original in {"s/tuned": "model", "s/decode": "decode", "graph": "graph"}.items():
        shutil.copytree(trained / original, work / "exp" / name)
    run("finish", work, trained / "test/text", "s")
    return work


def test_final_gets_the_graph_of_the_last_systems_own_tree(run, trained, work):
    run("init", trained / "train", work / "exp/t/tuned", "--earlier", trained / "model", "--no-context", "--states", 2)
    shutil.copytree(trained / "decode", work / "exp/t/decode")
    assert "another tree" in run("finish", work, trained / "test/text", "t", fails=True).stderr
    run("graph", work / "exp/t/tuned", work / "exp/t/graph", "--lm", trained / "lm.arpa")
    for system, graph in {"t": "exp/t/graph", "s": "exp/graph"}.items():
        run("finish", work, trained / "test/text", system)
        assert (work / "final/graph.npz").read_bytes() == (work / graph / "graph.npz").read_bytes()


def finish_after_a_change(run, trained, work, fails=False):
    (work / "exp/s/decode/hyp.txt").write_text("test000-000 ONE\n")
    shutil.copy(trained / "first/model.npz", work / "exp/s/tuned")
    return run("finish", work, trained / "test/text", "s", fails=fails).stderr


@pytest.mark.parametrize("earlier_release", [False, True])
@pytest.mark.parametrize("edited", ["hyp.txt", "results.tsv", "final/mfcc.yaml", None])
def test_finish_replaces_its_results_unless_one_was_edited(run, trained, work, edited, earlier_release):
    if earlier_release:
        shutil.copy(work / "exp/s/tuned/model.npz", work / "final")  # it did not compact the model
        as_from_0_2(work)
        (work / "exp/systems").write_text("s\n")
    if edited:
        (work / edited).write_text((work / edited).read_text() + "# mine\n")
    before = {name: data for name, data in contents(work).items() if not name.startswith("exp")}
    run("begin", work)
    error = finish_after_a_change(run, trained, work, fails=bool(edited))
    if edited:
        assert edited in error and before.items() <= contents(work).items()
    else:
        assert (work / "hyp.txt").read_text() == "test000-000 ONE\n"
        assert read_model(work / "final").history == read_model(trained / "first").history


def test_finish_on_a_full_disk_leaves_the_last_results_whole(run, trained, work, monkeypatch):
    def cut_short(source, target, **_):
        target.write_bytes(source.read_bytes()[:100])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = contents(work)
    (work / "exp/s/decode/hyp.txt").write_text("test000-000 ONE\n")
    monkeypatch.setattr(shutil, "copyfile", cut_short)
    assert "No space left" in run("finish", work, trained / "test/text", "s", fails=True).stderr
    assert [name for name, data in before.items() if contents(work)[name] != data] == ["exp/s/decode/hyp.txt"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["--help", "score text text", "lm text /dev/full"])
def test_a_full_device_gives_one_line(tmp_path, command):
    (tmp_path / "text").write_text("a ONE\n")
    with open("/dev/full", "w") as full:
        arguments = [sys.executable, "-m", "mlseg", *command.split()]
        result = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True, cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr in [f"Error: {name}: No space left on device\n" for name in ("standard output", "/dev/full")]


def test_init_obeys_the_lda_dimension_and_refuses_to_keep_a_tree_of_another_size(run, trained, tmp_path):
    command = "init", trained / "test", tmp_path, "--earlier", trained / "model", "--keep-tree"
    run(*command, "--lda-dimension", 5)
    assert read_model(tmp_path).frontend.dimension == 5
    assert "cannot be kept" in run(*command, "--leaves", 99, fails=True).stderr


@pytest.mark.parametrize("earlier_release", [False, True])
def test_tune_takes_a_siblings_lattices_but_not_another_models(run, trained, tmp_path, earlier_release):
    shutil.copytree(trained / "decode", lattices := tmp_path / "decode")
    if earlier_release:
        as_from_0_2(lattices)
    run("tune", trained / "test/text", lattices, trained / "first", tmp_path / "sibling")
    error = run("tune", trained / "test/text", lattices, trained / "hmm", tmp_path / "other", fails=True).stderr
    assert "from another model" in error and not (tmp_path / "other").exists()


def test_a_rerun_may_add_an_input_or_write_beside_one(run, trained, tmp_path):
    run("lang", tmp_path / "lang", "--lexicon", trained / "audio/lexicon.txt")
    run("lang", tmp_path / "lang", "--lexicon", trained / "audio/lexicon.txt", "--text", trained / "test/text")
    folder = shutil.copytree(trained / "graph", tmp_path / "graph")
    for beam in (9, 10):
        run("decode", trained / "test", trained / "model", folder, folder, "--beam", beam)
    assert "beam: 10" in (folder / "decode.yaml").read_text()


def test_a_pipe_is_never_the_same_input_twice(tmp_path):
    def estimate(text):
        command = [sys.executable, "-m", "mlseg", "lm", "--plain", "/dev/stdin", tmp_path / "lm.arpa"]
        return subprocess.run(command, input=text, capture_output=True, text=True)

    assert estimate("ONE\n").returncode == 0
    assert "another input, /dev/stdin" in estimate("TWO\n").stderr
    assert "TWO" not in (tmp_path / "lm.arpa").read_text()
