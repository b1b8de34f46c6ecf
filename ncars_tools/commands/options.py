"""Options that mean the same on every command."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

import click

from ncars_tools.atomic import atomic_file

PATH = click.Path(path_type=Path)
SEED = click.IntRange(0, 2**32 - 1)
FILE_TO_WRITE = click.Path(path_type=Path, dir_okay=False)


class ResultFile(click.Path):
    """A file to write, which may replace only one of its own kind. An option whose value was forgotten would otherwise
    take the next word, a recording perhaps, and write over it."""

    def __init__(self, kind: str, beginning: bytes) -> None:
        super().__init__(path_type=Path, dir_okay=False)
        self.kind, self.beginning = kind, beginning

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if (path := Path(value)).is_file() and path.stat().st_size:
            with path.open("rb") as file:
                if not re.match(self.beginning, file.read(64), re.DOTALL):
                    self.fail(f"{path} exists and is no {self.kind}, so it would be lost. Name another file.", param)
        return super().convert(value, param, ctx)


def _only_one(ctx: click.Context, param: click.Parameter, values: tuple[Any, ...]) -> Any:
    """Whoever repeats this option expects a run for each value, and would silently get the last alone."""
    if len(set(values)) > 1:
        raise click.BadParameter("this command takes one. Run it once for each.", ctx, param)
    return values[0]


json_option = click.option(
    "--json", "json_path", type=ResultFile("JSON file", rb"\s*[{[]"), help="Also write the result as JSON."
)
seed_option = click.option(
    "--seed", type=SEED, default=[0], multiple=True, callback=_only_one, help="Seed of all that is random."
)
jobs_option = click.option("--jobs", type=click.IntRange(1), help="Cores to use.  [default: all]")
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Run on this dask.distributed cluster.")
from_option = click.option("--from", "from_s", type=float, metavar="SECONDS", help="Start, on the recording's clock.")
to_option = click.option("--to", "to_s", type=float, metavar="SECONDS", help="End, on the recording's clock.")
time_unit_option = click.option(
    "--time-unit",
    type=click.Choice(["s", "ms", "us", "ns"]),
    help="The unit of the events' times in text, NumPy, HDF5 or MATLAB.  [default: the one that fits them]",
)
camera_option = click.option(
    "--camera", metavar="NAME", help="Which of a file's several cameras to read.  [default: the left, or the first]"
)
box_classes_option = click.option(
    "--box-classes",
    metavar="NAMES",
    help="What the boxes' class numbers mean: gen1, 1mpx, dsec-det, etram, or names in order such as person,car.",
)
box_shift_option = click.option(
    "--box-shift",
    "box_shift_s",
    type=float,
    metavar="SECONDS",
    help="Add this to the boxes' times.  [default: test their clock against the events]",
)


def write_json(path: Path | None, result: Any) -> None:
    """Serve `--json`: write `result` if the option was given."""
    if path:
        with atomic_file(path) as partial:
            partial.write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")


def next_step(*arguments: object) -> None:
    """Print the command that usually follows, quoted so that it can be pasted."""
    click.echo(f"Next: {shlex.join(['ncars', *map(str, arguments)])}")
