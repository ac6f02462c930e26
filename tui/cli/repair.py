"""Commands that put things back, or clear them away."""

import signal
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from sssf.core.base.errors import RefusedError, UsageError
from sssf.core.base.text import count, size, visible
from sssf.tui import console
from sssf.tui.cli import common
from sssf.tui.cli.checkpoints import timeline_of
from sssf.tui.wording import local_time

if TYPE_CHECKING:
    from sssf.core.api.repair import CleanUp, Confirm, Kept, Orphan, Plan
    from sssf.core.base.model.change import Change

_MOST_ROWS = 100
_MOST_NAMED = 10


def _hold_signals() -> None:
    """Once the tree is being changed, finishing is safer than stopping."""
    for number in common.SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _say_rows(rows: Sequence[tuple[str, str, str]], err: bool) -> None:
    """Print a plan's rows. If some must be left out, those with a remark come first."""
    shown = rows if len(rows) <= _MOST_ROWS else sorted(rows, key=lambda row: not row[2])[:_MOST_ROWS]
    console.say_table(shown, "  ", err=err)
    if left_out := len(rows) - len(shown):
        console.say(f"  and {left_out:,} more", err=err)


def _complain(lines: list[str], colour: str) -> None:
    for line in lines[:_MOST_NAMED]:
        console.say(visible(f"sssf: {line}"), err=True, colour=colour)
    if len(lines) > _MOST_NAMED:
        console.say(f"sssf: and {len(lines) - _MOST_NAMED:,} more like that", err=True, colour=colour)


def shown_first(yes: bool, as_json: bool) -> "Confirm":
    def confirm(plan: "Plan") -> None:
        console.say(visible(f"{plan.title}:"), err=as_json)
        _say_rows(plan.rows(), err=as_json)
        if not common.confirm("Go ahead?", yes):
            raise RefusedError("nothing was changed")
        _hold_signals()

    return confirm


def _plan_json(plan: "Plan") -> dict[str, Any]:
    from sssf.core.api.story import path_fields

    changes = []
    for step in plan.listed:
        outcome = "removed" if step.after is None else "restored"
        if step.key in plan.failures:
            outcome = "not_restored"
        changes.append({**path_fields(step.path), "outcome": outcome, "changed_since": step.path in plan.changed_since})
    return {"version": 1, "action": plan.action.id, "changes": changes, "not_held": plan.unheld}


def _report(plan: "Plan", as_json: bool) -> NoReturn:
    if as_json:
        console.say_json(_plan_json(plan))
    _complain([f"{key.partition(':')[2]} was not restored: {why}" for key, why in plan.failures.items()], "red")
    unheld = [f"{path} was not held, so it is left as it is" for path in plan.unheld]
    _complain(unheld, "red" if plan.is_incomplete else "yellow")
    _complain(plan.notes, "yellow")
    if done := len(plan.listed) - len(plan.failures):
        console.say(f"Made {count(done, 'change')}. `sssf undo` takes this back.", err=as_json)
    elif plan.failures or plan.unheld or plan.notes:
        console.say("Nothing was changed.", err=as_json)
    else:
        console.say("Nothing was changed: all that this would put back is already there.", err=as_json)
    sys.exit(1 if plan.failures or plan.is_incomplete else 0)


def _naming(paths: list[str]) -> str:
    return paths[0] if len(paths) == 1 else count(len(paths), "path")


@click.command()
@click.argument("action", default="")
@click.option("--list", "listing", is_flag=True, help="List what can be undone, newest first.")
@common.yes_option
@common.json_option
def undo(action: str, listing: bool, yes: bool, as_json: bool) -> None:
    """Take back the last revert, restore, flush or undo, or the ACTION named."""
    from sssf.core.api import repair

    if not listing:
        _report(repair.undo(common.root(), shown_first(yes, as_json), action), as_json)
    found = repair.undoable(common.root())
    if as_json:
        console.say_json(*({"id": a.id, "at": a.at, "verb": a.verb, "run_id": a.run, "paths": a.paths} for a in found))
    else:
        console.say_table((a.id, local_time(a.at), a.verb, a.run, _naming(a.paths)) for a in found)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--lost", is_flag=True, help="Only what is marked LOST, so that the run's work stays.")
