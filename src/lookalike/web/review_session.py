"""What a server holds between the requests of a bulk action: its plan, and its progress."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from lookalike.errors import NotFound
from lookalike.progress import Progress

if TYPE_CHECKING:
    from lookalike.cleanup import Outcome
    from lookalike.cleanup.review import BulkPlan

MAX_PLAN_COUNT = 4  # enough for a few tabs; a plan may have 100,000 files


class ReviewSession:
    def __init__(self) -> None:
        self.progress: tuple[str, int, int | None] | None = None
        self._plans: dict[str, BulkPlan | Outcome] = {}  # An outcome is that of a purge's dry run.
        self._lock = threading.Lock()

    @contextmanager
    def track_progress(self) -> Iterator[Progress]:
        try:
            yield lambda stage, done, total: setattr(self, "progress", (stage, done, total))
        finally:
            self.progress = None

    def add_plan(self, plan: BulkPlan | Outcome) -> str:
        """Return a random id, which cannot be that of another server's plan."""
        with self._lock:
            self._plans[id := secrets.token_hex(8)] = plan
            if len(self._plans) > MAX_PLAN_COUNT:
                del self._plans[next(iter(self._plans))]
            return id

    def get_plan(self, id: str, remove: bool = False) -> BulkPlan | Outcome:
        with self._lock:
            if id not in self._plans:
                raise NotFound(f"plan {id} has expired or has been applied; check the plan again")
            return self._plans.pop(id) if remove else self._plans[id]
