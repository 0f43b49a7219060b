"""Uploaded query images. They stay in memory, so that a reload can repeat a search, and never reach disk."""

import secrets
import threading
import time
from typing import TYPE_CHECKING

from lookalike.errors import NotFound

if TYPE_CHECKING:
    from lookalike.browsing.remote_picture import RemotePicture

MEMORY_BUDGET = 250_000_000  # bytes for all uploads together
MAX_UPLOAD_COUNT = 200
IDLE_TIMEOUT = 3600  # seconds after the last use


class UploadCache:
    def __init__(self) -> None:
        self._items: dict[str, tuple[float, RemotePicture]] = {}  # the least recently used first
        self._lock = threading.RLock()

    def add_upload(self, picture: RemotePicture) -> str:
        """Return the new upload's id."""
        id = f"u{secrets.token_hex(8)}"
        with self._lock:
            self._items[id] = time.monotonic(), picture
            while (
                len(self._items) > MAX_UPLOAD_COUNT
                or sum(each.memory_bytes for _, each in self._items.values()) > MEMORY_BUDGET
            ):
                self.remove_upload(next(iter(self._items)))
        return id

    def get_upload(self, id: str) -> RemotePicture:
        with self._lock:
            self.remove_expired()
            if id not in self._items:
                raise NotFound("the uploaded image is no longer in memory; choose it again")
            _, picture = self._items.pop(id)
            self._items[id] = time.monotonic(), picture
            return picture

    def remove_upload(self, id: str) -> None:
        with self._lock:
            self._items.pop(id, None)

    def remove_expired(self) -> None:
        with self._lock:
            cutoff = time.monotonic() - IDLE_TIMEOUT
            self._items = {id: item for id, item in self._items.items() if item[0] >= cutoff}
