"""The ready model, which comes with the package. `tools/train_ready_model` makes it; see docs/boundaries.md.

It has English phones and no words. To keep its file small, each noise covariance is stored as the lower triangle of its
Cholesky factor, in half precision. Rounding a factor leaves the covariance positive definite.
"""

from functools import cache
from pathlib import Path

import numpy as np

from mlseg.formats.bundle import read_bundle, write_bundle
from mlseg.model.model import Model, model_contents, model_of

READY_FILE = Path(__file__).with_name("weights") / "ready.npz"

_KIND = "ready model"
_SETS = ("parameters", "unadapted")
_SINGLE = ("means", "covariances", "offsets", "durations")  # stored in single precision


def write_ready_model(path: Path, model: Model) -> None:
    metadata, arrays = model_contents(model)
    rows, columns = np.tril_indices(model.frontend.dimension)
    for own in _SETS:
        arrays[f"{own}.noise"] = np.linalg.cholesky(arrays[f"{own}.noise"])[:, rows, columns].astype(np.float16)
        arrays |= {f"{own}.{name}": arrays[f"{own}.{name}"].astype(np.float32) for name in _SINGLE}
    write_bundle(path, _KIND, metadata, arrays)


@cache
def read_ready_model(path: Path = READY_FILE) -> Model:
    with read_bundle(path, _KIND) as (metadata, arrays):
        rows, columns = np.tril_indices(size := arrays["frontend.matrix"].shape[1])
        for own in _SETS:
            factors = np.zeros((len(arrays[f"{own}.noise"]), size, size))
            factors[:, rows, columns] = arrays[f"{own}.noise"]
            arrays[f"{own}.noise"] = factors @ factors.mT
            arrays |= {f"{own}.{name}": arrays[f"{own}.{name}"].astype(float) for name in _SINGLE}
        return model_of(metadata, arrays)
