"""eta(x) = the cepstra of three resonances at the hidden formants, with a learnt linear residual W x + b.

Resonances of frequency f_p and bandwidth b_p have the LPC cepstra

    c_n = (2 / n) sum_p exp(-pi n b_p / fs) cos(2 pi n f_p / fs)

and the log power spectrum 2 sum_n c_n cos(2 pi n f / fs). Averaging that under each mel filter, the cosine transform,
normalisation and the model's projection are all linear, so they fold into a matrix. The projection spans several
frames, so the cepstra are found shortly before and after the frame, from the formants' deltas, and joined by a line.
"""

import numpy as np

from mlseg.features.anchors import ANCHORED_FORMANTS
from mlseg.features.cepstra import MfccSettings, cosine_transform, mel_filters
from mlseg.features.frontend import WINDOW
from mlseg.formats.bundle import Arrays
from mlseg.model.mappings import Layout, Moments
from mlseg.model.mappings._curved import CurvedMapping
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

BANDWIDTHS = np.array([200.0, 250.0, 350.0])  # Hz: wider than a voice's own, as analysis and averaging blur the peaks
ORDERS = np.arange(1, 65)
_TIMES = np.array([-2, 2])  # frames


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
        tracks, own = frontend.formants.shape[1], slice(ANCHORED_FORMANTS)
        # The straight line, in each track, that the anchors describe; at the two times.
        lines = np.kron(np.stack([np.ones(len(WINDOW)), WINDOW]), np.eye(tracks))
        level, slope = np.split(np.linalg.pinv(lines @ frontend.anchor_matrix.astype(float), 1e-6), 2, axis=1)
        reading = (level[:, None, own] + _TIMES[:, None] * slope[:, None, own]) * np.sqrt(frontend.formants[1, own])
        shares = 0.5 + WINDOW / (2 * _TIMES[:, None])
        projection = np.tensordot(shares, frontend.matrix.reshape(len(WINDOW), -1, frontend.dimension), 1)
        heights = 2 / ORDERS * np.exp(-np.pi * np.outer(BANDWIDTHS, ORDERS) / features.rate)
        waves = heights[..., None] * (mel_warp(features) / np.sqrt(frontend.cepstra[1]) @ projection)[:, None]
        return {
            "fixed_reading": np.pad(reading.reshape(len(reading), -1), ((0, layout.settings.free_dimensions), (0, 0))),
            "fixed_angles": np.tile(2 * np.pi * np.exp(frontend.formants[0, own]) / features.rate, len(_TIMES)),
            "fixed_waves": waves.reshape(-1, frontend.dimension),
        }

    def _phases(self, points: Array) -> Array:
        """(..., resonances, orders): 2 pi n f / fs."""
        return (self.arrays["fixed_angles"] * np.exp(points @ self.arrays["fixed_reading"]))[..., None] * ORDERS

    def curve(self, points: Array, classes: Array) -> Array:
        waves = self.arrays["fixed_waves"]
        cosines = np.cos(self._phases(points), dtype=np.float32) - np.cos(self._phases(np.zeros(self.hidden_dim)))
        return (cosines.reshape(-1, len(waves)) @ waves).reshape(*points.shape[:2], -1)

    def curve_jacobian(self, points: Array, classes: Array) -> Array:
        phases = self._phases(points)
        waves = self.arrays["fixed_waves"].reshape(*phases.shape[1:], -1)
        return np.einsum("crn,rnd->cdr", -phases * np.sin(phases), waves) @ self.arrays["fixed_reading"].T

    def fit_curve(self, moments: Moments) -> Arrays:
        return {}
