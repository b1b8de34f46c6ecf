"""`ncars check`"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ncars_tools.commands import options

_SHOWN = 10
_ALIKE_BY_CHANCE = 0.02  # ten times the share in N-CARS


@click.command()
@click.argument("dataset", type=options.PATH)
@options.json_option
@options.seed_option
@options.jobs_option
@options.scheduler_option
def command(dataset: Path, json_path: Path | None, seed: int, jobs: int | None, scheduler: str | None) -> None:
    """Look in DATASET for suspect labels, duplicates, leaks, broken rules, and shortcuts that give the label away."""
    from features.checks import check_dataset
    from ncars_tools.commands.compiling import announce_compiling
    from ncars_tools.hardware import limit_threads

    announce_compiling()
    with limit_threads(jobs):
        found = check_dataset(dataset, seed=seed, jobs=jobs, scheduler=scheduler)
    for line in _lines(found):
        click.echo(click.format_filename(line))
    options.write_json(json_path, found)
    options.next_step("import", dataset, "--project", f"{dataset.resolve().stem}-review")


def _lines(found: dict[str, Any]) -> Iterator[str]:
    yield f"Samples: {found['samples']:,}"
    yield from _shortcut_lines(found)

    splits, classes = len(found["duplicates_across_splits"]), len(found["duplicates_across_classes"])
    yield f"Sets of duplicates: {len(found['duplicates']):,} ({splits:,} across splits, {classes:,} across classes)"
    yield from (f"  {' = '.join(same)}" for same in found["duplicates"][:_SHOWN])
    yield from _near_duplicate_lines(found["near_duplicates"], found["test_samples"])

    if (broken := found["violations"]) is not None:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in Counter(broken.values()).most_common())
        yield f"Protocol violations: {reasons or 'none'}"
        yield from (f"  {path}: {reason}" for path, reason in list(broken.items())[:_SHOWN])

    if not any(found["suspicion"]):
        yield "Suspects: too few groups or classes for a classifier to judge"
        return
    doubted = sum(score > 0.5 for score in found["suspicion"])
    yield f"Suspects: a classifier that never saw their group disagrees with {doubted:,} labels"
    for path, score in zip(found["suspects"][: min(doubted, _SHOWN)], found["suspicion"], strict=False):
        yield f"  {score:.2f}  {path}"


def _shortcut_lines(found: dict[str, Any]) -> Iterator[str]:
    from features.checks import Shortcuts

    if found["shortcut_accuracy"] is None:
        yield "Shortcuts: not measured, for want of two classes in more than one group"
        return
    keys = ("shortcut_accuracy", "majority_accuracy", "shortcut_by_statistic", "shortcut_scored_on")
    yield f"Shortcuts: {Shortcuts(*(found[key] for key in keys)).sentence()}"
    yield "  Each alone: " + ", ".join(f"{name} {share:.1%}" for name, share in found["shortcut_by_statistic"].items())
    if columns := found["revealing_columns"]:
        shares = "; ".join(f"{name} ({share:.0%})" for name, share in columns.items())
        yield f"  Columns of samples.csv that give the label away: {shares}"


def _near_duplicate_lines(pairs: list[dict[str, Any]], test_samples: int) -> Iterator[str]:
    line = f"Near-duplicates: {len(pairs):,} of {test_samples:,} test samples show the same view as a training sample."
    if len(pairs) > max(_ALIKE_BY_CHANCE * test_samples, 2):
        line += " If the objects are the same, that is a leak. Put the recordings that they come from in one split."
    yield line
    yield from (f"  {pair['likeness']:.2f}  {pair['test']} ~ {pair['train']}" for pair in pairs[:_SHOWN])
