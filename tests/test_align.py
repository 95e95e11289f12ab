"""`align` and `vowels`, as a phonetician uses them, on synthetic speech."""

import csv
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from samples import SAVED_AS, write

from mlseg.alignment.goodness import segment_confidences
from mlseg.corpus.corpus import Corpus
from mlseg.corpus.survey import read_corpus
from mlseg.formats.datadir import read_data
from mlseg.formats.textgrid import Tier, read_textgrid, read_tiers, write_textgrid
from mlseg.language.lexicon import NOISE
from mlseg.language.wer import edit_distance
from mlseg.model.alignment import FRAMES, STATE
from mlseg.model.model import read_model
from mlseg.model.scorer import score_segments
from mlseg.runtime.progress import Tally
from mlseg.runtime.workers import Workers
from mlseg.search.passes import prepare_alignment, run_pass


@pytest.fixture(scope="module")
def said(trained):
    return read_data(trained / "test")


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def ctm(path):
    rows = map(str.split, path.read_text("utf-8").splitlines())
    return [(key, float(a), float(a) + float(b), text, float(score)) for key, _, a, b, text, score in rows]


def lay_out(folder, utterances, texts=()):
    for each in utterances:
        write(folder / each.speaker / f"{each.id}.txt", dict(texts).get(each.id, " ".join(each.words)))
        shutil.copy(each.audio, folder / each.speaker)
    return folder


def join(path, utterances):
    """Returns each utterance's start."""
    sounds = [soundfile.read(each.audio, dtype="int16")[0] for each in utterances]
    soundfile.write(path, np.concatenate(sounds), 16000)
    return np.cumsum([0, *map(len, sounds)]) / 16000


def measured(*arguments):
    """A command's peak memory in bytes, and what it printed. A small process starts it, since a parent's counts."""
    program = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", program, sys.executable, "-m", "mlseg", *arguments, "--jobs", "2"]
    printed, _, peak = subprocess.check_output(command, text=True).strip().rpartition("\n")
    return int(peak) * (1 if sys.platform == "darwin" else 1024), printed


def test_confidences_with_every_rival_equal_those_from_all_segment_scores(trained):
    model = read_model(trained / "model")
    item = read_corpus(trained / "test", Workers(), Tally("test"), text=True).items[0]
    plan, corpus = prepare_alignment(model, Corpus(trained, [item], model.features), Workers())
    ((_, result),) = run_pass(plan, corpus, Workers(), "test")
    rows, features = result.alignment, model.frontend.features(item)[::-1].copy()
    phone_of, expected = model.tree.phone_of_state[model.parameters.state], []
    for (state, length), end in zip(rows[:, [STATE, FRAMES]], rows[:, FRAMES].cumsum(), strict=True):
        every = np.array([(c, end - length, length) for c in range(len(phone_of))], np.int32)
        scores = score_segments(plan.tables, features, every)
        deficit = scores[phone_of != NOISE].max() - scores[phone_of == model.tree.phone_of_state[state]].max()
        expected.append(np.exp(-deficit / length / 4))
    assert min(expected) < 0.1
    found = segment_confidences(plan.tables, model.tree, features, rows, rivals=len(phone_of))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_folder_gives_tiers_as_its_data_directory_does(run, trained, said, tmp_path):
    texts = {said[0].id: "\u201c" + ", ".join(said[0].words).title() + "!\u201d"}
    run("align", lay_out(tmp_path / "src", said, texts), trained / "model", tmp_path / "a", "--jobs", 9)
    run("align", trained / "test", trained / "model", tmp_path / "b", "--jobs", 1)
    assert (tmp_path / "a/phones.ctm").read_text() == (tmp_path / "b/phones.ctm").read_text()
    duration, tiers = read_textgrid(tmp_path / f"a/textgrids/{said[0].id}.TextGrid")
    assert duration == soundfile.info(said[0].audio).duration
    assert list(tiers) == ["words", "phones", "words confidence", "phones confidence", "transcript"]
    assert [text for _, _, text in tiers["words"]] == [word.title() for word in said[0].words]
    assert {start for start, _, _ in tiers["words"]} < {start for start, _, _ in tiers["phones"]}
    assert len(table(tmp_path / "a/suspects.csv")) <= 1


