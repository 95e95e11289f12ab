"""The `formants` and `plot` stages."""

import csv
import io
import runpy
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from mlseg.formants import columns
from mlseg.formants.rules import apply_rules
from mlseg.formants.waveform import Voice, synthesise
from mlseg.formats.archive import read_archive
from mlseg.formats.stamp import check_fresh


@pytest.fixture(scope="module")
def word():
    controls = apply_rules(["SIL", "F", "AY", "V", "SIL"], [15, 10, 40, 8, 15], Voice())
    return synthesise(controls, Voice(), np.random.default_rng(0))


@pytest.fixture
def wav(tmp_path, word):
    soundfile.write(tmp_path / "five.wav", word, 16000)
    return tmp_path / "five.wav"


@pytest.fixture
def data(tmp_path, word):
    """Mixed rates, with lengths at which resampling gains or loses a frame."""
    folder = tmp_path / "data"
    folder.mkdir()
    lengths = {"a": (8000, 6600), "b": (16000, 13199), "c": (44100, 36381), "d": (11025, 9095)}
    for key, (rate, length) in lengths.items():
        soundfile.write(folder / f"{key}.wav", soxr.resample(word, 16000, rate)[:length], rate)
    (folder / "wav.scp").write_text("".join(f"{key} {folder / key}.wav\n" for key in lengths))
    return folder


@pytest.mark.parametrize("rate", [8000, 16000])
def test_archive_and_csv_have_a_row_for_each_mfcc_frame(run, data, tmp_path, rate):
    run("mfcc", data, "--sample-rate", rate)
    run("formants", data, "--csv", tmp_path / "tracks.csv")
    assert check_fresh(data, "formants")
    tracks = dict(read_archive(data / "formants.ark"))
    assert {key: len(table) for key, table in read_archive(data / "feats.ark")} == {
        k: len(t) for k, t in tracks.items()
    }
    header, *rows = csv.reader(io.StringIO((tmp_path / "tracks.csv").read_text()))
    assert header == ["utt", "time", *columns.COLUMNS]
    values = np.array([row[1:] for row in rows if row[0] == "b"], float)
    np.testing.assert_allclose(values[:, 0], 0.0125 + 0.01 * np.arange(len(values)))
    np.testing.assert_allclose(values[:, 1:], tracks["b"], atol=0.051)
    for table in tracks.values():
        np.testing.assert_allclose(table[30:60, :2], tracks["b"][30:60, :2], rtol=0.05)


def test_jobs_do_not_change_the_result(run, data, tmp_path):
    for jobs in 1, 3:
        run("formants", data, "--out", tmp_path / str(jobs), "--jobs", jobs)
    assert (tmp_path / "1" / "formants.ark").read_bytes() == (tmp_path / "3" / "formants.ark").read_bytes()
    assert not (data / "formants.ark").exists()


def test_an_audio_file_is_printed_with_alternatives(run, wav):
    rows = list(csv.DictReader(io.StringIO(run("formants", wav, "--alternatives", 1).stdout)))
    assert len(rows) == 86 and rows[0]["utt"] == "five"
    assert float(rows[0]["f2_alt1_p"]) > 0.05 > float(rows[35]["f2_alt1_p"])
    assert abs(float(rows[35]["f2_alt1"]) / float(rows[35]["f2"]) - 1) > 0.08
    assert list(wav.parent.iterdir()) == [wav]


def test_bad_files_are_listed_and_the_rest_go_on(run, data):
    (data / "c.wav").write_text("not audio")
    soundfile.write(data / "d.wav", np.zeros(100), 16000)
    run("formants", data)
    assert [key for key, _ in read_archive(data / "formants.ark")] == ["a", "b"]
    failed = (data / "formants.failed").read_text().splitlines()
    assert len(failed) == 2 and "shorter than one frame" in failed[1]


