"""What a model is. Every model in the paper is a choice of these settings."""

from typing import Annotated, Literal

from mlseg.runtime.settings import Settings, about


class ModelSettings(Settings, frozen=True, kw_only=True):
    projection: Annotated[
        Literal["static", "deltas", "lda"],
        about("Acoustic space: cepstra alone, with deltas, or a discriminant projection of nine frames."),
    ] = "lda"
    lda_dimension: Annotated[int, about("Dimensions that the discriminant projection keeps.", ge=1, le=128)] = 40
    states: Annotated[int, about("States in a phone.", ge=1, le=8)] = 3
    silence_states: Annotated[int, about("States in silence and in spoken noise.", ge=1, le=8)] = 1
    skip: Annotated[bool, about("Let a state be skipped, other than a phone's first.")] = False
    context: Annotated[bool, about("Tie cross-word triphones with a tree; otherwise use monophones.")] = True
    leaves: Annotated[int, about("Tied states; 0 lets the amount of data decide.", ge=0, le=20000)] = 0
    frames_per_component: Annotated[int, about("Training frames for each mixture component.", ge=1)] = 1500
    max_components: Annotated[int, about("Most mixture components in a speech state.", ge=1, le=64)] = 4
    silence_components: Annotated[int, about("Most mixture components in a silence state.", ge=1, le=64)] = 12

    max_duration: Annotated[int, about("Longest segment, in frames; a state may repeat.", ge=1, le=15)] = 10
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
