"""`ncars evaluate`"""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from features.registry import METHODS, make_method, parameter_names
from ncars_tools.commands import options
from ncars_tools.errors import SettingsError

if TYPE_CHECKING:
    from features.evaluation import Result
    from features.task import Task

_MODEL_FILE = options.ResultFile("saved model", rb'.{8}\{"')  # as safetensors begins
_TABLE_FILE = options.ResultFile("table of results", rb"% Written by ncars|\| Method \| (Seeds|Acc)|method,scored_on")
_OPTION_FOR_SUFFIX = {
    **dict.fromkeys((".tex", ".md", ".csv"), "--table"),
    **{".html": "--report", ".htm": "--report", ".json": "--json"},
}
_FEW_SAMPLES = 5000
_SIGNIFICANT = 0.05
_FEWEST_GROUPS = 6  # with fewer, p cannot be below that


@click.command()
@click.argument("dataset", type=options.PATH)
@click.option(
    "--method",
    "names",
    metavar="NAME",
    multiple=True,
    help=f"Train and score {', '.join(METHODS)}, or your own MODULE:CLASS. Repeat for several.  [default: hats-tuned]",
)
@click.option("--model", "models", type=options.PATH, multiple=True, help="Score a saved model. Repeat for several.")
@click.option("--predictions", type=options.PATH, multiple=True, help="Score a CSV with the columns path and label.")
@options.json_option
@click.option("--table", type=_TABLE_FILE, help="Write a table of the results: FILE.tex, FILE.md or FILE.csv.")
@click.option("--report", type=options.ResultFile("HTML file", rb"\s*<"), help="Write a self-contained HTML report.")
@click.option("--save", type=_MODEL_FILE, help="Save the trained model, for --model and `ncars predict`.")
@click.option("--verdicts", type=options.PATH, help="Apply a verdicts file's corrections, and show both scores.")
@click.option("--validation", is_flag=True, help="Score on 20% of the training split, and not on the test split.")
@click.option("--all-splits", is_flag=True, help="Score --model or --predictions on every sample.")
@click.option("--train-samples", type=click.IntRange(2), metavar="N", help="Train on only N, drawn at random.")
@click.option("--set", "assignments", metavar="NAME=VALUE", multiple=True, help="Set a parameter, such as radius=2.")
@click.option("--epochs", type=click.IntRange(1), help="Passes over the training split, for the networks.")
@click.option("--checkpoint", type=options.FILE_TO_WRITE, help="Keep a network's training here, and resume from it.")
@click.option("--device", help="Where cnn and resnet18 run: cpu, cuda:1, mps.  [default: an NVIDIA GPU, else cpu]")
@click.option("--seed", "chosen_seeds", type=options.SEED, multiple=True, help="Repeat for several.  [default: 0]")
@click.option("--seeds", "seed_count", type=click.IntRange(1, 1000), metavar="N", help="Run N seeds, from --seed on.")
@options.jobs_option
@options.scheduler_option
def command(
    dataset: Path,
    names: tuple[str, ...],
    models: tuple[Path, ...],
    predictions: tuple[Path, ...],
    json_path: Path | None,
    table: Path | None,
    report: Path | None,
    save: Path | None,
    verdicts: Path | None,
    validation: bool,
    all_splits: bool,
    train_samples: int | None,
    assignments: tuple[str, ...],
    checkpoint: Path | None,
    chosen_seeds: tuple[int, ...],
    seed_count: int | None,
    **flags: Any,
) -> None:
    """Score baselines, your own classifier, saved models or predictions on DATASET's test split.

    Each --method is first trained on the training split. All get the same intervals, and are tested against each other.
    """
    _check_outputs(
        {"--json": json_path, "--table": table, "--report": report, "--save": save, "--checkpoint": checkpoint}
    )

    from features.evaluation import compare, evaluate_size_alone
    from features.report import write_report, write_table
    from features.saved import require_baseline
    from features.task import load_task
    from ncars_tools.commands.compiling import announce_compiling
    from ncars_tools.hardware import limit_threads

    announce_compiling()
    flags["checkpoint"] = checkpoint and str(checkpoint)
    given = {name: value for name, value in flags.items() if value is not None} | dict(map(_parse, assignments))
    if "seed" in given:
        chosen_seeds += (options.SEED(str(given.pop("seed"))),)
    seeds = _seeds(chosen_seeds, seed_count)
    names = tuple(dict.fromkeys(names or (() if models or predictions else [_default_method(given)])))
    if not names and (save or train_samples or seeds[1:] or given.keys() - {"jobs", "device", "scheduler"}):
        raise SettingsError(
            "Nothing is trained, so --save, --seeds, --set and the like have no effect. Add a --method."
        )
    if (save or checkpoint) and len(names) * len(seeds) > 1:
        raise SettingsError("--save and --checkpoint hold one model each. Run the command for each method and seed.")
    if save:
        require_baseline(names[0])
    parameters = _share_out(given, names)

    task = load_task(
        dataset,
        validation=validation,
        seed=seeds[0],
        verdicts=verdicts,
        train_samples=train_samples,
        training=bool(names),
        all_splits=all_splits,
    )
    to_train = f"{len(task.train.labels):,} samples to train on, " if names else ""
    groups, purpose = len(set(task.scored.groups.tolist())), "to score" if all_splits else f"for {task.scored_on}"
    click.echo(f"{to_train}{len(task.scored.labels):,}{'' if names else ' samples'} {purpose}.")
    if groups < _FEWEST_GROUPS:
        click.echo(f"Groups of related samples among those: {groups}. With so few, the intervals may be too narrow.")
    results: list[Result] = []
    is_several = len({*names, *models, *predictions}) > 1
    with limit_threads(flags["jobs"]):
        for result in _results(task, predictions, models, parameters, seeds, given, save, latency=bool(report)):
            results.append(result)
            click.echo(_score_lines(result.summary))
            if is_several:
                compare(results, task)
            options.write_json(json_path, [each.summary for each in results] if is_several else result.summary)
        summaries = [result.summary for result in results]
        for line in _comparison_lines(summaries, groups):
            click.echo(line)
        if table:
            size_alone = evaluate_size_alone(task)
            write_table(table, summaries + ([size_alone.summary] if size_alone else []))
            click.echo(f"The table is in {table}.")
        if report:
            write_report(report, task, results)
            click.echo(f"The report is in {report}. Open it in a browser.")
    _advise(names, len(task.train.labels))
    if save:
        options.next_step("predict", save, "FILE...")
    elif not (report or table):
        click.echo("Next: add --report report.html for curves and mistakes, or --table results.tex for a paper.")


