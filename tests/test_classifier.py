"""The classifier's two-step softmax against its definition."""

import numpy as np
import pytest
from scipy.special import log_softmax

from mlseg.formats.bundle import nest
from mlseg.model.classifier import Classifier, from_format_1
from mlseg.model.frontend import windows
from mlseg.nn.convolution import ConvolutionalNetwork
from mlseg.nn.network import Network
from mlseg.training.state_loss import state_loss

FIRST, OFFSETS = np.array([0, 1, 5, 7]), np.array([-2, 0, 1])


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def classifier():
    network = Network.random([6, 8, 3 + 4])
    network.weights[-1] *= 10
    return Classifier(network, OFFSETS, FIRST, normal(7, 4 + 1), normal(7))


def log_posteriors(outputs, contexts):
    units, scores = log_softmax(outputs[:, :3], 1), outputs[:, 3:] @ contexts[:, :-1].T + contexts[:, -1]
    return np.hstack([units[:, [u]] + log_softmax(own, 1) for u, own in enumerate(np.split(scores, FIRST[1:-1], 1))])


def relative(scores):
    return (scores - scores.max(1, keepdims=True)).T


def test_frame_scores_are_posteriors_over_priors():
    own, features = classifier(), normal(12, 2)
    exact = log_posteriors(own.network.forward(windows(features, 3, 15, OFFSETS)), own.contexts)
    np.testing.assert_allclose(own.frame_scores(features, 2, 3, 12), 2 * relative(exact - own.log_priors), atol=1e-4)


@pytest.mark.parametrize(("begin", "count"), [(0, 13), (3, 4), (8, 9)])
def test_convolutions_score_any_frames_as_they_do_the_whole_utterance_with_its_edges_repeated(begin, count):
    network, features = ConvolutionalNetwork((4, 8, 2 * 7), [1, 2]).randomised(0), normal(13, 2)
    own = classifier()._replace(network=network, offsets=np.array([-1, 2]))
    padded = np.pad(features, ((20, 21), (0, 0)), "edge")
    outputs = network.forward(np.hstack([padded[1:-3:2], padded[4::2]])).reshape(-1, 7)[12 + begin :][:count]
    exact = relative(log_posteriors(outputs, own.contexts) - own.log_priors)
    np.testing.assert_allclose(own.frame_scores(features, 1, begin, count), exact, atol=1e-4)


def test_the_loss_has_the_gradients_of_the_cross_entropy():
    own, outputs, states = classifier(), normal(9, 7), np.array([4, 0, 1, 6, 2, 2, 5, 3, 4])
    slopes = np.ones_like(own.contexts)
    value, errors = state_loss(own, states, slopes)(outputs.copy())

    def total(more_outputs=0.0, more_contexts=0.0):
        scores = log_posteriors(outputs.astype(float) + more_outputs, own.contexts.astype(float) + more_contexts)
        return -scores[np.arange(9), states].sum()

    assert value == pytest.approx(total() / 9, rel=1e-5)
    for name, gradient in (("more_outputs", 9 * errors), ("more_contexts", slopes)):
        steps = 1e-6 * np.eye(gradient.size).reshape(-1, *gradient.shape)
        np.testing.assert_allclose(gradient.ravel(), [(total(**{name: s}) - total()) / 1e-6 for s in steps], atol=1e-3)


def test_a_format_1_network_gives_the_scores_that_it_gave():
    flat, features, priors = Network([6, 8, 5, 7]), normal(12, 2), normal(7)
    flat.parameters[:] = normal(flat.parameters.size)
    stored = {"offsets": OFFSETS, "log_priors": priors, **nest("network", flat.to_arrays())}
    expected = relative(flat.forward(windows(features, 0, 12, OFFSETS)) - priors)
    scores = Classifier.from_arrays(from_format_1(stored)).frame_scores(features, 1, 0, 12)
    np.testing.assert_allclose(scores, expected, atol=1e-4)
