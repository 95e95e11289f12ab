import pickle
import unicodedata

import pytest
from samples import SAVED_AS, make_data, write

from mlseg import MlsegError
from mlseg.features.cepstra import read_feature_settings
from mlseg.formats.archive import Entry, read_index
from mlseg.formats.datadir import Utterance, read_data, write_data
from mlseg.runtime.output import Output
from mlseg.runtime.settings import Settings

TABLES = {
    "wav.scp": "r1 /audio/one.wav\nr2 /audio/two.wav\n",
    "segments": "a r1 0 1.5\nB r1 1.5 -1\né r2 0.25 2\n",
    "text": "a CAFÉ NOIR\nB\n",
    "utt2spk": "a zoe\nB amy\né zoe\n",
}
UTTERANCES = [
    Utterance("B", "amy", "r1", "/audio/one.wav", 1.5, None, ()),
    Utterance("a", "zoe", "r1", "/audio/one.wav", 0, 1.5, ("CAFÉ", "NOIR")),
    Utterance("é", "zoe", "r2", "/audio/two.wav", 0.25, 2, None),
]


def directory(folder, tables):
    for name, text in tables.items():
        write(folder / name, text)
    return folder


def speakers(folder):
    return sorted({utterance.speaker for utterance in read_data(folder)})


@pytest.mark.parametrize("form", SAVED_AS)
def test_tables_read_the_same_however_they_are_saved(tmp_path, form):
    assert read_data(directory(tmp_path, {name: SAVED_AS[form](text) for name, text in TABLES.items()})) == UTTERANCES


def test_ids_match_whatever_their_composition(tmp_path):
    assert (
        read_data(directory(tmp_path, TABLES | {"utt2spk": unicodedata.normalize("NFD", TABLES["utt2spk"])}))
        == UTTERANCES
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("text", "B\na CAFÉ\n".encode("latin-1"), r"text:2: .*save the file as UTF-8"),
        ("text", "a X\nB Y\na Z\n", "text:3: the id a is already on line 1"),
        ("text", "a,CAFÉ NOIR\nB,\n", "text: none of its ids"),
        ("wav.scp", "r1,/audio/one.wav\n", r"wav\.scp:1: expected"),
        ("utt2spk", "a Zoe Smith\n", "utt2spk:1: expected"),
        ("segments", "a r1 0,5 1,5\n", "segments:1: expected"),
        ("segments", "a r1 2 1\n", "segments:1: a segment cannot"),
        ("segments", "a r1 0 nan\n", "segments:1: a segment cannot"),
        ("segments", "a r9 0 1\n", "segments:1: the recording r9"),
    ],
)
def test_a_bad_line_is_named(tmp_path, name, text, message):
    with pytest.raises(MlsegError, match=message):
        read_data(directory(tmp_path, TABLES | {name: text}))


def test_only_audio_or_only_features_is_enough(tmp_path):
    audio = directory(tmp_path / "a", {"wav.scp": 'x "my file.wav"\ny sox a.sph -t wav - |\n', "my file.wav": ""})
    assert read_data(audio) == [
        Utterance("x", "x", "x", str(audio / "my file.wav")),
        Utterance("y", "y", "y", "sox a.sph -t wav - |"),
    ]
    assert read_data(directory(tmp_path / "b", {"feats.scp": "x /a.ark:2\n"})) == [Utterance("x", "x", "x", "")]


def test_written_tables_are_in_byte_order_and_read_back(tmp_path):
    with Output(tmp_path, "test", Settings()) as output:
        write_data(output, reversed(UTTERANCES))
    assert pickle.loads(pickle.dumps(read_data(tmp_path))) == UTTERANCES
    assert (tmp_path / "spk2utt").read_text("utf-8") == "amy B\nzoe a é\n"
    for name in TABLES:
        lines = (tmp_path / name).read_bytes().splitlines()
        assert lines == sorted(lines)


def test_validate_passes_a_sound_directory_and_lists_missing_words(tmp_path, run, caplog):
    result = run("validate", make_data(tmp_path), "--lexicon", write(tmp_path / "lexicon", "one W AH N\n"))
    assert "no problems; 4 utterances, 2 speakers" in result.stdout
    assert "text:1: CAFÉ is not in the lexicon (4 in all)" in caplog.text and "ONE" not in caplog.text


