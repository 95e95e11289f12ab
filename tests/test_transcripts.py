"""Transcripts as people have them: with speakers' labels, as subtitles, from Whisper, Word and FAVE."""

import json
import random
import zipfile

import docx
import numpy as np
import pytest
import soundfile
import webvtt
from docx.oxml import OxmlElement
from samples import SAVED_AS, write

from mlseg.formats import word
from mlseg.formats.datadir import read_data
from mlseg.formats.subtitles import read_subtitles
from mlseg.formats.textgrid import write_textgrid
from mlseg.formats.turns import find_turns

DIALOGUE = [("Ana", "Hello, there."), ("Bo", "It is 10:30."), ("Ana", "Yes")]
SRT = (
    "1\n00:00:01,000 --> 00:00:02,000\nAna: <i>Hello,</i>\nthere.\n\n2\n00:00:02,000 --> 00:00:03,000\n"
    "{\\an8}Bo: It is 10:30.\n\n3\n00:00:03,500 --> 00:00:04,000\nAna: Yes\n"
)
VTT = (
    "WEBVTT\nKind: captions\n\nSTYLE\n::cue { color: red }\n\nintro\n00:01.000 --> 00:03.000 align:start\n"
    "<v.loud Ana>Hello, <00:01.500><c>there.</c></v>\n<v Bo>It is&nbsp;10:30.\n\nNOTE check\nthis\n\n"
    "00:00:03.500 --> 00:00:04.000\n<v Ana>Yes\n"
)
FAVE = "A\tAna\t0.5\t2\tHello, there.\nNT\tBo Li\t1.5\t3.25\tyes\nstyle\tstyle\t0\t4\tcareful\n"


def said(utterance):
    words = iter(utterance.words)
    lines = utterance.lines or [(utterance.speaker, len(utterance.words))]
    return [(speaker, " ".join(next(words) for _ in range(length))) for speaker, length in lines]


@pytest.fixture
def prepare(run, tmp_path):
    """Prepares talk.wav, which lasts a minute, with this transcript."""
    (tmp_path / "src").mkdir()
    soundfile.write(tmp_path / "src/talk.wav", np.zeros(120_000), 2000)

    def invoke(name, content=None, *flags, source="src", fails=False):
        if content is not None:
            write(tmp_path / "src" / name, content)
        result = run("prepare", "folder", tmp_path / source, tmp_path / "data", *flags, fails=fails)
        return result.stderr if fails else read_data(tmp_path / "data")

    return invoke


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ANA: hello\nand more\nBO: yes", "ANA=hello|ANA=and more|BO=yes"),
        ("INT: one line", "INT=one line"),
        ("Ana: hello\nBo: yes", "Ana=hello|Bo=yes"),
        ("A: one\nB: two", "A=one|B=two"),
        ("A: ONE TWO\nB: THREE", "A=ONE TWO|B=THREE"),
        ("ANA: ONE TWO\nLUIS: THREE\nANA: FOUR", "ANA=ONE TWO|LUIS=THREE|ANA=FOUR"),
        ("Ana: one\nAna: two", "Ana=one|Ana=two"),
        ("ana: one\nbo: two\nana: three\nbo: four", "ana=one|bo=two|ana=three|bo=four"),
        ("Speaker 1: one\nSPEAKER 1: two\n[SPEAKER_02]: three", "Speaker 1=one|Speaker 1=two|SPEAKER_02=three"),
        ("Dr. van Dyke: Well\nMary-Jo O'Neil: Yes", "Dr. van Dyke=Well|Mary-Jo O'Neil=Yes"),
        ("Ana:\nHello\nBo:\nYes", "Ana=Hello|Bo=Yes"),
        ("ANA : un\nBO : deux\nANA:trois", "ANA=un|BO=deux|ANA=trois"),
        ("张三\uff1a你好\n李四\uff1a好", "张三=你好|李四=好"),
        ("ANA: one\nYes. BO: two", "ANA=one|ANA=Yes.|BO=two"),
        ("ANA: one. BO: two ANA: three", "ANA=one.|BO=two|ANA=three"),
        ("[00:00:01] Ana: One #00:00:02-1#\n00:03 Bo: Two\nAna (00:05): Three", "Ana=One|Bo=Two|Ana=Three"),
        ("Ana Paz  0:01\nOne\nBo  1:02:03\nTwo", "Ana Paz=One|Bo=Two"),
        ("Ana\tOne two\nBo\tThree four", "Ana=One two|Bo=Three four"),
        ("A title\nAna: one\nBo: two", "=A title|Ana=one|Bo=two"),
        ("Ana: Well" + " so" * 20, "Ana=Well" + " so" * 20),
        ("A title\nANA: one\nBO (laughing): two", "=A title|ANA=one|BO=two"),
        ("ANA: one\nRemember: two\nBO: I said: three", "ANA=one|ANA=Remember: two|BO=I said: three"),
        ("Ana: One\nBo: Two\nAna: Three\nPues: cuatro\nCy: Five", "Ana=One|Bo=Two|Ana=Three|Ana=Pues: cuatro|Cy=Five"),
        ("ANA: ka: ta\nka: ma:ni\nBO: so:: ye:s", "ANA=ka: ta|ANA=ka: ma:ni|BO=so:: ye:s"),
        ("Ana: ka: ta\nBo: ma:ni\nAna: ki\nBo: tu", "Ana=ka: ta|Bo=ma:ni|Ana=ki|Bo=tu"),
    ],
)
def test_labels_are_found(text, expected):
    turns = [turn for line in find_turns(text.split("\n")) for turn in line]
    assert "|".join(map("=".join, turns)) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("Remember: bring two", "Note: one\nNote: two", "WARNING: it is hot", "He said: go\nShe said: no"),
        *("10:30 is late\n11:45 is later", "At 10:30 we left", "John 3:16", "Chapter 1: Home\nChapter 2: Away"),
        *("ka: ta\nma: ni\nka: su\nma: ra", "Ka: ta:ni\nMa: su:ra", "ta:\nki:\nta:\nki:", "ŋa: bi\nŋa: ku"),
        *("Ta:ni ka\nTa:ni su", "a: ta\ni: ka\na: su\ni: ma", "See http://example.org", "HE SAID: GO"),
        "It was late.\nHowever: we stayed.\nThen we left.",
    ],
)
def test_other_colons_are_left_alone(text):
    assert find_turns(text.split("\n")) == [[("", line)] for line in text.split("\n")]


