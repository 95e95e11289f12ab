import json
import random
import re
import subprocess
import tracemalloc

import pytest
from samples import SAVED_AS, write

from mlseg import stages
from mlseg.formats.datadir import read_transcripts
from mlseg.language import wer
from mlseg.language.wer import align_words, edit_distance, errors_in


def plain_distance(ref, hyp):
    row = list(range(len(hyp) + 1))
    for word in ref:
        above, row = row, [row[0] + 1]
        for j, other in enumerate(hyp):
            row.append(min(above[j] + (word != other), above[j + 1] + 1, row[-1] + 1))
    return row[-1]


def garble(words, vocabulary, chance, share):
    """Each word has that chance of being deleted, of being replaced, and of gaining a neighbour."""
    edits = [
        lambda w: [],
        lambda w: [chance.choice(vocabulary)],
        lambda w: [w, chance.choice(vocabulary)],
        lambda w: [w],
    ]
    return [new for word in words for new in chance.choices(edits, [share] * 3 + [1 - 3 * share])[0](word)]


def table(path, sentences):
    return write(path, "".join(f"{key} {' '.join(words)}\n" for key, words in sentences.items()))


@pytest.fixture
def score(tmp_path, run):
    return lambda ref, hyp, *options: (
        run("score", write(tmp_path / "ref", ref), write(tmp_path / "hyp", hyp), *options).stdout
    )


def test_alignments_are_shortest():
    chance = random.Random(0)
    for size in [4] * 300 + [40] * 50 + [700] * 4:
        ref, hyp = (chance.choices("abc", k=chance.randrange(size)) for _ in range(2))
        pairs = align_words(ref, hyp)
        assert [a for a, _ in pairs if a] == ref and [b for _, b in pairs if b] == hyp
        assert errors_in(align_words(ref, hyp)).total == edit_distance(ref, hyp) == plain_distance(ref, hyp)


def test_a_narrow_band_breaks_ties_as_the_whole_table_does(monkeypatch):
    chance = random.Random(2)
    cases = []
    for _ in range(150):
        ref = chance.choices("abc", k=chance.randrange(120))
        hyp, cut = garble(ref, "abc", chance, chance.choice([0.01, 0.1, 0.3])), chance.randrange(30)
        cases.append(chance.sample([ref, hyp[cut:] + chance.choices("abc", k=chance.randrange(30))], 2))
    whole = [(align_words(*case), plain_distance(*case)) for case in cases]
    monkeypatch.setattr(wer, "_BLOCK_COLUMNS", 4)
    monkeypatch.setattr(wer, "_FIRST_SLACK", 1)
    assert [(align_words(*case), edit_distance(*case)) for case in cases] == whole


def test_a_long_line_with_few_errors_needs_only_a_narrow_band():
    chance = random.Random(3)
    ref = chance.choices("abcdefgh", k=20000)
    band = wer._sufficient_band(ref, garble(ref, "abcdefgh", chance, 0.002))
    assert max(block.bottom - block.top for block in band.blocks) < 600


def test_an_hour_on_one_line_takes_little_memory():
    ref = [str(word) for word in random.Random(0).choices(range(2000), k=10000)]
    hyp = [*ref[:3000], *ref[3010:7000], "x", *ref[7001:], "y", "z"]
    tracemalloc.start()
    errors = errors_in(align_words(ref, hyp))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert errors == (2, 10, 1) and peak < 10e6


def test_the_first_line_is_compute_wers(tmp_path, run, peer):
    chance, words = random.Random(1), ["A", "B", "'EM", "EM", "BOYS"]
    refs = {f"u{n:03}": chance.choices(words, k=chance.randrange(600 if n < 3 else 12)) for n in range(400)}
    ref = table(tmp_path / "ref", refs)
    hyp = table(tmp_path / "hyp", {key: garble(refs[key], words, chance, 0.2) for key in list(refs)[:-5]})
    command = [peer("compute-wer"), "--text", "--mode=all", f"ark:{ref}", f"ark:{hyp}"]
    theirs = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert run("score", ref, hyp).stdout.splitlines()[0] == theirs.splitlines()[0].removesuffix(" [PARTIAL]")


def test_counts_match_sclite_on_an4(tmp_path, run, peer, corpus):
    run("prepare", "an4", corpus("an4"), tmp_path, "--part", "test")
    refs, chance = read_transcripts(tmp_path / "text"), random.Random(0)
    vocabulary = sorted({word for words in refs.values() for word in words})
    hyps = {key: garble(words, vocabulary, chance, 0.03) for key, words in refs.items()}
    for name, side in (("ref", refs), ("hyp", hyps)):
        write(tmp_path / f"{name}.trn", "".join(f"{' '.join(words)} ({key})\n" for key, words in side.items()))
    command = [peer("sclite"), "-r", "ref.trn", "trn", "-h", "hyp.trn", "trn", "-i", "rm", "-o", "rsum", "stdout"]
    report = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    _, words, _, _, _, _, errors, sentences = map(int, re.findall(r"\d+", re.search(r"\| Sum .*", report)[0]))
    ours = stages.score(tmp_path / "text", table(tmp_path / "hyp", hyps))
    assert (ours.wer.total, ours.wer.errors, ours.ser.errors) == (words, errors, sentences) and errors > 40


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_way_a_file_is_saved_changes_nothing(score, form):
    ref, hyp = "a É B C\nb D\n", "a É C\nb D E\n"
    assert score(SAVED_AS[form](ref), SAVED_AS[form](hyp)) == score(ref, hyp)


