from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

from mlseg.corpus.corpus import read_corpus
from mlseg.model.model import read_model
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.pool import available_cores
from mlseg.runtime.progress import Tally
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.training.classification import NetworkSettings, train_classifier
from mlseg.training.em import Trainer
from mlseg.training.store import only_aligned, save_model


@stage(source="data", writes="model")
def network(
    data: Path,
    start: Path,
    model: Path,
    *,
    earlier: Annotated[Path | None, "Go on training this model's network, briefly. It must have START's tree."] = None,
    settings: NetworkSettings,
    workers: Workers,
) -> None:
    """Add a frame classifier to the model START, trained on its alignments of DATA, and write the result to MODEL.

    The network's scores join the segment scores inside the search. Set their weight with `mlseg tune`.

    Example:
      mlseg network data/train exp/adapted exp/network
    """
    tally, first = Tally("network"), read_model(start)
    donor = None if earlier is None else read_model(earlier)
    if donor is not None and (donor.classifier is None or donor.tree_stamp != first.tree_stamp):
        raise MlsegError(f"{earlier}: has no network, or has another tree than {start}")
    with Output(model, "network", settings) as output:
        trainer = Trainer(first, read_corpus(data, workers, tally, text=True), workers, output.scratch)
        trainer.take_up(start)
        trainer.count(output, tally)
        learnt = donor.classifier if donor else None
        with ThreadPoolExecutor(min(workers.jobs, available_cores())) as threads:
            trained = train_classifier(first, only_aligned(trainer.corpus), settings, learnt, threads)
        save_model(output, trained)
