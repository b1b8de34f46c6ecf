"""`ncars evaluate`"""

import json
import os
from pathlib import Path
from typing import Any

import click

from features.registry import METHODS, make_method, method_class
from ncars_tools.commands import options
from ncars_tools.errors import SettingsError

_MODEL_FILE = options.ResultFile("saved model", rb'.{8}\{"')  # as safetensors begins


@click.command()
@click.argument("dataset", type=options.PATH)
@click.option(
    "--method", "names", type=click.Choice(list(METHODS)), multiple=True, default=["hats"], help="Repeat for several."
)
@options.json_option
@click.option("--report", type=options.ResultFile("HTML file", rb"\s*<"), help="Write a self-contained HTML report.")
@click.option("--save", type=_MODEL_FILE, help="Save the trained model, for `ncars predict`.")
@click.option("--set", "assignments", metavar="NAME=VALUE", multiple=True, help="Set a parameter, such as radius=2.")
@click.option("--validation", is_flag=True, help="Score on 20% of the training split, and not on the test split.")
@click.option("--epochs", type=click.IntRange(1), help="Passes over the training split, for the networks.")
@click.option("--checkpoint", type=options.FILE_TO_WRITE, help="Keep a network's training here, and resume from it.")
@options.seed_option
@options.jobs_option
@options.scheduler_option
def command(
    dataset: Path,
    names: tuple[str, ...],
    json_path: Path | None,
    report: Path | None,
    save: Path | None,
    assignments: tuple[str, ...],
    validation: bool,
    checkpoint: Path | None,
    seed: int,
    **flags: Any,
) -> None:
    """Train baselines on DATASET's training split and score them on its test split."""
    from features.evaluation import evaluate, train
    from features.saved import save_model
    from features.task import load_task
    from ncars_tools.commands.compiling import announce_compiling
    from ncars_tools.hardware import limit_threads

    announce_compiling()
    names = tuple(dict.fromkeys(names))
    if len(names) > 1 and (save or checkpoint):
        raise SettingsError("--save and --checkpoint hold one model each. Run the command once for each --method.")
    flags["checkpoint"] = checkpoint and str(checkpoint)
    given = {name: value for name, value in flags.items() if value is not None} | dict(map(_parse, assignments))
    parameters = _share_out({"seed": seed} | given, names)
    _require_writable(json_path, report, save, checkpoint)

    task = load_task(dataset, validation=validation, seed=seed)
    click.echo(f"{len(task.train.samples):,} samples to train on, {len(task.scored.samples):,} for {task.scored_on}.")
    results = []
    with limit_threads(flags["jobs"]):
        for name in names:
            method = task.method(name, **parameters[name])
            seconds = train(method, task)
            if save:
                save_model(method, save, task.dataset.classes)
            results.append(evaluate(method, task, latency=report is not None))
            results[-1].summary["train_seconds"] = seconds
            click.echo(_line(results[-1].summary))
            options.write_json(json_path, [result.summary for result in results] if names[1:] else results[0].summary)

    if report:
        from features.report import write_report

        write_report(report, task, results)
        click.echo(f"The report is in {report}. Open it in a browser.")
    if save:
        options.next_step("predict", save, "FILE...")
    elif not report:
        click.echo("Next: add --report report.html for curves and mistakes, or --save MODEL to classify other files.")


def _parse(assignment: str) -> tuple[str, Any]:
    name, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise SettingsError(f"--set takes NAME=VALUE, such as radius=2, but got {assignment!r}.")
    name, word = name.replace("-", "_"), text.lower().replace("none", "null")
    try:
        return name, json.loads(f"[{word.strip('[]()')}]" if "," in word else word)
    except ValueError:
        return name, text


def _share_out(given: dict[str, Any], names: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    """Each method's share of the parameters. One that no method takes is refused."""
    known = {name: method_class(name)().get_params().keys() for name in names}
    unused = given.keys() - {"jobs"} - set().union(*known.values())
    make_method(names[0], **dict.fromkeys(unused))
    return {name: {key: value for key, value in given.items() if key in known[name]} for name in names}


def _require_writable(*paths: Path | None) -> None:
    """Fail now rather than after the training."""
    chosen = [path.resolve() for path in paths if path]
    for path in chosen:
        if chosen.count(path) > 1:
            raise SettingsError(f"Two options would both write {path}. Give each its own file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise SettingsError(f"{path.parent} cannot be written to. Choose another place for {path.name}.")


def _line(summary: dict[str, Any]) -> str:
    low, high = summary["accuracy_interval"]
    auc = "no AUC" if summary["auc"] is None else f"AUC {summary['auc']:.3f}"
    return (
        f"{summary['method']}: {summary['scored_on']} accuracy {summary['accuracy']:.1%} "
        f"(95% interval {low:.1%} to {high:.1%}), {auc}; "
        f"trained in {summary['train_seconds']:.1f} s, {summary['ms_per_sample']:.2g} ms a sample"
    )
