"""Run the server on loopback, and open the page in the user's browser."""

import html
import logging
import os
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import FrameType
from typing import Any
from urllib.parse import quote

import uvicorn

from lookalike.browsing.listing import Media
from lookalike.errors import LookalikeError
from lookalike.index import Index
from lookalike.web.state import ServerState

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
DEFAULT_PORT = 8417


class Server(uvicorn.Server):
    """It listens once constructed. `port=None` takes `DEFAULT_PORT` if that is free, and 0 any port."""

    def __init__(self, state: ServerState, port: int | None = None) -> None:
        self._state = state
        self._socket = _create_listener(port)
        self.origin = f"http://{HOST}:{self._socket.getsockname()[1]}"
        self.link = f"{self.origin}/?token={quote(state.token, safe='')}"
        # There is no access log, since an image's URL contains the token.
        config = uvicorn.Config(
            self._create_app,
            factory=True,
            ws="none",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=3,
        )
        super().__init__(config)

    def _create_app(self) -> Callable[..., Any]:
        self._state.start_services()  # The workers start while the application is imported.
        from lookalike.web.app import create_app

        return create_app(self._state)

    def load_application(self) -> None:
        """Start the workers and import the application. This overlaps with the browser's start."""
        from lookalike import jit

        self.config.load()
        jit.load_numba()  # faster now than concurrently with the first requests

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._state.cancel_jobs()
        super().handle_exit(sig, frame)

    def serve_forever(self) -> None:
        """Serve until a signal arrives or `should_exit` is set, then close the state."""
        try:
            self.run([self._socket])
        finally:
            self._state.close()


def serve(
    index: Index,
    directories: Sequence[Path],
    on_listening: Callable[[str], None],
    *,
    port: int | None = None,
    token: str | None = None,
    methods: Sequence[str] = (),
    media: Media = None,
    watch: bool = True,
    open_browser: bool = True,
) -> None:
    """Serve `directories`, or the whole index, until a signal arrives. `on_listening` gets the link."""
    state = ServerState(index, directories, token, media)
    server = Server(state, port)
    on_listening(server.link)
    with open_in_browser(server.link, state.signed_in) if open_browser else nullcontext():
        server.load_application()
        state.start_jobs(methods, watch)
        server.serve_forever()


def _create_listener(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((HOST, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _create_listener(0)
        cause = os.strerror(error.errno or 0)
        raise LookalikeError(f"cannot listen on port {port}: {cause}; choose another with --port") from None
    # asyncio sets this only on sockets that it creates. Without it a response can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def open_in_browser(link: str, signed_in: threading.Event) -> Iterator[None]:
    """Open a link without putting it on a command line, which every account can read.

    The browser gets a private file that redirects to the link, and is deleted once `signed_in` is set.
    It is in the home directory, since a sandboxed browser, such as Ubuntu's, cannot read the temporary one.
    """
    try:
        descriptor, name = tempfile.mkstemp(".html", "lookalike-", Path.home())
    except OSError as error:
        log.warning("Cannot open a browser (%s); open the link yourself.", error.strerror)
        yield
        return
    path = Path(name)
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}">')

    def delete_after_use() -> None:
        signed_in.wait(60)
        path.unlink(missing_ok=True)

    threading.Thread(target=webbrowser.open, args=[path.as_uri()], daemon=True).start()
    threading.Thread(target=delete_after_use, daemon=True).start()
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
