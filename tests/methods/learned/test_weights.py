"""Preparing weights from a directory and from a mock hub, including failures."""

import dataclasses
import functools
import io
import json
import shutil
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from support import make_photo, write_photos

from lookalike import Index, LookalikeError, UsageError, describe
from lookalike.methods import get_method, learned
from lookalike.methods.learned import runtime, weights
from lookalike.methods.learned.models import MODELS, compute_sha256


class MockHubHandler(BaseHTTPRequestHandler):
    """Serves the files in `server.directory`, with the tensor file passed through `server.corrupt`."""

    def do_HEAD(self):
        path = self.server.directory / self.path.rpartition("/")[2]
        self.server.requests.append((self.path, dict(self.headers)))
        self.send_response(200)
        self.send_header("X-Repo-Commit", MODELS["semantic"].revision)
        self.send_header("ETag", compute_sha256(path))
        self.send_header("Content-Length", str(path.stat().st_size))
        self.end_headers()
        return path

    def do_GET(self):
        path = self.do_HEAD()
        self.wfile.write((self.server.corrupt if path.suffix == ".safetensors" else bytes)(path.read_bytes()))

    def log_message(self, *message):
        pass


def set_hub_port(port, monkeypatch):
    from huggingface_hub import constants

    address = f"http://127.0.0.1:{port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
    )


@pytest.fixture
def hub(tiny_method, tmp_path, monkeypatch):
    """The tiny model, published as that of method semantic on a server of the test's own."""
    from huggingface_hub import constants

    directory = Path(tiny_method.weights)
    model = MODELS["semantic"]
    checksums = {name: compute_sha256(directory / name) for name in model.checksums}
    size = sum(path.stat().st_size for path in directory.iterdir())
    monkeypatch.setitem(MODELS, "semantic", dataclasses.replace(model, size=size, checksums=checksums))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    for name in "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT":
        monkeypatch.setattr(constants, name, 1_500_000_000)  # too large for poll()
    monkeypatch.setattr(
        time, "sleep", functools.partial(lambda sleep, seconds: sleep(seconds / 100), time.sleep)
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.directory, server.requests, server.corrupt = directory, [], bytes
        set_hub_port(server.server_port, monkeypatch)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_model_is_downloaded_once_with_progress(hub, tiny_method):
    before, stages = learned.status("semantic"), []
    assert (before.ready, before.url) == (False, "https://huggingface.co/facebook/dinov2-small")
    assert before.size == sum(path.stat().st_size for path in hub.directory.iterdir())
    assert not hub.requests
    learned.download("semantic", lambda stage, done, total: stages.append(stage.split()[0]))
    assert list(dict.fromkeys(stages)) == ["Downloading", "Converting"]
    assert learned.status("semantic").ready
    hub.requests.clear()
    assert np.array_equal(describe(make_photo(0), "semantic"), describe(make_photo(0), tiny_method))
    assert learned.Semantic().extractor_version == tiny_method.extractor_version
    assert not hub.requests


def test_download_restores_the_clients_timeouts(hub):
    from huggingface_hub import constants

    learned.download("semantic")
    assert constants.HF_HUB_ETAG_TIMEOUT == constants.HF_HUB_DOWNLOAD_TIMEOUT == 1_500_000_000


def test_download_sends_no_token_and_no_telemetry(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "made-up")
    learned.download("semantic")
    for path, headers in hub.requests:
        assert path.startswith(f"/facebook/dinov2-small/resolve/{MODELS['semantic'].revision}/")
        assert "made-up" not in str(headers) and "agent/" not in str(headers) and "torch/" not in str(headers)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda data: data[:1000], "cannot download .* try again"),
        (lambda data: data[::-1], "wrong checksum.* try again"),
    ],
)
def test_corrupt_download_gives_a_one_line_error_and_a_retry_succeeds(hub, corrupt, message, capfd):
    hub.corrupt = corrupt
    with pytest.raises(LookalikeError, match=message) as caught:
        learned.download("semantic")
    assert "\n" not in str(caught.value) and not capfd.readouterr().err
    assert not learned.status("semantic").ready
    hub.corrupt = bytes
    learned.download("semantic")
    assert learned.status("semantic").ready


def test_network_failure_leaves_the_index_intact(hub, tmp_path, monkeypatch):
    first, second = write_photos(tmp_path / "photos", range(2))
    with socket.socket() as unlistening_socket, Index(tmp_path / "index") as index:
        unlistening_socket.bind(("127.0.0.1", 0))
        set_hub_port(unlistening_socket.getsockname()[1], monkeypatch)
        index.add(first.parent)
        with pytest.raises(LookalikeError, match=r"^cannot download .*semantic:weights=DIRECTORY$"):
            index.add(first.parent, methods=["semantic"])
        assert index.status().methods == {"markov": 2, "keypoints": 2}
        index.add(first.parent)
        assert [hit.path for hit in index.search(first)] == [second]


