from pathlib import Path

from mlseg.corpus.survey import read_corpus
from mlseg.graph.graph import read_graph
from mlseg.model.model import read_model
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.training.em import Trainer
from mlseg.training.mmi import MmiSettings, train_mmi
from mlseg.training.store import only_aligned


@stage(source="data", writes="model")
def mmi(data: Path, start: Path, graph: Path, model: Path, *, settings: MmiSettings, workers: Workers) -> None:
    """Train the model START on DATA by boosted MMI, and write the result to the folder MODEL.

    GRAPH is the denominator graph. Build it from a language model too weak to have learnt the transcripts.

    Example:
      mlseg lm data/train/text unigram.arpa --order 1 --lang lang
      mlseg graph exp/adapted exp/unigram --lm unigram.arpa
      mlseg mmi data/train exp/adapted exp/unigram exp/mmi
    """
    tally, first = Tally("mmi"), read_model(start)
    denominator = read_graph(graph, first)
    with Output(model, "mmi", settings) as output:
        trainer = Trainer(first, read_corpus(data, workers, tally, text=True), workers, output.scratch)
        trainer.take_up(start)
        trainer.model = train_mmi(first, only_aligned(trainer.corpus), denominator, settings, workers)
        trainer.save(output, tally)
