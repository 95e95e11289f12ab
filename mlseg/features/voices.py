"""Cutting a long recording at its pauses, and grouping the pieces by voice with the Bayesian information criterion."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mlseg.features.speech import Span, Speech, louder_frames, spans_of
from mlseg.runtime.jit import Array

_PIECE, _PHRASE = (300, 2000), (100, 400)  # the fewest and most frames
_PAUSE_FRAMES = 31
_LONG_GAP, _GAP_MARGIN = 100, 20  # frames: a gap that is cut out, and what is left of it at each end
_VOICE_CEPSTRA = 13
_VOICE_PENALTY = 3.0  # times the Bayesian information criterion's, which takes frames to be independent
_PHRASES_COMPARED = 2000
_FIRST_GROUP = 4  # phrases
_ROUNDS = 2
_SWITCH = 60.0  # the cost of a change of voice at a pause, in log-likelihood; elsewhere it is up to five times this
_DEEP_PAUSE = 5.0  # in log energy, below the speech around it


def _pause_level(level: Array) -> Array:
    """The mean level of the third of a second around each frame."""
    return np.convolve(level, np.ones(_PAUSE_FRAMES) / _PAUSE_FRAMES, "same")


def _split(level: Array, span: Span, shortest: int, longest: int) -> list[Span]:
    """Divide the span where it is quietest, and so on, until no piece is too long."""
    pieces, waiting = [], [span]
    while waiting:
        begin, end = waiting.pop()
        if end - begin <= longest:
            pieces.append((begin, end))
            continue
        margin = max(shortest, (end - begin) // 8)
        cut = begin + margin + int(level[begin + margin : end - margin].argmin())
        waiting += [(cut, end), (begin, cut)]
    return pieces


def voice_moments(cepstra: Array, kept: Array) -> Array:
    """The sum of z z' over the louder frames, where z is a frame's cepstra and a one."""
    speech = cepstra[louder_frames(cepstra, kept) if kept.any() else slice(None), :_VOICE_CEPSTRA]
    extended = np.column_stack([speech, np.ones(len(speech))])
    return extended.T @ extended


def _regularised(moments: Array) -> Array:
    """Moments for one frame, with a floor under the variances."""
    return moments / moments[..., -1:, -1:] + np.diag([*np.ones(moments.shape[-1] - 1), 0])


def _misfit(moments: Array) -> Array:
    """Minus the log-likelihood of frames under their own Gaussian, but for a constant a frame."""
    return 0.5 * moments[..., -1, -1] * np.linalg.slogdet(_regularised(moments))[1]


def _joining_costs(joined: Array, misfit_apart: Array) -> Array:
    """Negative where one Gaussian serves better than two."""
    size = joined.shape[-1]
    return _misfit(joined) - misfit_apart - _VOICE_PENALTY * size * (size + 1) / 4 * np.log(joined[:, -1, -1])


def matching_voice(voices: Sequence[Array], moments: Array) -> int | None:
    """Which of the voices some speech is most like, or None if it is another's. All are `voice_moments`."""
    if not voices:
        return None
    costs = _joining_costs(np.add(voices, moments), _misfit(np.array(voices)) + _misfit(moments))
    return int(costs.argmin()) if costs.min() < 0 else None


def _cluster(moments: Array) -> Array:
    count = len(moments)
    labels, own, costs = np.arange(count), _misfit(moments), np.full((count, count), np.inf)

    def compare(one: int, others: Array) -> None:
        costs[one, others] = costs[others, one] = _joining_costs(moments[one] + moments[others], own[one] + own[others])

    for one in range(1, count):
        compare(one, np.arange(one))
    while costs.min() < 0:
        kept, merged = sorted(divmod(int(costs.argmin()), count))
        moments[kept] += moments[merged]
        own[kept], labels[labels == merged] = _misfit(moments[kept]), kept
        costs[merged] = costs[:, merged] = np.inf
        compare(kept, np.setdiff1d(labels, [kept]))
    return labels


