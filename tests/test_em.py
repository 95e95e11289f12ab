"""EM never goes downhill, and finds the model that made its data."""

from dataclasses import replace

import numpy as np
import pytest
from toy import joint_gaussian, random_model, sample_phones, sample_segment

from mlseg.graph.acceptor import from_words
from mlseg.graph.graph import GraphCompiler
from mlseg.model.mappings.linear import RIDGE
from mlseg.model.posterior import Observations, hidden_tables
from mlseg.model.tables import compile_tables
from mlseg.model.weights import UNIT_WEIGHTS
from mlseg.runtime import workers
from mlseg.runtime.pool import start_workers
from mlseg.search.searcher import Searcher, make_limits
from mlseg.training import update as m_step
from mlseg.training.expectation import forward_backward
from mlseg.training.mixtures import split
from mlseg.training.rates import best_rates, position_sums
from mlseg.training.statistics import Evidence, accumulate


def iterate(model, utterances, words, priors, beam=np.inf):
    """One step of forward-backward EM: the log-likelihood before it, and the model after."""
    own, graph = model.parameters, GraphCompiler(model).compile(from_words(words))
    tables, hidden = compile_tables(own, UNIT_WEIGHTS), hidden_tables(own)
    searcher, limits = (
        Searcher(tables, own.noise.shape[1]),
        make_limits(UNIT_WEIGHTS, 10 * beam, beam, every_duration=True),
    )
    sums, total = None, 0.0
    for seen in utterances:
        found = forward_backward(tables, hidden, seen, searcher.search(graph, seen.features, limits), graph, 1.0)
        sums = accumulate(hidden, Evidence(seen, *found[:3]), sums)
        total += found.log_likelihood
    return total, replace(model, parameters=m_step.update(own, sums, model.tree, model.settings, priors))


def test_sums_are_the_same_to_the_bit_however_the_components_are_shared_among_threads(monkeypatch):
    rng, own = np.random.default_rng(0), random_model(1).parameters
    components, lengths = rng.integers(1, len(own.state), 200), rng.integers(1, 5, 200)
    frames, hidden = lengths.sum(), hidden_tables(own)
    seen = Observations(
        *(rng.uniform(0.5, 2, (frames, size)).astype(np.float32) for size in (own.noise.shape[1], 2, 2))
    )
    segments = np.column_stack([components, lengths.cumsum() - lengths, lengths]).astype(np.int32)
    evidence = Evidence(seen, segments, rng.random(200), rng.random(own.transitions.shape))
    expected = accumulate(hidden, evidence)
    expected.add(accumulate(hidden, evidence))  # as a cluster's shards are summed
    monkeypatch.setattr(workers, "_BLOCK_ROWS", 2)
    with start_workers(3):
        found = accumulate(hidden, evidence, accumulate(hidden, evidence))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert found.ww[:, 0, 0].sum() == pytest.approx(2 * evidence.weights @ lengths)


def log_prior(model, priors):
    own, settings, varying = model.parameters, model.settings, model.settings.variability

    def wishart(covariance, parent):
        return (
            np.linalg.slogdet(covariance)[1] + np.trace(np.linalg.solve(covariance, parent), axis1=-2, axis2=-1)
        ).sum()

    def distance(vectors, covariance):
        return (vectors * np.linalg.solve(covariance, vectors[..., None])[..., 0]).sum()

    noise, parents = own.noise, priors["noise"]
    if settings.noise == "class":
        noise = noise[np.unique(own.classes, return_index=True)[1]]
    else:
        parents = parents[model.tree.unit_of_state[own.state]]
    penalty = (
        settings.noise_prior * wishart(noise, parents)
        + settings.trajectory_prior * wishart(own.covariances, priors["covariances"])
        + settings.offset_prior * distance(own.offsets, own.noise[:, None])
        + m_step.MEAN_PRIOR * distance(own.means[:, :varying] - priors["means"], own.covariances)
        + m_step.MEAN_PRIOR * ((own.means[:, varying:] - priors.get("fixed", 0)) ** 2).sum()
        + RIDGE * (own.mapping.arrays.get("matrix", np.zeros(1)) ** 2).sum()
    )
    possible = own.transitions > 0
    return (
        -penalty / 2
        + m_step.WEIGHT_PRIOR * np.log(own.weights).sum()
        + m_step.DURATION_PRIOR * (priors["durations"] * np.log(own.durations)).sum()
        + m_step.TRANSITION_PRIOR * (priors["transitions"][possible] * np.log(own.transitions[possible])).sum()
    )


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"components": 2, "skip": True},
        {"variability": 1, "offsets": "none"},
        {"variability": 0},
        {"variability": 0, "offsets": "none"},
        {"basis": "quadratic", "formants": False},
        {"basis": "exponential", "variability": 1},
        {"basis": "dynamical", "variability": 0, "max_duration": 6},
        {"noise": "class"},
        {"mapping": "identity", "formants": False, "offsets": "none", "variability": 0, "covariance": "diagonal"},
    ],
    ids=str,
)
def test_em_never_lowers_likelihood_plus_prior(kind):
    rng, kind = np.random.default_rng(0), {"noise_prior": 5.0, "trajectory_prior": 5.0, **kind}
    utterances = [Observations(*sample_phones(rng, random_model(1, **kind), [0, 2, 3, 3, 0])) for _ in range(8)]
    priors, objective = {}, []
    _, model = iterate(random_model(2, spread=0.3, **kind), utterances, [2, 3], priors)
    for _ in range(12):
        likelihood, improved = iterate(model, utterances, [2, 3], priors)
        objective.append(likelihood + log_prior(model, priors))
        model = improved
    assert np.diff(objective).min() > -1e-6 * abs(objective[0])
    assert objective[-1] > objective[0] + 10


