"""The model as a generator (paper, section 1): words, then states and durations, hidden trajectories, and cepstra.

An acoustic vector is a projection M of a window of frames, so neighbouring vectors depend on the same cepstra. The
cepstra c are those that explain them all best, by minimising

    sum_t (y_t - M' c_{t-4..t+4})' P_t (y_t - M' c_{t-4..t+4}) + ridge |c|^2

where P_t is the precision of a frame of its state. The same solve joins the hidden formants and their deltas.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded

from mlseg.features.cepstra import frame_times
from mlseg.language.lexicon import NOISE, SILENCE, Lexicon
from mlseg.model.alignment import FRAMES, STATE, UNIT, conform, phones_of, spread_phones
from mlseg.model.frontend import REACH, WINDOW
from mlseg.model.model import Model
from mlseg.model.parameters import Parameters
from mlseg.model.segments import frame_shapes
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

_PAUSE_MARKS = tuple(",.;:!?")

MAX_FRAMES = 30_000  # five minutes
PAUSE_FRAMES = 20
RIDGE = 0.02  # the precision of the zero-mean prior on each normalised cepstrum
_FORMANTS = 3


class Chance(NamedTuple):
    """A source of random draws, and the share of the model's deviations that trajectories and noise get."""

    rng: np.random.Generator
    spread: float = 1.0


class Draw(NamedTuple):
    """A row for each frame."""

    hidden: Array  # (T, q)
    acoustic: Array  # (T, D)
    component: Array  # (T,)


class Speech(NamedTuple):
    alignment: Array
    cepstra: Array  # those of a typical training speaker
    formants: Array | None  # (T, 3) Hz; None if the intermediate layer is not formants


def _pick(probabilities: Array, chance: Chance) -> int:
    return int(chance.rng.choice(len(probabilities), p=probabilities / probabilities.sum()))


def _pronounce(model: Model, words: Sequence[int], chance: Chance | None) -> tuple[Array, Array]:
    """The phones, between two silences; and the pronunciation that ends on each, or -1. Word 0 is a pause."""
    known = model.pronunciations
    likelihood = np.exp(-known.label_costs.astype(float)).reshape(-1, 2).sum(1)
    phones: list[int] = []
    ends: list[int] = []
    for word in (SILENCE, *words, SILENCE):
        if word == SILENCE and ends[-1:] == [SILENCE]:
            continue
        first, end = np.searchsorted(known.word, [word, word + 1])
        entry = first + (_pick(likelihood[first:end], chance) if chance else likelihood[first:end].argmax())
        phones += known.phones[known.first_phone[entry] : known.first_phone[entry + 1]].tolist()
        ends += [-1] * (len(phones) - len(ends) - 1) + [entry]
    return np.array(phones), np.array(ends)


def draw_stays(parameters: Parameters, states: Array, entered: Array, chance: Chance | None) -> Array:
    """Frames in each of a sequence of states, with repeats and skips. `entered` marks those that begin a phone."""
    lengths = np.arange(1, parameters.durations.shape[1] + 1)
    stays, skip = np.zeros(len(states)), 0.0
    for i, state in enumerate(states):
        repeat, _, jump = parameters.transitions[state]
        visit, durations = 1.0 if entered[i] else 1 - skip, parameters.durations[state]
        if chance is None:
            stays[i] = visit * (durations @ lengths) / (1 - repeat)
        elif visit := float(chance.rng.random() < visit):
            stays[i] = sum(lengths[_pick(durations, chance)] for _ in range(chance.rng.geometric(1 - repeat)))
        skip = visit * jump / (1 - repeat)
    return stays


def plan_segments(model: Model, words: Sequence[int], rate: float = 1.0, chance: Chance | None = None) -> Array:
    """Make up an alignment for the words, from the model's durations. `rate` divides every duration."""
    tree, (phones, ends) = model.tree, _pronounce(model, words, chance)
    rows = conform(spread_phones(phones, np.diff(tree.first_unit)[phones], ends, tree), tree, 1)
    phone = tree.phone_of_unit[rows[:, UNIT]]
    entered = rows[:, UNIT] == tree.first_unit[phone]
    stays = draw_stays(model.parameters, rows[:, STATE], entered, chance)
    stays[phone == SILENCE] = PAUSE_FRAMES / model.settings.silence_states  # learnt silences are mostly not pauses
    if stays.sum() / rate > MAX_FRAMES:
        raise MlsegError(f"this would last over {MAX_FRAMES // 6000} minutes; put each sentence on a line of its own")
    rows[:, FRAMES] = np.maximum(np.diff((stays / rate).cumsum().round(), prepend=0), entered)
    return conform(rows, tree, model.settings.max_duration)


