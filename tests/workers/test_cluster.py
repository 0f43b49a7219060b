"""Indexing on a real Dask scheduler with two worker processes, all on loopback."""

import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from types import SimpleNamespace

import pytest
from support import LIBRARY_IMAGE_COUNT, run_command
from synchronization import COMMIT_FILES, start_paused_command, wait_until

import lookalike
from lookalike.workers import batch_scheduler, executors
from lookalike.workers.executors import connect_to_dask


@contextmanager
def start_cluster(directory):
    def start_dask(*arguments):
        common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        scheduler_file = ["--scheduler-file", directory / "scheduler.json"]
        command = [sys.executable, "-m", "dask", *arguments, *common, *scheduler_file]
        return subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    processes = [start_dask("scheduler", "--port", "0")]
    processes += [start_dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        wait_until(lambda: any(path.read_text().endswith("}") for path in directory.glob("scheduler.json")))
        address = json.loads((directory / "scheduler.json").read_text())["address"]
        with connect_to_dask(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield SimpleNamespace(address=address, scheduler=processes[0], workers=processes[1:])
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def read_descriptors(path):
    with lookalike.Index(path) as index:
        query = """SELECT f.name, m.spec, s.data FROM files f JOIN descriptors s ON s.item = f.content
                   JOIN methods m ON m.id = s.method ORDER BY 1, 2"""
        return index.catalogue.db.execute(query).fetchall()


def test_descriptors_equal_a_local_run(cluster, library, tmp_path):
    files, methods = sorted(library.glob("0/*"))[:60], ["markov", "mrn", "frar"]
    with connect_to_dask(cluster.address) as client, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        for name, executor in {"local": None, "dask": client, "pool": pool}.items():
            lookalike.Index(tmp_path / name).add(files=files, methods=methods, executor=executor)
    assert len(read_descriptors(tmp_path / "local")) == 180
    assert (
        read_descriptors(tmp_path / "local")
        == read_descriptors(tmp_path / "dask")
        == read_descriptors(tmp_path / "pool")
    )


def test_a_worker_sends_heartbeats_to_the_client(cluster):
    def send_heartbeat(batch):
        from lookalike import heartbeat

        heartbeat._next_time = 0
        heartbeat.send_heartbeat()

    with connect_to_dask(cluster.address) as client:
        backend = executors.DaskBackend(client)
        before = backend._read_activity()
        backend.submit(send_heartbeat, []).result()
        wait_until(lambda: backend._read_activity() != before)


def test_tls_without_a_certificate_raises_a_lookalike_error(cluster):
    address = cluster.address.replace("tcp:", "tls:")
    with pytest.raises(lookalike.LookalikeError, match="TLS settings"), connect_to_dask(address):
        pass


def test_a_worker_of_another_version_is_refused(cluster, library, index, monkeypatch):
    monkeypatch.setattr(executors, "__version__", "99.0")
    with (
        connect_to_dask(cluster.address) as client,
        pytest.raises(lookalike.LookalikeError, match=r"install version 99\.0"),
    ):
        index.add(library, executor=client)
    assert index.skipped() == []


def test_a_worker_that_cannot_read_the_files_stops_the_update(cluster, library, index):
    def hide_files(enabled):
        from lookalike.indexing import feature_extraction

        feature_extraction.original_read_file = getattr(
            feature_extraction, "original_read_file", feature_extraction.read_file
        )
        feature_extraction.read_file = (
            (lambda path: feature_extraction.original_read_file(path + b"-absent"))
            if enabled
            else feature_extraction.original_read_file
        )

    with connect_to_dask(cluster.address) as client:
        client.run(hide_files, True)
        try:
            with pytest.raises(lookalike.LookalikeError, match=r"a worker cannot read .*\.jpg \(not found\)"):
                index.add(library, executor=client)
        finally:
            client.run(hide_files, False)
    assert index.skipped() == []


def test_no_image_is_skipped_while_the_cluster_has_no_workers(library, index, tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "POLL_INTERVAL", 0.1)
    monkeypatch.setattr(executors, "NO_WORKER_TIMEOUT", 2)

    def kill_workers(stage, done, total):
        if (stage, done) == ("Describing", 1):
            for worker in cluster.workers:
                worker.kill()
            wait_until(lambda: not client.nthreads())
            monkeypatch.setattr(batch_scheduler, "BATCH_TIMEOUT", 0)

    with (
        start_cluster(tmp_path) as cluster,
        connect_to_dask(cluster.address) as client,
        pytest.raises(lookalike.LookalikeError, match="lost all its workers"),
    ):
        index.add(library, "frar", executor=client, progress=kill_workers)
    assert index.status().images and index.skipped() == []


def test_killing_the_client_a_worker_or_the_scheduler_loses_nothing(library, tmp_path):
    with start_cluster(tmp_path) as cluster:
        for killed, status in (("client", None), ("worker", 0), ("scheduler", 1)):
            arguments = ["index", library, "--method", "frar", "--index", tmp_path / killed]
            environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
            cluster_arguments = [*arguments, "--cluster", cluster.address]
            with start_paused_command(
                "Describing", COMMIT_FILES, *cluster_arguments, env=environment
            ) as client:
                processes = {
                    "client": client,
                    "worker": cluster.workers[0],
                    "scheduler": cluster.scheduler,
                }
                processes[killed].kill()
                errors = client.communicate()[1]
            assert status in (None, client.returncode), errors
            assert ("scheduler was lost" in errors) == (killed == "scheduler")
            assert "Traceback" not in errors
            with lookalike.Index(tmp_path / killed) as index:
                assert index.status().images >= COMMIT_FILES
                run_command(*arguments)
                assert (index.status().images, index.skipped()) == (LIBRARY_IMAGE_COUNT, [])
    assert (
        read_descriptors(tmp_path / "client")
        == read_descriptors(tmp_path / "worker")
        == read_descriptors(tmp_path / "scheduler")
    )