def _results(
    task: "Task",
    predictions: Sequence[Path],
    models: Sequence[Path],
    parameters: dict[str, dict[str, Any]],
    seeds: list[int],
    given: dict[str, Any],
    save: Path | None,
    latency: bool,
) -> Iterator["Result"]:
    """What needs no training comes first, so that a fault in a file shows at once."""
    from features.evaluation import evaluate, evaluate_predictions, train_and_evaluate
    from features.saved import load_model

    short_names = [*(path.name for path in {*predictions, *models}), *parameters]

    def name_of(path: Path) -> str:
        return path.name if short_names.count(path.name) == 1 else str(path.absolute())

    for path in dict.fromkeys(predictions):
        yield evaluate_predictions(path, task, name=name_of(path))
    if models and task.scored_on != "test":
        click.echo("A saved model's score is too high on any samples that it was trained on.", err=True)
    for path in dict.fromkeys(models):
        model = load_model(path, **{key: given.get(key) for key in ("jobs", "device", "scheduler")})
        result = evaluate(model, task, latency=latency, name=name_of(path))
        del result.summary["train_samples"]
        yield result
    for name, values in parameters.items():
        yield train_and_evaluate(name, task, values, seeds=seeds, latency=latency, save=save)


def _default_method(given: dict[str, Any]) -> str:
    """`hats-tuned` beats `hats` on a dataset of any size, but only `hats` has all the options of the paper."""
    return "hats" if given.keys() & {*parameter_names("hats")} - {*parameter_names("hats-tuned")} else "hats-tuned"


