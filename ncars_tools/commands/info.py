"""`ncars info`."""

from pathlib import Path

import click

from ncars_tools.commands.options import PATH, camera_option, json_option, next_step, time_unit_option, write_json


@click.command()
@click.argument("file", type=PATH)
@time_unit_option
@camera_option
@json_option
def command(file: Path, time_unit: str | None, camera: str | None, json_path: Path | None) -> None:
    """Describe an event file: its format, size and span, its hot pixels and gray levels, and what had to be dropped."""
    from ncars_tools.streams.opening import open_events
    from ncars_tools.streams.summary import summarise

    recording = open_events(file, time_unit=time_unit, camera=camera)
    summary = summarise(recording)
    click.echo("\n".join(summary.lines()))
    write_json(json_path, summary.to_json())
    if summary.events:
        click.echo()
        choices = [*["--time-unit", time_unit] * bool(time_unit), *["--camera", camera] * bool(camera)]
        next_step("label", recording.path, *choices, "--project", "PROJECT")
