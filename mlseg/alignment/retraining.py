"""A model retrained on the recordings that it is to align, whatever their length."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg.alignment.aligner import Aligner, Stretch
from mlseg.corpus.corpus import Corpus, Item
from mlseg.language.lexicon import NOISE
from mlseg.model.adaptation import Adaptation
from mlseg.model.model import Model
from mlseg.model.vocabulary import with_broad_noise
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import Tally
from mlseg.runtime.workers import Workers

ROUNDS = 2  # five did little better on LibriSpeech, aligned from its spelling
FEWEST_FRAMES = 1000  # with less, most phones are heard once, and would only learn where they were first put
# A model soon learns to fit a wrong transcript, so speech whose mean confidence is lower than this teaches nothing.
# On Mboshi, swapped transcripts had about 0.5 and right ones about 0.75.
_LEAST_CONFIDENCE = 0.6
_REACH = 150  # frames on each side, over which that mean is taken


class AlignedSpeech(NamedTuple):
    item: Item  # with its speaker's transform
    alignment: Array
    trusted: Array  # for each frame, whether it can be learnt from


def _trusted(stretch: Stretch) -> Array:
    spoken = (stretch.phones.phone > NOISE).repeat(stretch.phones.frames)
    margin = spoken * (stretch.confidences.repeat(stretch.phones.frames) - _LEAST_CONFIDENCE)
    return np.convolve(margin, np.ones(2 * _REACH + 1))[_REACH:-_REACH] >= 0


def aligned_speech(
    model: Model, corpus: Corpus, beam: float, scratch: Path, workers: Workers, tally: Tally
) -> Iterator[AlignedSpeech]:
    """Each stretch that could be aligned."""
    for stretches in Aligner(with_broad_noise(model), beam, True).align(corpus, scratch, workers, tally):
        for stretch in stretches:
            if stretch.item:
                yield AlignedSpeech(stretch.item, stretch.alignment, _trusted(stretch) & ~stretch.item.gap_mask())


def retrained(model: Model, corpus: Corpus, beam: float, scratch: Path, workers: Workers) -> Model:
    """Each round aligns all of the corpus, and re-estimates the model with what it was at first as the prior."""
    first = model
    for _ in range(ROUNDS):
        adapted = Adaptation(model.parameters, model.tree)
        plain = Adaptation(model.unadapted, model.tree) if model.unadapted else adapted
        tally = Tally("retraining", quiet=True)
        for item, alignment, trusted in aligned_speech(model, corpus, beam, scratch, workers, tally):
            bare = item._replace(speaker=item.speaker._replace(transform=None))
            plain.add(model.frontend.features(bare), alignment, trusted)
            if item.speaker.transform is not None:
                adapted.add(model.frontend.features(item), alignment, trusted)
        unadapted = first.unadapted and plain.estimate(first.unadapted)
        model = replace(model, parameters=adapted.estimate(first.parameters), unadapted=unadapted)
    return model
