"""`Workers` on a Dask cluster whose machines share a file system."""

import logging
import os
import pickle
import socket
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from threadpoolctl import threadpool_limits

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.progress import log
from mlseg.runtime.workers import Pending, Workers

_SENDING_ATTEMPTS = 3
_PROCESS = socket.gethostname(), os.getpid()
_LOADING = threading.Lock()


class _Messages(logging.Handler):
    """Keeps the warnings of the thread that made it, which a worker's own log would hide from the user."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._thread, self.lines = threading.get_ident(), list[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.lines.append(record.getMessage())


class _Job(WorkerPlugin):
    """A function with its fixed arguments, such as a model and a graph.

    The scheduler hands a plugin once to every worker, also to one that joins later, and unlike scattered data it
    outlives them all. Things travel as bytes, or Dask would look into every list and tuple for tasks.
    """

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._packed = pickle.dumps(function)
        self._function: Callable[[Any], Any] | None = None

    def run(self, item: bytes) -> bytes:
        with _LOADING:
            if self._function is None:
                self._function, self._packed = pickle.loads(self._packed), b""
                threadpool_limits(1)
        log.addHandler(messages := _Messages())
        try:
            return pickle.dumps((self._function(pickle.loads(item)), _PROCESS, messages.lines))
        finally:
            log.removeHandler(messages)


def _run(job: str, item: bytes) -> bytes:
    plugin: Any = get_worker().plugins[job]
    return plugin.run(item)


class _Remote:
    def __init__(self, future: Any) -> None:
        self._future = future

    def result(self) -> Any:
        result, process, warnings = pickle.loads(self._future.result())
        for warning in warnings if process != _PROCESS else ():  # a worker in this process has logged them itself
            log.warning("%s", warning)
        return result

    def cancel(self) -> None:
        self._future.release()


class Cluster(Workers):
    shares_memory = False

    def __init__(self, client: Client, jobs: int | None) -> None:
        self._client, self._least, self._live = client, jobs or 1, set[str]()
        super().__init__(self._threads())

    def _threads(self) -> int:
        return max(self._least, sum(self._client.nthreads().values()))

    def _send(self, name: str, job: _Job) -> None:
        self._live.add(name)
        for _ in range(_SENDING_ATTEMPTS - 1):
            with suppress(OSError):  # a worker died while it was being told
                self._client.register_plugin(job, name)
                return
        self._client.register_plugin(job, name)

    def withdraw(self, names: set[str] | None = None) -> None:
        """Free the workers' memory of these jobs, or of all."""
        for name in self._live & (names or self._live):
            self._live.remove(name)
            with suppress(OSError, ValueError, KeyError):
                if self._client.status == "running":
                    self._client.unregister_worker_plugin(name)

    @contextmanager
    def _submitter(self, function: Callable[[Any], Any]) -> Iterator[Callable[[Any], Pending]]:
        name = f"mlseg-{uuid.uuid4().hex}"
        try:
            self._send(name, _Job(function))
            self.jobs = self._threads()
            yield lambda item: _Remote(self._client.submit(_run, name, pickle.dumps(item), pure=False))
        finally:
            self.withdraw({name})


@contextmanager
def connect(address: str, jobs: int | None) -> Iterator[Cluster]:
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise MlsegError(f"{address}: cannot reach a Dask scheduler there: {error}") from None
    with client:
        if not client.nthreads():
            log.info("%s: waiting for a worker", address)
            client.wait_for_workers(1)
        cluster = Cluster(client, jobs)
        try:
            yield cluster
        except KilledWorker:
            raise MlsegError(f"{address}: several workers died on the same task; do they have the memory?") from None
        except Exception as error:
            if isinstance(error, CancelledError) or client.status != "running":
                raise MlsegError(f"{address}: the scheduler has gone, or has cancelled the work") from None
            raise
        finally:
            cluster.withdraw()
