"""The weights that recognition puts on a model's terms."""

from typing import Annotated

from msgspec import field, to_builtins
from msgspec.structs import replace

from mlseg.model.settings import USUAL_LM_WEIGHT, ModelSettings
from mlseg.runtime.settings import Settings, about, load_settings

_HMM_DURATION_WEIGHT = 5.0
_FIRST_NETWORK_WEIGHT = 2.0
_NETWORK_WORTH = 0.6  # the spread of a network's scores against that of the trajectories'


class Weights(Settings, frozen=True, kw_only=True):
    """How the terms of a path's log score are combined. The defaults were chosen on held-out speakers."""

    trajectory: Annotated[float, about("Weight of the segments' acoustic log-likelihood.", gt=0)] = 1.0
    variability_weight: Annotated[
        float, about("Share of the mid-point's variance that lasts a segment; the rest is new each frame.", gt=0, le=1)
    ] = field(default=0.02, name="variability")
    tails: Annotated[
        float, about("Score segments by Student's t, with 1 / tails degrees of freedom a frame; 0 is Gaussian.", ge=0)
    ] = 0.025
    duration: Annotated[float, about("Weight of duration and transition log-probabilities.", gt=0)] = 2.0
    network: Annotated[float, about("Weight of the network's frame scores.", ge=0)] = 0.0
    lm: Annotated[float, about("Weight of language-model and pronunciation log-probabilities.", gt=0)] = USUAL_LM_WEIGHT
    word_penalty: Annotated[float, about("Cost of each word, in units of LM log-probability.")] = 1.0
    sharpness: Annotated[float, about("Scale on scores over the LM weight, for lattice posteriors.", gt=0)] = 0.8
    confidence_slope: Annotated[float, about("From a word's posterior log-odds to its confidence's.", gt=0)] = 1.0
    confidence_shift: Annotated[float, about("Added to a word's confidence log-odds.")] = 0.0
    confidence_cues: Annotated[
        tuple[float, float, float],
        about("Weights on the neighbours' posterior log-odds, the word's log length and its network score a frame."),
    ] = (0.0, 0.0, 0.0)


ALIGNMENT_WEIGHTS = Weights(variability_weight=0.1, tails=0.0, duration=1.0, lm=1.0, word_penalty=0.0)
UNIT_WEIGHTS = replace(ALIGNMENT_WEIGHTS, variability_weight=1.0)  # the model's own probabilities


def first_weights(settings: ModelSettings) -> Weights:
    """The weights before tuning. An HMM has no other model of duration, so its transitions get more weight."""
    weights = Weights(lm=settings.first_lm_weight)
    return replace(weights, duration=_HMM_DURATION_WEIGHT) if settings.max_duration == 1 else weights


def with_network(weights: Weights) -> Weights:
    """Starting weights for a model that gains a network. The acoustic score grows, so the others grow with it."""
    if weights.network:
        return weights
    growth = 1 + _NETWORK_WORTH * _FIRST_NETWORK_WEIGHT / weights.trajectory
    return replace(weights, network=_FIRST_NETWORK_WEIGHT, lm=growth * weights.lm, duration=growth * weights.duration)


def with_encoder_network(weights: Weights) -> Weights:
    """The same for a network on an encoder's vectors, which held-out speech trusts far more than the segments."""
    return weights if weights.network else replace(weights, network=30.0, lm=210.0, duration=45.0, word_penalty=0.0)


def without_network(weights: Weights) -> Weights:
    share = weights.trajectory / (weights.trajectory + _NETWORK_WORTH * weights.network)
    return replace(weights, network=0.0, lm=share * weights.lm, duration=share * weights.duration)


class WeightOverrides(Settings, frozen=True, kw_only=True):
    lm_weight: Annotated[float | None, about("Weight of the language model, in place of the model's own.")] = None
    word_penalty: Annotated[float | None, about("Cost of each word, in place of the model's own.")] = None
    duration_weight: Annotated[float | None, about("Weight of durations and transitions, in place of its own.")] = None
    tails: Annotated[float | None, about("Heaviness of the tails, in place of the model's own; 0 is Gaussian.")] = None
    variability_weight: Annotated[float | None, about("Share of mid-point variance, in place of the model's own.")] = (
        None
    )

    def applied_to(self, weights: Weights) -> Weights:
        given = {"lm": self.lm_weight, "word_penalty": self.word_penalty, "variability": self.variability_weight}
        given |= {"duration": self.duration_weight, "tails": self.tails}
        return load_settings(
            Weights, None, **to_builtins(weights) | {key: value for key, value in given.items() if value is not None}
        )
