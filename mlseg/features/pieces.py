"""Long recordings in pieces: cut at pauses, grouped by voice, and held as a corpus of their own."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg.features.cepstra import MfccSettings
from mlseg.features.corpus import Corpus, read_corpus
from mlseg.features.normalise import has_sound
from mlseg.formats.archive import ArchiveWriter
from mlseg.formats.datadir import Utterance
from mlseg.runtime.jit import Array
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.settings import Settings
from mlseg.runtime.workers import Workers

Span = tuple[int, int]  # a first frame, and the one after the last

_SHORTEST, _LONGEST = 300, 2000  # frames
_PAUSE_FRAMES = 31
_VOICE_CEPSTRA = 13
_VOICE_PENALTY = 5.0  # times the Bayesian information criterion's, which takes frames to be independent
_PIECES_COMPARED = 600


class Piece(NamedTuple):
    utterance: Utterance
    cepstra: Array
    tracks: Array | None = None


def split_at_pauses(cepstra: Array) -> list[Span]:
    """Divide the frames at their quietest third of a second, and so on, until no piece is over 20 s."""
    level = np.convolve(cepstra[:, 0], np.ones(_PAUSE_FRAMES))[_PAUSE_FRAMES // 2 :]
    pieces, waiting = [], [(0, len(cepstra))]
    while waiting:
        begin, end = waiting.pop()
        if end - begin <= _LONGEST:
            pieces.append((begin, end))
            continue
        margin = max(_SHORTEST, (end - begin) // 8)
        cut = begin + margin + int(level[begin + margin : end - margin].argmin())
        waiting += [(cut, end), (begin, cut)]
    return pieces


def _moments(cepstra: Array) -> Array:
    """The sum of z z' over the louder frames, where z is a frame's cepstra and a one."""
    cepstra = cepstra[sound] if (sound := has_sound(cepstra)).any() else cepstra
    quiet, loud = np.percentile(cepstra[:, 0], [5, 95])
    speech = cepstra[cepstra[:, 0] >= quiet + 0.3 * (loud - quiet), :_VOICE_CEPSTRA]
    extended = np.column_stack([speech, np.ones(len(speech))])
    return extended.T @ extended


def _misfit(moments: Array) -> Array:
    """Minus the log-likelihood of frames under their own Gaussian, but for a constant a frame."""
    frames = moments[..., -1, -1]
    ridge = np.diag([*np.ones(moments.shape[-1] - 1), 0])
    return 0.5 * frames * np.linalg.slogdet(moments / frames[..., None, None] + ridge)[1]


def _cluster(moments: Array) -> Array:
    count, size, _ = moments.shape
    labels, own, costs = np.arange(count), _misfit(moments), np.full((count, count), np.inf)

    def compare(one: int, others: Array) -> None:
        joined = moments[one] + moments[others]
        penalty = _VOICE_PENALTY * size * (size + 1) / 4 * np.log(joined[:, -1, -1])
        costs[one, others] = costs[others, one] = _misfit(joined) - own[one] - own[others] - penalty

    for one in range(1, count):
        compare(one, np.arange(one))
    while costs.min() < 0:
        kept, merged = sorted(divmod(int(costs.argmin()), count))
        moments[kept] += moments[merged]
        own[kept], labels[labels == merged] = _misfit(moments[kept]), kept
        costs[merged] = costs[:, merged] = np.inf
        compare(kept, np.setdiff1d(labels, [kept]))
    return labels


def group_voices(cepstra: Array, spans: Sequence[Span]) -> list[int]:
    """A number for each span, shared by those that sound alike, so that each voice is normalised and adapted to apart.

    This errs towards too many voices, which costs little. It does not say who spoke.
    """
    if len(spans) < 2:
        return [0] * len(spans)
    moments = np.stack([_moments(cepstra[begin:end]) for begin, end in spans])
    batches = np.array_split(np.arange(len(spans)), -(-len(spans) // _PIECES_COMPARED))
    return [int(batch[label]) for batch in batches for label in _cluster(moments[batch])]


def corpus_of(pieces: Iterable[Piece], settings: MfccSettings | None, scratch: Path, workers: Workers) -> Corpus:
    """Write the pieces to archives in the folder `scratch`. Either all have tracks or none does."""
    utterances: dict[str, Utterance] = {}
    with Output(scratch, "pieces", Settings()) as output, ExitStack() as archives:
        features, tracks = archives.enter_context(ArchiveWriter(output, "feats")), None
        for piece in pieces:
            key = f"{len(utterances):09}"
            utterances[key] = piece.utterance
            features.write(key, piece.cepstra)
            if piece.tracks is not None:
                tracks = tracks or archives.enter_context(ArchiveWriter(output, "formants"))
                tracks.write(key, piece.tracks)
        output.write_text("utt2spk", "".join(f"{key} {each.speaker}\n" for key, each in utterances.items()))
    if not utterances:
        return Corpus(scratch, [], settings)
    corpus = read_corpus(scratch, workers, Tally("pieces"), formants=tracks is not None)
    items = [item._replace(utterance=utterances[item.id]) for item in corpus.items]
    return replace(corpus, items=items, settings=settings)
