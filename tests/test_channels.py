"""A speaker on each channel, from tables, TextGrids and Kaldi's data directories."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from samples import buzz, write

from mlseg import MlsegError
from mlseg.features.audio import read_audio
from mlseg.features.cepstra import read_feature_settings
from mlseg.formats.archive import read_entry, read_index
from mlseg.formats.datadir import read_data
from mlseg.formats.spoken import Label, Transcript, as_ctm, join_transcripts
from mlseg.formats.textgrid import write_textgrid

VOICES = np.column_stack([buzz(), buzz(seed=1)])


def table(folder, left, right, samples=VOICES):
    soundfile.write(folder / "call.flac", samples, 16000)
    return write(folder / "t.csv", f"audio,Channel,text\ncall.flac,{left},yes\ncall.flac,{right},no\n")


def channels_read(data):
    """Which column of VOICES each utterance's samples are."""
    errors = [abs(read_audio(each, 16000)[:, None] - 32768 * VOICES).max(axis=0) for each in read_data(data)]
    return [int(error.argmin()) if error.min() < 1.01 else None for error in errors]


@pytest.mark.parametrize("labels", [("0", "1"), ("1", "2"), ("A", "b"), ("Left", "right"), ("L", "R"), ("ch1", "ch2")])
def test_a_tables_channels_survive_prepare_and_subset(run, tmp_path, labels):
    run("prepare", "folder", table(tmp_path, *labels), tmp_path / "data")
    run("subset", tmp_path / "data", tmp_path / "copy")
    assert channels_read(tmp_path / "copy") == [0, 1]
    assert len({each.speaker for each in read_data(tmp_path / "copy")}) == 2
    assert (tmp_path / "copy/reco2file_and_channel").read_text() == "call-A call A\ncall-B call B\n"


@pytest.mark.parametrize(
    ("labels", "cause"), [(("1", "1"), "from 0 or from 1"), (("A", "lapel"), ":3: `lapel` is not")]
)
def test_an_unclear_channel_is_refused(run, tmp_path, labels, cause):
    assert cause in run("prepare", "folder", table(tmp_path, *labels), tmp_path / "data", fails=True).stderr


def test_a_column_of_other_channels_is_named_and_not_used(run, tmp_path, caplog):
    soundfile.write(tmp_path / "a.wav", VOICES, 16000)
    run("prepare", "folder", write(tmp_path / "t.csv", "audio,channel,text\na.wav,Radio 4,yes\n"), tmp_path / "data")
    assert "the column `channel` is not used" in caplog.text and channels_read(tmp_path / "data") == [None]


def test_kaldis_channels_are_kept_and_reach_the_features(run, tmp_path):
    soundfile.write(tmp_path / "call.wav", VOICES, 16000)
    soundfile.write(tmp_path / "right.wav", VOICES[:, 1], 16000)
    write(tmp_path / "wav.scp", "caller call.wav\ncallee call.wav\nmono right.wav\n")
    sides = write(tmp_path / "reco2file_and_channel", "callee sw1 2\ncaller sw1 1\nmono sw2 B\n")
    run("subset", tmp_path, copy := tmp_path / "copy")
    assert (copy / sides.name).read_text() == sides.read_text() and not (copy / "segments").exists()
    for stage, archive in (("mfcc", "feats"), ("formants", "formants")):
        run(stage, copy)
        callee, caller, mono = map(read_entry, read_index(copy / f"{archive}.scp").values())
        assert np.array_equal(callee, mono) and not np.allclose(caller, mono)
    write(copy / sides.name, sides.read_text().replace("sw1 2", "sw1 1"))
    with pytest.raises(MlsegError, match="stale"):
        read_feature_settings(copy)
    write(tmp_path / "segments", "a caller 0 1 1\nb caller 0 1\n")
    assert channels_read(tmp_path) == [1, 0]


def conversation(folder, tiers, gains, rate=16000):
    """`gains` has each tier's gain in each channel."""
    samples = np.random.default_rng(0).normal(0, 1e-4, (4 * rate, len(gains[0])))
    for seed, (intervals, gain) in enumerate(zip(tiers.values(), gains, strict=True)):
        for start, end, _ in intervals:
            voice = buzz(rate, end - start, seed)
            samples[round(start * rate) :][: len(voice)] += np.outer(voice, gain)
    folder.mkdir(exist_ok=True)
    soundfile.write(folder / "talk.wav", samples, rate)
    write_textgrid(folder / "talk.TextGrid", 4, tiers)
    return folder


TURNS = {"ann": [(0, 1.5, "a"), (3.2, 3.8, "a")], "bob": [(1, 3, "b")]}


