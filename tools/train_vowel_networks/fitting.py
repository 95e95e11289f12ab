"""Training the two networks that measure a marked segment."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from examples import Example

from mlseg.formants.evidence import Evidence, Frames
from mlseg.formants.grid import BINS, bell, to_bins
from mlseg.formants.hypotheses import best_tracks, describe_in_context, posteriors, probabilities
from mlseg.formants.inverse import load_map, whitening
from mlseg.formants.refinement import OUTPUTS, describe_closely, in_steps, wanted_histograms
from mlseg.formants.spectra import BANDS
from mlseg.nn.losses import softmax
from mlseg.nn.network import Network
from mlseg.nn.optimisers import warm_cosine
from mlseg.nn.trainer import NetworkTrainer
from mlseg.runtime.jit import Array

_BATCH, _TOKENS_AT_ONCE = 512, 300


def _step(values: Array) -> Array:
    return 1 / (1 + np.exp(-values))


def _hints(examples: Sequence[Example], rng: np.random.Generator) -> Array:
    """What a label and a speaker's other tokens might tell: roughly, wrongly or not at all."""
    count, sizes = len(examples), np.array([example.size for example in examples])
    places = np.array(
        [[own[own > 0].mean() if (own > 0).any() else 0 for own in each.formants.T[:2]] for each in examples]
    )
    places *= rng.lognormal(0, 0.2, (count, 2)) / sizes[:, None] * (places > 0).all(axis=1, keepdims=True)
    places = np.where((rng.random((count, 1)) < 0.12) | (places == 0), rng.permutation(places), places)
    sizes *= rng.lognormal(0, np.where(rng.random(count) < 0.04, 0.15, 0.025))
    return np.column_stack([places * (rng.random((count, 1)) < 0.5), sizes * (rng.random(count) < 0.75)])


def _badly_recorded(evidence: Evidence, rng: np.random.Generator) -> Evidence:
    """As old tape and microphones leave it: tilted, heavy in the bass, or with overtones of its strongest peak."""
    octaves, logs = np.log2(np.maximum(BANDS, 60) / 1000), evidence.spectra.astype(np.float32)
    if rng.random() < 0.12:
        overtones = [
            logs[:, np.searchsorted(BANDS, BANDS / order)] * 1.5 - rng.uniform(1, 3) * order for order in (2, 3)
        ]
        logs = np.logaddexp(logs, np.logaddexp(*overtones))
    gain = rng.normal(-1, 2) * octaves - rng.uniform(0, 25) * (rng.random() < 0.4) * _step(
        4 * (octaves - rng.uniform(0, 2))
    )
    gain += rng.uniform(0, 16) * (rng.random() < 0.5) * _step(5 * (rng.uniform(-2, -1) - octaves))
    logs += gain / 4.343
    return evidence._replace(spectra=logs - logs.max())


def _blocks(
    examples: Sequence[Example], spoilt_share: float, rng: np.random.Generator
) -> Iterator[tuple[Frames, Array, Array]]:
    """Frames, their formants, and each segment's hints."""
    for start in range(0, len(examples), _TOKENS_AT_ONCE):
        own = examples[start : start + _TOKENS_AT_ONCE]
        heard = [_badly_recorded(each.evidence, rng) if rng.random() < spoilt_share else each.evidence for each in own]
        yield Frames(heard), np.concatenate([each.formants for each in own]), _hints(own, rng)


def _train(
    network: Network,
    inputs: Array,
    wanted: Callable[[Array], Array],
    epochs: int,
    rate: float,
    rng: np.random.Generator,
) -> None:
    """`wanted` gives these rows' target histograms. One that is all zeros is not known, and teaches nothing."""
    steps = len(inputs) // _BATCH
    trainer = NetworkTrainer(network, warm_cosine(rate, epochs * steps), weight_decay=0.05)
    for _ in range(epochs):
        for rows in rng.permutation(len(inputs))[: steps * _BATCH].reshape(steps, _BATCH):

            def loss(outputs: Array, targets: Array = wanted(rows)) -> tuple[float, Array]:  # noqa: B008
                errors = softmax(outputs.reshape(targets.shape)) * targets.sum(axis=-1, keepdims=True) - targets
                return 0.0, errors.reshape(outputs.shape) / _BATCH

            trainer.step(inputs[rows].astype(np.float32), loss)


def fit_inverse_map(examples: Sequence[Example], epochs: int, rng: np.random.Generator) -> Network:
    """It starts as the tracker's network, which has the first of its inputs. Each example is used in two forms."""
    parts = [
        (describe_in_context(frames, hints)[known].astype(np.float16), hertz[known])
        for frames, hertz, hints in _blocks([*examples, *examples], 0.35, rng)
        for known in [(hertz > 0).any(axis=1)]
    ]
    inputs, hertz = map(np.concatenate, zip(*parts, strict=True))
    del parts
    whiten, offset = whitening(inputs)
    for start in range(0, len(inputs), 4096):
        inputs[start : start + 4096] = inputs[start : start + 4096].astype(np.float32) @ whiten + offset
    tracker = Network.from_arrays(vars(load_map("network")))
    network = Network([len(whiten), *tracker.sizes[1:]])
    for layer, earlier in zip(network.layers, tracker.layers, strict=True):
        layer[: len(earlier) - 1], layer[-1] = earlier[:-1], earlier[-1]
    network.weights[0][:] = np.linalg.solve(whiten, network.weights[0])
    network.biases[0] -= offset @ network.weights[0]
    bins, is_known = to_bins(hertz.clip(1)).clip(0, BINS - 1), hertz > 0
    _train(network, inputs, lambda rows: bell(bins[rows], 0.6) * is_known[rows, :, None], epochs, 1.5e-3, rng)
    network.biases[0] += offset @ network.weights[0]
    network.weights[0][:] = whiten @ network.weights[0]
    return network


def fit_refiner(examples: Sequence[Example], inverse: Network, epochs: int, rng: np.random.Generator) -> Network:
    """The inverse map does too well on examples that it has learnt from, so some of its hypotheses are moved."""
    parts = []
    for frames, hertz, hints in _blocks(examples, 0.1, rng):
        scores = np.log(probabilities(frames, hints, inverse))
        moves = rng.normal(0, (0.03, 0.02, 0.015, 0.01), (len(hints), 4)) * (rng.random((len(hints), 1)) < 0.3)
        guess = best_tracks(posteriors(frames, scores))[0] * np.exp(moves, dtype=np.float32).repeat(frames.counts, 0)
        known = (hertz[:, :3] != 0).T
        parts.append(
            (describe_closely(frames, scores, guess)[known].astype(np.float16), in_steps(hertz, guess).T[known])
        )
    inputs, steps = map(np.concatenate, zip(*parts, strict=True))
    del parts
    network = Network.random([inputs.shape[1], 192, 128, OUTPUTS], int(rng.integers(1 << 30)))
    _train(network, inputs, lambda rows: wanted_histograms(steps[rows]), epochs, 3e-3, rng)
    return network
