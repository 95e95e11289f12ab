"""ELAN files in and out, written and read back by pympi; and the tiers that an interview gets."""

import re

import numpy as np
import pytest
import soundfile
from pympi import Eaf
from samples import write

from mlseg.formats import elan
from mlseg.formats.datadir import read_data
from mlseg.formats.textgrid import read_textgrid


def document(link="talk.wav", origin=None, first=(0, 400, "hi there"), second=(300, 900, "oh no")):
    eaf = Eaf()
    eaf.add_linked_file(f"file:///C:/Users/Ana/{link.rpartition('/')[2]}", link, "audio/x-wav", origin)
    eaf.add_linguistic_type("same", "Symbolic_Association", timealignable=False)
    eaf.add_tier("one", part="Ana Paz")
    eaf.add_tier("Bo")
    eaf.add_tier("English", "same", parent="one")
    eaf.add_tier("Comments")
    eaf.add_annotation("one", *first)
    eaf.add_annotation("Bo", *second)
    eaf.add_annotation("Comments", 0, 100, "a <b> & c")
    eaf.add_ref_annotation("English", "one", first[0] + 1, "a translation")
    return eaf


def save(eaf, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    eaf.to_file(path)
    return path


@pytest.fixture
def prepare(run, tmp_path):
    (tmp_path / "src/my audio").mkdir(parents=True)
    soundfile.write(tmp_path / "src/my audio/talk.wav", np.zeros(24000), 8000)

    def invoke(source, *flags, fails=False):
        result = run("prepare", "folder", source, tmp_path / "data", *flags, fails=fails)
        found = () if fails else read_data(tmp_path / "data")
        return result.stderr if fails else [(u.speaker, u.start, u.end, " ".join(u.words)) for u in found]

    return invoke


def test_participants_speak_and_other_tiers_are_left_out(prepare, tmp_path, caplog):
    path = save(document(origin=1500), tmp_path / "src/my audio/talk.eaf")
    assert prepare(path.parent) == [("Ana_Paz", 1.5, 1.9, "hi there"), ("Bo", 1.8, 2.4, "oh no")]
    assert "`English` is not used, since it depends on `one`" in caplog.text and "`Comments` is not" in caplog.text
    assert prepare(path.parent, "--tiers", "English") == [("Ana_Paz", 1.5, 1.9, "a translation")]
    assert prepare(path.parent, "--tiers", "Ana Paz") == [("Ana_Paz", 1.5, 1.9, "hi there")]


@pytest.mark.parametrize(
    ("link", "source"),
    [
        ("../my audio/talk.wav", "src/texts/story.eaf"),
        ("../my%20audio/talk.wav", "src/texts"),
        ("..\\my audio\\talk.wav", "src/texts/story.eaf"),
        ("./gone/talk.mp4", "src"),
    ],
)
def test_linked_media_is_found(prepare, tmp_path, link, source):
    save(document(link), tmp_path / "src/texts/story.eaf")
    assert [row[1:] for row in prepare(tmp_path / source)] == [(0, 0.4, "hi there"), (0.3, 0.9, "oh no")]
    assert (tmp_path / "data/wav.scp").read_text() == f"talk {tmp_path}/src/my audio/talk.wav\n"


def test_the_text_under_sentence_numbers_is_the_transcript(prepare, tmp_path):
    eaf = Eaf()
    eaf.add_linguistic_type("same", "Symbolic_Association", timealignable=False)
    eaf.add_tier("ref@Ana")
    eaf.add_annotation("ref@Ana", 100, 900, "story.001")
    for name, text in {"en@Ana": "the dog", "tx@Ana": "ngo mbwa"}.items():
        eaf.add_tier(name, "same", parent="ref@Ana")
        eaf.add_ref_annotation(name, "ref@Ana", 200, text)
    assert prepare(save(eaf, tmp_path / "src/my audio/talk.eaf")) == [("Ana", 0.1, 0.9, "ngo mbwa")]


@pytest.mark.parametrize(
    ("pattern", "replacement", "cause"),
    [
        ("</ANNOTATION_DOCUMENT>", "", "a damaged one"),
        ("<ANNOTATION_DOCUMENT", '<!DOCTYPE a [<!ENTITY b "c">]><ANNOTATION_DOCUMENT', "no DOCTYPE"),
        ('TIME_VALUE="400"', 'TIME_VALUE="0.4"', "whole number of milliseconds"),
        ('TIME_SLOT_ID="ts', 'TIME_SLOT_ID="x', "time slot that is not there"),
        (r' TIME_VALUE="\d+"', "", "has no times"),
    ],
)
def test_a_faulty_file_is_refused(prepare, tmp_path, pattern, replacement, cause):
    path = save(document(), tmp_path / "src/my audio/talk.eaf")
    assert cause in prepare(write(path, re.sub(pattern, replacement, path.read_text())), fails=True)


def test_a_file_past_the_limit_is_refused(prepare, tmp_path):
    with (path := tmp_path / "src/my audio/talk.eaf").open("wb") as file:
        file.truncate(elan.MAX_MEGABYTES * 10**6 + 1)
    assert "MB at most" in prepare(path, fails=True)


@pytest.fixture
def interview(trained, tmp_path):
    """Makes talk.wav, of half a second's silence and then two speakers. Gives each one's words and milliseconds."""
    utterances = read_data(trained / "test")
    sounds = [soundfile.read(each.audio)[0] for each in (utterances[0], utterances[-1])]
    soundfile.write(tmp_path / "talk.wav", np.concatenate([np.zeros(8000), *sounds]), 16000)
    return [
        (" ".join(each.words), len(sound) // 16)
        for each, sound in zip((utterances[0], utterances[-1]), sounds, strict=True)
    ]


def test_elan_out_keeps_the_users_tiers_and_is_not_overwritten_once_edited(run, trained, interview, tmp_path, caplog):
    (first, middle), (second, length) = interview
    mine = document("./talk.wav", 500, (0, middle, first), (middle, middle + length, second))
    command = "align", save(mine, tmp_path / "story.eaf"), trained / "model", tmp_path / "out"
    run(*command)
    written, grid = Eaf(path := tmp_path / "out/elan/talk.eaf"), read_textgrid(tmp_path / "out/textgrids/talk.TextGrid")
    for name in mine.get_tier_names():
        assert written.get_annotation_data_for_tier(name) == mine.get_annotation_data_for_tier(name)
    for name in ("Ana_Paz - words", "Bo - phones"):
        expected = [(round(1000 * a) - 500, round(1000 * b) - 500, text) for a, b, text in grid.tiers[name]]
        found = written.get_annotation_data_for_tier(name)
        assert [entry[2] for entry in found] == [entry[2] for entry in expected]
        np.testing.assert_allclose([entry[:2] for entry in found], [entry[:2] for entry in expected], atol=1)
    assert " ".join(text for _, _, text in grid.tiers["Bo - words"]) == second
    assert written.get_parameters_for_tier("Ana_Paz - words")["PARTICIPANT"] == "Ana Paz"
    assert written.media_descriptors[0]["RELATIVE_MEDIA_URL"] == "../../talk.wav"
    run("align", path, trained / "model", tmp_path / "again")
    assert (tmp_path / "again/words.ctm").read_text() == (tmp_path / "out/words.ctm").read_text()
    run(*command)
    edited = write(path, path.read_text().replace("a translation", "mine")).read_bytes()
    run(*command)
    assert path.read_bytes() == edited
    run("measure", tmp_path / "out", tmp_path / "vowels.csv")
    assert "mend the original" in caplog.text


def test_labelled_speakers_get_their_own_tiers_with_their_punctuation(run, trained, interview, tmp_path):
    lines = {"ANA": f'"{interview[0][0].capitalize()}!"', "BO": interview[1][0].lower().replace(" ", ", ") + "?"}
    write(tmp_path / "talk.txt", "".join(f"{name}: {text}\n" for name, text in lines.items()))
    run("align", tmp_path / "talk.wav", trained / "model", tmp_path / "out", "--elan")
    tiers, written = read_textgrid(tmp_path / "out/textgrids/talk.TextGrid").tiers, Eaf(tmp_path / "out/elan/talk.eaf")
    for (name, text), (words, _) in zip(lines.items(), interview, strict=True):
        own, phones = tiers[f"{name} - words"], tiers[f"{name} - phones"]
        assert " ".join(label for _, _, label in own).upper() == words
        assert tiers[f"{name} - transcript"] == [(own[0][0], own[-1][1], text)]
        assert (phones[0][0], phones[-1][1]) == (own[0][0], own[-1][1])
        assert written.get_annotation_data_for_tier(f"{name} - transcript")[0][2] == text
    assert tiers["ANA - words"][-1][1] <= 0.5 + interview[0][1] / 1000 <= tiers["BO - words"][0][0]
