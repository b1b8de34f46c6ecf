"""The web server: the page's files and its requests, behind the guard."""

import mimetypes
import sqlite3
from collections.abc import Iterable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.staticfiles import StaticFiles

from annotate.project.log import Refusal
from annotate.review.desk import Desk
from annotate.review.player import player_routes
from annotate.review.server.guard import Guard
from annotate.review.server.routes import reading_routes, saving_routes
from ncars_tools.errors import NcarsError

# Windows' registry may say otherwise, and a browser runs no module that comes as plain text.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html", ".svg": "image/svg+xml"}


def create_app(desk: Desk, token: str, host_names: Iterable[str] = ()) -> Guard:
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app = FastAPI(openapi_url=None)
    app.include_router(reading_routes(desk), prefix=f"/{token}/api")
    app.include_router(saving_routes(desk), prefix=f"/{token}/api")
    app.include_router(player_routes(desk), prefix=f"/{token}/api")
    app.mount(f"/{token}", StaticFiles(directory=Path(__file__).parents[1] / "page", html=True))
    for kind in (RequestValidationError, NcarsError, sqlite3.Error, OSError):
        app.add_exception_handler(kind, _explain)
    return Guard(app, token, set(host_names))


async def _explain(request: Request, error: Exception) -> JSONResponse:
    """The page carries on after 409 and 422, and stops on anything else."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][1:]))
        return JSONResponse({"error": f"{where}: {first['msg'].removeprefix('Value error, ')}."}, 422)
    return JSONResponse({"error": str(error)}, 409 if isinstance(error, Refusal) else 503)


def create_server(desk: Desk, token: str, host_names: Iterable[str] = ()) -> uvicorn.Server:
    """A server to `run(sockets=[listen(...)])`. It logs no requests, since their paths hold the token."""
    options = {"log_level": "warning", "access_log": False, "timeout_keep_alive": 120, "timeout_graceful_shutdown": 5}
    app = create_app(desk, token, host_names)
    return uvicorn.Server(uvicorn.Config(app, ws="none", lifespan="off", proxy_headers=False, **options))  # type: ignore[arg-type]
