"""A model for other phones, whose states are borrowed from the nearest phones of a trained model, the *donor*.

Each state of a new phone follows the decision tree of the donor's state that it is most like, with every neighbouring
phone answered for by its own nearest. Any other states that it is like join it as further mixture components.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlseg.language.lexicon import Lexicon
from mlseg.language.nearest import END, THIRDS, Inventory, Likeness
from mlseg.language.phonetics import Sound, sounds_of
from mlseg.model.model import Model
from mlseg.model.parameters import Parameters
from mlseg.model.tree import FIRST_SPEECH_PHONE, LEFT, PLACE, PLACES, RIGHT, Tree
from mlseg.model.weights import without_network
from mlseg.runtime.jit import Array

_LOOSENING = 0.3
_LONG_LOOSENING = 0.6
_LOOSE_TRANSITIONS = np.array([0.5, 0.5, 0.0])

_Contexts = tuple[int, ...]  # for each subject of a question, the answers that are still possible, as bits


class _Loan(NamedTuple):
    """Where a new phone comes from."""

    units: list[list[int]]  # for each of its states, the donor's units that it is like, the nearest first
    first: int  # the donor's phone that answers for it as a right context
    last: int  # and as a left context
    loosening: float = 0.0  # how far its durations are drawn towards a flat distribution


class _State(NamedTuple):
    unit: int
    nearest: int  # the donor's state
    pools: list[list[int]]  # groups of the donor's states, each of which becomes one more component
    loosening: float


def _bits(members: Sequence[int] | Array) -> int:
    return sum(1 << member for member in set(map(int, members)))


def _loan(tree: Tree, own: int | None, like: Likeness | None, sound: Sound) -> _Loan:
    first_unit = tree.first_unit.tolist()

    def unit(phone: int, third: int) -> int:
        return int(first_unit[phone] + (first_unit[phone + 1] - first_unit[phone] - 1) * third // END)

    if own is not None:
        return _Loan([[each] for each in range(first_unit[own], first_unit[own + 1])], own, own)
    if like is None:  # it might be any of them
        speech = range(FIRST_SPEECH_PHONE, len(first_unit) - 1)
        return _Loan([[unit(phone, third) for phone in speech] for third in THIRDS], speech[0], speech[0], 1.0)
    units = [list(dict.fromkeys(unit(*part) for part in parts)) for parts in like.parts]
    return _Loan(
        units, like.first, like.last, 0.0 if sound.arpabet else _LONG_LOOSENING if like.is_long else _LOOSENING
    )


class _TreeBuilder:
    """Copies the donor's trees, without the branches that no context of the new phones can reach."""

    def __init__(self, donor: Tree, loans: Sequence[_Loan], places: Sequence[int]) -> None:
        self._roots, self._nodes = donor.roots.tolist(), donor.nodes.tolist()
        self._answers = [_bits(np.flatnonzero(question)) for question in donor.questions]
        stand_ins = {LEFT: [loan.last for loan in loans], RIGHT: [loan.first for loan in loans], PLACE: list(places)}
        self._everywhere = tuple(_bits(stand_ins[subject]) for subject in (LEFT, RIGHT, PLACE))
        questions = np.zeros((len(stand_ins), len(donor.questions), max(len(loans), PLACES)), bool)
        for subject, answering in stand_ins.items():
            questions[subject, :, : len(answering)] = donor.questions[:, answering]
        self._made: list[list[int]] = []
        self.states: list[_State] = []
        units = [(like, loan.loosening) for loan in loans for like in loan.units]
        roots = [self._copy(self._roots[own[0][0]], self._everywhere, unit, *own) for unit, own in enumerate(units)]
        self.tree = Tree(
            np.cumsum([0, *(len(loan.units) for loan in loans)]).astype(np.int32),
            np.array(roots, np.int32),
            np.array(self._made, np.int32).reshape(-1, 4),
            questions.reshape(-1, questions.shape[2]),
            np.array([state.unit for state in self.states], np.int32),
        )

    def _branches(self, link: int, contexts: _Contexts) -> list[tuple[int, _Contexts]]:
        subject, question, if_yes, if_no = self._nodes[link]
        sides = (if_yes, self._answers[question]), (if_no, ~self._answers[question])
        return [
            (onward, (*contexts[:subject], contexts[subject] & answers, *contexts[subject + 1 :]))
            for onward, answers in sides
            if contexts[subject] & answers
        ]

    def _leaves(self, link: int, contexts: _Contexts) -> Iterator[int]:
        if link < 0:
            yield ~link
        else:
            for branch in self._branches(link, contexts):
                yield from self._leaves(*branch)

    def _copy(self, link: int, contexts: _Contexts, unit: int, like: list[int], loosening: float) -> int:
        if link < 0:
            pools = [list(self._leaves(self._roots[other], contexts)) for other in like[1:]]
            self.states.append(_State(unit, ~link, pools, loosening))
            return -len(self.states)
        links = [self._copy(*branch, unit, like, loosening) for branch in self._branches(link, contexts)]
        if len(links) == 1:
            return links[0]
        subject, question = self._nodes[link][:2]
        self._made.append([subject, subject * len(self._answers) + question, *links])
        return len(self._made) - 1


