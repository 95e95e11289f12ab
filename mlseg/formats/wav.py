"""Writing audio."""

import io
from pathlib import Path
from typing import Any

import soundfile
from numpy.typing import NDArray


def write_wav(path: Path, samples: NDArray[Any], rate: int) -> None:
    """16-bit. It is made in memory, since libsndfile does not say why a write failed."""
    soundfile.write(data := io.BytesIO(), samples, rate, format="WAV")
    path.write_bytes(data.getvalue())
