"""The likeliest track of each formant through each marked segment, by the inverse map and continuity."""

import functools
from collections.abc import Sequence

import numpy as np

from mlseg.formants.columns import FORMANTS
from mlseg.formants.continuity import follow, glides, take_peaks
from mlseg.formants.evidence import Evidence, Frames
from mlseg.formants.grid import BINS, STEP, to_hertz
from mlseg.formants.inverse import WEIGHTS
from mlseg.formants.spectra import relative_to_peak
from mlseg.formants.tracker import EMPHASIS
from mlseg.nn.losses import softmax
from mlseg.nn.network import Network
from mlseg.runtime.jit import Array

# Within one vowel a formant moves less than in running speech, and hardly ever jumps. These were chosen on the
# development half of Hillenbrand's speakers.
_EVIDENCE_WEIGHT, _MOVES, _JUMP = 0.25, glides(np.ones(FORMANTS)), np.float32(1e-5)
_VEIL = 10 ** (-42 / 10)  # of the spectrum's peak; chosen on that half too
_REACHES = (7, 20)  # frames each way over which spectra are averaged
_USUAL_HINTS = np.array([0.19, 0.57, 2900])
_PEAK_WIDTH = 4


@functools.cache
def load_network(name: str) -> Network:
    with np.load(WEIGHTS / f"{name}.npz", allow_pickle=False) as arrays:
        return Network.from_arrays(arrays)


def describe_in_context(frames: Frames, hints: Array) -> Array:
    """The inputs of the inverse map for vowels.

    `hints` has a row for each segment: the F1 and F2 that its label stands for, as shares of the speaker's usual F3,
    and that F3 in Hz. Whatever is not known is 0.
    """
    contexts = [np.log(frames.average(frames.powers[:, 1::2], reach) + 1e-20) for reach in _REACHES]
    spectra, hints = relative_to_peak(np.hstack([frames.spectra, *contexts]).T), hints.repeat(frames.counts, axis=0)
    pitch = frames.average(
        np.column_stack([np.log(frames.f0 / 170), np.ones(len(frames))]) * frames.periodicity[:, None], 8
    )
    known = np.log(np.where(hints > 0, hints / _USUAL_HINTS, 1)) * (10, 10, 30)
    return np.column_stack([spectra, 5 * pitch, known, 3 * (hints[:, 1:] > 0)]).astype(np.float32)


def probabilities(frames: Frames, hints: Array, network: Network | None = None) -> Array:
    """Of each place on the formants' grids, (frames, 4, bins), before continuity."""
    scores = (network or load_network("vowels")).forward(describe_in_context(frames, hints))
    return softmax(scores.reshape(-1, FORMANTS, BINS))


def log_probabilities(frames: Frames, tokens: Sequence[Evidence], hints: Array) -> Array:
    """The mean of the probabilities from several hearings, so that what any of them finds stays a hypothesis.

    The spectra are heard as they are, and under a little white noise. That hides the faint resonances of the nose and
    the windpipe, which the map may take for formants. Each is heard with the speaker's size and without it.
    """
    peaks = frames.average((frames.powers / EMPHASIS.clip(0.01)).max(axis=1, keepdims=True), 10)
    spectra = frames.split(np.log(frames.powers + _VEIL * peaks * EMPHASIS + 1e-20))
    veiled = Frames([token._replace(spectra=own) for token, own in zip(tokens, spectra, strict=True)])
    told = (hints, hints * (1, 1, 0)) if hints[:, 2].any() else (hints,)
    return np.log(np.mean([probabilities(each, own) for each in (frames, veiled) for own in told], axis=0))


def posteriors(frames: Frames, scores: Array, expected: Array | None = None) -> Array:
    """Of each formant's place on the grid, given all the frames of its segment and any log weights for F1 to F3."""
    evidence = np.exp(np.maximum(_EVIDENCE_WEIGHT * (scores - scores.max(axis=2, keepdims=True)), -16))
    if expected is not None:
        evidence[:, : expected.shape[1]] *= np.exp(expected)
    return np.concatenate([follow(own, _MOVES, _JUMP) for own in frames.split(evidence)])


def best_tracks(posterior: Array) -> tuple[Array, Array]:
    """Frequencies in Hz, and the posterior's mean distance from them in log Hz, each (frames, 4)."""
    centre, _, distance = take_peaks(posterior.copy(), _PEAK_WIDTH)
    return to_hertz(centre), STEP * distance
