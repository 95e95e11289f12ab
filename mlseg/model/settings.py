"""What a model is. Every model in the paper is a choice of these settings."""

from typing import Annotated, Literal

from msgspec.structs import force_setattr

from mlseg.runtime.settings import Settings, about

USUAL_LM_WEIGHT = 14.0


class ModelSettings(Settings, frozen=True, kw_only=True):
    projection: Annotated[
        Literal["static", "deltas", "lda"],
        about("Acoustic space: cepstra alone, with deltas, or an LDA projection of several frames."),
    ] = "lda"
    lda_dimension: Annotated[int, about("Dimensions that LDA keeps.", ge=1, le=128)] = 40
    lda_frames: Annotated[int, about("Frames that LDA sees, an odd number.", ge=1, le=9)] = 9
    encoded: Annotated[
        bool, about("Put a pretrained encoder's vectors, from DATA/encoded.scp, beside the cepstra.")
    ] = False
    encoded_dimension: Annotated[int, about("Dimensions that LDA keeps of those vectors.", ge=1, le=256)] = 60
    states: Annotated[int, about("States in a phone.", ge=1, le=8)] = 3
    silence_states: Annotated[int, about("States in silence and in spoken noise.", ge=1, le=8)] = 1
    skip: Annotated[bool, about("Let a state be skipped, other than a phone's first.")] = False
    context: Annotated[bool, about("Tie cross-word triphones with a tree; otherwise use monophones.")] = True
    leaves: Annotated[int, about("Tied states; 0 lets the amount of data decide.", ge=0, le=20000)] = 0
    frames_per_component: Annotated[int, about("Training frames for each mixture component.", ge=1)] = 1500
    max_components: Annotated[int, about("Most mixture components in a speech state.", ge=1, le=64)] = 4
    silence_components: Annotated[int, about("Most mixture components in a silence state.", ge=1, le=64)] = 12

    max_duration: Annotated[int, about("Longest segment, in frames; a state may repeat.", ge=1, le=15)] = 10
    basis: Annotated[str, about("Shape of a trajectory: constant, linear, quadratic, exponential or dynamical.")] = (
        "linear"
    )
    rates: Annotated[tuple[float, ...], about("Rates of the last two bases; found by search if not given.")] = ()
    variability: Annotated[
        int,
        about(
            "Trajectory terms with extra-segmental variability: 0 none, 1 the mid-point, 2 the slope too.", ge=0, le=3
        ),
    ] = 2
    formants: Annotated[bool, about("Anchor the intermediate layer to F1, F2, F3 and their deltas.")] = True
    amplitudes: Annotated[bool, about("Anchor it to the three formants' amplitudes too.")] = False
    tracks: Annotated[str, about("Anchor it to your own archive, DATA/NAME.scp, in place of formants.")] = ""
    free_dimensions: Annotated[int, about("Further dimensions of the intermediate layer.", ge=0, le=64)] = 1
    mapping: Annotated[str, about("Synthesis mapping: linear, polynomial, network, formant or identity.")] = "linear"
    mapping_classes: Annotated[Literal["global", "broad", "phone"], about("States that share a mapping.")] = "phone"
    network_units: Annotated[int, about("Hidden units in a network mapping.", ge=1, le=1024)] = 32
    stiffness: Annotated[float, about("Penalty on a mapping's bending within the spread of one state.", ge=0)] = 3.0
    offsets: Annotated[
        Literal["none", "confined", "free"],
        about("A state's own acoustic offsets: none, confined to what the mapping cannot carry, or free."),
    ] = "free"
    covariance: Annotated[Literal["full", "diagonal"], about("Form of the noise covariance.")] = "full"
    noise: Annotated[
        Literal["state", "class", "point"],
        about("A noise covariance for each state's components, for each mapping class, or by the hidden point."),
    ] = "state"
    noise_centres: Annotated[int, about("Covariances that `noise: point` blends in each class.", ge=1, le=256)] = 8

    noise_prior: Annotated[float, about("Frames of prior on a noise covariance.", gt=0)] = 300.0
    tree_prior: Annotated[
        float,
        about(
            "Draw that covariance to its neighbours' in the tree, with these frames of prior at each question.", ge=0
        ),
    ] = 0.0
    frame_fit: Annotated[
        bool, about("End training by making the trajectory's variance and the noise add up to each state's own.")
    ] = False
    trajectory_prior: Annotated[float, about("Segments of prior on a trajectory covariance.", gt=0)] = 100.0
    offset_prior: Annotated[float, about("Frames of zero-mean prior on an offset.", gt=0)] = 5.0
    tracker_noise: Annotated[
        float, about("Deviation added to the tracker's own, as a share of a speaker's formant spread.", gt=0)
    ] = 0.2
    first_lm_weight: Annotated[float, about("The LM weight until the model is tuned.", gt=0)] = USUAL_LM_WEIGHT

    def __post_init__(self) -> None:
        if self.tracks:
            force_setattr(self, "formants", False)
        if self.tracks == "formants":
            raise ValueError("`tracks` names an archive of your own; for the tracker's, set `formants: true`")
        if self.encoded and (self.projection != "lda" or self.mapping == "formant"):
            raise ValueError("`encoded` needs `projection: lda`, and a mapping other than `formant`")
        if self.lda_frames % 2 == 0:
            raise ValueError("`lda_frames` must be odd, so that a frame is in the middle")
        if self.frame_fit and (self.noise, self.covariance) != ("state", "full"):
            raise ValueError("`frame_fit` needs `noise: state` and `covariance: full`")
        if self.amplitudes and not self.formants:
            raise ValueError("`amplitudes` needs `formants: true`, and no `tracks`")

    @property
    def anchoring(self) -> bool | str:
        """What `read_corpus` must read for training: the name of the user's archive, or whether to read formants."""
        return self.tracks or self.formants
