"""Trains the voice activity detector's network, and writes mlseg/features/weights/speech.npz. See docs/speech.md.

Example: python tools/train_speech_detector work/an4 work/libri5

The arguments are the work folders of recipes that were run with --baselines. It needs espeak-ng.
"""

import argparse
from pathlib import Path

import banks
import numpy as np
import sounds
from scenes import Banks, scene
from threadpoolctl import threadpool_limits

from mlseg.features.speech_network import DILATIONS, INPUTS, STEP, WEIGHTS, WIDTH, SpeechNetwork
from mlseg.nn.optimisers import Adam, warm_cosine

BATCH_FRAMES = 9600
LENGTHS = (16, 24, 32, 40, 60, 100, 140, 200, 400, 400, *[800] * 14)  # frames; a batch has scenes of one length
POOL = 200  # batches' worth of scenes to draw from


def make_banks(an4, libri5, rng):
    short, read = banks.recorded(an4, 1000, rng), banks.recorded(libri5, 3000, rng)
    return Banks(
        [short] * 4 + [read] * 5 + [banks.synthetic(400, rng)],
        banks.generated(sounds.NOISES, 2200, rng),
        banks.generated([sounds.instrument], 1200, rng),
        banks.generated([sounds.knocks], 150, rng),
        banks.generated([sounds.steady], 60, rng),
    )


def gradient(network, inputs, labels):
    """The mean cross entropy and its slopes. Both arrays are (steps, scenes, values)."""
    scenes, inputs = inputs.shape[1], inputs.reshape(-1, inputs.shape[2])
    layers, slopes = network.activations(inputs, scenes), SpeechNetwork(*map(np.empty_like, network))
    odds, labels = network.outputs(layers[-1]).clip(-20, 20), labels.reshape(len(inputs), -1)
    loss = float((np.log1p(np.exp(odds)) - odds * labels).mean())
    error = (1 / (1 + np.exp(-odds)) - labels) / odds.size
    slopes.last[:-1], slopes.last[-1] = layers[-1].T @ error, error.sum(0)
    error = error @ network.last[:-1].T
    for number in reversed(range(len(DILATIONS))):
        before, shift = layers[number], DILATIONS[number] * scenes
        own, (earlier, present, later) = error * (layers[number + 1] > before), network.taps[number]
        slopes.taps[number] = before[:-shift].T @ own[shift:], before.T @ own, before[shift:].T @ own[:-shift]
        slopes.biases[number + 1] = np.ones(len(own), np.float32) @ own
        error += own @ present.T
        error[:-shift] += own[shift:] @ earlier.T
        error[shift:] += own[:-shift] @ later.T
    error *= layers[0] > 0
    slopes.first[:], slopes.biases[0] = inputs.T @ error, error.sum(0)
    return loss, slopes


def batches(sources, rng, fresh):
    """Random scenes from a pool, in which the share `fresh` of each batch is made anew."""
    pools = {length: [] for length in LENGTHS}
    while True:
        length = rng.choice(LENGTHS)
        pool, count = pools[length], min(BATCH_FRAMES // length, 64)
        pool += [scene(rng, sources, length) for _ in range(max(count - len(pool), round(fresh * count)))]
        del pool[: -POOL * count]
        inputs, labels = zip(*(pool[index] for index in rng.integers(len(pool), size=count)), strict=True)
        yield np.stack(inputs, 1), np.stack([each.reshape(-1, 2 * STEP) for each in labels], 1)


def train(sources, steps, rng):
    shapes = (
        (STEP * INPUTS, WIDTH),
        (len(DILATIONS), 3, WIDTH, WIDTH),
        (len(DILATIONS) + 1, WIDTH),
        (WIDTH + 1, 2 * STEP),
    )
    deviations = (STEP * INPUTS) ** -0.5, 0.4 * (3 * WIDTH) ** -0.5, 0, 0.02
    network = SpeechNetwork(*(rng.normal(0, *pair).astype(np.float32) for pair in zip(deviations, shapes, strict=True)))
    optimisers, losses = [Adam(part, warm_cosine(3e-3, steps), 0.03) for part in network], []
    for step, batch in zip(range(1, steps + 1), batches(sources, rng, 0.25), strict=False):
        loss, slopes = gradient(network, *batch)
        scale = np.float32(min(1, 0.5 / np.sqrt(sum(np.vdot(slope, slope) for slope in slopes))))
        for optimiser, slope in zip(optimisers, slopes, strict=True):
            optimiser.descend(scale * slope)
        losses.append(loss)
        if step % (steps // 10) == 0:
            print(f"step {step}: cross entropy {np.mean(losses[-steps // 10 :]):.4f}", flush=True)
    return network


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("an4", type=Path)
    parser.add_argument("libri5", type=Path)
    parser.add_argument("--steps", type=int, default=40_000)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    with threadpool_limits(1):
        sources = make_banks(options.an4, options.libri5, np.random.default_rng(0))
        network = train(sources, options.steps, np.random.default_rng(1))
    np.savez(options.out, **{name: part.astype(np.float16) for name, part in network._asdict().items()})


if __name__ == "__main__":
    main()
