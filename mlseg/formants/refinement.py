"""From a hypothesis to a measurement: a small network looks closely at the spectrum around each formant.

It sees that part of the spectrum over several spans of time, and the poles of linear prediction in it. So it can take
a clear formant from one frame, and a faint one from the whole vowel. Its answer is a histogram about the hypothesis.
"""

from typing import NamedTuple

import numpy as np

from mlseg.formants.evidence import Frames
from mlseg.formants.grid import to_bins
from mlseg.formants.hypotheses import load_network
from mlseg.formants.spectra import BANDS
from mlseg.formants.tracker import to_poles
from mlseg.nn.losses import softmax
from mlseg.nn.network import Network
from mlseg.runtime.jit import Array, kernel

FORMANTS = 3
_STEPS = np.array([31.25, 55, 62.5], np.float32)  # Hz between the points that the network sees of each formant
_SEEN = np.arange(-10, 11, dtype=np.float32)  # those points, in steps from the hypothesis
_ANSWERS = np.arange(-10, 10.1, 0.5, dtype=np.float32)  # the histogram's bins
OUTPUTS = len(_ANSWERS) + 2  # after them come "the formant is elsewhere" and "the sound has no formants"
_REACHES = (3, 8, 20)  # frames each way over which spectra are averaged
_OUTLINE = slice(3, None, 5)  # the bands that show the network the whole spectrum
_FLOOR = -17.0  # nepers below a frame's peak


class Refined(NamedTuple):
    """Each array starts with (frames, 3)."""

    hertz: Array  # (..., bins) the histogram's bins
    histogram: Array  # (..., bins) given that the formant is among them
    elsewhere: Array  # the probability that it is not, given that there is one
    absent: Array  # the probability that the sound has no formants


@kernel
def _look_up(rows: Array, places: Array, result: Array) -> None:
    """Interpolate each frame's row, (frames, n), at its places, (frames, m), which lie within it."""
    for t in range(len(rows)):
        for i in range(places.shape[1]):
            left = min(int(places[t, i]), rows.shape[1] - 2)
            result[t, i] = rows[t, left] + (places[t, i] - left) * (rows[t, left + 1] - rows[t, left])


@kernel
def _pole_marks(poles: Array, widths: Array, centres: Array, step: float, count: int) -> Array:
    """Each pole's sharpness, shared between the two points beside it: (frames, count)."""
    marks = np.zeros((len(centres), count), np.float32)
    for t in range(len(centres)):
        for p in range(len(poles)):
            place = (poles[p, t] - centres[t]) / step + count // 2
            if 0 <= place < count - 1:
                left, weight = int(place), 1 / (1 + (widths[p, t] / 200) ** 2)
                marks[t, left] += weight * (left + 1 - place)
                marks[t, left + 1] += weight * (place - left)
    return marks


def describe_closely(frames: Frames, scores: Array, guess: Array) -> Array:
    """The network's inputs, (3, frames, inputs), from the inverse map's log probabilities and hypotheses in Hz."""
    peak, count = frames.spectra.max(axis=1, keepdims=True), len(_SEEN)
    views = [frames.spectra, frames.spectra[frames.shifted(-2)], frames.spectra[frames.shifted(2)]]
    views += [np.log(frames.average(frames.powers, reach) + 1e-20) for reach in _REACHES]
    views = [np.maximum(view - peak, _FLOOR) for view in views]
    poles, now = frames.poles, np.arange(len(frames))
    nearest, bandwidth, support = to_poles(guess, *poles)
    common = np.column_stack(
        [
            (views[-2][:, _OUTLINE] + 6) / 4,
            3 * np.log(guess / (550, 1600, 2800, 3900)),
            *(2 * np.log(frames.f0 / 170), frames.periodicity, frames.average(frames.periodicity[:, None], 8)),
            *(
                np.log1p(now - frames.first) - 1.5,
                np.log1p(frames.last - now) - 1.5,
                peak / 2,
                frames.edge / 4000 - 1.5,
            ),
        ]
    )
    bins = to_bins(guess[:, None] + np.append(_STEPS, 0) * _SEEN[:, None].clip(-guess[:, None] / 70)).clip(0, 63)
    inputs = []
    for k, step in enumerate(_STEPS):
        centre = np.ascontiguousarray(guess[:, k])
        places = np.interp(centre[:, None] + step * _SEEN, BANDS, np.arange(len(BANDS))).astype(np.float32)
        close = np.empty((len(views) + 1, len(frames), count), np.float32)
        for view, result in zip(views, close, strict=False):
            _look_up(view, places, result)
        _look_up(np.ascontiguousarray(scores[:, k]), np.ascontiguousarray(bins[..., k], np.float32), close[-1])
        heights = close[:-1].mean(axis=2, keepdims=True)
        close[:-1] -= heights
        marks = _pole_marks(*poles, centre, step, count)
        offset = (nearest[:, k] - centre) / step
        own = [
            *(*close[:-1], close[-1].clip(-10) / 3 + 1.5, marks, frames.average(marks, 4)),
            *((heights[0] + 6) / 3, *(heights[1:] - heights[0])),
            *(offset / 2, offset * support[:, k] / 3, support[:, k], np.log(bandwidth[:, k] / 150)),
            *(np.tanh((nearest[frames.shifted(lag), k] - centre) / (6 * step)) * 3 for lag in (-6, -3, -1, 1, 3, 6)),
            *(np.tanh((frames.average(nearest, reach)[:, k] - centre) / (6 * step)) * 3 for reach in _REACHES),
            np.broadcast_to(np.arange(FORMANTS) == k, (len(frames), FORMANTS)),
            common,
        ]
        inputs.append(np.concatenate([part.reshape(len(frames), -1) for part in own], axis=1, dtype=np.float32))
    return np.stack(inputs)


def in_steps(hertz: Array, guess: Array) -> Array:
    """How far F1 to F3 are from their hypotheses, on the scale of the network's answers."""
    return (hertz[:, :FORMANTS] - guess[:, :FORMANTS]) / _STEPS


def wanted_histograms(steps: Array) -> Array:
    """The network's targets. NaN stands for a sound with no formants."""
    bells = np.exp(-0.5 * np.minimum(((_ANSWERS - steps.clip(*_ANSWERS[[0, -1]])[:, None]) / 0.3) ** 2, 60))
    is_near = np.abs(steps) <= _ANSWERS[-1]
    bells = np.where(is_near[:, None], bells / bells.sum(axis=1, keepdims=True), 0)
    return np.column_stack([bells, np.abs(steps) > _ANSWERS[-1], np.isnan(steps)])


def refine(frames: Frames, scores: Array, guess: Array, network: Network | None = None) -> Refined:
    inputs = describe_closely(frames, scores, guess)
    outputs = (network or load_network("refiner")).forward(inputs.reshape(-1, inputs.shape[2]))
    outputs = outputs.reshape(FORMANTS, len(frames), OUTPUTS).transpose(1, 0, 2)
    hertz = guess[:, :FORMANTS, None] + _STEPS[:, None] * _ANSWERS
    return Refined(
        hertz,
        *(softmax(outputs[..., :-2].copy()), softmax(outputs[..., :-1].copy())[..., -1], softmax(outputs)[..., -1]),
    )
