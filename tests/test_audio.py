import shlex
import struct
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from samples import buzz, write

from mlseg import MlsegError
from mlseg.features.audio import audio_blocks, audio_info, read_audio, utterances_from_files
from mlseg.features.cepstra import MfccSettings, compute_cepstra

CLEAN = (32768 * buzz()).astype(np.float32)


def saved(path, samples=None, rate=16000, **options):
    soundfile.write(path, buzz(rate) if samples is None else samples, rate, **options)
    return utterances_from_files([path])[0]


@pytest.mark.parametrize(
    ("name", "rate", "options", "tolerance"),
    [
        ("a.WAV", 16000, {"subtype": "PCM_16"}, 0.02),
        ("a.wav", 16000, {"subtype": "PCM_U8"}, 1),
        ("a.wav", 22050, {"subtype": "PCM_24"}, 0.2),
        ("a.wav", 44100, {"subtype": "FLOAT"}, 0.2),
        ("a.wav", 192000, {"format": "WAVEX"}, 0.2),
        ("a.flac", 48000, {}, 0.2),
        ("a.aiff", 16000, {}, 0.02),
        ("a.sph", 16000, {"format": "NIST"}, 0.02),
        ("a.ogg", 44100, {}, 2),
        ("a.opus", 48000, {"format": "OGG", "subtype": "OPUS"}, 3),
        ("a.mp3", 44100, {}, 2),
        ('it\'s "à" $x.raw', 16000, {"format": "WAV"}, 0.02),
    ],
)
def test_any_format_gives_the_same_features(tmp_path, name, rate, options, tolerance):
    utterance = saved(tmp_path / name, rate=rate, **options)
    samples = read_audio(utterance, 16000)
    assert samples.dtype == np.float32 and len(samples) == 16000
    assert audio_info(utterance) == (rate, 1.0, 1)
    settings = MfccSettings(high_freq=7000)
    assert abs(compute_cepstra(samples, settings) - compute_cepstra(CLEAN, settings)).mean() < tolerance


@pytest.mark.parametrize("gains", [(1, 0), (0, 1), (1, 1), (1, -1), (0, 0, 0, 1, 0, 0)])
def test_the_voice_may_be_on_any_channel(tmp_path, gains):
    hiss = np.random.default_rng(0).normal(0, 1e-5, (16000, len(gains)))
    utterance = saved(tmp_path / "a.wav", np.outer(buzz(), gains) + hiss)
    np.testing.assert_allclose(abs(read_audio(utterance, 16000)), abs(CLEAN), atol=4)


def test_two_voices_are_mixed_unless_a_channel_is_chosen(tmp_path):
    voices = np.column_stack([buzz(), buzz(seed=1)])
    utterance = saved(tmp_path / "a.wav", voices)
    np.testing.assert_allclose(read_audio(utterance, 16000), 32768 * voices.mean(axis=1), atol=2)
    np.testing.assert_allclose(read_audio(utterance, 16000, channel=1), 32768 * voices[:, 1], atol=2)
    with pytest.raises(MlsegError, match="no channel 2"):
        read_audio(utterance, 16000, channel=2)


@pytest.mark.parametrize("riff", [None, 0, 36, 0xFFFFFFFF])
@pytest.mark.parametrize("length", [0, 0xFFFFFFFF, 0x7FFFF000, 0x7FFFFFFF, 0x80000000])
def test_a_placeholder_length_gives_the_real_samples(tmp_path, riff, length):
    utterance = saved(tmp_path / "a.wav")
    data = bytearray((tmp_path / "a.wav").read_bytes())
    struct.pack_into("<I", data, data.index(b"data") + 4, length)
    if riff is not None:
        struct.pack_into("<I", data, 4, riff)
    write(tmp_path / "a.wav", bytes(data))
    np.testing.assert_allclose(read_audio(utterance, 16000), CLEAN, atol=1.01)


def test_a_streamed_flac_has_no_length(tmp_path):
    utterance = saved(tmp_path / "a.flac")
    data = bytearray((tmp_path / "a.flac").read_bytes())
    data[22:42] = bytes(20)
    write(tmp_path / "a.flac", bytes(data))
    assert audio_info(utterance).seconds == 1
    np.testing.assert_allclose(read_audio(utterance, 16000), CLEAN, atol=1.01)


def test_an_mp3_without_a_length_is_not_taken_for_truncated(tmp_path):
    samples = np.concatenate([np.zeros(16000), buzz(seconds=3)])
    utterance = saved(tmp_path / "a.mp3", samples)
    data = (tmp_path / "a.mp3").read_bytes()
    write(tmp_path / "a.mp3", data[data.index(data[:2], data.index(b"Xing") + 150) :])
    assert len(read_audio(utterance, 16000)) == pytest.approx(len(samples), abs=2500)
    assert audio_info(utterance).seconds == pytest.approx(4, abs=0.2)


