"""`prepare folder`: recordings beside their transcripts, and tables of them."""

import os
import sys
import unicodedata

import numpy as np
import pytest
import soundfile
from samples import SAVED_AS, make_data, write

from mlseg.formats.archive import read_index
from mlseg.formats.datadir import read_data
from mlseg.formats.dictionary import read_dictionary
from mlseg.formats.textgrid import write_textgrid

TABLE = 'audio,speaker,start,end,text\na.wav,Ana,0.05,0.25,"sí, señor"\na.wav,Ana,0.25,0.5,no\nb.wav,Bo Li,,,yes\n'
ROWS = [
    ("a-0001", "Ana", 0.05, 0.25, ("sí,", "señor")),
    ("a-0002", "Ana", 0.25, 0.5, ("no",)),
    ("b", "Bo_Li", 0, 1, ("yes",)),
]


def record(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.zeros(8000), 8000, format="FLAC" if path.suffix == ".flac" else "WAV")


@pytest.fixture
def prepare(run, tmp_path):
    def invoke(source, *flags):
        run("prepare", "folder", tmp_path / source, tmp_path / "data", *flags)
        return [(u.id, u.speaker, u.start, u.end, u.words) for u in read_data(tmp_path / "data")]

    return invoke


def test_odd_names_and_one_name_in_two_folders(run, prepare, tmp_path):
    names = ["Ann's $HOME/take 1.WAV", 'Zoë "Z"/take 1.flac', f"Bo/{unicodedata.normalize('NFD', 'café')}.wav"]
    for name, text in zip(names, ["take 1.txt", "Take 1.LAB", "café.txt"], strict=True):
        record(tmp_path / "src" / name)
        write((tmp_path / "src" / name).with_name(text), SAVED_AS["utf-16"]("Hello,\n[door slams] there\n"))
    words = ("Hello,", "[door_slams]", "there")
    assert prepare("src") == [
        ("Ann's_$HOME-take_1", "Ann's_$HOME", 0, None, words),
        ('Zoë_"Z"-take_1', 'Zoë_"Z"', 0, None, words),
        ("café", "Bo", 0, None, words),
    ]
    run("mfcc", tmp_path / "data")
    assert len(read_index(tmp_path / "data/feats.scp")) == 3


def test_what_lacks_its_partner_is_listed_and_hidden_files_are_not(prepare, tmp_path):
    for name in ("s1_a", "s2_b", "silent", "empty", "._s1_a"):
        record(tmp_path / f"src/{name}.wav")
    for name, text in {"s1_a": "a", "s2_b": "b", "empty": " \n", "orphan": "c"}.items():
        write(tmp_path / f"src/{name}.txt", text)
    assert [row[:2] for row in prepare("src", "--speaker", "prefix")] == [("s1_a", "s1"), ("s2_b", "s2")]
    listed = (tmp_path / "data/prepare.unmatched").read_text().splitlines()
    assert sorted(line.split(":")[0].rpartition("/")[2] for line in listed) == ["empty.txt", "orphan.txt", "silent.wav"]


def test_tiers_are_speakers_unless_they_label_the_same_speech(run, prepare, tmp_path):
    record(tmp_path / "src/talk.wav")
    tiers = {"Ana": [(0, 0.5, "hi")], "Bo": [(0.4, 0.9, "oh no")], "tones": [(0.2, 0.2, "H*")]}
    write_textgrid(tmp_path / "src/talk.TextGrid", 1, tiers)
    expected = [("talk-0001", "Ana", 0, 0.5, ("hi",)), ("talk-0002", "Bo", 0.4, 0.9, ("oh", "no"))]
    assert prepare("src") == expected
    write_textgrid(tmp_path / "src/talk.TextGrid", 1, tiers | {"gloss": [(0, 0.5, "GREETING")]})
    assert "--tiers" in run("prepare", "folder", tmp_path / "src", tmp_path / "data", fails=True).stderr
    assert prepare("src", "--tiers", "ana,Bo") == expected


def test_audacity_labels_are_timed_and_other_times_are_refused(run, prepare, tmp_path):
    record(tmp_path / "src/a.wav")
    write(tmp_path / "src/a.txt", "0,100000\t0,600000\tone two\n")
    assert prepare("src") == [("a-0001", "src", 0.1, 0.6, ("one", "two"))]
    write(tmp_path / "src/a.txt", "[00:00.100 --> 00:00.600] one two\n")
    assert "a.txt: this has times" in run("prepare", "folder", tmp_path / "src", tmp_path / "data", fails=True).stderr


