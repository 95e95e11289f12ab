"""Small random models, samples from them, and their densities written out in full."""

from dataclasses import replace

import numpy as np
from scipy.stats import multivariate_normal

from mlseg.features.cmvn import CmvnPrior
from mlseg.language.lexicon import Lexicon
from mlseg.model.frontend import Frontend
from mlseg.model.model import Model
from mlseg.model.settings import ModelSettings
from mlseg.model.tree import monophone_tree
from mlseg.training.start import flat_parameters
from mlseg.training.update import allowed_jumps

WORDS = [("AB", ("a", "b"), 1.0), ("B", ("b",), 1.0), ("B", ("a",), 0.5), ("BAA", ("b", "a", "a"), 1.0)]


def covariances(rng, shape, size, scale):
    roots = rng.standard_normal((*shape, size, size + 2))
    return scale * (roots @ roots.mT / (size + 2) + 0.2 * np.eye(size))


def distributions(rng, allowed):
    values = rng.uniform(0.3, 1, allowed.shape) * allowed
    return values / values.sum(1, keepdims=True)


def random_model(seed, dimension=5, anchored=2, components=1, spread=1.0, words=WORDS, **choices):
    rng = np.random.default_rng(seed)
    settings = ModelSettings(**{"states": 2, "silence_states": 1, "max_duration": 4, "free_dimensions": 1} | choices)
    lexicon = Lexicon.from_entries(words)
    tree = monophone_tree(len(lexicon.phones), settings.states, settings.silence_states)
    anchored *= settings.formants
    frontend = Frontend(
        np.zeros((1, dimension)), np.zeros((1, anchored)), CmvnPrior(*np.ones((2, 1))), CmvnPrior(*np.ones((2, 3)))
    )
    flat = flat_parameters(settings, frontend, tree, np.arange(len(lexicon.phones)))
    state = flat.state.repeat(components)
    count, (varying, size) = len(state), flat.covariances.shape[1:3]
    arrays = {k: rng.standard_normal(v.shape) if v.dtype.kind == "f" else v for k, v in flat.mapping.arrays.items()}
    parameters = replace(
        flat,
        state=state,
        frames=np.ones(count),
        segments=np.ones(count),
        weights=distributions(rng, np.ones((len(flat.state), components))).ravel(),
        means=spread * rng.standard_normal(flat.means[state].shape),
        covariances=covariances(rng, (count, varying), size, 0.3),
        offsets=spread * rng.standard_normal(flat.offsets[state].shape) * (settings.offsets != "none"),
        noise=covariances(rng, (count,), dimension, 1.0),
        durations=distributions(rng, np.ones(flat.durations.shape)),
        transitions=distributions(rng, allowed_jumps(tree, settings.skip)),
        mapping=type(flat.mapping)(arrays),
    )
    counts = rng.integers(0, 5, 2 * len(lexicon.pronunciations)).astype(float)
    return Model(settings, None, frontend, lexicon.to_text(), counts, tree, parameters)


def joint_gaussian(parameters, component, length):
    """The mean and covariance of [y_0 .. y_{d-1}, x_0 .. x_{d-1}], straight from the definition of a linear model."""
    shapes = parameters.basis.values[length - 1, :, :length]
    own = parameters.classes[[component]]
    hidden = shapes.T @ parameters.means[component]
    acoustic = parameters.mapping.value(hidden[None], own)[0] + shapes.T @ parameters.offsets[component]
    loading = np.kron(np.eye(length), parameters.mapping.jacobian(hidden[:1], own)[0])
    spread = np.zeros((hidden.size, hidden.size))
    for shape, covariance in zip(shapes, parameters.covariances[component], strict=False):
        spread += np.kron(np.outer(shape, shape), covariance)
    noise = np.kron(np.eye(length), parameters.noise[component])
    covariance = np.block([[loading @ spread @ loading.T + noise, loading @ spread], [spread @ loading.T, spread]])
    return np.concatenate([acoustic.ravel(), hidden.ravel()]), covariance


def observed_gaussian(parameters, component, features, precisions):
    """Which of those are observed, with the tracker's noise added to the covariance of the observed."""
    length, size = len(features), parameters.means.shape[2]
    mean, covariance = joint_gaussian(parameters, component, length)
    anchors = features.size + (np.arange(length)[:, None] * size + np.arange(precisions.shape[1])).ravel()
    seen = np.concatenate([np.arange(features.size), anchors])
    noise = np.diag(np.concatenate([np.zeros(features.size), 1 / precisions.ravel()]))
    return mean, covariance, seen, covariance[np.ix_(seen, seen)] + noise


def dense_score(parameters, component, features, anchors=None, precisions=None):
    if anchors is None:
        anchors = precisions = np.zeros((len(features), 0))
    mean, _, seen, covariance = observed_gaussian(parameters, component, features, precisions)
    values = np.concatenate([features.ravel(), anchors.ravel()])
    return np.log(parameters.weights[component]) + multivariate_normal.logpdf(values, mean[seen], covariance)


def sample_segment(rng, parameters, component, length):
    """Acoustic vectors and the hidden trajectory."""
    shapes = parameters.basis.values[length - 1, :, :length]
    terms = parameters.means[component].copy()
    for k, root in enumerate(np.linalg.cholesky(parameters.covariances[component])):
        terms[k] += root @ rng.standard_normal(len(root))
    hidden = shapes.T @ terms
    root = np.linalg.cholesky(parameters.noise[component])
    mean = parameters.mapping.value(hidden[None], parameters.classes[[component]])[0]
    return mean + shapes.T @ parameters.offsets[component] + rng.standard_normal((length, len(root))) @ root.T, hidden


def sample_phones(rng, model, phones):
    """Acoustic vectors, anchors and their precisions for a sequence of phones, as float32."""
    own, pieces = model.parameters, []
    for phone in phones:
        state = model.tree.first_unit[phone]
        while state < model.tree.first_unit[phone + 1]:
            choices = np.flatnonzero(own.state == state)
            length = 1 + rng.choice(own.durations.shape[1], p=own.durations[state])
            pieces.append(sample_segment(rng, own, rng.choice(choices, p=own.weights[choices]), length))
            state += rng.choice(3, p=own.transitions[state])
    features, hidden = (np.concatenate(part) for part in zip(*pieces, strict=True))
    precisions = rng.uniform(2, 20, (len(hidden), model.frontend.anchored))
    anchors = hidden[:, : precisions.shape[1]] + rng.standard_normal(precisions.shape) / np.sqrt(precisions)
    return tuple(array.astype(np.float32) for array in (features, anchors, precisions))
