"""The `ncars` command. It only names the subcommands, and loads one when it is called."""

import logging
import sys
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import click

from ncars_tools.errors import NcarsError

# In the order of use. Each module defines `command`.
COMMANDS = {
    "demo": ("annotate.commands.demo", "Run the whole protocol on synthetic drives."),
    "info": ("ncars_tools.commands.info", "Describe an event file."),
    "render": ("ncars_tools.commands.render", "Draw a recording as a picture or a video."),
    "simulate": ("ncars_tools.commands.simulate", "Make an ATIS recording from ordinary video."),
    "align": ("ncars_tools.commands.align", "Align a second camera's video with a recording."),
    "label": ("annotate.commands.label", "Propose samples from recordings."),
    "import": ("annotate.commands.import_dataset", "Open an existing dataset for review."),
    "review": ("annotate.commands.review", "Check the samples in a browser."),
    "status": ("annotate.commands.status", "Show what a project holds and what is left to do."),
    "remove": ("annotate.commands.remove", "Take a recording out of a project."),
    "export": ("annotate.commands.export", "Write a project's samples as a dataset."),
    "diff": ("ncars_tools.commands.diff", "Say how two releases of a dataset differ."),
    "convert": ("ncars_tools.commands.convert", "Rewrite a dataset in another layout."),
    "check": ("features.commands.check", "Find suspect labels, duplicates and leaks in a dataset."),
    "evaluate": ("features.commands.evaluate", "Train and score baselines on a dataset."),
    "predict": ("features.commands.predict", "Classify event files with a saved model."),
}


class _Ncars(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return import_module(COMMANDS[cmd_name][0]).command
        if not ctx.resilient_parsing and (guess := get_close_matches(cmd_name, COMMANDS, 1)):
            ctx.fail(f"No such command {cmd_name!r}. Did you mean {guess[0]}?")
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NcarsError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            remedy = "Check the path, its permissions and the free space, then run the command again."
            raise click.ClickException(f"{where}{error.strerror or error}. {remedy}") from None


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), file=sys.stderr)


@click.group(cls=_Ncars, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="ncars-tools")
def main() -> None:
    """Turn event-camera drives into a reviewed, scored dataset. Start with `ncars demo`."""
    for package in ("ncars_tools", "features", "annotate"):
        logger = logging.getLogger(package)
        logger.handlers = [_Notices()]
        logger.setLevel(logging.INFO)
