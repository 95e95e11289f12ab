from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace

from mlseg.corpus.survey import read_corpus
from mlseg.features.pretrained import encoder_for
from mlseg.model.model import read_model
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.pool import available_cores
from mlseg.runtime.progress import Tally
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.training.classification import NetworkSettings, train_classifier
from mlseg.training.em import Trainer
from mlseg.training.encoder_network import train_on_vectors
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

    The network's scores join the segment scores inside the search. Set their weight with `mlseg tune`. If START takes
    an encoder's vectors, so does the network, which is then convolutional and also learns from copies of the audio.

    Example:
      mlseg network data/train exp/adapted exp/network
    """
    tally, first = Tally("network"), read_model(start)
    donor = None if earlier is None else read_model(earlier)
    if donor is not None and (donor.classifier is None or donor.tree_stamp != first.tree_stamp):
        raise MlsegError(f"{earlier}: has no network, or has another tree than {start}")
    if donor is not None and donor.frontend.matrix.shape != first.frontend.matrix.shape:
        raise MlsegError(f"{earlier}: its network takes other features than {start} has")
    with Output(model, "network", replace(settings, allow_pipes=False)) as output:
        trainer = Trainer(first, read_corpus(data, workers, tally, text=True), workers, output.scratch)
        trainer.take_up(start)
        trainer.count(output, tally)
        learnt, corpus = donor.classifier if donor else None, only_aligned(trainer.corpus)
        with ThreadPoolExecutor(min(workers.jobs, available_cores())) as threads:
            if first.encoder is None:
                trained = train_classifier(first, corpus, settings, learnt, threads)
            else:
                encoder = encoder_for(first.encoder, start) if first.encoder.name and settings.copies else None
                trained = train_on_vectors(first, corpus, encoder, settings, learnt, output.scratch, workers, threads)
        save_model(output, trained)
