"""Synthesis mappings, eta, from the intermediate layer to the acoustic space (paper, sections 3.2 and 4.2).

The setting `mapping: NAME` selects the class `Mapping` in this package's module NAME.
"""

import pkgutil
from abc import ABC, abstractmethod
from importlib import import_module
from typing import NamedTuple, Self

import numpy as np

from mlseg.features.cepstra import MfccSettings
from mlseg.formats.bundle import Arrays
from mlseg.model.frontend import Frontend
from mlseg.model.settings import ModelSettings
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array


class Layout(NamedTuple):
    """What a new mapping needs to know: how many classes it has, and the two spaces that it joins."""

    classes: int
    settings: ModelSettings
    frontend: Frontend
    features: MfccSettings | None

    @property
    def hidden_dim(self) -> int:
        return self.frontend.anchored + self.settings.free_dimensions


class Moments(NamedTuple):
    """What EM knows of each of C components, with its offsets taken out.

    A component's acoustic mean is M'w, for a frame's regressor w and M = projection @ eta(points). So the expected
    error, sum (y - M'w)' precision (y - M'w), depends on a mapping only through its values at the points.
    """

    classes: Array  # (C,)
    points: Array  # (C, n, q): along the mean trajectory, and a standard deviation to each side of its mid-point
    ww: Array  # (C, U, U): the expected sum of w w' over frames
    wy: Array  # (C, U, D): the expected sum of w y'
    precision: Array  # (C, D, D): the inverse of the noise covariance
    projection: Array  # (U, n)

    def of_class(self, index: int) -> Moments:
        own = self.classes == index
        return Moments(*(array[own] for array in self[:-1]), self.projection)  # type: ignore[call-arg]

    def less(self, values: Array) -> Moments:
        """What is left to explain after (C, n, D) values at the points."""
        return self._replace(wy=self.wy - self.ww @ (self.projection @ values))

    def error(self, values: Array) -> tuple[float, Array]:
        """Half the expected error of (C, n, D) values at the points, less a constant; and its gradient."""
        means = self.projection @ values
        pull = (self.ww @ means - self.wy) @ self.precision
        return 0.5 * float(np.vdot(pull, means) - np.vdot(self.wy @ self.precision, means)), self.projection.T @ pull


class SynthesisMapping(ABC):
    """One function for each class of states. `arrays` holds its parameters; those named `fixed_*` are not learnt."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    @classmethod
    @abstractmethod
    def start(cls, layout: Layout) -> Self:
        """A mapping for EM to start from. Acoustic vectors and hidden points have about zero mean and unit variance."""

    @property
    @abstractmethod
    def hidden_dim(self) -> int: ...

    @abstractmethod
    def value(self, points: Array, classes: Array) -> Array:
        """eta at (C, n, q) points: (C, n, D)."""

    @abstractmethod
    def jacobian(self, points: Array, classes: Array) -> Array:
        """The derivative at (C, q) points: (C, D, q)."""

    @abstractmethod
    def fit(self, moments: Moments) -> Self:
        """A mapping with a smaller `moments.error`."""

    @property
    def learnt_numbers(self) -> int:
        return sum(array.size for name, array in self.arrays.items() if array.ndim and not name.startswith("fixed_"))


def mapping_class(name: str) -> type[SynthesisMapping]:
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    if name not in names:
        raise MlsegError(f"unknown mapping `{name}`; choose from {', '.join(names)}")
    mapping: type[SynthesisMapping] = import_module(f"{__name__}.{name}").Mapping
    return mapping
