"""A Dask cluster on loopback beside local workers, and the throughput of the single writer."""

import os
import time
from concurrent.futures import Executor, Future

from common import CORE_COUNT, clear_work_path, measure_seconds, print_table
from distributed import Client, LocalCluster
from indexing import time_indexing
from inputs import QUERY_PATH, get_crops, get_small_photos

import lookalike
from lookalike.images.picture import Picture
from lookalike.indexing.feature_extraction import ExtractionResult
from lookalike.methods import get_method


class StubExecutor(Executor):
    """Returns one precomputed descriptor under a new hash for each file, so that only the writer works."""

    def __init__(self):
        method, picture = get_method("markov"), Picture(QUERY_PATH)
        self.image_info, self.descriptors = picture.facts, {0: [method.pack(method.describe(picture))]}

    def submit(self, function, jobs):
        future = Future()
        future.set_result(
            [ExtractionResult(os.urandom(16), job.size, self.image_info, self.descriptors) for job in jobs]
        )
        return future


def time_writer(directory):
    """Return the seconds until the last descriptor is stored, and until the search array is written."""
    stage_end_times = {}

    def record_progress(stage, done, total):
        stage_end_times[stage] = time.perf_counter()

    with lookalike.Index(clear_work_path("index")) as index:
        executor, start = StubExecutor(), time.perf_counter()
        seconds = measure_seconds(
            lambda: index.add(directory, "markov", executor=executor, progress=record_progress)
        )
    return stage_end_times["Describing"] - start, seconds


def measure_cluster():
    directory = get_small_photos()
    local_rate = 10_000 / min(time_indexing(directory) for _ in range(3))
    cluster = LocalCluster(
        n_workers=CORE_COUNT, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        rate = 10_000 / min(time_indexing(directory, client) for _ in range(3))
    baseline = f"local workers: {local_rate:,.0f}/s"
    yield "Index 10,000 photos on two Dask workers", f"{rate:,.0f}/s", baseline, f"{rate / local_rate:.2f}"
    storage_rate, total_rate = (100_000 / seconds for seconds in time_writer(get_crops(100_000)))
    rates = f"{storage_rate:,.0f}/s; {total_rate:,.0f}/s with the search array"
    yield "The writer alone, 100,000 files", rates, "", ""


if __name__ == "__main__":
    print_table(measure_cluster())
