"""The search, its graphs and its lattices against enumeration of every word sequence and segmentation."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from ngram_scorer import NgramScorer
from scipy.special import logsumexp
from toy import dense_score, random_model, sample_phones

from mlseg.graph.acceptor import Backoff, from_ngrams, from_words
from mlseg.graph.graph import GraphCompiler
from mlseg.language.ngram import estimate_ngrams
from mlseg.lattice import lattice
from mlseg.model import alignment as rows
from mlseg.model.posterior import Observations, hidden_tables
from mlseg.model.tables import compile_tables
from mlseg.model.tree import LEFT, PLACE, RIGHT, Tree
from mlseg.model.weights import UNIT_WEIGHTS, Weights
from mlseg.runtime.errors import MlsegError
from mlseg.search.collapse import word_lattice
from mlseg.search.decoder import Pass
from mlseg.search.searcher import Searcher, make_limits
from mlseg.search.trellis import best_path
from mlseg.training.expectation import forward_backward


def with_contexts(model, seed):
    """The model with each speech unit split in two by a random question, using its two components as the two states."""
    rng, tree, own = np.random.default_rng(seed), model.tree, model.parameters
    units = len(tree.roots)
    questions = np.array([[0, 0, 1, 0], [1, 0, 0, 1], [0, 1, 0, 1]], bool)
    nodes = [[rng.choice([LEFT, RIGHT, PLACE]), rng.integers(3), ~(2 * unit), ~(2 * unit + 1)] for unit in range(units)]
    roots = np.where(tree.phone_of_unit < 2, ~(2 * np.arange(units)), np.arange(units))
    tree = Tree(
        tree.first_unit, roots.astype(np.int32), np.array(nodes, np.int32), questions, tree.unit_of_state.repeat(2)
    )
    per_state = {name: getattr(own, name).repeat(2, 0) for name in ("durations", "transitions", "class_of_state")}
    return replace(
        model, tree=tree, parameters=replace(own, state=np.arange(2 * units), weights=np.ones(2 * units), **per_state)
    )


def state_sequences(model, words):
    """Every way to say the words: the tied states of each phone, and the cost of the pronunciations and pauses."""
    known, tree = model.pronunciations, model.tree
    choices = [[(entry, pause) for entry in np.flatnonzero(known.word == word) for pause in (0, 1)] for word in words]
    for opening, *spoken in itertools.product([0, 1], *choices):
        phones = [(0, 3)] * opening
        for entry, pause in spoken:
            own = known.phones[known.first_phone[entry] : known.first_phone[entry + 1]]
            phones += [(phone, (i == 0) + 2 * (i == len(own) - 1)) for i, phone in enumerate(own)] + [(0, 3)] * pause
        around, states = [0, *(phone for phone, _ in phones), 0], []
        for i, (phone, place) in enumerate(phones):
            links = list(tree.roots[tree.first_unit[phone] : tree.first_unit[phone + 1]])
            for j, link in enumerate(links):
                if link >= 0:
                    subject, question, yes, no = tree.nodes[link]
                    links[j] = yes if tree.questions[question, (around[i], around[i + 2], place)[subject]] else no
            states += [~link for link in links]
        if states:
            yield states, sum(known.label_costs[2 * entry + pause] for entry, pause in spoken)


def enumerate_paths(model, words, seen, combine, weights=UNIT_WEIGHTS):
    """The score of every segmentation, each segment's components being combined by `combine`."""
    own, frames = model.parameters, len(seen[0])

    @cache
    def segment(state, start, length):
        part = [array[start : start + length] for array in seen]
        acoustic = combine([dense_score(own, c, *part) for c in np.flatnonzero(own.state == state)])
        return weights.trajectory * acoustic + weights.duration * np.log(own.durations[state, length - 1])

    def paths(states, at, start):
        if at == len(states) or start == frames:
            yield from [0.0] if (at, start) == (len(states), frames) else []
            return
        for length in range(1, min(own.durations.shape[1], frames - start) + 1):
            for jump in np.flatnonzero(own.transitions[states[at]]):
                here = segment(states[at], start, length) + weights.duration * np.log(own.transitions[states[at], jump])
                yield from (here + rest for rest in paths(states, at + jump, start + length))

    penalty = weights.word_penalty * len(words)
    return [
        s - weights.lm * (cost + penalty) for states, cost in state_sequences(model, words) for s in paths(states, 0, 0)
    ]


