"""eta(x) = W x + b + curve(x): the base class of the non-linear mappings."""

from abc import abstractmethod
from typing import Self

from mlseg.formats.bundle import Arrays
from mlseg.model.mappings import Layout, Moments, SynthesisMapping, linear
from mlseg.runtime.jit import Array


class CurvedMapping(SynthesisMapping):
    """A subclass supplies the curve. It is fitted in turn with the linear part, each to what the other leaves."""

    @classmethod
    @abstractmethod
    def start_curve(cls, layout: Layout) -> Arrays:
        """The curve's first arrays."""

    @abstractmethod
    def curve(self, points: Array, classes: Array) -> Array:
        """(C, n, q) points to (C, n, D)."""

    @abstractmethod
    def curve_jacobian(self, points: Array, classes: Array) -> Array:
        """(C, q) points to (C, D, q)."""

    @abstractmethod
    def fit_curve(self, moments: Moments) -> Arrays:
        """Those of the curve's arrays that change, to lower `moments.error` of the curve."""

    @classmethod
    def start(cls, layout: Layout) -> Self:
        return cls(linear.Mapping.start(layout).arrays | cls.start_curve(layout))

    @property
    def hidden_dim(self) -> int:
        return linear.Mapping(self.arrays).hidden_dim

    def value(self, points: Array, classes: Array) -> Array:
        return linear.Mapping(self.arrays).value(points, classes) + self.curve(points, classes)

    def jacobian(self, points: Array, classes: Array) -> Array:
        return linear.Mapping(self.arrays).jacobian(points, classes) + self.curve_jacobian(points, classes)

    def fit(self, moments: Moments) -> Self:
        where = moments.points, moments.classes
        line = linear.Mapping(self.arrays).fit(moments.less(self.curve(*where)))
        return type(self)(self.arrays | line.arrays | self.fit_curve(moments.less(line.value(*where))))
