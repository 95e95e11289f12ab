"""The paper's delayed decision: a token's formants are not settled until its speaker's other tokens have been heard.

What is known of the speaker and the vowel only chooses which resonance is which. The frequencies come from the token's
own spectrum, so no token is drawn towards a mean.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from mlseg.formants.evidence import Evidence, Frames
from mlseg.formants.grid import BINS, to_hertz
from mlseg.formants.hypotheses import log_probabilities, posteriors
from mlseg.formants.refinement import FORMANTS
from mlseg.formants.token_tracks import Tracks, measure_tracks
from mlseg.runtime.jit import Array
from mlseg.runtime.workers import Workers, stage_threads

_TOKENS_AT_ONCE = 200
# The thresholds are round figures, checked on half of Hillenbrand's speakers and on field recordings.
_CLEAR = np.array([0.08, 0.04, 0.022])  # relative deviations of F1 to F3, below which a token needs no help
_ONE_VOICE = 0.13  # a wider spread of log F3 than this is that of several people under one name
_UNKNOWN_SIZE = 2750  # Hz
_UNLIKE_ITS_NAME = 0.3  # in log Hz
_FEWEST_PEERS = 4  # tokens, from which it can be told what to expect
_SHARES = np.linspace(0.1, 0.9, 5)  # where in the vowel it is expected
_LEAST_SPREAD = np.array([0.1, 0.09, 0.06])  # of log F1 to F3 within one speaker's vowel
_SURPRISING = 2.5  # standard deviations
_MOST_WEIGHT = 6.0  # nats, for a whole token. A clear formant has far more evidence than this.
_OTHER_RESONANCE = np.array([0.2, 0.12, 0.08])  # how far in log Hz a track must move to be another hypothesis
_LOG_GRID = np.log(to_hertz(np.arange(BINS)[:, None]).T[:FORMANTS])


class Label(NamedTuple):
    vowel: str
    nominal: tuple[float, float]  # the F1 and F2 that it stands for, as shares of a speaker's usual F3; or zeros


def _in_blocks(function: Callable[..., list[Any]], *columns: Sequence[Any] | Array) -> list[Any]:
    starts = range(0, len(columns[0]), _TOKENS_AT_ONCE)
    blocks = ([column[at : at + _TOKENS_AT_ONCE] for column in columns] for at in starts)
    return list(chain.from_iterable((stage_threads.get() or Workers()).map(lambda block: function(*block), blocks)))


def _measure(
    tokens: Sequence[Evidence], is_vowel: Sequence[bool], hints: Array, expectations: Sequence[Array] = ()
) -> list[Tracks]:
    """`expectations` are log weights for each frame, formant and place on the grid."""
    frames = Frames(tokens)
    scores = log_probabilities(frames, tokens, hints)
    posterior = posteriors(frames, scores, np.concatenate(expectations) if expectations else None)
    return measure_tracks(frames, np.array(is_vowel), scores, posterior)


def robust_spread(values: Array) -> Array:
    """The standard deviation along the first axis, as the median deviation gives it."""
    return 1.4826 * np.median(np.abs(values - np.median(values, axis=0)), axis=0)


def _speaker_size(tracks: Sequence[Tracks]) -> float:
    """The speaker's usual F3, which tells the length of their vocal tract; or 0 if that cannot be told."""
    logs = np.log([own.hertz[len(own.hertz) // 2, 2] for own in tracks])
    logs = logs[~np.isnan(logs)]
    return float(np.exp(np.median(logs))) if len(logs) >= _FEWEST_PEERS and robust_spread(logs) < _ONE_VOICE else 0.0


def _is_clear(tracks: Tracks) -> bool:
    return bool((np.median(tracks.deviations / tracks.hertz, axis=0) < _CLEAR).all())


def _outline(tracks: Tracks) -> Array:
    """Log F1 to F3 at `_SHARES`, whether or not they could be measured."""
    return np.log(tracks.likeliest[np.searchsorted(tracks.places, _SHARES).clip(max=len(tracks.places) - 1)])


def _expectation(places: Array, centre: Array, spread: Array) -> Array:
    """A bell about the vowel's usual track. It levels off, since a label may be wrong and a token may be unusual."""
    means = np.column_stack([np.interp(places, _SHARES, track) for track in centre.T])
    bell = np.exp(-0.5 * np.minimum(np.square((_LOG_GRID - means[..., None]) / spread[:, None]), 60))
    return (np.log(bell + np.exp(-_MOST_WEIGHT)) / len(places)).astype(np.float32)


def _surprises(tracks: Sequence[Tracks], labels: Mapping[int, Label]) -> dict[int, Array]:
    """For each token that is far from the others of its vowel, what they lead one to expect."""
    members, found = defaultdict(list), {}
    for at, label in labels.items():
        if not np.isnan(tracks[at].hertz).all():
            members[label.vowel].append(at)
    for own in (own for own in members.values() if len(own) >= _FEWEST_PEERS):
        outlines = np.array([_outline(tracks[at]) for at in own])
        centre, spread = np.median(outlines, axis=0), np.maximum(robust_spread(outlines).mean(axis=0), _LEAST_SPREAD)
        for at, outline in zip(own, outlines, strict=True):
            if (np.abs(outline - centre) > _SURPRISING * spread).any():
                found[at] = _expectation(tracks[at].places, centre, spread)
    return found


def _chosen(alone: Tracks, informed: Tracks) -> Tracks:
    """The token as it was measured alone, but for any formant in which it is now heard to be another resonance."""
    moved = np.abs(np.log(informed.likeliest / alone.likeliest)) > _OTHER_RESONANCE
    changed = moved.any(axis=0)
    parts = (np.where(changed, new, old) for new, old in zip(informed[2:], alone[2:], strict=True))
    chosen = Tracks(alone.places, alone.f0, *parts)
    return chosen if (np.diff(chosen.likeliest, axis=1) > 0).all() else informed


def _is_unlike_its_name(tracks: Tracks, label: Label, size: float) -> bool:
    if not label.nominal[0] or np.isnan(tracks.hertz).all():
        return False
    expected = np.log(np.multiply(label.nominal, size or _UNKNOWN_SIZE))
    return bool((np.abs(_outline(tracks)[:, :2] - expected) > _UNLIKE_ITS_NAME).any())


def decide(tokens: Sequence[Evidence], labels: Sequence[Label | None], joint: bool = True) -> list[Tracks]:
    """The tracks of one speaker's tokens. A consonant has no label.

    Each token is first heard alone. If `joint`, the vowels that were not clear are heard again, knowing the speaker's
    size. So are those that are unlike their name, knowing that too; and then those that are unlike the speaker's other
    tokens of the vowel, knowing these.
    """
    tracks = _in_blocks(_measure, tokens, [label is not None for label in labels], np.zeros((len(tokens), 3)))
    vowels = {at: label for at, label in enumerate(labels) if label and joint}
    size = _speaker_size([tracks[at] for at in vowels])

    def again(chosen: Sequence[int], named: bool, *expectations: Sequence[Array]) -> Iterator[tuple[int, Tracks]]:
        hints = np.array([(*np.multiply(vowels[at].nominal, named), size) for at in chosen])
        found = _in_blocks(_measure, [tokens[at] for at in chosen], [True] * len(chosen), hints, *expectations)
        return zip(chosen, found, strict=True)

    for at, informed in again([at for at in vowels if size and not _is_clear(tracks[at])], False):
        tracks[at] = informed
    for at, informed in again([at for at in vowels if _is_unlike_its_name(tracks[at], vowels[at], size)], True):
        tracks[at] = _chosen(tracks[at], informed)
    surprises = _surprises(tracks, vowels)
    for at, informed in again(list(surprises), True, list(surprises.values())):
        tracks[at] = _chosen(tracks[at], informed)
    return tracks
