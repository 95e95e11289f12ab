"""Parallel work: local threads or a Dask cluster, behind one `map`."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from threadpoolctl import threadpool_limits

from mlseg.runtime.errors import MlsegError

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Workers:
    jobs: int = 1
    executor: Executor | None = None

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Results in order, with few in flight, so that memory does not grow with the number of items.

        For a cluster, `function` must be a module-level function or a `partial` of one, and paths must be absolute.
        """
        if self.executor is None:
            yield from map(function, items)
            return
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(self.executor.submit(function, item))
                if len(pending) >= 2 * self.jobs:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def start_workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """`jobs` threads, each with one BLAS thread; or the workers of the Dask scheduler at that address."""
    if jobs is not None and jobs < 1:
        raise MlsegError(f"jobs must be 1 or more, not {jobs}")
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        if scheduler is None:
            jobs = jobs or available_cores()
            yield Workers(jobs, stack.enter_context(ThreadPoolExecutor(jobs)) if jobs > 1 else None)
            return
        try:
            from distributed import Client
        except ImportError:
            raise MlsegError("--scheduler needs Dask: install mlseg with its `cluster` extra") from None
        client = stack.enter_context(Client(scheduler))
        yield Workers(jobs or max(1, sum(client.nthreads().values())), client.get_executor(pure=False))
