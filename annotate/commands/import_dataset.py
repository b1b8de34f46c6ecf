"""`ncars import`."""

from pathlib import Path

import click

from ncars_tools.commands.options import PATH, next_step


@click.command()
@click.argument("dataset", type=PATH)
@click.option("--project", type=PATH, required=True, metavar="DIR", help="The project, made if it is not there.")
def command(dataset: Path, project: Path) -> None:
    """Copy DATASET into a project, to review its labels. It keeps its own splits, and is itself left untouched.

    DATASET is a folder, a zip archive or an HDF5 file. It may also be the file of `ncars export --format verdicts`,
    whose decisions are then added to the project's. Where they disagree, a sample becomes disputed.
    """
    if _holds_verdicts(dataset):
        from annotate.export.verdicts import import_verdicts

        click.echo("\n".join(import_verdicts(dataset, project).lines()))
        next_step("review", project)
        return
    from annotate.importing import import_dataset

    imported = import_dataset(dataset, project)
    click.echo(f"{project} holds the {imported.samples:,} samples of {imported.name}.")
    next_step("review", project)


def _holds_verdicts(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() in (".zip", ".h5", ".hdf5"):
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".csv" or b"verdict" in file.read(4096).lower()
