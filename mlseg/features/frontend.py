"""From archives to what a model sees: normalise by speaker, project a window of frames, apply a speaker's transform."""

from typing import NamedTuple

import numpy as np

from mlseg.features.anchors import ANCHORED_FORMANTS, track_values
from mlseg.features.corpus import Corpus, Item, Speaker
from mlseg.features.normalise import mean_and_deviation, normalised_cepstra, typical
from mlseg.formats.archive import read_entry
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

REACH = 4
WINDOW = np.arange(-REACH, REACH + 1)
DELTA_CEPSTRA = 13

_SLOPE = np.arange(-2, 3) / 10
# Kaldi's statics, deltas and delta-deltas, as filters over the window.
_FILTERS = np.stack([WINDOW == 0, np.pad(_SLOPE, 2), np.convolve(_SLOPE, _SLOPE)], axis=1)
_DELTA_GAIN = np.array([1.0, 5.0, 13.0])  # brings the deltas of speech to about the variance of the statics
_FRAMES_AT_ONCE = 8192
_UNKNOWN = 1e6  # the variance of a gap in a normalised track


def delta_matrix(dimension: int, used: int, orders: int) -> Array:
    """The projection that gives the first `used` of `dimension` values, then their deltas, up to `orders` blocks."""
    return np.kron((_FILTERS * _DELTA_GAIN)[:, :orders], np.eye(dimension, used)).astype(np.float32)


def windows(values: Array, begin: int, end: int, offsets: Array = WINDOW) -> Array:
    """For each frame from `begin` to `end`, the frames at `offsets` from it, side by side. The edges repeat."""
    return values.take(np.arange(begin, end)[:, None] + offsets, axis=0, mode="clip").reshape(end - begin, -1)


def project(values: Array, matrix: Array) -> Array:
    projected = np.empty((len(values), matrix.shape[1]), np.float32)
    for begin in range(0, len(values), _FRAMES_AT_ONCE):
        end = min(begin + _FRAMES_AT_ONCE, len(values))
        np.matmul(windows(values, begin, end), matrix, out=projected[begin:end])
    return projected


def transformed(features: Array, transform: Array | None) -> Array:
    return features if transform is None else features @ transform[:-1] + transform[-1]


class Frontend(NamedTuple):
    matrix: Array  # (window x cepstra, D)
    anchor_matrix: Array  # (window x tracks, A); A is 0 when the model does not use the tracker
    cepstra: Array  # a typical training speaker's mean and variance
    formants: Array  # the same, of the tracks

    @property
    def dimension(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def anchored(self) -> int:
        return int(self.anchor_matrix.shape[1])

    def normalised(self, item: Item) -> Array:
        return normalised_cepstra(read_entry(item.features), item.speaker.cepstra, self.cepstra)

    def features(self, item: Item) -> Array:
        return transformed(project(self.normalised(item), self.matrix), item.speaker.transform)

    def formant_scale(self, speaker: Speaker) -> tuple[Array, Array]:
        """The mean and deviation of the speaker's log formants; a typical speaker's if they were not tracked."""
        tracks = self.formants.shape[1]
        sums = np.zeros((3, tracks)) if speaker.formants is None else speaker.formants[:, :tracks]
        return mean_and_deviation(sums, self.formants)

    def check_tracks(self, item: Item) -> None:
        if item.own_tracks and item.formants and item.speaker.formants is not None:
            given, trained = item.speaker.formants.shape[1], self.formants.shape[1]
            if given != trained:
                raise MlsegError(f"{item.formants.path}: has {given} tracks, but the model's had {trained}")

    def anchors(self, item: Item, noise: float) -> tuple[Array, Array]:
        """The normalised tracks and their deltas, and the precision of each."""
        if item.formants is None or not self.anchored:
            return np.zeros((item.frames, 0), np.float32), np.zeros((item.frames, 0), np.float32)
        self.check_tracks(item)
        mean, deviation = self.formant_scale(item.speaker)
        tracks = read_entry(item.formants).astype(np.float32, copy=False)
        values, variances = (part[:, : len(mean)] for part in track_values(tracks, item.own_tracks))
        values = np.where(np.isinf(variances), 0, (values - mean) / deviation)
        variances = np.minimum(variances / deviation**2, _UNKNOWN) + np.float32(noise**2)
        return project(values, self.anchor_matrix), 1 / project(variances, self.anchor_matrix**2)


def make_frontend(corpus: Corpus, deltas: bool, formants: int) -> Frontend:
    """`formants` is the number of tracks to anchor to."""
    tracks = formants or ANCHORED_FORMANTS
    speakers = [items[0].speaker for items in corpus.by_speaker()]
    tracked = [speaker.formants[:, :tracks] for speaker in speakers if formants and speaker.formants is not None]
    used = corpus.dimension if corpus.settings is None else min(corpus.dimension, DELTA_CEPSTRA)
    return Frontend(
        delta_matrix(corpus.dimension, used, 3 if deltas else 1),
        delta_matrix(tracks, tracks, (1 + deltas) * bool(formants)),
        typical([speaker.cepstra for speaker in speakers]),
        typical(tracked or [np.zeros((3, tracks))]),
    )
