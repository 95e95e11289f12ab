"""A rescorer's file."""

from pathlib import Path

import numpy as np

from mlseg.formats.bundle import expect, nest, read_bundle, unnest, within, write_bundle
from mlseg.model.model import Model
from mlseg.rescoring.by_rule import RuleModel
from mlseg.rescoring.emission import Emission
from mlseg.rescoring.targets import TargetModel
from mlseg.runtime.errors import MlsegError

RESCORER_FILE = "rescorer.npz"

Rescorer = TargetModel | RuleModel


def write_rescorer(path: Path, rescorer: Rescorer, model: Model) -> None:
    metadata: dict[str, object] = {"phones": model.lexicon.phones}
    arrays = nest("emission", rescorer.emission._asdict())
    if isinstance(rescorer, TargetModel):
        metadata |= {"inertia": rescorer.inertia, "noisy": rescorer.noisy}
        arrays["targets"] = rescorer.targets
    write_bundle(path, "rescorer", metadata, arrays)


def read_rescorer(folder: Path, model: Model) -> Rescorer:
    with read_bundle(folder / RESCORER_FILE, "rescorer") as (metadata, arrays):
        emission = Emission(**unnest("emission", arrays))
        if metadata["phones"] != model.lexicon.phones or emission.matrix.shape[2] != model.frontend.cepstra.mean.size:
            raise MlsegError(f"{folder}: this rescorer was fitted for other phones or features than the model's")
        phones, dimension = len(model.lexicon.phones), emission.matrix.shape[2]
        _, inputs, _ = expect("matrix", emission.matrix, "f", phones, None, None)
        expect("whitener", emission.whitener, "f", phones, dimension, dimension)
        for name, array in arrays.items():
            within(name, array, -1e12, 1e12)
        within("whitener", emission.whitener.diagonal(0, 1, 2), 1e-12, 1e12)
        if "targets" in arrays:
            expect("targets", arrays["targets"], "f", phones, inputs - 1)
            within("inertia", np.array(metadata["inertia"], float).reshape(()), 0, 1e6)
            return TargetModel(arrays["targets"], metadata["inertia"], metadata["noisy"], emission)
        return RuleModel(metadata["phones"], emission)
