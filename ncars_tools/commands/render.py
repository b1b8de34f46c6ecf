from math import isnan
from pathlib import Path

import click

from ncars_tools.commands.options import FILE_TO_WRITE, PATH, from_option, to_option


@click.command()
@click.argument("file", type=PATH)
@click.argument("out", type=FILE_TO_WRITE)
@click.option(
    "--show",
    type=click.Choice(["gray", "events", "both", "overlay"]),
    help="What to draw; both puts them side by side.  [default: both, or events if there is no gray]",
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
@click.option("--frames", type=PATH, help="A pixel-aligned video or image folder, as the gray levels.")
@click.option("--timestamps", type=PATH, help="A text file with the time of each of those frames.")
def command(
    file: Path,
    out: Path,
    show: str | None,
    from_s: float | None,
    to_s: float | None,
    window_ms: float | None,
    scale: int | None,
    boxes: Path | None,
    frames: Path | None,
    timestamps: Path | None,
) -> None:
    """Draw the event file FILE as a picture (.png, .jpg) or a video (.mp4, .avi, .gif).

    A picture shows up to six moments spread over the time asked for. For one moment, ask for one window, as in
    --from 1.5 --to 1.6. Orange events are brighter, and blue darker.
    """
    from ncars_tools.formats.boxes import read_boxes
    from ncars_tools.rendering import render
    from ncars_tools.streams.opening import open_events, open_recording

    if window_ms is not None and isnan(window_ms):
        raise click.BadParameter("it must be a number.", param_hint="--window-ms")
    recording = (open_events if show in (None, "events") else open_recording)(file, frames, timestamps)
    count = render(
        recording,
        out,
        show=show,
        from_s=from_s,
        to_s=to_s,
        window_us=round(window_ms * 1000) if window_ms else None,
        scale=scale,
        boxes=read_boxes(boxes, recording.sensor_wh) if boxes else None,
    )
    click.echo(f"Wrote {out}, with {count:,} moment{'s' * (count != 1)}. --from and --to choose the time.")
