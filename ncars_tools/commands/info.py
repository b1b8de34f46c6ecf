import shlex
from pathlib import Path

import click

from ncars_tools.commands.options import PATH, json_option, write_json


@click.command()
@click.argument("file", type=PATH)
@json_option
def command(file: Path, json_path: Path | None) -> None:
    """Describe an event file: its format, size and span, its gray levels, and any records that had to be dropped."""
    from ncars_tools.streams.opening import open_events
    from ncars_tools.streams.summary import summarise

    recording = open_events(file)
    summary = summarise(recording)
    click.echo("\n".join(summary.lines()))
    write_json(json_path, summary.to_json())
    if summary.events:
        path = shlex.quote(str(recording.path))
        step = f"label {path} --project PROJECT" if summary.crossings or summary.frames else f"render {path} OUT.png"
        click.echo(f"\nNext: ncars {step}")
