from dataclasses import replace

import numpy as np
import pytest
import soundfile

from mlseg import MlsegError
from mlseg.corpus.synthetic import LEXICON, make_demo_corpus
from mlseg.formants.rules import RULES, apply_rules
from mlseg.formants.waveform import Voice, synthesise
from mlseg.formats.datadir import read_data
from mlseg.runtime.pool import start_workers
from mlseg.runtime.workers import Workers

SMALL = {"train_speakers": 3, "test_speakers": 2, "utterances": 2}


def test_every_phone_gives_bounded_sound_of_the_length_asked():
    phones = [phone for phone in RULES if phone != "SIL"]
    assert len(phones) == 39
    for voice in Voice(), Voice(scale=1.3, f0=250):
        controls = apply_rules(phones, [10] * 39, voice)
        assert (np.diff(controls.formants, axis=1) > 0).all()
        sound = synthesise(controls, voice, np.random.default_rng(0))
        peaks = np.abs(sound).reshape(39, 1600).max(axis=1)
        assert peaks.min() > 1e-3 and peaks.max() < 2


def test_praat_hears_the_formants_and_pitch_asked_for():
    parselmouth = pytest.importorskip("parselmouth")
    voice = Voice()
    controls = replace(apply_rules(["eh1"], [40], voice), f0=np.full(40, 100.0))
    sound = parselmouth.Sound(synthesise(controls, voice, np.random.default_rng(0)).astype(float), 16000)
    formant = sound.to_formant_burg(maximum_formant=5000)
    found = [formant.get_value_at_time(k, 0.2) for k in (1, 2, 3)]
    np.testing.assert_allclose(found, controls.formants[20, :3], rtol=0.04)
    assert sound.to_pitch().get_value_at_time(0.2) == pytest.approx(100, abs=0.5)


def test_an_unknown_phone_is_named():
    with pytest.raises(MlsegError, match="phone QQ"):
        apply_rules(["QQ"], [5], Voice())


def test_the_demo_corpus_does_not_depend_on_jobs(tmp_path):
    make_demo_corpus(tmp_path / "one", Workers(), **SMALL)
    with start_workers(2) as workers:
        make_demo_corpus(tmp_path / "two", workers, **SMALL)
    files = [path for path in (tmp_path / "one").rglob("*") if path.is_file()]
    assert len(files) == 10 + 4
    for path in files:
        assert path.read_bytes() == (tmp_path / "two" / path.relative_to(tmp_path / "one")).read_bytes()
    assert "synthetic" in (tmp_path / "one" / "README.txt").read_text()


def test_prepare_makes_the_demo_once_with_other_speakers_to_test(tmp_path, run):
    source = tmp_path / "corpus"
    parts = {}
    for part in "train", "test":
        run("prepare", "demo", source, tmp_path / part, "--part", part, "--jobs", 1)
        parts[part] = read_data(tmp_path / part)
        if part == "train":
            (source / "README.txt").write_text("kept")
    assert (source / "README.txt").read_text() == "kept"
    assert not {u.speaker for u in parts["train"]} & {u.speaker for u in parts["test"]}
    assert {word for u in parts["test"] for word in u.words} == set(LEXICON)
    assert 5 < sum(soundfile.info(u.audio).duration for u in parts["train"]) / 60 < 10


def test_the_demo_leaves_a_folder_of_other_files_alone(tmp_path, run):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "lexicon.txt").write_text("mine")
    result = run("prepare", "demo", tmp_path / "mine", tmp_path / "data", "--part", "test", fails=True)
    assert "not the demo corpus" in result.output
    with pytest.raises(MlsegError, match="not empty"):
        make_demo_corpus(tmp_path / "mine", Workers(), **SMALL)
    assert [path.read_text() for path in (tmp_path / "mine").iterdir()] == ["mine"]
