"""The tree's prior on a state's covariance, and the last step's division of that covariance."""

import numpy as np
import pytest
from toy import covariances, joint_gaussian, random_model, sample_segment

from mlseg.model.posterior import Observations, hidden_tables
from mlseg.model.tree import IF_NO, IF_YES, Tree
from mlseg.training.frame_fit import frame_scatter, with_frame_covariances
from mlseg.training.priors import tree_average
from mlseg.training.statistics import Evidence, accumulate


def random_tree(rng, units):
    nodes, unit_of_state = [], []

    def grow(unit, depth):
        if not depth or rng.random() < 0.3:
            unit_of_state.append(unit)
            return -len(unit_of_state)
        nodes.append([0, 0, grow(unit, depth - 1), grow(unit, depth - 1)])
        return len(nodes) - 1

    roots = np.array([grow(unit, 4) for unit in range(units)])
    return Tree(np.arange(units + 1), roots, np.reshape(nodes, (-1, 4)), np.zeros((1, 4)), np.array(unit_of_state))


def states_under(tree, link):
    return [~link] if link < 0 else [s for side in (IF_YES, IF_NO) for s in states_under(tree, tree.nodes[link, side])]


@pytest.mark.parametrize("seed", range(5))
def test_a_states_prior_averages_in_each_branch_not_taken(seed):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng, 4)
    state = np.arange(len(tree.unit_of_state)).repeat(rng.integers(1, 3, len(tree.unit_of_state)))
    counts = rng.uniform(0, 20, (len(state), 1))
    sums, of_unit = counts * rng.normal(size=(len(state), 3)), rng.normal(size=(4, 3))
    found = tree_average(sums, counts, tree, state, 7.0, of_unit)
    for own, unit in enumerate(tree.unit_of_state):
        link, expected = tree.roots[unit], of_unit[unit]
        while link >= 0:
            link, other = sorted(tree.nodes[link, [IF_YES, IF_NO]], key=lambda to: own not in states_under(tree, to))
            rows = np.isin(state, states_under(tree, other))
            expected = (sums[rows].sum(0) + 7 * expected) / (counts[rows].sum() + 7)
        np.testing.assert_allclose(found[own], expected)


@pytest.mark.parametrize("kind", [{}, {"basis": "quadratic", "variability": 3}, {"variability": 1}], ids=str)
def test_frame_scatter_is_that_about_the_mean_trajectory(kind):
    rng, own = np.random.default_rng(0), random_model(1, **kind).parameters
    components, lengths = rng.integers(6, size=60), rng.integers(1, 5, 60)
    pieces = [sample_segment(rng, own, *pair)[0] for pair in zip(components, lengths, strict=True)]
    expected = np.zeros(own.noise.shape)
    for component, piece in zip(components, pieces, strict=True):
        errors = piece - joint_gaussian(own, component, len(piece))[0][: piece.size].reshape(piece.shape)
        expected[component] += errors.T @ errors
    seen = Observations(np.concatenate(pieces, dtype=np.float32), *np.ones((2, lengths.sum(), 2), np.float32))
    segments = np.column_stack([components, lengths.cumsum() - lengths, lengths]).astype(np.int32)
    sums = accumulate(hidden_tables(own), Evidence(seen, segments, np.ones(60), np.zeros(own.transitions.shape)))
    np.testing.assert_allclose(frame_scatter(own, sums), expected, atol=1e-2)


@pytest.mark.parametrize(("scale", "is_narrowed"), [(100.0, False), (0.1, True)])
def test_a_typical_segments_frames_get_the_covariance_that_is_wanted(scale, is_narrowed):
    own = random_model(2).parameters
    wanted = covariances(np.random.default_rng(3), (6,), 5, scale)
    fitted = with_frame_covariances(own, wanted)
    assert np.allclose(fitted.covariances, own.covariances) != is_narrowed
    assert np.linalg.eigvalsh(fitted.noise - 0.0999 * wanted).min() > 0 < np.linalg.eigvalsh(fitted.covariances).min()
    for component in range(6):
        joint = joint_gaussian(fitted, component, 4)[1][:20, :20].reshape(4, 5, 4, 5)
        np.testing.assert_allclose(np.einsum("titj->ij", joint) / 4, wanted[component], atol=1e-8)
