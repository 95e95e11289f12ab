"""Long utterances cut into short ones at the pauses that an alignment finds, so that they can be trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from mlseg.alignment.aligner import Stretch
from mlseg.formats.datadir import Utterance
from mlseg.formats.spoken import Label
from mlseg.language.lexicon import Lexicon

_USUAL_SECONDS = 8.0  # a run of words is cut until it is no longer than this
_MARGIN = 0.25  # the most pause, in seconds, that is kept at each end


def phrases(words: Sequence[Label]) -> Iterator[tuple[int, int]]:
    """The first word of each, and the one after its last. Of equally long pauses, the most central is taken."""
    waiting = [(0, len(words))] if words else []
    while waiting:
        first, last = waiting.pop()
        if last - first == 1 or words[last - 1].end - words[first].start <= _USUAL_SECONDS:
            yield first, last
            continue
        pauses = [
            (round(words[at].start - words[at - 1].end, 2), -abs(2 * at - first - last), at)
            for at in range(first + 1, last)
        ]
        waiting += reversed(list(pairwise([first, max(pauses)[-1], last])))


def short_utterances(stretches: Sequence[Stretch], lexicon: Lexicon) -> Iterator[Utterance]:
    """Those of one long utterance. What could not be aligned is left out."""
    count = 0
    for stretch in (each for each in stretches if each.item):
        words, times, whole = stretch.labels(lexicon)[0], stretch.times(), stretch.utterance
        limits = [times[0], *((a.end + b.start) / 2 for a, b in pairwise(words)), times[-1]]
        for first, last in phrases(words):
            count += 1
            yield replace(
                whole,
                id=f"{whole.id}-{count:05}",
                start=round(max(limits[first], words[first].start - _MARGIN), 3),
                end=round(min(limits[last], words[last - 1].end + _MARGIN), 3),
                words=tuple(word.text for word in words[first:last]),
                lines=(),
            )
