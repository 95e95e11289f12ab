"""Matching a recording and a transcript of any length, in time that grows with the length and not with its square.

Each window of the sound is looked for in the text: first where the last one ended, and failing that everywhere. A
passage that matches well gives an *anchor*. The best chain of anchors that are in order in both divides the two into
parts, each of which is small enough to be matched in full.
"""

from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlseg.alignment.matching import CAUTIOUS, Matcher, Path, Sound, best_run
from mlseg.alignment.rough_search import FILLER
from mlseg.alignment.script import Script

_WINDOW = 1000  # steps
_REACH = 1.6  # states of the text that are searched for each step of a window; fast speech has about one
_LOOKING_BACK = 5  # words
_FURTHEST = 8  # times the usual reach, after so many windows that were not found
_STATES_A_SEARCH = 6000  # while in doubt, a text is searched whole at least once in its length over this, in windows
_DISTANCE, _ANY_DISTANCE = 0.05, 30.0  # the cost of starting each word away from the expected place, and its limit
# Evidence is a passage's gain beyond `_CHANCE` a step. A window of clear speech has about 1,500, and of another
# language 200. The best wrong text within reach seldom has as much.
_CHANCE = 0.5
_LIKELY, _SURE = 80.0, 400.0
_WEAK = 0.35  # of the upper quartile of a recording's anchors' evidence
# In steps times states: what needs no anchors; what needs no weak ones; and the most that is matched at once.
_SMALL, _LARGE, _LARGEST = 2e7, 4e8, 1e9


class Anchor(NamedTuple):
    step: int
    word: int  # the one that begins at this step
    evidence: float


def _anchor(path: Path) -> tuple[Anchor, int] | None:
    """The middle of the passage that matches best, if any is likely; and the last word of that passage."""
    in_word = np.flatnonzero(path.owner >= 0)
    values = path.gain - _CHANCE * (path.owner >= 0)
    values[path.owner == FILLER] = values[in_word[1:][np.diff(path.owner[in_word]) > 1]] = -1e4
    begin, end, evidence = best_run(values)
    starts = in_word[1:][np.diff(path.owner[in_word]) == 1]
    starts = starts[(begin < starts) & (starts < end)]
    if evidence < _LIKELY or not len(starts):
        return None
    sums = values[begin:end].cumsum()
    step = int(starts[np.abs(sums[starts - begin] - evidence / 2).argmin()])
    return Anchor(step, int(path.owner[step]), evidence), int(path.owner[begin:end].max())


def _look_for(
    matcher: Matcher, window: Sound, script: Script, expected: int, words: range
) -> tuple[Anchor, int] | None:
    starts = np.minimum(_DISTANCE * np.abs(np.arange(words.start, words.stop + 1) - expected), _ANY_DISTANCE)
    path = matcher.search(window, script.part(words.start, words.stop), CAUTIOUS, starts)
    return _anchor(path._replace(owner=path.owner + words.start * (path.owner >= 0)))


def _anchors(matcher: Matcher, sound: Sound, script: Script) -> Iterator[Anchor]:
    """In order of time. The longer a doubt lasts, the more seldom the whole text is searched."""
    expected, missed, doubted, patience = 0, 0, 0, 1 + len(script.states) // _STATES_A_SEARCH
    for at in range(0, sound.steps, _WINDOW):
        window = sound.part(at, at + _WINDOW)
        reach = script.first[expected] + _REACH * _WINDOW * min(1 + missed, _FURTHEST)
        near = range(max(0, expected - _LOOKING_BACK), min(script.words, int(np.searchsorted(script.first, reach))))
        found = _look_for(matcher, window, script, expected, near)
        if window.in_gap.mean() < 0.9 and not (found and found[0].evidence >= _SURE):
            missed, doubted = missed + 1, doubted + 1
            if doubted.bit_count() == 1 or doubted % patience == 0:
                anywhere = _look_for(matcher, window, script, expected, range(script.words))
                if anywhere and anywhere[0].evidence > _LIKELY + (found[0].evidence if found else 0):
                    found = anywhere
        if found:
            (anchor, expected), missed = found, 0
            doubted *= anchor.evidence < _SURE
            yield anchor._replace(step=at + anchor.step)


def best_chain(anchors: list[Anchor]) -> list[Anchor]:
    """Of anchors in order of time, those with the most evidence in all that are in the order of the text too."""
    words, totals = np.array([-1, *(anchor.word for anchor in anchors)]), np.zeros(len(anchors) + 1)
    before = [0]
    for at, anchor in enumerate(anchors, 1):
        before.append(int((totals[:at] * (words[:at] < anchor.word)).argmax()))
        totals[at] = totals[before[-1]] + anchor.evidence
    chain, at = [], int(totals.argmax())
    while at:
        chain.append(anchors[at - 1])
        at = before[at]
    return chain[::-1]


def _size(script: Script, start: Anchor, end: Anchor) -> int:
    return (end.step - start.step) * int(script.first[end.word] - script.first[start.word])


def _trusted(chain: list[Anchor], sound: Sound, script: Script) -> list[Anchor]:
    """With the two ends. An anchor that is weak for this recording may be false, so it is used only if it is needed."""
    kept = [Anchor(0, 0, 0), Anchor(sound.steps, script.words, 0)]
    strong = _WEAK * np.percentile([anchor.evidence for anchor in chain] or [0], 75)
    for anchor in sorted(chain, key=lambda anchor: -anchor.evidence):
        at = bisect(kept, anchor)
        if anchor.evidence >= strong or _size(script, kept[at - 1], kept[at]) > _LARGE:
            kept.insert(at, anchor)
    return kept


def _even_cuts(script: Script, start: Anchor, end: Anchor) -> Iterator[tuple[int, int]]:
    """The first step and word of each part between two anchors. Many minutes with no match are shared out evenly."""
    steps, words = end.step - start.step, end.word - start.word
    count = 1 + int(np.sqrt(_size(script, start, end) / _LARGEST))
    return ((start.step + steps * n // count, start.word + words * n // count) for n in range(count))


def match_any_length(matcher: Matcher, sound: Sound, script: Script) -> Path:
    if sound.steps * len(script.states) <= _SMALL:
        return matcher.match(sound, script)
    anchors = _trusted(best_chain(list(_anchors(matcher, sound, script))), sound, script)
    cuts = [*(cut for pair in pairwise(anchors) for cut in _even_cuts(script, *pair)), anchors[-1][:2]]
    paths = []
    for (begin, first), (end, last) in pairwise(cuts):
        path = matcher.match(sound.part(begin, end), script.part(first, last))
        paths.append(path._replace(owner=path.owner + first * (path.owner >= 0)))
    return Path(*map(np.concatenate, zip(*paths, strict=True)))
