"""Matching a transcript with its sound, where either may have passages that the other lacks.

This is a rough alignment. A state's score is a log-likelihood ratio against speech at large, so text that was not said
gains little on average, however well or badly the model suits the recording.

The constants were chosen on transcripts that were damaged on purpose: of LibriSpeech's training speakers, clean and in
noise; of AN4's; and, with an English model, of Mboshi's and of half of VoxAngeles's languages.
"""

from typing import NamedTuple

import numpy as np

from mlseg.alignment.rough_search import FILLER, STEPS_AT_ONCE, Costs, StepScores, best_match
from mlseg.alignment.script import VARIANTS, Script
from mlseg.language.lexicon import NOISE, SILENCE
from mlseg.model.model import Model
from mlseg.runtime.jit import Array

STEP = 2  # frames that are scored as one

# The costs where the model fits well, where it fits poorly, and where it may tell nothing.
_BOLD = Costs(hurrying=1.0, filler=0.9, in_sound=4.0, dropping=26.0, word_floor=5.0, pause_floor=4.0)
CAUTIOUS = Costs()
_TRUSTING = Costs(hurrying=0.2, filler=-1.0, dropping=60.0, word_floor=2.5)
_FITS = 1.4, 2.2  # a step's mean gain in words, up to which the costs are cautious and from which they are bold
_DOUBTED_STEPS = 40  # with no gain, which are counted in that mean
_MUCH_REPLACED = 0.2  # of the steps in words
_PROOF = 80.0  # that a model is of use: the gain of a passage, beyond that of a poor fit

_TEMPERATURE = 2.0  # divides log-likelihoods, since neighbouring frames repeat each other's evidence
_SILENCE_COST = 1.5  # taken from the score of silence, which faint speech in noise resembles
_BACKGROUND = 256  # states that stand for speech at large
_PRIOR_STEPS, _SAMPLED_STEPS = 300, 500  # on which a state's mean likelihood ratio is taken to be one, and is measured
_NEAR_PAUSE = 3  # steps


class Sound(NamedTuple):
    """A row for each step."""

    vectors: Array  # the mean acoustic vector, and a one
    in_gap: Array  # whether the detector found no speech here

    @classmethod
    def of(cls, features: Array, in_gap: Array) -> Sound:
        """An odd frame at the end is a step of its own."""
        vectors = np.ones((-(-len(features) // STEP), features.shape[1] + 1), np.float32)
        vectors[:, :-1] = features[::STEP]
        vectors[: len(features) // STEP, :-1] += features[1::STEP]
        vectors[: len(features) // STEP, :-1] /= STEP
        return cls(vectors, in_gap[::STEP])

    @property
    def steps(self) -> int:
        return len(self.in_gap)

    def part(self, begin: int, end: int) -> Sound:
        return Sound(self.vectors[begin:end], self.in_gap[begin:end])


class Path(NamedTuple):
    """A value for each step."""

    owner: Array  # its word, PAUSE or FILLER
    gain: Array  # its score in its word; 0 outside words
    is_speech: Array  # whether it is more like speech than like silence


def best_run(values: Array) -> tuple[int, int, float]:
    """The start, end and sum of the consecutive values with the greatest sum."""
    sums = np.append(0, values.cumsum(dtype=float))
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    begin = end - int(sums[end::-1].argmin())
    return begin, end, float(sums[end] - sums[begin])


def _replaced(path: Path, script: Script) -> int:
    """How many steps of speech in fillers the dropped words could have taken."""
    dropped = len(script.states) - np.diff(script.first)[np.unique(path.owner[path.owner >= 0])].sum()
    return int(min(dropped, np.count_nonzero((path.owner == FILLER) & path.is_speech)))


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
            np.linalg.inv(np.tensordot(share, own.noise[:], 1) + spread + offsets.T * share @ offsets) / _TEMPERATURE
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
        silence = (self._silence @ vectors.T).max(0) - _SILENCE_COST
        likely = (self._states[self._background[::8]] @ vectors.T).max(0) > silence
        weights = self._evened(np.append(self._background, states), vectors[likely & ~sound.in_gap])
        chunks = (vectors[at : at + STEPS_AT_ONCE].T for at in range(0, len(vectors), STEPS_AT_ONCE))
        speech = np.concatenate([_log_mean_exp(weights[:_BACKGROUND] @ chunk) for chunk in chunks])
        pause = (silence - speech).clip(-costs.pause_floor, 0) * ~sound.in_gap
        quiet = np.convolve(
            np.pad(pause == 0, _NEAR_PAUSE, constant_values=True), np.ones(2 * _NEAR_PAUSE + 1), "valid"
        )
        return StepScores(
            np.column_stack([vectors, -np.maximum(speech, silence)]),
            np.column_stack([weights, np.ones(len(weights), np.float32)])[_BACKGROUND + places.reshape(VARIANTS, -1)],
            int(np.count_nonzero((kinds == kinds[:, :1]).all(1))),
            # The detector may miss speech in noise, so a word may lie in a gap. It gains nothing by lingering there.
            np.where(sound.in_gap, np.float32(costs.staying), np.float32(np.inf)),
            pause,
            np.clip(costs.filler, pause, -pause),
            costs.in_sound * (quiet < _NEAR_PAUSE),
        )

    def search(self, sound: Sound, script: Script, costs: Costs, starts: Array | None = None) -> Path:
        """See `best_match`."""
        cells = np.vstack([np.full(VARIANTS, -1), script.states])
        keys = np.ravel_multi_index((np.ptp(cells, axis=1) > 0, *cells.T + 1), (2, *[len(self._states) + 1] * VARIANTS))
        _, examples, kinds = np.unique(keys, return_index=True, return_inverse=True)
        scores = self._scores(sound, cells[examples], costs)
        owner, place = best_match(scores, kinds[1:], script, costs, starts)
        column, moved = kinds[place + 1], np.diff(place, prepend=place[0] - 1)
        fits = [np.einsum("td,td->t", scores.vectors, weights[column]) for weights in scores.weights]
        fit = np.max(fits, axis=0).clip(-costs.word_floor, scores.ceiling)
        gain = fit - costs.staying * (moved == 0) - costs.hurrying * (moved == 2)
        return Path(owner, gain * (column > 0), scores.pause < 0)

    def match(self, sound: Sound, script: Script) -> Path:
        """The best path through all of both. The worse the matched words fit, the more it takes to leave any out.

        Words that seem to have other speech in their place may only be in noise, so they are judged with caution.
        """
        path = self.search(sound, script, _BOLD)
        said = path.owner[path.owner >= 0]
        boldness = np.interp(path.gain.sum() / (len(said) + _DOUBTED_STEPS), _FITS, (0, 1))
        boldness *= _replaced(path, script) < _DOUBTED_STEPS
        if boldness < 1 and (len(np.unique(said)) < script.words or FILLER in path.owner):
            costs = Costs(*(low + boldness * (high - low) for low, high in zip(CAUTIOUS, _BOLD, strict=True)))
            path = self.search(sound, script, costs)
        is_proven = best_run(path.gain - _FITS[0] * path.is_speech)[2] >= _PROOF
        if not is_proven and _replaced(path, script) > _MUCH_REPLACED * np.count_nonzero(path.owner >= 0):
            return self.search(sound, script, _TRUSTING)
        return path