def _relabel(moments: Array, labels: Array, switching: Array) -> Array:
    """The best sequence of voices, each a Gaussian fitted to its present phrases. A change before a phrase costs."""
    voices = np.stack([moments[labels == label].sum(0) for label in np.unique(labels)])
    voices = _regularised(voices)
    costs = moments.reshape(len(moments), -1) @ np.linalg.inv(voices).reshape(len(voices), -1).T
    costs = 0.5 * (costs + moments[:, -1, -1, None] * np.linalg.slogdet(voices)[1])
    totals, origins = np.zeros(len(voices)), np.empty(costs.shape, int)
    for at, cost in enumerate(costs):
        changed = totals.min() + switching[at]
        origins[at] = np.where(totals <= changed, np.arange(len(voices)), totals.argmin())
        totals = np.minimum(totals, changed) + cost
    path = [int(totals.argmin())]
    for row in origins[:0:-1]:
        path.append(row[path[-1]])
    return np.array(path[::-1])


def _voices(moments: Array, switching: Array) -> Array:
    labels = np.arange(len(moments)) // _FIRST_GROUP
    for _ in range(_ROUNDS):
        labels = _relabel(moments, labels, switching)
        kept, labels = np.unique(labels, return_inverse=True)
        labels = _cluster(np.stack([moments[labels == label].sum(0) for label in range(len(kept))]))[labels]
    return _relabel(moments, labels, switching)


def _turns(cepstra: Array, kept: Array) -> list[tuple[int, int, int]]:
    """Pieces that cover all the frames."""
    if len(cepstra) <= _PIECE[1]:
        return [(0, len(cepstra), 0)]
    level = _pause_level(np.where(kept, cepstra[:, 0], cepstra[kept, 0].min()))
    phrases = np.array(_split(level, (0, len(cepstra)), *_PHRASE))
    moments = np.stack([voice_moments(cepstra[begin:end], kept[begin:end]) for begin, end in phrases])
    speech = moments[:, 0, -1] / moments[:, -1, -1]
    depth = (np.minimum(speech, np.roll(speech, 1)) - level[phrases[:, 0]]) / _DEEP_PAUSE
    switching = _SWITCH * (1 + 4 * (1 - depth).clip(0, 1))
    batches = np.array_split(np.arange(len(phrases)), -(-len(phrases) // _PHRASES_COMPARED))
    voices = np.concatenate([batch[0] + _voices(moments[batch], switching[batch]) for batch in batches])
    firsts = np.flatnonzero(np.diff(voices, prepend=-1))
    turns = pairwise([*phrases[firsts, 0].tolist(), len(cepstra)])
    return [
        (*span, voice)
        for turn, voice in zip(turns, voices[firsts].tolist(), strict=True)
        for span in _split(level, turn, *_PIECE)
    ]


def split_by_voice(cepstra: Array, speech: Speech) -> list[tuple[int, int, int]]:
    """The first frame, end and voice of pieces of up to 20 s, which are cut at pauses and where the voice changes.

    Long gaps lie between the pieces, and every piece has speech in it. Pieces that sound alike share a voice, so that
    each is normalised and adapted to apart. This errs towards too many voices, which costs little. It does not say who
    spoke.
    """
    if not speech.kept.any():
        return []
    wanted = np.ones(len(cepstra), bool)
    for begin, end in spans_of(~speech.kept) if len(cepstra) > _PIECE[1] else ():
        if end - begin >= _LONG_GAP:
            wanted[begin and begin + _GAP_MARGIN : end - _GAP_MARGIN * (end < len(cepstra))] = False
    frames = np.flatnonzero(wanted)
    return [
        (int(run[0]), int(run[-1]) + 1, voice)
        for begin, end, voice in _turns(cepstra[frames], speech.kept[frames])
        for run in np.split(frames[begin:end], np.flatnonzero(np.diff(frames[begin:end]) > 1) + 1)
        if speech.kept[run].any()
    ]
