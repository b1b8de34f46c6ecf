"""`ncars import`."""

from pathlib import Path

import click

from ncars_tools.commands.options import PATH, next_step


@click.command()
@click.argument("dataset", type=PATH)
@click.option("--project", type=PATH, required=True, metavar="DIR", help="The project, made if it is not there.")
def command(dataset: Path, project: Path) -> None:
    """Copy DATASET into a project, to review its labels. It keeps its own splits, and is itself left untouched.

    DATASET is a folder, a zip archive or an HDF5 file.
    """
    from annotate.importing import import_dataset

    imported = import_dataset(dataset, project)
    click.echo(f"{project} holds the {imported.samples:,} samples of {imported.name}.")
    next_step("review", project)
