"""Matching transcripts that are not quite right: the rough search, its anchors, and how an utterance is divided."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest

from mlseg.alignment import rough_search
from mlseg.alignment.division import Text, make_parts, text_of
from mlseg.alignment.long_audio import Anchor, best_chain
from mlseg.alignment.matching import STEP, Path, best_run
from mlseg.alignment.rough_search import FILLER, PAUSE, Costs, StepScores, best_match
from mlseg.alignment.script import Script, make_script
from mlseg.formats.datadir import Line, Utterance
from mlseg.language.lexicon import Lexicon
from mlseg.model.alignment import STATE, conform, spread_phones
from mlseg.model.model import read_model


def best_by_recursion(rows, kinds, script, costs):
    """The best score, and each step's owner, over every way of going on from each place."""
    steps, first = len(rows), script.first.tolist()

    def toll(word, step):
        return costs.edge + costs.in_phrase * (not script.breaks[word]) + (rows[step, -1] if step >= 0 else 0)

    def then(gain, owners, rest):
        return gain + rest[0], (*owners, *rest[1])

    @cache
    def before(word, step):
        ways = [(0.0, ())] if (word, step) == (script.words, steps) else [(-np.inf, ())]
        for later in range(word + 1, script.words + 1):
            cost = toll(word, step - 1) + toll(later, step - 1) + costs.dropping + costs.skipping * (later - word)
            ways.append(then(-cost, (), before(later, step)))
        if step < steps:
            ways.append(then(rows[step, -3], (PAUSE,), before(word, step + 1)))
            for end in range(step + 1, steps + 1):
                gain = rows[step:end, -2].sum() - toll(word, step) - toll(word, end - 1)
                ways.append(then(gain, (FILLER,) * (end - step), before(word, end)))
            ways += onward(word, first[word] - 1, step) if word < script.words else []
        return max(ways)

    def onward(word, cell, step):
        moves = [(cell + 1, 0), (cell + 2, costs.hurrying), *[(cell, costs.staying)] * (cell >= first[word])]
        return [then(-cost, (), within(word, to, step)) for to, cost in moves if to < first[word + 1] and step < steps]

    @cache
    def within(word, cell, step):
        ways = onward(word, cell, step + 1) + [before(word + 1, step + 1)] * (cell + 1 == first[word + 1])
        return then(rows[step, kinds[cell]], (word,), max(ways, default=(-np.inf, ())))

    return before(0, 0)


@pytest.mark.parametrize("steps_at_once", [3, 100])
def test_the_search_finds_the_best_of_all_paths(monkeypatch, steps_at_once):
    monkeypatch.setattr(rough_search, "STEPS_AT_ONCE", steps_at_once)
    rng, seen = np.random.default_rng(0), set()
    costs = Costs(edge=0.4, in_phrase=0.3, dropping=0.5, word_floor=99)
    for _ in range(60):
        steps, first = rng.integers(1, 12), np.append(0, rng.integers(1, 5, rng.integers(1, 5)).cumsum())
        kinds, script = 1 + np.arange(first[-1]), Script(np.empty(0), first, rng.random(len(first)) < 0.5)
        vectors, weights = rng.normal(size=(steps, 6)), rng.normal(size=(1, first[-1] + 1, 6))
        pause, filler, edge = -2 * rng.random(steps), rng.normal(size=steps), rng.random(steps)
        scores = StepScores(np.float32(vectors), np.float32(weights), 0, np.full(steps, np.inf), pause, filler, edge)
        owner, _ = best_match(scores, kinds, script, costs)
        assert tuple(owner) == best_by_recursion(scores.rows(slice(None), costs), kinds, script, costs)[1]
        seen |= {*owner[owner < 0], *["skip"] * (len(set(owner[owner >= 0])) < script.words)}
    assert seen == {PAUSE, FILLER, "skip"}


def test_the_best_run_and_the_best_chain_are_the_best_of_all():
    rng = np.random.default_rng(0)
    for _ in range(50):
        values = rng.normal(size=8)
        begin, end, total = best_run(values)
        assert total == pytest.approx(values[begin:end].sum())
        assert total == pytest.approx(max(values[a:b].sum() for b in range(9) for a in range(b + 1)))
        anchors = [Anchor(step, word, rng.random()) for step, word in enumerate(rng.integers(6, size=7).tolist())]
        chains = (each for size in range(8) for each in combinations(anchors, size))
        ordered = (each for each in chains if np.all(np.diff([anchor.word for anchor in each]) > 0))
        assert best_chain(anchors) == list(max(ordered, key=lambda each: sum(anchor.evidence for anchor in each)))


def test_a_script_has_the_states_of_an_alignment_with_no_pauses(trained):
    model = read_model(trained / "model")
    entries = [model.lexicon.pronunciations[at] for at in (5, 2, 9, 2)]
    phones = np.concatenate([entry.phones for entry in entries])
    words = np.concatenate([[*[-1] * (len(entry.phones) - 1), entry.word] for entry in entries])
    rows = conform(spread_phones(phones, np.diff(model.tree.first_unit)[phones], words, model.tree), model.tree, 1)
    script = make_script(model, [entry.word for entry in entries], np.ones(5, bool))
    assert script.states[:, 0].tolist() == rows[:, STATE].tolist()


def test_parts_share_out_every_word_and_frame_in_order():
    rng = np.random.default_rng(0)
    for _ in range(300):
        count = rng.integers(1, 12)
        runs = [run for word in range(count) for run in (*rng.choice([PAUSE, FILLER], rng.integers(3)), word)]
        runs = [run for run in runs if rng.random() < 0.8] + [PAUSE] * rng.integers(2) or [FILLER]
        owner = np.repeat(runs, rng.choice([1, 5, 40, 200], len(runs)))
        frames = STEP * len(owner) - rng.integers(STEP)
        text = Text(["a"] * count, [2] * count, sorted(rng.choice(["A", "B"], count)), np.ones(count + 1, bool))
        path, (loud, in_gap) = Path(owner, owner, rng.random(len(owner)) < 0.7), rng.random((2, frames)) < 0.3
        parts = make_parts(path, text, loud, in_gap, rng.integers(frames, size=4).tolist(), text.breaks)
        begins, ends, firsts, lasts = np.array([part[:4] for part in parts]).T
        assert [*begins, frames] == [0, *ends] and [*firsts, count] == [0, *lasts]
        assert np.all(begins <= ends) and np.all(firsts <= lasts)
        for part in (part for part in parts if not part.problem):
            own = owner.repeat(STEP)[part.begin : part.end]
            assert set(own[own >= 0]) == set(range(part.first, part.last))
            assert len(set(text.speakers[part.first : part.last])) <= 1


def test_breaks_are_at_punctuation_and_line_ends():
    lexicon = Lexicon.from_entries((word, ("a",), 1.0) for word in ("well", "it's", "so", "far", "no"))
    tokens = ("Well,", "it\u2019s", "so-far", "-", "no", "no", "\u201cno\u2014no", "no")
    text = text_of(Utterance("u", "u", "u", "", words=tokens, lines=(Line("A", 5), Line("B", 3))), lexicon)
    marked = [f"{'|' * int(broken)}{word}" for broken, word in zip(text.breaks, text.words, strict=False)]
    assert " ".join(marked) == "|Well |it's so far |no |no |no |no no" and "".join(text.speakers) == "AAAAABBBB"
