"""A row of measurements for each vowel token."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg.alignment.aligner import Stretch
from mlseg.formants import columns
from mlseg.formants.tracker import CLEAR_SPREAD
from mlseg.formats.archive import read_entry
from mlseg.language.lexicon import SILENCE, Lexicon
from mlseg.language.tokens import compose
from mlseg.language.vowels import is_vowel
from mlseg.model.hidden_formants import HiddenLayer
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import log

_FORMANTS = ("f1", "f2", "f3")
_FACTS = (
    *("utterance", "recording", "speaker", "word", "vowel", "previous", "next", "previous_word", "next_word"),
    *("start", "end", "duration", "confidence", "f0"),
)
_AT_A_POINT = ("f0_{}", "f1_{}", "f2_{}", "f3_{}", "f1_sd_{}", "f2_sd_{}", "f3_sd_{}")
_F0, _HERTZ = 0, slice(1, 4)  # the places of F0, and of F1 to F3, in `_AT_A_POINT`
_RECORDING, _START = _FACTS.index("recording"), _FACTS.index("start")
_FEWEST_TOKENS = 3  # a speaker with fewer gets no Lobanov scores
# A token's own deviation about the hidden layer's value, in log frequency. Less would draw tokens towards their
# vowel's mean.
_OWN_VARIATION = 0.1


class Token(NamedTuple):
    speaker: str
    facts: tuple[object, ...]  # as in `_FACTS`
    values: Array  # (points + 1, 7) as in `_AT_A_POINT`, ending with the middle; not a number where not measured


def _join(hertz: Array, deviations: Array, expected: Array, uncertainty: Array) -> tuple[Array, Array]:
    """The product of the tracker's Gaussian and the model's posterior from the cepstra, in log frequency."""
    hertz = np.maximum(hertz, 1)
    own, other = (deviations / hertz) ** 2, (uncertainty / expected) ** 2 + _OWN_VARIATION**2
    pull = own / (own + other)
    joined = hertz * (expected / hertz) ** pull
    return joined, joined * np.sqrt(pull * other)


def _tracks(stretch: Stretch, layer: HiddenLayer | None) -> Array:
    """The columns of `_AT_A_POINT` for each frame. They are NaN where the tracker could not measure them."""
    assert stretch.item is not None and stretch.item.formants is not None
    tracks, count = read_entry(stretch.item.formants), len(_FORMANTS)
    hertz, deviations = tracks[:, columns.FREQUENCY][:, :count], tracks[:, columns.DEVIATION][:, :count]
    clear = (deviations < CLEAR_SPREAD[:count] * hertz) & (tracks[:, columns.F0, None] > 0)
    # A formant counts as measured if it, or one above it, is clear.
    measured = np.logical_or.accumulate(clear[:, ::-1], axis=1)[:, ::-1]
    if layer is not None:
        hertz, deviations = _join(hertz, deviations, *layer.formants(stretch.item, stretch.alignment))
    values = np.column_stack([tracks[:, columns.F0], hertz, deviations]).astype(float)
    return np.where(np.column_stack([values[:, _F0] > 0, measured, measured]), values, np.nan)


def _sample(values: Array, shares: Array) -> Array:
    """Interpolate at these shares of the length. Where one of the two frames is NaN, take the nearer one's value."""
    place = (shares * len(values) - 0.5).clip(0, len(values) - 1)
    before, after = values[np.floor(place).astype(int)], values[np.ceil(place).astype(int)]
    between = before + (place % 1)[:, None] * (after - before)
    return np.where(np.isnan(between), values[place.round().astype(int)], between)


def measure(
    lexicon: Lexicon, layer: HiddenLayer | None, vowels: set[str], points: Sequence[float], stretches: Sequence[Stretch]
) -> list[Token]:
    """`points` are percentages of a vowel's length. Without a `layer`, the formants are the tracker's alone."""
    tokens, shares = [], np.array([*points, 50]) / 100
    for stretch in (each for each in stretches if each.item):
        tracks, times, utterance = _tracks(stretch, layer), stretch.times(), stretch.utterance
        phones = [lexicon.phones[phone] for phone in (SILENCE, *stretch.phones.phone.tolist(), SILENCE)]
        spans = stretch.word_spans(lexicon)
        words = ["", *(word for _, _, word in spans), ""]
        for number, (first, last, word) in enumerate(spans):
            for at in (at for at in range(first, last) if phones[at + 1] in vowels):
                own, (start, end) = tracks[stretch.edges[at] : stretch.edges[at + 1]], times[at : at + 2]
                voiced = own[own[:, _F0] > 0, _F0]
                facts = (
                    *(utterance.id, utterance.recording, utterance.speaker, word, phones[at + 1]),
                    *(phones[at], phones[at + 2], words[number], words[number + 2]),
                    *(round(start, 4), round(end, 4), round(end - start, 4), round(float(stretch.confidences[at]), 3)),
                    round(float(np.median(voiced)), 1) if len(voiced) else None,
                )
                tokens.append(Token(utterance.speaker, facts, _sample(own, shares)))
    return tokens


def _scale(middles: Array) -> tuple[Array, Array]:
    """The mean and standard deviation of each formant; not numbers if there is too little to go on."""
    known = [column[~np.isnan(column)] for column in middles.T]
    pairs = [(c.mean(), c.std(ddof=1) or np.nan) if len(c) >= _FEWEST_TOKENS else (np.nan, np.nan) for c in known]
    return tuple(np.array(pairs).T)


def header(points: Sequence[float]) -> list[str]:
    patterns = (*_AT_A_POINT, *(f"{formant}_lobanov_{{}}" for formant in _FORMANTS))
    return [*_FACTS, *(pattern.format(f"{point:g}") for point in points for pattern in patterns)]


def rows(tokens: Sequence[Token]) -> Iterator[Sequence[object]]:
    """Lobanov's z-scores use one mean and deviation for each speaker and formant: those at the vowels' middles."""
    middles = defaultdict(list)
    for token in tokens:
        middles[token.speaker].append(token.values[-1, _HERTZ])
    scales = {speaker: _scale(np.array(own)) for speaker, own in middles.items()}
    for speaker, facts, values in sorted(tokens, key=lambda token: (token.facts[_RECORDING], token.facts[_START])):
        mean, deviation = scales[speaker]
        cells = np.hstack([values[:-1].round(1), ((values[:-1, _HERTZ] - mean) / deviation).round(3)])
        yield *facts, *(None if math.isnan(cell) else cell for cell in cells.ravel().tolist())


def choose_vowels(known: list[str], wanted: tuple[str, ...], model: Path) -> set[str]:
    chosen = {compose(name.strip()) for name in wanted} or set(filter(is_vowel, known))
    if not chosen or chosen - set(known):
        cause = f"has no phone {min(chosen - set(known))}" if chosen else "has no phone that is named like a vowel"
        raise MlsegError(f"{model}: {cause}; give --phones some of {','.join(known)}")
    log.info("measuring %s", " ".join(sorted(chosen)))
    return chosen
