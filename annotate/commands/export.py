"""`ncars export`."""

import shlex
from pathlib import Path
from typing import Any

import click

from ncars_tools.commands.convert import loader_option, replace_option, written_unit_option
from ncars_tools.commands.options import PATH

_NEXT_STEP = {
    "gen1": "train on {out} with any code that reads Prophesee's Gen1 dataset",
    "rvt": "give {out} to RVT's scripts/genx/preprocess_dataset.py",
    "boxes": "ncars label RECORDING --boxes {out}/SPLIT/NAME_bbox.npy --project DIR",
    "yolo": "yolo detect train data={out}/data.yaml, then give its best.pt to ncars label --detector",
    "coco": "train a detector on {out}/annotations/instances_train.json, then give it to ncars label --detector",
    "verdicts": "ncars import {out} --project DIR, in another copy of the project",
}


@click.command()
@click.argument("project", type=PATH)
@click.argument("out", type=PATH)
@click.option(
    "--format",
    type=click.Choice(["ncars", "hdf5", "text", *_NEXT_STEP]),
    default="ncars",
    help="The first three hold event samples and the last only people's decisions. The others are for a detector.",
)
@click.option("--include-unreviewed", is_flag=True, help="Also export what nobody has decided on.")
@click.option("--train", multiple=True, metavar="NAME", help="Put this whole recording in train. Repeatable.")
@click.option("--test", multiple=True, metavar="NAME", help="Put this whole recording in test. Repeatable.")
@written_unit_option
@loader_option
@replace_option
def command(project: Path, out: Path, **options: Any) -> None:
    """Write the accepted samples of PROJECT as the folder OUT or, for hdf5, the single file OUT.h5.
    With --format verdicts, OUT is a CSV file.

    Train and test are split about 64:36, by recording where possible. A recording stays in the split it was first
    exported in, unless --train or --test moves it.
    """
    from annotate.export import ExportSummary, export
    from annotate.project import Project
    from annotate.status import unapplied_settings

    summary = export(opened := Project(project), out, **options)
    click.echo("\n".join([*summary.lines(), *unapplied_settings(opened)]))
    step = _NEXT_STEP.get(options["format"], "ncars evaluate {out}")
    if isinstance(summary, ExportSummary) and not summary.written.can_be_scored:
        step = "label and review another recording, then export again to have two classes and both splits"
    click.echo(f"Next: {step.format(out=shlex.quote(str(out)))}")
