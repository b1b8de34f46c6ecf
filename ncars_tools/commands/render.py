from math import isnan
from pathlib import Path

import click

from ncars_tools.commands.options import (
    FILE_TO_WRITE,
    PATH,
    box_classes_option,
    box_shift_option,
    camera_option,
    from_option,
    time_unit_option,
    to_option,
)


@click.command()
@click.argument("file", type=PATH)
@click.argument("out", type=FILE_TO_WRITE)
@click.option(
    "--show",
    type=click.Choice(["gray", "events", "both", "overlay"]),
    help="What to draw; both puts them side by side. Gray levels are reconstructed if the recording has none.  "
    "[default: both, or events if it has none]",
)
@from_option
@to_option
@click.option(
    "--window-ms",
    type=click.FloatRange(0.01, 60_000),
    help="The time that one moment covers.  [default: 100 in a picture, 40 in a video]",
)
@click.option("--scale", type=click.IntRange(1, 16), help="Enlarge this many times.  [default: until easy to see]")
@click.option("--boxes", type=PATH, help="Draw the boxes of this _bbox.npy or CSV file.")
@box_classes_option
@box_shift_option
@time_unit_option
@camera_option
@click.option("--frames", type=PATH, help="A video or image folder, as the gray levels.")
@click.option("--timestamps", type=PATH, help="A text file with the time of each of those frames.")
@click.option("--rig", type=PATH, help="The file that `ncars align` wrote for that camera.")
def command(
    file: Path,
    out: Path,
    show: str | None,
    from_s: float | None,
    to_s: float | None,
    window_ms: float | None,
    scale: int | None,
    boxes: Path | None,
    box_classes: str | None,
    box_shift_s: float | None,
    time_unit: str | None,
    camera: str | None,
    frames: Path | None,
    timestamps: Path | None,
    rig: Path | None,
) -> None:
    """Draw the event file FILE as a picture (.png, .jpg) or a video (.mp4, .avi, .gif).

    A picture shows up to six moments spread over the time asked for. For one moment, ask for one window, as in
    --from 1.5 --to 1.6. Orange events are brighter, and blue darker.
    """
    from ncars_tools.gray import frame_source
    from ncars_tools.rendering import render
    from ncars_tools.streams.given_boxes import boxes_on
    from ncars_tools.streams.opening import open_events

    if window_ms is not None and isnan(window_ms):
        raise click.BadParameter("it must be a number.", param_hint="--window-ms")
    recording = open_events(file, time_unit=time_unit, camera=camera)
    source = frame_source(recording, frames, timestamps, rig) if frames or timestamps or rig else None
    sensor_wh = (source or recording).sensor_wh
    count = render(
        recording,
        out,
        show=show,
        from_s=from_s,
        to_s=to_s,
        window_us=round(window_ms * 1000) if window_ms else None,
        scale=scale,
        boxes=boxes_on(recording, boxes, box_classes, box_shift_s, sensor_wh) if boxes else None,
        source=source,
    )
    click.echo(f"Wrote {out}, with {count:,} moment{'s' * (count != 1)}. --from and --to choose the time.")
    if not (show or source or recording.has_gray):
        click.echo("This recording has no gray levels. --show both reconstructs them from its events.")
