"""Pronunciations for new words: the maths against brute force, and the stages on invented languages."""

import itertools
import random
import shutil
from collections import Counter

import numpy as np
import pytest
from ngram_scorer import NgramScorer
from samples import write

from mlseg import MlsegError
from mlseg.formats.dictionary import read_dictionary
from mlseg.language import graphones, joint_sequence
from mlseg.language.guessing import Guesser
from mlseg.language.lexicon import Lexicon, read_lang
from mlseg.language.new_words import guess_words
from mlseg.language.ngram import estimate_ngrams
from mlseg.model.model import read_model

ONSETS = {"p": "P", "t": "T", "m": "M", "sh": "SH", "s": "S", "x": "K S", "c": "K", "ll": "L", "ph": "F"}
VOWELS = {"a": "AA", "i": "IY", "o": "OW", "ou": "UW"}


def invented(count, onsets=ONSETS, vowels=VOWELS):
    """Words with digraphs, a letter for two phones, and a c that is soft before i."""
    chance, words = random.Random(0), {}
    while len(words) < count:
        syllables = [(chance.choice(list(onsets)), chance.choice(list(vowels))) for _ in range(chance.randint(2, 3))]
        phones = [f"{'CH' if a + b == 'ci' else onsets[a]} {vowels[b]}" for a, b in syllables]
        words["".join(a + b for a, b in syllables)] = " ".join(phones)
    return list(words.items())


def lexicon_of(entries):
    return Lexicon.from_entries((word, tuple(phones.split()), 1.0) for word, phones in entries)


def lines(entries):
    return "".join(f"{word} {phones}\n" for word, phones in entries)


def listed(path):
    return [(word, " ".join(phones)) for word, phones, _ in read_dictionary(path)]


def test_the_alignment_recursions_match_enumeration():
    entries = [((0, 1, 2), (3, 4, 5, 6)), ((2, 1, 1), (3, 4, 5, 6, 7))]
    (batch,), _ = graphones._batches(entries, 2)
    weights = np.random.default_rng(0).random(batch.choices.shape)
    expected, best = np.zeros(weights.shape), []
    for entry, (_, phones) in enumerate(entries):
        paths = {}
        for sizes in (sizes for sizes in itertools.product(range(3), repeat=3) if sum(sizes) == len(phones)):
            cuts = np.cumsum([0, *sizes])
            cells = range(3), sizes, cuts[:-1], entry
            paths[tuple(cuts)] = weights[cells].prod()
            expected[cells] += paths[tuple(cuts)]
        expected[..., entry] /= sum(paths.values())
        best.append(list(max(paths, key=paths.get)))
    assert graphones._best_cuts(batch, weights).tolist() == best
    assert graphones._posteriors(batch, weights) == pytest.approx(expected)


def test_the_automaton_scores_as_the_plain_ngram_does(monkeypatch):
    monkeypatch.setattr(joint_sequence, "_DISCOUNT_SCALE", 1)
    chance, lexicon = random.Random(0), lexicon_of((word, "x") for word in "abcd")
    sequences = [chance.choices(range(2, 6), [8, 4, 2, 1], k=chance.randint(1, 12)) for _ in range(200)]
    automaton = joint_sequence._Automaton(sequences, 6)
    scorer = NgramScorer(estimate_ngrams(sequences, lexicon, joint_sequence._ORDER))
    tried = np.array([chance.choices(range(2, 6), [8, 4, 2, 1], k=10) for _ in range(30)])
    expected = np.zeros(len(tried))
    for at, row in enumerate(tried):
        state = scorer.start
        for word in [*(lexicon.words[word] for word in row), "</s>"]:
            log_prob, state = scorer.advance(state, word)
            expected[at] += log_prob
    assert automaton.score(automaton.start(len(tried)), tried) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "words",
    [
        invented(340),
        invented(340, {"क": "k", "म": "m", "ष्ट": "ʂ ʈ", "ल": "l"}, {"": "ə", "ि": "i", "ू": "u"}),
        invented(
            340, {"中": "zh o1 ng", "安": "a1 n", "光": "g u a1 ng", "二": "er4"}, {"天": "t i a1 n", "大": "d a4"}
        ),
    ],
    ids=["Latin", "Devanagari", "Han"],
)
def test_regular_spelling_is_learnt_in_any_script(words):
    lexicon = lexicon_of(words[:300])
    guesser = Guesser(lexicon)
    guesses = guesser.guess([word for word, _ in words[300:]])
    named = [" ".join(lexicon.phones[phone] for phone in guess) for guess in guesses]
    assert sum(guess != phones for guess, (_, phones) in zip(named, words[300:], strict=True)) <= 1
    assert guesser.check.passed


