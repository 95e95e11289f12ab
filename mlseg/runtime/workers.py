"""Parallel work behind one `map`, whether it runs on local threads or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")

_BLOCK_ROWS = 128


class Pending(Protocol):
    def result(self) -> Any: ...

    def cancel(self) -> object: ...


class Workers:
    """Does the work in the calling thread, unless it has a pool."""

    def __init__(self, jobs: int = 1, pool: ThreadPoolExecutor | None = None) -> None:
        self.jobs, self._pool = jobs, pool

    @contextmanager
    def _submitter(self, function: Callable[[Any], Any]) -> Iterator[Callable[[Any], Pending] | None]:
        pool = self._pool
        yield None if pool is None else lambda item: pool.submit(function, item)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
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


def in_blocks(function: Callable[..., tuple[Any, ...]], *arrays: Any) -> list[Any]:
    """`function` of arrays whose rows are independent, a block of rows at a time, on the running stage's threads."""
    blocks = ([array[at : at + _BLOCK_ROWS] for array in arrays] for at in range(0, len(arrays[0]), _BLOCK_ROWS))
    results = (stage_threads.get() or Workers()).map(lambda block: function(*block), blocks)
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]