def test_an_mp3_whose_length_is_guessed_short_is_not_silently_cut(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.2, 16000)
    utterance = saved(tmp_path / "a.mp3", np.concatenate([noise, np.zeros(20 * 16000), noise, noise]))
    data = (tmp_path / "a.mp3").read_bytes()
    write(tmp_path / "a.mp3", data[data.index(data[:2], data.index(b"Xing") + 150) :])
    assert len(read_audio(utterance, 16000)) == pytest.approx(23 * 16000, abs=2500)


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "FLAC", "OGG", "MP3", "NIST", "AIFF", "RF64", "W64", "AU"])
@pytest.mark.parametrize("share", [0.6, 0.99])
def test_a_truncated_file_gives_what_it_has_and_warns_past_a_second(tmp_path, caplog, kind, share):
    utterance = saved(tmp_path / "cut", np.tile(buzz(), 8), format=kind)
    whole, data = read_audio(utterance, 16000), (tmp_path / "cut").read_bytes()
    write(tmp_path / "cut", data[: int(len(data) * share)])
    samples = read_audio(utterance, 16000)
    assert share - (0.25 if kind == "OGG" else 0.04) < len(samples) / len(whole) < 1
    np.testing.assert_allclose(samples[:-1200], whole[: len(samples) - 1200], atol=1)
    assert audio_info(utterance).seconds == len(samples) / 16000
    # An Ogg file's header gives no length.
    assert caplog.text.count("less audio than its header says") == (share < 0.9 and kind != "OGG")
    with pytest.raises(MlsegError, match="the audio ends at"):
        read_audio(replace(utterance, start=1, end=len(samples) / 16000 + 0.6), 16000)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>not found</html>" * 50, "not a recording"),
        (b"RIFF\0\0\0\0WAVE", "damaged"),
        (b"NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\n", "sph2pipe"),
        (None, "No such file"),
    ],
)
def test_what_is_not_audio_is_named(tmp_path, content, cause):
    if content is not None:
        write(tmp_path / "a.wav", content)
    with pytest.raises(MlsegError, match=rf"a\.wav: .*{cause}"):
        read_audio(utterances_from_files([tmp_path / "a.wav"])[0], 16000)


def test_samples_that_are_not_numbers_are_refused(tmp_path):
    with pytest.raises(MlsegError, match="not numbers"):
        read_audio(saved(tmp_path / "a.wav", np.full(800, np.nan), subtype="FLOAT"), 16000)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3"])
@pytest.mark.parametrize(("end", "last"), [(2.5, 40000), (None, 48000), (3.02, 48000)])
def test_a_segment_is_a_slice_of_the_recording(tmp_path, name, end, last):
    utterance = saved(tmp_path / name, buzz(seconds=3))
    part = read_audio(replace(utterance, start=1.25, end=end), 16000)
    np.testing.assert_allclose(part, read_audio(utterance, 16000)[20000:last], atol=0.1)


@pytest.mark.parametrize(("start", "end"), [(0, 2), (1.5, None)])
def test_a_segment_well_past_the_end_is_refused(tmp_path, start, end):
    with pytest.raises(MlsegError, match=r"ends at 1\.00"):
        read_audio(replace(saved(tmp_path / "a.wav"), start=start, end=end), 16000)


def test_a_long_recording_comes_in_seamless_blocks(tmp_path):
    tone = 0.5 * np.sin(2 * np.pi * 441 * np.arange(48000 * 20) / 48000)
    blocks = list(audio_blocks(saved(tmp_path / "a.wav", np.column_stack([tone, tone]), 48000), 16000))
    assert max(map(len, blocks)) < 6 * 16000
    np.testing.assert_allclose(np.concatenate(blocks)[200:-200], 32768 * tone[::3][200:-200], atol=3)


def test_a_command_runs_only_when_allowed_and_once_for_its_segments(tmp_path):
    utterance = saved(tmp_path / "a.wav")
    runs = tmp_path / "runs"
    piped = replace(utterance, audio=f"echo run >>{shlex.quote(str(runs))}; cat {shlex.quote(utterance.audio)} |")
    with pytest.raises(MlsegError, match="--allow-pipes"):
        read_audio(piped, 16000)
    assert not runs.exists()
    halves = [read_audio(replace(piped, start=t, end=t + 0.5), 16000, allow_pipes=True) for t in (0, 0.5)]
    np.testing.assert_allclose(np.concatenate(halves), CLEAN, atol=1.01)
    assert runs.read_text() == "run\n"
    saved(tmp_path / "a.wav", buzz(seconds=2))
    assert audio_info(piped, allow_pipes=True).seconds == 2


def test_a_failing_command_is_reported(tmp_path):
    command = shlex.join([sys.executable, "-c", "raise SystemExit('no tape')"]) + " |"
    with pytest.raises(MlsegError, match="status 1: no tape"):
        read_audio(replace(saved(tmp_path / "a.wav"), audio=command), 16000, allow_pipes=True)


def test_files_get_distinct_ids(tmp_path):
    names = ["ann/one.wav", "bob/one.wav", "bob/my two.wav", "bob/three.wav", "bob/three.flac", "bob/three-2.wav"]
    ids = [utterance.id for utterance in utterances_from_files(tmp_path / name for name in names)]
    assert ids == ["ann-one", "bob-one", "my_two", "three", "three-3", "three-2"]
