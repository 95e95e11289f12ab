"""eta(x) = the cepstra of three resonances at the hidden formants, with a learnt linear residual W x + b.

Resonances of frequency f_p and bandwidth b_p have the LPC cepstra

    c_n = (2 / n) sum_p exp(-pi n b_p / fs) cos(2 pi n f_p / fs)

and the log power spectrum 2 sum_n c_n cos(2 pi n f / fs). Averaging that under each mel filter, the cosine transform,
normalisation and the model's projection are all linear, so they fold into a matrix. The projection spans several
frames, so the cepstra are found shortly before and after the frame, from the formants' deltas, and joined by a line.

Each class also learns how deeply each resonance marks its spectrum: in silence or a fricative, hardly at all.
"""

from typing import Self

import numpy as np

from mlseg.features.anchors import ANCHORED_FORMANTS
from mlseg.features.cepstra import MfccSettings, cosine_transform, mel_filters
from mlseg.formats.bundle import Arrays
from mlseg.model.frontend import WINDOW
from mlseg.model.mappings import Layout, Moments, linear
from mlseg.model.mappings._curved import CurvedMapping
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

BANDWIDTHS = np.array([400.0, 500.0, 600.0])  # Hz: wider than one voice's, since a state pools many speakers
ORDERS = np.arange(1, 65)
_TIMES = np.array([-2, 2])  # where the cepstra are found, in frames from the current one


def mel_warp(features: MfccSettings) -> Array:
    """(orders, cepstra): from LPC cepstra to mel cepstra."""
    hertz = np.linspace(0, features.rate / 2, 513)
    filters = mel_filters(features, hertz)
    log_spectra = 2 * np.cos(2 * np.pi * np.outer(ORDERS, hertz) / features.rate)
    warp = log_spectra @ (filters / filters.sum(1, keepdims=True)).T @ cosine_transform(features).T
    warp[:, 0] *= not features.use_energy  # formants say nothing of loudness
    return warp


class Mapping(CurvedMapping):
    """There is a resonance for each of two times and three formants. The log of its angle is linear in x."""

    @classmethod
    def start_curve(cls, layout: Layout) -> Arrays:
        frontend, features = layout.frontend, layout.features
        if features is None or not layout.settings.formants:
            raise MlsegError("the formant mapping needs `formants: true`, and features made by `mlseg mfcc`")
        tracks, own = frontend.tracks, slice(ANCHORED_FORMANTS)
        # The anchored dimensions describe a straight line in each track. `reading` takes them to its log frequency
        # at the two times, less the mean.
        lines = np.kron(np.stack([np.ones(len(WINDOW)), WINDOW]), np.eye(tracks))
        level, slope = np.split(np.linalg.pinv(lines @ frontend.anchor_matrix.astype(float), 1e-6), 2, axis=1)
        deviations = np.sqrt(frontend.formants.variance[own])
        reading = (level[:, None, own] + _TIMES[:, None] * slope[:, None, own]) * deviations
        # `waves` takes the cosine of each order, for each resonance, to the acoustic vector.
        shares = 0.5 + WINDOW / (2 * _TIMES[:, None])
        projection = np.tensordot(shares, frontend.matrix.reshape(len(WINDOW), -1, frontend.dimension), 1)
        heights = 2 / ORDERS * np.exp(-np.pi * np.outer(BANDWIDTHS, ORDERS) / features.rate)
        waves = heights[..., None] * (mel_warp(features) / np.sqrt(frontend.cepstra.variance) @ projection)[:, None]
        return {
            "fixed_reading": np.pad(reading.reshape(len(reading), -1), ((0, layout.settings.free_dimensions), (0, 0))),
            "fixed_angles": np.tile(2 * np.pi * np.exp(frontend.formants.mean[own]) / features.rate, len(_TIMES)),
            "fixed_waves": waves.reshape(-1, len(ORDERS), frontend.dimension),
            "depths": np.ones((layout.classes, ANCHORED_FORMANTS)),
        }

    def _phases(self, points: Array) -> Array:
        """(..., resonances, orders): 2 pi n f / fs."""
        return (self.arrays["fixed_angles"] * np.exp(points @ self.arrays["fixed_reading"]))[..., None] * ORDERS

    def _resonances(self, points: Array) -> Array:
        """(formants, C, n, D): what each adds to the acoustic vector, beyond what it does at x = 0."""
        cosines = np.cos(self._phases(points), dtype=np.float32) - np.cos(self._phases(np.zeros(self.hidden_dim)))
        parts = cosines.reshape(-1, *cosines.shape[2:]).swapaxes(0, 1) @ self.arrays["fixed_waves"]
        return parts.reshape(len(_TIMES), ANCHORED_FORMANTS, *points.shape[:2], -1).sum(0)

    def curve(self, points: Array, classes: Array) -> Array:
        return np.einsum("cp,pcnd->cnd", self.arrays["depths"][classes], self._resonances(points))

    def curve_jacobian(self, points: Array, classes: Array) -> Array:
        phases, depths = self._phases(points), np.tile(self.arrays["depths"][classes], len(_TIMES))
        slopes = (-depths[..., None] * phases * np.sin(phases)).swapaxes(0, 1) @ self.arrays["fixed_waves"]
        return slopes.transpose(1, 2, 0) @ self.arrays["fixed_reading"].T

    def fit_curve(self, moments: Moments) -> Arrays:
        return {}

    def fit(self, moments: Moments) -> Self:
        """The depths come first, from the part of each resonance that no linear residual could supply."""
        line, parts = linear.Mapping(self.arrays), self._resonances(moments.points)
        sums = moments.ww @ (moments.projection @ parts)
        straight = [line.fit(moments._replace(wy=each)).value(moments.points, moments.classes) for each in sums]
        bends = moments.projection @ (parts - np.stack(straight)) @ moments.precision
        members = moments.classes == np.arange(len(self.arrays["depths"]))[:, None]
        system = np.tensordot(members, np.einsum("pcud,rcud->cpr", bends, sums), 1) + np.eye(ANCHORED_FORMANTS)
        pull = members @ np.einsum("pcud,cud->cp", bends, moments.wy) + 1  # the ones are a weak prior of depth 1
        deepened = type(self)(self.arrays | {"depths": np.linalg.solve(system, pull[..., None])[..., 0]})
        return CurvedMapping.fit(deepened, moments)