def draw_trajectories(parameters: Parameters, alignment: Array, shift: Array, chance: Chance | None = None) -> Draw:
    """The mean, or a sample, of x and y along an alignment, with `shift` added to every x."""
    states, lengths = alignment[alignment[:, FRAMES] > 0][:, [STATE, FRAMES]].T
    model, first = parameters.linearised, parameters.first_component
    mixtures = (parameters.weights[first[state] : first[state + 1]] for state in states)
    chosen = first[states] + [_pick(weights, chance) if chance else weights.argmax() for weights in mixtures]
    varying, size = model.factors.shape[1:3]
    departures = np.zeros(parameters.means[chosen].shape)
    if chance:
        normal = chance.rng.standard_normal((len(chosen), varying, size, 1))
        departures[:, :varying] = chance.spread * (model.factors[chosen] @ normal)[..., 0]
    departures[:, 0] += shift
    segment, shapes = frame_shapes(parameters.basis.values, lengths)
    terms = parameters.means[chosen] + departures, model.means[chosen] + departures @ parameters.loading[chosen].mT
    hidden, acoustic = (np.einsum("tk,tkd->td", shapes, each[segment]) for each in terms)
    if chance:
        for component, frames in zip(chosen, np.split(acoustic, lengths.cumsum()[:-1]), strict=True):
            root = np.linalg.cholesky(parameters.noise[component])
            frames += chance.spread * chance.rng.standard_normal(frames.shape) @ root.T
    return Draw(hidden, acoustic, chosen[segment])


def solve_frames(matrix: Array, vectors: Array, covariances: Array, which: Array) -> Array:
    """The frames whose windows, projected by `matrix`, come closest to `vectors`. See the module's docstring.

    Vector t has the covariance `covariances[which[t]]`. The frames beyond each end are solved for too, and dropped.
    """
    width, size = len(matrix), len(matrix) // len(WINDOW)
    unknowns = (len(vectors) + 2 * REACH) * size
    bands, right = np.zeros((width, unknowns), order="F"), np.zeros(unknowns)
    bands[0] = RIDGE
    row, column = np.tril_indices(width)
    block = np.zeros((width, width), order="F")
    for kind in np.unique(which):
        weighted = np.linalg.solve(covariances[kind], matrix.T).T
        block[row - column, column] = (weighted @ matrix.T)[row, column]
        for frame in np.flatnonzero(which == kind):
            bands[:, frame * size :][:, :width] += block
            right[frame * size :][:width] += weighted @ vectors[frame]
    return solveh_banded(bands, right, overwrite_ab=True, lower=True).reshape(-1, size)[REACH:-REACH]


def generate(
    model: Model, words: Sequence[int], rate: float = 1.0, formant_scale: float = 1.0, chance: Chance | None = None
) -> Speech:
    """`formant_scale` multiplies the hidden formants, and reaches the cepstra through the synthesis mapping alone."""
    frontend, parameters = model.frontend, model.parameters
    has_formants, anchored = model.settings.formants, slice(frontend.anchored)
    shift = np.zeros(parameters.mapping.hidden_dim)
    mean, deviation = frontend.formants.mean[:_FORMANTS], np.sqrt(frontend.formants.variance[:_FORMANTS])
    if has_formants:
        shift[:_FORMANTS] = np.log(formant_scale) / deviation
    alignment = plan_segments(model, words, rate, chance)
    draw = draw_trajectories(parameters, alignment, shift, chance)
    used, which = np.unique(draw.component, return_inverse=True)
    middle = parameters.covariances[used, :1].sum(1)
    cepstra = solve_frames(frontend.matrix, draw.acoustic, parameters.frame_covariances(used), which)
    cepstra = frontend.cepstra.mean + np.sqrt(frontend.cepstra.variance) * cepstra[:, : len(frontend.cepstra.mean)]
    if not has_formants:
        return Speech(alignment, cepstra, None)
    uncertainty = middle[:, anchored, anchored] + model.settings.tracker_noise**2 * np.eye(frontend.anchored)
    tracks = solve_frames(frontend.anchor_matrix, draw.hidden[:, anchored], uncertainty, which)
    return Speech(alignment, cepstra, np.exp(mean + deviation * tracks[:, :_FORMANTS]))


def words_to_say(lexicon: Lexicon, tokens: tuple[str, ...]) -> list[int]:
    words = []
    for token in tokens:
        if NOISE in (own := lexicon.encode([token]) or [SILENCE]):
            raise MlsegError(f"the model's lexicon has no pronunciation for {token}")
        words += own + [SILENCE] * (token.endswith(_PAUSE_MARKS) and token[-1] != lexicon.words[own[-1]][-1])
    if not any(words):
        raise MlsegError("there are no words to say")
    return words


def track_rows(model: Model, key: str, speech: Speech) -> Iterator[tuple[object, ...]]:
    phones, frames = phones_of(speech.alignment, model.tree), len(speech.cepstra)
    tracks = [[None] * 3] * frames if speech.formants is None else speech.formants.round(1).tolist()
    for time, hertz, phone in zip(frame_times(frames), tracks, phones.phone.repeat(phones.frames), strict=True):
        yield key, f"{time:.4f}", *hertz, model.lexicon.phones[phone]
