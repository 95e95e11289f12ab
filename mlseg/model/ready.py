"""The ready model, which comes with the package. It has English phones and no words.

`tools/train_ready_model` makes it; see docs/boundaries.md.
"""

from functools import cache
from pathlib import Path

from mlseg.model.model import Model, read_model

READY_FILE = Path(__file__).with_name("weights") / "ready.npz"


@cache
def read_ready_model() -> Model:
    return read_model(READY_FILE)
