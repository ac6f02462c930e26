"""Commands that read a run's checkpoints."""

import sys
from typing import TYPE_CHECKING

import click

from sssf.core.base.text import count, decode, visible
from sssf.tui import console
from sssf.tui.cli import common
from sssf.tui.wording import local_time, one_line

if TYPE_CHECKING:
    from sssf.core.api.checkpoints import Timeline


def timeline_of(typed: str) -> "Timeline":
    from sssf.core.api.checkpoints import Timeline
    from sssf.core.api.history import root_of

    run = common.full_run_id(typed)
    return Timeline(root_of(common.root(), run), run)


def _naming(paths: list[str]) -> str:
    return ", ".join(paths) if len(paths) <= 2 else f"{paths[0]} and {count(len(paths) - 1, 'other')}"


@click.command()
@click.argument("run_id", metavar="[RUN]", default="last")
@click.option("--path", default="", metavar="PATTERN", help="Only those at which a matching path has a new version.")
@common.json_option
def log(run_id: str, path: str, as_json: bool) -> None:
    """List a run's checkpoints, newest first."""
    from sssf.core.api.checkpoints import checkpoint_json

    timeline = timeline_of(run_id)
    timeline.require()
    found = (timeline.touching(path) if path else timeline.checkpoints)[::-1]
    if as_json:
        console.say_json(*map(checkpoint_json, found))
    elif found:
        rows = [(c.number, local_time(c.at), c.phase, c.moment, _naming(c.paths), one_line(c.label, 60)) for c in found]
        console.say_table([("ID", "AT", "PHASE", "KIND", "CHANGED", "LABEL"), *rows])
    else:
        console.say(visible(f"No checkpoint of run {timeline.run} has a change to {path}."), err=True)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--from", "first", default="", metavar="CHECKPOINT", help="Start here, not at the run's start.")
@click.option("--to", "last", default="", metavar="CHECKPOINT", help="End here, not at its latest checkpoint.")
@click.option("--all", "everyones", is_flag=True, help="Add what others changed meanwhile.")
def diff(run_id: str, first: str, last: str, everyones: bool) -> None:
    """Print the agent's work in a run, as a patch that `git apply` takes."""
    patch = timeline_of(run_id).patch(first, last, everyones)
    if sys.stdout.isatty():
        console.write(decode(patch.content))
    else:
        click.echo(patch.content, nl=False)
    for path, reason in patch.left_out.items():
        console.say(visible(f"sssf: {path} is left out: {reason}"), err=True, colour="yellow")


COMMANDS = (log, diff)
