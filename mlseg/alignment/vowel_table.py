"""A row of measurements for each token."""

import math
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np

from mlseg.alignment.tokens import Token
from mlseg.formants.decision import robust_spread
from mlseg.formants.token_tracks import Tracks
from mlseg.language.vowels import without_prosody
from mlseg.runtime.jit import Array
from mlseg.runtime.settings import Settings, about

_FORMANTS = ("f1", "f2", "f3")
_FACTS = (
    *("utterance", "recording", "speaker", "word", "vowel", "previous", "next", "previous_word", "next_word"),
    *("start", "end", "duration", "confidence", "f0"),
)
_AT_A_POINT = ("f0", *_FORMANTS, *(f"{name}_{kind}" for kind in ("sd", "lobanov") for name in _FORMANTS))
_MARKS = ("vowel_class", "stress", "syllable", "syllables", "overlap", "outlier", "intensity")
_MOMENTS = ("cog", "spectral_sd", "skewness", "kurtosis")
_F0, _HERTZ = 0, slice(1, 4)  # the places of F0, and of F1 to F3, in what `_sample` gives
_FEWEST_TOKENS = 3  # a speaker with fewer is not normalised
_FEWEST_PEERS = 6  # tokens of a speaker's vowel, below which none is called an outlier
_OUTLYING = 13.8  # chi-squared with two degrees of freedom passes this once in a thousand times
_LEAST_SPREAD = 0.04  # of log frequency, so that a few tokens that happen to agree make no outlier of the next
_DCT_POINTS = (np.arange(40) + 0.5) / 40


class TableSettings(Settings, frozen=True, kw_only=True):
    points: Annotated[tuple[float, ...], about("Where to measure, in percent of each vowel.")] = (20, 50, 80)
    track: Annotated[int, about("Also measure at the middles of this many equal parts of each.", ge=0, le=50)] = 0
    dct: Annotated[int, about("Give this many DCT coefficients of each formant's track.", ge=0, le=20)] = 0
    phones: Annotated[
        tuple[str, ...],
        about("The phones to measure: labels, `all`, or kinds such as `fricatives`.  [default: vowels]"),
    ] = ()
    source: Annotated[
        Literal["joint", "tracker"],
        about("Let the label and the speaker's other tokens choose among hypotheses, or judge each token alone."),
    ] = "joint"

    def __post_init__(self) -> None:
        if not self.points or not all(point == 0 or 1 <= point <= 100 for point in self.points):
            raise ValueError("`points` are percentages from 0 to 100, such as 20,50,80")

    @property
    def all_points(self) -> list[float]:
        tracked = [round(100 * (part + 0.5) / self.track, 1) for part in range(self.track)]
        return sorted({*self.points, *tracked}) if tracked else list(dict.fromkeys(self.points))


class Measured(NamedTuple):
    token: Token
    tracks: Tracks
    intensity: float
    moments: Array


class Table(NamedTuple):
    """An empty cell is None."""

    header: list[str]
    rows: list[list[object]]


def header(settings: TableSettings, moments: bool) -> list[str]:
    points = [f"{point:g}" for point in settings.all_points]
    return [
        *_FACTS,
        *(f"{name}_{point}" for point in points for name in _AT_A_POINT),
        *_MARKS,
        *(f"{name}_nearey_{point}" for point in points for name in _FORMANTS),
        *(f"{name}_dct{order}" for name in _FORMANTS for order in range(settings.dct)),
        *_MOMENTS * moments,
    ]


def _sample(tracks: Tracks, shares: Array) -> Array:
    """F0, F1 to F3 and their deviations at these shares of the length. Beside a frame with NaN, the nearer counts."""
    values = np.column_stack([tracks.f0, tracks.hertz, tracks.deviations]).astype(float)
    place = np.interp(shares, tracks.places, np.arange(len(values)))
    before, after = values[np.floor(place).astype(int)], values[np.ceil(place).astype(int)]
    between = before + (place % 1)[:, None] * (after - before)
    return np.where(np.isnan(between), values[place.round().astype(int)], between)


