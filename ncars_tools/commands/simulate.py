import re
from pathlib import Path
from typing import Any

import click

from ncars_tools.commands.options import PATH, next_step, seed_option


@click.command()
@click.argument("video", type=PATH)
@click.argument("out", type=PATH)
@click.option("--threshold", type=float, help="Change in log intensity that gives an event.  [default: 0.36]")
@click.option("--noise", "noise_hz", type=float, help="False events a second at each pixel.  [default: 0.15]")
@click.option("--size", type=(click.IntRange(32), click.IntRange(32)), default=(304, 240), help="Width and height.")
@click.option("--fps", type=float, help="The rate at which the video was filmed.  [default: its own]")
@click.option("--events-only", is_flag=True, help="Write no gray levels, as most event cameras have none.")
@click.option("--ideal", is_flag=True, help="Leave out a real pixel's faults, such as its blind time and hot pixels.")
@click.option("--flicker", type=float, help="How much the brightest things flicker, in log intensity.  [default: 0]")
@click.option("--overwrite", is_flag=True, help="Replace a recording of that name.")
@seed_option
def command(
    video: Path,
    out: Path,
    size: tuple[int, int],
    fps: float | None,
    events_only: bool,
    ideal: bool,
    overwrite: bool,
    **sensor: float,
) -> None:
    """Make a simulated recording, OUT_td.dat and its gray levels OUT_aps.dat, from the ordinary video VIDEO.

    If OUT is a folder, the recording goes into it under the video's name.
    """
    from ncars_tools.errors import SettingsError
    from ncars_tools.simulation import Atis, Pixel, simulate_video

    stem = out / video.stem if out.is_dir() else out.with_name(re.sub(r"(?i)(_td|_aps)?(\.dat)?$", "", out.name))
    for taken in (Path(f"{stem}_td.dat"), Path(f"{stem}_aps.dat")):
        if taken.exists() and not overwrite:
            raise SettingsError(f"{taken} exists. Choose another name, or replace it with --overwrite.")
    settings: dict[str, Any] = {name: value for name, value in sensor.items() if value is not None}
    kind = Pixel if events_only else Atis
    path = simulate_video(video, stem, kind(**settings) if ideal else kind.realistic(**settings), size, fps)
    click.echo(f"Wrote the simulated recording {path}{'' if events_only else f' and {stem.name}_aps.dat'}.")
    next_step("label", path, "--project", "PROJECT")