def search(model, acceptor, features, weights=UNIT_WEIGHTS, **limits):
    limits = make_limits(weights, **{"beam": np.inf} | limits)
    plan = Pass(model, weights, compile_tables(model.parameters, weights), limits)
    graph = GraphCompiler(model).compile(acceptor)
    return plan, Searcher(plan.tables, features.shape[1]).search(graph, features, limits), graph


def noise(model, frames, seed):
    rng, anchors = np.random.default_rng(seed), (frames, model.frontend.anchored)
    arrays = (
        rng.standard_normal((frames, model.frontend.dimension)),
        rng.standard_normal(anchors),
        rng.uniform(1, 3, anchors),
    )
    return Observations(*(array.astype(np.float32) for array in arrays))


MODELS = {
    "mixtures": lambda: random_model(0, components=2, spread=0.3),
    "triphones": lambda: with_contexts(random_model(1, components=2, spread=0.3), 1),
    "skips": lambda: with_contexts(random_model(2, components=2, spread=0.3, states=3, skip=True, max_duration=2), 2),
    "hmm": lambda: random_model(3, max_duration=1, basis="constant", variability=0, formants=False, mapping="identity"),
}


def test_frame_scores_are_added_whole_across_blocks_whatever_the_tails():
    model, added = MODELS["triphones"](), np.random.default_rng(0).uniform(0, 3, 100).astype(np.float32)
    features = noise(model, 50, 4).features
    plan, plain, graph = search(model, from_words([2, 3, 2]), features, Weights(tails=0.1))

    def frame_scores(begin, count):
        return np.tile(added[begin : begin + count], (len(model.tree.unit_of_state), 1))

    raised = Searcher(plan.tables, features.shape[1]).search(graph, features, plan.limits, frame_scores)
    before, after = (best_path(trellis, graph, model.tree)[1] for trellis in (plain, raised))
    assert after - before == pytest.approx(added[:50].sum(), abs=0.01)


@pytest.mark.parametrize("kind", MODELS)
def test_viterbi_and_forward_backward_equal_enumeration(kind):
    model, words = MODELS[kind](), [2, 3]
    seen = noise(model, 9, 4)
    _, trellis, graph = search(model, from_words(words), seen.features)
    alignment, score = best_path(trellis, graph, model.tree)
    assert score == pytest.approx(max(enumerate_paths(model, words, seen[:1], max)), rel=1e-5)
    assert alignment[:, rows.FRAMES].sum() == 9
    assert model.pronunciations.spoken(alignment) == ["AB", "B"]
    conformed = rows.conform(alignment, model.tree, 1)
    assert list(conformed[:, rows.STATE]) == list(alignment[:, rows.STATE].repeat(alignment[:, rows.FRAMES]))

    plan, trellis, graph = search(model, from_words(words), seen.features, lattice_beam=np.inf, every_duration=True)
    occupancy = forward_backward(plan.tables, hidden_tables(model.parameters), seen, trellis, graph, 1.0)
    assert occupancy.log_likelihood == pytest.approx(
        logsumexp(enumerate_paths(model, words, seen, logsumexp)), rel=1e-5
    )
    for frame in range(9):
        _, start, length = occupancy.segments.T
        assert occupancy.weights[(start <= frame) & (frame < start + length)].sum() == pytest.approx(1, abs=1e-5)


def trigram(model):
    rng = np.random.default_rng(5)
    ngrams = estimate_ngrams([list(rng.integers(2, 5, rng.integers(1, 4))) for _ in range(12)], model.lexicon, 3)
    word_of = np.array([model.lexicon.lookup(word) or -1 for word in ngrams.words])
    return NgramScorer(ngrams), from_ngrams(ngrams, word_of)


def sentence_score(scorer, words):
    state, total = scorer.start, 0.0
    for word in words:
        score, state = scorer.advance(state, word)
        total += score
    return total + scorer.finish(state)


