"""What a model is. Every model in the paper is a choice of these settings."""

from typing import Annotated, Literal

from msgspec.structs import asdict

from mlseg.runtime.settings import Settings, about, load_settings


class ModelSettings(Settings, frozen=True, kw_only=True):
    projection: Annotated[
        Literal["static", "deltas", "lda"],
        about("Acoustic space: cepstra alone, with deltas, or a discriminant projection of nine frames."),
    ] = "deltas"
    lda_dimension: Annotated[int, about("Dimensions that the discriminant projection keeps.", ge=1, le=128)] = 40
    states: Annotated[int, about("States in a phone.", ge=1, le=8)] = 3
    silence_states: Annotated[int, about("States in silence and in spoken noise.", ge=1, le=8)] = 3
    skip: Annotated[bool, about("Let a state be skipped, other than a phone's first.")] = False
    context: Annotated[bool, about("Tie cross-word triphones with a tree; otherwise use monophones.")] = True
    leaves: Annotated[int, about("Tied states; 0 lets the amount of data decide.", ge=0, le=20000)] = 0
    frames_per_component: Annotated[int, about("Training frames for each mixture component.", ge=1)] = 1500
    max_components: Annotated[int, about("Most mixture components in a speech state.", ge=1, le=64)] = 4
    silence_components: Annotated[int, about("Most mixture components in a silence state.", ge=1, le=64)] = 6

    max_duration: Annotated[int, about("Longest segment, in frames; a state may repeat.", ge=1, le=16)] = 10
    basis: Annotated[str, about("Shape of a trajectory: constant, linear or quadratic.")] = "linear"
    variability: Annotated[
        int, about("Trajectory terms that are random: 0 none, 1 the mid-point, 2 the slope too.", ge=0, le=3)
    ] = 2
    formants: Annotated[bool, about("Anchor the intermediate layer to F1, F2, F3 and their deltas.")] = True
    free_dimensions: Annotated[int, about("Further dimensions of the intermediate layer.", ge=0, le=64)] = 1
    mapping: Annotated[str, about("Synthesis mapping from the intermediate layer: linear or identity.")] = "linear"
    mapping_classes: Annotated[Literal["global", "broad", "phone"], about("States that share a mapping.")] = "phone"
    offsets: Annotated[
        Literal["none", "confined", "free"],
        about("A state's own acoustic offsets: none, confined to what the mapping cannot carry, or free."),
    ] = "free"
    covariance: Annotated[Literal["full", "diagonal"], about("Form of the noise covariance.")] = "full"

    noise_prior: Annotated[float, about("Frames of prior on a noise covariance.", gt=0)] = 300.0
    trajectory_prior: Annotated[float, about("Segments of prior on a trajectory covariance.", gt=0)] = 100.0
    offset_prior: Annotated[float, about("Frames of zero-mean prior on an offset.", gt=0)] = 5.0
    tracker_noise: Annotated[
        float, about("Deviation added to the tracker's own, as a share of a speaker's formant spread.", gt=0)
    ] = 0.2


class Weights(Settings, frozen=True, kw_only=True):
    """How the terms of a path's log score are combined."""

    trajectory: Annotated[float, about("Weight of the segments' acoustic log-likelihood.", gt=0)] = 1.0
    duration: Annotated[float, about("Weight of duration and transition log-probabilities.", gt=0)] = 1.0
    network: Annotated[float, about("Weight of the network's frame scores.", ge=0)] = 0.0
    lm: Annotated[float, about("Weight of language-model and pronunciation log-probabilities.", gt=0)] = 15.0
    word_penalty: Annotated[float, about("Cost of each word, in units of LM log-probability.")] = 0.0
    sharpness: Annotated[float, about("Scale on scores over the LM weight, for lattice posteriors.", gt=0)] = 0.8
    confidence_slope: Annotated[float, about("From a word's posterior log-odds to its confidence's.", gt=0)] = 1.0
    confidence_shift: Annotated[float, about("Added to a word's confidence log-odds.")] = 0.0


class WeightOverrides(Settings, frozen=True, kw_only=True):
    lm_weight: Annotated[float | None, about("Weight of the language model, in place of the model's own.")] = None
    word_penalty: Annotated[float | None, about("Cost of each word, in place of the model's own.")] = None

    def applied_to(self, weights: Weights) -> Weights:
        given = {"lm": self.lm_weight, "word_penalty": self.word_penalty}
        return load_settings(
            Weights, **asdict(weights) | {key: value for key, value in given.items() if value is not None}
        )
