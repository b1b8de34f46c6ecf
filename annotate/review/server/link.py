"""The link to a project's review. It outlasts the server, so that open pages carry on when it is started again."""

import json
import os
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from ipaddress import ip_address
from pathlib import Path

from filelock import FileLock, Timeout

from ncars_tools.atomic import atomic_file
from ncars_tools.errors import ProjectError, SettingsError

DEFAULT_PORT = 8765
TOKEN_VARIABLE = "NCARS_REVIEW_TOKEN"
LINK_FILE = ".review-link"

_VERSION = 1


@dataclass(frozen=True)
class Link:
    """Where a review is served. Whoever knows the `token` may review."""

    host: str
    port: int
    token: str

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.port}/{self.token}/"


@contextmanager
def open_link(folder: Path, host: str, port: int | None, *, renew: bool) -> Iterator[tuple[Link, socket.socket]]:
    """Yield a project's link and the socket that listens for it, as its only server.

    Args:
        folder: The project's folder.
        host: The address to listen on.
        port: The port. With None or 0 it is the last run's if that is free.
        renew: Make a new token, so that the old link no longer works.
    """
    last = _last_link(folder)
    token = os.environ.get(TOKEN_VARIABLE) or (last.token if last and not renew else secrets.token_hex(16))
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,200}", token):
        raise SettingsError(f"{TOKEN_VARIABLE} must be 16 to 200 letters, digits, - or _. Change it or unset it.")
    if renew and os.environ.get(TOKEN_VARIABLE):
        raise SettingsError(f"{TOKEN_VARIABLE} sets the link, so there can be no new one. Change it or unset it.")
    try:
        lock = FileLock(folder / ".review-lock").acquire(timeout=0)
    except Timeout:
        where = f"Open {last.url}" if last else "Ask whoever started it for the link"
        raise ProjectError(
            f"A review of {folder} is running already, and any number of people can share it. {where}, or stop it."
        ) from None
    ports = [port] if port else [*([last.port] if last else []), *([DEFAULT_PORT] if port is None else []), 0]
    with lock, listen(host, *ports) as listener:
        address, port = listener.getsockname()[:2]
        name = socket.gethostname() if ip_address(address).is_unspecified else f"[{host}]" if ":" in host else host
        link = Link(name, port, token)
        if link != last:
            _keep(folder, link)
        yield link, listener


def listen(host: str, *ports: int) -> socket.socket:
    """A socket that listens on the first of `ports` that is free. Port 0 stands for any."""
    try:
        listener = socket.create_server((host, ports[0]), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if len(ports) > 1:
            return listen(host, *ports[1:])
        raise SettingsError(
            f"Cannot listen on {host}:{ports[0]}: {error.strerror}. Choose another --port or --host."
        ) from None
    # Connections inherit this. Without it an answer's body waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _last_link(folder: Path) -> Link | None:
    """The last run's link, unless others could have read it, or it came along in a copy of the project."""
    path = folder / LINK_FILE
    with suppress(OSError, ValueError, TypeError, KeyError):
        kept, facts = json.loads(path.read_bytes()), path.stat()
        is_private = os.name != "posix" or (facts.st_uid == os.getuid() and not facts.st_mode & 0o077)
        if is_private and kept["version"] == _VERSION and kept["project"] == str(folder.resolve()):
            return Link(**kept["link"])
    return None


def _keep(folder: Path, link: Link) -> None:
    with atomic_file(folder / LINK_FILE) as partial:
        partial.unlink(missing_ok=True)
        partial.touch(0o600, exist_ok=False)
        partial.write_text(json.dumps({"version": _VERSION, "project": str(folder.resolve()), "link": asdict(link)}))
