"""The number of processes that load a model is bounded, for any number of cores."""

import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike.methods.learned import Semantic, Text
from lookalike.workers import batch_scheduler
from lookalike.workers.batch_scheduler import BatchScheduler, choose_threads_per_process

MODEL_SIZES = [
    Semantic.model_megabytes,
    Text.model_megabytes,
    Semantic.model_megabytes + Text.model_megabytes,
]


@given(st.integers(1, 16), st.sampled_from(MODEL_SIZES))
def test_workers_fit_the_memory_budget_and_use_the_cores(jobs, memory):
    threads = choose_threads_per_process(jobs, memory)
    assert (
        jobs // threads * (batch_scheduler.BASE_PROCESS_MEMORY + memory)
        <= batch_scheduler.MODEL_MEMORY_BUDGET
    )
    assert jobs - 1 <= jobs // threads * threads <= jobs


@pytest.mark.parametrize("memory", MODEL_SIZES)
def test_two_cores_need_no_threads(memory):
    assert choose_threads_per_process(2, memory) == 1


def test_eight_jobs_with_a_large_model_run_at_once_in_two_processes():
    def wait_at_barrier(batch):
        """Return only after four threads of this process have called it."""
        vars(os).setdefault("test_barrier", threading.Barrier(4)).wait(60)
        return [(item, os.getpid()) for item in batch]

    with BatchScheduler(8) as pool:
        results = list(
            pool.map(
                wait_at_barrier, range(64), lambda item: batch_scheduler.BATCH_COST, Text.model_megabytes
            )
        )
    assert (
        [item for item, _ in results]
        == [returned_item for _, (returned_item, _) in results]
        == list(range(64))
    )
    assert len({process for _, (_, process) in results}) <= 2
