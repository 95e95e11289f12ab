"""A disk cache for kernels that notices a change in anything compiled into them.

Numba's own watches only the file that defines a kernel. The machine code also holds the helpers that the kernel
calls, the values of the constants that they read, and the order of the fields in their named tuples.
"""

import functools
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

# Every kernel is compiled with the options in the first, and may use the operators that the second defines.
_ALWAYS_USED = [str(Path(__file__).with_name(name)) for name in ("jit.py", "lanes.py")]


@functools.cache
def source_digest(path: str) -> bytes:
    """Asked for as a module is imported, so that a later edit to the file is not credited to the code in memory."""
    try:
        return hashlib.sha256(Path(path).read_bytes()).digest()
    except OSError:  # code typed at a prompt
        return b""


def _names(code: CodeType) -> list[str]:
    nested = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return [*code.co_names, *nested]


def _values_used(function: Any) -> Iterator[object]:
    """The defaults, enclosed variables and globals that a function reads, with `module.name` looked up."""
    names = _names(function.__code__)
    yield from function.__defaults__ or ()
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    for value in (function.__globals__.get(name) for name in names):
        if isinstance(value, ModuleType):
            members = (vars(value).get(name) for name in names)
            yield from (member for member in members if isinstance(member, Dispatcher) or not callable(member))
        else:
            yield value


def _facts(value: Any, seen: set[Callable[..., Any]]) -> Iterator[bytes]:
    """Bytes that change whenever the code that is compiled from `value` would."""
    if isinstance(value, Dispatcher):
        yield from _function_facts(value.py_func, seen)
    elif isinstance(plain := getattr(value, "__wrapped__", value), FunctionType):  # an intrinsic or an overload
        yield source_digest(plain.__code__.co_filename)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, tuple):
        yield ascii(getattr(value, "_fields", len(value))).encode()
        for item in value:
            yield from _facts(item, seen)
    elif isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype | type):
        yield ascii((value, getattr(value, "_fields", ()))).encode()


def _function_facts(function: Any, seen: set[Callable[..., Any]]) -> Iterator[bytes]:
    if function not in seen:
        seen.add(function)
        yield source_digest(function.__code__.co_filename)
        for value in _values_used(function):
            yield from _facts(value, seen)


def _field_names(kinds: Any) -> tuple[Any, ...]:
    """Those of the named tuples among these Numba types, at any depth."""
    return tuple((getattr(kind, "fields", ()), _field_names(kind.types)) for kind in kinds if hasattr(kind, "types"))


class KernelCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba calls this before it compiles or saves anything, by which time the kernel's globals are all defined."""
        facts = [*map(source_digest, _ALWAYS_USED), *_function_facts(self._py_func, set())]
        self._cache_file._source_stamp = hashlib.sha256(b"\0".join(facts)).digest()
        # Numba's own method first imports all that compiling needs. Stored code needs only the memory manager.
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(sig, codegen), _field_names(getattr(sig, "args", sig)))
