"""Commands that put things back, or clear them away."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from sssf.core.errors import RefusedError
from sssf.core.text import count, size, visible
from sssf.tui import console
from sssf.tui.cli import common
from sssf.tui.cli.checkpoints import timeline_of
from sssf.tui.wording import local_time

if TYPE_CHECKING:
    from sssf.core.guard.change import Change
    from sssf.core.recovery.undoing import Confirm, Plan


def _hold_signals() -> None:
    """Once the tree is being changed, finishing is safer than stopping."""
    for number in common.SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _shown_first(yes: bool, as_json: bool) -> "Confirm":
    def confirm(plan: "Plan") -> None:
        console.say(f"{plan.title}:", err=as_json)
        console.say_table(plan.rows(), "  ", err=as_json)
        if not common.confirm("Go ahead?", yes):
            raise RefusedError("nothing was changed")
        _hold_signals()

    return confirm


def _report(plan: "Plan", as_json: bool) -> NoReturn:
    from sssf.core.protocol.report import path_fields

    if as_json:
        outcomes = (
            (step, "not_restored" if step.key in plan.failures else "removed" if step.after is None else "restored")
            for step in plan.listed
        )
        rows = [
            {**path_fields(s.path), "outcome": o, "changed_since": s.path in plan.changed_since} for s, o in outcomes
        ]
        console.say_json({"version": 1, "action": plan.action.id, "changes": rows})
    for key, reason in plan.failures.items():
        console.say(visible(f"sssf: {key.partition(':')[2]} was not restored: {reason}"), err=True, colour="red")
    for note in plan.notes:
        console.say(visible(f"sssf: {note}"), err=True, colour="yellow")
    if len(plan.listed) > len(plan.failures):
        done = count(len(plan.listed) - len(plan.failures), "change")
        console.say(f"Made {done}. `sssf undo` takes this back.", err=as_json)
    elif not plan.listed and not plan.notes:
        console.say("Everything is already as it would be put.", err=as_json)
    sys.exit(1 if plan.failures else 0)


@click.command()
@click.argument("action", default="")
@click.option("--list", "listing", is_flag=True, help="List what can be undone, newest first.")
@common.yes_option
@common.json_option
def undo(action: str, listing: bool, yes: bool, as_json: bool) -> None:
    """Take back the last revert, restore, flush or undo, or the ACTION named."""
    from sssf.core.engine.decisions import naming
    from sssf.core.guard.journal import actions
    from sssf.core.recovery import undoing

    with common.workspace() as workspace:
        if not listing:
            _report(undoing.undo(workspace, _shown_first(yes, as_json), action), as_json)
        found = actions(workspace.ledger)[::-1]
    if as_json:
        console.say_json(*({"id": a.id, "at": a.at, "verb": a.verb, "run_id": a.run, "paths": a.paths} for a in found))
    else:
        console.say_table((a.id, local_time(a.at), a.verb, a.run, naming(a.paths)) for a in found)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--to", "checkpoint", default="", metavar="CHECKPOINT", help="As they were at this one. See `sssf log`.")
@common.yes_option
@common.json_option
def restore(run_id: str, paths: tuple[str, ...], checkpoint: str, yes: bool, as_json: bool) -> None:
    """Put paths back as they were before a run: those named, or all that it changed."""
    from sssf.core.recovery import undoing

    with common.workspace() as workspace:
        inside = [common.repository_path(workspace.root, path) for path in paths]
        if checkpoint:
            timeline = timeline_of(run_id)
            _report(timeline.go_to(timeline.number(checkpoint), inside, _shown_first(yes, as_json)), as_json)
        _report(undoing.restore(workspace, common.full_run_id(run_id), inside, _shown_first(yes, as_json)), as_json)


@click.command()
@click.option("--keep", is_flag=True, help="Close the run, and keep the tree as it is.")
@common.yes_option
@common.run_options
def recover(keep: bool, yes: bool, config_file: Path | None, as_json: bool, headless: bool) -> None:
    """Finish an interrupted run: end its processes, judge the tree, and roll back its breaches."""
    from sssf.core.protocol.report import RunReport, Status
    from sssf.core.recovery import crash
    from sssf.tui.headless import Headless

    def confirm(half_done: list[str], breaches: list["Change"]) -> bool:
        rows = [("finish", path, "it was being put back") for path in half_done]
        rows += [("roll back", c.path, f"{c.kind}; {c.verdict.reason}") for c in breaches if c.path not in half_done]
        console.say("Recovery will do this. Your own edits since the run look the same, and are saved too.", err=True)
        console.say_table(rows, "  ", err=True)
        agreed = common.confirm("Roll back?", yes)
        if not agreed and not click.confirm("Keep the tree as it is, and close the run?", err=True):
            raise RefusedError("nothing was changed, and the run is still open")
        _hold_signals()
        return agreed

    with common.workspace() as workspace:
        report = crash.recover(workspace, confirm, keep)
    if as_json:
        console.say_json((report or RunReport("", Status.SUCCESS)).json())
    if not report:
        console.say("Nothing was interrupted here.", err=True)
        return
    for phase in report.phases:
        Headless().phase_ended(phase)
        for warning in phase.warnings:
            console.say(visible(f"sssf: warning: {warning}"), err=True, colour="yellow")
    console.say(f"sssf: recovered{f' run {report.run_id}' * bool(report.run_id)}", err=True)
    sys.exit(3 if any(c.breach and c.outcome == "not_restored" for p in report.phases for c in p.changes) else 0)


@click.command()
@click.option("--discarded", is_flag=True, help="Let runs go that hold the only copy of work an agent discarded.")
@common.config_option
@common.json_option
def gc(discarded: bool, config_file: Path | None, as_json: bool) -> None:
    """Drop snapshots that are past the retention limits. The history stays."""
    from sssf.core.state import retention

    limits = common.load_config(config_file).settings.retention
    with common.workspace() as workspace, workspace.exclusive("a clean-up", recovering=True):
        result = retention.collect(workspace, limits, discarded)
    if as_json:
        console.say_json({"version": 1, **vars(result)})
        return
    console.say(f"Dropped the snapshots of {count(len(result.dropped), 'run')}, and freed {size(result.freed)}.")
    console.say(f"{size(result.size)} remain in {workspace.state}")
    for run in result.pinned:
        console.say(f"Run {run} holds the only copy of work that an agent discarded. See `sssf show {run}`.")


COMMANDS = (undo, restore, recover, gc)
