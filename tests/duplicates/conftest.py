from concurrent.futures import ThreadPoolExecutor

import pytest

from lookalike import Index
from lookalike.indexing.indexer import Indexer
from lookalike.workers.batch_scheduler import BatchScheduler


@pytest.fixture
def index(tmp_path, monkeypatch):
    """An index whose tasks run on a thread, since starting processes would dominate each test's time."""
    with ThreadPoolExecutor(1) as thread, Index(tmp_path / "index") as index:
        monkeypatch.setattr(Indexer, "create_scheduler", lambda *_, **__: BatchScheduler(1, thread))
        yield index
