"""The topology of each phone, and the decision tree that ties its states across contexts."""

from typing import NamedTuple

import numpy as np

from mlseg.runtime.jit import Array, inlined

FIRST_SPEECH_PHONE = 2  # silence and spoken noise come before it, and do not depend on context
LEFT, RIGHT, PLACE = 0, 1, 2  # what a question is about
WORD_INITIAL, WORD_FINAL = 1, 2  # the bits of a phone's place in its word
PLACES = 4
SUBJECT, QUESTION, IF_YES, IF_NO = range(4)  # the columns of a tree's nodes
JUMPS = 3  # on leaving a state: 0 repeats it, 1 goes to the next, 2 skips one


class Tree(NamedTuple):
    """A link is a node's index, or `~state` for a leaf. Each position in each phone is a *unit* with its own root."""

    first_unit: Array  # (phones + 1,)
    roots: Array  # (units,) links
    nodes: Array  # (nodes, 4): subject, question, link if yes, link if no
    questions: Array  # (questions, max(phones, PLACES)) bool
    unit_of_state: Array  # (states,)

    @property
    def phone_of_unit(self) -> Array:
        return np.repeat(np.arange(len(self.first_unit) - 1), np.diff(self.first_unit))

    @property
    def phone_of_state(self) -> Array:
        return self.phone_of_unit[self.unit_of_state]


def monophone_tree(phones: int, states: int, silence_states: int) -> Tree:
    lengths = np.where(np.arange(phones) < FIRST_SPEECH_PHONE, silence_states, states)
    units = np.arange(lengths.sum(), dtype=np.int32)
    first_unit = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    return Tree(first_unit, ~units, np.zeros((0, 4), np.int32), np.zeros((0, max(phones, PLACES)), bool), units)


@inlined
def tied_state(tree: Tree, unit: int, left: int, right: int, place: int) -> int:
    link = tree.roots[unit]
    while link >= 0:
        subject = tree.nodes[link, SUBJECT]
        value = left if subject == LEFT else right if subject == RIGHT else place
        link = tree.nodes[link, IF_YES if tree.questions[tree.nodes[link, QUESTION], value] else IF_NO]
    return -1 - link
