import gzip
import math
import subprocess
from collections import Counter

import numpy as np
import pytest
from ngram_scorer import NgramScorer
from samples import SAVED_AS, write

from mlseg import MlsegError
from mlseg.formats.arpa import LOG_ZERO, read_arpa, write_arpa
from mlseg.language.lexicon import Lexicon
from mlseg.language.ngram import estimate_ngrams

ARPA = """\\data\\
ngram 1=4
ngram 2=3
ngram 3=1

\\1-grams:
-99 <s> -0.5
-0.7 </s>
-0.4 é -0.25
-0.6 1.5

\\2-grams:
-0.1 <s> é -0.125
-0.2 é 1.5
-0.3 1.5 </s>

\\3-grams:
-0.05 <s> é 1.5

\\end\\
"""


def table(model):
    return {
        tuple(model.words[i] for i in ids): (round(log_prob / math.log(10), 4), round(backoff / math.log(10), 4))
        for ngrams in model.orders
        for ids, log_prob, backoff in zip(*(array.tolist() for array in ngrams), strict=True)
    }


def lexicon_of(size):
    return Lexicon.from_entries((f"w{index:04}", ("p",), 1.0) for index in range(size))


def zipf_sentences(count, size, seed=0):
    random = np.random.default_rng(seed)
    return [(1 + random.zipf(1.3, random.integers(1, 9)) % size + 1).tolist() for _ in range(count)]


def sentence_score(scorer, words):
    state, total = scorer.start, 0.0
    for word in words:
        log_prob, state = scorer.advance(state, word)
        total += log_prob
    return total + scorer.finish(state)


@pytest.mark.parametrize(
    "text",
    [
        *(save(ARPA) for name, save in SAVED_AS.items() if name != "reversed"),
        gzip.compress(ARPA.encode()),
        "Made by hand.\nBeginning of data mark: \\data\\\n\\1-grams:\n\\end\\\n" + ARPA,
        ARPA.replace("=", " = ").replace(" ", "   ").replace("\n\n", "\n").replace("-99", "-inf"),
        ARPA.replace("-0.2 é 1.5", "-2e-1 é 1.5 0\n-1 é stranger"),
    ],
)
def test_arpa_is_read_however_it_is_saved(tmp_path, text):
    assert table(read_arpa(write(tmp_path / "lm", text))) == {
        ("<s>",): (-99, -0.5),
        ("</s>",): (-0.7, 0),
        ("é",): (-0.4, -0.25),
        ("1.5",): (-0.6, 0),
        ("<s>", "é"): (-0.1, -0.125),
        ("é", "1.5"): (-0.2, 0),
        ("1.5", "</s>"): (-0.3, 0),
        ("<s>", "é", "1.5"): (-0.05, 0),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("one two\n", "not an ARPA"),
        (ARPA[:-20], "truncated"),
        (gzip.compress(ARPA.encode())[:-12], "truncated"),
        (ARPA.replace("-0.2 é 1.5", "-0.2 é"), "lm:14: expected a log10 probability, 2 words"),
        (ARPA.replace("-0.4", "-0,4"), "lm:9: expected"),
        (ARPA.replace("-0.4", "0.4"), "lm:9: expected"),
        (ARPA.replace("-0.25", "nan"), "lm:9: expected"),
        (ARPA.replace("-0.6 1.5", "-0.6 é"), "é is listed twice"),
        (ARPA.replace("\\2-grams:", "\\4-grams:"), "one section for each order"),
    ],
)
def test_a_bad_arpa_file_is_refused(tmp_path, text, message):
    with pytest.raises(MlsegError, match=message):
        read_arpa(write(tmp_path / "lm", text))


def test_the_scorer_backs_off(tmp_path):
    scorer = NgramScorer(read_arpa(write(tmp_path / "lm", ARPA)))
    assert sentence_score(scorer, ["É", "1.5"]) == pytest.approx(math.log(10) * (-0.1 - 0.05 - 0.3))
    assert sentence_score(scorer, ["é", "é"]) == pytest.approx(math.log(10) * (-0.1 - 0.775 - 0.95))
    assert scorer.advance(scorer.start, "stranger")[0] == LOG_ZERO