def test_wrong_partial_and_overlong_transcripts_are_suspects(run, trained, said, tmp_path):
    wrong, partial, overlong, unknown = [each for each in said if len(each.words) > 4][:4]
    texts = {
        wrong.id: " ".join("SIX" if word != "SIX" else "ONE" for word in wrong.words),
        partial.id: " ".join(partial.words[:2]),
        overlong.id: "SEVEN " * 100,
        unknown.id: " ".join(["=SUM(A1)", *unknown.words[1:]]),
    }
    run("align", lay_out(tmp_path / "src", said, texts), trained / "model", tmp_path)
    suspects = {row["utterance"]: row for row in table(tmp_path / "suspects.csv")}
    assert set(list(suspects)[:3]) == {wrong.id, partial.id, overlong.id}
    assert unknown.id not in suspects
    assert "not in the transcript" in suspects[partial.id]["problem"]
    assert "needs 1500 frames" in (tmp_path / "align.failed").read_text()
    assert (tmp_path / "align.missing").read_text() == "=SUM(A1 1\n"
    assert next(row[3] for row in ctm(tmp_path / "phones.ctm") if row[0] == unknown.id) == "<spn>"
    assert any(row["text"].startswith("'=SUM") for row in table(tmp_path / "utterances.csv"))


def test_the_users_tiers_are_kept_exactly_and_speakers_get_their_own(run, trained, said, tmp_path):
    (tmp_path / "src").mkdir()
    _, middle, end = join(tmp_path / "src/talk.wav", [said[0], said[-1]])
    first, second = " ".join(said[0].words), " ".join(said[-1].words)
    mine = [
        Tier("IntervalTier", "Bo", 0, end, [(0, 1e-05, ""), (1e-05, middle, ""), (middle, end, f" {second} ")]),
        Tier("TextTier", "Ana - words", 0, end, []),
        Tier("IntervalTier", "Ana", 0, end, [(0, middle + 0.0123456789, first), (middle + 0.0123456789, end, "")]),
    ]
    write_textgrid(path := tmp_path / "src/talk.TextGrid", end, {}, mine)
    before = write(path, SAVED_AS["utf-16"](path.read_text())).read_bytes()
    run("align", tmp_path / "src", trained / "model", tmp_path / "src", "--no-confidence")
    tiers = read_tiers(tmp_path / "src/textgrids/talk.TextGrid")[1]
    assert tiers[:3] == mine and path.read_bytes() == before
    assert [tier.name for tier in tiers[3:]] == ["Ana - words 2", "Ana - phones", "Bo - words", "Bo - phones"]
    assert " ".join(text for start, _, text in tiers[5].entries if text and start >= middle) == second


def test_overlapping_labels_go_to_a_further_tier(tmp_path):
    write_textgrid(tmp_path / "a", 3, {"words": [(0, 2, "a"), (1, 3, "b"), (2, 3, "c")]})
    assert read_textgrid(tmp_path / "a").tiers == {"words": [(0, 2, "a"), (2, 3, "c")], "words 2": [(1, 3, "b")]}


def test_a_lexicon_adds_words_in_the_models_phones(run, trained, said, tmp_path, caplog):
    one = next(each for each in said if "ONE" in each.words)
    source = lay_out(tmp_path / "src", [one], {one.id: " ".join(one.words).replace("ONE", "won")})
    run("align", source, trained / "model", tmp_path, "--lexicon", write(tmp_path / "more", "WON W AH1 N\n"))
    assert all(score > 0.3 for *_, score in ctm(tmp_path / "words.ctm")) and not (tmp_path / "align.missing").exists()
    flags = "--lexicon", write(tmp_path / "more", "WON W UX N\n")
    run("align", source, trained / "model", tmp_path, *flags)
    assert "UX as UW" in caplog.text


def test_one_utterance_trains_a_model_that_spells_new_words_with_unseen_phones(run, said, tmp_path):
    run("prepare", "folder", lay_out(tmp_path / "src", said[:1]), data := tmp_path / "data")
    run("mfcc", data)
    run("formants", data)
    run("lang", tmp_path / "lang", "--text", write(tmp_path / "text", f"a JAB {' '.join(said[0].words)}"))
    run("init", data, tmp_path / "first", "--lang", tmp_path / "lang", "--jobs", 4)
    run("train", data, tmp_path / "first", tmp_path / "model", "--iterations", 2, "--jobs", 4)
    write(data / "text", f"{said[0].id} Baj ¿Áж? {' '.join(said[0].words[1:])}")
    run("align", data, tmp_path / "model", tmp_path / "out")
    assert [row[3] for row in ctm(tmp_path / "out/phones.ctm")[:5]] == ["b", "a", "j", "a", "<spn>"]


def test_a_long_recording_survives_missing_and_extra_passages(run, trained, said, tmp_path):
    (tmp_path / "src").mkdir()
    starts = join(tmp_path / "src/talk.wav", said)
    parts = [" ".join(each.words) for each in said]
    write(tmp_path / "src/talk.txt", "\n".join([*parts[3:14], *parts[17:25], "NINE " * 20, *parts[25:]]))
    run("align", tmp_path / "src", trained / "model", tmp_path / "long")
    run("align", trained / "test", trained / "model", tmp_path / "short")
    offsets = {each.id: starts[at] for at, each in enumerate(said) if at >= 3 and not 14 <= at < 17}
    expected = [(offsets[key] + a, text) for key, a, _, text, _ in ctm(tmp_path / "short/words.ctm") if key in offsets]
    found = ctm(tmp_path / "long/words.ctm")
    near = [any(text == row[3] and abs(start - row[1]) < 0.1 for row in found) for start, text in expected]
    assert np.mean(near) > 0.95
    suspects = table(tmp_path / "long/suspects.csv")
    for time in (starts[1], starts[15], starts[25]):
        assert any(float(row["start"]) - 1 < time < float(row["end"]) + 1 for row in suspects)
    assert sum(float(row["end"]) - float(row["start"]) for row in suspects) < 0.3 * starts[-1]


