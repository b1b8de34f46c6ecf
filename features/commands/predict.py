"""`ncars predict`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ncars_tools.commands import options
from ncars_tools.errors import DatasetError, FormatError

if TYPE_CHECKING:
    from features.method import Method
    from ncars_tools.events import Events

_FILES_AT_ONCE = 512
_TIMES_LONGER = 3  # than the samples that a model was trained on, before a file is taken for a whole recording
_LONGEST_WINDOW_US = 2_000_000  # that the protocol allows
_LARGE_FILE_BYTES = 1 << 24


@click.command()
@click.argument("model", type=options.PATH)
@click.argument("files", type=options.PATH, nargs=-1, required=True)
@options.json_option
@click.option("--device", help="Where cnn and resnet18 run: cpu, cuda:1, mps.  [default: an NVIDIA GPU, else cpu]")
@options.jobs_option
def command(model: Path, files: tuple[Path, ...], json_path: Path | None, device: str | None, jobs: int | None) -> None:
    """Classify FILES, one sample each, with a MODEL from `ncars evaluate --save`.

    A folder stands for all the event files below it. Prints each file's path, its class, and the margin by which that
    class won, with tabs between.
    """
    from features.saved import load_model
    from ncars_tools.commands.compiling import announce_compiling

    announce_compiling()
    files = tuple(file for path in files for file in (_files_below(path) if path.is_dir() else [path]))
    method = load_model(model, jobs=jobs, device=device)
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


def _read_sample(file: Path, method: "Method") -> "Events":
    from ncars_tools.events import concatenate
    from ncars_tools.streams.opening import open_events, read_events

    # A large file is read in chunks, so that a drive is refused at its first seconds.
    is_large = file.is_file() and file.stat().st_size > _LARGE_FILE_BYTES
    chunks = []
    for chunk in filter(len, open_events(file).events() if is_large else [read_events(file)]):
        chunks.append(chunk)
        if _is_whole_recording(method, int(chunk["t"][-1] - chunks[0]["t"][0]), chunk):
            trained_on = f"of up to {method.longest_us_ / 1e6:.2g} s" if method.longest_us_ else "that are short crops"
            raise FormatError(
                f"{file} lasts {(chunk['t'][-1] - chunks[0]['t'][0]) / 1e6:.2g} s or more, and the model knows "
                f"samples {trained_on}. To cut samples from a whole recording, use: ncars label"
            )
    if not chunks:
        raise FormatError(f"{file} has no events, so there is nothing to classify. Leave it out.")
    return concatenate(chunks)


def _is_whole_recording(method: "Method", duration_us: int, events: "Events") -> bool:
    """A model that does not say how long its samples were is judged by its canvas as well."""
    from ncars_tools.events import extent

    if method.longest_us_:
        return duration_us > _TIMES_LONGER * method.longest_us_
    (width, height), (most_wide, most_high) = extent(events), method.canvas_wh
    return duration_us > _LONGEST_WINDOW_US and (width > most_wide or height > most_high)


def _classify(method: "Method", files: tuple[Path, ...]) -> list[dict[str, Any]]:
    import numpy as np

    from features.method import best_class, class_scores

    samples = [_read_sample(file, method) for file in files]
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
