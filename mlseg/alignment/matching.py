"""Matching a transcript with its sound, where either may have passages that the other lacks.

This is a rough alignment, by a Viterbi search with no beam. Between any two words the path may pause, pass through
*filler* (sound that is not in the transcript) or skip words. A state's score is a log-likelihood ratio against speech
at large, so text that was not said gains nothing on average, however well or badly the model suits the recording.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlseg.language.lexicon import NOISE, SILENCE
from mlseg.model.alignment import STATE, WORD, conform, spread_phones
from mlseg.model.model import Model
from mlseg.runtime.jit import Array, bare_kernel, float32, int64

STEP = 2  # frames that are scored as one
PAUSE, FILLER = -1, -2  # what a step belongs to, if not to a word


class Costs(NamedTuple):
    """In units of tempered log-likelihood. The defaults suit a model that fits the speech poorly."""

    staying: float = 1.5  # of another step in one state
    hurrying: float = 0.5  # of passing over a state
    filler: float = 0.2  # the gain of a step of speech in a filler; the best of wrong texts gains about as much
    edge: float = 5.0  # of each end of a filler, or of a run of skipped words
    in_phrase: float = 4.0  # more for that, where the text has no break
    in_sound: float = 8.0  # and where the sound has no pause
    dropping: float = 25.0  # of a run of skipped words
    skipping: float = 0.1  # of each of its words
    word_floor: float = 3.5  # the most that a step of a word costs, so that one odd sound cannot condemn it
    pause_floor: float = 2.5  # the same for a step of a pause
    silence: float = 1.5  # taken from the score of silence, which faint speech in noise resembles


# The constants here were chosen on transcripts that were damaged on purpose: of LibriSpeech's training speakers, clean
# and in noise; of AN4's; and, with an English model, of Mboshi's and of half of VoxAngeles's languages.
CAUTIOUS = Costs()
BOLD = Costs(hurrying=1.0, filler=0.9, in_sound=4.0, dropping=26.0, word_floor=5.0, pause_floor=4.0)
TRUSTING = Costs(hurrying=0.2, filler=-1.0, dropping=60.0, word_floor=2.5)
_MUCH_REPLACED, _PROOF = 0.2, 80.0  # a share of the words' steps; a passage's gain, beyond that of a poor fit
_FITS = 1.4, 2.2  # a step's mean gain in words, up to which the costs are cautious and from which they are bold
_DOUBTED_STEPS = 40  # with no gain, which are counted in that mean

_TEMPERATURE = 2.0  # divides log-likelihoods, since neighbouring frames repeat each other's evidence
_BACKGROUND = 256  # states that stand for speech at large
_PRIOR_STEPS, _SAMPLED_STEPS = 300, 500  # on which a state's mean likelihood ratio is taken to be one, and is measured
_VARIANTS = 3  # pronunciations of a word
_NEAR_PAUSE = 3  # steps
_CELLS_AT_ONCE, _STEPS_AT_ONCE = 1 << 25, 4096

# Three cells come before each word, and after the last. The others are the states of the words.
_FILLING, _SKIP, _JUNCTION = range(3)
_BETWEEN = 3
_BY_PAUSE, _BY_FILLER, _BY_WORD, _BY_SKIP = range(4)  # how a junction was reached


class Script(NamedTuple):
    """A transcript as tied states."""

    states: Array  # (cells, variants): a cell scores as the best of its states; -1 in a word with no pronunciation
    first: Array  # (words + 1,) where each word's states begin
    breaks: Array  # (words + 1,) whether a phrase begins here

    @property
    def words(self) -> int:
        return len(self.first) - 1

    def part(self, begin: int, end: int) -> "Script":
        first = self.first[begin : end + 1]
        return Script(self.states[first[0] : first[-1]], first - first[0], self.breaks[begin : end + 1])


class Sound(NamedTuple):
    """A row for each step."""

    vectors: Array  # the mean acoustic vector, and a one
    in_gap: Array  # whether the detector found no speech here

    @classmethod
    def of(cls, features: Array, in_gap: Array) -> "Sound":
        """An odd frame at the end is a step of its own."""
        vectors = np.ones((-(-len(features) // STEP), features.shape[1] + 1), np.float32)
        vectors[:, :-1] = features[::STEP]
        vectors[: len(features) // STEP, :-1] += features[1::STEP]
        vectors[: len(features) // STEP, :-1] /= STEP
        return cls(vectors, in_gap[::STEP])

    @property
    def steps(self) -> int:
        return len(self.in_gap)

    def part(self, begin: int, end: int) -> "Sound":
        return Sound(self.vectors[begin:end], self.in_gap[begin:end])


class Path(NamedTuple):
    """A value for each step."""

    owner: Array  # its word, PAUSE or FILLER
    gain: Array  # its score in its word; 0 outside words
    is_speech: Array  # whether it is more like speech than like silence


def _ranges(starts: Array, lengths: Array) -> Array:
    """The numbers from each start, end to end."""
    return np.arange(lengths.sum()) + (starts + lengths - lengths.cumsum()).repeat(lengths)


def _spelt(model: Model, entries: Array) -> tuple[Array, Array]:
    """The tied states of these pronunciations, said with no pause; and where each one's begin."""
    known, tree = model.pronunciations, model.tree
    lengths = known.first_phone[entries + 1] - known.first_phone[entries]
    phones = known.phones[_ranges(known.first_phone[entries], lengths)]
    last = np.full(len(phones), -1)
    last[lengths.cumsum() - 1] = entries
    rows = conform(spread_phones(phones, np.diff(tree.first_unit)[phones], last, tree), tree, 1)
    states = np.where(tree.phone_of_state[rows[:, STATE]] == NOISE, -1, rows[:, STATE])
    return states, np.append(0, np.flatnonzero(rows[:, WORD] >= 0) + 1)


