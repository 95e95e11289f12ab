"""The target model: a hidden trajectory that compromises between inertia and the pull of each phone's target.

A trajectory x costs the effort

    E(x) = sum_t |x_t - target of frame t's phone|^2 + inertia sum_t |x_t - x_{t-1}|^2

Without process noise (Bakis; Bridle and Richards), x is the trajectory of least effort: m = A^-1 targets, where
A = I + inertia D'D and D takes differences. With it (Ramsay and Deng; Digalakis), x has the density exp(-E / 2), so
x ~ N(m, A^-1): a first-order linear dynamical system about m, which is integrated out. The noise needs no size of its
own, since the targets and the mapping set the scale of x.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded, solve_banded, solveh_banded

from mlseg.rescoring.emission import Emission, Segmented, by_phone, fit_emission, pooled
from mlseg.runtime.jit import Array

_FIRST_INERTIA = 4.0  # where EM starts
_INERTIA_STEPS = (1.0, 1.5, 1 / 1.5)  # the factors on the inertia that each iteration tries
_TARGET_RIDGE = 1.0  # the precision of the zero-mean prior on the targets


def _stiffness(frames: int, inertia: float) -> Array:
    """The matrix A, as its diagonal and the band below."""
    links = np.append(np.full(frames - 1, inertia), 0.0)
    return np.stack([1 + links + links[::-1], -links])


def _least_effort(targets: Array, inertia: float) -> Array:
    return solveh_banded(_stiffness(len(targets), inertia), targets, lower=True) if len(targets) > 1 else targets


class TargetModel(NamedTuple):
    targets: Array  # (phones, q)
    inertia: float
    noisy: bool
    emission: Emission

    @property
    def parameters(self) -> int:
        return int(self.targets.size + 1 + self.emission.matrix.size + self.emission.noise_parameters)

    def trajectory(self, labels: Array) -> Array:
        """The trajectory of least effort, m: (T, q)."""
        return _least_effort(self.targets[labels], self.inertia)

    def _posterior(self, errors: Array, labels: Array) -> tuple[Array, Array]:
        """For x - m, flattened: the banded Cholesky factor of its posterior precision, and that times its mean."""
        frames, size, loading = len(labels), self.targets.shape[1], self.emission.white_loading
        pull = np.empty((frames, size))
        for phone, own in by_phone(labels):
            pull[own] = errors[own] @ loading[phone].T
        row, column = np.tril_indices(size)
        blocks = np.zeros((len(loading), size, size + 1))
        blocks[:, column, row - column] = (loading @ loading.mT)[:, row, column]
        bands = blocks[labels]
        bands[:, :, ::size] += _stiffness(frames, self.inertia).T[:, None]
        return cholesky_banded(bands.reshape(-1, size + 1).T, overwrite_ab=True, lower=True), pull.ravel()

    def score(self, speech: Segmented) -> float:
        """log P(cepstra | phones and their durations)."""
        labels = speech.labels
        errors = self.emission.white_errors(self.trajectory(labels), speech.cepstra, labels)
        score = self.emission.log_likelihood(errors, labels)
        if not self.noisy:
            return score
        factor, pull = self._posterior(errors, labels)
        prior = np.log(cholesky_banded(_stiffness(len(labels), self.inertia), lower=True)[0]).sum()
        explained = pull @ cho_solve_banded((factor, True), pull) / 2
        return float(score + explained + self.targets.shape[1] * prior - np.log(factor[0]).sum())

    def draw_departures(self, speech: Segmented, rng: np.random.Generator) -> Array:
        """A sample of x - m given the cepstra."""
        labels = speech.labels
        mean = self.trajectory(labels)
        if not self.noisy:
            return np.zeros(mean.shape)
        factor, pull = self._posterior(self.emission.white_errors(mean, speech.cepstra, labels), labels)
        white = solve_banded((len(factor) - 1, 0), factor, pull) + rng.standard_normal(len(pull))
        # Read backwards, the transpose of a lower band matrix is lower too, and its bands only need sliding.
        reverse = np.stack([np.roll(band[::-1], -offset) for offset, band in enumerate(factor)])
        return solve_banded((len(factor) - 1, 0), reverse, white[::-1])[::-1].reshape(mean.shape)


def _fit_targets(model: TargetModel, speech: Segmented, departures: Array) -> Array:
    """Least squares: the cepstra are linear in the targets."""
    labels, (phones, size), loading = speech.labels, model.targets.shape, model.emission.white_loading
    # The small constant keeps a rare phone's influence from decaying into slow denormal numbers.
    influence = _least_effort((np.eye(phones) + 1e-30)[labels], model.inertia)
    errors = model.emission.white_errors(departures, speech.cepstra, labels)
    system, right = _TARGET_RIDGE * np.eye(phones * size), np.zeros((phones, size))
    for phone, own in by_phone(labels):
        system += np.kron(influence[own].T @ influence[own], loading[phone] @ loading[phone].T)
        right += influence[own].T @ errors[own] @ loading[phone].T
    return np.linalg.solve(system, right.ravel()).reshape(phones, size)


def fit_target_model(speech: Sequence[Segmented], phones: int, size: int, noisy: bool, iterations: int) -> TargetModel:
    """EM, whose E step draws one sample of the process noise. Utterances are joined end to end, at their silences.

    The targets start as the phones' means on the principal axes of the cepstra.
    """
    whole, rng = pooled(speech), np.random.default_rng(0)
    labels, cepstra = whole.labels, whole.cepstra
    points = cepstra @ np.linalg.eigh(cepstra.T @ cepstra)[1][:, -size:]
    targets = np.zeros((phones, points.shape[1]))
    for phone, own in by_phone(labels):
        targets[phone] = points[own].mean(0)
    first = fit_emission(_least_effort(targets[labels], _FIRST_INERTIA), cepstra, labels, phones)
    model = TargetModel(targets, _FIRST_INERTIA, noisy, first)
    for _ in range(iterations):
        trials = (model._replace(inertia=model.inertia * step) for step in _INERTIA_STEPS)
        model = max(trials, key=lambda trial: trial.score(whole))
        departures = model.draw_departures(whole, rng)
        model = model._replace(targets=_fit_targets(model, whole, departures))
        model = model._replace(emission=fit_emission(model.trajectory(labels) + departures, cepstra, labels, phones))
    return model
