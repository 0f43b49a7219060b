import os
import time
from contextlib import closing
from functools import partial

import pytest
from synchronization import has_exited, wait_until

import lookalike
from lookalike.workers import batch_scheduler, request_scheduler
from lookalike.workers.batch_scheduler import BatchScheduler
from lookalike.workers.process_pool import IdlePolicy, ProcessPool
from lookalike.workers.request_scheduler import RequestScheduler


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(batch_scheduler, "IDLE_POLICY", IdlePolicy(timeout=600))
    with closing(ProcessPool()) as pool:
        yield pool


def get_worker_pid(scheduler):
    ((_, pid),) = scheduler.map(lambda batch: [os.getpid()], [0])
    return pid


@pytest.mark.usefixtures("pool")
def test_workers_are_reused_until_the_index_closes(tmp_path):
    with lookalike.Index(tmp_path / "index") as index:
        pid = get_worker_pid(index.indexer.create_scheduler())
        assert get_worker_pid(index.indexer.create_scheduler()) == pid != os.getpid()
    assert has_exited(pid)


def test_idle_workers_expire_except_the_most_recently_used(pool):
    policy = IdlePolicy(timeout=0, min_groups=1)
    with pool.lease_workers(policy) as last, pool.lease_workers(policy) as first:
        first_pid, last_pid = (group.submit(os.getpid).result() for group in (first, last))
    wait_until(lambda: has_exited(first_pid))
    with pool.lease_workers(policy) as group:
        assert group.submit(os.getpid).result() == last_pid


def test_requests_neither_wait_for_a_batch_nor_kill_it(pool, tmp_path, monkeypatch):
    requests, release_file = RequestScheduler(pool), tmp_path / "release"

    def block_second_batch(batch):
        while batch == [1] and not release_file.exists():
            time.sleep(0.01)
        return [os.getpid()]

    batches = BatchScheduler(1, pool=pool)
    results = batches.map(block_second_batch, [0, 1], lambda item: batch_scheduler.BATCH_COST)
    _, batch_pid = next(results)
    assert requests.run_task(os.getpid, "a.jpg") != batch_pid
    with monkeypatch.context() as patch, pytest.raises(lookalike.UnreadableImage, match="decoder hung"):
        patch.setattr(request_scheduler, "REQUEST_TIMEOUT", 0)
        requests.run_task(partial(time.sleep, 600), "a.jpg")
    request_pid = requests.run_task(os.getpid, "a.jpg")
    release_file.touch()
    assert list(results) == [(1, batch_pid)]

    batches.close()
    assert has_exited(batch_pid) and requests.run_task(os.getpid, "a.jpg") == request_pid
