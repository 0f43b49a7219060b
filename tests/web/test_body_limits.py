"""Stalled uploads are bounded in memory and in time."""

import select
import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from lookalike.web import body_limits


def start_upload(served, path, sent_bytes):
    """Send `sent_bytes` of a body that is declared to have one more. Return the open connection."""
    address = urlsplit(served.server.origin)
    connection = socket.create_connection((address.hostname, address.port), timeout=120)
    head = f"POST /api/{path}?token=test-token HTTP/1.1\r\nhost: {address.netloc}\r\n"
    connection.sendall(f"{head}content-length: {sent_bytes + 1}\r\n\r\n".encode() + bytes(sent_bytes))
    return connection


def read_until_closed(connection):
    with connection.makefile("rb") as response:
        return response.read()


@pytest.mark.parametrize("path", ["uploads", "search"])
@pytest.mark.parametrize("timeout_name", ["IDLE_TIMEOUT", "TOTAL_TIMEOUT"])
def test_a_stalled_upload_times_out_and_is_closed(album, monkeypatch, path, timeout_name):
    monkeypatch.setattr(body_limits, timeout_name, 0.05)
    with start_upload(album, path, 0) as connection:
        assert read_until_closed(connection).startswith(b"HTTP/1.1 408")


def test_uploads_share_a_memory_budget_and_release_it(album, monkeypatch):
    monkeypatch.setattr(body_limits, "MEMORY_BUDGET", 1500)
    monkeypatch.setattr(body_limits, "IDLE_TIMEOUT", 300)
    with ExitStack() as stack:
        connections = [stack.enter_context(start_upload(album, "uploads", 1000)) for _ in range(2)]
        (refused,), _, _ = select.select(connections, [], [], 120)
        assert read_until_closed(refused).startswith(b"HTTP/1.1 503")
        (accepted,) = set(connections) - {refused}
        accepted.sendall(b"\0")
        assert accepted.recv(12) == b"HTTP/1.1 422"  # The body arrived, and is no image.
    assert album.api.post("uploads", content=bytes(1500)).status_code == 422