def test_no_word_is_lost_but_the_labels():
    generator, tokens = random.Random(0), ["ANA:", "Bo:", "ka:", "one", "Two.", "10:30", "x:y", "-", "é"]
    kept = ("one", "x:y")
    for _ in range(300):
        lines = [" ".join(generator.choices(tokens, k=generator.randint(0, 5))) for _ in range(generator.randint(1, 6))]
        found = " ".join(turn.text for line in find_turns(lines) for turn in line).split()
        assert [word for word in found if word in kept] == [word for word in " ".join(lines).split() if word in kept]


@pytest.mark.parametrize("source", ["src/talk.wav", "src/talk.txt"])
def test_one_recording_or_its_transcript_stands_for_a_folder(prepare, tmp_path, source):
    soundfile.write(tmp_path / "src/talk2.wav", np.zeros(2000), 2000)
    write(tmp_path / "src/talk2.txt", "other")
    (found,) = prepare("talk.txt", "one two", source=source)
    assert (found.id, found.speaker, found.words) == ("talk", "talk", ("one", "two"))
    assert "found no recording" in prepare("notes.txt", "three", source="src/notes.txt", fails=True)
    assert "as .docx" in prepare("talk.odt", "three", source="src/talk.odt", fails=True)
    assert "No such file" in prepare("", source="src/gone.wav", fails=True)


def test_a_named_transcript_wins_and_takes_the_only_recording(prepare, tmp_path):
    write(tmp_path / "src/talk.txt", "old")
    assert prepare("final version.txt", "new", source="src/final version.txt")[0].words == ("new",)


def test_labels_stay_out_of_the_text_and_survive_a_subset(run, prepare, tmp_path):
    (found,) = prepare("talk.txt", "".join(f"{name}: {text}\n" for name, text in DIALOGUE))
    assert (tmp_path / "data/text").read_text() == "talk Hello, there. It is 10:30. Yes\n"
    run("subset", tmp_path / "data", tmp_path / "copy")
    assert said(found) == said(read_data(tmp_path / "copy")[0]) == DIALOGUE
    write(tmp_path / "copy/text", "talk Hello\n")
    assert "do not add up" in run("subset", tmp_path / "copy", tmp_path / "other", fails=True).stderr


