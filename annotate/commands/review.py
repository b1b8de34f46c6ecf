"""`ncars review`."""

import gc
import os
import re
import secrets
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import click

from ncars_tools.commands.options import PATH, next_step
from ncars_tools.errors import ProjectError, SettingsError

_TOKEN_VARIABLE = "NCARS_REVIEW_TOKEN"


@click.command()
@click.argument("folder", metavar="PROJECT", type=PATH)
@click.option("--port", type=click.IntRange(0, 65535), help="Port to listen on.  [default: 8765, or any that is free]")
@click.option("--host", default="127.0.0.1", help="Address to listen on. From elsewhere, prefer an SSH tunnel.")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
def command(folder: Path, port: int | None, host: str, no_browser: bool) -> None:
    """Check a project's samples in a browser, alone or with others. Every decision is saved as it is made.

    The link holds a token that is new on each run. Set NCARS_REVIEW_TOKEN to keep one link across runs.
    """
    from annotate.project import Project
    from annotate.review.desk import Desk
    from annotate.review.server.app import create_server, listen
    from annotate.review.summary import review_summary

    token = os.environ.get(_TOKEN_VARIABLE) or secrets.token_hex(16)
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,200}", token):
        raise SettingsError(f"{_TOKEN_VARIABLE} must be 16 to 200 letters, digits, - or _. Change it or unset it.")
    project = Project(folder)
    if not project.names():
        raise ProjectError(f"{folder} has nothing to review. Add samples with `ncars label` or `ncars import`.")
    desk = Desk(project)

    with listen(host, port) as listener:
        address, port = ip_address(listener.getsockname()[0]), listener.getsockname()[1]
        names = {host} if address.is_loopback else {host, socket.gethostname(), socket.getfqdn()}
        name = socket.gethostname() if address.is_unspecified else f"[{host}]" if ":" in host else host
        link = f"http://{name}:{port}/{token}/"
        server = create_server(desk, token, names)
        click.echo(f"Reviewing {len(desk.ledger.outcomes):,} samples. Open {link}")
        if address.is_loopback:
            click.echo(f"From another machine, first run: ssh -L {port}:{name}:{port} {socket.gethostname()}")
        else:
            click.echo("This address is open to the network and not encrypted: whoever has the link can review.")
        click.echo("Press Ctrl+C to stop.")
        if not no_browser and _has_screen():
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()

        # A decision must wait neither for the next page's pictures nor for a sweep over every sample.
        sys.setswitchinterval(0.0002)
        gc.freeze()
        gc.set_threshold(100_000)
        with suppress(KeyboardInterrupt), desk.ordering.learning():
            server.run(sockets=[listener])

    click.echo("\n".join(["", *review_summary(project).lines()]))
    next_step("export", folder, "dataset")


def _has_screen() -> bool:
    """Without one, `webbrowser` would hand this terminal to a text browser."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
