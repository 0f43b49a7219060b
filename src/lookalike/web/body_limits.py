"""Limits on the size, the total memory and the duration of request bodies."""

import asyncio

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 100_000_000
MEMORY_BUDGET = 250_000_000  # bytes in the bodies of all unanswered requests: two of the largest fit
IDLE_TIMEOUT = 20.0  # seconds between two chunks of a body
TOTAL_TIMEOUT = 300.0  # seconds for a whole body: the largest takes that at 2.7 Mbit/s, as through a tunnel
_CLOSE_CONNECTION = {"connection": "close"}


class BodyLimits:
    """ASGI middleware that fails a request with 413, 503 or 408 when its body exceeds a limit."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._buffered_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        declared_bytes = int(Headers(scope=scope).get("content-length", 0))
        received_bytes, is_complete = 0, False
        clock = asyncio.get_running_loop().time
        deadline = clock() + TOTAL_TIMEOUT

        async def receive_within_limits() -> Message:
            nonlocal received_bytes, is_complete
            if is_complete:  # A streaming response is waiting for a disconnection.
                return await receive()
            _check_size(declared_bytes)
            try:
                async with asyncio.timeout_at(min(deadline, clock() + IDLE_TIMEOUT)):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "the upload timed out", _CLOSE_CONNECTION) from None
            is_complete, chunk_bytes = not message.get("more_body"), len(message.get("body", b""))
            _check_size(received_bytes + chunk_bytes)
            if self._buffered_bytes + chunk_bytes > MEMORY_BUDGET:
                detail = f"the uploads in progress exceed {MEMORY_BUDGET // 10**6} MB; try again"
                raise HTTPException(503, detail, _CLOSE_CONNECTION)
            received_bytes += chunk_bytes
            self._buffered_bytes += chunk_bytes
            return message

        try:
            await self._app(scope, receive_within_limits, send)
        finally:
            self._buffered_bytes -= received_bytes


def _check_size(byte_count: int) -> None:
    if byte_count > MAX_BODY_BYTES:
        raise HTTPException(413, f"an upload may have at most {MAX_BODY_BYTES // 10**6} MB")
