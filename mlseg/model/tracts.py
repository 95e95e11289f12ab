"""Vocal tract length normalisation (VTLN) from formants, for which one utterance is enough.

A voice's mean log formants are compared with those of the model's training speakers, which its intermediate layer is
anchored to. Its cepstra are then warped along the frequency axis, to take out most of the difference.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from mlseg.features.anchors import ANCHORED_FORMANTS, formant_stats
from mlseg.features.audio import Samples, read_audio
from mlseg.features.cepstra import MAX_DEFAULT_RATE, MfccSettings
from mlseg.features.perturb import warp_matrix
from mlseg.formants import columns
from mlseg.formats.datadir import Utterance
from mlseg.model.model import Model
from mlseg.runtime.jit import Array
from mlseg.runtime.settings import about

Vtln = Annotated[bool, about("Warp each voice to the training speakers' formants, in a model on cepstra.")]

# These four were chosen on held-out training speakers; docs/search.md has the measurements.
_WEIGHTS = np.array([0.15, 0.15, 0.7])  # F3 depends least on which vowels were said
_SHARE = 0.9  # of the difference that is taken out
_PITCH_FRAMES = 25.0  # the pitch counts as so many frames of formants, which matters only in a word or two
_FURTHEST = 0.3  # in log frequency
# The weighted mean of the log formants against log F0: a line through the training speakers of AN4 and LibriSpeech.
_BY_PITCH = np.polynomial.Polynomial([6.238, 0.263])


class Tract(NamedTuple):
    """What some speech shows of a voice. Each field has a value for F1 to F3, and then for F0."""

    frames: Array
    log_sums: Array


def can_normalise(model: Model) -> bool:
    """An encoder has heard every kind of voice, and its vectors cannot be warped."""
    return model.settings.formants and model.encoder is None


def measure_tract(utterance: Utterance, kept: Array, features: MfccSettings) -> Tract:
    samples = read_audio(utterance, MAX_DEFAULT_RATE, channel=features.channel, allow_pipes=features.allow_pipes)
    return tract_of_samples(samples, kept)


def tract_of_samples(samples: Samples, kept: Array) -> Tract:
    """From those frames of the 16 kHz samples that are `kept`. A formant that is in doubt counts for less."""
    from mlseg.formants.inverse import load_map
    from mlseg.formants.tracker import FormantSettings, track

    tracks = track([samples], load_map(FormantSettings().inverse_map))
    tracks = tracks[: len(kept)][kept[: len(tracks)]]
    formants, pitch = formant_stats(tracks).leading(ANCHORED_FORMANTS), tracks[tracks[:, columns.F0] > 0, columns.F0]
    return Tract(np.append(formants.weight, len(pitch)), np.append(formants.total, np.log(pitch).sum()))


def warp_factor(model: Model, measured: Sequence[Tract]) -> float:
    """What the voice's frequencies are to be multiplied by."""
    (*frames, voiced), (*log_sums, log_pitch) = np.reshape(measured, (-1, 2, ANCHORED_FORMANTS + 1)).sum(0)
    usual = model.frontend.formants.mean[:ANCHORED_FORMANTS]
    expected = _BY_PITCH(log_pitch / voiced) - _WEIGHTS @ usual if voiced else 0.0
    differences = (log_sums - frames * usual + _PITCH_FRAMES * expected) / np.add(frames, _PITCH_FRAMES)
    return round(float(np.exp(-np.clip(_SHARE * _WEIGHTS @ differences, -_FURTHEST, _FURTHEST))), 2)


def warped(cepstra: Array, features: MfccSettings, factor: float) -> Array:
    return cepstra if factor == 1 else cepstra @ warp_matrix(features, factor)
