import re
import stat
import threading
import webbrowser
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import httpx
import pytest

from lookalike.web.app import STATIC_DIRECTORY
from lookalike.web.server import open_in_browser


@pytest.fixture(scope="module")
def anonymous_client(album):
    with httpx.Client(base_url=album.server.origin, timeout=120, trust_env=False) as client:
        yield client


def test_every_route_needs_the_token(album, anonymous_client):
    paths = album.get_json("openapi.json")["paths"]
    assert len(paths) > 20
    for path, methods in (paths | {"/api/openapi.json": ["get"]}).items():
        for method in methods:
            assert anonymous_client.request(method, path.replace("{id}", "1")).status_code == 401, path


@pytest.mark.parametrize("token", ["", "test-toke", "test-token2", "TEST-TOKEN", "tëst"])
def test_a_wrong_token_is_refused(anonymous_client, token):
    assert anonymous_client.get("/api/status", params={"token": token}).status_code == 401
    assert (
        anonymous_client.get(
            "/api/status", headers={"authorization": f"Bearer {token}".strip().encode()}
        ).status_code
        == 401
    )


def test_the_token_may_be_a_parameter_and_never_becomes_a_cookie(anonymous_client):
    for path in ("/", "/api/status", "/api/search?like=5"):
        response = anonymous_client.get(httpx.URL(path).copy_add_param("token", "test-token"))
        assert response.status_code in (200, 404)
        assert "set-cookie" not in response.headers
    assert anonymous_client.get("/api/status?token=test-token").json()["images"] == 46


def test_a_session_token_differs_from_the_fixed_one_and_works(album, anonymous_client):
    token = album.api.post("session").json()["token"]
    assert len(token) >= 32
    assert anonymous_client.get("/api/progress", params={"token": token}).status_code == 200


@pytest.mark.parametrize(
    "host", ["photos.example", "127.0.0.1.example", "localhost.example:80", "a@localhost"]
)
def test_another_host_name_is_refused(album, host):
    for path in ("/", "/api/status"):
        assert album.api.get(album.server.origin + path, headers={"host": host}).status_code == 403


def test_a_tunnel_may_change_the_port(album):
    headers = {"host": "localhost:9000", "origin": "http://localhost:9000"}
    assert album.api.get("progress", headers=headers).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://photos.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_another_site_is_refused_even_with_the_token(album, headers):
    for method, path in (("GET", "status"), ("POST", "session"), ("OPTIONS", "status")):
        response = album.api.request(method, path, headers=headers)
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers


def test_the_page_has_a_content_security_policy_and_responses_are_not_stored(album, anonymous_client):
    policy = anonymous_client.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert album.api.get("status").headers["cache-control"] == "no-store"


def test_only_the_pages_own_files_are_public(anonymous_client):
    assert anonymous_client.get("/js/main.js").headers["content-type"].startswith("text/javascript")
    assert anonymous_client.get("/%2e%2e/app.py").status_code == 404
    assert anonymous_client.get("/api/docs").headers["location"] == "/#/api"


def test_the_page_names_no_other_site():
    text = "".join(path.read_text("utf-8") for path in STATIC_DIRECTORY.rglob("*.*"))
    assert set(re.findall(r"https?://[^\s\"')]+", text)) == {"http://www.w3.org/2000/svg"}


def test_the_browser_gets_a_private_file_and_not_the_link(tmp_path, monkeypatch):
    opened, called = [], threading.Event()
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(webbrowser, "open", lambda address: (opened.append(address), called.set()))
    with open_in_browser("http://127.0.0.1:1/?token=secret", threading.Event()):
        assert called.wait(30)
        path = Path(url2pathname(urlparse(opened[0]).path))
        assert "token=secret" not in opened[0] and "token=secret" in path.read_text()
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert not path.exists()