def test_validate_lists_every_problem(tmp_path, run, caplog):
    make_data(tmp_path)
    write(tmp_path / "text", "u00 A\nu00 B\nghost C\nu01 D\nu02 E\n")
    write(tmp_path / "utt2spk", "u00 s\nu02 s\nu03 s\n")
    write(tmp_path / "u02.wav", b"junk")
    assert "5 problems" in run("validate", tmp_path, fails=True).output
    for problem in (
        "text:2: the id u00 is already on line 1",
        "text:3: ghost is not in wav.scp",
        "wav.scp:4: u03 has no transcript",
        "wav.scp:2: u01 has no speaker",
        f"wav.scp:3: {tmp_path}/u02.wav: damaged",
    ):
        assert problem in caplog.text


def test_subset_copies_without_touching_its_source(tmp_path, run, monkeypatch):
    data = make_data(tmp_path / "data", 2)
    write(data / "wav.scp", "u00 data/u00.wav\nu01 u01.wav\n")
    before = sorted(data.rglob("*"))
    monkeypatch.chdir(tmp_path)
    run("subset", "data", "copy")
    assert [utterance.audio for utterance in read_data(tmp_path / "copy")] == [f"{data}/u00.wav", f"{data}/u01.wav"]
    assert sorted(data.rglob("*")) == before
    run("subset", "data", "./data", fails=True)


def test_subset_by_speaker(tmp_path, run):
    data = make_data(tmp_path / "data", 6, 3, seconds=0.1)
    run("subset", data, tmp_path / "a", "--speakers", "s0,s2", "--rest", tmp_path / "b")
    run("subset", data, tmp_path / "c", "--exclude-speakers", "s1")
    assert [speakers(tmp_path / name) for name in "abc"] == [["s0", "s2"], ["s1"], ["s0", "s2"]]
    assert "no speaker called s7" in run("subset", data, tmp_path / "d", "--speakers", "s7", fails=True).output


@pytest.mark.parametrize(
    ("count", "options", "held_speakers", "sizes"),
    [
        (10, [], ["s2", "s7"], (4, 16)),
        (10, ["--max-minutes", 0.25 / 60], ["s5"], (2, 18)),
        (4, ["--max-minutes", 0.25 / 60], ["s2"], (2, 15)),
        (2, [], ["s0", "s1"], (4, 16)),
        (1, ["--max-minutes", 0.21 / 60], ["s0"], (2, 18)),
    ],
)
def test_hold_out(tmp_path, run, count, options, held_speakers, sizes):
    data, held, rest = make_data(tmp_path / "data", 20, count, seconds=0.1), tmp_path / "held", tmp_path / "rest"
    run("subset", data, held, "--hold-out", 0.2, "--rest", rest, *options)
    assert speakers(held) == held_speakers
    assert (len(read_data(held)), len(read_data(rest))) == sizes
    assert set(read_data(held)).isdisjoint(read_data(rest))
    assert set(held_speakers).isdisjoint(speakers(rest)) == (count >= 4)


def test_a_subset_shares_archives_until_they_are_replaced(tmp_path, run):
    data, part, smaller = make_data(tmp_path / "data"), tmp_path / "part", tmp_path / "smaller"
    run("mfcc", data)
    run("subset", data, part, "--speakers", "s1")
    run("subset", part, smaller, "--hold-out", 0.5)
    assert read_index(part / "feats.scp") == {key: read_index(data / "feats.scp")[key] for key in ("u01", "u03")}
    assert read_feature_settings(smaller) == read_feature_settings(part) == read_feature_settings(data)
    run("mfcc", data, "--low-freq", 100)
    with pytest.raises(MlsegError, match="replaced"):
        read_feature_settings(part)
    run("mfcc", part)
    assert read_feature_settings(part).low_freq == 20
    run("subset", data, part, "--speakers", "s0")
    assert read_feature_settings(part).low_freq == 100 and list(read_index(part / "feats.scp")) == ["u00", "u02"]


def test_a_subset_carries_another_toolkits_features(tmp_path, run):
    data = directory(tmp_path / "data", {"feats.scp": "a /x.ark:2\nb /x.ark:90\n", "utt2spk": "a s\nb t\n"})
    run("subset", data, tmp_path / "part", "--speakers", "t")
    assert read_index(tmp_path / "part/feats.scp") == {"b": Entry("/x.ark", 90)}
    assert read_feature_settings(tmp_path / "part") is None and speakers(tmp_path / "part") == ["t"]


def test_subset_names_the_lines_and_tables_that_it_leaves_out(tmp_path, run, caplog):
    data = directory(make_data(tmp_path / "data", 1), {"text": "u00 A\nghost B\n", "spk2gender": "s0 f\n"})
    run("subset", data, tmp_path / "copy")
    assert "such as ghost, are not used" in caplog.text and "does not use them: spk2gender" in caplog.text
