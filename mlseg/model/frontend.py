"""From archives to acoustic vectors: CMVN, then deltas or LDA over a window of frames, then the speaker's fMLLR."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from mlseg.corpus.corpus import Corpus, Item, Speaker
from mlseg.features.anchors import ANCHORED_FORMANTS, track_values
from mlseg.features.cmvn import (
    LEAST_PRIOR_FRAMES,
    CmvnPrior,
    CmvnStats,
    cmvn_prior,
    mean_and_deviation,
    with_pauses,
    with_speaker_spread,
)
from mlseg.features.vectors import Projection
from mlseg.formats.archive import read_entries
from mlseg.formats.bundle import Arrays, nest, unnest
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

REACH = 4
WINDOW = np.arange(-REACH, REACH + 1)
DELTA_CEPSTRA = 13

_SLOPE = np.arange(-2, 3) / 10
# Kaldi's statics, deltas and delta-deltas, as filters over the window.
_FILTERS = np.stack([WINDOW == 0, np.pad(_SLOPE, 2), np.convolve(_SLOPE, _SLOPE)], axis=1)
_DELTA_GAIN = np.array([1.0, 5.0, 13.0])  # brings the deltas of speech to about the variance of the statics
_FRAMES_AT_ONCE = 4096
_UNKNOWN = 1e6  # the variance of a gap in a normalised track


def delta_matrix(dimension: int, used: int, orders: int) -> Array:
    """The projection that gives the first `used` of `dimension` values, then their deltas, up to `orders` blocks."""
    return np.kron((_FILTERS * _DELTA_GAIN)[:, :orders], np.eye(dimension, used)).astype(np.float32)


def windows(values: Array, begin: int, end: int, offsets: Array = WINDOW, step: int = 1) -> Array:
    """For each frame from `begin` to `end`, the frames at `offsets` from it, side by side. The edges repeat."""
    frames = np.arange(begin, end, step)
    return values.take(frames[:, None] + offsets, axis=0, mode="clip").reshape(len(frames), -1)


def with_edges(values: Array, lengths: Sequence[int] | Array, reach: int) -> Array:
    """`values` holds utterances of these lengths. Each one's first and last rows come `reach` more times."""
    ends, repeats = np.cumsum(lengths), np.ones(len(values), np.int64)
    repeats[ends - lengths] += reach
    repeats[ends - 1] += reach
    return values.take(np.arange(len(values)).repeat(repeats), axis=0)


def project(values: Array, matrix: Array, lengths: Sequence[int]) -> Array:
    """`matrix` applied to each frame's window. `values` holds utterances of these lengths, whose edges repeat."""
    padded, size = with_edges(values, lengths, REACH), len(WINDOW)
    projected = np.empty((len(padded) - 2 * REACH, matrix.shape[1]), np.float32)
    for phase in range(size):  # every ninth window lies end to end, so none has to be copied
        rows = projected[phase::size]
        np.matmul(padded[phase : phase + len(rows) * size].reshape(len(rows), len(matrix)), matrix, out=rows)
    return projected.take(np.arange(len(values)) + 2 * REACH * np.repeat(np.arange(len(lengths)), lengths), axis=0)


def split_at(frames: Array, lengths: Sequence[int]) -> list[Array]:
    """Views of consecutive runs of frames, of these lengths."""
    return np.split(frames, np.cumsum(lengths[:-1], dtype=int))


def by_utterance(frames: Array, items: Sequence[Item]) -> list[Array]:
    return split_at(frames, [item.frames for item in items])


def _runs(items: Sequence[Item]) -> Iterator[tuple[Speaker, list[Item], slice]]:
    """Runs of utterances by one speaker, short enough to stay in the cache, each with the slice of its frames."""
    run, begin, end = [], 0, 0
    for item, following in zip_longest(items, items[1:]):
        run.append(item)
        end += item.frames
        if following is None or following.speaker is not item.speaker or end - begin >= _FRAMES_AT_ONCE:
            yield item.speaker, run, slice(begin, end)
            run, begin = [], end


def transformed(features: Array, transform: Array | None) -> Array:
    return features if transform is None else features @ transform[:-1] + transform[-1]


