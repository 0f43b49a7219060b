from concurrent.futures import ThreadPoolExecutor

import pytest

from lookalike.indexing.indexer import Indexer
from lookalike.workers.batch_scheduler import BatchScheduler


@pytest.fixture(autouse=True)
def _run_tasks_on_a_thread(monkeypatch):
    """Starting worker processes would dominate each test's time."""
    with ThreadPoolExecutor(1) as thread:
        monkeypatch.setattr(Indexer, "create_scheduler", lambda *_, **__: BatchScheduler(1, thread))
        yield