def test_praat_reads_the_formant_file(run, wav, tmp_path):
    parselmouth = pytest.importorskip("parselmouth")
    (tmp_path / "wav.scp").write_text(f"five {wav}\n")
    (tmp_path / "segments").write_text("../part five 0.1 0.8\n")
    run("formants", tmp_path, "--praat", tmp_path / "praat")
    [(_, table)] = read_archive(tmp_path / "formants.ark")
    [file] = (tmp_path / "praat").glob("*.Formant")
    formant = parselmouth.read(str(file))
    np.testing.assert_allclose(formant.xs(), 0.1125 + 0.01 * np.arange(len(table)))
    assert formant.get_value_at_time(2, 0.4125) == pytest.approx(table[30, 1], abs=0.1)
    assert formant.get_bandwidth_at_time(1, 0.4125) == pytest.approx(table[30, columns.BANDWIDTH][0], abs=0.1)
    assert np.isnan(formant.get_value_at_time(1, 0.1125))


def test_no_file_of_the_user_s_is_replaced(run, wav, tmp_path):
    before = wav.read_bytes()
    assert "not a table of formants" in run("formants", "--csv", wav, wav, fails=True).output
    assert wav.read_bytes() == before
    for _ in range(2):
        run("formants", wav, "--praat", tmp_path, "--csv", tmp_path / "five.csv")
    (tmp_path / "five.Formant").write_text("corrected")
    assert "has been edited" in run("formants", wav, "--praat", tmp_path, fails=True).output
    assert (tmp_path / "five.Formant").read_text() == "corrected"


def test_mistaken_sources_get_advice(run, wav, data, tmp_path):
    assert "name the audio files" in run("formants", tmp_path, fails=True).output
    assert "either one data directory" in run("formants", data, wav, fails=True).output
    assert "missing.wav" in run("formants", tmp_path / "missing.wav", fails=True).output


def test_plot_draws_each_track(run, wav, tmp_path):
    from matplotlib.colors import to_rgb
    from matplotlib.image import imread

    from mlseg.report.spectrogram import COLOURS

    run("plot", wav.rename(tmp_path / "$\\x$.wav"), tmp_path / "five.png", "--start", 0.1)
    pixels = imread(tmp_path / "five.png")[:, :, :3]
    heights = [np.nonzero(np.abs(pixels - to_rgb(colour)).max(axis=2) < 0.02)[0] for colour in COLOURS]
    assert min(map(len, heights)) > 200
    assert (np.diff([np.median(rows) for rows in heights]) < 0).all()


def test_a_reassigned_spectrogram_draws_a_tone_more_thinly():
    from matplotlib.figure import Figure

    from mlseg.report.spectrogram import draw_reassigned, draw_spectrogram

    tone, widths = 1000 * np.sin(2 * np.pi * 1510 * np.arange(4000) / 16000), []
    for draw in (draw_spectrogram, draw_reassigned):
        axes = Figure().subplots()
        draw(axes, tone, 16000, 0.0, 5500.0)
        levels = np.median(axes.images[0].get_array().data, axis=1)
        assert (levels.argmax() + 0.5) * 8000 / len(levels) == pytest.approx(1510, abs=45)
        widths.append((levels > levels.max() - 20).mean())
    assert widths[1] < widths[0] / 5


def test_plot_refuses_what_it_cannot_draw(run, data, tmp_path):
    picture = tmp_path / "a.png"
    assert "--utterance a" in run("plot", data, picture, fails=True).output
    assert "no utterance called z" in run("plot", data, picture, "--utterance", "z", fails=True).output
    assert "lasts 0.82" in run("plot", data, picture, "--utterance", "a", "--start", 5, fails=True).output
    assert ".png" in run("plot", data / "a.wav", data / "b.wav", fails=True).output


def test_accuracy_on_real_vowels(corpus, monkeypatch):
    """A fifth of the benchmark's files, with bounds loose enough for that sample."""
    folder = corpus("hillenbrand")
    tools = Path(__file__).parent.parent / "tools/benchmark"
    monkeypatch.syspath_prepend(tools)
    benchmark = runpy.run_path(str(tools / "formants.py"))
    reference = dict(list(benchmark["read_reference"](folder).items())[::5])
    tracks = benchmark["run_mlseg"]([folder / "audio" / f"{key}.flac" for key in reference])
    errors, gross, inside = benchmark["measure"](tracks, reference)
    assert errors.mean() < 30 and gross < 0.007
    assert ((inside > 0.85) & (inside < 0.95)).all()
