"""Checks of the shapes and indices that kernels rely on, made when a model or an alignment is read.

A failure is a ValueError.
"""

from collections.abc import Sequence

import numpy as np

from mlseg.features.vectors import FRAMES_A_VECTOR
from mlseg.formats.bundle import expect, require, within
from mlseg.model.alignment import FRAMES, JUMP, STATE, UNIT, WORD
from mlseg.model.basis import MAX_TERMS, Basis
from mlseg.model.classifier import Classifier
from mlseg.model.compact import PackedCovariances
from mlseg.model.frontend import WINDOW, Frontend
from mlseg.model.parameters import Parameters
from mlseg.model.settings import ModelSettings
from mlseg.model.tree import FIRST_SPEECH_PHONE, IF_YES, JUMPS, PLACE, PLACES, QUESTION, SUBJECT, Tree
from mlseg.nn.convolution import ConvolutionalNetwork
from mlseg.runtime.jit import Array
from mlseg.runtime.lanes import LANES
from mlseg.runtime.workers import in_blocks

_LARGEST = 1e12
_SMALLEST_VARIANCE = 1e-12


def _numbers(name: str, array: Array, dtype: str, *shape: int | None, low: float = -_LARGEST) -> tuple[int, ...]:
    sizes = expect(name, array, dtype, *shape)
    within(name, array, low, _LARGEST)
    return sizes


def check_frontend(frontend: Frontend) -> None:
    _, cepstra = _numbers("cepstra", np.stack(frontend.cepstra[:2]), "f", 2, None)
    _numbers("mean_prior", np.full(cepstra, frontend.cepstra.frames), "f", cepstra, low=1)
    _, tracks = _numbers("formants", np.stack(frontend.formants[:2]), "f", 2, None)
    if encoded := frontend.encoded:
        size, _ = _numbers("encoded.matrix", encoded.matrix, "f4", None, None)
        _numbers("encoded.mean", encoded.mean, "f4", size)
        _numbers("encoded.deviation", encoded.deviation, "f4", size, low=_SMALLEST_VARIANCE)
    _numbers("matrix", frontend.matrix, "f4", len(WINDOW) * frontend.width, None)
    _numbers("anchor_matrix", frontend.anchor_matrix, "f4", len(WINDOW) * tracks, None)
    require(frontend.matrix.size > 0, "the projection is empty")
    within(
        "variances",
        np.concatenate([frontend.cepstra.variance, frontend.formants.variance]),
        _SMALLEST_VARIANCE,
        _LARGEST,
    )


def check_tree(tree: Tree, phones: int) -> None:
    expect("first_unit", tree.first_unit, "i4", phones + 1)
    require(phones >= FIRST_SPEECH_PHONE and tree.first_unit[0] == 0, "silence has no states")
    within("states in a phone", np.diff(tree.first_unit), 1, LANES)
    (units,) = expect("roots", tree.roots, "i4", tree.first_unit[-1])
    nodes, _ = expect("nodes", tree.nodes, "i4", None, 4)
    questions, _ = expect("questions", tree.questions, "b", None, max(phones, PLACES))
    (states,) = expect("unit_of_state", tree.unit_of_state, "i4", None)
    within("subjects", tree.nodes[:, SUBJECT], 0, PLACE)
    within("questions", tree.nodes[:, QUESTION], 0, questions - 1)
    links = np.concatenate([tree.roots, tree.nodes[:, IF_YES:].ravel()])
    # With one link to each node and leaf, no descent from a root can loop.
    require(np.array_equal(np.sort(links), np.arange(-states, nodes)), "the tree is not a tree")
    links, owners = tree.roots, np.arange(units)
    while len(links):
        leaves = links < 0
        require((tree.unit_of_state[~links[leaves]] == owners[leaves]).all(), "a state is under another's root")
        links, owners = tree.nodes[links[~leaves], IF_YES:].ravel(), owners[~leaves].repeat(2)
    within("unit_of_state", tree.unit_of_state, 0, units - 1)


def _check_basis(basis: Basis, longest: int, terms: int) -> None:
    require(0 < longest < LANES and terms > 0, "there is no such basis")
    _numbers("basis.values", basis.values, "f8", longest, terms, longest)
    _numbers("basis.gram", basis.gram, "f8", longest, terms, terms)
    _numbers("basis.raw", basis.raw, "f4", MAX_TERMS, longest)
    _numbers("basis.mix", basis.mix, "f4", terms, longest, MAX_TERMS)
    expect("basis.span", basis.span, "i4", terms)
    within("basis.span", basis.span, 1, MAX_TERMS)
    require(np.allclose(basis.gram, basis.values @ basis.values.mT, atol=1e-5), "the basis does not match its products")