@pytest.mark.parametrize(
    ("basis", "variability"), [("constant", 1), ("linear", 2), ("quadratic", 2), ("exponential", 1), ("dynamical", 1)]
)
def test_training_recovers_means_covariances_and_durations(basis, variability):
    """Sample from a model, train a blurred copy on the samples without their segmentation, and compare."""
    rng, kind = np.random.default_rng(3), {"basis": basis, "variability": variability, "max_duration": 8}
    truth = random_model(4, spread=2.5, noise_prior=1.0, trajectory_prior=1.0, offset_prior=0.01, **kind)
    true = replace(truth.parameters, transitions=np.tile([0.02, 0.98, 0], (6, 1)))
    truth = replace(truth, parameters=true)
    utterances = [Observations(*sample_phones(rng, truth, [2, 3] * 100)) for _ in range(15)]
    # Each trajectory moves less about its average. From much flatter decays, EM settles on other segment boundaries.
    kept = 0.85 if basis in ("exponential", "dynamical") else 0.5
    flatten = kept * np.eye(true.means.shape[1])
    flatten[0] += (1 - kept) * true.basis.gram[4, 0] / 5
    blurred = replace(
        true,
        means=flatten @ true.means,
        offsets=flatten @ true.offsets + 0.5 * rng.standard_normal(true.offsets.shape),
        covariances=np.broadcast_to(0.5 * np.eye(3), true.covariances.shape),
        noise=np.broadcast_to(3 * np.eye(5), true.noise.shape),
        durations=np.full(true.durations.shape, 1 / true.durations.shape[1]),
    )
    model = replace(truth, parameters=blurred)
    for _ in range(16):
        _, model = iterate(model, utterances, [2] * 100, None, beam=10.0)

    def error(found, expected):
        return np.linalg.norm(found - expected) / np.linalg.norm(expected)

    def acoustic_spread(own, state):
        loading = own.loading[state]
        return loading @ own.covariances[state] @ loading.T

    found, longest = model.parameters, true.durations.shape[1]
    for state in range(2, 6):
        assert error(*(joint_gaussian(own, state, longest)[0][: 5 * longest] for own in (found, true))) < 0.05
        assert error(found.noise[state], true.noise[state]) < 0.15
        for learnt, expected in zip(acoustic_spread(found, state), acoustic_spread(true, state), strict=True):
            assert error(learnt, expected) < 0.35
        assert np.abs(found.durations[state] - true.durations[state]).max() < 0.05


@pytest.mark.parametrize(("basis", "rates"), [("exponential", (0.55,)), ("dynamical", (0.5, 0.85, 1.1))])
def test_search_finds_the_rates(basis, rates):
    rng = np.random.default_rng(5)
    own = random_model(6, spread=2.5, basis=basis, rates=rates, variability=0, max_duration=10).parameters
    states, lengths = rng.integers(6, size=1500), rng.integers(1, 11, 1500)
    features = np.concatenate([sample_segment(rng, own, *pair)[0] for pair in zip(states, lengths, strict=True)])
    assert best_rates(basis, *position_sums(features, states, lengths, 6, 10)) == pytest.approx(rates, abs=0.03)


def test_a_split_stays_near_when_the_mapping_is_nearly_singular():
    model = random_model(7, variability=0, offsets="none", frames_per_component=10)
    model.parameters.mapping.arrays["matrix"][:, 2] *= 1e-6
    halves = split(replace(model.parameters, frames=np.full(6, 100.0)), model.tree, model.settings)
    apart = np.abs(halves.means[::2] - halves.means[1::2]).max((1, 2))
    assert len(apart) == 6 and apart.min() > 0.01 and apart.max() < 5
