"""`english`, `any`, `cut`, `adapt` and `init --ready` through the command line, on synthetic speech."""

# ruff: noqa: RUF001

import csv
import itertools
import shutil

import numpy as np
import pytest
import soundfile
import soxr
from samples import write

from mlseg import MlsegError, stages
from mlseg.corpus.synthetic import LEXICON
from mlseg.formats.datadir import read_data
from mlseg.language.lexicon import Lexicon
from mlseg.language.phonetics import ARPABET
from mlseg.model.model import read_model, write_model
from mlseg.model.ready import read_ready_model
from mlseg.model.ready_words import ready_for
from mlseg.runtime.settings import bundled

NUMERALS = dict(zip(LEXICON, "8 5 4 9 Oh, 1 7 6 3 2 0".split(), strict=True))  # noqa: SIM905
IPA = {word: " ".join(ARPABET[phone] for phone in phones.split()) for word, phones in LEXICON.items()}


def ctm(path):
    rows = [line.split() for line in path.read_text("utf-8").splitlines()]
    return np.array([float(row[2]) for row in rows]), [row[4] for row in rows]


@pytest.fixture(scope="module")
def said(trained):
    return read_data(trained / "test")[:8]


def lay_out(folder, said, spelling=None, rate=16000):
    for each in said:
        write(folder / f"{each.id}.txt", " ".join(spelling[word] if spelling else word for word in each.words))
        soundfile.write(folder / f"{each.id}.wav", soxr.resample(soundfile.read(each.audio)[0], 16000, rate), rate)
    return folder


@pytest.fixture(scope="module")
def starts(run, trained, said, tmp_path_factory):
    """Of each word, by the model that was trained on this kind of speech."""
    folder = tmp_path_factory.mktemp("reference")
    run("align", lay_out(folder / "src", said), trained / "model", folder / "out")
    return ctm(folder / "out/words.ctm")[0]


@pytest.mark.parametrize("rate", [16000, 8000])
def test_english_reads_numerals_and_keeps_stress_at_any_bandwidth(run, said, starts, tmp_path, caplog, rate):
    run("align", lay_out(tmp_path / "src", said, NUMERALS, rate), "english", tmp_path / "out")
    times, words = ctm(tmp_path / "out/words.ctm")
    assert [word.strip(",") for word in words] == [NUMERALS[word].strip(",") for each in said for word in each.words]
    assert np.median(abs(times - starts)) < 0.03 and "less bandwidth" not in caplog.text
    assert "AY1" in ctm(tmp_path / "out/phones.ctm")[1]


@pytest.mark.parametrize("source", ["lexicon", "spelling", "phones"])
def test_any_writes_the_users_own_labels(run, said, starts, tmp_path, source):
    lexicon = write(tmp_path / "lexicon", "".join(f"{word}\t{phones}\n" for word, phones in IPA.items()))
    spelling, flags = {
        "lexicon": (None, ["--lexicon", lexicon]),
        "spelling": ({word: phones.replace(" ", "") for word, phones in IPA.items()}, []),
        "phones": (IPA, ["--as-phones"]),
    }[source]
    run("align", lay_out(tmp_path / "src", said, spelling), "any", tmp_path / "out", *flags)
    times, phones = ctm(tmp_path / "out/phones.ctm")
    written = [IPA[word].replace(" ", "") for each in said for word in each.words]
    assert "".join(phones) == "".join(written)
    first = np.isin(np.cumsum([0, *map(len, phones)])[:-1], np.cumsum([0, *map(len, written)]))
    assert np.median(abs(times[first] - starts)) < 0.03


@pytest.mark.parametrize("model", ["english", "any"])
def test_a_transcript_with_no_word_that_can_be_said_is_spoken_noise(run, said, tmp_path, model):
    source = lay_out(tmp_path / "src", said[:1], dict.fromkeys(LEXICON, "[mumble]"))
    run("align", source, model, tmp_path / "out", "--no-confidence")
    assert set(ctm(tmp_path / "out/phones.ctm")[1]) == {"<spn>"}


def test_a_folder_called_english_is_a_model_like_any_other(run, trained, said, tmp_path, monkeypatch):
    shutil.copytree(trained / "model", tmp_path / "english")
    monkeypatch.chdir(tmp_path)
    run("align", lay_out(tmp_path / "src", said[:1]), "english", "out")
    assert set(ctm(tmp_path / "out/phones.ctm")[1]) <= set(read_model(trained / "model").lexicon.phones)


def test_a_phone_that_the_users_model_lacks_is_borrowed_and_can_be_trained(
    run, trained, said, starts, tmp_path, caplog
):
    flags = "--lexicon", write(tmp_path / "more", "NINE ɳ AY ɳ\nSIX S IH K ʂ\nFIVE ɸ AY V\n")
    run("align", lay_out(tmp_path / "src", said), trained / "model", tmp_path / "out", *flags)
    assert "ɳ as N" in caplog.text
    assert {"ɳ", "ʂ", "ɸ"} & set(ctm(tmp_path / "out/phones.ctm")[1])
    assert np.median(abs(ctm(tmp_path / "out/words.ctm")[0] - starts)) < 0.005
    run("train", trained / "train", trained / "model", tmp_path / "model", "--iterations", 1, *flags)
    model = read_model(tmp_path / "model")
    own = model.tree.phone_of_state[model.parameters.state] == model.lexicon.phones.index("ɳ")
    assert model.parameters.frames[own].sum() > 100


