"""Parallel work: local threads or a Dask cluster, behind one `map`."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any, Protocol, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from mlseg.runtime.errors import MlsegError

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


_local: ContextVar[Workers | None] = ContextVar("local", default=None)  # unset in the pool's own threads


def in_blocks(function: Callable[..., tuple[Any, ...]], *arrays: Any) -> list[Any]:
    """`function` of arrays whose rows are independent, a block of rows at a time, on the running stage's threads."""
    blocks = ([array[at : at + _BLOCK_ROWS] for array in arrays] for at in range(0, len(arrays[0]), _BLOCK_ROWS))
    results = (_local.get() or Workers()).map(lambda block: function(*block), blocks)
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def start_workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """`jobs` threads, each with one BLAS thread; or the workers of the Dask scheduler at that address."""
    if jobs is not None and jobs < 1:
        raise MlsegError(f"jobs must be 1 or more, not {jobs}")
    with threadpool_limits(1):
        if scheduler is not None:
            if find_spec("distributed") is None:
                raise MlsegError("--scheduler needs Dask: install mlseg with its `cluster` extra")
            from mlseg.runtime.cluster import connect

            with connect(scheduler, jobs) as cluster:
                yield cluster
        elif (jobs := jobs or available_cores()) == 1:
            yield Workers()
        else:
            with ThreadPoolExecutor(jobs) as pool:
                token = _local.set(workers := Workers(jobs, pool))
                try:
                    yield workers
                finally:
                    _local.reset(token)
