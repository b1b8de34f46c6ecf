"""`ncars demo`."""

from pathlib import Path

import click

from annotate.commands.label import detector_option
from ncars_tools.commands.options import PATH, jobs_option, next_step, seed_option


@click.command()
@click.argument("folder", metavar="[DIR]", type=PATH, default="ncars-demo")
@click.option("--seconds", type=click.FloatRange(2, 600), default=12, help="Length of each of the three drives.")
@detector_option
@seed_option
@jobs_option
def command(folder: Path, seconds: float, detector: str | None, seed: int, jobs: int | None) -> None:
    """Run the whole protocol on synthetic drives, in DIR (default: ncars-demo)."""
    from annotate.demo import run_demo
    from annotate.status import proposal_lines
    from ncars_tools.commands.compiling import announce_compiling

    announce_compiling()
    demo = run_demo(folder, seconds, detector, seed, jobs)
    score = demo.score.summary
    auc = "" if score["auc"] is None else f", AUC {score['auc']:.3f}"
    click.echo("\n".join(["", *proposal_lines(demo.project), "", *demo.exported.lines(), ""]))
    click.echo(f"HATS accuracy: {score['accuracy']:.1%}{auc} on {score['scored_samples']} test samples.")
    click.echo("This data is synthetic, model-labelled and unreviewed: the score says nothing about real streets.")
    click.echo(f"{demo.picture} shows events, the gray frame reconstructed from them, and samples.")
    next_step("review", demo.project.folder)
