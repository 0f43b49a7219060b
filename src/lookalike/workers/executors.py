"""Remote backends of the batch scheduler: the caller's executor, or Dask (the extra `cluster`)."""

import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, wait
from contextlib import contextmanager
from typing import Any

from lookalike.errors import LookalikeError
from lookalike.version import __version__
from lookalike.worker_group import CRASHED_REASON, HUNG_REASON, Crash

POLL_INTERVAL = 2  # seconds between queries for the scheduler's workers while a batch is pending
NO_WORKER_TIMEOUT = 30  # seconds that a run waits with no worker, as when they restart
HEARTBEAT_TOPIC = "lookalike-heartbeat"  # of the Dask events with which workers report progress
CONNECT_TIMEOUT = 10  # seconds to wait for a scheduler, and then for a first worker


@contextmanager
def connect_to_dask(address: str) -> Iterator[Any]:
    """Yield a client of the Dask scheduler at `address`. Dask's own configuration applies, TLS included."""
    try:
        from distributed import Client
    except ImportError:
        raise LookalikeError("a cluster needs Dask; install lookalike with the extra `cluster`") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LookalikeError(f"no Dask scheduler answers at {address}: {error}") from None
    except (TypeError, RuntimeError) as error:  # as Dask reports TLS settings that do not suit the address
        raise LookalikeError(f"cannot connect to {address}; see Dask's TLS settings: {error}") from None
    with client:
        yield client


class ExecutorBackend:
    """The caller's executor. Its workers cannot be killed or restarted from here, so no timeout applies."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def submit(self, function: Callable[..., Any], batch: list[Any]) -> Future:
        return self._executor.submit(function, batch)

    def get_result(self, future: Future, timeout: float) -> Any:
        try:
            return future.result()
        except BrokenExecutor as error:
            raise LookalikeError(f"the executor broke ({error}). Finished work is kept; run again") from error

    def cancel(self, futures: Iterable[Future]) -> None:
        for future in futures:
            future.cancel()


class DaskBackend(ExecutorBackend):
    def __init__(self, client: Any) -> None:
        super().__init__(client.get_executor(pure=False))
        self._client = client

    def count_threads(self) -> int:
        try:
            self._client.wait_for_workers(1, timeout=CONNECT_TIMEOUT)
        except TimeoutError:
            raise LookalikeError("the cluster has no workers; start some with `dask worker`") from None
        return sum(self._client.nthreads().values())

    def submit(self, function: Callable[..., Any], batch: list[Any]) -> Future:
        # A local function is pickled by value, and the task is opaque bytes. So the scheduler needs no
        # lookalike, and a worker can report a version mismatch before it unpickles the task.
        def run_task(version: str, task: bytes) -> tuple[str | None, Any]:
            import socket

            try:
                from lookalike.version import __version__ as worker_version
            except ImportError:
                return f"the worker on {socket.gethostname()} has no lookalike, or an older one", None
            if worker_version != version:
                return f"the worker on {socket.gethostname()} runs lookalike {worker_version}", None
            batch_function, items = pickle.loads(task)
            from distributed import get_worker

            from lookalike.heartbeat import set_heartbeat_listener

            worker = get_worker()
            set_heartbeat_listener(lambda: worker.log_event(HEARTBEAT_TOPIC, None))
            return None, batch_function(items)

        import cloudpickle

        task = cloudpickle.dumps((function, batch))
        return self._call_client(lambda: self._executor.submit(run_task, __version__, task))

    def get_result(self, future: Future, timeout: float) -> Any:
        """Return the batch's results, or a `Crash` if it timed out or killed each worker that tried it."""
        from distributed import KilledWorker

        try:
            if not self._wait_for_batch(future, timeout):
                return Crash(HUNG_REASON)
            version_error, results = future.result()
        except KilledWorker:
            return Crash(CRASHED_REASON)
        except (CancelledError, OSError) as error:
            raise _make_connection_error() from error
        if version_error:
            raise LookalikeError(f"{version_error}; install version {__version__} on every worker")
        return results

    def _wait_for_batch(self, future: Future, timeout: float) -> bool:
        """Return whether `future` finished. `timeout` restarts at a heartbeat, or if the workers change."""
        workers, heartbeat, changed_at = None, None, time.monotonic()
        while not wait([future], POLL_INTERVAL).done:
            if (current := self._call_client(self._read_activity)) != (workers, heartbeat):
                (workers, heartbeat), changed_at = current, time.monotonic()
            elif not workers and time.monotonic() > changed_at + NO_WORKER_TIMEOUT:
                raise LookalikeError("the cluster has lost all its workers. Finished work is kept; run again")
            elif workers and time.monotonic() > changed_at + timeout:
                return False
        return True

    def _read_activity(self) -> tuple[set[str], Any]:
        """Return the workers' addresses, and the last heartbeat event."""
        return set(self._client.nthreads()), self._client.get_events(HEARTBEAT_TOPIC)[-1:]

    def _call_client[T](self, request: Callable[[], T]) -> T:
        """Return `request()`. A disconnected client raises many exception types, which all become one."""
        try:
            return request()
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError):
                raise
            raise _make_connection_error() from error


def _make_connection_error() -> LookalikeError:
    return LookalikeError("the connection to the Dask scheduler was lost. Finished work is kept; run again")
