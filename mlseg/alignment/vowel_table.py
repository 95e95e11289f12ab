"""A row of measurements for each token."""

import math
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np

from mlseg.alignment.tokens import Token
from mlseg.formants.decision import Tracks, decide
from mlseg.formants.segments import Sound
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
        about("Let the speaker's other tokens choose among the tracker's hypotheses, or judge each token alone."),
    ] = "joint"

    def __post_init__(self) -> None:
        if not self.points or not all(point == 0 or 1 <= point <= 100 for point in self.points):
            raise ValueError("`points` are percentages from 0 to 100, such as 20,50,80")

    @property
    def all_points(self) -> list[float]:
        tracked = [round(100 * (part + 0.5) / self.track, 1) for part in range(self.track)]
        return sorted({*self.points, *tracked}) if tracked else list(dict.fromkeys(self.points))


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
        spread = 1.4826 * np.median(np.abs(offsets), axis=0) * (1 + _FEWEST_PEERS / len(offsets))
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
    return [None if math.isnan(cell) else cell for cell in (np.rint(values * scale) / scale).ravel().tolist()]


def _speaker_rows(
    heard: Sequence[tuple[Token, Sound]], vowels: Collection[str], settings: TableSettings, moments: bool
) -> Iterator[list[object]]:
    classes = [without_prosody(token.phone) for token, _ in heard]
    is_vowel = np.array([token.phone in vowels for token, _ in heard])
    known = [
        name if vowel and settings.source == "joint" else None for name, vowel in zip(classes, is_vowel, strict=True)
    ]
    tracks = decide([sound.hypotheses for _, sound in heard], known)
    shares = np.array([*settings.all_points, 50]) / 100
    sampled = np.array([_sample(each, shares) for each in tracks])
    values, middles = sampled[:, :-1], sampled[:, -1, _HERTZ]
    mean, deviation, size = _scales(middles[is_vowel])
    values = np.concatenate([values, (values[..., _HERTZ] - mean) / deviation], axis=2)
    decimals = np.array([3 if "lobanov" in name else 1 for name in _AT_A_POINT])
    outliers, names = np.full(len(heard), np.nan), np.array(classes)
    for name in set(classes):
        outliers[names == name] = _outliers(middles[names == name])
    for (token, sound), name, own, points, outlier in zip(heard, classes, tracks, values, outliers, strict=True):
        voiced = own.f0[~np.isnan(own.f0)]
        yield [
            *(token.utterance, token.recording, token.speaker, token.word, token.phone),
            *(token.previous, token.next, token.previous_word, token.next_word),
            *(token.start, token.end, round(token.end - token.start, 7), token.confidence),
            round(float(np.median(voiced)), 1) if len(voiced) > (token.phone not in vowels) * len(own.f0) / 2 else None,
            *_cells(points, decimals),
            *(name, token.stress, token.syllable, token.syllables, int(token.overlap)),
            None if math.isnan(outlier) else int(outlier),
            *_cells(np.array(sound.intensity), 1),
            *_cells(points[:, _HERTZ] / size, 3),
            *_cells(_dct(own, settings.dct), 1),
            *(_cells(sound.moments, np.array([1, 1, 3, 3])) if moments else ()),
        ]


def tabulate(
    heard: Sequence[tuple[Token, Sound]], vowels: Collection[str], settings: TableSettings, moments: bool
) -> list[list[object]]:
    """Rows under `header`. `heard` must hold all the tokens of each of its speakers."""
    by_speaker = defaultdict(list)
    for token, sound in heard:
        by_speaker[token.speaker].append((token, sound))
    return [row for own in by_speaker.values() for row in _speaker_rows(own, vowels, settings, moments)]


def in_order(rows: list[list[object]]) -> list[list[object]]:
    recording, start = _FACTS.index("recording"), _FACTS.index("start")
    return sorted(rows, key=lambda row: (row[recording], row[start]))
