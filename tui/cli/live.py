"""Commands for runs that are under way."""

import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sssf.core.base.errors import UsageError
from sssf.core.base.text import count, visible
from sssf.tui import console
from sssf.tui.cli import common
from sssf.tui.wording import LETTERS, duration, one_line

if TYPE_CHECKING:
    from sssf.core.api.live import LiveRun

_MOST_PATHS = 200


def _root_if_any() -> Path | None:
    """A live run can be named from anywhere."""
    try:
        return common.root()
    except UsageError:
        return None


def _find(typed: str) -> "tuple[LiveRun | None, str]":
    """The run if it is live, and its whole id."""
    from sssf.core.api import live

    root = _root_if_any()
    run = None
    if typed != live.LAST:
        run = live.named(root, typed) or live.named(None, typed)
    elif root:
        # One that is still taking its snapshot is not in the history yet.
        run = next((each for each in reversed(live.runs_at(root)) if not each.card.phase), None)
    if run:
        return run, typed if typed == run.card.first_run_id else run.card.run_id
    run_id = common.full_run_id(typed)
    runs = (run for run in live.live_runs(root) if run_id in (run.card.run_id, run.card.first_run_id))
    return next(runs, None), run_id


def _marks(run: "LiveRun") -> str:
    marks = []
    if run.card.breaches:
        marks.append(count(run.card.breaches, "breach"))
    if run.card.losses:
        marks.append(f"{run.card.losses:,} LOST")
    return ", ".join(marks) or "-"


@click.command()
@click.option("--all", "everywhere", is_flag=True, help="List the live runs of every repository.")
@common.json_option
def ps(everywhere: bool, as_json: bool) -> None:
    """List the live runs in this repository's worktrees."""
    from sssf.core.api import live

    runs = live.live_runs(None if everywhere else common.root())
    if as_json:
        console.say_json(*(run.json() for run in runs))
        return
    if not runs:
        console.say("No run is live." if everywhere else "No run is live in this repository.", err=True)
        return
    rows = [("RUN", "STATE", "TIME", "BRANCH", "MARKS", "WHERE", "TASK")]
    for run in runs:
        card = run.card
        age = duration(time.time() - card.started)
        where = card.root if everywhere else os.path.basename(card.root)
        state = card.needs or card.state
        rows.append((card.run_id, state, age, run.branch or "-", _marks(run), where, one_line(card.title, 50)))
    console.say_table(rows)


def _only_live_run() -> "LiveRun":
    from sssf.core.api import live

    root = common.root()
    runs = live.runs_at(root) or live.live_runs(root)
    if not runs:
        raise UsageError("no run is live in this repository. `sssf ps --all` lists those elsewhere.")
    if len(runs) > 1:
        raise UsageError(f"name one of {', '.join(run.card.run_id for run in runs)}, or run `sssf` for the board")
    return runs[0]


@click.command()
@click.argument("run_id", metavar="[RUN]", default="")
def attach(run_id: str) -> None:
    """Open a live run: the one named, or the one in this work tree."""
    from sssf.core.api.host.handle import RunHandle

    run, run_id = _find(run_id) if run_id else (_only_live_run(), "")
    if not run:
        raise UsageError(f"run {run_id} has ended. See `sssf show {run_id}`.")
    if not common.has_terminal():
        raise UsageError(f"attaching needs a terminal. `sssf wait {run.card.run_id}` needs none.")
    handle = RunHandle.attach(run.card)
    # The run's past arrives while the app loads.
    from sssf.tui.launching import open_run

    sys.exit(open_run(handle))


def _fate(change: dict[str, Any]) -> str:
    is_lost = change["discarded_work"] and change["outcome"] in ("kept", "not_restored")
    words = "LOST" if is_lost else change["outcome"]
    return f"{words} BREACH" if change["breach"] else words


def _tell(report: dict[str, Any]) -> None:
    for phase in report["phases"]:
        console.say(visible(f"{phase['name']}: {phase['status']}"))
        changes = [each for each in phase["changes"] if each["rule"] != "ignored" or each["discarded_work"]]
        console.say_table(
            [(LETTERS[each["change"]], each["path"], _fate(each)) for each in changes[:_MOST_PATHS]], "  "
        )
        if len(changes) > _MOST_PATHS:
            console.say(f"  and {count(len(changes) - _MOST_PATHS, 'more path')}; see `sssf show`")
        if phase["error"]:
            console.say(phase["error"], colour="red")
        for warning in phase["warnings"]:
            console.say(visible(f"warning: {warning}"), colour="yellow")
    if report["error"]:
        console.say(report["error"], colour="red")
    console.say(f"run {report['run_id']}: {report['status']}")


@click.command()
@click.argument("run_ids", metavar="RUN...", nargs=-1, required=True)
@common.json_option
def wait(run_ids: tuple[str, ...], as_json: bool) -> None:
    """Wait until each run has ended and give its report, then exit with the worst status."""
    runs = {run_id: run for run, run_id in map(_find, run_ids)}
    for run_id, run in runs.items():
        if run and run.card.needs:
            console.say(f"sssf: run {run_id} waits for a person. `sssf attach {run_id}` opens it.", err=True)
    statuses = [_wait_for(run, run_id, as_json) for run_id, run in runs.items()]
    # A breach outranks the need for a person, though its number is lower. A signal outranks both.
    sys.exit(max(statuses, key=lambda status: (status > 128, status == 3, status)))


def _wait_for(run: "LiveRun | None", run_id: str, as_json: bool) -> int:
    from sssf.core.api import live

    root = _root_if_any()
    if run:
        is_in_this_repository = root and run.card.root in live.worktrees_of(root)
        root = root if is_in_this_repository else Path(run.card.root)
        run.card.wait_for_end()
    ending = live.ending_of(root or common.root(), run_id)
    if as_json:
        console.say_json(ending.report)
    else:
        _tell(ending.report)
    return ending.exit_status


@click.command()
@click.argument("run_id", metavar="RUN")
@common.json_option
def stop(run_id: str, as_json: bool) -> None:
    """End a run as quitting does: its breaches are rolled back, and its permitted work is kept."""
    from sssf.core.api import live

    run, run_id = _find(run_id)
    if run:
        live.stop(run)
    if as_json:
        console.say_json({"version": live.VERSION, "run_id": run_id, "stopped": bool(run)})
    elif run:
        console.say(f"Run {run_id} has ended. `sssf wait {run_id}` gives its report.")
    else:
        console.say(f"Run {run_id} had already ended.")


COMMANDS = (ps, attach, wait, stop)
