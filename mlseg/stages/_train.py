from pathlib import Path
from typing import Annotated

from mlseg.corpus.survey import read_corpus
from mlseg.model.model import read_model
from mlseg.model.vocabulary import with_lexicon, with_new_words
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.training.em import Trainer, TrainSettings


@stage(source="data", writes="model")
def train(
    data: Path,
    start: Path,
    model: Path,
    *,
    lexicon: Annotated[Path | None, "More words, or other pronunciations. New phones borrow from the nearest."] = None,
    settings: TrainSettings,
    workers: Workers,
) -> None:
    """Train the model START on DATA by segmental EM, and write the result to the folder MODEL.

    Mixtures grow as far as the data allows. Pronunciation and silence probabilities are learnt at the end. Words
    that the model lacks get guessed pronunciations, listed in MODEL/train.guessed. Data is refused if most of its
    words are unknown and cannot be guessed.

    Example:
      mlseg train data/train exp/segmental0 exp/segmental
      mlseg train data/train exp/segmental exp/adapted --adapt
    """
    tally, first = Tally("train"), read_model(start)
    with Output(model, "train", settings) as output:
        corpus = read_corpus(data, workers, tally, formants=first.settings.anchoring, text=True)
        sentences = [item.utterance.words or () for item in corpus.items]
        known = with_new_words(with_lexicon(first, lexicon) if lexicon else first, sentences, output, "train", data)
        trainer = Trainer(known, corpus, workers, output.scratch)
        trainer.take_up(start if known is first else None)  # alignments made with another lexicon do not fit
        del first, known  # so that their parameters are freed after the first iteration
        trainer.train(settings)
        trainer.save(output, tally)
