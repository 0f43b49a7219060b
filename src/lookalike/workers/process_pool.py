"""The pool of local worker processes, from which the batch and request schedulers lease.

A lease is an exclusive group of processes. So a request never queues behind a batch, and killing the
processes of a hung decoder affects no other lease.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lookalike.worker_group import WorkerGroup


@dataclass(frozen=True)
class IdlePolicy:
    """A group that is unused for `timeout` seconds is closed, unless only `min_groups` are idle."""

    timeout: float
    min_groups: int = 0


class ProcessPool:
    """Leases worker groups and reuses them, since starting one takes as long as indexing 500 photos.

    A group is reused only under the same policy: a batch never takes the processes kept ready for requests.
    """

    def __init__(self) -> None:
        self._idle: dict[IdlePolicy, dict[WorkerGroup, threading.Timer]] = defaultdict(dict)  # oldest first
        self._lock = threading.Lock()

    @contextmanager
    def lease_workers(
        self, policy: IdlePolicy, min_size: int = 1, max_size: int = 1
    ) -> Iterator[WorkerGroup]:
        """Yield the last used group for exclusive use, restarted if its size is out of range."""
        with self._lock:
            idle = self._idle[policy]
            group = next(reversed(idle), None) or WorkerGroup()
            if idle:
                idle.pop(group).cancel()
        if not min_size <= group.size <= max_size:
            group.close()
            group.size = min_size if group.size < min_size else max_size
        try:
            yield group
        finally:
            with self._lock:
                idle[group] = timer = threading.Timer(policy.timeout, self._close_oldest, [policy])
                timer.daemon = True
                timer.start()

    def close(self, policy: IdlePolicy | None = None) -> None:
        """Close the idle groups of `policy`, or of all policies. The pool stays usable."""
        for each in [policy] if policy else list(self._idle):
            while self._close_oldest(each, force=True):
                pass

    def _close_oldest(self, policy: IdlePolicy, force: bool = False) -> bool:
        """Close the group that has been idle longest, and return whether there was one to close."""
        with self._lock:
            idle = self._idle[policy]
            if len(idle) <= (0 if force else policy.min_groups):
                return False
            group = next(iter(idle))
            idle.pop(group).cancel()
        group.close()
        return True
