"""The inverse mapping, from a frame to a distribution over each formant, in the paper's three forms."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from mlseg.formants.columns import FORMANTS
from mlseg.formants.grid import BINS, bell, to_bins
from mlseg.formants.spectra import BANDS
from mlseg.nn.losses import Loss, softmax
from mlseg.nn.network import Network
from mlseg.nn.optimisers import warm_cosine
from mlseg.nn.trainer import NetworkTrainer
from mlseg.runtime.jit import Array

WEIGHTS = Path(__file__).parent / "weights"
_BLOCK = 4096


class InverseMap(Protocol):
    def __init__(self, **arrays: Array) -> None: ...

    @classmethod
    def fit(cls, features: Array, formants: Array, seed: int) -> Self:
        """Learn from frames, (n, FEATURES), and their true frequencies in Hz, (n, 4)."""

    def scores(self, features: Array) -> Array:
        """Log probabilities on the formants' grids, each up to a constant: a new array of (frames, 4, BINS)."""


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))


def _principal_axes(features: Array) -> tuple[Array, Array, Array]:
    """The mean, the axes as columns, and the variance along each, largest first."""
    sample = features[:: 1 + len(features) // 100_000].astype(np.float64)
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    return sample.mean(axis=0), axes[:, ::-1], variances[::-1]


def whitening(features: Array) -> tuple[Array, Array]:
    """Level and tilt would swamp the peaks. So inputs are partly whitened, by a map that ends up in the first layer."""
    mean, axes, variances = _principal_axes(features)
    whiten = (axes / np.sqrt(variances + 1.5) @ axes.T).astype(np.float32)
    return whiten, (-mean @ whiten).astype(np.float32)


def _envelope_projection(features: Array, size: int) -> tuple[Array, Array]:
    """An affine map to `size` numbers that keep the peaks of a frame's own spectrum, and little of its tilt."""
    # Smooth the bands below 5 kHz over about 70 Hz, then partly whiten their principal components.
    near = np.zeros((features.shape[1], np.count_nonzero(BANDS < 5000)))
    near[: len(BANDS)] = np.exp(-0.5 * ((BANDS[:, None] - BANDS[BANDS < 5000]) / 70) ** 2)
    near /= near.sum(axis=0)
    mean, axes, variances = _principal_axes(features[:: 1 + len(features) // 100_000] @ near)
    whiten = axes[:, :size] / variances[:size] ** 0.4
    return (near @ whiten).astype(np.float32), (-mean @ whiten).astype(np.float32)


def _nearest(points: Array, centres: Array) -> Array:
    bias = 0.5 * np.square(centres).sum(axis=1)
    return np.concatenate([(points[block] @ centres.T - bias).argmax(axis=1) for block in _blocks(len(points))])


def _cluster(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Centres by k-means."""
    centres = points[rng.choice(len(points), count, replace=len(points) < count)]
    for _ in range(8):
        nearest = _nearest(points, centres)
        sizes = np.bincount(nearest, minlength=count)
        sums = np.stack([np.bincount(nearest, column, count) for column in points.T], axis=1)
        centres[sizes > 0] = sums[sizes > 0] / sizes[sizes > 0, None]
    return centres


@dataclass
class Codebook:
    """Vector quantisation. Each entry lists several hypotheses for F1 to F4, each with a weight and a spread."""

    projection: Array
    offset: Array
    entries: Array
    weights: Array  # (entries, hypotheses)
    means: Array  # (entries, hypotheses, 4), in bins
    spreads: Array

    @classmethod
    def fit(cls, features: Array, formants: Array, seed: int, size: int = 2048, hypotheses: int = 4) -> Self:
        rng, features, formants = np.random.default_rng(seed), features[: 400 * size], formants[: 400 * size]
        projection, offset = _envelope_projection(features, 24)
        points = np.concatenate([features[block] @ projection + offset for block in _blocks(len(features))])
        entries = _cluster(points[: 100 * size], min(size, len(points) // 50), rng)
        nearest, bins = _nearest(points, entries), to_bins(formants)
        weights = np.zeros((len(entries), hypotheses), np.float32)
        means, spreads = np.zeros((2, len(entries), hypotheses, FORMANTS), np.float32)
        for entry in range(len(entries)):
            members = bins[nearest == entry]
            if len(members) == 0:
                members = bins[:1000]
            means[entry] = _cluster(members, hypotheses, rng)
            owner = np.eye(hypotheses)[_nearest(members, means[entry])]
            sizes = owner.sum(axis=0)
            squares = owner.T @ np.square(members - owner @ means[entry])
            # The spread has a prior of one member that is 5 bins away.
            weights[entry], spreads[entry] = sizes / len(members), np.sqrt((squares + 25) / (sizes[:, None] + 1))
        return cls(projection, offset, entries, weights, means, spreads)

    @functools.cached_property
    def _entry_scores(self) -> Array:
        return np.log(np.einsum("eh,ehfb->efb", self.weights, bell(self.means, self.spreads)))

    def scores(self, features: Array) -> Array:
        return self._entry_scores[_nearest(features @ self.projection + self.offset, self.entries)]


def _quadratic_terms(points: Array) -> Array:
    points = np.hstack([np.ones((len(points), 1), np.float32), points])
    rows, columns = np.triu_indices(points.shape[1])
    return points[:, rows] * points[:, columns]


@dataclass
class Polynomial:
    """Quadratic regression to log frequencies, with Gaussian errors of a fixed spread."""

    projection: Array
    offset: Array
    coefficients: Array
    spreads: Array

    @classmethod
    def fit(cls, features: Array, formants: Array, seed: int) -> Self:
        features, bins = features[:200_000], to_bins(formants[:200_000])
        projection, offset = _envelope_projection(features, 32)
        scatter = np.zeros(())
        for block in _blocks(len(features)):
            terms = np.hstack([_quadratic_terms(features[block] @ projection + offset), bins[block]], dtype=np.float64)
            scatter = scatter + terms.T @ terms
        inputs, cross = scatter[:-FORMANTS, :-FORMANTS], scatter[:-FORMANTS, -FORMANTS:]
        coefficients = np.linalg.solve(inputs + np.eye(len(inputs)), cross)
        spreads = np.sqrt(np.diag(scatter[-FORMANTS:, -FORMANTS:] - cross.T @ coefficients) / len(bins))
        return cls(projection, offset, coefficients.astype(np.float32), spreads.astype(np.float32))

    def scores(self, features: Array) -> Array:
        centres = _quadratic_terms(features @ self.projection + self.offset) @ self.coefficients
        return np.log(bell(centres, self.spreads))


def _histogram_loss(bins: Array) -> Loss:
    """Cross-entropy against a narrow bell at each true frequency."""

    def loss(outputs: Array) -> tuple[float, Array]:
        predicted, wanted = softmax(outputs.reshape(-1, FORMANTS, BINS)), bell(bins, 0.6)
        value = -float(np.vdot(wanted, np.log(predicted))) / len(bins)
        return value, (predicted - wanted).reshape(outputs.shape) / len(bins)

    return loss


@dataclass
class Perceptron:
    """A neural network with a softmax over each formant's grid."""

    sizes: Array
    parameters: Array

    @classmethod
    def fit(cls, features: Array, formants: Array, seed: int, epochs: int = 4, batch: int = 512) -> Self:
        rng, bins = np.random.default_rng(seed), to_bins(formants)
        whiten, offset = whitening(features)
        network = Network.random([len(whiten), 256, 256, 256, FORMANTS * BINS], seed)
        steps = len(features) // batch
        trainer = NetworkTrainer(network, warm_cosine(3e-3, epochs * steps), weight_decay=0.05)
        for _ in range(epochs):
            for rows in rng.permutation(len(features))[: steps * batch].reshape(steps, batch):
                trainer.step(features[rows].astype(np.float32) @ whiten + offset, _histogram_loss(bins[rows]))
        network.biases[0] += offset @ network.weights[0]
        network.weights[0][:] = whiten @ network.weights[0]
        return cls(**network.to_arrays())

    @functools.cached_property
    def _network(self) -> Network:
        return Network.from_arrays(vars(self))

    def scores(self, features: Array) -> Array:
        return self._network.forward(features).reshape(-1, FORMANTS, BINS)


INVERSE_MAPS: dict[str, type[InverseMap]] = {"network": Perceptron, "codebook": Codebook, "polynomial": Polynomial}


def save_map(inverse: InverseMap, path: Path) -> None:
    """Large arrays are stored in half precision."""
    arrays = {name: array for name, array in vars(inverse).items() if not name.startswith("_")}
    np.savez_compressed(path, **{name: a.astype(np.float16) if a.size > 10_000 else a for name, a in arrays.items()})


@functools.cache
def load_map(name: str, folder: Path = WEIGHTS) -> InverseMap:
    with np.load(folder / f"{name}.npz", allow_pickle=False) as arrays:
        return INVERSE_MAPS[name](**{key: array.astype(np.float32) for key, array in arrays.items()})
