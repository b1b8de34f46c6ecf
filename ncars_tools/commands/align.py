from pathlib import Path

import click

from ncars_tools.commands.options import FILE_TO_WRITE, PATH, camera_option, next_step, time_unit_option
from ncars_tools.errors import FormatError, SettingsError


@click.command()
@click.argument("recording", type=PATH)
@click.argument("videos", metavar="VIDEO...", type=PATH, nargs=-1, required=True)
@click.argument("out", metavar="RIG", type=FILE_TO_WRITE)
@click.option("--rig", type=PATH, help="Keep the geometry of this rig file, and find only the clock.")
@click.option("--timestamps", type=PATH, help="A text file with the time of each frame, on any clock.")
@click.option("--fps", type=float, help="The rate at which images were taken.  [default: the common rates are tried]")
@time_unit_option
@camera_option
def command(
    recording: Path,
    videos: tuple[Path, ...],
    out: Path,
    rig: Path | None,
    timestamps: Path | None,
    fps: float | None,
    time_unit: str | None,
    camera: str | None,
) -> None:
    """Find how VIDEO, from a camera beside the event camera, lies against RECORDING in time and in the picture.

    VIDEO is a video, its parts in order, a folder of such parts, or a folder of images. The result goes into the text
    file RIG, such as rig.toml, and a picture to judge it by goes beside it.
    """
    from ncars_tools.gray.camera.preview import write_preview
    from ncars_tools.gray.camera.source import CameraFrames
    from ncars_tools.streams.opening import open_events

    _check_may_write(out)
    source = CameraFrames(open_events(recording, time_unit=time_unit, camera=camera), videos, timestamps, rig, fps)
    found, picture = source.rig, out.with_name(f"{out.stem}_check.png")
    found.write(out)
    write_preview(source, picture)
    geometry = found.geometry
    rate = f"It was taken at {found.fps * (1 - found.drift_ppm / 1e6):.2f} frames a second" if found.fps else ""
    click.echo(
        f"The video starts at {(found.first_frame_us or 0) / 1e6:.3f} s on the events' clock. "
        f"{rate or f'The clocks drift by {found.drift_ppm:+.0f} ppm'}."
    )
    click.echo(
        f"It reaches {geometry.coverage:.0%} of the sensor, with {geometry.magnification:.2f} of its pixels to each of "
        "the sensor's."
    )
    if found.match:
        click.echo(f"{found.match:.0%} of what the events show was found in its place in the video.")
    click.echo(f"Wrote {out}. In {picture}, the events should lie on the edges of the frames.")
    given = {"--timestamps": timestamps, "--time-unit": time_unit, "--camera": camera, "--rig": out}
    options = [*(("--frames", video) for video in videos), *(pair for pair in given.items() if pair[1])]
    next_step("label", recording, *(word for pair in options for word in pair), "--project", "PROJECT")


def _check_may_write(path: Path) -> None:
    """If RIG was forgotten, the last video takes its place. And a rig written by hand cannot be made again."""
    from ncars_tools.gray.camera.rig import read_rig

    try:
        if not path.exists() or not path.stat().st_size or read_rig(path).made_for:
            return
    except FormatError:
        pass
    raise SettingsError(f"{path} exists and was not written by `ncars align`, so it would be lost. Name another RIG.")