@click.option("--to", "checkpoint", default="", metavar="CHECKPOINT", help="As they were at this one. See `sssf log`.")
@click.option("--all", "everyones", is_flag=True, help="With --to, also take back the edits that are not the agent's.")
@click.option("--call", default="", metavar="CHECKPOINT", help="Only what this tool call wrote. Later work stays.")
@common.yes_option
@common.json_option
def restore(
    run_id: str,
    paths: tuple[str, ...],
    lost: bool,
    checkpoint: str,
    everyones: bool,
    call: str,
    yes: bool,
    as_json: bool,
) -> None:
    """Put paths back as they were before a run: those named, or all that it changed or lost."""
    from sssf.core.api import repair

    if lost and checkpoint:
        raise UsageError("give --lost or --to, not both")
    if everyones and not checkpoint:
        raise UsageError("--all needs --to. For the tree as it was before the run, give --to 1.")
    if call and (lost or checkpoint or paths):
        raise UsageError("--call takes back the whole of one call. Leave out --lost, --to and paths.")
    root = common.root()
    named = repair.paths_to_restore(root, run_id, paths)
    confirm = shown_first(yes, as_json)
    if call:
        timeline = timeline_of(run_id)
        _report(timeline.without_call(timeline.number(call), confirm), as_json)
    if checkpoint:
        timeline = timeline_of(run_id)
        _report(timeline.go_to(timeline.number(checkpoint), named, confirm, keep_others=not everyones), as_json)
    _report(repair.restore(root, run_id, named, confirm, only_lost=lost), as_json)


@click.command()
@click.argument("run_id", metavar="[RUN]", default="")
@click.option("--keep", is_flag=True, help="Close the run, and keep the tree as it is.")
@common.yes_option
@common.run_options
def recover(run_id: str, keep: bool, yes: bool, config_file: Path | None, as_json: bool, headless: bool) -> None:
    """Finish an interrupted run: end its processes, judge the tree, and roll back its breaches.

    It acts on this work tree, or on the one where RUN worked.
    """
    from sssf.core.api import repair
    from sssf.core.base.protocol.report import RunReport, Status
    from sssf.tui.headless import Headless

    def confirm(half_done: list[str], breaches: list["Change"]) -> bool:
        begun = set(half_done)
        rows = [("finish", path, "it was being put back") for path in half_done]
        rows += [("roll back", c.path, f"{c.kind}; {c.verdict.reason}") for c in breaches if c.path not in begun]
        console.say("Recovery will do this. Your own edits since the run look the same, and are saved too.", err=True)
        _say_rows(rows, err=True)
        agreed = common.confirm("Roll back?", yes)
        if not agreed and not click.confirm("Keep the tree as it is, and close the run?", err=True):
            raise RefusedError("nothing was changed, and the run is still open")
        _hold_signals()
        return agreed

    root = common.root()
    reports = repair.recover(root, confirm, keep, run_id)
    if as_json:
        console.say_json(*(report.json() for report in reports or [RunReport("", Status.SUCCESS)]))
    if not reports:
        console.say(f"Nothing was interrupted {'there' if run_id else 'here'}.", err=True)
        for task in repair.interrupted_tasks(root):
            console.say(visible(f"Task {task} was, in its worktree: run `sssf recover {task}`."), err=True)
    for report in reports:
        for phase in report.phases:
            Headless().phase_ended(phase)
            for warning in phase.warnings:
                console.say(visible(f"sssf: warning: {warning}"), err=True, colour="yellow")
        console.say(f"sssf: recovered run {report.run_id}" if report.run_id else "sssf: recovered", err=True)
    changes = (change for report in reports for phase in report.phases for change in phase.changes)
    sys.exit(3 if any(change.breach and change.outcome == "not_restored" for change in changes) else 0)


