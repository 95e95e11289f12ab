"""Voice activity detection, and what the stages make of noise, music, long pauses and changes of level."""

import shutil

import numpy as np
import pytest
import soundfile
import soxr

from mlseg.corpus.survey import read_corpus
from mlseg.features import speech_network
from mlseg.features.cepstra import MfccSettings, compute_cepstra
from mlseg.features.cmvn import cepstral_stats, levelled
from mlseg.features.speech import detect_speech, even_stretches, louder_frames
from mlseg.features.speech_network import speech_odds, window_maxima
from mlseg.formats.archive import ArchiveWriter, read_archive
from mlseg.formats.datadir import read_data, read_transcripts
from mlseg.language.wer import edit_distance
from mlseg.model.frontend import make_frontend
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.settings import Settings, bundled
from mlseg.runtime.workers import Workers
from mlseg.search.decoder import Decoder

RATE, QUIET = 16000, 10 ** (-30 / 20)


def other_sounds(seconds):
    rng, time = np.random.default_rng(0), np.arange(seconds * RATE) / RATE
    hiss, notes = rng.standard_normal(len(time)), 220 * 2 ** (rng.integers(12, size=4 * seconds) / 12)
    pitch = notes.repeat(RATE // 4)
    return {
        "dither": (hiss / 2).round() / 32768,
        "hiss": 0.1 * hiss,
        "gusts": 0.03 * np.convolve(hiss, np.ones(8), "same") * (1.1 + np.sin(20 * time)),
        "hum": 0.1 * np.sign(np.sin(2 * np.pi * 50 * time)),
        "beeps": 0.3 * np.sin(2 * np.pi * 880 * time) * (time % 0.6 < 0.25),
        "sweep": 0.2 * np.sin(2 * np.pi * (200 + 150 * time) * time),
        "clicks": 0.2 * hiss * (time % 0.3 < 0.003),
        "tune": 0.1 * sum(np.sin(2 * np.pi * n * pitch * time) / n for n in range(1, 6)) * np.exp(-8 * (time % 0.25)),
    }


@pytest.fixture(scope="module")
def said(trained):
    """The samples and words of one speaker's utterances."""
    return [(soundfile.read(each.audio)[0], each.words) for each in read_data(trained / "test")[:8]]


def data_of(run, folder, sounds, speaker=None, words=()):
    folder.mkdir()
    for name, samples in sounds.items():
        soundfile.write(folder / f"{name}.wav", samples, RATE)
    (folder / "wav.scp").write_text("".join(f"{name} {folder / name}.wav\n" for name in sounds))
    (folder / "utt2spk").write_text("".join(f"{name} {speaker or name}\n" for name in sounds))
    (folder / "text").write_text("".join(f"{name} {' '.join(words)}\n" for name in sounds))
    run("mfcc", folder)
    return folder


def heard_both_ways(run, final, data):
    run("decode", data, final, final, data / "decoded")
    lines = run("transcribe", final, data).stdout.splitlines()
    return {name: tuple(words) for name, *words in map(str.split, lines)}, read_transcripts(data / "decoded/hyp.txt")


def test_noise_and_music_have_no_words_and_change_none_beside_them(run, final, said, tmp_path):
    (speech, _), others = said[1], other_sounds(5)
    padded = {f"{name}-padded": np.concatenate([sound, speech, sound]) for name, sound in others.items()}
    for heard in heard_both_ways(run, final, data_of(run, tmp_path / "data", {"plain": speech} | others | padded)):
        assert {name: heard[name] for name in others} == dict.fromkeys(others, ())
        assert heard["plain"] and {name: heard[name] for name in padded} == dict.fromkeys(padded, heard["plain"])


def test_a_grammar_that_demands_a_word_gets_none_from_noise(run, final, tmp_path):
    (tmp_path / "grammar.txt").write_text("ONE\nTWO\n")
    run("graph", final, tmp_path / "graph", "--grammar", tmp_path / "grammar.txt")
    data = data_of(run, tmp_path / "data", {"hiss": other_sounds(3)["hiss"]})
    run("decode", data, final, tmp_path / "graph", tmp_path / "out")
    assert read_transcripts(tmp_path / "out/hyp.txt") == {"hiss": ()}


def test_two_minutes_of_faint_noise_change_no_word_and_are_not_suspect(run, final, said, tmp_path):
    speech, words = np.concatenate([each[0] for each in said[:4]]), sum((each[1] for each in said[:4]), ())
    faint = 1e-4 * np.random.default_rng(0).standard_normal(120 * RATE)
    sounds = {"alone": speech, "surrounded": np.concatenate([faint, speech, faint])}
    data = data_of(run, tmp_path / "data", sounds, words=words)
    for heard in heard_both_ways(run, final, data):
        assert heard["surrounded"] == heard["alone"] != ()
    run("align", data, final, tmp_path / "out")
    assert len((tmp_path / "out/suspects.csv").read_text().splitlines()) == 1
    starts = np.loadtxt(tmp_path / "out/words.ctm", usecols=2).reshape(2, -1)
    np.testing.assert_allclose(starts[1] - 120, starts[0], atol=0.05)


def test_quiet_speech_is_heard_alone_and_after_loud_speech(run, final, said, tmp_path):
    loud, other = said[0][0], said[1][0]
    sounds = {"plain": other, "quiet": QUIET * other}
    sounds |= {"level": np.concatenate([loud, other]), "falling": np.concatenate([loud, QUIET * other])}
    for speaker in (None, "one"):
        for heard in heard_both_ways(run, final, data_of(run, tmp_path / str(speaker), sounds, speaker)):
            assert heard["quiet"] == heard["plain"] != () and heard["falling"] == heard["level"]


@pytest.mark.parametrize(
    "settings",
    [
        MfccSettings(sample_rate=8000),
        MfccSettings(sample_rate=44100),
        MfccSettings(num_ceps=40, num_mel_bins=40, use_energy=False),
    ],
)
def test_speech_and_a_change_of_level_are_found_at_any_settings(said, settings):
    parts = [other_sounds(3)["tune"], said[0][0], QUIET * said[1][0], other_sounds(3)["hiss"]]
    cepstra = compute_cepstra(32768 * soxr.resample(np.concatenate(parts), RATE, settings.rate), settings)
    speech, (first, change, last, _) = detect_speech(cepstra, settings), np.cumsum([len(p) // 160 for p in parts])
    assert not speech.kept[: first - 10].any() and not speech.kept[last + 10 :].any()
    assert speech.kept[first + 30 : last - 30].all()
    (_, found), _ = even_stretches(cepstra, speech, settings)
    assert abs(found - change) < 10


def test_a_whisper_is_speech(said):
    """Each 20 ms of noise is given the speech's smoothed spectrum, without its low frequencies."""
    frames = said[0][0][: len(said[0][0]) // 320 * 320].reshape(-1, 320)
    envelope = [np.convolve(np.abs(np.fft.rfft(frame * np.hanning(320))), np.hanning(9), "same") for frame in frames]
    noise = np.fft.rfft(np.random.default_rng(0).standard_normal(frames.shape))
    whisper = np.fft.irfft(noise * envelope * np.minimum(np.arange(161) / 16, 1) ** 2).ravel()
    cepstra = compute_cepstra(300 * whisper / whisper.std(), MfccSettings())
    assert detect_speech(cepstra, MfccSettings()).kept[louder_frames(cepstra, np.ones(len(cepstra), bool))].all()


def test_a_transcript_is_aligned_even_where_no_speech_was_found(run, final, tmp_path):
    data = data_of(run, tmp_path / "data", {"tune": other_sounds(3)["tune"]}, words=("ONE", "TWO"))
    assert not read_corpus(data, Workers(), Tally("test")).items[0].kept_frames
    assert read_corpus(data, Workers(), Tally("test"), text=True).items[0].kept_frames == 298
    run("align", data, final, tmp_path / "out")
    assert "tune" in (tmp_path / "out/suspects.csv").read_text()


def test_levelling_equals_adding_the_gain_to_the_frames():
    rng = np.random.default_rng(0)
    parts = [rng.normal([level, 0, 0], 1, (count, 3)) for count, level in ((90, 20), (40, 13), (30, 21), (0, 0))]
    stats, gains = levelled([cepstral_stats(part) for part in parts], 1.0)
    np.testing.assert_allclose(gains, [0, 7, 0, 0], atol=0.4)
    moved = np.concatenate([part + np.array([gain, 0, 0]) for part, gain in zip(parts, gains, strict=True)])
    np.testing.assert_allclose(stats, cepstral_stats(moved))


@pytest.mark.parametrize("width", [1, 2, 7, 40])
def test_window_maxima_against_brute_force(width):
    values = np.random.default_rng(width).random(40)
    assert window_maxima(values, width).tolist() == [max(values[at : at + width]) for at in range(41 - width)]


@pytest.mark.parametrize(("steps", "sounds"), [(1, 1), (20, 1), (90, 1), (40, 3)])
def test_the_network_is_a_plain_dilated_convolution_of_each_sound(steps, sounds):
    network = speech_network._shipped()
    inputs = np.random.default_rng(steps).normal(size=(steps, sounds, len(network.first))).astype(np.float32)
    expected = [np.maximum(inputs.astype(float) @ network.first + network.biases[0], 0)]
    for taps, bias, dilation in zip(network.taps, network.biases[1:], speech_network.DILATIONS, strict=True):
        padded = np.pad(expected[-1], ((dilation, dilation), (0, 0), (0, 0)))
        total = sum(padded[tap * dilation :][:steps] @ taps[tap] for tap in range(3))
        expected.append(expected[-1] + np.maximum(total + bias, 0))
    found = network.activations(inputs.reshape(steps * sounds, -1), sounds)
    np.testing.assert_allclose(found.reshape(np.shape(expected)), expected, rtol=1e-4, atol=1e-4)


def test_the_odds_depend_neither_on_the_gain_nor_on_where_blocks_fall(said, monkeypatch):
    samples, settings = 32768 * np.concatenate([each[0] for each in said]), MfccSettings()
    whole = speech_odds(compute_cepstra(samples, settings), settings)
    monkeypatch.setattr(speech_network, "_BLOCK", 400)
    np.testing.assert_allclose(speech_odds(compute_cepstra(QUIET * samples, settings), settings), whole, atol=0.01)


def test_a_piece_with_no_path_is_listed_and_the_rest_is_kept(run, final, said, tmp_path, monkeypatch, caplog):
    soundfile.write(tmp_path / "long.wav", np.concatenate([said[0][0], np.zeros(20 * RATE), said[1][0]]), RATE)
    whole, search = run("transcribe", final, tmp_path / "long.wav").stdout.split(), Decoder.search

    def failing(decoder, item, features):
        if item.id == "long/0":
            raise MlsegError("no path through the graph")
        return search(decoder, item, features)

    monkeypatch.setattr(Decoder, "search", failing)
    run("transcribe", final, tmp_path / "long.wav", "--out", tmp_path / "out", "--jobs", 1)
    assert (tmp_path / "out/long.txt").read_text().split() == whole[-len(said[1][1]) :]
    assert "from 0.0 to" in (tmp_path / "out/transcribe.failed").read_text()


def foreign(source, folder, columns):
    """A data directory as another toolkit would leave it, with these columns of our features."""
    with Output(folder, "copy", Settings()) as output, ArchiveWriter(output, "feats") as archive:
        for key, cepstra in read_archive(source / "feats.ark"):
            archive.write(key, cepstra[:, columns])
    for name in ("text", "utt2spk"):
        shutil.copy(source / name, folder)
    return folder


def test_nothing_is_assumed_of_another_toolkits_columns(run, trained, tmp_path):
    train, test = (foreign(trained / part, tmp_path / part, np.roll(np.arange(13), 5)) for part in ("train", "test"))
    run("init", train, tmp_path / "hmm", "--lang", trained / "lang", "--config", bundled("conf") / "models/start.yaml")
    run("graph", tmp_path / "hmm", tmp_path / "graph", "--lm", trained / "lm.arpa")
    run("decode", test, tmp_path / "hmm", tmp_path / "graph", tmp_path / "out")
    truth, heard = read_transcripts(test / "text"), read_transcripts(tmp_path / "out/hyp.txt")
    assert sum(edit_distance(truth[key], heard[key]) for key in truth) < 0.1 * sum(map(len, truth.values()))
    corpus = read_corpus(train, Workers(), Tally("test"))
    items = corpus.by_speaker()[0]
    assert items[0].speaker.cepstra.frames == sum(item.frames for item in items)
    frontend = make_frontend(corpus, deltas=False, formants=0)
    np.testing.assert_allclose(frontend.normalised(*items).mean(0), 0, atol=0.05)


def test_a_model_of_cepstra_says_what_another_toolkits_features_are(run, final, said, tmp_path):
    hum = other_sounds(3)["hum"]
    ours = data_of(run, tmp_path / "ours", {"hum": hum, "padded": np.concatenate([hum, said[1][0]])})
    for data in (ours, foreign(ours, tmp_path / "theirs", np.arange(13))):
        run("decode", data, final, final, data / "out")
    assert (tmp_path / "theirs/out/lat.ark").read_bytes() == (ours / "out/lat.ark").read_bytes()