def kneser_ney(sentences, vocabulary, order):
    """Chen and Goodman's equations as they are written."""
    padded = [("<s>", *sentence, "</s>") for sentence in sentences]
    raw = {n: Counter(s[i : i + n] for s in padded for i in range(len(s) - n + 1)) for n in range(1, order + 1)}
    counts, discounts = {order: raw[order]}, {}
    for n in range(1, order):
        counts[n] = Counter(gram[1:] for gram in raw[n + 1]) + Counter(
            {g: c for g, c in raw[n].items() if g[0] == "<s>"}
        )
    del counts[1][("<s>",)]
    for n in counts:
        t = Counter(counts[n].values())
        discounts[n] = [0, *(k - (k + 1) * t[1] / (t[1] + 2 * t[2]) * t[k + 1] / t[k] for k in (1, 2, 3))]

    def probability(history, word):
        lower = probability(history[1:], word) if history else 1 / len(vocabulary)
        n = len(history) + 1
        seen = {gram[-1]: count for gram, count in counts[n].items() if gram[:-1] == history}
        if not seen:
            return lower
        spare = sum(discounts[n][min(count, 3)] for count in seen.values())
        return (seen.get(word, 0) - discounts[n][min(seen.get(word, 0), 3)] + spare * lower) / sum(seen.values())

    return probability


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_estimates_equal_the_published_equations(tmp_path, order):
    lexicon, sentences = lexicon_of(1500), zipf_sentences(1000, 1500)
    write_arpa(tmp_path / "lm.gz", estimate_ngrams(sentences, lexicon, order))
    scorer = NgramScorer(read_arpa(tmp_path / "lm.gz"))
    spelt = [[lexicon.words[word] for word in sentence] for sentence in sentences + zipf_sentences(10, 1500, 1)]
    probability = kneser_ney(spelt[:1000], [*lexicon.words[2:], "</s>"], order)
    for sentence in spelt[990:]:
        words = ("<s>", *sentence, "</s>")
        expected = sum(math.log(probability(words[max(0, i - order + 1) : i], words[i])) for i in range(1, len(words)))
        assert sentence_score(scorer, sentence) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("order", [1, 2, 3, 6])
@pytest.mark.parametrize(
    "sentences",
    [[[2]], [[w] for w in range(2, 12)], 50 * [[2], [3]], [[1, 2, 1, 1, 3], [2, 1], [1]], zipf_sentences(40, 12)],
)
def test_every_history_sums_to_one(sentences, order):
    model = estimate_ngrams(sentences, lexicon_of(12), order)
    assert "<unk>" not in model.words and model.orders[0].log_probs[1:].min() > -15
    scorer = NgramScorer(model)
    states, seen = [scorer.start], {scorer.start}
    for state in states:
        steps = [scorer.advance(state, word) for word in model.words[1:]]
        assert sum(math.exp(log_prob) for log_prob, _ in steps) == pytest.approx(1, abs=1e-5)
        states += {following for _, following in steps} - seen
        seen.update(states)


def test_lm_looks_words_up_in_the_lexicon(tmp_path, run):
    run("lang", tmp_path / "lang", "--lexicon", write(tmp_path / "lexicon", "GO G\nNO N\nUNSEEN U\n"))
    text = write(tmp_path / "text", "u1 Go, go!\nu2 no mystery go\nu3\n")
    run("lm", text, tmp_path / "lm.arpa", "--lang", tmp_path / "lang", "--order", 2)
    grams = {" ".join(gram) for gram in table(read_arpa(tmp_path / "lm.arpa"))}
    assert grams == {"<s>", "</s>", "GO", "NO", "UNSEEN", "<s> GO", "<s> NO", "GO GO", "GO </s>"}


def test_lm_from_plain_sentences(tmp_path, run):
    text = write(tmp_path / "text", "the cat.\nthe dog\nThe end\n")
    assert "--plain" in run("lm", text, tmp_path / "lm.arpa", fails=True).output
    assert "input" in run("lm", text, text, "--plain", fails=True).output
    run("lm", text, tmp_path / "lm.arpa", "--plain")
    assert read_arpa(tmp_path / "lm.arpa").words == ["<s>", "</s>", "cat", "dog", "end", "the"]


def test_kaldi_compiles_our_arpa_without_complaint(tmp_path, peer):
    write_arpa(tmp_path / "lm", estimate_ngrams(zipf_sentences(100, 30), lexicon_of(30), 3))
    done = subprocess.run([peer("arpa2fst"), tmp_path / "lm", tmp_path / "G.fst"], check=True, capture_output=True)
    assert b"WARNING" not in done.stderr


def test_the_real_models(corpus):
    assert [len(n.ids) for n in read_arpa(corpus("libri5") / "lm.arpa.gz").orders] == [23608, 400269, 202151]
    assert [len(n.ids) for n in read_arpa(corpus("an4") / "etc/an4.lm").orders] == [107, 1]