def test_a_role_is_another_person_in_another_recording(prepare, tmp_path):
    soundfile.write(tmp_path / "src/chat.wav", np.zeros(2000), 2000)
    write(tmp_path / "src/chat.txt", "ANA: one\nSpeaker 2: two")
    found = prepare("talk.txt", "ANA: one\nSpeaker 2: two")
    assert {line.speaker for each in found for line in each.lines} == {"ANA", "chat-Speaker_2", "talk-Speaker_2"}


SEGMENTS = [{"start": at, "end": at + 1, "text": f" {text}", "speaker": who} for at, (who, text) in enumerate(DIALOGUE)]
LABELLED = [f"{name}: {text}" for name, text in DIALOGUE]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("talk.srt", SAVED_AS[form](SRT)) for form in ("crlf", "utf-16", "blank lines", "trailing spaces")),
        ("talk.srt", SRT.replace("\n\n", "\n")),
        ("talk.en.srt", SRT),
        ("talk.txt", SRT),
        ("talk.vtt", VTT),
        ("talk.json", json.dumps({"text": "", "segments": SEGMENTS, "language": "en"})),
        ("talk.json", json.dumps(SEGMENTS)),
        (
            "talk.json",
            json.dumps({"transcription": [{"offsets": {"from": 0, "to": 900}, "text": t} for t in LABELLED]}),
        ),
        ("talk.json", json.dumps({"chunks": [{"timestamp": [0, None], "text": text} for text in LABELLED]})),
    ],
)
def test_subtitles_and_whisper_give_the_same_turns(prepare, name, content):
    (found,) = prepare(name, content)
    assert said(found) == DIALOGUE and found.start == 0 and (found.end or 60) >= 5.9


def test_subtitles_agree_with_another_reader(tmp_path):
    captions = [webvtt.Caption(f"0{n}:59:58.250", f"0{n + 1}:00:01.125", [f"line {n}", "1984"]) for n in range(0, 6, 2)]
    webvtt.WebVTT(captions=captions).save(str(tmp_path / "a.vtt"))
    webvtt.WebVTT(captions=captions).save_as_srt(str(tmp_path / "a.srt"))
    expected = [(3600 * n + 3598.25, 3600 * n + 3601.125, "", captions[n // 2].lines) for n in range(0, 6, 2)]
    for path in (tmp_path / "a.vtt", tmp_path / "a.srt"):
        assert read_subtitles(path, path.read_text()) == expected


def test_rough_times_only_leave_out_long_gaps(prepare):
    times = [(7, 9), (12, 14), (40, 42), (50, 58)]
    found = prepare("talk.json", json.dumps({"segments": [{"start": a, "end": b, "text": f"w{a}"} for a, b in times]}))
    assert [(u.start, u.end, u.words) for u in found] == [(2, 19, ("w7", "w12")), (35, 60, ("w40", "w50"))]


def test_rolling_captions_are_read_once(prepare):
    shown = ["one", "one", "one\ntwo", "two", "two\nthree"]
    cues = "".join(f"00:0{n}.000 --> 00:0{n + 1}.000\n{text}\n\n" for n, text in enumerate(shown))
    assert prepare("talk.vtt", "WEBVTT\n\n" + cues)[0].words == ("one", "two", "three")


def test_a_table_beats_subtitles_and_other_json_is_no_transcript(prepare, tmp_path):
    assert prepare("talk.json", '{"title": "A talk", "duration": 60}')[0].words is None
    write(tmp_path / "src/talk.srt", SRT)
    assert prepare("table.csv", "audio,text\ntalk.wav,mine\n")[0].words == ("mine",)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("talk.txt", FAVE),
        ("talk.tsv", "note\ttext\tend\tstart\tspeaker\n\tHello, there.\t2\t0.5\tAna\nchecked\tyes\t3.25\t1.5\tBo Li\n"),
        ("talk.tsv", "Speaker\tName\tOnset\tOffset\tText\n" + FAVE.replace("0.5", "0,5").replace("yes", '"yes"\t\t')),
        (
            "talk.txt",
            "Ana\t0:00:00.500\t0:00:02.000\t1.5\tHello, there.\nBo Li\t\t1.5\t3.25\t1.75\tyes\nAna\t\t4\t5\t1.0\t",
        ),
    ],
)
def test_faves_rows_are_timed(prepare, name, content):
    found = [(u.speaker, u.start, u.end, u.words) for u in prepare(name, content)]
    assert found == [("Ana", 0.5, 2, ("Hello,", "there.")), ("Bo_Li", 1.5, 3.25, ("yes",))]


def test_faves_markup_is_no_words(prepare):
    (found,) = prepare("talk.txt", "1\tAna\t0\t2\tI ((went to)) (( )) {LG} th- +there -- *nucular well-off\n")
    assert " ".join(found.words) == "I went to {unclear} {LG} {th-} -- nucular well-off"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("talk.srt", SRT.replace("02,000 --> 00:00:03", "02,000 -> 00:00:03"), "talk.srt:7: expected times"),
        ("talk.srt", "just words", "not subtitles"),
        ("talk.json", '{"segments": [\n{"start": 1,', "talk.json:2: not valid JSON"),
        ("talk.json", '{"segments": [{"start": "soon", "text": "a"}]}', "not Whisper's JSON"),
        ("talk.txt", FAVE + "A\tAna\t5\tsix\tno\n", "talk.txt:4: expected ID, NAME"),
        ("talk.txt", FAVE.replace("yes", "yes\tchecked"), "talk.txt:2: expected ID, NAME"),
        ("talk.txt", FAVE.replace("3.25", "1"), "talk.txt:2: an utterance cannot run"),
        ("talk.txt", FAVE.replace("\t", ";"), "this has times"),
        ("talk.docx", "plain", "not a Word document"),
    ],
)
def test_a_faulty_transcript_is_refused_with_its_cause(prepare, name, content, cause):
    assert cause in prepare(name, content, fails=True)


