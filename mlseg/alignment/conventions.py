"""Where a labeller puts each kind of boundary, relative to its landmark.

The default conventions take from human marks only the numbers in `RULES`, and `placing.TRUST`. They were fitted by
`tools/fit_conventions.py`, on half of the TIMIT sample and half of VoxAngeles; see docs/boundaries.md.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from mlseg.alignment.landmarks import KINDS, Landmarks, read_landmarks
from mlseg.alignment.placing import Candidates, in_order
from mlseg.features.fine_spectra import STEP
from mlseg.formats.bundle import expect, read_bundle, require, within, write_bundle
from mlseg.runtime.jit import Array

CONVENTIONS_FILE = "conventions.npz"
_TERMS = ("shift", "balance", "return")  # see `terms_of`
TERMS = len(_TERMS)

_LONGEST = 40.0  # frames of a phone that count towards the balance
_ANY_DISTANCE = 1e6  # a reach that prefers no candidate to another
_SEMIVOWELS = ("glide", "lateral", "rhotic")
_STOPS = ("voiceless stop", "voiced stop", "affricate")
_FRICATIVES = ("voiceless fricative", "voiced fricative")
_VOCOIDS = ("vowel", *_SEMIVOWELS)
_PAUSE, _VOWEL = ("pause",), ("vowel",)


class Rule(NamedTuple):
    """A number for the boundaries from any kind `before` to any kind `after`. A later rule overrides an earlier one.

    A *reach* is how far, in ms, a boundary strays from the model's. A *shift* is how many ms after the landmark it is
    put. A *balance* is the share of the way that it then goes towards giving the two phones equal lengths, and a
    *return* is the share of the way that it goes back to the model's boundary.
    """

    what: Literal["reach", "shift", "balance", "return"]
    before: Sequence[str]
    after: Sequence[str]
    value: float


RULES = (
    Rule("reach", KINDS, KINDS, 35),
    Rule("reach", _VOCOIDS, _VOCOIDS, 20),
    Rule("reach", _PAUSE, KINDS, 35),
    Rule("reach", KINDS, _PAUSE, 35),
    Rule("reach", _STOPS, _PAUSE, 175),
    Rule("shift", (*_STOPS, *_FRICATIVES, "h"), _VOCOIDS, 5),
    Rule("shift", ("nasal",), _VOCOIDS, 4),
    Rule("shift", ("tap",), _VOCOIDS, 10),
    Rule("shift", _SEMIVOWELS, _VOWEL, 3),
    Rule("shift", _VOCOIDS, (*_STOPS, *_FRICATIVES, "nasal"), 0),
    Rule("shift", _VOCOIDS, ("tap", "glottal"), -2),
    Rule("shift", _PAUSE, KINDS, -2),
    Rule("shift", _PAUSE, ("voiceless stop", "affricate"), -28),
    Rule("shift", _PAUSE, _FRICATIVES, 0),
    Rule("shift", _VOCOIDS, _PAUSE, 10),
    Rule("shift", ("nasal",), _PAUSE, -20),
    Rule("shift", (*_STOPS, *_FRICATIVES, "h", "tap"), _PAUSE, 8),
    Rule("shift", ("glottal",), _PAUSE, -33),
    Rule("balance", _VOWEL, _VOWEL, 0.15),
    Rule("balance", ("glide",), _VOWEL, 0.35),
    Rule("balance", ("lateral", "rhotic"), _VOWEL, 0.2),
    Rule("balance", _VOWEL, ("glide", "lateral"), 0.2),
    Rule("balance", _VOWEL, ("rhotic",), 0.6),
    Rule("balance", _STOPS, _STOPS, 0.65),
    Rule("return", _VOCOIDS, (*_STOPS, *_FRICATIVES, "nasal"), 0.1),
)


class Phone(NamedTuple):
    name: str  # in lower case, without stress
    kind: int


def contexts_of(before: Phone, after: Phone) -> tuple[str, ...]:
    """The ever narrower classes that a boundary belongs to. What is learnt for each of them adds up."""
    kinds = KINDS[before.kind], KINDS[after.kind]
    groups = {"semivowel": _SEMIVOWELS, "stop": _STOPS, "fricative": (*_FRICATIVES, "h")}
    broad = [next((name for name, own in groups.items() if kind in own), kind) for kind in kinds]
    names = f"/{before.name}/", f"/{after.name}/"
    pairs = ("", ""), (kinds[0], ""), ("", kinds[1]), kinds, (names[0], broad[1]), (broad[0], names[1]), names
    return (f"{broad[0]} ~ {broad[1]}", *(f"{first} > {second}" for first, second in pairs))


def terms_of(medians: Array, edges: Array) -> Array:
    """(boundaries, TERMS), in frames: one; the way to equal lengths; and the way back to the model's boundary."""
    lengths = np.diff(np.concatenate([edges[:1], medians, edges[-1:]])).clip(0, _LONGEST)
    return np.column_stack([np.ones(len(medians)), np.diff(lengths) / 2, edges[1:-1] - medians])


