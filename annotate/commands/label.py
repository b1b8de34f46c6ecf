"""`ncars label`."""

from collections.abc import Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import click

from ncars_tools.commands.options import (
    PATH,
    box_classes_option,
    box_shift_option,
    camera_option,
    from_option,
    jobs_option,
    next_step,
    scheduler_option,
    time_unit_option,
    to_option,
)

detector_option = click.option(
    "--detector", metavar="NAME_OR_PATH", help="A hub name, a .pt file or a model folder.  [default: YOLO11s]"
)


def _parse_masks(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> tuple[tuple[int, ...], ...]:
    masks = [text.replace(" ", "").split(",") for text in texts]
    if any(len(mask) != 4 or not all(map(str.isdecimal, mask)) for mask in masks):
        raise click.BadParameter("give four whole numbers of pixels, as in 0,200,304,240.")
    return tuple(tuple(map(int, mask)) for mask in masks)


@click.command()
@click.argument("recordings", metavar="RECORDING...", nargs=-1, type=PATH)
@click.option("--project", "folder", required=True, type=PATH, metavar="DIR", help="Made if it does not exist.")
@detector_option
@click.option("--dense/--no-dense", default=None, help="Take every window of a track, not one every 300 ms.")
@from_option
@to_option
@click.option(
    "--mask", "masks", multiple=True, callback=_parse_masks, metavar="X0,Y0,X1,Y1", help="Keep samples out of here."
)
@click.option("--boxes", multiple=True, type=PATH, help="A _bbox.npy or CSV in place of the detector; one a recording.")
@box_classes_option
@box_shift_option
@time_unit_option
@camera_option
@click.option("--frames", multiple=True, type=PATH, help="A second camera's video or image folder; one a recording.")
@click.option("--timestamps", multiple=True, type=PATH, help="The time of each of those frames; one a recording.")
@click.option("--rig", multiple=True, type=PATH, help="That camera's geometry, from `ncars align`; one, or one each.")
@click.option("--settings", "settings_path", type=PATH, help="A TOML file to take the settings from.")
@click.option("--redo", is_flag=True, help="After a change of settings or inputs, propose again. Verdicts carry over.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), help="Seed of all that is random.  [default: 0]")
@click.option(
    "--device", metavar="NAME", help="Where the detector runs: cpu, cuda, cuda:1 or mps.  [default: cuda or cpu]"
)
@jobs_option
@scheduler_option
def command(
    recordings: tuple[Path, ...],
    folder: Path,
    detector: str | None,
    dense: bool | None,
    from_s: float | None,
    to_s: float | None,
    masks: tuple[tuple[int, ...], ...],
    boxes: tuple[Path, ...],
    frames: tuple[Path, ...],
    timestamps: tuple[Path, ...],
    rig: tuple[Path, ...],
    settings_path: Path | None,
    redo: bool,
    seed: int | None,
    device: str | None,
    jobs: int | None,
    scheduler: str | None,
    **reading: Any,
) -> None:
    """Propose samples from recordings, such as NAME_td.dat with NAME_aps.dat beside it.

    Run it again to resume after an interruption, to add recordings, or to rebuild what is damaged in the project.
    """
    companions: dict[str, Sequence[Any]] = {
        "--boxes": boxes,
        # Several videos for one recording are the parts of one.
        "--frames": [frames] if len(recordings) == 1 < len(frames) else frames,
        "--timestamps": timestamps,
        "--rig": rig * len(recordings) if len(rig) == 1 else rig,
    }
    for option, paths in companions.items():
        if paths and len(paths) != len(recordings):
            raise click.UsageError(f"Give {option} once for each recording, in the same order.")
    if boxes and detector:
        raise click.UsageError("--boxes takes the detector's place. Leave out --detector.")
    if not boxes and (reading["box_classes"] or reading["box_shift_s"] is not None):
        raise click.UsageError("--box-classes and --box-shift describe a file of boxes. Give it with --boxes.")
    if not recordings and not folder.exists():
        raise click.UsageError("Name at least one RECORDING.")

    from annotate.labelling import Drive, label
    from annotate.project.samples import proposal_counts
    from annotate.settings import read_settings
    from annotate.status import proposal_lines
    from ncars_tools.commands.compiling import announce_compiling

    announce_compiling()
    given = zip(recordings, *(paths or repeat(None) for paths in companions.values()), strict=False)
    sampling = {"dense": dense, "masks": masks or None, "seed": seed}
    project = label(
        [Drive(path, from_s, to_s, *others, **reading) for path, *others in given],
        folder,
        detector=detector,
        device=device,
        settings=read_settings(settings_path) if settings_path else None,
        redo=redo,
        jobs=jobs,
        scheduler=scheduler,
        **{key: value for key, value in sampling.items() if value is not None},
    )
    click.echo("\n".join(proposal_lines(project)))
    if proposal_counts(project):
        next_step("review", folder)
