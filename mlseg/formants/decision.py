"""The choice among each token's hypotheses."""

from collections.abc import Sequence
from typing import NamedTuple

from mlseg.formants.hypotheses import Hypotheses
from mlseg.runtime.jit import Array


class Tracks(NamedTuple):
    """A segment's frames. Whatever could not be measured is NaN."""

    places: Array  # (frames,) their centres, as shares of the segment's length
    f0: Array  # (frames,)
    hertz: Array  # (frames, 3)
    deviations: Array  # (frames, 3)


def decide(tokens: Sequence[Hypotheses], classes: Sequence[str | None]) -> list[Tracks]:
    """The tracks of one speaker's tokens. A token whose class is None is judged alone."""
    return [Tracks(*token) for token in tokens]
