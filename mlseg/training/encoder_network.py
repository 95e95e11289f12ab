"""Training the convolutional classifier on an encoder's vectors.

A small corpus is encoded several times more, each time at another speed, perhaps in noise, and at another place in
the encoder's window. Batches are short runs of vectors from anywhere in these copies, with some values and frames
hidden. Sequence training then takes longer runs.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg.corpus.corpus import Corpus, Item
from mlseg.corpus.encoded import keep_codes
from mlseg.features.audio import AudioSettings, read_audio
from mlseg.features.encoder import RATE, Encoder
from mlseg.features.perturb import at_speed, in_noise
from mlseg.features.vectors import FRAMES_A_VECTOR, Projection, Vectors
from mlseg.formats.datadir import is_command
from mlseg.model.alignment import frame_states, read_alignments
from mlseg.model.classifier import Classifier
from mlseg.model.model import Model
from mlseg.model.weights import with_encoder_network
from mlseg.nn.trainer import Dropout
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import progress
from mlseg.runtime.workers import Workers
from mlseg.training.classification import (
    SECOND_SHARE,
    NetworkSettings,
    convolutional_network,
    fit_classifier,
    untrained_classifier,
)
from mlseg.training.sequence import letter_loop, train_sequences
from mlseg.training.whitening import PARTS

_HOUR = 360_000  # frames
_BATCH, _RUN = 1024, 64  # vectors
# These suited held-out utterances of a one-hour corpus. With more speech, less is hidden, down to half as much.
_WIDTH, _CONTEXT_SIZE, _EPOCHS = 256, 32, 20
_DROPOUT, _INPUT_DROPOUT = 0.25, 0.3
_HIDDEN_SHARE, _LONGEST_HIDDEN = 0.15, 5  # of the vectors, in runs of up to this many
_NOISY_SHARE, _NOISE_DB = 0.5, (10, 30)
_DELAYED_SHARE = 0.5
_LONGEST_COPIED = 12_000  # frames
_SEQUENCE_RUN = 300  # vectors
_SEQUENCE_EPOCHS, _SEQUENCE_HOURS = 6, 3  # sequence training stops at whichever comes first


class _Version(NamedTuple):
    """An utterance as it was recorded, or a copy of it."""

    vectors: Vectors
    states: Array  # of the frames as they were recorded
    speed: float = 1.0

    @property
    def length(self) -> int:
        return self.vectors.rows * self.vectors.frames_a_row // FRAMES_A_VECTOR or 1

    def labels(self, begin: int, end: int) -> Array:
        """(vectors, 2): the states of the frames that these vectors stand for. A frame's centre is 1.25 frames in."""
        frames = (np.arange(FRAMES_A_VECTOR * begin, FRAMES_A_VECTOR * end) + 1.25) * self.speed - 0.75
        return self.states.take(frames.astype(int), mode="clip").reshape(-1, FRAMES_A_VECTOR)


def usual_copies(frames: int) -> int:
    """Enough to make about five hours in all."""
    return int(np.clip(round(5 * _HOUR / frames - 1), 0, 12))


def encode_perturbed(encoder: Encoder, samples: Array, speed: float, rng: np.random.Generator) -> Array:
    samples = at_speed(samples, speed)
    if rng.random() < _NOISY_SHARE:
        samples = in_noise(samples, rng.uniform(*_NOISE_DB), rng)
    return encoder.encode([samples], rng.random() * (rng.random() < _DELAYED_SHARE))


def _encode_copy(encoder: Encoder, audio: AudioSettings, task: tuple[Item, float, int]) -> Array:
    item, speed, seed = task
    samples = read_audio(item.utterance, RATE, channel=audio.channel, allow_pipes=audio.allow_pipes)
    return encode_perturbed(encoder, samples, speed, np.random.default_rng(seed))


def _versions(
    model: Model,
    corpus: Corpus,
    encoder: Encoder | None,
    copies: int,
    settings: NetworkSettings,
    scratch: Path,
    workers: Workers,
) -> list[_Version]:
    states = {
        item.id: frame_states(alignment).astype(np.int16)
        for shard in corpus.shards()
        for item, alignment in zip(shard, read_alignments(shard), strict=True)
    }
    versions = [_Version(item.vectors, states[item.id]) for item in corpus.items if item.vectors]
    audible = [
        item
        for item in corpus.items
        if item.utterance.audio
        and item.frames <= _LONGEST_COPIED
        and (settings.allow_pipes or not is_command(item.utterance.audio))
    ]
    if encoder is None or not copies or not audible:
        return versions
    rng = np.random.default_rng([settings.seed, len(model.history)])
    speeds = 1 + rng.uniform(-settings.speed, settings.speed, (len(audible), copies))
    tasks = [
        (item, speed, int(rng.integers(1 << 62))) for item, own in zip(audible, speeds, strict=True) for speed in own
    ]
    audio = AudioSettings(corpus.settings.channel if corpus.settings else None, settings.allow_pipes)
    codes = workers.map(partial(_encode_copy, encoder, audio), tasks)
    copied = keep_codes(progress(codes, len(tasks), "encoding copies"), scratch / "copies")
    return versions + [
        _Version(own, states[item.id], speed) for (item, speed, _), own in zip(tasks, copied, strict=True)
    ]


