"""`ncars status`."""

from pathlib import Path

import click

from ncars_tools.commands.options import PATH, next_step


@click.command()
@click.argument("folder", metavar="PROJECT", type=PATH)
@click.option("--verify", is_flag=True, help="Check every stored byte, however large the project.")
def command(folder: Path, verify: bool) -> None:
    """Show a project's recordings, its samples and how far their review has come."""
    from annotate.project import Project
    from annotate.review.summary import review_summary
    from annotate.status import damage_lines, proposal_lines, unapplied_settings

    project = Project(folder)
    summary = review_summary(project)
    damage = list(damage_lines(project, verify))
    click.echo("\n".join([*proposal_lines(project), *unapplied_settings(project), "", *summary.lines(), *damage]))
    if damage:
        return
    if unfinished := project.unfinished():
        click.echo(f"Next: repeat the command that began {unfinished[0].name}; it resumes.")
    elif summary.unreviewed or summary.disputed:
        next_step("review", folder)
    elif summary.accepted:
        next_step("export", folder, "dataset")