def make_script(model: Model, words: Sequence[int], breaks: Array) -> Script:
    """A word has as many cells as its likeliest pronunciation has states. Its others are stretched to fit those."""
    known = model.pronunciations
    begin, end = np.searchsorted(known.word, np.array([words, np.add(words, 1)], known.word.dtype))
    entries = _ranges(begin, counts := end - begin)
    costs = known.label_costs.reshape(-1, 2)[entries].min(1)
    ranked, best = entries[np.lexsort((costs, np.arange(len(words)).repeat(counts)))], counts.cumsum() - counts
    states, first = _spelt(model, ranked[best])
    word = np.arange(len(words)).repeat(np.diff(first))
    share = (np.arange(len(word)) - first[word] + 0.5) / np.diff(first)[word]
    variants = np.repeat(states[:, None], _VARIANTS, axis=1)
    for rank in range(1, min(_VARIANTS, counts.max())):
        others, starts = _spelt(model, ranked[best + np.minimum(rank, counts - 1)])
        own = counts[word] > rank
        variants[own, rank] = others[starts[word] + (share * np.diff(starts)[word]).astype(int)][own]
    return Script(variants, first, breaks)


@bare_kernel
def _forward(
    scores: Array, columns: Array, junctions: Array, edges: Array, costs: Array, values: Array, ways: Array
) -> None:
    """Take `values[0]` through some steps, and note in `ways` how each cell was reached.

    The last three columns of `scores` have the scores of a pause and of a filler, and the cost of an edge.
    """
    staying, hurrying, dropping, skipping = costs[0], costs[1], costs[2], costs[3]
    old, new = values[0], values[1]
    for step in range(len(scores)):
        row, way = scores[step], ways[step]
        for cell in range(len(columns) - 2):
            stay, move, hurry = old[cell + 2] - staying, old[cell + 1], old[cell] - hurrying
            onward = move if move >= hurry else hurry
            way[cell + 2] = 0 if stay >= onward else 1 if move >= hurry else 2
            new[cell + 2] = stay if stay >= onward else onward
        for cell in range(len(columns)):
            new[cell] += row[columns[cell]]
        pause, filler, edge = row[-3], row[-2], row[-1]
        skipped = opened = float32(-np.inf)
        for word in range(len(junctions)):
            at, toll = junctions[word], edges[word] + edge
            way[at - 2], way[at - 1] = old[at] - toll > old[at - 2], opened > skipped
            new[at - 2] = max(old[at] - toll, old[at - 2]) + filler
            skipped = max(opened, skipped) - skipping
            best, came = old[at] + pause, _BY_PAUSE
            if new[at - 2] - toll > best:
                best, came = new[at - 2] - toll, _BY_FILLER
            if word and new[at - 3] > best:
                best, came = new[at - 3], _BY_WORD
            if skipped - toll > best:
                best, came = skipped - toll, _BY_SKIP
            new[at], new[at - 1], way[at], opened = best, -np.inf, came, best - toll - dropping
        old, new = new, old
    for cell in range(len(columns)):
        values[0, cell] = old[cell]


