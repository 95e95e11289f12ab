"""An n-gram read the plain way, from dictionaries: the oracle for estimation and for the search's automaton."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlseg.formats.arpa import END, LOG_ZERO, START, NgramModel
from mlseg.language.tokens import fold_case


def _keys(ids: NDArray[Any]) -> list[bytes]:
    """Each row as four bytes a word: compact, hashable, and joined with `+`."""
    return list(np.ascontiguousarray(ids, np.int32).view(f"V{4 * ids.shape[1]}").ravel().tolist())


class NgramScorer:
    """Natural-log probabilities, a word at a time. A state is hashable, and is the shortest history that matters.

    A word that the model lacks in any case is scored as its <unk>, or as `LOG_ZERO` if it has none.
    """

    def __init__(self, model: NgramModel) -> None:
        self._log_probs: dict[bytes, float] = {}
        self._backoffs: dict[bytes, float] = {}  # has every history that matters
        for n, (ids, log_probs, backoffs) in enumerate(model.orders, 1):
            self._log_probs.update(zip(_keys(ids), log_probs.tolist(), strict=True))
            for length in range(1, n):
                self._backoffs = dict.fromkeys(_keys(ids[:, :length]), 0.0) | self._backoffs
            if n < len(model.orders):
                self._backoffs.update(zip(_keys(ids[backoffs != 0]), backoffs[backoffs != 0].tolist(), strict=True))
        exact = dict(zip(model.words, _keys(np.arange(len(model.words))[:, None]), strict=True))
        self._words = {fold_case(word): key for word, key in exact.items()} | exact
        self.start = self._shorten(self._words.get(START, b""))

    def _shorten(self, history: bytes) -> bytes:
        while history and history not in self._backoffs:
            history = history[4:]
        return history

    def advance(self, state: bytes, word: str) -> tuple[float, bytes]:
        key = self._words.get(word) or self._words.get(fold_case(word)) or self._words.get("<unk>")
        if key is None:
            return LOG_ZERO, b""
        history, penalty = state, 0.0
        while (log_prob := self._log_probs.get(history + key)) is None:
            penalty += self._backoffs.get(history, 0.0)
            history = history[4:]
        return penalty + log_prob, self._shorten(state + key)

    def finish(self, state: bytes) -> float:
        """The log-probability that the sentence ends here; 0 in a model without sentence ends."""
        return self.advance(state, END)[0] if END in self._words else 0.0
