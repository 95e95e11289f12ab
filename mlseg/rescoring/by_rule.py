"""Recognition by formant synthesis by rule (Moye): speak a hypothesis, and compare its cepstra with those heard.

The rules are the demo's and are not trained. What is fitted is one affine map from the synthetic voice's cepstra to
real ones, and for each phone the covariance of what is left.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlseg.features.cepstra import MfccSettings, compute_cepstra
from mlseg.features.spectrum import frame_sizes
from mlseg.formants.rules import SILENCE, apply_rules
from mlseg.formants.waveform import RATE, Voice, synthesise
from mlseg.language.lexicon import RESERVED_PHONES
from mlseg.rescoring.emission import Emission, Segmented, fit_emission, pooled
from mlseg.runtime.jit import Array

_VOICE = Voice(scale=1.05, f0=130.0)
_BACKGROUND = 0.002  # as in a quiet room; digital silence has no cepstra
_ANALYSIS = MfccSettings(sample_rate=RATE)


def spoken_cepstra(names: Sequence[str], speech: Segmented) -> Array:
    """A row for each frame of `speech`. Every hypothesis gets the same noise, so that it does not choose among them."""
    phones = [SILENCE if names[phone] in RESERVED_PHONES else names[phone] for phone in speech.phones]
    (length, hop), rng = frame_sizes(RATE), np.random.default_rng(0)
    sound = np.pad(synthesise(apply_rules(phones, speech.frames.tolist(), _VOICE), _VOICE, rng), (length - hop) // 2)
    return compute_cepstra(32768 * (sound + _BACKGROUND * (rng.random(len(sound), np.float32) - 0.5)), _ANALYSIS)


class RuleModel(NamedTuple):
    names: list[str]  # of the phones
    emission: Emission

    @property
    def parameters(self) -> int:
        return int(self.emission.matrix[0].size + self.emission.noise_parameters)

    def score(self, speech: Segmented) -> float:
        """log P(cepstra | phones and their durations)."""
        errors = self.emission.white_errors(spoken_cepstra(self.names, speech), speech.cepstra, speech.labels)
        return self.emission.log_likelihood(errors, speech.labels)


def fit_rule_model(speech: Sequence[Segmented], names: list[str]) -> RuleModel:
    whole, spoken = pooled(speech), np.concatenate([spoken_cepstra(names, each) for each in speech])
    return RuleModel(names, fit_emission(spoken, whole.cepstra, whole.labels, len(names), shared=True))
