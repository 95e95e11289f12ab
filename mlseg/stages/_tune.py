from dataclasses import replace
from pathlib import Path

from mlseg.lattice.folder import read_lattices, read_references
from mlseg.lattice.maker import check_maker
from mlseg.model.model import read_model
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.settings import Settings, dump_settings
from mlseg.runtime.stage import stage
from mlseg.training.store import save_model
from mlseg.training.weighting import choose_weights


@stage(source="start", writes="model")
def tune(text: Path, lattices: Path, start: Path, model: Path) -> str:
    """Copy the model START to the folder MODEL, with the weights that suit the LATTICES best, and print them.

    TEXT has the transcripts. The model that made the lattices must have START's tree and be of its kind. The speakers
    must be new to that model, and their text new to the language model. The LM weight, word penalty, duration and
    network weights and word confidences are all set.

    Example:
      mlseg tune data/dev/text exp/decode_dev exp/segmental exp/tuned
    """
    trained, folder = read_model(start), read_lattices(lattices)
    check_maker(folder, trained, start)
    references = read_references(text, folder)
    pairs = [(lattice, references[key]) for key, lattice in folder if key in references]
    if not pairs:
        raise MlsegError(f"{text}: has no transcript for any lattice in {lattices}")
    weights = choose_weights(folder.weights, *zip(*pairs, strict=True))
    with Output(model, "tune", Settings()) as output:
        save_model(output, replace(trained, weights=weights))
    return dump_settings(weights).rstrip()