def aligned_alone(run, trained, folder, sound, text, *flags, model=None):
    """The words and suspects of one recording."""
    write(folder / "talk.txt", text)
    soundfile.write(folder / "talk.wav", np.concatenate(sound), 16000)
    run("align", folder / "talk.wav", model or trained / "model", folder / "out", *flags)
    return ctm(folder / "out/words.ctm"), table(folder / "out/suspects.csv")


def sounds_and_lines(utterances):
    return [soundfile.read(each.audio)[0] for each in utterances], [" ".join(each.words) for each in utterances]


def test_a_short_recording_is_aligned_where_it_matches_and_marked_elsewhere(run, trained, said, tmp_path):
    sounds, lines = sounds_and_lines([each for each in said if len(each.words) > 3][:5])
    tune = 0.1 * np.sin(2 * np.pi * np.repeat([440, 587, 494], 16000).cumsum() / 16000)
    sounds.insert(4, tune)
    starts, unsaid = np.cumsum([0, *map(len, sounds)]) / 16000, "Seven, six, seven; six, seven, six."
    clean, _ = aligned_alone(run, trained, tmp_path / "clean", sounds, "\n".join(lines))
    words, suspects = aligned_alone(run, trained, tmp_path, sounds, "\n".join([lines[0], lines[2], unsaid, *lines[3:]]))
    expected = [row for row in clean if not starts[1] < row[1] < starts[2]]
    assert [row[3] for row in words] == [row[3] for row in expected]
    np.testing.assert_allclose([row[1:3] for row in words], [row[1:3] for row in expected], atol=0.05)
    for problem, start, end in (("speech is not", 1, 2), ("not heard", 3, 3), ("music or noise", 4, 5)):
        (row,) = (row for row in suspects if problem in row["problem"])
        assert [float(row["start"]), float(row["end"])] == pytest.approx(starts[[start, end]], abs=0.6)
        assert float(row["confidence"]) == 0
    marks = [text for _, _, text in read_textgrid(tmp_path / "out/textgrids/talk.TextGrid").tiers["problems"]]
    assert "these words were not heard: Seven six seven six seven six" in marks


def test_a_word_that_the_transcript_omits_is_noise_and_moves_no_other(run, trained, said, tmp_path):
    sounds, lines = sounds_and_lines(said[:4])
    clean, _ = aligned_alone(run, trained, tmp_path / "clean", sounds, " ".join(lines))
    _, start, end, *_ = clean.pop(next(at for at, row in enumerate(clean) if at and row[3] == "ZERO"))
    words, suspects = aligned_alone(run, trained, tmp_path, sounds, " ".join(row[3] for row in clean))
    np.testing.assert_allclose([row[1:3] for row in words], [row[1:3] for row in clean], atol=0.1)
    (noise,) = (row for row in ctm(tmp_path / "out/phones.ctm") if row[3] == "<spn>")
    assert noise[1:3] == pytest.approx((start, end), abs=0.1)
    assert float(suspects[0]["start"]) == pytest.approx(start, abs=0.1) and "not in the" in suspects[0]["problem"]


def test_a_right_transcript_loses_no_word_to_noise_or_another_language(run, trained, said, tmp_path):
    sounds, lines = sounds_and_lines(said[:6])
    noisy = [each + each.std() * np.random.default_rng(0).standard_normal(len(each)) for each in sounds]
    for name, sound, model in (("noise", noisy, None), ("any", sounds, "any")):
        words, _ = aligned_alone(run, trained, tmp_path / name, sound, " ".join(lines), model=model)
        assert [row[3] for row in words] == " ".join(lines).split()


def test_pauses_go_only_where_they_are_allowed(run, trained, said, tmp_path):
    sounds, lines = sounds_and_lines(said[:4])
    text, counts = f"{lines[0]}, {lines[1]} {lines[2]}\n{lines[3]}", np.cumsum([len(each.words) for each in said[:3]])
    paused = {}
    for pauses in ("anywhere", "punctuation", "ends"):
        words, _ = aligned_alone(run, trained, tmp_path / pauses, sounds, text, "--pauses", pauses)
        paused[pauses] = {at for at in range(1, len(words)) if words[at][1] > words[at - 1][2] + 0.001}
    assert paused["anywhere"] >= set(counts) and paused["punctuation"] == {counts[0], counts[2]} and not paused["ends"]


