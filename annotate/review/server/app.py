"""The web server: the page's files and its requests, behind the guard."""

import socket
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
from annotate.review.server.guard import Guard
from annotate.review.server.routes import reading_routes, saving_routes
from ncars_tools.errors import NcarsError, SettingsError

DEFAULT_PORT = 8765


def create_app(desk: Desk, token: str, host_names: Iterable[str] = ()) -> Guard:
    app = FastAPI(openapi_url=None)
    app.include_router(reading_routes(desk), prefix=f"/{token}/api")
    app.include_router(saving_routes(desk), prefix=f"/{token}/api")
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


def listen(host: str, port: int | None) -> socket.socket:
    """A listening socket. With no port named, the usual one is taken if it is free, or else any."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, DEFAULT_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return listen(host, 0)
        raise SettingsError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None
    # Connections inherit this. Without it an answer's body waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(desk: Desk, token: str, host_names: Iterable[str] = ()) -> uvicorn.Server:
    """A server to `run(sockets=[listen(...)])`. It logs no requests, since their paths hold the token."""
    options = {"log_level": "warning", "access_log": False, "timeout_keep_alive": 120, "timeout_graceful_shutdown": 5}
    app = create_app(desk, token, host_names)
    return uvicorn.Server(uvicorn.Config(app, ws="none", lifespan="off", proxy_headers=False, **options))  # type: ignore[arg-type]
