import shutil
import subprocess
import tracemalloc

import numpy as np
import pytest
import soundfile
from samples import buzz, make_data, write

from mlseg import MlsegError
from mlseg.features.cepstra import (
    MfccSettings,
    compute_cepstra,
    frame_count,
    frame_times,
    read_feature_settings,
    stream_cepstra,
)
from mlseg.features.spectrum import PowerSpectrum
from mlseg.formats.archive import read_archive


def features(folder):
    return dict(read_archive(folder / "feats.ark"))


def kaldi_features(peer, folder, *options):
    ark = folder / "kaldi.ark"
    command = [peer("compute-mfcc-feats"), "--dither=0", *options, f"scp:{folder}/wav.scp", f"ark:{ark}"]
    subprocess.run(command, check=True, capture_output=True)
    return dict(read_archive(ark))


@pytest.mark.parametrize("rate", [4000, 8000, 11000, 16000, 44100])
def test_the_spectrum_equals_a_plain_fourier_transform(rate):
    spectrum = PowerSpectrum(rate)
    samples = np.random.default_rng(0).normal(50, 100, 2 * rate).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(samples.astype(float), spectrum.length)[:: spectrum.shift]
    frames = frames - frames.mean(axis=1, keepdims=True)
    windowed = (frames - 0.97 * np.roll(frames, 1, axis=1)) * np.hanning(spectrum.length) ** 0.85
    size = 1 << (spectrum.length - 1).bit_length()
    each_bin = np.isclose(np.fft.rfftfreq(size, 1 / rate)[1:, None], spectrum.frequencies).astype(np.float32)
    power, energy = spectrum.band_energies(samples, frame_count(len(samples), rate), each_bin)
    np.testing.assert_allclose(np.sqrt(power.T), abs(np.fft.rfft(windowed, size))[:, 1:], atol=0.02)
    np.testing.assert_allclose(energy, (frames**2).sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize(
    ("rate", "ours", "theirs"),
    [
        (16000, [], []),
        (8000, [], []),
        (44100, ["--sample-rate=44100"], []),
        (16000, ["--no-use-energy"], ["--use-energy=false"]),
        (16000, *2 * [["--num-ceps=40", "--num-mel-bins=40", "--low-freq=40", "--high-freq=-400"]]),
    ],
)
def test_cepstra_match_kaldi(tmp_path, run, peer, rate, ours, theirs):
    make_data(tmp_path, 2, rate=rate)
    noise = np.random.default_rng(0).normal(0.1, 0.05, rate)
    soundfile.write(tmp_path / "u00.wav", np.concatenate([noise, np.zeros(rate // 4), np.full(rate // 4, 0.25)]), rate)
    soundfile.write(tmp_path / "u01.wav", buzz(rate) + noise / 20, rate)
    run("mfcc", tmp_path, *ours)
    expected = kaldi_features(peer, tmp_path, f"--sample-frequency={rate}", *theirs)
    assert list(features(tmp_path)) == list(expected) == ["u00", "u01"]
    for key, cepstra in features(tmp_path).items():
        np.testing.assert_allclose(cepstra, expected[key], atol=1e-2)


def test_cepstra_of_real_speech_match_kaldi(tmp_path, run, peer, corpus):
    run("prepare", "fsdd", corpus("fsdd"), tmp_path)
    run("mfcc", tmp_path)
    ours, theirs = features(tmp_path), kaldi_features(peer, tmp_path, "--sample-frequency=8000")
    assert len(ours) == len(theirs) == 3000
    assert max(abs(ours[key] - theirs[key]).max() for key in theirs) < 1e-2


@pytest.mark.parametrize("warp", [0.85, 1.1])
def test_the_warp_is_kaldis(tmp_path, peer, warp):
    make_data(tmp_path, 1)
    samples = soundfile.read(tmp_path / "u00.wav", dtype="int16")[0]
    expected = kaldi_features(peer, tmp_path, f"--vtln-warp={warp}")["u00"]
    np.testing.assert_allclose(compute_cepstra(samples, MfccSettings(), warp), expected, atol=1e-2)


def test_frames():
    assert [frame_count(samples, 16000) for samples in (0, 399, 400, 559, 560)] == [0, 0, 1, 1, 2]
    np.testing.assert_allclose(frame_times(2), [0.0125, 0.0225])
    assert compute_cepstra(np.zeros(399), MfccSettings()).shape == (0, 13)


def test_blocks_give_the_same_cepstra_as_the_whole():
    samples = (32768 * buzz(seconds=3)).astype(np.float32)
    blocks = np.split(samples, [0, 7, 390, 401, 9000, 9001, 40000])
    np.testing.assert_allclose(
        stream_cepstra(blocks, MfccSettings()), compute_cepstra(samples, MfccSettings()), atol=1e-3
    )


def test_silence_clipping_and_offset_give_finite_features():
    clean = 32768 * buzz()
    for samples in (np.zeros(800), np.full(800, 32767.0), np.clip(100 * clean, -32768, 32767)):
        assert np.isfinite(compute_cepstra(samples, MfccSettings())).all()
    shifted = compute_cepstra(clean + 9000, MfccSettings())
    np.testing.assert_allclose(shifted, compute_cepstra(clean, MfccSettings()), atol=1e-2)


def test_a_long_recording_is_never_held_whole(tmp_path, run):
    make_data(tmp_path, 1)
    second = np.column_stack([buzz(48000)] * 2)
    with soundfile.SoundFile(tmp_path / "u00.wav", "w", 48000, 2) as file:
        for _ in range(180):
            file.write(second)
    run("mfcc", "--help")
    tracemalloc.start()
    run("mfcc", tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(features(tmp_path)["u00"]) == 17998
    assert peak < (tmp_path / "u00.wav").stat().st_size * 0.7


@pytest.mark.parametrize(
    ("rates", "chosen", "message"),
    [
        ([8000, 8000], 8000, "sample rate 8000 Hz"),
        ([44100, 192000], 16000, "sample rate 16000 Hz"),
        ([11025], 11000, "sample rate 11000 Hz"),
        ([8000, 16000, 48000], 8000, "2 of the 3 have more"),
        ([8000] + 24 * [16000], 16000, "1 of 25 recordings have less bandwidth"),
    ],
)
def test_the_rate_follows_the_corpus(tmp_path, run, caplog, rates, chosen, message):
    make_data(tmp_path, len(rates), seconds=0.01)
    for index, rate in enumerate(rates):
        soundfile.write(tmp_path / f"u{index:02}.wav", buzz(rate, 0.2), rate)
    run("mfcc", tmp_path)
    assert read_feature_settings(tmp_path).sample_rate == chosen
    assert message in caplog.text
    assert [len(cepstra) for cepstra in features(tmp_path).values()] == [18] * len(rates)


def test_saved_settings_make_matching_features_and_warn_of_narrow_audio(tmp_path, run, caplog):
    train, test = make_data(tmp_path / "train"), make_data(tmp_path / "test", rate=8000)
    run("mfcc", train, "--num-ceps", 20, "--allow-pipes")
    run("mfcc", test, "--config", train / "mfcc.yaml")
    assert read_feature_settings(test) == read_feature_settings(train) == MfccSettings(sample_rate=16000, num_ceps=20)
    assert "less bandwidth" in caplog.text


def test_bad_files_are_listed_and_the_rest_are_unaffected(tmp_path, run):
    make_data(tmp_path, 8)
    run("mfcc", tmp_path, "--jobs", 1)
    before = features(tmp_path)
    write(tmp_path / "u00.wav", b"")
    write(tmp_path / "u02.wav", (tmp_path / "u02.wav").read_bytes()[:20])
    soundfile.write(tmp_path / "u04.wav", np.zeros(300), 16000)
    run("mfcc", tmp_path, "--jobs", 3)
    failed = dict(line.split(" ", 1) for line in (tmp_path / "mfcc.failed").read_text().splitlines())
    assert "empty" in failed["u00"] and "damaged" in failed["u02"] and "shorter than one frame" in failed["u04"]
    assert features(tmp_path).keys() == before.keys() - failed.keys()
    for key, cepstra in features(tmp_path).items():
        np.testing.assert_array_equal(cepstra, before[key])


def test_commands_need_the_flag(tmp_path, run):
    make_data(tmp_path, 1)
    write(tmp_path / "wav.scp", f"u00 cat '{tmp_path}/u00.wav' |\n")
    assert "--allow-pipes" in run("mfcc", tmp_path, fails=True).output
    assert not (tmp_path / "feats.scp").exists()
    run("mfcc", tmp_path, "--allow-pipes")
    assert len(features(tmp_path)["u00"]) == 48


@pytest.mark.parametrize("option", ["--num-ceps=30", "--num-mel-bins=400", "--high-freq=9000", "--sample-rate=7"])
def test_contradictory_settings_are_named(tmp_path, run, option):
    name = option[2:].split("=")[0].replace("-", "_")
    assert name in run("mfcc", make_data(tmp_path, 1), option, fails=True).output


@pytest.mark.parametrize(
    "edit",
    [
        lambda folder: soundfile.write(folder / "u01.wav", buzz(seconds=0.6), 16000),
        lambda folder: write(folder / "wav.scp", f"u00 {folder}/u01.wav\nu01 {folder}/u00.wav\n"),
        lambda folder: write(folder / "segments", "u00 u00 0 0.3\nu01 u01 0 -1\n"),
        lambda folder: write(folder / "feats.ark", (folder / "feats.ark").read_bytes()[:-1]),
    ],
)
def test_stale_features_are_refused(tmp_path, run, edit):
    run("mfcc", make_data(tmp_path, 2))
    edit(tmp_path)
    with pytest.raises(MlsegError, match="run `mlseg mfcc"):
        read_feature_settings(tmp_path)


def test_features_stay_fresh_through_harmless_changes(tmp_path, run):
    data = make_data(tmp_path / "data")
    run("mfcc", data)
    copy = shutil.copytree(data, tmp_path / "copy", copy_function=shutil.copy)
    write(copy / "wav.scp", (copy / "wav.scp").read_text().replace("\n", "\r\n"))
    write(copy / "text", "u00 OTHER WORDS\n")
    (data / "feats.ark").unlink()
    assert read_feature_settings(copy) == MfccSettings(sample_rate=16000)
    (copy / "mfcc.stamp").unlink()
    assert read_feature_settings(copy) is None