@pytest.mark.parametrize("stage", ["Downloading", "Converting"])
@pytest.mark.parametrize("calls", [1, 2])
def test_a_progress_callback_can_cancel_the_preparation(hub, model_directory, stage, calls):
    class Cancelled(Exception):
        pass

    seen = []

    def report_progress(name, done, total):
        seen.append(name.split()[0])
        if seen.count(stage) == calls:
            raise Cancelled

    with pytest.raises(Cancelled):
        learned.download("semantic", report_progress)
    assert not [path for path in model_directory.iterdir() if path.is_dir()]


def test_without_the_extra_the_message_says_how_to_install_it(model_directory, monkeypatch):
    monkeypatch.setattr(weights, "find_spec", lambda name: None)
    assert not learned.status("text").installed
    with pytest.raises(LookalikeError, match=r"pip install '\.\[learned\]' in"):
        describe(make_photo(0), "text")


def test_only_learned_methods_have_a_model():
    with pytest.raises(UsageError, match="semantic, text"):
        learned.status("markov")


def test_a_caller_that_waits_for_the_lock_reports_progress_and_can_cancel(tiny_method, model_directory):
    def cancel(stage, done, total):
        raise RuntimeError(stage)

    with FileLock(model_directory / "semantic.lock"), ThreadPoolExecutor(1) as pool:
        assert str(pool.submit(tiny_method.prepare, cancel).exception(60)).startswith("Waiting")
    assert not tiny_method.files.is_ready()


def test_many_callers_convert_once(tiny_method):
    stages = []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: tiny_method.files.prepare(lambda *step: stages.append(step)), range(4)))
    assert stages.count(("Converting", 0, 1)) == 1


@pytest.mark.parametrize("name", ["image.onnx", "image.tensors", "probe.onnx", "manifest.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[::-1])])
def test_damaged_files_are_converted_again(tiny_method, name, damage):
    expected = describe(make_photo(0), tiny_method)
    damage(tiny_method.files.directory / name)
    runtime._load_image_tower.cache_clear()
    assert np.array_equal(describe(make_photo(0), tiny_method), expected)


def test_weights_directory_may_be_relative_and_deleted_after_conversion(tiny_method, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert get_method("semantic:weights=tiny/") == get_method(tiny_method.spec) == tiny_method
    expected, version = describe(make_photo(0), tiny_method), tiny_method.extractor_version
    shutil.rmtree(tiny_method.weights)
    runtime._load_image_tower.cache_clear()
    assert tiny_method.extractor_version == version and np.array_equal(
        describe(make_photo(0), tiny_method), expected
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", None, "lacks model.safetensors"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1", "no complete model"),
        ("config.json", "{", "no complete model"),
        ("config.json", json.dumps({"model_type": "bert"}), "its type is bert"),
    ],
)
def test_invalid_weights_directory_is_named_in_the_error(tiny_method, name, content, message):
    path = Path(tiny_method.weights, name)
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(LookalikeError, match=message) as caught:
        tiny_method.prepare()
    assert str(caught.value).startswith(tiny_method.weights) and "\n" not in str(caught.value)


def test_an_index_never_mixes_weights(tiny_method, tmp_path, write_tiny_model):
    paths = write_photos(tmp_path / "photos", range(3))
    with Index(tmp_path / "index") as index:
        index.add(paths[0].parent, methods=[tiny_method])
        write_tiny_model(Path(tiny_method.weights), seed=1)
        with pytest.raises(LookalikeError, match="other weights"):
            index.search(paths[0], method=tiny_method)
        index.add(paths[0].parent, methods=[tiny_method])
        for hit in index.search(paths[0], method=tiny_method):
            cosine = describe(paths[0], tiny_method) @ describe(hit.path, tiny_method)
            assert hit.similarity == pytest.approx(max(cosine, 0), abs=1e-3)


def test_corrupt_weights_do_not_drop_stored_descriptors(tiny_method, tmp_path, write_tiny_model):
    paths = write_photos(tmp_path / "photos", range(3))
    with Index(tmp_path / "index") as index:
        index.add(paths[0].parent, methods=[tiny_method])
        Path(tiny_method.weights, "model.safetensors").write_bytes(b"cut")
        with pytest.raises(LookalikeError, match="no complete model"):
            index.add(paths[0].parent, methods=[tiny_method])
        write_tiny_model(Path(tiny_method.weights))
        assert len(index.search(paths[0], method=tiny_method)) == 2


@pytest.mark.parametrize("is_terminal", [True, False])
def test_download_without_a_callback_is_logged_and_shows_a_bar_on_a_terminal(
    hub, is_terminal, monkeypatch, caplog
):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    with caplog.at_level("INFO", "lookalike"):
        learned.download("semantic")
    assert ("model.safetensors" in stream.getvalue()) == is_terminal
    assert any(message.startswith("Downloading facebook/dinov2-small") for message in caplog.messages)
