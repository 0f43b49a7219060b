"""Access control: allow the user, and neither another web site nor another account on this machine.

- A site can point its own name at 127.0.0.1 (DNS rebinding), so `Host` must name loopback.
- A site can send requests from the user's browser, so the API refuses any that come from another origin.
- Any account can connect to loopback, so the API needs a token. No cookie carries it: a browser sends a
  host's cookies to every port, and so to any other account's server.

The page's own files hold no data, and need no token.
"""

import re
import secrets
from collections.abc import Iterable

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_PUBLIC_PATHS = {"/api/docs"}  # only redirects to the page

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_SECURITY_HEADERS = {
    "content-security-policy": _CONTENT_SECURITY_POLICY,
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class AccessControl:
    """ASGI middleware that refuses unauthorized requests, and sets the security headers."""

    def __init__(self, app: ASGIApp, tokens: Iterable[str]) -> None:
        self._app = app
        self._tokens = [token.encode() for token in tokens]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        is_private = scope["path"].startswith("/api") and scope["path"] not in _PUBLIC_PATHS

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SECURITY_HEADERS)
                headers.setdefault("cache-control", "no-store" if is_private else "no-cache")
            await send(message)

        await (self._create_refusal(scope, is_private) or self._app)(scope, receive, send_with_headers)

    def _create_refusal(self, scope: Scope, is_private: bool) -> JSONResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _LOOPBACK_HOST.fullmatch(host):
            return JSONResponse({"detail": "this server answers only as 127.0.0.1 or localhost"}, 403)
        if not is_private:
            return None
        is_cross_origin = headers.get("origin") not in (None, f"http://{host}")
        if is_cross_origin or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return JSONResponse({"detail": "requests from other sites are refused"}, 403)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            token = QueryParams(scope["query_string"]).get("token", "")
        if not any(secrets.compare_digest(token.strip().encode(), expected) for expected in self._tokens):
            detail = "the token is missing or wrong; open the link that lookalike serve printed"
            return JSONResponse({"detail": detail}, 401, {"www-authenticate": "Bearer"})
        return None
