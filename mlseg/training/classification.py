"""Training the frame classifier from alignments, on speech whose rate and tract length change each time it is seen."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Annotated, NamedTuple

import numpy as np

from mlseg.corpus.corpus import Corpus, Item
from mlseg.features.perturb import stretched, warp_matrix
from mlseg.features.vectors import FRAMES_A_VECTOR
from mlseg.model.alignment import frame_states, read_alignments
from mlseg.model.classifier import Classifier
from mlseg.model.frontend import by_utterance, project, split_at, transformed, with_edges
from mlseg.model.model import Model
from mlseg.model.weights import with_network
from mlseg.nn.convolution import ConvolutionalNetwork
from mlseg.nn.network import Network
from mlseg.nn.optimisers import warm_cosine
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import log, progress
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.workers import ahead
from mlseg.training.whitening import WhitenedTrainer

OFFSETS = np.array([-6, -3, 0, 3, 6])
_BATCH = 1024
_POOL_FRAMES = 300_000  # shuffled together
_GROUPS = 8  # of a pool, perturbed apart
_TAKEN = 0.5  # the share of a pool's frames that is used, since neighbours teach much the same
_UNADAPTED = 0.1  # the share of utterances seen without their speaker's transform, as in a first pass
_WEIGHT_DECAY = 0.05
SECOND_SHARE = 0.2  # of the epochs and learning rate, when training goes on from an earlier classifier
_LAYERS = 3
_REPORTS = 5
# Of a convolutional network.
_BLOCKS = 5
_RUNS, _RUN, _EDGE = 16, 96, 6  # runs in a batch; frames in a run; repeats of an utterance's first and last frames


class NetworkSettings(Settings, frozen=True, kw_only=True):
    convolutional: Annotated[
        bool, about("Use convolutions on cepstra too: fewer errors, for about twice the training time.")
    ] = False
    epochs: Annotated[float, about("Passes over the data; 0 lets the amount of data decide.", ge=0)] = 0.0
    least_steps: Annotated[int, about("Make more passes if they would be fewer steps than this.", ge=1)] = 1
    width: Annotated[int, about("Units in a hidden layer; 0 lets the amount of data decide.", ge=0, le=4096)] = 0
    layers: Annotated[int, about("Hidden layers; 0 is three, or five blocks of convolutions.", ge=0, le=8)] = 0
    learning_rate: Annotated[float, about("Peak learning rate.", gt=0)] = 3e-3
    dropout: Annotated[float, about("Share of hidden units dropped; -1 lets the amount of data decide.", le=0.9)] = -1.0
    speed: Annotated[float, about("Largest relative change of speaking rate.", ge=0, le=0.5)] = 0.15
    warp: Annotated[float, about("Largest relative change of tract length in the cepstra.", ge=0, le=0.2)] = 0.05
    noise: Annotated[float, about("Deviation of the shift added to an utterance's normalised cepstra.", ge=0)] = 0.15
    copies: Annotated[
        int, about("Perturbed copies of the audio for an encoder; -1 lets the amount decide.", le=100)
    ] = -1
    sequence_epochs: Annotated[
        float, about("Passes of MMI, with an encoder and a spelt lexicon; -1 lets the amount of data decide.", ge=-1)
    ] = -1.0
    allow_pipes: Annotated[bool, about("Run the shell commands in wav.scp, to make those copies.")] = False
    seed: Annotated[int, about("Seed for the first weights, the order and the perturbations.", ge=0)] = 0


def _perturbed(
    model: Model, settings: NetworkSettings, items: Sequence[Item], rng: np.random.Generator
) -> tuple[Array, Array, list[int]]:
    """The utterances' acoustic vectors, end to end; each one's state; and their lengths."""
    frontend, pieces, labels = model.frontend, [], []
    utterances = by_utterance(frontend.normalised(*items), items)
    for item, cepstra, alignment in zip(items, utterances, read_alignments(items), strict=True):
        if model.features is not None:
            deviation = frontend.cepstral_scale(item.speaker)[1]
            matrix = warp_matrix(model.features, round(1 + rng.uniform(-settings.warp, settings.warp), 2))
            cepstra = cepstra @ (deviation[:, None] * matrix / deviation)
        cepstra += settings.noise * rng.standard_normal(cepstra.shape[1], np.float32)
        states = frame_states(alignment)
        cepstra, states = stretched(cepstra, states, 1 + rng.uniform(-settings.speed, settings.speed), rng.random())
        pieces.append(cepstra)
        labels.append(states)
    lengths = [len(piece) for piece in pieces]
    features = project(np.concatenate(pieces), frontend.matrix, lengths)
    for item, own in zip(items, split_at(features, lengths), strict=True):
        if rng.random() > _UNADAPTED:
            own[:] = transformed(own, item.speaker.transform)
    return features, np.concatenate(labels), lengths


def _pools(items: Sequence[Item], rng: np.random.Generator) -> Iterator[list[Item]]:
    """Random sets of utterances, without end. A small corpus is in each several times."""
    pool, frames = [], 0
    while True:
        for index in rng.permutation(len(items)):
            pool.append(index)
            frames += items[index].frames
            if frames >= _POOL_FRAMES:
                yield [items[at] for at in sorted(pool)]
                pool, frames = [], 0


def _perturbed_pools(
    model: Model, items: Sequence[Item], settings: NetworkSettings, rng: np.random.Generator, threads: Executor
) -> Iterator[tuple[Array, ...]]:
    for pool in _pools(items, rng):
        groups = [group for first in range(_GROUPS) if (group := pool[first::_GROUPS])]
        parts = threads.map(partial(_perturbed, model, settings), groups, rng.spawn(len(groups)))
        yield tuple(map(np.concatenate, zip(*parts, strict=True)))


def _frame_batches(
    pools: Iterator[tuple[Array, ...]], offsets: Array, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    for features, states, lengths in pools:
        last = np.repeat(np.cumsum(lengths) - 1, lengths)
        first = last + 1 - np.repeat(lengths, lengths)
        order = rng.permutation(len(states))
        for start in range(0, int(_TAKEN * len(order)), _BATCH):
            frames = order[start : start + _BATCH]
            seen = (frames[:, None] + offsets).clip(first[frames, None], last[frames, None])
            yield features[seen].reshape(len(frames), -1), states[frames]


def _run_batches(
    pools: Iterator[tuple[Array, ...]], offsets: Array, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Runs of consecutive pairs of frames. An utterance's first and last frames repeat, as they do in the search."""
    within_run, pair = np.arange(0, _RUN, FRAMES_A_VECTOR), np.arange(FRAMES_A_VECTOR)
    for features, states, lengths in pools:
        padded = with_edges(np.arange(len(states)), lengths, _EDGE)
        starts = rng.permutation(np.arange(0, len(padded), _RUN))
        for own in starts[: len(starts) // _RUNS * _RUNS].reshape(-1, _RUNS, 1):
            frames = (own + within_run).reshape(-1, 1)
            seen, classified = (padded.take(frames + steps, mode="clip") for steps in (offsets, pair))
            yield features[seen].reshape(len(frames), -1), states[classified]


def _usual_width(frames: int, share: float) -> int:
    """A power law through the widths that suited held-out speakers: 320 for 42 minutes, and 640 for 5.4 hours."""
    return 64 * max(2, round(float(np.clip(5.4 * frames**0.33, 192, 1024)) * share / 64))


def _usual_epochs(frames: int) -> float:
    """A power law through the epochs that suited the same two corpora: about 7, and about 3.4."""
    return float(np.clip(720 / frames**0.37, 2, 12))


def convolutional_network(inputs: int, width: int, outputs: int, settings: NetworkSettings) -> ConvolutionalNetwork:
    """With that many outputs for each frame of a pair."""
    spacings = [2 ** (block % 3) for block in range(settings.layers or _BLOCKS)]
    return ConvolutionalNetwork((inputs, width, FRAMES_A_VECTOR * outputs), spacings).randomised(settings.seed)


def _feed_forward_network(inputs: int, width: int, outputs: int, settings: NetworkSettings) -> Network:
    return Network.random([inputs, *[width] * (settings.layers or _LAYERS), outputs], settings.seed)


class _Kind(NamedTuple):
    """How a kind of network on cepstra is made and trained."""

    make: Callable[[int, int, int, NetworkSettings], Network | ConvolutionalNetwork]
    batches: Callable[[Iterator[tuple[Array, ...]], Array, np.random.Generator], Iterator[tuple[Array, Array]]]
    batch_frames: int
    offsets: Array
    context_size: int
    width: float  # these two are multiples of the usual
    epochs: float


_FEED_FORWARD = _Kind(_feed_forward_network, _frame_batches, _BATCH, OFFSETS, 96, 1.0, 1.0)
_CONVOLUTIONAL = _Kind(convolutional_network, _run_batches, _RUNS * _RUN, np.array([-1, 2]), 64, 0.42, 2.0)


def untrained_classifier(
    model: Model, network: Callable[[int], Network | ConvolutionalNetwork], offsets: Array, most: int, seed: int
) -> Classifier:
    """`network` makes one with that many outputs for a frame. The context vector has at `most` that many values."""
    unit, units = model.tree.unit_of_state, len(model.tree.roots)
    first_state = np.searchsorted(unit, np.arange(units + 1))
    size = min(most, int(np.diff(first_state).max()))
    contexts = np.random.default_rng(seed).standard_normal((len(unit), size + 1), np.float32) / size**0.5
    return Classifier(network(units + size), offsets, first_state, contexts, np.zeros(len(unit), np.float32))


def fit_classifier(
    model: Model,
    classifier: Classifier,
    batches: Iterator[tuple[Array, Array]],
    steps: int,
    learning_rate: float,
    dropout: float,
    seed: int,
    threads: Executor,
) -> Model:
    """The model with the classifier, trained in place on batches of inputs and states."""
    trainer = WhitenedTrainer(classifier, warm_cosine(learning_rate, steps), _WEIGHT_DECAY, dropout, seed)
    log.info("network: layers of %s, %d steps", ", ".join(map(str, classifier.network.sizes)), steps)
    counts, losses, history = np.ones(len(classifier.contexts)), [], list(model.history)
    for step, (inputs, states) in enumerate(progress(ahead(islice(batches, steps)), steps, "network"), 1):
        losses.append(trainer.step(inputs, states, threads))
        counts += np.bincount(states.ravel(), minlength=len(counts))
        if step * _REPORTS // steps > (step - 1) * _REPORTS // steps:
            history.append({"cross_entropy": float(np.mean(losses))})
            log.info("step %d of %d: cross entropy %.3f", step, steps, np.mean(losses))
            losses = []
    classifier = classifier._replace(log_priors=np.log(counts / counts.sum()).astype(np.float32))
    return replace(model, classifier=classifier, history=tuple(history))


def train_classifier(
    model: Model, corpus: Corpus, settings: NetworkSettings, start: Classifier | None, threads: Executor
) -> Model:
    """The model with a new classifier; or with `start` trained a little more, at a lower rate."""
    frames, share = corpus.frames, 1.0 if start is None else SECOND_SHARE
    convolves = isinstance(start.network, ConvolutionalNetwork) if start else settings.convolutional
    kind = _CONVOLUTIONAL if convolves else _FEED_FORWARD
    width, usual = settings.width or _usual_width(frames, kind.width), kind.epochs * _usual_epochs(frames)

    def network(outputs: int) -> Network | ConvolutionalNetwork:
        return kind.make(len(kind.offsets) * model.frontend.dimension, width, outputs, settings)

    classifier = start or untrained_classifier(
        model, network, kind.offsets, min(kind.context_size, width), settings.seed
    )
    steps = max(settings.least_steps, round((settings.epochs or share * usual) * frames / kind.batch_frames))
    # Dropout starts once the data is small enough to be seen more than four times.
    dropout = float(np.clip(0.03 * (usual - 4), 0, 0.2)) if settings.dropout < 0 else settings.dropout
    rng = np.random.default_rng(settings.seed)
    pools = _perturbed_pools(model, corpus.items, settings, rng, threads)
    batches = kind.batches(pools, classifier.offsets, rng)
    rate = share * settings.learning_rate
    trained = fit_classifier(model, classifier, batches, steps, rate, dropout, settings.seed, threads)
    return replace(trained, weights=with_network(model.weights))
