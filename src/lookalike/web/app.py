"""The application: the routes under `/api`, the page at `/`, and the middleware around both."""

import asyncio
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles

from lookalike.errors import FileUnavailable, LookalikeError, NotFound, UnreadableImage, UsageError
from lookalike.images.formats import MAX_PIXELS
from lookalike.text import escape_unprintable
from lookalike.version import __version__
from lookalike.web.access_control import AccessControl
from lookalike.web.body_limits import MAX_BODY_BYTES, BodyLimits
from lookalike.web.routes import browse, duplicates, images, methods, search, status
from lookalike.web.state import ServerState

STATIC_DIRECTORY = Path(__file__).with_name("static")
STATUS_CODES = {
    UsageError: 400,
    NotFound: 404,
    FileUnavailable: 410,
    UnreadableImage: 422,
    LookalikeError: 409,
}
DESCRIPTION = f"""\
Every request needs the token from the link that `lookalike serve` prints, as the header
`Authorization: Bearer TOKEN` or the parameter `token`. To choose it yourself, set `LOOKALIKE_TOKEN`
before you start the server.

A failure has a status of 400 or more, and one line in `detail`. An image that you send may have
{MAX_BODY_BYTES // 10**6} MB and {MAX_PIXELS // 10**6} megapixels. This reference is generated
from `/api/openapi.json`. Its examples start from these two variables."""


def create_app(state: ServerState) -> FastAPI:
    app = FastAPI(
        title="lookalike",
        version=__version__,
        description=DESCRIPTION,
        openapi_url="/api/openapi.json",
        docs_url=None,  # FastAPI's own pages load their scripts from the network
        redoc_url=None,
        lifespan=_expire_uploads,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        exception_handlers={LookalikeError: _handle_error, RequestValidationError: _handle_bad_request},
    )
    app.state.server_state = state
    for module in (search, images, browse, duplicates, status, methods):
        app.include_router(module.router, prefix="/api")
    app.get("/api/docs", include_in_schema=False)(lambda: RedirectResponse("/#/api"))
    mimetypes.add_type("text/javascript", ".js")  # Windows's registry may say otherwise
    mimetypes.add_type("text/css", ".css")
    app.mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True))
    app.add_middleware(BodyLimits)
    app.add_middleware(AccessControl, tokens={state.token, state.session_token})
    return app


@asynccontextmanager
async def _expire_uploads(app: FastAPI) -> AsyncIterator[None]:
    async def expire_periodically() -> None:
        while True:
            await asyncio.sleep(60)
            app.state.server_state.uploads.remove_expired()

    task = asyncio.create_task(expire_periodically())
    yield
    task.cancel()


async def _handle_error(request: Request, error: LookalikeError) -> JSONResponse:
    code = next(code for error_type, code in STATUS_CODES.items() if isinstance(error, error_type))
    return JSONResponse({"detail": escape_unprintable(str(error))}, code)


async def _handle_bad_request(request: Request, error: RequestValidationError) -> JSONResponse:
    first = error.errors()[0]
    name = next(part for part in reversed(first["loc"]) if isinstance(part, str))
    return JSONResponse({"detail": escape_unprintable(f"{name}: {first['msg']}")}, 400)
