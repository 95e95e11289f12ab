"""Which model made a folder of lattices. Their scores mean nothing to a model with another tree, or of another kind."""

from pathlib import Path

from mlseg.formats.archive import read_archive
from mlseg.lattice.folder import Lattices
from mlseg.model.alignment import COLUMNS
from mlseg.model.model import Model
from mlseg.model.validation import check_alignments
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import read_lines

MAKER_FILE = "lat.model"


def _traits(model: Model) -> dict[str, str]:
    """What a model shares with those that more training, MMI or held-out speakers make of it."""
    settings = model.settings
    return {
        "tree": model.tree_stamp,
        "features": f"{settings.projection}, {model.frontend.dimension} dimensions",
        "encoder": (model.encoder.stamp or "another toolkit's") if model.encoder else "none",
        "covariance": settings.covariance,
        "segments": "one frame" if settings.max_duration == 1 else "several frames",
        "intermediate layer": "no"
        if settings.mapping == "identity" or not model.parameters.mapping.hidden_dim
        else "yes",
        "speaker adaptation": "no" if model.unadapted is None else "yes",
        "network": "yes" if model.classifier else "no",
    }


def describe_maker(model: Model) -> str:
    return "".join(f"{name}: {value}\n" for name, value in _traits(model).items())


def _refusal(lattices: Lattices, path: Path, cause: str) -> MlsegError:
    return MlsegError(
        f"{lattices.folder}: these lattices are from another model than {path} ({cause}); "
        "decode with that model, or one trained from it"
    )


def _inferred_traits(lattices: Lattices, model: Model, path: Path) -> dict[str, str]:
    """0.2.0 did not say, but its weights show a network, and the best paths beside the lattices show the tree."""
    traits = {"network": "yes"} if lattices.weights.network else {}
    if (paths := lattices.folder / "ali.ark").is_file():
        try:
            alignments = [flat.reshape(-1, COLUMNS) for _, flat in read_archive(paths) if len(flat)]
            check_alignments(alignments, model.tree, model.settings, 2**31 - 1)
        except ValueError:
            raise _refusal(lattices, path, "their best paths do not fit its tree and segments") from None
    return traits


def check_maker(lattices: Lattices, model: Model, path: Path) -> None:
    """Raise unless the model at `path` is like the one that made the lattices."""
    if (file := lattices.folder / MAKER_FILE).is_file():
        theirs = {name: value for _, line in read_lines(file) for name, _, value in [line.partition(": ")]}
    else:
        theirs = _inferred_traits(lattices, model, path)
    for name, own in _traits(model).items():
        if theirs.get(name, own) != own:
            raise _refusal(lattices, path, f"{name}: {theirs[name]}, against {own}")