def test_named_speakers_get_parts_of_their_own(run, trained, said, tmp_path):
    sounds, lines = sounds_and_lines([said[0], said[-1], said[1]])
    turns = list(zip(("ANA", "BO", "ANA"), lines, strict=True))
    aligned_alone(run, trained, tmp_path, sounds, "\n".join(map(": ".join, turns)))
    rows = sorted(table(tmp_path / "out/utterances.csv"), key=lambda row: float(row["start"]))
    assert [(row["speaker"], row["text"]) for row in rows] == turns


def test_sound_that_another_speakers_interval_has_is_no_suspect(run, trained, said, tmp_path):
    (tmp_path / "src").mkdir()
    pair = [each for each in said if len(each.words) > 3][:2]
    _, middle, end = join(tmp_path / "src/talk.wav", pair)
    ana, bo = {"Ana": [(0, end, " ".join(pair[0].words))]}, {"Bo": [(middle, end, " ".join(pair[1].words))]}
    for tiers, is_suspect in ((ana, True), (ana | bo, False)):
        write_textgrid(tmp_path / "src/talk.TextGrid", end, tiers)
        run("align", tmp_path / "src", trained / "model", tmp_path / "out", "--tiers", ",".join(tiers))
        assert ("not in the transcript" in (tmp_path / "out/suspects.csv").read_text()) == is_suspect


def test_a_recording_is_found_within_a_much_longer_text(run, trained, said, tmp_path):
    sounds, lines = sounds_and_lines(said)
    before, after = np.random.default_rng(0).choice(" ".join(lines).split(), (2, 3000)).tolist()
    words, suspects = aligned_alone(run, trained, tmp_path, sounds, "\n".join(map(" ".join, (before, lines, after))))
    assert edit_distance(" ".join(lines).split(), [row[3] for row in words]) <= 2
    assert [row["problem"] for row in suspects[:2]] == ["these words were not heard"] * 2


def test_an_hour_is_aligned_and_transcribed_in_little_memory(trained, said, tmp_path):
    (tmp_path / "src").mkdir()
    chosen = [said[at] for at in np.random.default_rng(0).integers(len(said), size=1600)]
    assert join(tmp_path / "src/hour.wav", chosen)[-1] > 3600
    words = [word for each in chosen for word in each.words]
    write(tmp_path / "src/hour.txt", " ".join(words))
    peaks, printed = zip(
        measured("align", tmp_path / "src", trained / "model", tmp_path / "out", "--no-textgrids"),
        measured("transcribe", trained / "model", tmp_path / "src/hour.wav", "--graph", trained / "graph"),
        strict=True,
    )
    (tmp_path / "src/hour.wav").unlink()
    assert max(peaks) < 700e6
    assert [row[3] for row in ctm(tmp_path / "out/words.ctm")] == words
    assert edit_distance(words, printed[1].split()) < 0.1 * len(words)


def test_vowels_are_measured_in_context_and_normalised(run, trained, tmp_path):
    run("vowels", trained / "test", trained / "model", tmp_path, "--points", "25,50")
    run("align", trained / "test", trained / "model", tmp_path)
    rows = table(tmp_path / "vowels.csv")
    spans = [(key, start, text) for key, start, _, text, _ in ctm(tmp_path / "phones.ctm") if text[0] in "AEIOU"]
    assert [(row["recording"], float(row["start"]), row["vowel"]) for row in rows] == spans
    assert {(row["previous"], row["vowel"], row["next"]) for row in rows if row["word"] == "SIX"} == {("S", "IH", "K")}

    def values(name, **where):
        return np.array([float(row[name]) for row in rows if row[name] and where.items() <= row.items()])

    own = values("f2_lobanov_50", speaker=rows[0]["speaker"])
    assert (own.mean(), own.std(ddof=1)) == pytest.approx((0, 1), abs=0.01)
    assert values("f2_lobanov_50", vowel="IY").mean() > 1 and values("f1_lobanov_25", vowel="AY").mean() > 0.5
    assert 70 < np.median(values("f0")) < 350 and 0 < np.median(values("f1_sd_50")) < 100


def test_digital_silence_has_no_formants(run, trained, tmp_path):
    write(tmp_path / "src/a.txt", "TWO")
    soundfile.write(tmp_path / "src/a.wav", np.zeros(16000), 16000)
    run("vowels", tmp_path / "src", trained / "model", tmp_path)
    (row,) = table(tmp_path / "vowels.csv")
    assert not any(value for name, value in row.items() if name.startswith("f"))
    assert (
        "no phone X" in run("vowels", tmp_path / "src", trained / "model", tmp_path, "--phones", "X", fails=True).stderr
    )