@bare_kernel
def _trace(ways: Array, word_of: Array, junctions: Array, cell: int, cells: Array) -> int:
    """Fill `cells` with each step's, back from the last; a pause has its junction. Returns the cell before them."""
    step = len(cells) - 1
    while step >= 0:
        way, word = int64(ways[step, cell]), word_of[cell]
        place = cell - junctions[word] + _JUNCTION
        if place == _SKIP:
            cell = junctions[word - 1] - 1 + way
        elif place == _JUNCTION and way != _BY_PAUSE:
            cell -= 2 if way == _BY_FILLER else 3 if way == _BY_WORD else 1
        else:
            cells[step] = cell
            step -= 1
            cell += 2 * way if place == _FILLING else -way
    return cell


class StepScores(NamedTuple):
    """What the search needs to know of each step."""

    vectors: Array  # (steps, D + 2)
    weights: Array  # (variants, kinds of cell, D + 2): a cell's score is the best of its products with the vector
    varied: int  # the kinds from this one on have more than one state
    ceiling: Array  # the most that a cell may score
    pause: Array
    filler: Array
    edge: Array

    def rows(self, part: slice, costs: Costs) -> Array:
        """The scores as `_forward` takes them. The first kind of cell is that of a word with no pronunciation."""
        vectors = self.vectors[part]
        scores = np.empty((len(vectors), self.weights.shape[1] + 3), np.float32)
        np.matmul(vectors, self.weights[0].T, out=scores[:, :-3])
        for weights in self.weights[1:, self.varied :]:
            np.maximum(scores[:, self.varied : -3], vectors @ weights.T, out=scores[:, self.varied : -3])
        scores[:, 0], scores[:, -3:] = np.where(self.pause[part] < 0, self.filler[part] + costs.staying, 0), 0
        np.maximum(scores, -costs.word_floor, out=scores)
        limited = np.flatnonzero(self.ceiling[part] < np.inf)
        scores[limited] = np.minimum(scores[limited], self.ceiling[part][limited, None])
        scores[:, -3], scores[:, -2], scores[:, -1] = self.pause[part], self.filler[part], self.edge[part]
        return scores


