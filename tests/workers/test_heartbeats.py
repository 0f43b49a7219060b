"""A worker's heartbeat restarts the timeout. The tests advance a fake clock."""

from concurrent.futures import Future
from types import SimpleNamespace

from lookalike import heartbeat, worker_group
from lookalike.images import files


def test_a_heartbeat_restarts_the_timeout(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)

    def advance_clock(futures, timeout):
        clock.now += 10
        return SimpleNamespace(done=False)

    def measure_timeout():
        start = clock.now
        assert group.get_result(Future(), 15) == worker_group.Crash(worker_group.HUNG_REASON)
        return clock.now - start

    (path := tmp_path / "file").write_bytes(b"data")
    group = worker_group.WorkerGroup()
    group.size = 1
    try:
        group.submit(files.hash_file, path).result()
        monkeypatch.setattr(worker_group, "time", clock)
        monkeypatch.setattr(worker_group, "wait", advance_clock)
        assert [measure_timeout(), measure_timeout()] == [30, 20]
    finally:
        group.close()


def test_heartbeats_are_throttled(monkeypatch):
    times, beats = iter([5.0, 5.5, 6.0, 6.9]), []
    monkeypatch.setattr(heartbeat, "time", SimpleNamespace(monotonic=lambda: next(times)))
    monkeypatch.setattr(heartbeat, "_next_time", 0.0)
    monkeypatch.setattr(heartbeat, "_listener", lambda: beats.append(None))
    for _ in range(4):
        heartbeat.send_heartbeat()
    assert len(beats) == 2
