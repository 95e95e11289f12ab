"""A smaller n-gram for the search graph. Lattices are rescored with the whole one, so little is lost.

An n-gram's worth is Seymore and Rosenfeld's (1996) weighted difference: P(history, word) times the change in its log
probability if it had to back off.
"""

import numpy as np

from mlseg.graph.acceptor import EMPTY_HISTORY, EPSILON, Acceptor, make_acceptor
from mlseg.runtime.jit import Array

_USUAL_COUNT, _USUAL_SHARE = 80_000, 1 / 8  # the count keeps a graph of 25,000 words to about 45 MB
_LEAST_MASS = 1e-4  # that a history leaves for backing off, whatever rounding has done to its sums


def _back_offs(ngrams: Acceptor) -> tuple[Array, Array]:
    """Where each state backs off to, and at what cost. The empty history leads to itself."""
    lower, costs = np.full(len(ngrams.final), EMPTY_HISTORY, np.int32), np.zeros(len(ngrams.final), np.float32)
    arcs = ngrams.word == EPSILON
    lower[ngrams.source[arcs]], costs[ngrams.source[arcs]] = ngrams.target[arcs], ngrams.cost[arcs]
    return lower, costs


def _lower_costs(ngrams: Acceptor, arcs: Array, lower: Array, back_off: Array) -> Array:
    """What each of these arcs' words costs after the next shorter history; infinite if nothing shorter has it."""
    keys = ngrams.source.astype(np.int64) << 32 | ngrams.word
    costs, waiting, states = np.zeros(len(arcs), np.float32), np.arange(len(arcs)), lower[ngrams.source[arcs]]
    while len(waiting):
        wanted = states.astype(np.int64) << 32 | ngrams.word[arcs[waiting]]
        at = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        found, is_last = keys[at] == wanted, states == EMPTY_HISTORY
        costs[waiting] += np.where(found, ngrams.cost[at], np.where(is_last, np.inf, back_off[states]))
        waiting, states = waiting[~found & ~is_last], lower[states[~found & ~is_last]]
    return costs


def _ways_in(ngrams: Acceptor) -> list[Array]:
    """For each length of history from one, the arcs that spell out those histories."""
    reached, layers = np.arange(len(ngrams.final)) <= EMPTY_HISTORY, []
    while len(arcs := np.flatnonzero(reached[ngrams.source] & ~reached[ngrams.target])):
        reached[ngrams.target[arcs]] = True
        layers.append(arcs)
    return layers


def _worths(ngrams: Acceptor, arcs: Array, backed_off: Array) -> Array:
    """Of every arc. One that leads to a history is worth as much as the best n-gram after that history."""
    layers, history = _ways_in(ngrams), np.ones(len(ngrams.final), np.float32)
    history[0] = 0.1  # about the share of words that start a sentence
    for own in layers:
        history[ngrams.target[own]] = history[ngrams.source[own]] * np.exp(-ngrams.cost[own])
    worths, costs = np.full(len(ngrams.cost), np.inf, np.float32), ngrams.cost[arcs]
    worths[arcs] = history[ngrams.source[arcs]] * np.exp(-costs) * np.abs(backed_off - costs)
    for own in reversed(layers):
        best = np.zeros(len(history), np.float32)
        np.maximum.at(best, ngrams.source[arcs], worths[arcs])
        worths[own] = np.maximum(worths[own], best[ngrams.target[own]])
    return worths


def _longer(ngrams: Acceptor) -> Array:
    """The arcs of the n-grams above unigrams."""
    return np.flatnonzero((ngrams.source > EMPTY_HISTORY) & (ngrams.word != EPSILON))


def usual_ngrams(ngrams: Acceptor) -> int:
    return max(_USUAL_COUNT, round(_USUAL_SHARE * len(_longer(ngrams))))


def pruned_ngrams(ngrams: Acceptor, most: int) -> Acceptor:
    """With every unigram, and at most `most` longer n-grams. What the others had goes to their histories' back-offs."""
    source, target, word, cost, final = ngrams
    longer = _longer(ngrams)
    if len(longer) <= most:
        return ngrams
    (lower, back_off), states = _back_offs(ngrams), len(final)
    lower_costs = _lower_costs(ngrams, longer, lower, back_off)
    longer, lower_costs = longer[lower_costs < np.inf], lower_costs[lower_costs < np.inf]
    worths = _worths(ngrams, longer, back_off[source[longer]] + lower_costs)
    kept = worths > np.sort(np.append(worths[longer], 0))[::-1][min(most, len(longer))]

    def mass(costs: Array, counted: Array | bool) -> Array:
        return np.bincount(source[longer], np.exp(-costs) * counted, states)

    left = np.exp(-back_off) * (1 - mass(lower_costs, True)).clip(_LEAST_MASS) + mass(cost[longer], ~kept[longer])
    back_off = -np.log(left / (1 - mass(lower_costs, kept[longer])).clip(_LEAST_MASS))

    # A history that has no n-gram left needs no state: arcs go straight to where it backs off.
    has_state = np.arange(states) <= EMPTY_HISTORY
    has_state[source[kept & (word != EPSILON)]] = True
    kept &= has_state[source]
    source, target, word = source[kept], target[kept], word[kept]
    cost = np.where(word == EPSILON, back_off[source], cost[kept])
    while len(passing := np.flatnonzero(~has_state[target])):
        target[passing] = lower[target[passing]]
    number = has_state.cumsum() - 1
    return make_acceptor(number[source], number[target], word, cost, final[has_state])
