"""A model retrained on the recordings that it is to align, whatever their length."""

from dataclasses import replace
from pathlib import Path

from mlseg.alignment.aligner import Aligner
from mlseg.corpus.corpus import Corpus
from mlseg.model.adaptation import Adaptation
from mlseg.model.model import Model
from mlseg.runtime.progress import Tally
from mlseg.runtime.workers import Workers

ROUNDS = 2
FEWEST_FRAMES = 1000


def retrained(model: Model, corpus: Corpus, rounds: int, beam: float, scratch: Path, workers: Workers) -> Model:
    """Each round aligns all of the corpus, and re-estimates the model with what it was at first as the prior."""
    first = model
    for _ in range(rounds):
        adapted = Adaptation(model.parameters, model.tree)
        plain = Adaptation(model.unadapted, model.tree) if model.unadapted else adapted
        for stretches in Aligner(model, beam, False).align(corpus, scratch, workers, Tally("retraining")):
            for stretch in stretches:
                if item := stretch.item:
                    counted, bare = ~item.gap_mask(), item._replace(speaker=item.speaker._replace(transform=None))
                    plain.add(model.frontend.features(bare), stretch.alignment, counted)
                    if item.speaker.transform is not None:
                        adapted.add(model.frontend.features(item), stretch.alignment, counted)
        unadapted = first.unadapted and plain.estimate(first.unadapted)
        model = replace(model, parameters=adapted.estimate(first.parameters), unadapted=unadapted)
    return model