@pytest.mark.parametrize(
    ("ref", "hyp", "first"),
    [
        ("a\nb X\n", "a Y Z\nb X\n", "200.00 [ 2 / 1, 2 ins, 0 del, 0 sub ]"),
        ("a X Y\nb X Y\n", "a\nb X Y\n", "50.00 [ 2 / 4, 0 ins, 2 del, 0 sub ]"),
        ("a X Y\nb X Y\n", "b X Y\nextra X\n", "50.00 [ 2 / 4, 0 ins, 2 del, 0 sub ]"),
        ("a X\n", "", "100.00 [ 1 / 1, 0 ins, 1 del, 0 sub ]"),
        ("a <s> ¿Cafe\u0301? — 'Don\u2019t go,' she said: “no”.\n", "a CAFÉ DON'T GO SHE SAID NO\n", "0.00 [ 0 / 6"),
        ("a BOYS' [noise]\n", "a BOYS NOISE\n", "100.00 [ 2 / 2"),
        ("a ba:t ta:\n", "a ba:t ta\n", "50.00 [ 1 / 2"),
    ],
)
def test_what_counts_as_an_error(score, ref, hyp, first):
    assert score(ref, hyp).startswith(f"%WER {first}")


def test_folding_can_be_turned_off(score):
    assert score("a Yes, no\n", "a yes no\n", "--no-fold").startswith("%WER 50.00")


def test_files_that_share_no_id_are_refused(tmp_path, run):
    result = run("score", write(tmp_path / "ref", "a X\n"), write(tmp_path / "hyp", "a.wav X\n"), fails=True)
    assert "none of its ids" in result.output


def test_details(tmp_path, score):
    write(tmp_path / "utt2spk", "a ann\nb bob\n")
    text = score("a =SUM(A1)x cat\nb dog\n", "a sum cat sat\nb dog\n", "--details", tmp_path / "out")
    assert "%CER 43.75 [ 7 / 16 ]" in text and "ann  100.00 [ 2 / 2 ]" in text and "bob  0.00 [ 0 / 1 ]" in text
    assert (
        "ref =SUM(A1)x cat ***\nhyp sum       cat sat\n    S             I\n"
        in (tmp_path / "out/aligned.txt").read_text()
    )
    assert "\n'=SUM(A1)x,sum,1\n" in (tmp_path / "out/confusions.csv").read_text()
    saved = json.loads((tmp_path / "out/score.json").read_text())
    assert saved["utterances"][0]["alignment"] == [["=SUM(A1)x", "sum"], ["cat", "cat"], [None, "sat"]]


def test_interval_and_significance_agree_with_the_binomial(tmp_path):
    def wrong(name, numbers):
        return table(tmp_path / name, {f"u{n}": ["no" if n in numbers else "yes"] for n in range(1000)})

    ref, hyp = wrong("ref", ()), wrong("hyp", range(100))
    result = stages.score(ref, hyp, against=wrong("other", range(3, 109)))
    assert result.interval == pytest.approx((10 - 1.86, 10 + 1.86), abs=0.15)
    assert result.against.difference == pytest.approx(-0.6)
    assert result.against.p_value == pytest.approx(0.146, abs=0.015)  # the sign test for 3 against 9
    assert stages.score(ref, hyp, against=hyp).against.p_value == 1
    assert stages.score(ref, hyp).interval == result.interval


def test_results_rows_are_added_or_replaced(tmp_path, run, score):
    results = tmp_path / "results.tsv"
    for system, hyp in [("hmm", "a Z Z\n"), ("segmental", "a X Y\n"), ("hmm", "a X Z\n")]:
        score("a X Y\n", hyp, "--results", results, "--system", system, "--parameters", 1200, "--seconds", 3.25)
    assert [line.split("\t") for line in results.read_text().splitlines()] == [
        ["system", "wer", "errors", "words", "parameters", "seconds", "wer_low", "wer_high"],
        ["hmm", "50.00", "1", "2", "1200", "3.2", "9.45", "90.55"],
        ["segmental", "0.00", "0", "2", "1200", "3.2", "0.00", "65.76"],
    ]
    ref = tmp_path / "ref"
    assert "not a results table" in run("score", ref, ref, "--results", ref, "--system", "x", fails=True).output
    assert ref.read_text() == "a X Y\n"


@pytest.mark.parametrize(("wrong", "interval"), [(0, (0, 27.75)), (2, (5.67, 50.98))])
def test_one_utterance_gets_wilsons_interval(tmp_path, wrong, interval):
    (tmp_path / "ref").write_text("u" + " A" * 10)
    (tmp_path / "hyp").write_text("u" + " B" * wrong + " A" * (10 - wrong))
    assert stages.score(tmp_path / "ref", tmp_path / "hyp").interval == pytest.approx(interval, abs=0.01)
