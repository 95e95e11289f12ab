"""The options of the two kinds of picture that `plot` draws."""

from typing import Annotated, Literal

from mlseg.formants.spectra import RATE
from mlseg.formants.tracker import FormantSettings
from mlseg.runtime.settings import about

_MAX_SECONDS = 60


class SpectrogramSettings(FormantSettings, frozen=True):
    start: Annotated[float, about("Where to begin, in seconds into the utterance.", ge=0, le=1e9)] = 0.0
    seconds: Annotated[float, about("The longest stretch to draw.", ge=0.05, le=_MAX_SECONDS)] = 10.0
    top: Annotated[float, about("Highest frequency to draw, in Hz.", ge=500, le=RATE / 2)] = 5500.0
    reassigned: Annotated[bool, about("Draw a reassigned spectrogram, which is sharper but slower.")] = False
    tiers: Annotated[tuple[str, ...], about("The tiers to draw, or `none`.  [default: all but confidences]")] = ()


class PlotSettings(SpectrogramSettings, frozen=True, kw_only=True):
    scale: Annotated[Literal["hz", "bark", "lobanov", "nearey"], about("Vowel plot: the units of F1 and F2.")] = "hz"
    point: Annotated[
        float | None, about("Vowel plot: which of the table's points, in percent.  [default: the nearest to 50]")
    ] = None
    vowels: Annotated[tuple[str, ...], about("Vowel plot: the vowels to draw.  [default: all]")] = ()
    speakers: Annotated[tuple[str, ...], about("Vowel plot: the speakers to draw.  [default: all]")] = ()
    stress: Annotated[tuple[str, ...], about("Vowel plot: only tokens of these stresses, as in 1,2.")] = ()
    panels: Annotated[str, about("Vowel plot: the column whose values get a panel each, or `none`.")] = "speaker"
    labels: Annotated[
        str | None, about("Vowel plot: the column that groups and labels tokens.  [default: the vowel, without stress]")
    ] = None
    ipa: Annotated[bool, about("Vowel plot: label ARPAbet vowels in IPA.")] = False
    tokens: Annotated[bool, about("Vowel plot: draw a dot for each token.")] = True
    ellipses: Annotated[bool, about("Vowel plot: draw an ellipse for each vowel.")] = True
    level: Annotated[float, about("Vowel plot: the share of a normal distribution in an ellipse.", gt=0, lt=1)] = 0.68
    trajectories: Annotated[bool, about("Vowel plot: draw each vowel's mean path through the table's points.")] = False
