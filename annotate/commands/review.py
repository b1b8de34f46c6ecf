"""`ncars review`."""

import os
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import click

from ncars_tools.commands.options import PATH, next_step
from ncars_tools.errors import ProjectError


@click.command()
@click.argument("folder", metavar="PROJECT", type=PATH)
@click.option("--port", type=click.IntRange(0, 65535), help="Port to listen on.  [default: the last one, or 8765]")
@click.option("--host", default="127.0.0.1", help="Address to listen on. From elsewhere, prefer an SSH tunnel.")
@click.option("--new-link", is_flag=True, help="Make a new link, and shut out whoever has the old one.")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
def command(folder: Path, port: int | None, host: str, new_link: bool, no_browser: bool) -> None:
    """Check a project's objects and samples in a browser, alone or with others.

    Every decision is saved as it is made. The link stays the same from run to run, so open pages carry on.
    """
    from annotate.project import Project
    from annotate.review.desk import Desk
    from annotate.review.server.app import create_server
    from annotate.review.server.link import open_link
    from annotate.review.summary import review_summary

    project = Project(folder)
    project.require_writable()
    if not project.names():
        raise ProjectError(f"{folder} has nothing to review. Add samples with `ncars label` or `ncars import`.")

    with open_link(folder, host, port, renew=new_link) as (link, listener):
        is_local = ip_address(listener.getsockname()[0]).is_loopback
        desk = Desk(project, keep_pages=True)
        server = create_server(desk, link.token, {host} if is_local else {host, socket.gethostname(), socket.getfqdn()})
        with suppress(KeyboardInterrupt), desk.ordering.learning():
            click.echo(f"Reviewing {len(desk.ledger.outcomes):,} samples. Open {link.url}")
            if is_local:
                tunnel = f"ssh -L {link.port}:{link.host}:{link.port} {socket.gethostname()}"
                click.echo(f"From another machine, first run: {tunnel}")
            else:
                click.echo("This address is open to the network and not encrypted: whoever has the link can review.")
            click.echo("Press Ctrl+C to stop.")
            if not no_browser and _has_screen():
                threading.Thread(target=webbrowser.open, args=(link.url,), daemon=True).start()
            server.run(sockets=[listener])

    click.echo("\n".join(["", *review_summary(project).lines()]))
    next_step("export", folder, "dataset")


def _has_screen() -> bool:
    """Without one, `webbrowser` would hand this terminal to a text browser."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
