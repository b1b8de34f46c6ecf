"""Options that mean the same on every command."""

import json
import shlex
from pathlib import Path
from typing import Any

import click

from ncars_tools.atomic import atomic_file

PATH = click.Path(path_type=Path)
FILE_TO_WRITE = click.Path(path_type=Path, dir_okay=False)

json_option = click.option("--json", "json_path", type=FILE_TO_WRITE, help="Also write the result as JSON.")
seed_option = click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Seed of all that is random.")
jobs_option = click.option("--jobs", type=click.IntRange(1), help="Cores to use.  [default: all]")
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Run on this dask.distributed cluster.")
from_option = click.option("--from", "from_s", type=float, metavar="SECONDS", help="Start, on the recording's clock.")
to_option = click.option("--to", "to_s", type=float, metavar="SECONDS", help="End, on the recording's clock.")


def write_json(path: Path | None, result: Any) -> None:
    """Serve `--json`: write `result` if the option was given."""
    if path:
        with atomic_file(path) as partial:
            partial.write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")


def next_step(*arguments: object) -> None:
    """Print the command that usually follows, quoted so that it can be pasted."""
    click.echo(f"Next: {shlex.join(['ncars', *map(str, arguments)])}")
