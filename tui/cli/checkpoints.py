"""Commands that read a run's checkpoints."""

import sys
from typing import TYPE_CHECKING

import click

from sssf.core.base.text import count, decode, visible
from sssf.tui import console
from sssf.tui.cli import common
from sssf.tui.wording import local_time, one_line

if TYPE_CHECKING:
    from sssf.core.api.checkpoints import Checkpoint, Timeline


def timeline_of(typed: str) -> "Timeline":
    from sssf.core.api.checkpoints import Timeline
    from sssf.core.api.history import root_of

    run = common.full_run_id(typed)
    return Timeline(root_of(common.root(), run), run)


def _naming(paths: list[str]) -> str:
    return ", ".join(paths) if len(paths) <= 2 else f"{paths[0]} and {count(len(paths) - 1, 'other')}"


def _row(timeline: "Timeline", checkpoint: "Checkpoint") -> tuple[object, ...]:
    """A file stands beside what wrote it, though its new version is held at a later checkpoint."""
    number = checkpoint.number
    about = one_line(checkpoint.label, 60)
    if program := next((origin.command for origin in timeline.origins_of(number) if origin.command), ""):
        about = f"{about}  [{program.split()[0].rpartition('/')[2]}]" if about else one_line(program, 80)
    wrote = _naming(timeline.wrote(number))
    if unclaimed := timeline.unclaimed_at(number):
        who = "not the agent" if set(unclaimed.values()) == {"other"} else "in no call"
        wrote = f"{wrote} ({who}: {_naming(list(unclaimed))})".strip()
    return number, local_time(checkpoint.at), checkpoint.phase, checkpoint.moment, wrote, about


@click.command()
@click.argument("run_id", metavar="[RUN]", default="last")
@click.option("--path", default="", metavar="PATTERN", help="Only the calls and versions of a matching path.")
@common.json_option
def log(run_id: str, path: str, as_json: bool) -> None:
    """List a run's prompts, tool calls and other checkpoints, with what each wrote. Newest first."""
    timeline = timeline_of(run_id)
    timeline.require()
    found = (timeline.touching(path) if path else timeline.checkpoints)[::-1]
    if as_json:
        console.say_json(*map(timeline.json, found))
    elif found:
        rows = [_row(timeline, checkpoint) for checkpoint in found]
        console.say_table([("ID", "AT", "PHASE", "KIND", "WROTE", "LABEL"), *rows])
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
