"""An n-gram's graph that can also recognise words which the n-gram lacks.

Such a word is reached by backing off to the empty history, and leaves no history behind it. The lexicon's other words
get unigrams. Where the lexicon is spelt, any other word can be spelt out; the n-gram then has an arc for <unk>.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlseg.graph.acceptor import EMPTY_HISTORY, Acceptor, make_acceptor
from mlseg.graph.graph import Graph, GraphCompiler
from mlseg.graph.pruning import pruned_ngrams, usual_ngrams
from mlseg.graph.spelling_model import SpellingModel, estimate_spelling
from mlseg.language.lexicon import NOISE
from mlseg.language.spelling import ALL_SPELT, Speller
from mlseg.model.model import Model
from mlseg.model.pronunciations import Pronunciations
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import log

_ADDED_MASS = 0.05  # the most that added words share; about the share of test words that a 20,000-word n-gram lacks
_RARE, _EXPECTED = 90, 10  # percentiles of the unigrams' costs: for a word of the lexicon, and one that the user names
_LEAST_NEW_SHARE = 0.01


def with_unigrams(ngrams: Acceptor, words: Array, costs: Array | float) -> Acceptor:
    state = np.full(len(words), EMPTY_HISTORY)
    added = state, state, words, np.broadcast_to(costs, len(words))
    source, target, word, cost = map(np.concatenate, zip(ngrams[:-1], added, strict=True))
    return make_acceptor(source, target, word, cost, ngrams.final)


def _added_cost(ngrams: Acceptor, count: int, percentile: float) -> float:
    unigrams = ngrams.cost[(ngrams.source == EMPTY_HISTORY) & (ngrams.word > NOISE)]
    return max(float(np.percentile(unigrams, percentile)), float(np.log(max(count, 1) / _ADDED_MASS)))


def with_every_word(ngrams: Acceptor, words: int) -> tuple[Acceptor, int]:
    """With a unigram for each of the first `words` words that has none; and how many those are."""
    lacking = np.setdiff1d(np.arange(NOISE + 1, words), ngrams.word[ngrams.source == EMPTY_HISTORY])
    return with_unigrams(ngrams, lacking, _added_cost(ngrams, len(lacking), _RARE)), len(lacking)


def new_word_share(ngrams: Acceptor) -> float:
    """The chance that a word is new, given that it never followed the word before: Good and Turing's estimate.

    That is the share of the bigrams whose second word follows no other. It is 0 for a closed set of words.
    """
    backs_off = (ngrams.word == 0) & (ngrams.target == EMPTY_HISTORY) & (ngrams.source != 0)
    seconds = ngrams.word[np.isin(ngrams.source, ngrams.source[backs_off]) & (ngrams.word > NOISE)]
    return np.count_nonzero(np.bincount(seconds) == 1) / max(len(seconds), 1)


def with_unknown(ngrams: Acceptor) -> Acceptor:
    return with_unigrams(ngrams, np.array([NOISE]), -np.log(max(new_word_share(ngrams), _LEAST_NEW_SHARE)))


def _compiled(compiler: GraphCompiler, ngrams: Acceptor, spelling: SpellingModel | None, most: int) -> Graph:
    """The search takes at most `most` of the longer n-grams, and lattices are rescored with them all."""
    most = most or usual_ngrams(ngrams)
    return replace(compiler.compile(pruned_ngrams(ngrams, most), spelling), ngrams=ngrams, most_ngrams=most)


def ngram_graph(model: Model, ngrams: Acceptor, is_open: bool, most: int = 0) -> Graph:
    spelling = None
    if is_open:
        ngrams, added = with_every_word(ngrams, len(model.lexicon.words))
        if added:
            log.info("graph: %d words of the lexicon are not in the language model, and get unigrams", added)
        if new_word_share(ngrams) >= _LEAST_NEW_SHARE and Speller(model.lexicon).share_spelt() >= ALL_SPELT:
            spelling = estimate_spelling(model.lexicon)
    if spelling:
        log.info("graph: words that are not in the lexicon will be spelt out")
        ngrams = with_unknown(ngrams)
    return _compiled(GraphCompiler(model), ngrams, spelling, most)


def with_more_words(graph: Graph, model: Model, entries: Sequence[tuple[str, tuple[int, ...]]]) -> Graph:
    """An n-gram's graph, built again with these pronunciations, which are expected to be heard. Each is a new word."""
    assert graph.ngrams is not None
    known, count = graph.pronunciations, len(entries)
    words = len(known.words) + np.arange(count, dtype=np.int32)
    pauses = np.median(known.label_costs.reshape(-1, 2), axis=0)
    more = Pronunciations(
        [*known.words, *(word for word, _ in entries)],
        np.append(known.word, words),
        np.append(known.first_phone, len(known.phones) + np.cumsum([len(own) for _, own in entries]).astype(np.int32)),
        np.append(known.phones, np.array([phone for _, own in entries for phone in own], np.int32)),
        np.append(known.label_costs, np.tile(pauses, count)),
    )
    ngrams = with_unigrams(graph.ngrams, words, _added_cost(graph.ngrams, count, _EXPECTED))
    return replace(
        _compiled(GraphCompiler(model, more), ngrams, graph.spelling, graph.most_ngrams), letters=graph.letters
    )
