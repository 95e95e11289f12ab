"""`mlseg listen` for a program that has the samples itself."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from mlseg.arrays.samples import LOUDEST_FLOAT, NAME, check_rate
from mlseg.features.audio import FULL_SCALE
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.settings import load_settings

if TYPE_CHECKING:
    from mlseg.live.recogniser import Heard


class Listener:
    """Recognises a stream that it is fed, block by block. Not for use by two threads at once."""

    def __init__(
        self,
        model: str | Path,
        rate: float,
        *,
        graph: str | Path | None = None,
        words: str | Path | None = None,
        config: str | Path | None = None,
        **options: Any,
    ) -> None:
        from mlseg.corpus.bandwidth import warn_if_narrow
        from mlseg.live.recogniser import LiveSettings, Recogniser
        from mlseg.search.finished import read_finished

        check_rate(rate)
        settings, self._threads = load_settings(LiveSettings, config, **options), ThreadpoolController()
        try:
            finished = read_finished(Path(model), *(Path(path) if path else None for path in (graph, words)))
        except OSError as error:
            raise MlsegError(f"{error.filename}: {error.strerror}") from None
        warn_if_narrow({NAME: int(rate)}, finished.features)
        with self._threads.limit(limits=1):
            self._recogniser = Recogniser(finished, int(rate), settings)

    def feed(self, samples: ArrayLike) -> list["Heard"]:  # noqa: UP037 - `inspect.signature` would need the name
        """The results that these samples lead to. They are mono: `int16`, or floats with a full scale of 1."""
        block = np.asarray(samples)
        if block.shape[1:] not in ((), (1,)) or not block.ndim or (block.dtype != np.int16 and block.dtype.kind != "f"):
            raise MlsegError(f"{NAME}: expected one channel, as an array of int16 or of floats")
        if block.dtype.kind == "f" and not np.abs(block).max(initial=0) <= LOUDEST_FLOAT:
            raise MlsegError(f"{NAME}: floats must be numbers with a full scale of 1")
        scaled = block.ravel().astype(np.float32) * np.float32(FULL_SCALE if block.dtype.kind == "f" else 1)
        with self._threads.limit(limits=1) if self._recogniser.is_due(len(scaled)) else nullcontext():
            return list(self._recogniser.feed(scaled))

    def finish(self) -> list["Heard"]:  # noqa: UP037
        """End any utterance that is under way. More samples may follow, and what was learnt of the voices is kept."""
        with self._threads.limit(limits=1):
            return list(self._recogniser.finish())
