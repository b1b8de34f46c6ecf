"""`ncars convert`."""

from pathlib import Path
from typing import Any

import click

from ncars_tools.commands.options import PATH, next_step

written_unit_option = click.option(
    "--time-unit", type=click.Choice(["s", "us"]), default="s", help="Text layout: seconds or microseconds."
)
loader_option = click.option(
    "--loader",
    type=click.Choice(["asynet", "aegnn"]),
    default="asynet",
    help="Text layout: folders train/val/test, or training/validation/test.",
)
replace_option = click.option(
    "--replace", is_flag=True, help="Write over an earlier dataset at OUT even if its contents change."
)


@click.command()
@click.argument("dataset", type=PATH)
@click.argument("out", type=PATH)
@click.option("--format", type=click.Choice(["ncars", "hdf5", "text"]), required=True, help="The layout to write.")
@click.option(
    "--time-unit",
    type=click.Choice(["s", "ms", "us", "ns"]),
    help="The unit of DATASET's text or NumPy samples. With --format text, s (the default) or us is the unit written.",
)
@loader_option
@replace_option
def command(dataset: Path, out: Path, **options: Any) -> None:
    """Rewrite DATASET in another layout, as the folder OUT or, for hdf5, the single file OUT.h5.

    DATASET is a folder, a zip archive or an HDF5 file. The events, labels and test split stay as they are.
    """
    from ncars_tools.datasets.writing import convert

    click.echo("\n".join(convert(dataset, out, **options).lines()))
    next_step("evaluate", out)
