"""Checks of the shapes and indices that kernels rely on, made when a graph is read.

A failure is a ValueError.
"""

import numpy as np

from mlseg.formats.bundle import expect, require, within
from mlseg.graph.acceptor import EPSILON, Acceptor
from mlseg.graph.contexts import ARC, FINAL, JUMP_MASK, LABEL, NODE, START
from mlseg.graph.letter_model import LetterModel
from mlseg.graph.spelling_model import SpellingModel
from mlseg.language.lexicon import NOISE
from mlseg.model.pronunciations import Pronunciations
from mlseg.model.tree import JUMPS, Tree
from mlseg.runtime.jit import Array, bare_kernel, int64

_LARGEST_COST = 1e6


@bare_kernel
def _is_sound(nodes: Array, arcs: Array, states: int, labels: int) -> bool:
    """Whether every index is in range, and no cycle can be run without a frame passing."""
    seen = 0
    for node in nodes:
        seen += node.count
        if node.state >= states or min(node.first, node.count) < 0:
            return False
        if max(seen, int64(node.first) + node.count) > len(arcs):
            return False
        for at in range(node.first, node.first + node.count):
            arc = arcs[at]
            if not (0 <= arc.target < len(nodes) and abs(arc.cost) < _LARGEST_COST):
                return False
            if node.state >= 0:
                if not (0 < arc.mark & JUMP_MASK < JUMPS and 0 <= arc.mark // LABEL <= labels):
                    return False
            elif arc.mark != 0 or node.state <= nodes[arc.target].state < 0:
                return False
    return True


def check_graph(nodes: Array, arcs: Array, known: Pronunciations, tree: Tree) -> None:
    (count,) = expect("word", known.word, "i4", None)
    within("word", known.word, 0, len(known.words) - 1)
    require(all(word.split() == [word] for word in known.words), "a word is empty or has a space in it")
    expect("first_phone", known.first_phone, "i4", count + 1)
    require(known.first_phone[0] == 0 and np.diff(known.first_phone).min() > 0, "a pronunciation has no phones")
    expect("phones", known.phones, "i4", known.first_phone[-1])
    within("phones", known.phones, 0, len(tree.first_unit) - 2)
    expect("label_costs", known.label_costs, "f4", 2 * count)
    within("label_costs", known.label_costs, -_LARGEST_COST, _LARGEST_COST)
    require((nodes.dtype, arcs.dtype, nodes.ndim, arcs.ndim) == (NODE, ARC, 1, 1), "nodes or arcs have another layout")
    require(nodes[START]["state"] < 0 and nodes[FINAL]["state"] < 0 == nodes[FINAL]["count"], "it has no start or end")
    require(_is_sound(nodes, arcs, len(tree.unit_of_state), 2 * count), "a node or an arc is impossible")


def check_ngrams(ngrams: Acceptor, words: int) -> None:
    (count,), (states,) = expect("cost", ngrams.cost, "f4", None), expect("final", ngrams.final, "f4", None)
    for name, array in zip(Acceptor._fields[:3], ngrams, strict=False):
        expect(name, array, "i4", count)
    within("source", ngrams.source, 0, states - 1)
    within("word", ngrams.word, EPSILON, words - 1)
    within("target", ngrams.target, 1, states - 1)
    within("cost", ngrams.cost, -_LARGEST_COST, _LARGEST_COST)
    require((ngrams.final > -_LARGEST_COST).all(), "a final cost is impossible")
    backs_off = (ngrams.word == EPSILON) & (ngrams.source != 0)
    require((ngrams.target < ngrams.source)[backs_off].all(), "a back-off goes in a circle")


def check_spelling(spelling: SpellingModel, ngrams: Acceptor | None, tree: Tree) -> None:
    phones = len(tree.first_unit) - 1
    states, _ = expect("spelling.following", spelling.following, "i4", None, 2 * phones)
    within("spelling.following", spelling.following, 0, states - 1)
    expect("spelling.costs", spelling.costs, "f4", states, 2 * phones)
    within("spelling.costs", spelling.costs, -_LARGEST_COST, np.inf)
    require(len(spelling.letters) == phones and all(x.split() == [x] for x in spelling.letters), "a letter is missing")
    require(ngrams is not None and np.count_nonzero(ngrams.word == NOISE) == 1, "nothing leads to its spelt words")


def check_letters(model: LetterModel, spelling: SpellingModel | None, known: Pronunciations) -> None:
    require(spelling is not None and model.stop == len(spelling.letters), "its letter model has other letters")
    require(NOISE < model.words <= len(known.words), "its letter model has other words")
    require(np.array_equal(np.unique(known.word), np.arange(len(known.words))), "a word has no pronunciation")
    within("letters.parameters", model.network.parameters, -_LARGEST_COST, _LARGEST_COST)
