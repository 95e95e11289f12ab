from pathlib import Path

from mlseg.corpus.corpus import read_corpus
from mlseg.model.model import read_model
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.training.em import Trainer, TrainSettings


@stage(source="data", writes="model")
def train(data: Path, start: Path, model: Path, *, settings: TrainSettings, workers: Workers) -> None:
    """Train the model START on DATA by segmental EM, and write the result to the folder MODEL.

    Mixtures grow as far as the data allows. Pronunciation and silence probabilities are learnt at the end.

    Example:
      mlseg train data/train exp/segmental0 exp/segmental
      mlseg train data/train exp/segmental exp/adapted --adapt
    """
    tally, first = Tally("train"), read_model(start)
    with Output(model, "train", settings) as output:
        corpus = read_corpus(data, workers, tally, formants=first.settings.anchoring, text=True)
        trainer = Trainer(first, corpus, workers, output.scratch)
        trainer.take_up(start)
        trainer.train(settings)
        trainer.save(output, tally)