def test_word_documents_are_read_with_tracked_changes_and_tables(prepare, tmp_path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Confidential"
    paragraph = document.add_paragraph()
    paragraph.add_run("Ana:\t").bold = True
    for tag, text in (("w:del", "Goodbye, "), ("w:ins", "Hello, ")):
        (change := OxmlElement(tag)).append(paragraph.add_run(text)._r)
        paragraph._p.append(change)
    paragraph.add_run("there.")
    for row, (name, text) in zip(document.add_table(2, 3).rows, DIALOGUE[1:], strict=True):
        row.cells[0].text, row.cells[1].text, row.cells[2].text = "00:01", name, text
    document.save(tmp_path / "src/talk.docx")
    assert said(prepare("talk.docx")[0]) == DIALOGUE


def test_a_document_past_the_limit_is_refused(prepare, tmp_path):
    with zipfile.ZipFile(tmp_path / "src/talk.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", bytes(word.MAX_XML_MEGABYTES * 10**6 + 1))
    assert f"over {word.MAX_XML_MEGABYTES} MB" in prepare("talk.docx", fails=True)


def test_an_alignment_gives_its_words_unless_there_is_a_transcript(prepare, tmp_path):
    words = [(1, 1.5, "a"), (1.5, 1.6, "sp"), (1.6, 2, "b"), (5, 6, "c")]
    write_textgrid(tmp_path / "src/talk.TextGrid", 60, {"Ana - words": words, "Ana - phones": words})
    found = [(u.speaker, u.start, u.end, u.words) for u in prepare("talk.TextGrid")]
    assert found == [("Ana", 0.85, 2.15, ("a", "b")), ("Ana", 4.85, 6.15, ("c",))]
    assert [u.words for u in prepare("talk.txt", "A, b, c.")] == [("A,", "b,", "c.")]


def test_one_tier_may_hold_both_sides(prepare):
    found = prepare("talk.txt", "0.5\t1.5\tANA: one\n2.0\t3.0\tBO: two\n3.0\t4.0\tthree\n")
    assert [(u.speaker, u.words) for u in found] == [("ANA", ("one",)), ("BO", ("two",)), ("BO", ("three",))]


def test_labels_stay_out_of_language_models(run, tmp_path):
    dialogue = write(tmp_path / "more.txt", "ANA: one two\nBO: three\n")
    run("lm", dialogue, tmp_path / "lm.arpa", "--plain")
    run("sentences", write(tmp_path / "text", "a four\n"), tmp_path / "all.txt", "--more", dialogue)
    assert {"one", "three"} < set(words := (tmp_path / "lm.arpa").read_text().split()) and "ANA" not in words
    assert (tmp_path / "all.txt").read_text() == "a four\n+1 one two\n+2 three\n"