class Frontend(NamedTuple):
    matrix: Array  # (window x the width of `frames`, D)
    anchor_matrix: Array  # (window x tracks, A); A is 0 when the model does not use the tracker
    cepstra: CmvnPrior
    formants: CmvnPrior  # of the tracks
    has_level: bool = True  # whether the first column is known to be a level, so that CMVN counts the louder frames
    encoded: Projection | None = None  # of a pretrained encoder's vectors

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Frontend:
        """Files that do not say whether there is a level were all trained as if there were."""
        frames = arrays.get("mean_prior", LEAST_PRIOR_FRAMES)
        priors = CmvnPrior(*arrays["cepstra"])._replace(frames=frames), CmvnPrior(*arrays["formants"])
        encoded = Projection(**stored) if (stored := unnest("encoded", arrays)) else None
        return cls(arrays["matrix"], arrays["anchor_matrix"], *priors, bool(arrays.get("has_level", True)), encoded)

    def to_arrays(self) -> Arrays:
        parts = self._asdict() | {"cepstra": self.cepstra[:2], "formants": self.formants[:2]}
        arrays = {name: np.asarray(part) for name, part in parts.items() if name != "encoded"}
        arrays["mean_prior"] = np.full(len(self.cepstra.mean), self.cepstra.frames)
        return arrays | nest("encoded", self.encoded._asdict() if self.encoded else {})

    @property
    def width(self) -> int:
        """The values in one of `frames`."""
        return len(self.cepstra.mean) + (self.encoded.matrix.shape[1] if self.encoded else 0)

    @property
    def dimension(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def anchored(self) -> int:
        return int(self.anchor_matrix.shape[1])

    @property
    def tracks(self) -> int:
        return len(self.formants.mean)

    def cepstral_scale(self, speaker: Speaker) -> tuple[Array, Array]:
        """The mean and deviation by which CMVN normalises the speaker's cepstra."""
        stats = speaker.louder if self.has_level and speaker.louder is not None else speaker.cepstra
        return mean_and_deviation(stats, self.cepstra, self.has_level)

    def normalised(self, *items: Item) -> Array:
        """The utterances' cepstra, end to end."""
        parts = []
        for speaker, run, _ in _runs(items):
            mean, deviation = self.cepstral_scale(speaker)
            for item, cepstra in zip(run, read_entries(item.features for item in run), strict=True):
                normalised = (cepstra.astype(np.float32, copy=False) - mean) / deviation
                for begin, end, gain in item.gains:
                    normalised[begin:end, 0] += gain / deviation[0]
                parts.append(with_pauses(normalised, item.gap_mask()) if item.gaps else normalised)
        return np.concatenate(parts)

    def frames(self, *items: Item) -> Array:
        """The utterances' normalised cepstra, end to end, with any projected vectors of an encoder beside them."""
        if self.encoded is None:
            return self.normalised(*items)
        parts = []
        for item, cepstra in zip(items, by_utterance(self.normalised(*items), items), strict=True):
            assert item.vectors is not None
            both = np.hstack([cepstra, self.encoded.frames(item.vectors, item.frames)])
            parts.append(with_pauses(both, item.gap_mask()) if item.gaps else both)
        return np.concatenate(parts)

    def features(self, *items: Item) -> Array:
        """The utterances' acoustic vectors, end to end."""
        features = np.empty((sum(item.frames for item in items), self.dimension), np.float32)
        for speaker, run, own in _runs(items):
            projected = project(self.frames(*run), self.matrix, [item.frames for item in run])
            features[own] = transformed(projected, speaker.transform)
        return features

    def formant_scale(self, speaker: Speaker) -> tuple[Array, Array]:
        """The mean and deviation of the speaker's log formants; a typical speaker's if they were not tracked."""
        tracks = self.tracks
        sums = CmvnStats.empty(tracks) if speaker.formants is None else speaker.formants.leading(tracks)
        return mean_and_deviation(sums, self.formants)

    def check_tracks(self, item: Item) -> None:
        if item.own_tracks and item.formants and item.speaker.formants is not None:
            given, trained = item.speaker.formants.dimension, self.tracks
            if given != trained:
                raise MlsegError(f"{item.formants.path}: has {given} tracks, but the model's had {trained}")

    def anchors(self, noise: float, *items: Item) -> tuple[Array, Array]:
        """The normalised tracks and their deltas, and the precision of each. All have tracks, or none does."""
        size = self.anchored * (items[0].formants is not None)
        anchors, precisions = np.empty((2, sum(item.frames for item in items), size), np.float32)
        for speaker, run, own in _runs(items) if size else ():
            self.check_tracks(run[0])
            (mean, deviation), lengths = self.formant_scale(speaker), [item.frames for item in run]
            tracks = np.concatenate(read_entries(item.formants for item in run if item.formants), dtype=np.float32)
            values, variances = (part[:, : len(mean)] for part in track_values(tracks, run[0].own_tracks))
            values = np.where(np.isinf(variances), 0, (values - mean) / deviation)
            variances = np.minimum(variances / deviation**2, _UNKNOWN) + np.float32(noise**2)
            anchors[own] = project(values, self.anchor_matrix, lengths)
            precisions[own] = 1 / project(variances, self.anchor_matrix**2, lengths)
        return anchors, precisions


def make_frontend(corpus: Corpus, deltas: bool, formants: int) -> Frontend:
    """`formants` is the number of tracks to anchor to."""
    tracks = formants or ANCHORED_FORMANTS
    speakers = [items[0].speaker for items in corpus.by_speaker()]
    cepstra = [speaker.cepstra for speaker in speakers]
    tracked = [speaker.formants.leading(tracks) for speaker in speakers if formants and speaker.formants is not None]
    used = corpus.dimension if corpus.settings is None else min(corpus.dimension, DELTA_CEPSTRA)
    return Frontend(
        delta_matrix(corpus.dimension, used, 3 if deltas else 1),
        delta_matrix(tracks, tracks, (1 + deltas) * bool(formants)),
        with_speaker_spread(cmvn_prior(cepstra), cepstra),
        cmvn_prior(tracked or [CmvnStats.empty(tracks)]),
        corpus.settings is not None,
    )