@pytest.mark.parametrize(
    ("tiers", "gains", "expected"),
    [
        (TURNS, [(1, 0), (0, 1)], ["A", "B", "A"]),
        (TURNS, [(0.4, 1), (0.05, 0.02)], ["B", "A", "B"]),
        (TURNS, [(0, 0, 1), (0, 1, 0.1)], ["C", "B", "C"]),
        (TURNS, [(1, 0), (0.1, 0)], ["A", "A", "A"]),
        (TURNS, [(1, 0.9), (0.9, 1)], ["", "", ""]),
        ({"ann": [(0, 3, "a")], "bob": [(1, 1.4, "mhm")]}, [(1, 0.1), (0.05, 0.5)], ["A", "B"]),
    ],
)
def test_a_tier_is_read_from_the_channel_where_it_is_louder(run, tmp_path, caplog, tiers, gains, expected):
    run("prepare", "folder", conversation(tmp_path / "in", tiers, gains, 11025), tmp_path / "data")
    utterances = read_data(tmp_path / "data")
    assert [each.channel for each in utterances] == expected and {each.recording for each in utterances} == {"talk"}
    assert (f"the tier `bob` is read from channel {expected[1]}" in caplog.text) == bool(expected[1])


def test_one_tier_for_both_sides_loses_neither(run, tmp_path):
    folder = conversation(tmp_path / "in", TURNS, [(1, 0), (0, 0.5)])
    write_textgrid(folder / "talk.TextGrid", 4, {"all": [(0, 4, "a b a")]})
    run("prepare", "folder", folder, tmp_path / "data")
    assert [each.channel for each in read_data(tmp_path / "data")] == [""]


def test_ctm_has_each_channel_in_turn():
    sides = {"x": ("B", 0.0), "y": ("A", 1.0), "z": ("B", 2.0)}
    parts = [Transcript(key, "", 3, [Label(at, at + 1, key, 1)], channel) for key, (channel, at) in sides.items()]
    (whole,) = join_transcripts(parts, dict.fromkeys(sides, "call"))
    assert whole.text == "x y z"
    assert [line.split()[1::3] for line in as_ctm(whole).splitlines()] == [["A", "y"], ["B", "x"], ["B", "z"]]


def test_kaldi_computes_our_features_from_our_directory_by_the_documented_steps(run, peer, tmp_path):
    peer("sox")
    soundfile.write(tmp_path / "it's a call.flac", VOICES, 16000)
    soundfile.write(tmp_path / "mono.flac", buzz(), 16000)
    rows = "audio,channel,start,end,text\nit's a call,A,0,.5,a\nit's a call,B,.25,,b\nmono,,,,c\n"
    run("prepare", "folder", write(tmp_path / "t.csv", rows), data := tmp_path / "data/all")
    run("mfcc", data)
    assert [line.split()[3] for line in (data / "segments").read_text().splitlines()] == ["0.5", "1.0", "1.0"]
    assert len((data / "reco2file_and_channel").read_text().splitlines()) == 3
    page = (Path(__file__).parent.parent / "docs/kaldi.md").read_text("utf-8")
    steps = re.search(r"```bash\n(mlseg subset data/all kaldi/all\n)(.*?)```", page, re.DOTALL)
    run("subset", data, tmp_path / "kaldi/all")
    extract = f"{peer('extract-segments')} scp:kaldi/all/wav.scp kaldi/all/segments ark:-"
    compute = f"{peer('compute-mfcc-feats')} --dither=0 ark:- ark,scp:kaldi.ark,kaldi.scp"
    subprocess.run(["bash", "-ec", f"{steps[2]}{extract} | {compute}"], cwd=tmp_path, check=True)
    ours, theirs = read_index(data / "feats.scp"), read_index(tmp_path / "kaldi.scp")
    for key, entry in ours.items():
        np.testing.assert_allclose(read_entry(theirs[key]), read_entry(entry), atol=0.02)


def test_each_speaker_is_aligned_and_transcribed_from_their_own_channel(run, trained, tmp_path):
    pair = read_data(trained / "test")[::8][:2]
    voices = [read_audio(each, 16000) / 32768 for each in pair]
    length = max(map(len, voices))
    soundfile.write(tmp_path / "call.wav", np.column_stack([np.pad(v, (0, length - len(v))) for v in voices]), 16000)
    rows = "".join(f"call.wav,{side},{' '.join(each.words)}\n" for side, each in zip("AB", pair, strict=True))
    run("prepare", "folder", write(tmp_path / "t.csv", f"audio,channel,text\n{rows}"), data := tmp_path / "data")
    run("align", data, trained / "model", tmp_path / "out")
    heard = run("transcribe", trained / "model", data, "--graph", trained / "graph", "--format", "ctm").stdout
    expected = [["call", side, word] for side, each in zip("AB", pair, strict=True) for word in each.words]
    for ctm in ((tmp_path / "out/words.ctm").read_text(), heard):
        assert [[*fields[:2], fields[4]] for fields in map(str.split, ctm.splitlines())] == expected
