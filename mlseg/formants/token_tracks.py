"""A segment's measured tracks: the frequencies, how far to trust them, and where there was nothing to measure."""

from typing import NamedTuple

import numpy as np

from mlseg.formants.evidence import Frames
from mlseg.formants.hypotheses import best_tracks
from mlseg.formants.refinement import FORMANTS, refine
from mlseg.formants.spectra import NARROWEST_BAND
from mlseg.formants.tracker import UNKNOWN_SPREAD, to_poles
from mlseg.runtime.jit import Array

# These were chosen on the development half of Hillenbrand's speakers, clean and in noise.
_NOISY, _CLEAN = 22, 30  # dB above the background
_POLE_SHARES = (0.15, 0.85)  # of the answer, in a noisy frame and in a clean one
_WEAK_POLES = 0.2
_HYPOTHESIS_SHARE = np.array([0, 0.3, 0.3], np.float32)  # the grid of F1 is too coarse to help
_FAINT = 35.0  # Hz of spread in the refiner's histogram, at which a frame leans halfway on its neighbours
_LEAN = np.array([0.992, 1, 0.997], np.float32)  # takes out the median error
_SPREAD_SCALES = np.array([1.1, 1.3, 1.3], np.float32)
_DISAGREEMENT_SCALE, _DOUBT_SCALE, _SPEED_SCALE = 0.3, 0.25, 0.55

_UNVOICED_SPREAD = np.array([0.07, 0.015, 0], np.float32)  # of the frequency; from synthetic whisper
_FIRMLY_PERIODIC, _RINGING = 0.75, 0.3  # a correlation, and a distance from F1 in log Hz; from the same
_DOUBTFUL = 0.15  # the probability of no formants at which a frame with no voicing either is left empty
_BELOW_EDGE = 150  # Hz


class Tracks(NamedTuple):
    """A segment's frames. Whatever could not be measured is NaN."""

    places: Array  # (frames,) their centres, as shares of the segment's length
    f0: Array  # (frames,)
    hertz: Array  # (frames, 3)
    deviations: Array  # (frames, 3)
    likeliest: Array  # (frames, 3) the frequencies, measured or not


def _median(hertz: Array, histogram: Array) -> Array:
    below = histogram.cumsum(axis=2)
    middle = (below < 0.5).sum(axis=2, keepdims=True)
    centre, reached, mass = (np.take_along_axis(each, middle, axis=2)[..., 0] for each in (hertz, below, histogram))
    return centre + (0.5 - (reached - 0.5) / mass) * (hertz[..., 1] - hertz[..., 0])


def _is_voiced(frames: Frames, f1: Array) -> Array:
    """Breath that rings in F1 looks periodic too, but only loosely and for a few frames at a time."""
    is_loose = frames.average(frames.periodicity[:, None], 4)[:, 0] < _FIRMLY_PERIODIC
    return (frames.voicing >= 0.5) & ~(is_loose & (np.abs(np.log(frames.f0 / f1)) < _RINGING))


def _has_formants(frames: Frames, is_vowel: Array, is_voiced: Array, absent: Array) -> Array:
    """For each frame, whether it is a voice. In a vowel it need not be periodic, so creak and whisper count."""
    absent = frames.average(absent.mean(axis=1, keepdims=True), 3)[:, 0]
    is_heard = (frames.prominence > 0) & (frames.edge >= NARROWEST_BAND)
    return is_heard & np.where(is_voiced, absent < 0.5, is_vowel.repeat(frames.counts) & (absent < _DOUBTFUL))


def measure_tracks(frames: Frames, is_vowel: Array, scores: Array, posterior: Array) -> list[Tracks]:
    """Each segment's, about the likeliest hypothesis.

    Linear prediction is the more exact in a clean recording, but noise draws its poles aside. So the networks have
    more of a say, the nearer a frame is to the background.
    """
    guess, doubt = best_tracks(posterior)
    refined = refine(frames, scores, guess)
    poles, _, support = (each[:, :FORMANTS] for each in to_poles(guess, *frames.poles))
    median = _median(refined.hertz, refined.histogram)
    spread = (refined.histogram * np.abs(refined.hertz - median[..., None])).sum(axis=2)
    hertz = median + _HYPOTHESIS_SHARE * (guess[:, :FORMANTS] - median)
    share = np.interp(frames.prominence, (_NOISY, _CLEAN), _POLE_SHARES).astype(np.float32)[:, None]
    hertz += share / (1 + np.square(_WEAK_POLES / support)) * (poles - hertz)
    hertz += (frames.average(hertz, 3) - hertz) / (1 + np.square(_FAINT / spread))
    hertz = np.sort(_LEAN * hertz, axis=1)

    is_voiced = _is_voiced(frames, hertz[:, 0])
    speed = (hertz[frames.shifted(1)] - hertz[frames.shifted(-1)]) / 2
    parts = (
        *(_SPREAD_SCALES * spread, _DISAGREEMENT_SCALE * (poles - median)),
        *(_DOUBT_SCALE * doubt[:, :FORMANTS] * hertz, _SPEED_SCALE * speed),
        _UNVOICED_SPREAD * hertz * (1 - frames.average(is_voiced[:, None], 3)),
    )
    deviations = np.sqrt(np.square(parts).sum(axis=0))
    is_voice = _has_formants(frames, is_vowel, is_voiced, refined.absent)
    is_given = is_voice[:, None] & (hertz < frames.edge[:, None] - _BELOW_EDGE)
    is_given &= deviations < UNKNOWN_SPREAD[:FORMANTS] * hertz
    f0 = np.where(is_voiced, frames.f0, np.nan)
    columns = (frames.places, f0, np.where(is_given, hertz, np.nan), np.where(is_given, deviations, np.nan), hertz)
    return [Tracks(*own) for own in zip(*map(frames.split, columns), strict=True)]
