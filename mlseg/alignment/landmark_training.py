"""Training the landmark network: at each boundary, a softmax over the instants between the two phones."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mlseg.alignment.landmarks import KINDS, Landmarks
from mlseg.alignment.placing import FURTHEST
from mlseg.nn.convolution import ConvolutionalNetwork, ConvolutionTrainer
from mlseg.nn.losses import softmax
from mlseg.nn.optimisers import Adam, warm_cosine
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import progress

_OFFSETS = np.arange(-FURTHEST, FURTHEST + 1)
_RUN, _MARGIN = 256, 12  # frames in a run; and at each end of it, where no boundary is learnt
_UNKNOWN_SHARE = 0.02  # of phones, whose kind is hidden
_WEIGHT_DECAY = 0.02
_ANY = -1  # the last row and column of the terms


class Example(NamedTuple):
    spectra: Array
    kinds: Array  # (phones,)
    edges: Array  # (phones + 1,) frames
    spreads: Array  # (phones - 1,) frames: the uncertainty of each inner edge


class Batch(NamedTuple):
    """A row for each boundary."""

    before: Array  # kinds
    after: Array
    frames: Array  # (boundaries, candidates)
    allowed: Array  # which of them compete
    targets: Array


def _run(example: Example, place: int, rng: np.random.Generator) -> tuple[Array, Batch]:
    """A random run of the example's spectra, which will start at the frame `place` of a batch."""
    spectra, kinds, edges, spreads = example
    first = rng.integers(max(1, len(spectra) - _RUN + 1))
    kinds = np.where(rng.random(len(kinds)) < _UNKNOWN_SHARE, KINDS.index("unknown"), kinds)
    at = np.flatnonzero((edges[1:-1] > first + _MARGIN) & (edges[1:-1] < first + _RUN - _MARGIN))
    frames = edges[at + 1, None].round().astype(int) + _OFFSETS
    errors, lengths = frames - edges[at + 1, None], np.diff(edges)[:, None]
    back, forward = np.maximum(3, rng.uniform(0.6, 1.1, (2, len(at), 1)) * np.array([lengths[at], lengths[at + 1]]))
    allowed = (-back <= errors) & (errors <= forward) & (frames >= first) & (frames < first + _RUN)
    targets = np.exp(-0.5 * (errors / spreads[at, None]) ** 2) * allowed
    frames = (frames - first).clip(0, _RUN - 1) + place
    batch = Batch(kinds[at], kinds[at + 1], frames, allowed, targets / targets.sum(1, keepdims=True))
    return spectra.take(np.arange(first, first + _RUN), 0, mode="clip"), batch


def pair_weights(terms: Array) -> Array:
    """A pair's weights are the sum of its own term, one for each of its two kinds, and one for all pairs."""
    return terms[:_ANY, :_ANY] + terms[_ANY:, :_ANY] + terms[:_ANY, _ANY:] + terms[_ANY, _ANY]


def boundary_loss(batch: Batch, terms: Array, slopes: Array, cues: Array) -> tuple[float, Array]:
    """The mean cross entropy and its gradient for the cues. That for the terms is written to `slopes`."""
    before, after, frames, allowed, targets = batch
    own, near = pair_weights(terms)[before, after], cues[frames]
    found = softmax(np.where(allowed, (near @ own[:, :, None])[..., 0], -np.inf))
    errors, slopes[:], every = ((found - targets) / len(found)).astype(cues.dtype), 0, np.full_like(before, _ANY)
    for place in ((before, after), (every, after), (before, every), (every, every)):
        np.add.at(slopes, place, (errors[:, None] @ near)[:, 0])
    by_frame = np.zeros((len(cues), len(own)), cues.dtype)
    by_frame[frames[allowed], np.nonzero(allowed)[0]] = errors[allowed]
    return float(-(targets * np.log(found)).sum() / max(1, len(found))), by_frame @ own


def train_landmarks(
    start: Landmarks, examples: Sequence[Example], steps: int, rate: float, runs: int = 12, seed: int = 0
) -> Landmarks:
    """`start` is left as it was. Each step learns from so many `runs` of frames."""
    rng, network = np.random.default_rng(seed), ConvolutionalNetwork.from_arrays(start.network.to_arrays())
    terms = np.pad(start.weights, ((0, 1), (0, 1), (0, 0)))
    trainer, slopes = ConvolutionTrainer(network), np.zeros_like(terms)
    adams = [Adam(own, warm_cosine(rate, steps), _WEIGHT_DECAY) for own in (network.parameters, terms)]
    for _ in progress(range(steps), steps, "landmarks"):
        chosen = enumerate(rng.integers(len(examples), size=runs))
        spectra, batches = zip(*(_run(examples[number], at * _RUN, rng) for at, number in chosen), strict=True)
        loss = partial(boundary_loss, Batch(*map(np.concatenate, zip(*batches, strict=True))), terms, slopes)
        adams[0].descend(trainer.gradient(np.concatenate(spectra, dtype=np.float32), loss)[1])
        adams[1].descend(slopes)
    return Landmarks(network, pair_weights(terms))
