"""`mlseg.arrays` gives for samples what the stages give for their file."""

import os
import tempfile

import numpy as np
import pandas
import pytest
import soundfile

from mlseg import MlsegError, arrays, stages
from mlseg.formats.datadir import read_data
from mlseg.formats.textgrid import read_textgrid


@pytest.fixture
def speech(trained, tmp_path, monkeypatch):
    """An utterance and its 16-bit samples. The test must leave the folder for temporary files empty."""
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.chdir(scratch)
    utterance = read_data(trained / "test")[0]
    yield utterance, soundfile.read(utterance.audio, dtype="int16")[0]
    assert not os.listdir(scratch)


def test_formants_are_those_of_the_file_in_any_form_of_array(speech, tmp_path):
    utterance, samples = speech
    stages.formants(utterance.audio, csv=tmp_path / "file.csv")
    found, expected = pandas.DataFrame(arrays.formants(samples, 16000)), pandas.read_csv(tmp_path / "file.csv")
    pandas.testing.assert_frame_equal(found, expected.drop(columns="utt"), atol=0.06, rtol=0)
    silence = np.zeros_like(samples)
    forms = (
        *(samples / 32768, samples.astype(np.float32), samples.tolist(), samples.astype(np.int32) << 16),
        *(samples.astype(np.int32), samples.astype(">i2"), (samples.astype(int) + 32768).astype(np.uint16)),
        *(np.stack([silence, samples]), np.stack([samples, samples], 1), samples[None]),
    )
    for form in forms:
        pandas.testing.assert_frame_equal(pandas.DataFrame(arrays.formants(form, 16000.0)), found)
    assert not arrays.formants(np.stack([silence, samples]), 16000, channel=0)["measured"].any()


def test_align_and_measure_agree_with_the_stages(speech, trained, tmp_path):
    utterance, samples = speech
    soundfile.write(tmp_path / "samples.wav", samples, 16000)
    (tmp_path / "samples.txt").write_text(text := " ".join(utterance.words))
    stages.align(tmp_path / "samples.wav", trained / "model", tmp_path / "out")
    stages.measure(tmp_path / "samples.wav", tmp_path / "t.csv", textgrids=tmp_path / "out")
    tiers = read_textgrid(grid := tmp_path / "out/textgrids/samples.TextGrid").tiers
    aligned = arrays.align(samples, 16000, text, trained / "model")
    frame, expected = pandas.DataFrame(aligned), pandas.read_csv(tmp_path / "t.csv")
    for name in ("words", "phones"):
        own = frame[frame.tier == name]
        assert list(zip(own.start, own.end, own.label, strict=True)) == tiers[name]
        assert own.confidence.between(0, 1).all()
    for marks in (aligned, frame, tiers, grid):
        measured = pandas.DataFrame(arrays.measure(samples, 16000, marks))
        assert list(measured) == list(expected) and list(measured.word) == list(expected.word)
        numbers = ["start", "end", "confidence", "f1_50", "f2_50"]
        np.testing.assert_allclose(measured[numbers], expected[numbers])


def test_transcribe_reads_its_model_again_only_when_that_changes(speech, final, monkeypatch):
    from mlseg.search import finished

    (utterance, samples), reads, read = speech, [], finished.read_model
    monkeypatch.setattr(finished, "read_model", lambda path: reads.append(path) or read(path))
    found = pandas.DataFrame(arrays.transcribe(samples, 16000, final))
    silent = pandas.DataFrame(arrays.transcribe(np.zeros(16000), 16000, final))
    assert len(reads) == 1 and silent.empty and list(silent) == list(found)
    os.utime(final / "model.npz", (0, 0))
    arrays.transcribe(samples, 16000, final)
    assert len(reads) == 2
    assert list(found.itertuples(index=False)) == stages.transcribe(final, utterance.audio)[0].words


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: arrays.formants(16000, np.zeros(8000)), "rate: expected"),
        (lambda: arrays.formants("talk.wav", 16000), "for files, use"),
        (lambda: arrays.formants([0.0, np.nan], 16000), "not numbers"),
        (lambda: arrays.formants(np.zeros((100, 100)), 16000), "channels"),
        (lambda: arrays.formants(np.zeros(10), 16000), "^samples: shorter than one frame"),
        (lambda: arrays.formants(np.zeros(8000), 16000, colour=1), "unknown setting"),
        (lambda: arrays.align(np.zeros(8000), 16000, " "), "text: expected"),
        (lambda: arrays.measure(np.zeros(8000), 16000, [1, 2]), "marks: expected"),
        (lambda: arrays.measure(np.zeros(8000), 16000, {"phones": [(5, 5.1, "AA1")]}), "^marks: its marks reach"),
        (lambda: stages.formants(np.zeros(8000), rate=16000), "mlseg.arrays"),
    ],
)
def test_bad_input_is_named(speech, call, cause):
    with pytest.raises(MlsegError, match=cause):
        call()
