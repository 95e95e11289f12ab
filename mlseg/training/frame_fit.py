"""Dividing each component's own frame covariance between its trajectory and its noise.

EM fits the acoustic vectors and the tracker's formants together, through a mapping that many states share. What it
gives a frame alone, R + W Sigma W', is then not the covariance of that state's frames, which is what recognition needs.
The hidden formants are better inferred with EM's R, so the little that they need of it is kept.
"""

from dataclasses import replace

import numpy as np

from mlseg.model.parameters import Parameters, whiteners
from mlseg.runtime.jit import Array
from mlseg.runtime.workers import in_blocks
from mlseg.training.statistics import Statistics

_MOST_SHARE = 0.9  # of a frame's variance in any direction, that the trajectory may have


def frame_scatter(parameters: Parameters, sums: Statistics) -> Array:
    """(C, D, D): the scatter of each component's frames about its mean trajectory."""
    terms = parameters.means.shape[1]

    def scatter(means: Array, ww: Array, wy: Array, yy: Array) -> tuple[Array]:
        half = means.mT @ (0.5 * ww[:, :terms, :terms] @ means - wy[:, :terms])
        return (yy + half + half.mT,)

    return in_blocks(scatter, parameters.acoustic_means, sums.ww, sums.wy, sums.yy)[0]


def with_frame_covariances(parameters: Parameters, wanted: Array) -> Parameters:
    """The noise becomes what the trajectory leaves of `wanted`. One that would leave too little is narrowed."""
    powers = parameters.basis.usual_powers[: parameters.covariances.shape[1]]

    def divide(wanted: Array, noise: Array, loading: Array, covariances: Array) -> tuple[Array, Array, Array]:
        # The frames of a segment overlap, so the mid-point's variance is added to what each is doubted by.
        inverse = np.linalg.solve(noise + loading @ covariances[:, 0] @ loading.mT, loading)
        root = np.linalg.cholesky(np.einsum("k,ckij->cij", powers, covariances))
        white = whiteners(wanted) @ (loading @ root)
        shares, directions = np.linalg.eigh(white.mT @ white)
        narrowed = root @ directions * np.sqrt(_MOST_SHARE / shares.clip(_MOST_SHARE))[:, None]
        change, spread = (narrowed @ np.linalg.inv(root @ directions))[:, None], loading @ narrowed
        return wanted - spread @ spread.mT, change @ covariances @ change.mT, inverse

    noise, covariances, inverse = in_blocks(
        divide, wanted, parameters.noise, parameters.loading, parameters.covariances
    )
    return replace(parameters, noise=noise, covariances=covariances, inverse=inverse)
