"""Rescoring a lattice with a letter model, whose history has no end.

This is a beam search through the lattice, in order of time. Paths that reach a node with the same last words share
the best one's history from there on. The old scores of the rest of each path guide the pruning.
"""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mlseg.graph.letter_model import SPACE, LetterModel
from mlseg.lattice.forward_backward import path_scores
from mlseg.lattice.lattice import LM, ROUNDING, SOURCE, START, TARGET, WORD, arc_scores, integers, pruned
from mlseg.model.weights import Weights
from mlseg.runtime.jit import Array

# These suited held-out utterances of a one-hour corpus.
SHARE = 0.75  # the letter model's part of the language model's log-probability
_WORDS_APART = 2  # paths are kept apart while this many of their last words differ
_MOST_ARCS = 100  # that start in one frame


class Spelling(NamedTuple):
    """A word's letters, and what the n-gram of spellings charged for them, if it is a new word."""

    phones: Sequence[int]
    cost: float


@dataclass(eq=False, slots=True)
class _Prefix:
    """The letters of a path so far."""

    score: float  # their log-probability
    state: Array
    following: Array  # the log-probability of each symbol after them
    longer: dict[int, _Prefix] = field(default_factory=dict)


class _Token(NamedTuple):
    score: float
    node: int  # of the new lattice
    prefix: _Prefix


def _extended(model: LetterModel, prefixes: Sequence[_Prefix], endings: Sequence[Sequence[int]]) -> list[_Prefix]:
    """Each prefix with its ending. The network takes all the new letters at one depth together."""
    prefixes = list(prefixes)
    for depth in range(max(map(len, endings))):
        moves = {at: (prefixes[at], ending[depth]) for at, ending in enumerate(endings) if depth < len(ending)}
        if new := [(prefix, symbol) for prefix, symbol in dict.fromkeys(moves.values()) if symbol not in prefix.longer]:
            before = np.array([prefix.state for prefix, _ in new]).swapaxes(0, 1)
            states, following = model.network.step(np.array([symbol for _, symbol in new]), before)
            for (prefix, symbol), *rest in zip(new, states.swapaxes(0, 1), following, strict=True):
                prefix.longer[symbol] = _Prefix(prefix.score + prefix.following.item(symbol), *rest)
        for at, (prefix, symbol) in moves.items():
            prefixes[at] = prefix.longer[symbol]
    return prefixes


def _opening(model: LetterModel) -> _Prefix:
    states, following = model.network.step(np.array([model.stop]), model.network.empty_states(1))
    return _Prefix(0.0, states[:, 0], following[0])


def with_letter_scores(
    lattice: Array, model: LetterModel, spellings: Mapping[int, Spelling], words: int, weights: Weights, beam: float
) -> Array:
    """The paths within `beam` of the best, once the letter model has its share of the LM column.

    Each arc must come with its own word's LM score. The graph has that many `words`; higher numbers were spelt out.
    """
    source, target, start, word = integers(lattice, SOURCE, TARGET, START, WORD)
    scores, last = arc_scores(lattice, weights) / weights.lm, int(target.max())
    ahead = path_scores(source, target, scores, last + 1, last, False)[1]
    outlook, leaving = (scores + ahead[target]).tolist(), defaultdict(list)
    for arc, frame in enumerate(start.tolist()):
        leaving[frame].append(arc)
    # The tokens at each node that is still to be left, by their last words.
    tokens: dict[int, dict[tuple[int, ...], _Token]] = {0: {(): _Token(0.0, 0, _opening(model))}}
    best: dict[int, float] = {}  # the best whole path that is expected through each of those nodes, or the last
    rows, nodes = [], 1
    for _, arcs in sorted(leaving.items()):
        floor = max(best.values(), default=ahead[0]) - beam - ROUNDING
        moves = [
            (expected, arc, history, token)
            for arc in arcs
            for history, token in tokens.get(source.item(arc), {}).items()
            if (expected := token.score + outlook[arc]) >= floor
        ]
        for node in set(source[arcs].tolist()) & tokens.keys():
            del tokens[node]
            best.pop(node, None)
        if not (moves := heapq.nlargest(_MOST_ARCS, moves, key=lambda move: move[0])):
            continue
        endings = [[*spellings[word.item(arc)].phones, SPACE] if word[arc] else [] for _, arc, _, _ in moves]
        prefixes = _extended(model, [token.prefix for *_, token in moves], endings)
        for (_, arc, history, token), prefix in zip(moves, prefixes, strict=True):
            said, node, change = word.item(arc), target.item(arc), 0.0
            if not model.words <= said < words:
                letters = prefix.score - token.prefix.score + (node == last) * prefix.following.item(model.stop)
                change = SHARE * (letters - lattice.item(arc, LM) + spellings[said].cost)
            score, history = (
                token.score + scores.item(arc) + change,
                (*history, said)[-_WORDS_APART:] if said else history,
            )
            rivals = tokens.setdefault(node, {})
            if history not in rivals:
                rivals[history], nodes = _Token(score, nodes, prefix), nodes + 1
            elif score > rivals[history].score:
                rivals[history] = _Token(score, rivals[history].node, prefix)
            best[node] = max(best.get(node, -np.inf), score + ahead.item(node))
            rows.append((arc, token.node, -1 if node == last else rivals[history].node, change))
    kept, sources, targets, changes = np.array(rows).T
    result = lattice[kept.astype(int)]
    result[:, SOURCE], result[:, TARGET] = sources, np.where(targets < 0, nodes, targets)
    result[:, LM] += changes
    return pruned(result, weights, beam)
