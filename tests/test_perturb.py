"""Copies of a corpus at other speeds."""

import numpy as np
import pytest
import soundfile
from samples import make_data, write

from mlseg.corpus.speeds import copies_among
from mlseg.features.audio import read_audio
from mlseg.formats.archive import read_index
from mlseg.formats.datadir import read_data


@pytest.fixture
def data(run, tmp_path):
    """Two segments of a 1 kHz tone at 8 kHz."""
    write(tmp_path / "data/wav.scp", f"tone {tmp_path}/tone.wav\n")
    write(tmp_path / "data/segments", "a tone 0 1\nb tone 1 3\n")
    write(tmp_path / "data/text", "a ONE\nb TWO THREE\n")
    write(tmp_path / "data/utt2spk", "a ana\nb ana\n")
    soundfile.write(tmp_path / "tone.wav", 0.5 * np.sin(2 * np.pi * np.arange(24000) / 8), 8000)
    run("mfcc", tmp_path / "data")
    return tmp_path / "data"


def test_a_copy_is_another_speakers_with_the_same_words_at_another_length_and_pitch(run, data, tmp_path):
    run("perturb", data, tmp_path / "out")
    found = {each.id: each for each in read_data(tmp_path / "out")}
    assert len(found) == 6 and [found[key] for key in "ab"] == read_data(data)
    for speed in (0.9, 1.1):
        copy = found[f"sp{speed}-b"]
        samples = read_audio(copy, 8000)
        assert (copy.speaker, copy.words) == (f"sp{speed}-ana", ("TWO", "THREE"))
        assert len(samples) == pytest.approx(16000 / speed, abs=2) and soundfile.info(copy.audio).samplerate == 8000
        assert np.abs(np.fft.rfft(samples)).argmax() * 8000 / len(samples) == pytest.approx(1000 * speed, abs=1)


def test_a_speaker_whose_name_looks_like_a_speed_is_no_copy():
    assert copies_among({"sp01-a", "sp2-a", "sp0.9-sp01-a", "b", "sp1.1-b"}) == {"sp0.9-sp01-a", "sp1.1-b"}


def test_a_part_takes_its_copies_and_their_features_from_the_whole(run, tmp_path):
    whole, part, out = make_data(tmp_path / "whole"), tmp_path / "part", tmp_path / "out"
    for command in (
        ("mfcc", whole),
        ("perturb", whole, out),
        ("mfcc", out),
        ("subset", whole, part, "--speakers", "s1"),
    ):
        run(*command)
    run("perturb", part, tmp_path / "own", "--earlier", out)
    index = read_index(tmp_path / "own/feats.scp")
    assert set(index) == {f"{speed}{key}" for speed in ("", "sp0.9-", "sp1.1-") for key in ("u01", "u03")}
    assert index.items() <= read_index(out / "feats.scp").items()
    assert "lacks u00" in run("perturb", whole, tmp_path / "x", "--earlier", tmp_path / "own", fails=True).stderr


def test_a_long_or_perturbed_corpus_gets_no_copies_and_old_ones_go(run, data, tmp_path):
    run("perturb", data, out := tmp_path / "out", "--up-to-minutes", 1)
    run("mfcc", out)
    assert "has copies at these speeds already" in run("perturb", out, tmp_path / "twice", fails=True).stderr
    run("perturb", out, tmp_path / "twice", "--up-to-minutes", 1)
    run("perturb", data, out, "--up-to-minutes", 0.01)
    assert not [*tmp_path.glob("twice/wav.scp"), *out.glob("wav.scp"), *out.glob("audio/*")]
    assert "`speeds` must" in run("perturb", data, out, "--speeds", "1", fails=True).stderr
