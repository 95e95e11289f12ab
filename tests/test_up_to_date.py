"""A stage knows whether its output is up to date."""

import logging
import os
import shutil

import pytest

from mlseg import stages
from mlseg.runtime import record


@pytest.fixture
def skips(run, caplog):
    """Whether a command found its output up to date."""
    caplog.set_level(logging.INFO, "mlseg")

    def call(*arguments):
        caplog.clear()
        run(*arguments)
        return "is up to date" in caplog.text

    return call


@pytest.fixture
def work(run, trained, tmp_path):
    """Two speakers' audio, features and a subset, all in one folder."""
    for speaker in ("test000", "test001"):
        shutil.copytree(trained / "audio/test" / speaker, tmp_path / "work/audio" / speaker)
    run("prepare", "folder", tmp_path / "work/audio", tmp_path / "work/all")
    run("mfcc", tmp_path / "work/all")
    run("subset", tmp_path / "work/all", tmp_path / "work/one", "--speakers", "test000")
    return tmp_path / "work"


def test_settings_inputs_outputs_and_code_count_but_jobs_and_times_do_not(skips, tmp_path, monkeypatch):
    text, out = tmp_path / "text", tmp_path / "lm.arpa"
    text.write_text("a ONE TWO\n")
    assert [skips("lm", text, out), skips("lm", text, out, "--jobs", 3)] == [False, True]
    os.utime(text, (1, 1))
    assert skips("lm", text, out)
    assert [skips("lm", text, out, "--order", 2), skips("lm", text, out), skips("lm", text, out)] == [
        False,
        False,
        True,
    ]
    text.write_text("a ONE SIX\n")
    os.utime(text, (1, 1))
    assert not skips("lm", text, out) and "SIX" in out.read_text()
    out.unlink()
    assert not skips("lm", text, out) and not skips("lm", text, out, "--force")
    monkeypatch.setattr(record, "code_state", lambda: "another release")
    monkeypatch.setenv("MLSEG_KEEP", "1")
    assert skips("lm", text, out)
    monkeypatch.delenv("MLSEG_KEEP")
    assert [skips("lm", text, out), skips("lm", text, out)] == [False, True]
    monkeypatch.setenv("MLSEG_FORCE", "1")
    assert not skips("lm", text, out)


def test_what_was_printed_is_printed_again(run, trained, tmp_path, caplog):
    arguments = trained / "test/text", trained / "decode", trained / "model", tmp_path / "tuned"
    assert run("tune", *arguments).stdout == run("tune", *arguments).stdout == f"{stages.tune(*arguments)}\n" != "\n"
    assert "up to date" in caplog.text
    (tmp_path / "text").write_text("a R2D2\n")
    for _ in range(2):
        caplog.clear()
        run("lang", tmp_path / "lang", "--text", tmp_path / "text")
        assert "have digits" in caplog.text


def test_audio_and_archives_behind_an_index_count(run, skips, trained, work, tmp_path):
    decode = "decode", work / "one", trained / "model", trained / "graph", tmp_path / "out"
    run(*decode)
    run("formants", work / "all")
    assert skips("mfcc", work / "all") and skips("formants", work / "all") and skips(*decode)
    run("mfcc", work / "all", "--force")  # the same features, so nothing that follows is out of date
    assert skips(*decode)
    first, second, *_ = sorted((work / "audio/test001").glob("*.wav"))
    shutil.copy(first, second)
    assert not skips("mfcc", work / "all")
    assert "has been replaced" in run(*decode, fails=True).stderr


def test_a_moved_folder_works_and_is_still_up_to_date(run, skips, trained, work, tmp_path):
    run("decode", work / "one", trained / "model", trained / "graph", work / "before")
    moved = work.rename(tmp_path / "moved")
    assert skips("mfcc", moved / "all")
    assert skips("decode", moved / "one", trained / "model", trained / "graph", moved / "before")
    run("decode", moved / "one", trained / "model", trained / "graph", moved / "after")
    assert (moved / "after/hyp.txt").read_text() == (moved / "before/hyp.txt").read_text()
    run("subset", moved / "all", moved / "one", "--speakers", "test000")
    assert str(moved / "all/feats.ark") in (moved / "one/feats.scp").read_text()


def test_the_stages_before_the_chosen_one_let_an_edit_stand_unless_their_input_changes(run, work, monkeypatch):
    prepare, edited = ("prepare", "folder", work / "audio", work / "all"), work / "all/utt2spk"
    edited.write_text(mine := edited.read_text().replace(" test001", " luis"))
    monkeypatch.setenv("MLSEG_KEEP", "1")
    run(*prepare)
    assert edited.read_text() == mine
    next((work / "audio/test000").glob("*.wav")).unlink()
    assert "has been edited" in run(*prepare, fails=True).stderr
    assert edited.read_text() == mine


def test_a_copy_stays_up_to_date_when_it_gets_features_of_its_own(skips, work):
    steps = [("subset", work / "all", work / "copy"), ("mfcc", work / "copy", "--num-ceps", 10)]
    assert [skips(*step) for step in steps * 2] == [False, False, True, True]
    (work / "copy/feats.scp").unlink()
    assert not skips(*steps[0])