@dataclass(frozen=True)
class Conventions:
    landmarks: Landmarks
    rules: Sequence[Rule] = RULES
    learnt: Mapping[str, Array] = field(default_factory=dict)  # more weights on the terms, for some contexts

    @cached_property
    def _by_kinds(self) -> dict[str, Array]:
        tables = {what: np.zeros((len(KINDS), len(KINDS))) for what in ("reach", *_TERMS)}
        for what, before, after, value in self.rules:
            tables[what][np.ix_(*([KINDS.index(kind) for kind in own] for own in (before, after)))] = value
        return tables | {what: tables[what] / (1000 * STEP) for what in ("reach", "shift")}

    def weights(self, phones: Sequence[Phone]) -> Array:
        """(boundaries, TERMS)."""
        kinds, tables = np.array([phone.kind for phone in phones]), self._by_kinds
        weights = np.column_stack([tables[what][kinds[:-1], kinds[1:]] for what in _TERMS])
        for row, pair in zip(weights, pairwise(phones), strict=True) if self.learnt else ():
            row += sum(self.learnt.get(context, 0) for context in contexts_of(*pair))
        return weights

    def _scored(self, cues: Array, phones: Sequence[Phone], edges: Array) -> tuple[Candidates, Array, Array]:
        """The candidates for each inner edge, their scores, and its reach."""
        kinds, candidates = np.array([phone.kind for phone in phones]), Candidates.between(edges)
        pairs = kinds[:-1], kinds[1:]
        return candidates, candidates.scores(cues, self.landmarks.weights[pairs]), self._by_kinds["reach"][pairs]

    def spreads(self, cues: Array, phones: Sequence[Phone], edges: Array, placed: Array) -> Array:
        """How far each inner edge is expected to be from where it was `placed`, going by the landmarks alone."""
        candidates, scores, reaches = self._scored(cues, phones, edges)
        posteriors = candidates.posteriors(scores, np.full_like(reaches, _ANY_DISTANCE))
        return (posteriors * np.abs(candidates.frames - placed[1:-1, None])).sum(1)

    def medians(self, cues: Array, phones: Sequence[Phone], edges: Array) -> Array:
        """The landmark of each inner edge."""
        candidates, scores, reaches = self._scored(cues, phones, edges)
        return in_order(candidates.medians(candidates.posteriors(scores, reaches)), edges)[1:-1]

    def place(self, cues: Array, phones: Sequence[Phone], edges: Array) -> Array:
        """New edges for consecutive phones, in frames of the cues. The first and last stay."""
        medians = self.medians(cues, phones, edges)
        return in_order(medians + (terms_of(medians, edges) * self.weights(phones)).sum(1), edges)


@cache
def default_conventions() -> Conventions:
    return Conventions(read_landmarks())


def write_conventions(path: Path, conventions: Conventions) -> None:
    """The file holds the rules too, so that it means the same to a later release."""
    learnt = np.array(list(conventions.learnt.values())).reshape(-1, TERMS)
    metadata = {"rules": conventions.rules, "contexts": list(conventions.learnt)}
    write_bundle(path, "set of conventions", metadata, conventions.landmarks.to_arrays() | {"learnt": learnt})


def read_conventions(path: Path) -> Conventions:
    with read_bundle(path, "set of conventions") as (metadata, arrays):
        expect("learnt", learnt := arrays["learnt"], "f", len(metadata["contexts"]), TERMS)
        within("learnt", learnt, -1000, 1000)
        rules = [Rule(*rule) for rule in metadata["rules"]]
        contexts = dict(zip(metadata["contexts"], learnt, strict=True))
        conventions = Conventions(Landmarks.from_arrays(arrays), rules, contexts)
        tables = conventions._by_kinds
        require(np.isfinite(list(tables.values())).all() and tables["reach"].min() > 0, "its rules are out of range")
        return conventions
