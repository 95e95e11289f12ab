import shutil
from pathlib import Path

from msgspec import structs

from mlseg.alignment.retraining import retrained
from mlseg.alignment.sources import Dictionary, ReadingSettings, read_known
from mlseg.features.pretrained import ENCODER_FILE
from mlseg.graph.graph import GRAPH_FILE
from mlseg.model.model import model_folder, read_model
from mlseg.model.ready_words import ready_name
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.training.store import save_model
from mlseg.training.transfer import with_adapted_network


@stage(source="data", writes="out", always_runs=True)
def adapt(
    data: Path, model: Path, out: Path, *, lexicon: Dictionary = None, settings: ReadingSettings, workers: Workers
) -> None:
    """Adapt MODEL to new recordings with transcripts, and write it to the folder OUT, with any graph that it has.

    DATA and MODEL are as for `align`, so recordings may be of any length, and MODEL may be `english` or `any`. Each
    state moves as far as its share of the new speech allows, and any network is trained a little more. What is not
    heard stays as it was, so a few minutes are enough.

    Example:
      mlseg adapt recordings work/final adapted
    """
    tally = Tally("adapt")
    with Output(out, "adapt", structs.replace(settings, allow_pipes=False)) as output:
        first, corpus = read_known(data, model, lexicon, settings, output, workers, tally)
        trained = retrained(first, corpus, settings.beam, output.scratch, workers)
        trained = with_adapted_network(trained, corpus, settings.beam, output.scratch, workers, tally)
        tally.finish(output)
        save_model(output, trained)
        if not ready_name(model):
            folder = model_folder(model)
            keeps_tree = read_model(folder).tree_stamp == trained.tree_stamp
            for name in (ENCODER_FILE, *[GRAPH_FILE] * keeps_tree):
                if (folder / name).is_file():
                    shutil.copyfile(folder / name, output.path(name))
