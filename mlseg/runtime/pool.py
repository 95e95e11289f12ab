"""Starting the workers that a stage runs on: local threads, or a Dask cluster."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec

from threadpoolctl import threadpool_limits

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.workers import Workers, stage_threads


def available_cores() -> int:
    return os.process_cpu_count() or 1


@contextmanager
def start_workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """`jobs` threads, each with one BLAS thread; or the workers of the Dask scheduler at that address."""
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
                token = stage_threads.set(workers := Workers(jobs, pool))
                try:
                    yield workers
                finally:
                    stage_threads.reset(token)