def test_lang_guesses_and_takes_corrections(tmp_path, run):
    lexicon = write(tmp_path / "lexicon", lines((word.upper(), phones) for word, phones in invented(300)))
    text = write(tmp_path / "text", "u Cishouxapa, cishouxapa phóllimata! [cough] дюжи 1984\n")
    run("lang", tmp_path / "lang", "--lexicon", lexicon, "--text", text)
    guesses = [("CISHOUXAPA", "CH IY SH UW K S AA P AA"), ("PHÓLLIMATA", "F OW L IY M AA T AA")]
    assert listed(tmp_path / "lang/guessed.txt") == guesses
    assert (tmp_path / "lang/missing.txt").read_text("utf-8") == "[cough] 1\nдюжи 1\n1984 1\n"
    mended = write(tmp_path / "mended", (tmp_path / "lang/guessed.txt").read_text("utf-8").replace("CH IY", "S IY"))
    run("lang", tmp_path / "again", "--lexicon", lexicon, "--text", text, "--add", mended)
    assert ("CISHOUXAPA", ("S", *guesses[0][1].split()[1:]), 1) in read_lang(tmp_path / "again").entries()
    assert not (tmp_path / "again/guessed.txt").exists()


def test_g2p_writes_a_lexicon_of_the_new_words(tmp_path, run):
    words = invented(305)
    joined = f"{words[0][0]}-{words[1][0]}", f"{words[0][1]} {words[1][1]}"
    lexicon = write(tmp_path / "lexicon", lines(words[:300]))
    run("g2p", lexicon, write(tmp_path / "list", "\n".join(dict([*words[298:], joined]))), tmp_path / "new")
    assert listed(tmp_path / "new") == [*words[300:], joined]
    run("g2p", lexicon, write(tmp_path / "text", f"pa {joined[0]}, {words[304][0]}."), tmp_path / "more", "--ids")
    assert listed(tmp_path / "more") == [words[304]]


@pytest.mark.parametrize(("size", "cause"), [(1, "too few"), (4, "too few"), (300, "of the phones were wrong")])
def test_a_small_or_irregular_lexicon_gives_no_guesses(tmp_path, run, size, cause):
    spellings, sounds = map(list, zip(*invented(size), strict=True))
    random.Random(1).shuffle(sounds)
    lexicon = write(tmp_path / "lexicon", lines(zip(spellings, sounds, strict=True)))
    result = run("g2p", lexicon, write(tmp_path / "list", spellings[0] * 3), tmp_path / "new", fails=True)
    assert cause in result.output and not (tmp_path / "new").exists()


def test_rough_guesses_serve_a_few_words_but_not_most_of_the_training_data():
    chance, words = random.Random(0), invented(310)
    slips = [(word, " ".join(chance.choice([p, p, p, p, "B"]) for p in phones.split())) for word, phones in words[:300]]
    lexicon, known, unknown = lexicon_of(slips), [*dict(words[:20])], [*dict(words[300:])]
    new = guess_words(lexicon, Counter(unknown))
    assert len(new.guessed) == len(unknown) and new.rough
    new.check_for_training(lexicon.divide(known + unknown + ["[cough]"] * 50), "data")
    with pytest.raises(MlsegError, match=r"67% of its words.*well enough"):
        new.check_for_training(lexicon.divide(known[:5] + unknown), "data")


def test_train_refuses_unknown_words_until_it_is_given_them(trained, tmp_path, run):
    data = shutil.copytree(trained / "test", tmp_path / "data")
    rows = [line.split() for line in (data / "text").read_text().splitlines()]
    (data / "text").write_text("".join(f"{key} {' '.join(f'{w}Я' for w in words)}\n" for key, *words in rows), "utf-8")
    command = "train", data, trained / "model", tmp_path / "model", "--iterations", 1
    assert "100% of its words" in run(*command, fails=True).output and not (tmp_path / "model/model.npz").exists()
    entries = read_lang(trained / "lang").entries()
    run(*command, "--lexicon", write(tmp_path / "more", lines((f"{w}Я", " ".join(phones)) for w, phones, _ in entries)))
    model = read_model(tmp_path / "model")
    counts = model.label_counts.reshape(-1, 2).sum(1)
    heard = {model.lexicon.words[word] for word in model.pronunciations.word[counts > 0]}
    assert heard and all(word.endswith("Я") for word in heard)
