"""Segment scores and trajectory posteriors against the dense Gaussian."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import gammaln
from scipy.stats import multivariate_t
from toy import dense_score, observed_gaussian, random_model

from mlseg.model.posterior import Observations, anchor_scores, hidden_tables, hidden_trajectory
from mlseg.model.scorer import score_segments
from mlseg.model.tables import compile_tables
from mlseg.model.weights import UNIT_WEIGHTS, Weights

KINDS = [
    {},
    {"variability": 1},
    {"variability": 0},
    {"basis": "quadratic", "variability": 3, "max_duration": 15},
    {"basis": "exponential", "variability": 1, "max_duration": 15, "rates": (0.3,)},
    {"basis": "exponential", "variability": 0, "max_duration": 1},
    {"basis": "dynamical", "variability": 1, "max_duration": 15},
    {"basis": "dynamical", "variability": 0, "max_duration": 15, "rates": (0.95, 0.3, 2.0)},
    {"basis": "dynamical", "variability": 1, "max_duration": 15, "rates": (0.3, 0.3, 0.2)},
    {"basis": "constant", "variability": 1, "max_duration": 1},
    {"mapping": "identity", "formants": False, "offsets": "none"},
    {"dimension": 19, "free_dimensions": 4},
    {"dimension": 16},
]


def problem(kind):
    model, rng = random_model(1, components=2, **kind), np.random.default_rng(2)
    shapes = (40, model.frontend.dimension), (40, model.frontend.anchored)
    arrays = (2 * rng.standard_normal(shapes[0]), rng.standard_normal(shapes[1]), rng.uniform(0.01, 30, shapes[1]))
    seen = Observations(*(array.astype(np.float32) for array in arrays))
    lengths = range(1, model.settings.max_duration + 1)
    rows = [(rng.integers(len(model.parameters.state)), rng.integers(20), d) for d in lengths for _ in range(3)]
    return model.parameters, seen, np.array(rows, np.int32)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_scores_equal_the_dense_gaussian(kind):
    parameters, seen, segments = problem(kind)
    acoustic = score_segments(compile_tables(parameters, UNIT_WEIGHTS), seen.features, segments)
    joint = acoustic + anchor_scores(hidden_tables(parameters), seen, segments)
    for (component, start, length), alone, both in zip(segments, acoustic, joint, strict=True):
        part = [array[start : start + length] for array in seen]
        assert alone == pytest.approx(dense_score(parameters, component, part[0]), rel=2e-5)
        assert both == pytest.approx(dense_score(parameters, component, *part), rel=2e-5)


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("tracker", [True, False])
def test_posterior_equals_the_conditioned_gaussian(kind, tracker):
    parameters, seen, segments = problem(kind)
    if not tracker:
        seen = Observations(seen.features, *np.zeros((2, 40, 0), np.float32))
    means, variances = hidden_trajectory(hidden_tables(parameters), seen, segments)
    expected_means, expected_variances = [], []
    for component, start, length in segments:
        features, anchors, precisions = (array[start : start + length] for array in seen)
        mean, covariance, observed, spread = observed_gaussian(parameters, component, features, precisions)
        cross = covariance[features.size :, observed]
        gain = np.linalg.solve(spread, cross.T).T
        expected_means += list(mean[features.size :] + gain @ (np.append(features, anchors) - mean[observed]))
        expected_variances += list(np.diag(covariance)[features.size :] - (gain * cross).sum(1))
    np.testing.assert_allclose(means.ravel(), expected_means, atol=1e-5)
    np.testing.assert_allclose(variances.ravel(), expected_variances, atol=1e-6)


def test_the_trajectory_weight_scales_the_whole_score():
    parameters, seen, segments = problem({})
    scores = [
        score_segments(compile_tables(parameters, Weights(trajectory=w)), seen.features, segments) for w in (1, 0.3)
    ]
    np.testing.assert_allclose(0.3 * scores[0], scores[1], rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_heavy_tails_equal_students_t(kind):
    parameters, seen, segments = problem(kind)
    scores = score_segments(
        compile_tables(parameters, Weights(variability_weight=1, tails=0.1)), seen.features, segments
    )
    for (component, start, length), score in zip(segments, scores, strict=True):
        features, freedom = seen.features[start : start + length], 10.0 * length
        mean, _, observed, covariance = observed_gaussian(parameters, component, features, np.zeros((length, 0)))
        exact = multivariate_t.logpdf(features.ravel(), mean[observed], covariance, freedom)
        half = features.size / 2
        omitted = gammaln(freedom / 2 + half) - gammaln(freedom / 2) - half * np.log(freedom / 2)
        assert score == pytest.approx(np.log(parameters.weights[component]) + exact - omitted, rel=5e-5)


@pytest.mark.parametrize("longest", [1, 4])
def test_search_moves_variance_from_the_segment_to_its_frames(longest):
    parameters, seen, segments = problem({"free_dimensions": 4, "max_duration": longest})
    variances, directions = np.linalg.eigh(parameters.covariances)
    variances *= np.outer([0.2, 1], [0, 0, 0, 1, 1, 1])
    kept, shapes = directions * variances[:, :, None] @ directions.mT, parameters.basis.values[-1]
    moved = np.einsum("k,ckij->cij", (shapes**2).mean(1), parameters.covariances - kept)
    noise = parameters.noise + parameters.loading @ moved @ parameters.loading.mT
    scores = score_segments(
        compile_tables(parameters, Weights(variability_weight=0.2, tails=0)), seen.features, segments
    )
    moderated = replace(parameters, covariances=kept, noise=noise)
    expected = [dense_score(moderated, c, seen.features[start : start + length]) for c, start, length in segments]
    np.testing.assert_allclose(scores, expected, rtol=2e-5)


@pytest.mark.parametrize("kind", [{}, {"basis": "constant", "variability": 1, "max_duration": 1}], ids=str)
@pytest.mark.parametrize("share", [0.5, 0.9999])
def test_scores_do_not_jump_with_the_variability_weight(kind, share):
    parameters, seen, segments = problem(kind)
    below, above = (
        score_segments(compile_tables(parameters, Weights(variability_weight=own)), seen.features, segments)
        for own in (share, min(1, share + 1e-4))
    )
    np.testing.assert_allclose(below, above, rtol=5e-3)
