"""The `serve` command, in a process of its own."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
from support import build_command, run_command, write_photos
from synchronization import wait_until

from lookalike import Index


@contextmanager
def start_server(*arguments, **variables):
    process = subprocess.Popen(
        build_command("serve", "--no-browser", "--port", "0", "-j", "1", *arguments),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | variables,
    )
    try:
        link = httpx.URL(process.stdout.readline().strip())

        def get_json(path):
            return httpx.get(link.copy_with(path=f"/api/{path}"), timeout=120, trust_env=False).json()

        yield process, link, get_json
    finally:
        process.kill()
        process.communicate()


def test_it_indexes_serves_and_stops(tmp_path):
    write_photos(tmp_path / "Pictures", range(3))
    with start_server(tmp_path / "Pictures") as (process, link, get_json):
        assert link.host == "127.0.0.1" and len(link.params["token"]) >= 32
        wait_until(lambda: get_json("progress")["job"]["state"] != "running")
        assert get_json("status")["images"] == 3
        process.send_signal(signal.SIGINT)
        messages = process.communicate(timeout=60)[1]
    assert "3 added" in messages and "Traceback" not in messages and link.params["token"] not in messages


def test_ctrl_c_ends_a_job_that_would_never_end(tmp_path):
    write_photos(tmp_path / "Pictures", [1])
    with (
        Index() as index,
        index.catalogue.acquire_writer_lock(),
        start_server(tmp_path / "Pictures", LOOKALIKE_TOKEN="a&b") as (process, link, get_json),
    ):
        assert link.params["token"] == "a&b"
        wait_until(lambda: get_json("progress")["job"]["stage"].startswith("Waiting"))
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]


def test_the_link_is_known_before_numpy_is_loaded():
    script = (
        "import sys, lookalike; from lookalike.web import server;"
        " server.serve(lookalike.Index(), [], lambda link: sys.exit('numpy' in sys.modules), port=0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_usage_errors_get_one_line(tmp_path):
    assert "no such" in run_command("serve", "--no-browser", tmp_path / "missing", status=2).stderr
    assert "no spaces" in run_command("serve", "--no-browser", "--token", "", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
        assert (
            f"cannot listen on port {port}"
            in run_command("serve", "--no-browser", "--port", port, status=1).stderr
        )
