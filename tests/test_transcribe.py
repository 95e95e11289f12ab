"""`transcribe`, and recognition of audio that is not as it should be."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from samples import write

from mlseg.formats.datadir import read_data, read_transcripts
from mlseg.formats.spoken import Label, Transcript, as_srt
from mlseg.formats.textgrid import read_textgrid
from mlseg.language.wer import edit_distance
from mlseg.model.model import read_model
from mlseg.model.tracts import measure_tract, warp_factor


@pytest.fixture(scope="module")
def said(trained):
    return read_data(trained / "test")


def test_one_file_gives_words_and_several_give_names_too(run, final, said):
    lines = run("transcribe", final, *(each.audio for each in said), "--jobs", 3).stdout.splitlines()
    heard = dict(line.split("\t") for line in lines)
    assert list(heard) == [each.id for each in said]
    assert sum(edit_distance(each.words, heard[each.id].split()) for each in said) < 0.1 * 5 * len(said)
    assert run("transcribe", final, said[3].audio, "--jobs", 1).stdout == heard[said[3].id] + "\n"


def test_the_formats_agree_and_a_second_run_keeps_the_firsts_files(run, final, said, tmp_path):
    audio, name = said[0].audio, said[0].id
    words = json.loads(run("transcribe", final, audio, "--format", "json").stdout)["words"]
    assert words and all(0 < word["confidence"] <= 1 for word in words)
    for form in ("textgrid", "srt", "ctm"):
        run("transcribe", final, audio, "--format", form, "--out", tmp_path)
    spans = [(word["start"], word["end"], word["word"]) for word in words]
    assert read_textgrid(tmp_path / f"{name}.TextGrid").tiers["words"] == spans
    timed = map(str.split, (tmp_path / f"{name}.ctm").read_text().splitlines())
    assert [(float(a), round(float(a) + float(b), 4), word) for _, _, a, b, word, _ in timed] == spans
    assert " ".join((tmp_path / f"{name}.srt").read_text().splitlines()[2::4]) == " ".join(span[2] for span in spans)
    write(tmp_path / f"{name}.txt", "mine")
    assert f"{name}.txt" in run("transcribe", final, audio, "--out", tmp_path, fails=True).stderr


def test_markup_in_a_subtitle_stays_text():
    cue = as_srt(Transcript("a", "a.wav", 4000, [Label(3661.5, 3662, "<b>", 1)]))
    assert cue == "1\n01:01:01,500 --> 01:01:02,000\n\u2039b\u203a\n\n"


def test_silence_invents_no_words_and_damage_loses_few(run, final, said, tmp_path):
    speech, zeros = soundfile.read(said[1].audio)[0], np.zeros(48000)
    sounds = {"zeros": zeros, "offset": zeros + 0.3, "padded": np.concatenate([zeros, speech, zeros])}
    sounds |= {"raised": speech + 0.3, "clipped": (3 * speech).clip(-1, 1), "plain": speech}
    for name, samples in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 16000)
    lines = run("transcribe", final, tmp_path).stdout.splitlines()
    run("prepare", "folder", tmp_path, tmp_path / "data", "--speaker", "file")
    run("mfcc", tmp_path / "data")
    run("decode", tmp_path / "data", final, final, tmp_path / "out")
    transcribed = {name: tuple(words) for name, *words in map(str.split, lines)}
    for heard in (transcribed, read_transcripts(tmp_path / "out/hyp.txt")):
        assert heard["zeros"] == heard["offset"] == ()
        assert heard["padded"] == heard["raised"] == heard["clipped"] == heard["plain"] != ()


def test_narrow_audio_is_pointed_out_even_if_upsampled(run, final, said, tmp_path, caplog):
    narrow = soxr.resample(soundfile.read(said[0].audio)[0], 16000, 8000)
    soundfile.write(tmp_path / "low.wav", narrow, 8000)
    soundfile.write(tmp_path / "up.wav", soxr.resample(narrow, 8000, 16000), 16000)
    for audio, warns in ((tmp_path / "low.wav", True), (tmp_path / "up.wav", True), (said[0].audio, False)):
        caplog.clear()
        run("transcribe", final, audio)
        assert ("less bandwidth" in caplog.text) == warns


def test_a_bad_file_is_named_and_the_others_go_on(run, final, said, tmp_path, caplog):
    bad = write(tmp_path / "bad.wav", "not audio")
    assert "bad.wav: damaged" in run("transcribe", final, bad, fails=True).stderr
    caplog.clear()
    result = run("transcribe", final, said[0].audio, bad, said[1].audio)
    assert "bad.wav: damaged" in caplog.text and len(result.stdout.splitlines()) == 2


def test_words_of_a_language_model_that_the_lexicon_lacks_are_counted(run, trained, tmp_path):
    run("lm", write(tmp_path / "text", "a ONE ELEVENTY\nb UMPTEEN TWO\n"), tmp_path / "lm.arpa")
    run("graph", trained / "model", tmp_path, "--lm", tmp_path / "lm.arpa")
    assert (tmp_path / "dropped_words.txt").read_text().split() == ["ELEVENTY", "UMPTEEN"]


def test_a_shorter_tract_is_measured_from_one_utterance_and_normalised(run, final, said, tmp_path):
    model, ratios = read_model(final), []
    for each in said[::2]:
        raised = tmp_path / f"{each.id}.wav"
        soundfile.write(raised, soxr.resample(soundfile.read(each.audio)[0] / 2, 1.25, 1), 16000)
        tracts = (
            measure_tract(own, np.ones(999, bool), model.features) for own in (each, replace(each, audio=str(raised)))
        )
        ratios.append(np.divide(*(warp_factor(model, [tract]) for tract in tracts)))
    assert np.median(ratios) == pytest.approx(1.2, abs=0.06) and warp_factor(model, []) == 1

    def errors(*flags):
        heard = dict(line.split("\t") for line in run("transcribe", final, tmp_path, *flags).stdout.splitlines())
        return sum(edit_distance(each.words, heard[each.id].split()) for each in said[::2])

    assert errors() < errors("--no-vtln")