@pytest.mark.parametrize(
    "saved",
    [
        *(SAVED_AS[form](TABLE) for form in ("crlf", "cr", "bom", "utf-16", "blank lines", "trailing spaces")),
        "My corpus,,,,\n,,,,\n" + TABLE.replace("no\n", "no\n,,,,\n"),
        'sep=;\nFile;Speaker ID;Start (s);End;Text\na;Ana;5E-02;0,25;sí, señor\na;ana.;0,25;0,5;no\nb;Bo Li;;;"yes"',
        'Text\tnote\tWAV\tspk\tstart\tend\nsí, señor\t"x\ta.wav\tAna\t.05\t.25\nno\t\ta.wav\tAna\t0:00:00.25\t.5\n'
        "yes\t\tb.mp3\tBo Li",
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(prepare, tmp_path, saved):
    record(tmp_path / "a.wav")
    record(tmp_path / "clips/b.wav")
    assert prepare(write(tmp_path / "table.csv", saved)) == ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.wav,hello\n", "expected a header row"),
        ("audio,text\na.wav,hello, there\n", ":2: more cells"),
        ('audio,text\na.wav,"hello\na.wav,there"\n', ":2: a quotation mark"),
        ("audio,text,sentence\na.wav,a,b\n", "could be the text"),
        ("audio,said\na.wav,a\n", "no column is called `text`"),
        ("audio,text,start (samples)\na.wav,a,100\n", "is unclear"),
        ("audio,text,start,end\na.wav,a,n/a,1\n", ":2: `n/a` is not a time"),
        ('audio,text,start,end\na.wav,a,0.5,"1,200"\n', ":2: `1,200` is unclear"),
        ("audio,text\nelsewhere.wav,a\n", "--audio"),
        ("audio,text\na.wav,é\n".encode("latin-1"), ":2: this is not UTF-8"),
    ],
)
def test_an_unclear_table_is_refused(run, tmp_path, text, cause):
    record(tmp_path / "a.wav")
    assert cause in run("prepare", "folder", write(tmp_path / "t.csv", text), tmp_path / "data", fails=True).stderr


def test_a_repeated_row_counts_once_and_rival_rows_are_left_out(prepare, tmp_path):
    record(tmp_path / "a.wav")
    record(tmp_path / "b.wav")
    table = write(tmp_path / "t.csv", "audio,text\na.wav,yes\nb.wav,one\na.wav,yes\nb.wav,two\n")
    assert [(row[0], row[4]) for row in prepare(table)] == [("a", ("yes",))]
    assert (tmp_path / "data/prepare.unmatched").read_text().count("different transcript") == 2


def test_arpabet_in_mixed_case_is_one_set_of_phones_but_sampa_is_not(tmp_path):
    arpabet = read_dictionary(write(tmp_path / "a", "NO N OW1\nknow n ow1\n"))
    sampa = read_dictionary(write(tmp_path / "b", "she S i\nsee s i\n"))
    assert [phones for _, phones, _ in arpabet + sampa] == [("N", "OW"), ("N", "OW"), ("S", "i"), ("s", "i")]


def test_a_subset_carries_the_users_own_archives(run, tmp_path):
    run("mfcc", data := make_data(tmp_path / "all"))
    write(data / "tongue.scp", (data / "feats.scp").read_text())
    write(data / "notes.scp", "u00 anything at all\n")
    run("subset", data, tmp_path / "part", "--speakers", "s1")
    assert read_index(tmp_path / "part/tongue.scp") == read_index(tmp_path / "part/feats.scp")


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("Speaker Name,start,duration", "0.25,0.5"),
        ("speaker,from,to", "0.25,0.75"),
        ("Informant,offset,Duration (s)", "0.25,0.5"),
        ("talker,onset,offset", "0:00.25,0:00.75"),
        ("spk,start_ms,End (ms)", "250,750"),
        ("participant,Begin Time - ss.msec,End Time - ss.msec", "0.25,0.75"),
    ],
)
def test_other_headings_are_read_and_unused_columns_are_named(prepare, tmp_path, caplog, header, times):
    record(tmp_path / "a.wav")
    table = write(tmp_path / "t.csv", f"audio,text,{header},Dialect\na.wav,yes,Ana,{times},north\n")
    assert prepare(table) == [("a", "Ana", 0.25, 0.75, ("yes",))]
    assert "columns not used" in caplog.text and ": `Dialect`\n" in caplog.text


