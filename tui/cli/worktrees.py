"""Commands for tasks that work in worktrees of their own."""

import os
import shlex
import subprocess
import sys

import click

from sssf.core.base.errors import RefusedError
from sssf.core.base.text import count, storable, visible
from sssf.tui import console
from sssf.tui.cli import common

run_argument = click.argument("run_id", metavar="RUN")


def worktree_options(command: common.Function) -> common.Function:
    new = click.option("--worktree", is_flag=True, help="Work in a new worktree, on the branch sssf/RUN.")
    carry = click.option("--with-changes", is_flag=True, help="As --worktree, with your uncommitted work in it too.")
    return new(carry(command))


def _tell(text: str) -> None:
    console.say(text, err=True)


def _show(title: str, lines: list[str]) -> None:
    _tell(title)
    for line in lines:
        _tell(f"  {visible(line)}")


@click.command()
@run_argument
@click.option("--message", "-m", default="", metavar="TEXT", help="The commit's message. The default is the title.")
@click.option("--push", is_flag=True, help="Push it as a branch named for its title, and leave yours alone.")
@common.yes_option
@common.json_option
def land(run_id: str, message: str, push: bool, yes: bool, as_json: bool) -> None:
    """Bring a task's work onto your branch, or push it.

    It is committed, rebased and checked first, and its worktree is cleared away afterwards.
    """
    from sssf.core.api import worktrees

    root = common.root()
    task = worktrees.find(root, run_id)
    try:
        plan = worktrees.land_plan(task, message.strip(), push)
        _show(f"Push {task.id}:" if push else f"Land {task.id} on {plan.onto}:", plan.lines)
        if not common.confirm("Go ahead?", yes):
            sys.exit(1)
        landed = worktrees.land(task, _tell, message.strip(), plan.destination)
    except RefusedError as refusal:
        cause = getattr(refusal, "cause", None)
        if as_json:
            files = [storable(path) for path in getattr(refusal, "files", ())]
            about = {"status": "fail", "cause": cause, "files": files, "error": storable(str(refusal))}
            console.say_json(worktrees.task_json(task) | about)
        if cause and cause.agent_can_mend:
            advice = f"`sssf hand-back {task.id}` gives it to the agent. Or mend it in {task.worktree}, and land again."
            raise RefusedError(f"{refusal}\n{advice}") from refusal
        raise
    if landed.warning:
        console.say(f"sssf: warning: {landed.warning}", err=True, colour="yellow")
    if as_json:
        about = {"status": "success", "commit": landed.commit or None, "files": list(map(storable, landed.paths))}
        pushed = {"pushed": str(landed.destination)} if landed.destination else {}
        console.say_json(worktrees.task_json(task) | about | pushed)
    elif landed.destination:
        console.say(
            f"Pushed {count(len(landed.paths), 'file')} to {landed.destination}. `sssf reopen {task.id}` goes on."
        )
    elif landed.commit:
        there = "" if landed.where == str(root) else f" in {landed.where}"
        changed = count(len(landed.paths), "file")
        console.say(f"Landed {changed} on {plan.onto} as {landed.commit[:10]}. `sssf undo`{there} takes it back.")
    else:
        console.say(f"{plan.onto} has all of its work already. Its worktree was cleared away.")
    if task.saved.exists():
        _tell(f"Its ignored files were saved in {task.saved}")
    if command := worktrees.pull_request_command(landed):
        _offer_pull_request(command, task.checkout, can_ask=os.isatty(0) and not (yes or as_json))


def _offer_pull_request(command: list[str], checkout: str, can_ask: bool) -> None:
    has_agreed = can_ask and click.confirm("Open a pull request?", default=True, err=True)
    if not has_agreed or subprocess.call(command, cwd=checkout):
        _tell(visible(f"This opens a pull request: {shlex.join(command)}"))


@click.command("hand-back")
@run_argument
@common.detach_option
@click.option("--headless", is_flag=True, help="No screen: the policy decides. Implied with no terminal.")
@common.json_option
def hand_back(run_id: str, detach: bool, headless: bool, as_json: bool) -> None:
    """Have the agent mend the conflict or the red check that kept a task from landing."""
    from sssf.core.api import worktrees

    on_a_terminal = common.has_terminal() and not (headless or as_json or detach)
    request = worktrees.hand_back(worktrees.find(common.root(), run_id), on_a_terminal)
    common.launch(request, headless, as_json, detach)


@click.command()
@run_argument
@common.yes_option
@common.json_option
def drop(run_id: str, yes: bool, as_json: bool) -> None:
    """Save all that a task's worktree holds, then remove it. An unmerged branch is kept."""
    from sssf.core.api import worktrees

    task = worktrees.find(common.root(), run_id)
    _show(f"Drop {task.id}:", worktrees.drop_plan(task).lines)
    if not common.confirm("Go ahead?", yes):
        sys.exit(1)
    is_kept = worktrees.drop(task)
    saved = str(task.saved) if task.saved.exists() else None
    if as_json:
        console.say_json(worktrees.task_json(task) | {"status": "success", "branch_kept": is_kept, "saved": saved})
        return
    console.say(f"Dropped {task.id}. `sssf reopen {task.id}` brings it back.")
    if is_kept:
        console.say(f"Its work is on the branch {task.branch}.")
    if saved:
        console.say(f"Its ignored files are in {saved}")


@click.command()
@run_argument
def reopen(run_id: str) -> None:
    """Make a dropped task's worktree again, with all that was saved of it."""
    from sssf.core.api import worktrees

    task = worktrees.find(common.root(), run_id)
    worktrees.reopen(task, _tell)
    console.say(task.worktree)


COMMANDS = (land, hand_back, drop, reopen)
