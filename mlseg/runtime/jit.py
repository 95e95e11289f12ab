"""How hot loops are compiled: cached on disk, and free of the GIL so that threads run side by side."""

import logging
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

from mlseg.runtime.kernel_cache import KernelCache, source_digest

Array = NDArray[Any]

# Casts for kernels. A helper is compiled again for each width of number, and each constant, that it is called with.
int64 = cast(Callable[[Any], int], np.int64)
float32 = cast(Callable[[Any], float], np.float32)

# Sums may be reordered and fused. Infinities keep their meaning, since log-probabilities use them.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
}


class _Announcer(event.Listener):
    announced = False
    message = "compiling kernels for this machine; later runs reuse them"

    def on_start(self, _: event.Event) -> None:
        if not self.announced:
            self.announced = True
            logging.getLogger("mlseg").info(self.message)

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


def _compiled[F: Callable[..., Any]](function: F, **options: Any) -> F:
    source_digest(function.__code__.co_filename)
    return cast(F, numba.njit(**_OPTIONS, **options)(function))


def _cached[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Numba keeps it beside the source, or in the user's cache folder if the install is read-only."""
    compiled: Any = _compiled(function, **options)
    try:
        compiled._cache = KernelCache(function)
    except RuntimeError:
        _Announcer.message = "compiling kernels, with nowhere to keep them; set NUMBA_CACHE_DIR to a writable folder"
    return cast(F, compiled)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls. Each new combination of argument types costs a compilation."""
    return _cached(function)


def helper[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only kernels call."""
    return _compiled(function, no_cpython_wrapper=True)


def bare_kernel[F: Callable[..., Any]](function: F) -> F:
    """A kernel that makes no arrays, and so can pass its arguments to helpers without counting references."""
    return _cached(function, _nrt=False)


def bare_helper[F: Callable[..., Any]](function: F) -> F:
    """A helper that makes no arrays."""
    return _compiled(function, no_cpython_wrapper=True, _nrt=False)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A bare helper that is copied into its callers, where its constant arguments fold away."""
    return _compiled(function, no_cpython_wrapper=True, _nrt=False, forceinline=True)
