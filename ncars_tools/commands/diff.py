"""`ncars diff`."""

from dataclasses import asdict
from pathlib import Path

import click

from ncars_tools.commands import options

_SHOWN = 10


@click.command()
@click.argument("old", type=options.PATH)
@click.argument("new", type=options.PATH)
@options.json_option
def command(old: Path, new: Path, json_path: Path | None) -> None:
    """Say which samples NEW has added to OLD, removed, relabelled, moved to another split, or cut anew.

    Both are datasets in any layouts, or exports for a detector, whose objects are compared. --json lists every change.
    """
    from ncars_tools.datasets.changes import diff

    changes = diff(old, new)
    click.echo(f"{changes.unchanged:,} unchanged")
    for kind, members in changes.by_kind().items():
        click.echo(f"{len(members):,} {kind}")
        for change in members[:_SHOWN]:
            detail = f": {change.was} -> {change.now}" if change.was and change.now else ""
            click.echo(click.format_filename(f"  {change.path}{detail}"))
        if len(members) > _SHOWN:
            click.echo(f"  and {len(members) - _SHOWN:,} more")
    options.write_json(json_path, asdict(changes))
