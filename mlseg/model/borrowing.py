"""A model for other phones, whose states are borrowed from the nearest phones of a trained model, the *donor*.

Each state of a new phone follows the decision tree of the donor's state that it is most like, with every neighbouring
phone answered for by its own nearest. Any other states that it is like join it as further mixture components.
A *foreign* phone, which is none of the donor's, is also made less particular about context, pace and duration.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlseg.language.lexicon import SILENCE, Lexicon
from mlseg.language.nearest import END, MIDDLE, THIRDS, Inventory, Likeness
from mlseg.language.phonetics import Sound, sounds_of
from mlseg.model.model import Model
from mlseg.model.parameters import Parameters
from mlseg.model.tree import FIRST_SPEECH_PHONE, LEFT, PLACE, PLACES, RIGHT, Tree
from mlseg.model.weights import without_network
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

# These two were fitted to the human marks of every other VoxAngeles language; see docs/ready.md.
_ONE_FRAME_COST = 8.0  # keeps a phone that fits poorly from being squeezed out
_SLOPE_KEPT = 0.5  # the donor's trajectories are those of running speech, in another language

_LOOSENING = 0.5  # how far durations and transitions are drawn towards a flat distribution
# Each state takes memory for all its contexts. Past this many states of foreign phones, they ignore context.
_MOST_IN_CONTEXT = 270
MOST_PHONES = 1000
_FLAT_TRANSITIONS = np.array([0.5, 0.5, 0.0])

_Contexts = tuple[int, ...]  # for each subject of a question, the answers that are still possible, as bits


class _Loan(NamedTuple):
    """Where a new phone comes from."""

    units: list[list[int]]  # for each of its states, the donor's units that it is like, the nearest first
    first: int  # the donor's phone that answers for it as a right context
    last: int  # and as a left context
    is_foreign: bool


class _State(NamedTuple):
    unit: int
    copies: list[int]  # the donor's states whose components it has, the nearest first
    pools: list[list[int]]  # groups of the donor's states, each of which becomes one more component
    is_foreign: bool


def _bits(members: Sequence[int] | Array) -> int:
    return sum(1 << member for member in set(map(int, members)))


def _loan(tree: Tree, source: int | Likeness | None, sound: Sound) -> _Loan:
    """`source` is a phone of the donor's, or what the sound is like, or None if that is not known."""
    first_unit = tree.first_unit.tolist()

    def unit(phone: int, third: int) -> int:
        return int(first_unit[phone] + (first_unit[phone + 1] - first_unit[phone] - 1) * third // END)

    if isinstance(source, int):
        return _Loan([[each] for each in range(first_unit[source], first_unit[source + 1])], source, source, False)
    if source is None:
        speech = range(FIRST_SPEECH_PHONE, len(first_unit) - 1) or range(1, 2)
        return _Loan([[unit(phone, third) for phone in speech] for third in THIRDS], speech[0], speech[0], True)
    units = [list(dict.fromkeys(unit(*part) for part in parts)) for parts in source.parts]
    if sound.manner in ("stop", "affricate"):  # a careful speaker's closure is as silent as a pause
        units[MIDDLE].append(unit(SILENCE, MIDDLE))
    return _Loan(units, source.first, source.last, True)


class _TreeBuilder:
    """Copies the donor's trees, without the branches that no context of the new phones can reach."""

    def __init__(self, donor: Tree, loans: Sequence[_Loan], places: Sequence[int]) -> None:
        self._roots, self._nodes, self._silent = donor.roots.tolist(), donor.nodes.tolist(), donor.first_unit[1]
        self._answers = [_bits(np.flatnonzero(question)) for question in donor.questions]
        stand_ins = {LEFT: [loan.last for loan in loans], RIGHT: [loan.first for loan in loans], PLACE: list(places)}
        self._everywhere = tuple(_bits(stand_ins[subject]) for subject in (LEFT, RIGHT, PLACE))
        questions = np.zeros((len(stand_ins), len(donor.questions), max(len(loans), PLACES)), bool)
        for subject, answering in stand_ins.items():
            questions[subject, :, : len(answering)] = donor.questions[:, answering]
        self._made: list[list[int]] = []
        self.states: list[_State] = []
        units = [(like, loan.is_foreign) for loan in loans for like in loan.units]
        links = [self._roots[like[0]] for like, _ in units]
        if len(foreign := [unit for unit, (_, is_foreign) in enumerate(units) if is_foreign]) > _MOST_IN_CONTEXT:
            for unit in foreign:
                links[unit] = ~next(self._leaves(links[unit], self._everywhere))
        roots = [self._copy(links[unit], self._everywhere, unit, *own) for unit, own in enumerate(units)]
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

    def _copy(self, link: int, contexts: _Contexts, unit: int, like: list[int], is_foreign: bool) -> int:
        if link < 0:
            copies = [~link, *(~self._roots[other] for other in like[1:] if other < self._silent)]
            pools = [list(self._leaves(self._roots[other], contexts)) for other in like[1:] if other >= self._silent]
            if is_foreign:
                pools.append(list(self._leaves(self._roots[like[0]], self._everywhere)))
            self.states.append(_State(unit, copies, pools, is_foreign))
            return -len(self.states)
        links = [self._copy(*branch, unit, like, is_foreign) for branch in self._branches(link, contexts)]
        if len(links) == 1:
            return links[0]
        subject, question = self._nodes[link][:2]
        self._made.append([subject, subject * len(self._answers) + question, *links])
        return len(self._made) - 1


def _pooled(donor: Parameters, groups: Sequence[tuple[int, ...]]) -> dict[str, Array]:
    """For each group of components, one with their mean and their spread."""
    names, heads = ("means", "covariances", "noise", "acoustic_means"), [group[0] for group in groups]
    arrays, done = {name: getattr(donor, name)[heads] for name in names}, dict[tuple[int, ...], int]()
    for at, group in enumerate(groups):
        if len(group) > 1 and done.setdefault(group, at) == at:
            members = list(group)
            shares = (donor.frames[members] + 1) / (donor.frames[members] + 1).sum()
            for name, array in arrays.items():
                array[at] = np.tensordot(shares, getattr(donor, name)[members], 1)
            deviations = donor.acoustic_means[members, 0] - arrays["acoustic_means"][at, 0]
            arrays["noise"][at] += deviations.T * shares @ deviations
    origins = [done.get(group, at) for at, group in enumerate(groups)]
    return {name: array[origins] for name, array in arrays.items()} if done else arrays


def _timing(donor: Parameters, nearest: Array, foreign: Array) -> tuple[Array, Array]:
    """The durations and transitions of states that are like these."""
    durations, transitions = donor.durations[nearest], donor.transitions[nearest]
    durations[foreign] += _LOOSENING * (1 / durations.shape[1] - durations[foreign])
    durations[foreign, 0] *= np.exp(-_ONE_FRAME_COST)
    transitions[foreign] += _LOOSENING * (_FLAT_TRANSITIONS - transitions[foreign])
    transitions[foreign] *= _FLAT_TRANSITIONS > 0
    return durations / durations.sum(1, keepdims=True), transitions / transitions.sum(1, keepdims=True)


def _borrowed_parameters(donor: Parameters, states: Sequence[_State]) -> Parameters:
    """Each copy and each pool has an equal share of a state. Offsets make up for a change of mapping class."""
    first, groups, owners, weights = donor.first_component.tolist(), list[tuple[int, ...]](), [], []
    for number, (_, copies, pools, _) in enumerate(states):
        copied = [c for member in copies for c in range(first[member], first[member + 1])]
        groups += [(c,) for c in copied]
        groups += [tuple(c for member in pool for c in range(first[member], first[member + 1])) for pool in pools]
        weights += [share / (len(copies) + len(pools)) for share in (*donor.weights[copied], *[1.0] * len(pools))]
        owners += [number] * (len(copied) + len(pools))
    nearest, foreign = np.array([each.copies[0] for each in states]), np.array([each.is_foreign for each in states])
    arrays, state, weight = _pooled(donor, groups), np.array(owners), np.array(weights)
    for name in ("means", "acoustic_means"):
        arrays[name][foreign[state], 1:] *= _SLOPE_KEPT
    frames, segments = (np.add.reduceat(each, first[:-1])[nearest[state]] for each in (donor.frames, donor.segments))
    durations, transitions = _timing(donor, nearest, foreign)
    new = Parameters(
        state=state,
        frames=weight * frames,
        segments=weight * segments,
        weights=weight,
        means=arrays["means"],
        covariances=arrays["covariances"],
        offsets=arrays["acoustic_means"],
        noise=arrays["noise"],
        durations=durations,
        transitions=transitions,
        class_of_state=donor.class_of_state[nearest],
        mapping=donor.mapping,
        basis=donor.basis,
    )
    return replace(new, offsets=new.offsets - new.mapped_means())


def borrow(donor: Model, lexicon: Lexicon, sounds: Mapping[str, Sound], in_words: bool = True) -> Model:
    """The donor as a model of this lexicon. A classification network is left behind, since its classes are fixed.

    A phone is borrowed by what `sounds` says of it. If it is not there, it is the donor's phone of that name, or is
    read from its name. Without `in_words`, every phone is taken to be in the middle of a word.
    """
    if (count := len(lexicon.phones)) > MOST_PHONES:
        raise MlsegError(
            f"the words have {count} different phones, such as {lexicon.phones[-1]}, but the most is {MOST_PHONES}; "
            "put spaces between the phones of a pronunciation"
        )
    names = donor.lexicon.phones
    index = {name: number for number, name in enumerate(names) if name not in sounds or number < FIRST_SPEECH_PHONE}
    read = dict(zip(lexicon.phones, sounds_of(lexicon.phones), strict=True)) | dict(sounds)
    inventory = Inventory(names)
    sources = (index[name] if name in index else inventory.source(read[name]) for name in lexicon.phones)
    loans = [_loan(donor.tree, source, read[name]) for name, source in zip(lexicon.phones, sources, strict=True)]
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