def check_parameters(own: Parameters, frontend: Frontend, tree: Tree, settings: ModelSettings) -> None:
    states, dimension, longest = len(tree.unit_of_state), frontend.dimension, settings.max_duration
    (count,) = expect("state", own.state, "i", None)
    steps = np.diff(own.state, prepend=-1, append=states)
    require(count > 0 and steps[0] == steps[-1] == 1, "a state has no component")
    within("the components' states", steps, 0, 1)
    _, terms, hidden = _numbers("means", own.means, "f8", count, None, None)
    _, varying, _, _ = _numbers("covariances", own.covariances, "f8", count, None, hidden, hidden)
    require(varying <= terms and frontend.anchored <= hidden, "the trajectories' sizes disagree")
    _numbers("offsets", own.offsets, "f8", count, terms, dimension)
    if isinstance(own.noise, PackedCovariances):
        require(own.noise.shape == (count, dimension, dimension), f"noise has the shape {own.noise.shape}")
        require(np.isfinite(own.noise.factors).all(), "noise: a value is out of range")
        roots = own.noise.diagonals()
    else:
        _numbers("noise", own.noise, "f8", count, dimension, dimension)
        roots = in_blocks(lambda noise: (np.linalg.cholesky(noise).diagonal(0, -2, -1),), own.noise)[0]
    if own.inverse is not None:
        _numbers("inverse", own.inverse, "f", count, dimension, hidden)
    for name in ("frames", "segments"):
        _numbers(name, getattr(own, name), "f8", count, low=0)
    for name, shape in {"weights": (count,), "durations": (states, longest), "transitions": (states, JUMPS)}.items():
        expect(name, getattr(own, name), "f8", *shape)
        within(name, getattr(own, name), 0, 1.000001)
    require(own.weights.all() and own.durations.any(1).all() and own.transitions.any(1).all(), "a state is a dead end")
    _check_basis(own.basis, longest, terms)
    expect("class_of_state", own.class_of_state, "i", states)
    within("class_of_state", own.class_of_state, 0, max(states, len(tree.first_unit)))
    require(own.mapping.hidden_dim == hidden, "the mapping is for another intermediate layer")
    _numbers("the mapping's values", own.mapping.value(own.means, own.classes), "f", count, terms, dimension)
    expect("the mapping's slopes", own.mapping.jacobian(own.means[:, 0], own.classes), "f", count, dimension, hidden)
    for deviations in (roots, np.linalg.cholesky(own.covariances).diagonal(0, -2, -1)):
        within("variances", deviations**2, _SMALLEST_VARIANCE, _LARGEST)


def check_classifier(classifier: Classifier, frontend: Frontend, states: int) -> None:
    (window,) = expect("classifier.offsets", classifier.offsets, "i", None)
    within("classifier.offsets", classifier.offsets, -1000, 1000)
    first, sizes = classifier.first_state, classifier.network.sizes
    expect("classifier.first_state", first, "i", None)
    require(first[0] == 0 and first[-1] == states and np.diff(first).min() > 0, "the network's units are out of order")
    _, size = _numbers("classifier.contexts", classifier.contexts, "f4", states, None)
    _numbers("classifier.log_priors", classifier.log_priors, "f4", states)
    _numbers("the network's weights", classifier.network.parameters, "f4", None)
    ends = window * frontend.dimension, len(first) + size - 2
    if isinstance(network := classifier.network, ConvolutionalNetwork):
        within("the network's spacings", np.array(network.spacings), 1, 1000)
        ends = len(frontend.encoded.mean) if frontend.encoded else ends[0], FRAMES_A_VECTOR * ends[1]
    else:
        require(frontend.encoded is None, "the network does not take the encoder's vectors")
    require(len(sizes) > 1 and min(size, *ends) > 0 and (sizes[0], sizes[-1]) == ends, "the network is another model's")


def check_label_counts(counts: Array) -> None:
    (labels,) = _numbers("label_counts", counts, "f8", None, low=0)
    require(labels % 2 == 0, "label_counts are not in pairs")


def check_transform(transform: Array, frontend: Frontend) -> None:
    _numbers("a transform", transform, "f4", frontend.dimension + 1, frontend.dimension)


def check_alignments(alignments: Sequence[Array], tree: Tree, settings: ModelSettings, pronunciations: int) -> None:
    """Each must be a walk through whole phones. A segment may be empty, where speech was too short to share out."""
    rows, lengths = np.concatenate(alignments), [len(each) for each in alignments]
    within("states", rows[:, STATE], 0, len(tree.unit_of_state) - 1)
    within("durations", rows[:, FRAMES], 0, settings.max_duration)
    within("jumps", rows[:, JUMP], 0, JUMPS - 1)
    within("pronunciations", rows[:, WORD], -1, pronunciations - 1)
    require((rows[:, UNIT] == tree.unit_of_state[rows[:, STATE]]).all(), "its states are another tree's")
    following = rows[:, UNIT] + rows[:, JUMP]
    ends = following >= tree.first_unit[tree.phone_of_unit[rows[:, UNIT]] + 1]
    walks = np.where(ends[:-1], np.isin(rows[1:, UNIT], tree.first_unit), rows[1:, UNIT] == following[:-1])
    finished = min(lengths) > 0 and ends[np.cumsum(lengths) - 1].all()
    require(finished and walks.all() and (rows[~ends, WORD] < 0).all(), "its phones are not whole")
