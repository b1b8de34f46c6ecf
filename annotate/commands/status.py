"""`ncars status`."""

from pathlib import Path

import click

from ncars_tools.commands.options import PATH, next_step


@click.command()
@click.argument("folder", metavar="PROJECT", type=PATH)
def command(folder: Path) -> None:
    """Show a project's recordings, its samples and how far their review has come."""
    from annotate.project import Project
    from annotate.review.summary import review_summary
    from annotate.status import proposal_lines, unapplied_settings

    project = Project(folder)
    summary = review_summary(project)
    click.echo("\n".join([*proposal_lines(project), *unapplied_settings(project), "", *summary.lines()]))
    if unfinished := [each for each in project.recordings() if each.stage != "done"]:
        click.echo(f"Next: repeat the command that began {unfinished[0].name}; it resumes.")
    elif summary.unreviewed or summary.disputed:
        next_step("review", folder)
    elif summary.accepted:
        next_step("export", folder, "dataset")
