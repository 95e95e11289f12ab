"""Sharing a long recording's transcript among its pieces.

The pieces are recognised with an n-gram of the transcript itself. A run of words on which the two agree is a *match*.
The recording is cut at the pauses inside matches, and around any stretch where speech and text part company.
"""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from mlseg.corpus.corpus import Corpus
from mlseg.graph.acceptor import from_ngrams
from mlseg.graph.graph import GraphCompiler
from mlseg.language.lexicon import NOISE
from mlseg.language.ngram import estimate_ngrams
from mlseg.language.wer import align_words
from mlseg.model.alignment import FRAMES, WORD
from mlseg.model.model import Model
from mlseg.model.weights import without_network
from mlseg.runtime.jit import Array
from mlseg.runtime.workers import Workers
from mlseg.search.passes import SearchSettings, prepare_search, run_pass

_SURE_RUN, _SHORTEST_RUN = 6, 3  # words
_SURPLUS = 4  # words on one side of a gap, beyond the other's, that show a passage to be missing


class Match(NamedTuple):
    written: int
    heard: int
    length: int


class Cut(NamedTuple):
    frame: int
    word: int  # how many words of the transcript come before it


def hear(model: Model, words: list[int], pieces: Corpus, firsts: dict[str, int], workers: Workers) -> Array:
    """Rows of word, first frame and end, in the recording. `firsts` has each piece's first frame."""
    word_of, rows = np.full(len(model.lexicon.words), -1), [np.empty((0, 3), int)]
    word_of[words] = words
    word_of[: NOISE + 1] = -1
    if word_of.max() < 0:
        return rows[0]
    graph = GraphCompiler(model).compile(from_ngrams(estimate_ngrams([words], model.lexicon, 3), word_of))
    weights = without_network(model.weights)
    plan, pieces = prepare_search(model, pieces, graph, weights, SearchSettings(adapt_passes=1), workers)
    for item, result in run_pass(plan, pieces, workers, "matching"):
        if not isinstance(result, str):
            last = result.alignment[:, WORD] >= 0
            edges = firsts[item.id] + np.append(0, result.alignment[:, FRAMES].cumsum()[last])
            rows.append(np.stack([model.pronunciations.word[result.alignment[last, WORD]], edges[:-1], edges[1:]], 1))
    heard = np.concatenate(rows)
    heard = heard[heard[:, 0] > NOISE]
    return heard[heard[:, 1].argsort()]


def _sure_matches(written: Sequence[int], heard: Sequence[int]) -> list[Match]:
    matches, row, column = [], 0, 0
    pairs = align_words(list(map(str, written)), list(map(str, heard)))
    for same, group in groupby(pairs, lambda pair: pair[0] == pair[1]):
        run = list(group)
        if same and len(run) >= _SURE_RUN:
            matches.append(Match(row, column, len(run)))
        row, column = row + sum(pair[0] is not None for pair in run), column + sum(pair[1] is not None for pair in run)
    return matches


def find_matches(written: Sequence[int], heard: Sequence[int]) -> list[Match]:
    """In order, from one at the very start to one at the very end; those two may be empty.

    Edit distance finds the long runs. It is as happy to match stray words as a short run, so gaps are searched anew.
    """
    matches = [Match(0, 0, 0)]
    for after in [*_sure_matches(written, heard), Match(len(written), len(heard), 0)]:
        before = matches.pop()
        row, column, (last_row, last_column, _) = before.written + before.length, before.heard + before.length, after
        while before.length and row < last_row and column < last_column and written[row] == heard[column]:
            row, column = row + 1, column + 1
        while (
            after.length and row < last_row and column < last_column and written[last_row - 1] == heard[last_column - 1]
        ):
            last_row, last_column = last_row - 1, last_column - 1
        blocks = SequenceMatcher(None, written[row:last_row], heard[column:last_column], False).get_matching_blocks()
        matches.append(before._replace(length=row - before.written))
        matches += [Match(row + a, column + b, size) for a, b, size in blocks if size >= _SHORTEST_RUN]
        matches.append(Match(last_row, last_column, after.length + after.written - last_row))
    return matches


def choose_cuts(written: Sequence[int], heard: Array, pauses: Sequence[int], frames: int) -> list[Cut]:
    """Cuts in order, from the start of the recording to its end. Two at one frame enclose words that were not said."""
    matches = find_matches(written, heard[:, 0].tolist())
    between = (np.append(0, heard[:, 2]) + np.append(heard[:, 1], frames)) // 2  # a frame before each word heard
    between[-1], between[0] = frames, 0
    position = np.full(len(between), -1)  # in the transcript, before each word heard, where that is sure
    cuts = {Cut(0, 0), Cut(frames, len(written))}
    for (row, column, length), after in pairwise([*matches, matches[-1]._replace(written=-1)]):
        position[column + 1 : column + length] = np.arange(row + 1, row + length)
        if after.written < 0:
            break
        row, column = row + length, column + length
        fewer, more = sorted([after.written - row, after.heard - column])
        if after.written == row:
            position[column : after.heard + 1] = row
        if more >= 2 * fewer + _SURPLUS and len(heard):
            cuts |= {Cut(int(between[column]), row), Cut(int(between[after.heard]), after.written)}
    following = position[np.searchsorted(heard[:, 1], pauses)]
    return sorted(cuts | {Cut(frame, int(word)) for frame, word in zip(pauses, following, strict=True) if word >= 0})