def test_one_long_recording_is_cut_into_utterances_that_a_model_can_start_from(run, trained, tmp_path, caplog):
    said = read_data(trained / "train")[:16]
    sounds = [soundfile.read(each.audio)[0] for each in said]
    write(tmp_path / "src/talk.txt", " ".join(word for each in said for word in each.words))
    soundfile.write(tmp_path / "src/talk.wav", np.concatenate(sounds), 16000)
    run("cut", tmp_path / "src", "english", tmp_path / "none", "--optional", "--longest", 600)
    assert not (tmp_path / "none/wav.scp").exists()
    run("cut", tmp_path / "src", "english", tmp_path / "data", "--longest", 20)
    pieces, edges = read_data(tmp_path / "data"), np.cumsum([0, *map(len, sounds)]) / 16000
    homes = [(word, number) for number, each in enumerate(said) for word in each.words]
    found = [(word, piece) for piece in pieces for word in piece.words]
    assert [word for word, _ in found] == [word for word, _ in homes]
    assert all(p.start < edges[n + 1] and edges[n] < p.end for (_, p), (_, n) in zip(found, homes, strict=True))
    assert max(piece.end - piece.start for piece in pieces) < 9

    run("mfcc", tmp_path / "data")
    flags = "--lang", trained / "lang", "--ready", "--config", bundled("conf") / "models/start.yaml"
    run("init", tmp_path / "data", tmp_path / "model", *flags)
    assert "the start is flat" not in caplog.text
    run("graph", tmp_path / "model", tmp_path / "graph", "--lm", trained / "lm.arpa")
    run("decode", trained / "test", tmp_path / "model", tmp_path / "graph", tmp_path / "decode")
    assert stages.score(trained / "test/text", tmp_path / "decode/hyp.txt").wer.percent < 50


def test_the_start_is_flat_where_the_ready_model_takes_other_features(run, trained, tmp_path, caplog):
    run("subset", trained / "test", tmp_path / "data", "--max-minutes", 0.2)
    run("mfcc", tmp_path / "data", "--sample-rate", 8000)
    flags = "--lang", trained / "lang", "--ready", "--config", bundled("conf") / "models/start.yaml"
    run("init", tmp_path / "data", tmp_path / "model", *flags)
    assert "the start is flat" in caplog.text


def test_adapting_lowers_the_errors_on_new_speech_and_keeps_the_graph(run, trained, final, tmp_path):
    def errors(model):
        run("graph", model, tmp_path / "graph", "--lm", trained / "lm.arpa", "--lang", trained / "lang", "--force")
        run("decode", trained / "test", model, tmp_path / "graph", tmp_path / "decode", "--adapt-passes", 1)
        shutil.rmtree(tmp_path / "graph")
        return stages.score(trained / "test/text", tmp_path / "decode/hyp.txt").wer.percent

    write_model(tmp_path / "ready.npz", read_ready_model())
    run("adapt", trained / "train", "english", tmp_path / "adapted")
    assert errors(tmp_path / "adapted") < errors(tmp_path / "ready.npz")

    run("adapt", trained / "test", final, tmp_path / "own")
    each = read_data(trained / "test")[0]
    assert run("transcribe", tmp_path / "own", each.audio).stdout.split() == list(each.words)


def test_retraining_does_not_learn_to_believe_a_wrong_transcript(run, said, tmp_path):
    source = lay_out(tmp_path / "src", said, {word: phones.replace(" ", "") for word, phones in IPA.items()})
    write(source / f"{said[0].id}.txt", " ".join(["ʃumi", "lapʃ", "dʒuɡ", "mɛʃa"][: len(said[0].words)]))
    run("align", source, "any", tmp_path / "out")
    with (tmp_path / "out/utterances.csv").open(encoding="utf-8") as file:
        rows = [(row["utterance"] == said[0].id, float(row["confidence"])) for row in csv.DictReader(file)]
    assert max(score for wrong, score in rows if wrong) < 0.6 < np.median([score for wrong, score in rows if not wrong])


def test_a_slip_in_place_of_the_model_is_explained(run, said, tmp_path):
    audio = lay_out(tmp_path, said[:1]) / f"{said[0].id}.wav"
    assert "`english`, or `any`" in run("align", audio, "spanish", tmp_path / "out", fails=True).output
    assert "Name only" in run("align", audio, audio.with_suffix(".txt"), tmp_path / "out", fails=True).output


def test_a_note_is_no_cause_for_a_warning(run, said, tmp_path):
    write(lay_out(tmp_path / "in", said[:1]) / f"{said[0].id}.txt", " ".join([*said[0].words, "[laughs]"]))
    assert "no pronunciation" not in run("align", tmp_path / "in", "english", tmp_path / "out").output
    assert (tmp_path / "out/align.missing").read_text() == "[laughs] 1\n"


@pytest.mark.parametrize(("count", "own_labels"), [(100, True), (2000, False)])
def test_a_script_of_many_signs_gets_a_model_of_bounded_size(count, own_labels):
    signs = [chr(0x4E00 + 7 * number) for number in range(count)]
    model, new = ready_for("any", [signs], None)
    assert len(model.parameters.state) < 4000 and len(new.missing) < count / 20
    assert (signs[0] in model.lexicon.phones) == own_labels and signs[0] in model.lexicon.words


def test_a_lexicon_with_no_spaces_between_its_phones_is_refused():
    words = ["".join(letters) for letters in itertools.product("ptkmnsaeiou", repeat=3)]
    with pytest.raises(MlsegError, match="put spaces between"):
        ready_for("any", [words], Lexicon.from_entries((word, (word,), 1.0) for word in words))


def test_words_over_silence_are_suspect_in_any_company(run, said, tmp_path):
    soundfile.write(lay_out(tmp_path / "in", said[:1]) / "quiet.wav", np.zeros(48000), 16000)
    write(tmp_path / "in/quiet.txt", "hello there")
    run("align", tmp_path / "in", "english", tmp_path / "out")
    with (tmp_path / "out/suspects.csv").open() as file:
        assert next(csv.DictReader(file))["recording"] == "quiet"
