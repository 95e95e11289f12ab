"""The convolutional network against its definition."""

import numpy as np
import pytest

from mlseg.model.classifier import Classifier
from mlseg.nn.convolution import ConvolutionalNetwork, ConvolutionTrainer
from mlseg.nn.losses import cross_entropy

SPACINGS = (1, 3)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def exact_forward(network, parameters, inputs):
    ends = np.cumsum([layer.size for layer in network.layers])
    first, *blocks, last = (
        p.reshape(own.shape) for p, own in zip(np.split(parameters, ends[:-1]), network.layers, strict=True)
    )

    def normalised(values):
        return values / np.sqrt((values**2).mean(1, keepdims=True) + 1e-6)

    values = inputs @ first[:-1] + first[-1]
    for layer, spacing in zip(blocks, SPACINGS, strict=True):
        padded = np.pad(normalised(values), ((spacing, spacing), (0, 0)))
        windows = np.array([padded[t : t + 2 * spacing + 1 : spacing].ravel() for t in range(len(values))])
        values = values + np.maximum(windows @ layer[:-1] + layer[-1], 0)
    return normalised(values) @ last[:-1] + last[-1]


@pytest.mark.parametrize("frames", [2, 11])
def test_outputs_and_gradient_follow_the_definition(frames):
    network, inputs = ConvolutionalNetwork([5, 6, 3], SPACINGS).randomised(), normal(frames, 5)
    network.parameters += 0.1 * normal(network.parameters.size)
    loss = cross_entropy(np.arange(frames) % 3)
    inner = exact_forward(network, network.parameters, inputs)[network.reach : -network.reach]
    np.testing.assert_allclose(network.forward(inputs), inner, atol=1e-5)
    _, gradient = ConvolutionTrainer(network).gradient(inputs, loss)

    def value(change):
        return loss(exact_forward(network, network.parameters + change, inputs))[0]

    numeric = [(value(step) - value(-step)) / 2e-6 for step in 1e-6 * np.eye(len(gradient))]
    np.testing.assert_allclose(gradient, numeric, atol=1e-5)


def test_the_gradient_with_dropout_belongs_to_the_thinned_network():
    network, inputs = ConvolutionalNetwork([5, 30, 3], SPACINGS).randomised(), normal(12, 5)
    loss = cross_entropy(np.arange(12) % 3)
    value, gradient = ConvolutionTrainer(network, dropout=0.5).gradient(inputs, loss)
    assert value != ConvolutionTrainer(network).gradient(inputs, loss)[0]
    network.parameters += 1e-3 * gradient
    change = ConvolutionTrainer(network, dropout=0.5).gradient(inputs, loss)[0] - value
    assert change == pytest.approx(1e-3 * gradient @ gradient, rel=0.02)


def test_a_frames_scores_do_not_depend_on_how_the_utterance_is_divided():
    network, vectors = ConvolutionalNetwork([5, 6, 2 * (2 + 3)], SPACINGS).randomised(), normal(30, 5)
    made = Classifier(network, np.zeros(0, int), np.array([0, 1, 4]), normal(4, 3 + 1), normal(4))
    classifier = Classifier.from_arrays(made.to_arrays())

    def scores(begin, count):
        return classifier.vector_scores(lambda a, b: vectors.take(range(a, b), 0, mode="clip"), 1, begin, count)

    parts = [scores(begin, count) for begin, count in ((0, 7), (7, 1), (8, 31), (39, 21))]
    np.testing.assert_allclose(np.hstack(parts), scores(0, 60), atol=1e-5)
    assert not np.allclose(parts[2][:, ::2][:, :15], parts[2][:, 1::2], atol=1e-3)
