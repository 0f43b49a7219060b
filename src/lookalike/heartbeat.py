"""A worker's signal that a long read still advances, so that its timeout restarts."""

import time
from collections.abc import Callable

HEARTBEAT_INTERVAL = 1.0  # seconds between two calls of the listener

_listener: Callable[[], object] | None = None
_next_time = 0.0


def set_heartbeat_listener(listener: Callable[[], object] | None) -> None:
    """Set the function that notifies the scheduler. It applies to all threads of this process."""
    global _listener
    _listener = listener


def send_heartbeat() -> None:
    """Report progress. It is cheap enough to call for each chunk or packet."""
    global _next_time
    if _listener and (now := time.monotonic()) >= _next_time:
        _next_time = now + HEARTBEAT_INTERVAL
        _listener()