def _dct(tracks: Tracks, count: int) -> Array:
    """For each formant, the c for which the sum of c[k] cos(pi k t) best fits its track, as t goes from 0 to 1."""
    coefficients = np.full((len(_FORMANTS), count), np.nan)
    for formant, hertz in enumerate(tracks.hertz.T if count else ()):
        if (known := ~np.isnan(hertz)).mean() >= 0.5:
            cosines = np.cos(np.pi * np.arange(count)[:, None] * _DCT_POINTS)
            track = np.interp(_DCT_POINTS, tracks.places[known], hertz[known])
            coefficients[formant] = cosines @ track / np.square(cosines).sum(axis=1)
    return coefficients.ravel()


def _outliers(middles: Array) -> Array:
    """1 for each token of one vowel whose F1 and F2 are far from the others', by robust scales; NaN if unknown."""
    logs, marks = np.log(middles[:, :2]), np.full(len(middles), np.nan)
    if (known := ~np.isnan(logs).any(axis=1)).sum() >= _FEWEST_PEERS:
        offsets = logs[known] - np.median(logs[known], axis=0)
        # The median deviation of a few tokens is often too small by chance, so it is widened for them.
        spread = robust_spread(offsets) * (1 + _FEWEST_PEERS / len(offsets))
        marks[known] = np.square(offsets / np.maximum(spread, _LEAST_SPREAD)).sum(axis=1) > _OUTLYING
    return marks


def _scales(middles: Array) -> tuple[Array, Array, float]:
    """Lobanov's means and standard deviations, and Nearey's geometric mean, from the middles of a speaker's vowels."""
    enough = np.where((~np.isnan(middles)).sum(axis=0) >= _FEWEST_TOKENS, middles, np.nan)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # numpy's, of a column with no numbers
        mean, deviation = np.nanmean(enough, axis=0), np.nanstd(enough, axis=0, ddof=1)
        return mean, np.where(deviation > 0, deviation, np.nan), np.exp(np.nanmean(np.log(enough), axis=0).mean())


def _cells(values: Array, decimals: int | Array) -> list[object]:
    scale = 10.0**decimals
    return [None if math.isnan(cell) else cell for cell in (np.rint(values * scale) / scale + 0.0).ravel().tolist()]


def speaker_rows(
    measured: Sequence[Measured], vowels: Collection[str], settings: TableSettings, moments: bool
) -> Iterator[list[object]]:
    """Rows under `header`, for all the tokens of one speaker."""
    classes = [without_prosody(each.token.phone) for each in measured]
    is_vowel = np.array([each.token.phone in vowels for each in measured])
    shares = np.array([*settings.all_points, 50]) / 100
    sampled = np.array([_sample(each.tracks, shares) for each in measured])
    values, middles = sampled[:, :-1], sampled[:, -1, _HERTZ]
    mean, deviation, size = _scales(middles[is_vowel])
    values = np.concatenate([values, (values[..., _HERTZ] - mean) / deviation], axis=2)
    decimals = np.array([3 if "lobanov" in name else 1 for name in _AT_A_POINT])
    outliers, names = np.full(len(measured), np.nan), np.array(classes)
    for name in set(classes):
        outliers[names == name] = _outliers(middles[names == name])
    for (token, own, intensity, shape), name, points, outlier in zip(measured, classes, values, outliers, strict=True):
        voiced = own.f0[~np.isnan(own.f0)]
        is_voiced = len(voiced) > (
            0 if token.phone in vowels else len(own.f0) / 2
        )  # vowels spill into their neighbours
        yield [
            *(token.utterance, token.recording, token.speaker, token.word, token.phone),
            *(token.previous, token.next, token.previous_word, token.next_word),
            *(token.start, token.end, round(token.end - token.start, 7), token.confidence),
            round(float(np.median(voiced)), 1) if is_voiced else None,
            *_cells(points, decimals),
            *(name, token.stress, token.syllable, token.syllables, int(token.overlap)),
            None if math.isnan(outlier) else int(outlier),
            *_cells(np.array(intensity), 1),
            *_cells(points[:, _HERTZ] / size, 3),
            *_cells(_dct(own, settings.dct), 1),
            *(_cells(shape, np.array([1, 1, 3, 3])) if moments else ()),
        ]


def in_order(rows: list[list[object]]) -> list[list[object]]:
    recording, start = _FACTS.index("recording"), _FACTS.index("start")
    return sorted(rows, key=lambda row: (row[recording], row[start]))
