"""Feature-space MLLR (fMLLR): a speaker's affine transform of the acoustic vectors, drawn towards the identity.

Each frame is scored against its segment's mean trajectory, with one full covariance for each unit. With z = [y, 1],
the transform T maximises  n log|det A| + tr(T' K) - sum_units tr(T' Z_unit T P_unit) / 2,  where A is T less its bias.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from mlseg.corpus.corpus import Corpus, Item
from mlseg.formats.archive import ArchiveWriter
from mlseg.model.alignment import FRAMES
from mlseg.model.frontend import Frontend, transformed
from mlseg.model.parameters import Parameters
from mlseg.model.segments import best_components, frame_shapes
from mlseg.model.tables import Tables
from mlseg.model.tree import FIRST_SPEECH_PHONE, Tree
from mlseg.runtime.jit import Array
from mlseg.runtime.output import Output

PRIOR_FRAMES = 100.0  # of speech just as the model expects it, which the identity fits best
MIN_FRAMES = 300  # of speech; a speaker with less gets no transform, and the unadapted parameters
MAX_FRAMES = 12_000
_SILENCE_WEIGHT = 0.1
_STEPS = 25
_ENOUGH_GAIN = 5e-4  # in log-likelihood a frame


class FmllrTarget(NamedTuple):
    """What speakers are adapted to."""

    shapes: Array
    means: Array  # (C, K, D)
    unit: Array  # (C,)
    weight: Array  # (units,)
    precision: Array  # (units, D, D)
    prior_zz: Array  # (units, D + 1, D + 1): the expected z z', summing to one frame
    prior_zm: Array  # (units, D + 1, D): the expected z mean'


def adaptation_sample(corpus: Corpus, frames: int) -> Corpus:
    """Of each speaker who says enough to be adapted to, evenly spaced utterances of about `frames` frames; 0 is all."""
    sample = []
    for items in corpus.by_speaker():
        if items[0].speaker.cepstra.frames >= MIN_FRAMES:
            said = [item for item in items if item.kept_frames]
            sample += said[:: max(1, round(sum(item.kept_frames for item in said) / frames)) if frames else 1]
    return replace(corpus, items=sample)


def make_target(parameters: Parameters, tree: Tree) -> FmllrTarget:
    means, unit = parameters.acoustic_means, tree.unit_of_state[parameters.state]
    first = np.searchsorted(unit, np.arange(len(tree.roots) + 1))
    weight = np.where(tree.phone_of_unit < FIRST_SPEECH_PHONE, _SILENCE_WEIGHT, 1.0)
    frames = (parameters.frames + 1e-3) * weight[unit]
    share = frames / frames.sum()
    extended, units = np.pad(means[:, 0], ((0, 0), (0, 1)), constant_values=1), list(starmap(slice, pairwise(first)))
    spreads = (parameters.frame_covariances(own) for own in units)
    covariance = np.stack([np.tensordot(share[own], spread, 1) for own, spread in zip(units, spreads, strict=True)])
    zz = np.stack([extended[own].T * share[own] @ extended[own] for own in units])
    zm = zz[:, :, :-1].copy()
    zz[:, :-1, :-1] += covariance
    precision = np.linalg.inv(covariance / zz[:, -1:, -1:])
    return FmllrTarget(
        parameters.basis.values, means, unit, weight, *(a.astype(np.float32) for a in (precision, zz, zm))
    )


def _maximise(zz: Array, linear: Array, precision: Array, transform: Array) -> Array:
    """Conjugate gradients, preconditioned by the pooled statistics. The statistics sum to one frame."""
    units, size, dimension = *zz.shape[:2], precision.shape[1]
    stacked_zz, stacked_precision = zz.reshape(-1, size), precision.reshape(-1, dimension)

    def curvature(direction: Array) -> Array:
        products = (stacked_zz @ direction.astype(np.float32)).reshape(units, size, dimension)
        return products.transpose(1, 0, 2).reshape(size, -1) @ stacked_precision

    left, right = (
        np.linalg.inv(zz.sum(0, float)),
        np.linalg.inv(np.tensordot(zz[:, -1, -1], precision, 1).astype(float)),
    )
    residual = linear - curvature(transform)
    direction, old_gradient, old_size = np.zeros_like(linear), np.zeros_like(linear), 1.0
    for _ in range(_STEPS):
        inverse = np.linalg.inv(transform[:-1])
        gradient = residual.copy()
        gradient[:-1] += inverse.T
        scaled = left @ gradient @ right
        direction = scaled + max(0.0, np.vdot(scaled, gradient - old_gradient) / old_size) * direction
        old_gradient, old_size = gradient, np.vdot(scaled, gradient)
        if old_size < _ENOUGH_GAIN:
            break
        bent, relative = curvature(direction), inverse @ direction[:-1]
        step = np.vdot(gradient, direction) / (np.vdot(direction, bent) + max(0.0, np.vdot(relative, relative.T)))
        step *= min(1.0, 0.9 / (abs(step) * np.linalg.norm(relative)))  # keeps the determinant from crossing zero
        transform, residual = transform + step * direction, residual - step * bent
    return transform


def estimate_fmllr(
    target: FmllrTarget, tables: Tables, frontend: Frontend, aligned: Sequence[tuple[Item, Array]]
) -> Array:
    """From one speaker's utterances and alignments. Starts from the speaker's present transform, if there is one."""
    speaker, dimension = aligned[0][0].speaker, frontend.dimension
    plain = speaker._replace(transform=None)
    features = frontend.features(*(item._replace(speaker=plain) for item, _ in aligned))
    alignment = np.concatenate([rows for _, rows in aligned])
    if any(item.gaps for item, _ in aligned):
        kept = ~np.concatenate([item.gap_mask() for item, _ in aligned])
        lengths = alignment[:, FRAMES]
        heard = np.logical_or.reduceat(kept, lengths.cumsum() - lengths)
        features, alignment = features[heard.repeat(lengths)], alignment[heard]
    alignment = alignment[: np.searchsorted(alignment[:, FRAMES].cumsum(), 5 * MAX_FRAMES, "right")]
    features = features[: alignment[:, FRAMES].sum()]
    components, _, lengths = best_components(tables, transformed(features, speaker.transform), alignment)[0].T
    segment, shapes = frame_shapes(target.shapes, lengths)
    component = components[segment]
    order = np.argsort(target.unit[component], kind="stable")
    extended = np.ones((len(order), dimension + 1), np.float32)
    extended[:, :-1] = features[order]
    means = np.einsum("tk,tkd->td", shapes[order], target.means[component[order]]).astype(np.float32)

    zz, zm = np.float32(PRIOR_FRAMES) * target.prior_zz, np.float32(PRIOR_FRAMES) * target.prior_zm
    bounds = np.searchsorted(target.unit[component[order]], np.arange(len(zz) + 1))
    for unit in np.flatnonzero(np.diff(bounds)):
        own = slice(bounds[unit], bounds[unit + 1])
        weighted = np.float32(target.weight[unit]) * extended[own].T
        zz[unit] += weighted @ extended[own]
        zm[unit] += weighted @ means[own]
    frames = zz[:, -1, -1].sum()
    start = np.eye(dimension + 1, dimension) if speaker.transform is None else speaker.transform.astype(float)
    return _maximise(zz / frames, (zm @ target.precision).sum(0, float) / frames, target.precision, start).astype(
        np.float32
    )


def write_transforms(output: Output, corpus: Corpus) -> None:
    transforms = {
        item.speaker.name: item.speaker.transform for item in corpus.items if item.speaker.transform is not None
    }
    if transforms:
        with ArchiveWriter(output, "transforms") as archive:
            for name, transform in transforms.items():
                archive.write(name, transform)