def test_every_file_and_tier_that_is_not_used_is_named(prepare, tmp_path, caplog):
    for name in ("talk.flac", "talk.mp3"):
        record(tmp_path / "src" / name)
    for name in ("talk.lab", "talk.txt", "talk.eaf", "speakers.csv"):
        write(tmp_path / "src" / name, "old")
    tiers = {"Ana": [(0, 0.5, "hi")], "gloss": [(0, 0.5, "HI")], "tones": [(0.2, 0.2, "H*")]}
    write_textgrid(tmp_path / "src/talk.TextGrid", 1, tiers)
    assert prepare("src", "--tiers", "Ana") == [("talk-0001", "Ana", 0, 0.5, ("hi",))]
    listed = (tmp_path / "data/prepare.unmatched").read_text().splitlines()
    names = sorted(line.split(":")[0].rpartition("/")[2] for line in listed)
    assert names == ["speakers.csv", "talk.eaf", "talk.lab", "talk.mp3", "talk.txt"]
    for message in (*listed, "talk.mp3: talk.flac has the same stem", "`gloss` is not used", "`tones` is not used"):
        assert message in caplog.text


@pytest.mark.parametrize("source", ["cv", "cv/release/eu"])
def test_a_common_voice_folder_is_read_through_its_validated_table(run, prepare, tmp_path, source):
    root, header = tmp_path / "cv/release/eu", "client_id\tpath\tsentence_id\tsentence\tup_votes\tsegment\n"
    rows = {name: f'f00d\t{name}.mp3\t1\t"Bai," esan\t2\t\n' for name in ("good", "bad")}
    for name in rows:
        record(root / f"clips/{name}.mp3")
    for part, row in {"validated": "good", "train": "good", "invalidated": "bad"}.items():
        write(root / f"{part}.tsv", header + rows[row])
    write(root / "clip_durations.tsv", "clip\tduration[ms]\ngood.mp3\t1000\n")
    assert prepare(source) == [("good", "f00d", 0, None, ('"Bai,"', "esan"))]
    assert "bad.mp3: it is not in validated.tsv" in (tmp_path / "data/prepare.unmatched").read_text()
    (root / "validated.tsv").unlink()
    assert "several tables" in run("prepare", "folder", tmp_path / source, tmp_path / "other", fails=True).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_file_names_that_are_not_utf8_work(run, tmp_path):
    root = tmp_path / os.fsdecode(b"Jos\xe9")
    for stem in (os.fsdecode(b"caf\xe9"), os.fsdecode(b"caf\xe8")):
        record(tmp_path / "a.wav")
        write(root / f"src/{stem}.txt", "yes")
        (tmp_path / "a.wav").rename(root / f"src/{stem}.wav")
    write(root / "src/orphan.txt", "no")
    run("prepare", "folder", root / "src", root / "data")
    run("mfcc", root / "data")
    run("subset", root / "data", tmp_path / "copy")
    run("validate", tmp_path / "copy")
    assert list(read_index(tmp_path / "copy/feats.scp")) == ["caf%E8", "caf%E9"]
    write(tmp_path / "copy/wav.scp", "a /nowhere/café.wav\n".encode("latin-1"))
    assert "wav.scp:1: this is not UTF-8" in run("validate", tmp_path / "copy", fails=True).stderr


def test_audacitys_frequency_lines_and_point_labels_are_no_words(prepare, tmp_path, caplog):
    record(tmp_path / "src/a.wav")
    write(tmp_path / "src/a.txt", '"0"\t"5E-1"\t"one"\n\\\t100.0\t900.0\n0.7\t0.7\tcough\n')
    assert prepare("src") == [("a-0001", "src", 0, 0.5, ("one",))]
    assert "a.txt:3: this label is not used" in caplog.text


@pytest.mark.parametrize("labels", ["0.1;0.6;one\n", "0.1,0.6,one\n", "0.1\t0.6\tone\n1.0\t1,200.5\ttwo\n"])
def test_labels_that_a_spreadsheet_has_altered_are_not_taken_for_words(run, tmp_path, labels):
    record(tmp_path / "src/a.wav")
    write(tmp_path / "src/a.txt", labels)
    message = run("prepare", "folder", tmp_path / "src", tmp_path / "data", fails=True).stderr
    assert "a.txt: this has times" in message or "a.txt:2: expected a label" in message
