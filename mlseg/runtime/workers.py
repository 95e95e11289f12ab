"""Parallel work behind one `map`, whether it runs on local threads or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np

_BLOCK_ROWS = 48


class Pending(Protocol):
    def result(self) -> Any: ...

    def cancel(self) -> object: ...


class Workers:
    """Does the work in the calling thread, unless it has a pool."""

    shares_memory = True  # whether a result comes back without being copied

    def __init__(self, jobs: int = 1, pool: ThreadPoolExecutor | None = None) -> None:
        self.jobs, self._pool = jobs, pool

    @contextmanager
    def _submitter(self, function: Callable[[Any], Any]) -> Iterator[Callable[[Any], Pending] | None]:
        pool = self._pool
        yield None if pool is None else lambda item: pool.submit(function, item)

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Results in order, with few in flight, so that memory does not grow with the number of items.

        For a cluster, `function` must be a module-level function or a `partial` of one, and paths must be absolute.
        It is sent once to each worker, so large arguments belong in it and not in the items.
        """
        with self._submitter(function) as submit:
            if submit is None:
                yield from map(function, items)
                return
            pending: deque[Pending] = deque()
            try:
                for item in items:
                    pending.append(submit(item))
                    if len(pending) >= 2 * self.jobs:
                        yield pending.popleft().result()
                while pending:
                    yield pending.popleft().result()
            finally:
                for future in pending:
                    future.cancel()


stage_threads: ContextVar[Workers | None] = ContextVar("local", default=None)  # unset in the pool's own threads


def on_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`Workers.map` on the running stage's own threads, for work on arrays that must not be copied to a cluster."""
    return (stage_threads.get() or Workers()).map(function, items)


def ahead[T](items: Iterator[T]) -> Iterator[T]:
    """The items, none of which may be None. Each is made on another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def row_blocks(rows: int) -> list[slice]:
    return [slice(first, first + _BLOCK_ROWS) for first in range(0, rows, _BLOCK_ROWS)]


def in_blocks(function: Callable[..., tuple[Any, ...]], *arrays: Any) -> list[Any]:
    """`function` of arrays whose rows are independent, a block of rows at a time, on the running stage's threads."""
    blocks = row_blocks(len(arrays[0])) or [slice(0)]
    first = function(*(array[blocks[0]] for array in arrays))  # no later block gives more rows than this one
    wholes = [np.empty_like(part, shape=(len(blocks) * len(part), *part.shape[1:])) for part in first]

    def fill(number: int) -> list[int]:
        parts = function(*(array[blocks[number]] for array in arrays)) if number else first
        ends = [number * len(full) + len(part) for full, part in zip(first, parts, strict=True)]
        for whole, part, end in zip(wholes, parts, ends, strict=True):
            whole[end - len(part) : end] = part
        return ends

    *_, ends = on_threads(fill, range(len(blocks)))
    return [whole[:end] for whole, end in zip(wholes, ends, strict=True)]
