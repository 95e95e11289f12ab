"""Synthesis mappings, eta, from the intermediate layer to the acoustic space (paper, sections 3.2 and 4.2).

The setting `mapping: NAME` selects the class `Mapping` in this package's module NAME.
"""

import pkgutil
from abc import ABC, abstractmethod
from importlib import import_module
from typing import NamedTuple, Self

from mlseg.formats.bundle import Arrays
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array


class Moments(NamedTuple):
    """What EM knows of each of C components, with x extended by a final 1 and the component's offsets taken out."""

    classes: Array  # (C,)
    xx: Array  # (C, q + 1, q + 1): the expected sum of x x' over frames
    xy: Array  # (C, q + 1, D): the expected sum of x y'
    precision: Array  # (C, D, D): the inverse of the noise covariance


class SynthesisMapping(ABC):
    """One function for each class of states. All its parameters are in `arrays`."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    @classmethod
    @abstractmethod
    def start(cls, classes: int, anchored: int, free: int, dimension: int) -> Self:
        """A mapping for EM to start from. Acoustic vectors have about zero mean and unit variance."""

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
        """A mapping with a smaller expected sum of (y - eta(x))' precision (y - eta(x))."""


def mapping_class(name: str) -> type[SynthesisMapping]:
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    if name not in names:
        raise MlsegError(f"unknown mapping `{name}`; choose from {', '.join(names)}")
    mapping: type[SynthesisMapping] = import_module(f"{__name__}.{name}").Mapping
    return mapping