@click.command()
@click.option("--lost", is_flag=True, help="Let runs go that hold the only copy of lost work.")
@click.option("--gone", is_flag=True, help="Remove the state of every work tree that is gone, in any repository.")
@click.option("--damaged", is_flag=True, help="Drop records that cannot be read.")
@common.config_option
@common.json_option
def gc(lost: bool, gone: bool, damaged: bool, config_file: Path | None, as_json: bool) -> None:
    """Drop snapshots that are past the retention limits, and say what is kept. The history stays."""
    from sssf.core.api import repair

    config = common.load_config(config_file)
    result = repair.clean_up(config.root, config.settings.retention, lost, gone, damaged)
    if not as_json:
        console.say("\n".join(map(visible, _clean_up_lines(result))))
        return
    pinned = [kept.run for kept in result.collection.kept if kept.why is repair.Why.LOST_WORK]
    orphans = [asdict(orphan) | {"folder": str(orphan.folder)} for orphan in result.orphans]
    about = {"pinned": pinned, "gone": orphans, "damaged": result.damaged}
    places = {"state": str(result.state), "trace": str(result.trace)}
    console.say_json({"version": 1, **asdict(result.collection), **about, **places})


def _clean_up_lines(result: "CleanUp") -> Iterator[str]:
    collection = result.collection
    for record in result.damaged:
        yield f"Dropped the damaged record of {record}."
    dropped = f"the snapshots of {count(len(collection.dropped), 'run')}"
    if collection.dropped_actions:
        dropped += f" and the undo of {count(len(collection.dropped_actions), 'action')}"
    yield f"Dropped {dropped}, and freed {size(collection.freed)}."
    yield f"{size(collection.size)} remain in {result.state}"
    if collection.current:
        yield f"  {size(collection.current):>9}  the last snapshot: uncommitted files, ignored data and git's state"
    yield from _kept_lines(collection.kept)
    if result.trace.parent != result.state:
        yield f"The history is in {result.trace}"
    plain = [orphan for orphan in result.orphans if _is_within_limits(orphan)]
    for orphan in result.orphans:
        if orphan not in plain:
            yield from _orphan_lines(orphan)
    if plain:
        total = size(sum(orphan.size for orphan in plain))
        yield f"{total} remain for {count(len(plain), 'removed worktree')}, within the limits. `--gone` frees that now."


def _is_within_limits(orphan: "Orphan") -> bool:
    return orphan.is_ours and bool(orphan.kept) and all(kept.why == "within_limits" for kept in orphan.kept)


def _kept_lines(kept: Sequence["Kept"]) -> Iterator[str]:
    from sssf.core.api.repair import Why

    reasons = {
        Why.UNFINISHED: "was interrupted. `sssf recover` finishes it",
        Why.LOST_WORK: "holds the only copy of something LOST, until `sssf restore {run} --lost` or `sssf gc --lost`",
        Why.UNDECIDED: "has an outbox record or a proposal that waits for a decision",
        Why.LATEST: "is the latest",
    }
    for each in kept:
        if each.why in reasons:
            subject = f"run {each.run}" if each.run else "the work tree"
            yield f"  {size(each.size):>9}  {subject} {reasons[each.why].format(run=each.run)}"
            if each.held:
                yield f"  {'':>9}  of that, {size(each.held)} is held files that its agent removed or overwrote"
    named = {each.run for each in kept if each.why in reasons}
    if others := [each for each in kept if each.why not in reasons]:
        runs = len({each.run for each in others} - named - {""})
        what = (
            f"{count(runs, 'other run' if named else 'run')} and what can be undone" if runs else "what can be undone"
        )
        yield f"  {size(sum(each.size for each in others)):>9}  {what}, within the limits"


def _orphan_lines(orphan: "Orphan") -> Iterator[str]:
    name = orphan.root or f"The work tree of {orphan.folder.name}"
    if orphan.is_removed:
        yield f"{name} is gone. Removed its state, and freed {size(orphan.freed)}."
    elif orphan.kept:
        yield f"{name} is gone. {size(orphan.size)} of its state remain in {orphan.folder}"
        yield from _kept_lines(orphan.kept)
    else:
        advice = "If it has not just moved, `sssf gc --gone` removes that."
        yield f"{name} is gone, and has {size(orphan.size)} in {orphan.folder}. {advice}"


COMMANDS = (undo, restore, recover, gc)