def _seeds(chosen: tuple[int, ...], count: int | None) -> list[int]:
    seeds = list(dict.fromkeys(chosen)) or [0]
    if count and seeds[1:]:
        raise SettingsError("Give either --seeds with one --seed to start from, or --seed several times.")
    return [(seeds[0] + step) % 2**32 for step in range(count)] if count else seeds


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
    """Each method's share of the parameters. One that no method takes is refused, unless it only says where to run."""
    known = {name: parameter_names(name) for name in names}
    shares = {name: {key: value for key, value in given.items() if key in known[name]} for name in names}
    unused = given.keys() - {"jobs", "device"} - set().union(*known.values())
    for name in names:  # what is wrong with the last should not show only after the others have trained
        make_method(name, **shares[name], **dict.fromkeys(unused))
    return shares


def _check_outputs(paths: dict[str, Path | None]) -> None:
    """Fail now rather than after the training."""
    chosen = {option: path.resolve() for option, path in paths.items() if path}
    for option, path in chosen.items():
        if list(chosen.values()).count(path) > 1:
            raise SettingsError(f"Two options would both write {path}. Give each its own file.")
        fitting = _OPTION_FOR_SUFFIX.get(path.suffix.lower())
        if option == "--table" and fitting != option:
            raise SettingsError(f"{path.name} must end in .tex, .md or .csv, which chooses the table's format.")
        if fitting not in (option, None):
            raise SettingsError(f"{option} does not write a {path.suffix} file. Use {fitting} {path.name} for that.")
        if option == "--report" and path.suffix and not fitting:
            raise SettingsError(f"--report writes HTML, and not {path.suffix}. Name the file {path.stem}.html.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise SettingsError(f"{path.parent} cannot be written to. Choose another place for {path.name}.")


def _score_lines(summary: dict[str, Any]) -> str:
    auc = "no AUC" if summary["auc"] is None else f"AUC {summary['auc']:.3f}"
    where = "" if summary["scored_on"] == "all" else f"{summary['scored_on']} "
    lines = [f"{click.format_filename(summary['method'])}: {where}accuracy {_figure(summary, 'accuracy')}, {auc}"]
    if "train_seconds" in summary:
        lines[0] += f"; trained in {summary['train_seconds']:.1f} s"
    if "ms_per_sample" in summary:
        lines[0] += f", {summary['ms_per_sample']:.2g} ms a sample"
    lines.append(f"size-balanced: {_figure(summary, 'size_balanced_accuracy')}")
    if corrected := summary.get("corrected"):
        lines.append(f"with the verdicts, on {corrected['scored_samples']:,} samples: {_figure(corrected, 'accuracy')}")
        lines.append(f"with the verdicts, size-balanced: {_figure(corrected, 'size_balanced_accuracy')}")
    return "\n  ".join(lines)


def _figure(figures: dict[str, Any], key: str) -> str:
    if figures[key] is None:
        return "not measured, since too few crops of different classes are of like size"
    low, high = figures[f"{key}_interval"]
    runs = figures.get(f"{key}_by_seed")
    spread = f"mean of {len(runs)} seeds, standard deviation {100 * figures[f'{key}_sd']:.1f}; " if runs else ""
    return f"{figures[key]:.1%} ({spread}95% interval {low:.1%} to {high:.1%})"


def _comparison_lines(summaries: list[dict[str, Any]], groups: int) -> Iterator[str]:
    from features.report.tables import leader, p_text

    best = leader(summaries)
    for lead_in, figures in (("", best), ("With the verdicts, ", best.get("corrected", {}))):
        for each in figures.get("comparisons", ()):
            finding = "more than luck" if each["p_value_holm"] < _SIGNIFICANT else "which could be luck"
            if groups < _FEWEST_GROUPS:
                finding = "on too few groups to rule out luck"
            yield click.format_filename(
                f"{lead_in}{best['method']} against {each['against']}: {100 * each['difference']:+.1f} points, "
                f"{finding} (paired test, p {p_text(each['p_value_holm'])})."
            )


def _advise(names: tuple[str, ...], train_samples: int) -> None:
    if not names or train_samples > _FEW_SAMPLES or "resnet18" in names or not set(names) <= METHODS.keys():
        return
    if "hats-tuned" in names:
        click.echo(f"With {train_samples:,} samples pre-training counts: try --method resnet18, which takes minutes.")
    else:
        click.echo(f"For {train_samples:,} samples, --method hats-tuned (seconds) and resnet18 (minutes) suit best.")