def _random_run(
    versions: Sequence[_Version], ends: Array, longest: int, rng: np.random.Generator
) -> tuple[_Version, int, int]:
    """A version, and where a run of its vectors begins and ends. `ends` has the versions' ends, laid end to end."""
    version = versions[int(ends.searchsorted(rng.integers(ends[-1]), "right"))]
    begin = int(np.clip(rng.integers(version.length) - longest // 2, 0, max(0, version.length - longest)))
    return version, begin, min(begin + longest, version.length)


def _batch(
    projection: Projection, versions: Sequence[_Version], ends: Array, strength: float, seed: int
) -> tuple[Array, Array]:
    rng, inputs, labels, size = np.random.default_rng(seed), [], [], 0
    while size < _BATCH:
        version, begin, end = _random_run(versions, ends, _RUN, rng)
        end = min(end, begin + _BATCH - size)
        inputs.append(projection.standardised(version.vectors, begin, end))
        labels.append(version.labels(begin, end))
        size += end - begin
    Dropout(strength * _INPUT_DROPOUT, seed)(values := np.concatenate(inputs))
    for begin in rng.integers(0, _BATCH, round(2 * strength * _HIDDEN_SHARE * _BATCH / (1 + _LONGEST_HIDDEN))):
        values[begin : begin + rng.integers(1, _LONGEST_HIDDEN + 1)] = 0
    return values, np.concatenate(labels)


def _batches(
    projection: Projection, versions: Sequence[_Version], strength: float, seed: int, threads: Executor
) -> Iterator[tuple[Array, Array]]:
    make = partial(_batch, projection, versions, np.cumsum([version.vectors.rows for version in versions]), strength)
    rng = np.random.default_rng(seed)
    while True:
        yield from threads.map(make, rng.integers(1 << 62, size=8).tolist())


def _runs(
    projection: Projection, versions: Sequence[_Version], strength: float, seed: int
) -> Iterator[tuple[Array, Array]]:
    ends, rng = np.cumsum([version.vectors.rows for version in versions]), np.random.default_rng(seed)
    drop = Dropout(strength * _INPUT_DROPOUT, seed)
    while True:
        version, begin, end = _random_run(versions, ends, _SEQUENCE_RUN, rng)
        drop(values := projection.standardised(version.vectors, begin, end))
        yield values, version.labels(begin, end)


def _sequence_steps(versions: Sequence[_Version], frames: int, epochs: float) -> int:
    wanted = epochs * frames if epochs >= 0 else min(_SEQUENCE_EPOCHS * frames, _SEQUENCE_HOURS * _HOUR)
    lengths = np.array([version.length for version in versions])
    run = np.average(lengths.clip(max=_SEQUENCE_RUN), weights=lengths)
    return int(np.ceil(wanted / (PARTS * FRAMES_A_VECTOR * run)))


def train_on_vectors(
    model: Model,
    corpus: Corpus,
    encoder: Encoder | None,
    settings: NetworkSettings,
    start: Classifier | None,
    scratch: Path,
    workers: Workers,
    threads: Executor,
) -> Model:
    """The model with a new classifier, or with `start` trained a little more. Copies need the `encoder`."""
    projection, frames, share = model.frontend.encoded, corpus.frames, 1.0 if start is None else SECOND_SHARE
    assert projection is not None
    copies = settings.copies if settings.copies >= 0 else -(-usual_copies(frames) // (1 if start is None else 3))
    versions = _versions(model, corpus, encoder, copies, settings, scratch, workers)

    network = partial(convolutional_network, len(projection.mean), settings.width or _WIDTH, settings=settings)
    classifier = start or untrained_classifier(model, network, np.zeros(0, int), _CONTEXT_SIZE, settings.seed)
    scarcity = (_HOUR / frames) ** 0.5
    epochs, strength = (
        settings.epochs or share * float(np.clip(_EPOCHS * scarcity, 3, 40)),
        float(np.clip(scarcity, 0.5, 1)),
    )
    steps = max(settings.least_steps, round(epochs * frames / (FRAMES_A_VECTOR * _BATCH)))
    dropout = strength * _DROPOUT if settings.dropout < 0 else settings.dropout
    batches = _batches(projection, versions, strength, settings.seed, threads)
    trained = fit_classifier(
        model, classifier, batches, steps, share * settings.learning_rate, dropout, settings.seed, threads
    )
    if (steps := _sequence_steps(versions, frames, settings.sequence_epochs)) and (graph := letter_loop(model)):
        runs = _runs(projection, versions, strength, settings.seed)
        train_sequences(trained, graph, runs, steps, dropout, settings.seed, threads)
    return replace(trained, weights=with_encoder_network(model.weights))
