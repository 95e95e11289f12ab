"""Training the frame classifier from alignments, on speech whose rate and tract length change each time it is seen."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Annotated

import numpy as np

from mlseg.features.corpus import Corpus, Item
from mlseg.features.frontend import project, transformed
from mlseg.features.normalise import mean_and_deviation
from mlseg.features.perturb import stretched, warp_matrix
from mlseg.formants.network import Network, warm_cosine
from mlseg.model.alignment import FRAMES, STATE, read_alignment
from mlseg.model.classifier import Classifier
from mlseg.model.model import Model
from mlseg.model.weights import with_network
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import log, progress
from mlseg.runtime.settings import Settings, about
from mlseg.training.whitening import WhitenedTrainer

OFFSETS = np.array([-11, -7, -4, -2, 0, 2, 4, 7, 11])
_BATCH = 1024
_POOL_FRAMES = 300_000  # shuffled together
_TAKEN = 0.5  # the share of a pool's frames that is used, since neighbours teach much the same
_UNADAPTED = 0.2  # the share of utterances seen without their speaker's transform, as in a first pass
_WEIGHT_DECAY = 0.05
_SECOND_SHARE = 0.2
_LAST_WIDTH = 192  # at most, since the outputs are most of the work
_REPORTS = 5


class NetworkSettings(Settings, frozen=True, kw_only=True):
    epochs: Annotated[float, about("Passes over the data; 0 lets the amount of data decide.", ge=0)] = 0.0
    width: Annotated[int, about("Units in a hidden layer; 0 lets the amount of data decide.", ge=0, le=4096)] = 0
    layers: Annotated[int, about("Hidden layers, before a last and narrower one.", ge=1, le=8)] = 3
    learning_rate: Annotated[float, about("Peak learning rate.", gt=0)] = 3e-3
    dropout: Annotated[float, about("Share of hidden units dropped; -1 lets the amount of data decide.", le=0.9)] = -1.0
    speed: Annotated[float, about("Largest relative change of speaking rate.", ge=0, le=0.5)] = 0.15
    warp: Annotated[float, about("Largest relative change of tract length.", ge=0, le=0.2)] = 0.05
    noise: Annotated[float, about("Deviation of the shift added to an utterance's normalised cepstra.", ge=0)] = 0.2
    seed: Annotated[int, about("Seed for the first weights, the order and the perturbations.", ge=0)] = 0


def _perturbed(model: Model, item: Item, settings: NetworkSettings, rng: np.random.Generator) -> tuple[Array, Array]:
    """An utterance's acoustic vectors, and each one's state."""
    frontend, alignment = model.frontend, read_alignment(item)
    cepstra = frontend.normalised(item)
    if model.features is not None:
        deviation = mean_and_deviation(item.speaker.cepstra, frontend.cepstra)[1]
        matrix = warp_matrix(model.features, round(1 + rng.uniform(-settings.warp, settings.warp), 2))
        cepstra = cepstra @ (deviation[:, None] * matrix / deviation)
    cepstra += settings.noise * rng.standard_normal(cepstra.shape[1], np.float32)
    states = alignment[:, STATE].repeat(alignment[:, FRAMES])
    cepstra, states = stretched(cepstra, states, 1 + rng.uniform(-settings.speed, settings.speed), rng.random())
    transform = item.speaker.transform if rng.random() > _UNADAPTED else None
    return transformed(project(cepstra, frontend.matrix), transform), states


def _pools(items: Sequence[Item], rng: np.random.Generator) -> Iterator[list[Item]]:
    """Random sets of utterances, without end. A small corpus is in each several times."""
    pool, frames = [], 0
    while True:
        for index in rng.permutation(len(items)):
            pool.append(items[index])
            frames += items[index].frames
            if frames >= _POOL_FRAMES:
                yield pool
                pool, frames = [], 0


def _batches(
    model: Model, items: Sequence[Item], settings: NetworkSettings, offsets: Array
) -> Iterator[tuple[Array, Array]]:
    rng = np.random.default_rng(settings.seed)
    for pool in _pools(items, rng):
        pieces, labels = zip(*(_perturbed(model, item, settings, rng) for item in pool), strict=True)
        features, states, lengths = np.concatenate(pieces), np.concatenate(labels), [len(piece) for piece in pieces]
        last = np.repeat(np.cumsum(lengths) - 1, lengths)
        first = last + 1 - np.repeat(lengths, lengths)
        order = rng.permutation(len(states))
        for start in range(0, int(_TAKEN * len(order)), _BATCH):
            frames = order[start : start + _BATCH]
            seen = (frames[:, None] + offsets).clip(first[frames, None], last[frames, None])
            yield features[seen].reshape(len(frames), -1), states[frames]


def _untrained(model: Model, frames: int, settings: NetworkSettings) -> Network:
    width = settings.width or 64 * round(np.clip(19 * frames**0.23, 192, 1024) / 64)
    sizes = [
        len(OFFSETS) * model.frontend.dimension,
        *[width] * settings.layers,
        min(width // 2, _LAST_WIDTH),
        len(model.tree.unit_of_state),
    ]
    return Network.random(sizes, settings.seed)


def train_classifier(
    model: Model, corpus: Corpus, settings: NetworkSettings, start: Classifier | None, threads: Executor
) -> Model:
    """The model with a new classifier; or with `start` trained a little more, at a lower rate."""
    frames, share = corpus.frames, 1.0 if start is None else _SECOND_SHARE
    network, offsets = (_untrained(model, frames, settings), OFFSETS) if start is None else start[:2]
    usual = float(np.clip(3700 / frames**0.5, 2, 15))
    epochs = settings.epochs or share * usual
    steps = max(1, round(epochs * frames / _BATCH))
    dropout = min(0.02 * (usual - 2), 0.2) if settings.dropout < 0 else settings.dropout
    schedule = warm_cosine(share * settings.learning_rate, steps)
    trainer = WhitenedTrainer(network, schedule, _WEIGHT_DECAY, dropout, settings.seed)
    log.info("network: layers of %s, %.1f epochs", ", ".join(map(str, network.sizes)), epochs)
    counts, losses, history = np.ones(network.sizes[-1]), [], list(model.history)
    batches = _batches(model, corpus.items, settings, offsets)
    for step in progress(range(1, steps + 1), steps, "network"):
        inputs, states = next(batches)
        losses.append(trainer.step(inputs, states, threads))
        counts += np.bincount(states, minlength=len(counts))
        if step * _REPORTS // steps > (step - 1) * _REPORTS // steps:
            history.append({"cross_entropy": float(np.mean(losses))})
            log.info("step %d of %d: cross entropy %.3f", step, steps, np.mean(losses))
            losses = []
    classifier = Classifier(network, offsets, np.log(counts / counts.sum()).astype(np.float32))
    return replace(model, classifier=classifier, weights=with_network(model.weights), history=tuple(history))
