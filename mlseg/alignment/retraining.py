"""A model retrained on the recordings that it is to align, whatever their length."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mlseg.alignment.aligner import Aligner
from mlseg.corpus.corpus import Corpus, Item
from mlseg.model.adaptation import Adaptation
from mlseg.model.model import Model
from mlseg.model.vocabulary import with_broad_noise
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import Tally
from mlseg.runtime.workers import Workers

ROUNDS = 2  # five did little better on LibriSpeech, aligned from its spelling
FEWEST_FRAMES = 1000  # with less, most phones are heard once, and would only learn where they were first put


def aligned_speech(
    model: Model, corpus: Corpus, beam: float, scratch: Path, workers: Workers, tally: Tally
) -> Iterator[tuple[Item, Array]]:
    """Each stretch that could be aligned, with its speaker's transform; and its alignment."""
    for stretches in Aligner(with_broad_noise(model), beam, False).align(corpus, scratch, workers, tally):
        yield from ((stretch.item, stretch.alignment) for stretch in stretches if stretch.item)


def retrained(model: Model, corpus: Corpus, beam: float, scratch: Path, workers: Workers) -> Model:
    """Each round aligns all of the corpus, and re-estimates the model with what it was at first as the prior."""
    first = model
    for _ in range(ROUNDS):
        adapted = Adaptation(model.parameters, model.tree)
        plain = Adaptation(model.unadapted, model.tree) if model.unadapted else adapted
        for item, alignment in aligned_speech(model, corpus, beam, scratch, workers, Tally("retraining")):
            counted, bare = ~item.gap_mask(), item._replace(speaker=item.speaker._replace(transform=None))
            plain.add(model.frontend.features(bare), alignment, counted)
            if item.speaker.transform is not None:
                adapted.add(model.frontend.features(item), alignment, counted)
        unadapted = first.unadapted and plain.estimate(first.unadapted)
        model = replace(model, parameters=adapted.estimate(first.parameters), unadapted=unadapted)
    return model