@pytest.mark.parametrize("seed", range(3))
def test_rescored_lattices_hold_the_best_sentences_with_their_scores(seed):
    model = with_contexts(random_model(seed, components=2, spread=0.3), seed)
    weights, seen = (
        Weights(trajectory=0.7, variability_weight=1.0, tails=0.0, duration=2.0, lm=3.0, word_penalty=-1.5),
        noise(model, 6, seed),
    )
    scorer, acceptor = trigram(model)
    expected = {}
    for words in itertools.chain.from_iterable(itertools.product([2, 3, 4], repeat=n) for n in range(4)):
        if scores := enumerate_paths(model, words, seen[:1], max, weights):
            expected[words] = max(scores) + weights.lm * sentence_score(scorer, [model.lexicon.words[w] for w in words])
    plan, trellis, graph = search(model, acceptor, seen.features, weights, lattice_beam=100, every_duration=True)
    arcs = word_lattice(plan, trellis, graph, seen.features)[0]
    assert next(lattice.best_paths(arcs, lattice.arc_scores(arcs, weights)))[1] == pytest.approx(
        best_path(trellis, graph, model.tree)[1], rel=1e-5
    )

    arcs = lattice.rescored(arcs, Backoff(acceptor))  # exact, where the graph may back off early
    found = lattice.best_paths(arcs, lattice.arc_scores(arcs, weights))
    found = [(tuple(int(w) for w in arcs[path, lattice.WORD] if w), score) for path, score in found]
    assert [words for words, _ in found] == sorted(expected, key=expected.get, reverse=True)
    assert dict(found) == pytest.approx(expected, rel=1e-4)


def test_the_graph_never_scores_a_sentence_below_its_language_model():
    model = random_model(0)
    scorer, acceptor = trigram(model)
    features = sample_phones(np.random.default_rng(0), model, [2, 3, 3, 2, 2, 2, 3])[0]
    arcs = word_lattice(*search(model, acceptor, features, lattice_beam=30, every_duration=True), features)[0]
    for path, _ in itertools.islice(lattice.best_paths(arcs, lattice.arc_scores(arcs, UNIT_WEIGHTS)), 30):
        exact = sentence_score(scorer, [model.lexicon.words[int(w)] for w in arcs[path, lattice.WORD] if w])
        assert exact - 1e-3 <= arcs[path, lattice.LM].sum() <= exact + 3


def test_segments_across_blocks_are_scored_exactly_and_long_input_fits_small_memory():
    model, words = random_model(6, max_duration=15), [2, 4, 3] * 40
    features = sample_phones(np.random.default_rng(1), model, [2, 3, 3, 2, 2, 3] * 40)[0]
    plan, trellis, graph = search(model, from_words(words), features, beam=200.0)
    alignment, score = best_path(trellis, graph, model.tree)
    own, (states, lengths, jumps) = model.parameters, alignment[:, [rows.STATE, rows.FRAMES, rows.JUMP]].T
    acoustic = sum(
        dense_score(own, s, features[end - d : end])
        for s, d, end in zip(states, lengths, lengths.cumsum(), strict=True)
    )
    timing = np.log(own.durations[states, lengths - 1] * own.transitions[states, jumps]).sum()
    spoken = np.append(alignment[alignment[:, rows.WORD] >= 0, rows.WORD], 1)
    lexical = model.pronunciations.label_costs[2 * spoken[:-1] + (spoken[1:] == 0)].sum()
    assert len(features) > 2048
    assert score == pytest.approx(acoustic + timing - lexical, rel=1e-5)

    cramped = Searcher(plan.tables, features.shape[1], instances=4, links=64)
    np.testing.assert_array_equal(
        best_path(cramped.search(graph, features, plan.limits), graph, model.tree)[0], alignment
    )


def test_a_beam_that_loses_the_path_is_widened_and_an_impossible_transcript_is_refused():
    model = random_model(7, spread=0.2)
    features = noise(model, 19, 0).features
    _, trellis, graph = search(model, from_words([4, 4, 4]), features, beam=2.0)
    assert model.pronunciations.spoken(best_path(trellis, graph, model.tree)[0]) == ["BAA"] * 3
    with pytest.raises(MlsegError, match="no path"):
        search(model, from_words([4, 4, 4, 4]), features)


@pytest.mark.parametrize("seed", range(5))
def test_the_oracle_has_the_fewest_errors_of_any_path(seed):
    from mlseg.language.wer import align_words, errors_in

    model, rng = random_model(seed, spread=0.2), np.random.default_rng(seed)
    features, reference = noise(model, 14, seed).features, list(rng.choice([-1, 2, 3, 4], rng.integers(0, 6)))
    arcs = word_lattice(*search(model, trigram(model)[1], features, lattice_beam=8), features)[0]

    def errors(path):
        return sum(
            errors_in(align_words([str(w) for w in reference], [str(int(w)) for w in arcs[path, lattice.WORD] if w]))
        )

    path = lattice.oracle_path(arcs, reference)
    assert [*arcs[path, lattice.SOURCE], arcs[:, lattice.TARGET].max()] == [0, *arcs[path, lattice.TARGET]]
    assert errors(path) == min(
        errors(other) for other, _ in lattice.best_paths(arcs, lattice.arc_scores(arcs, UNIT_WEIGHTS))
    )
