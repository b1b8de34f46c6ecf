"""`ncars predict`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ncars_tools.commands import options
from ncars_tools.errors import DatasetError, FormatError

if TYPE_CHECKING:
    from features.method import Method

_FILES_AT_ONCE = 1024


@click.command()
@click.argument("model", type=options.PATH)
@click.argument("files", type=options.PATH, nargs=-1, required=True)
@options.json_option
@options.jobs_option
def command(model: Path, files: tuple[Path, ...], json_path: Path | None, jobs: int | None) -> None:
    """Classify FILES, one sample each, with a MODEL from `ncars evaluate --save`.

    A folder stands for all the event files below it. Prints each file's path, its class, and the margin by which that
    class won, with tabs between.
    """
    from features.saved import load_model
    from ncars_tools.commands.compiling import announce_compiling

    announce_compiling()
    files = tuple(file for path in files for file in (_files_below(path) if path.is_dir() else [path]))
    method = load_model(model)
    if "jobs" in method.get_params():
        method.set_params(jobs=jobs)
    answers = []
    for start in range(0, len(files), _FILES_AT_ONCE):
        for answer in _classify(method, files[start : start + _FILES_AT_ONCE]):
            click.echo(f"{click.format_filename(answer['path'])}\t{answer['label']}\t{answer['margin']:.3f}")
            answers.append(answer)
    options.write_json(json_path, answers)


def _files_below(folder: Path) -> list[Path]:
    from ncars_tools.datasets.layouts.folders import sample_files
    from ncars_tools.datasets.tree import Tree

    if names := sample_files(Tree(folder).names):
        return [folder / name for name in names]
    raise FormatError(f"{folder} holds no event files. Give samples, or a folder of them.")


def _classify(method: "Method", files: tuple[Path, ...]) -> list[dict[str, Any]]:
    import numpy as np

    from features.method import best_class, class_scores
    from ncars_tools.streams.opening import read_events

    samples = [read_events(file) for file in files]
    for file, events in zip(files, samples, strict=True):
        if not len(events):
            raise FormatError(f"{file} has no events, so there is nothing to classify. Leave it out.")
    try:
        scores = method.decision_function(samples)
    except DatasetError as error:
        if len(files) == 1:
            raise DatasetError(f"{files[0]}: {error}") from None
        return [answer for file in files for answer in _classify(method, (file,))]  # to name the file at fault
    ranked = np.sort(class_scores(scores), axis=1)
    labels, margins = method.classes_[best_class(scores)].tolist(), (ranked[:, -1] - ranked[:, -2]).tolist()
    return [
        {"path": str(file), "label": label, "margin": margin}
        for file, label, margin in zip(files, labels, margins, strict=True)
    ]