def _borrowed_parameters(donor: Parameters, states: Sequence[_State]) -> Parameters:
    """A pooled component has the mean and spread of its members. Offsets make up for a change of mapping class."""
    first, groups, owners, weights = donor.first_component.tolist(), list[list[int]](), [], []
    for number, state in enumerate(states):
        own = range(first[state.nearest], first[state.nearest + 1])
        groups += [[component] for component in own]
        groups += [[c for member in pool for c in range(first[member], first[member + 1])] for pool in state.pools]
        weights += [share / (1 + len(state.pools)) for share in (*donor.weights[own], *[1.0] * len(state.pools))]
        owners += [number] * (len(own) + len(state.pools))
    heads, nearest = np.array([group[0] for group in groups]), np.array([state.nearest for state in states])
    arrays = {name: getattr(donor, name)[heads] for name in ("means", "covariances", "offsets", "noise")}
    acoustic = donor.acoustic_means[heads]
    for at, group in enumerate(groups):
        if len(group) > 1:
            shares = (donor.frames[group] + 1) / (donor.frames[group] + 1).sum()
            for name in ("means", "covariances", "noise"):
                arrays[name][at] = np.tensordot(shares, getattr(donor, name)[group], 1)
            acoustic[at] = np.tensordot(shares, donor.acoustic_means[group], 1)
            deviations = donor.acoustic_means[group, 0] - acoustic[at, 0]
            arrays["noise"][at] += deviations.T * shares @ deviations
    loosening = np.array([[state.loosening] for state in states])
    transitions = donor.transitions[nearest]
    transitions[loosening[:, 0] > 0, 2] = 0
    transitions += loosening * (_LOOSE_TRANSITIONS - transitions)
    owner, weight = np.array(owners), np.array(weights)
    frames, segments = (np.add.reduceat(each, first[:-1])[nearest[owner]] for each in (donor.frames, donor.segments))
    new = replace(
        donor,
        **arrays,
        state=owner,
        weights=weight,
        frames=weight * frames,
        segments=weight * segments,
        durations=donor.durations[nearest] + loosening * (1 / donor.durations.shape[1] - donor.durations[nearest]),
        transitions=transitions / transitions.sum(1, keepdims=True),
        class_of_state=donor.class_of_state[nearest],
    )
    return replace(new, offsets=acoustic - new.mapped_means())


def borrow(donor: Model, lexicon: Lexicon, sounds: Mapping[str, Sound], in_words: bool = True) -> Model:
    """The donor as a model of this lexicon. A classification network is left behind, since its classes are fixed.

    A phone is borrowed by what `sounds` says of it. If it is not there, it is the donor's phone of that name, or is
    read from its name. Without `in_words`, every phone is taken to be in the middle of a word.
    """
    names = donor.lexicon.phones
    index = {name: number for number, name in enumerate(names) if name not in sounds or number < FIRST_SPEECH_PHONE}
    read = dict(zip(lexicon.phones, sounds_of(lexicon.phones), strict=True)) | dict(sounds)
    inventory = Inventory(names)
    loans = [
        _loan(donor.tree, index.get(name), None if name in index else inventory.likeness(read[name]), read[name])
        for name in lexicon.phones
    ]
    built = _TreeBuilder(donor.tree, loans, range(PLACES) if in_words else [0] * PLACES)
    return replace(
        donor,
        lexicon_text=lexicon.to_text(),
        label_counts=np.zeros(2 * len(lexicon.pronunciations)),
        tree=built.tree,
        parameters=_borrowed_parameters(donor.parameters, built.states),
        unadapted=donor.unadapted and _borrowed_parameters(donor.unadapted, built.states),
        classifier=None,
        weights=without_network(donor.weights),
    )