def best_match(
    scores: StepScores, kinds: Array, script: Script, costs: Costs, starts: Array | None = None
) -> tuple[Array, Array]:
    """Each step's owner, and its place among the script's cells if it is in a word. `kinds` has each of those cells'.

    With `starts`, the cost of starting before each word, the path may start anywhere and end anywhere. To bound the
    memory, a large search keeps only the values at the start of each chunk of steps, and does the chunk again.
    """
    order = np.arange(script.words + 1)
    junctions = script.first + _BETWEEN * order + _JUNCTION
    word_of = order.repeat(np.append(np.diff(script.first), 0) + _BETWEEN)
    place = np.arange(len(word_of)) - junctions[word_of] + _JUNCTION
    columns = np.zeros(len(word_of), np.uint32)
    columns[place > _JUNCTION] = kinds
    edges = (costs.edge + costs.in_phrase * ~script.breaks).astype(np.float32)
    moves = np.array([costs.staying, costs.hurrying, costs.dropping, costs.skipping], np.float32)
    values = np.full((2, len(columns)), -np.inf, np.float32)
    if starts is None:
        values[0, junctions] = -(costs.dropping + edges[0] + edges + costs.skipping * order) * (order > 0)
    else:
        values[0, junctions] = values[0, junctions - _JUNCTION] = -starts
    steps = len(scores.pause)
    size = min(steps, _STEPS_AT_ONCE, max(1, _CELLS_AT_ONCE // len(columns)))
    chunks, saved = [slice(at, at + size) for at in range(0, steps, size)], []
    ways, cells = np.empty((size, len(columns)), np.uint8), np.empty(steps, np.int64)
    for chunk in chunks:
        saved.append(values[0].copy())
        _forward(scores.rows(chunk, costs), columns, junctions, edges, moves, values, ways)
    cell = int(junctions[-1] if starts is None else values[0].argmax())
    for chunk in reversed(chunks):
        values[0] = saved.pop()
        if chunk is not chunks[-1]:
            _forward(scores.rows(chunk, costs), columns, junctions, edges, moves, values, ways)
        cell = _trace(ways, word_of, junctions, cell, cells[chunk])
    owner = np.where(place[cells] == _FILLING, FILLER, np.where(place[cells] == _JUNCTION, PAUSE, word_of[cells]))
    return owner, np.where(owner >= 0, cells - _BETWEEN * (owner + 1), -1)


def best_run(values: Array) -> tuple[int, int, float]:
    """The start, end and sum of the consecutive values with the greatest sum."""
    sums = np.append(0, values.cumsum(dtype=float))
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    begin = end - int(sums[end::-1].argmin())
    return begin, end, float(sums[end] - sums[begin])


def _is_unproven(path: Path, script: Script) -> bool:
    """Whether much text was dropped for fillers that could have held it, and nothing shows the model to be any good."""
    said = path.owner[path.owner >= 0]
    dropped = len(script.states) - np.diff(script.first)[np.unique(said)].sum()
    replaced = min(dropped, np.count_nonzero((path.owner == FILLER) & path.is_speech))
    return bool(replaced > _MUCH_REPLACED * len(said) and best_run(path.gain - _FITS[0] * path.is_speech)[2] < _PROOF)


def _log_mean_exp(scores: Array) -> Array:
    """Of each column."""
    best = scores.max(0)
    return best + np.log(np.exp(scores - best).mean(0))


class Matcher:
    """A model's states as Gaussians with one covariance, so that their scores are linear in the acoustic vector."""

    def __init__(self, model: Model) -> None:
        own, phones = model.unadapted or model.parameters, model.tree.phone_of_state
        means, frames, first = own.acoustic_means[:, 0], own.frames + 1e-3, own.first_component[:-1]
        centres = np.add.reduceat(frames[:, None] * means, first) / np.add.reduceat(frames, first)[:, None]
        share, offsets = frames * (phones[own.state] > NOISE), means - centres[own.state]
        share /= share.sum()
        spread = np.tensordot(
            share[:, None, None] * own.loading @ own.covariances[:, :1].sum(1), own.loading, ([0, 2],) * 2
        )
        precision = (
            np.linalg.inv(np.tensordot(share, own.noise, 1) + spread + offsets.T * share @ offsets) / _TEMPERATURE
        )

        def weights(means: Array) -> Array:
            rows = means @ precision
            return np.column_stack([rows, -0.5 * (rows * means).sum(1)]).astype(np.float32)

        self._states, self._silence = weights(centres), weights(means[phones[own.state] == SILENCE])
        reached = np.add.reduceat(share, first).cumsum()
        self._background = np.searchsorted(reached, (np.arange(_BACKGROUND) + 0.5) / _BACKGROUND)

    def _evened(self, states: Array, vectors: Array) -> Array:
        """The states' weights, such that each one's likelihood ratio averages one over these steps of speech.

        Noise, or another language, makes a few states fit everything. They would be stretched over their neighbours.
        """
        weights, sample = self._states[states], vectors[:: 1 + len(vectors) // _SAMPLED_STEPS].T
        if len(vectors):
            ratios = weights @ sample - _log_mean_exp(self._states[self._background] @ sample)
            mean = np.exp(ratios.clip(max=np.log(_BACKGROUND, dtype=np.float32))).mean(1)
            weights[:, -1] -= np.log((mean * len(vectors) + _PRIOR_STEPS) / (len(vectors) + _PRIOR_STEPS))
        return weights

    def _scores(self, sound: Sound, kinds: Array, costs: Costs) -> StepScores:
        """`kinds` has the states of each kind of cell, with those that have only one first."""
        vectors, (states, places) = sound.vectors, np.unique(kinds.T.ravel(), return_inverse=True)
        silence = (self._silence @ vectors.T).max(0) - costs.silence
        likely = (self._states[self._background[::8]] @ vectors.T).max(0) > silence
        weights = self._evened(np.append(self._background, states), vectors[likely & ~sound.in_gap])
        chunks = (vectors[at : at + _STEPS_AT_ONCE].T for at in range(0, len(vectors), _STEPS_AT_ONCE))
        speech = np.concatenate([_log_mean_exp(weights[:_BACKGROUND] @ chunk) for chunk in chunks])
        pause = (silence - speech).clip(-costs.pause_floor, 0) * ~sound.in_gap
        quiet = np.convolve(
            np.pad(pause == 0, _NEAR_PAUSE, constant_values=True), np.ones(2 * _NEAR_PAUSE + 1), "valid"
        )
        return StepScores(
            np.column_stack([vectors, -np.maximum(speech, silence)]),
            np.column_stack([weights, np.ones(len(weights), np.float32)])[_BACKGROUND + places.reshape(_VARIANTS, -1)],
            int(np.count_nonzero((kinds == kinds[:, :1]).all(1))),
            # The detector may miss speech in noise, so a word may lie in a gap. It gains nothing by lingering there.
            np.where(sound.in_gap, np.float32(costs.staying), np.float32(np.inf)),
            pause,
            np.clip(costs.filler, pause, -pause),
            costs.in_sound * (quiet < _NEAR_PAUSE),
        )

    def search(self, sound: Sound, script: Script, costs: Costs, starts: Array | None = None) -> Path:
        """See `best_match`."""
        cells = np.vstack([np.full(_VARIANTS, -1), script.states])
        keys = np.ravel_multi_index(
            (np.ptp(cells, axis=1) > 0, *cells.T + 1), (2, *[len(self._states) + 1] * _VARIANTS)
        )
        _, examples, kinds = np.unique(keys, return_index=True, return_inverse=True)
        scores = self._scores(sound, cells[examples], costs)
        owner, place = best_match(scores, kinds[1:], script, costs, starts)
        column, moved = kinds[place + 1], np.diff(place, prepend=place[0] - 1)
        fits = [np.einsum("td,td->t", scores.vectors, weights[column]) for weights in scores.weights]
        fit = np.max(fits, axis=0).clip(-costs.word_floor, scores.ceiling)
        gain = fit - costs.staying * (moved == 0) - costs.hurrying * (moved == 2)
        return Path(owner, gain * (column > 0), scores.pause < 0)

    def match(self, sound: Sound, script: Script) -> Path:
        """The best path through all of both. The worse the matched words fit, the more it takes to leave any out."""
        path = self.search(sound, script, BOLD)
        said = path.owner[path.owner >= 0]
        boldness = np.interp(path.gain.sum() / (len(said) + _DOUBTED_STEPS), _FITS, (0, 1))
        if boldness < 1 and (len(np.unique(said)) < script.words or FILLER in path.owner):
            path = self.search(
                sound, script, Costs(*(a + boldness * (b - a) for a, b in zip(CAUTIOUS, BOLD, strict=True)))
            )
        return self.search(sound, script, TRUSTING) if _is_unproven(path, script) else path
