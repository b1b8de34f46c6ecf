"""`ncars remove`."""

from pathlib import Path

import click

from ncars_tools.commands.options import PATH


@click.command()
@click.argument("project", type=PATH)
@click.argument("recording")
def command(project: Path, recording: str) -> None:
    """Take RECORDING, or an imported dataset, out of PROJECT. Give its name as `ncars status` shows it, or its path.

    Its verdicts are kept, and apply again if you add it again. The original file is never touched.
    """
    from annotate.removing import remove

    click.echo(f"Removed {recording} and its {remove(project, recording):,} samples from {project}.")
