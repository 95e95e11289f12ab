import copy

import numpy as np
import pytest
from scipy.special import log_softmax

from mlseg.nn.losses import cross_entropy
from mlseg.nn.network import Network
from mlseg.nn.optimisers import warm_cosine
from mlseg.nn.trainer import NetworkTrainer


def batch(rows=12, size=5):
    return np.random.default_rng(0).standard_normal((rows, size)).astype(np.float32)


def squared_error(targets, weights=1.0):
    def loss(outputs):
        error = (outputs - targets) * weights / len(targets)
        return 0.5 * float(np.vdot(error, outputs - targets)), error

    return loss


def exact_forward(network, parameters, inputs):
    start = 0
    for number, weights in enumerate(network.weights):
        rows, columns = weights.shape
        layer = parameters[start : (start := start + (rows + 1) * columns)].reshape(rows + 1, columns)
        inputs = (np.maximum(inputs, 0) if number else inputs) @ layer[:-1] + layer[-1]
    return inputs


@pytest.mark.parametrize("loss", [cross_entropy(np.arange(12) % 3), squared_error(batch(size=3), np.array([1, 2, 0]))])
def test_gradient_equals_finite_differences(loss):
    network, inputs = Network.random([5, 7, 6, 3]), batch()
    network.parameters += 0.01
    _, gradient = NetworkTrainer(network).gradient(inputs, loss)

    def value(change):
        return loss(exact_forward(network, network.parameters + change, inputs))[0]

    numeric = [(value(step) - value(-step)) / 2e-6 for step in 1e-6 * np.eye(len(gradient))]
    np.testing.assert_allclose(gradient, numeric, atol=1e-5)


def test_gradient_with_dropout_belongs_to_the_thinned_network():
    network, inputs, loss = Network.random([5, 40, 3]), batch(), squared_error(batch(size=3))
    value, gradient = NetworkTrainer(network, dropout=0.5).gradient(inputs, loss)
    assert value != NetworkTrainer(network).gradient(inputs, loss)[0]
    network.parameters += 1e-3 * gradient
    change = NetworkTrainer(network, dropout=0.5).gradient(inputs, loss)[0] - value
    assert change == pytest.approx(1e-3 * gradient @ gradient, rel=0.02)


@pytest.mark.parametrize("sizes", [[5, 3], [5, 9, 8, 3]])
def test_jacobian_equals_finite_differences(sizes):
    network, inputs = Network.random(sizes), batch()
    value = exact_forward(network, network.parameters, inputs.astype(float))
    numeric = [(exact_forward(network, network.parameters, inputs + step) - value) / 1e-7 for step in 1e-7 * np.eye(5)]
    np.testing.assert_allclose(network.jacobian(inputs), np.stack(numeric, axis=2), atol=1e-5)


def test_steps_equal_adam_with_decoupled_decay():
    network, inputs, loss = Network.random([5, 7, 3]), batch(), squared_error(batch(size=3))
    twin, trainer = copy.deepcopy(network), NetworkTrainer(network, 0.01, weight_decay=0.5)
    mean = square = 0
    for step in range(1, 6):
        gradient = NetworkTrainer(twin).gradient(inputs, loss)[1]
        mean, square = 0.9 * mean + 0.1 * gradient, 0.995 * square + 0.005 * gradient**2
        direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.995**step)) + 1e-8)
        twin.parameters -= 0.01 * (direction + 0.5 * twin.parameters)
        trainer.step(inputs, loss)
    np.testing.assert_allclose(network.parameters, twin.parameters, atol=1e-4)


def test_learns_exclusive_or_repeatably_and_survives_storage():
    inputs = batch(400, 2)
    labels = (inputs.prod(axis=1) > 0).astype(int)
    networks = [Network.random([2, 32, 2], seed=1) for _ in range(2)]
    for network in networks:
        trainer = NetworkTrainer(network, warm_cosine(0.05, 200), dropout=0.1, seed=2)
        for _ in range(200):
            trainer.step(inputs, cross_entropy(labels))
    np.testing.assert_array_equal(networks[0].parameters, networks[1].parameters)
    scores = log_softmax(Network.from_arrays(networks[0].to_arrays()).forward(inputs), axis=1)
    assert (scores.argmax(axis=1) == labels).mean() > 0.95
