"""Options and steps that several commands share."""

import json
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from sssf.core.base.errors import EXPECTED, BusyError, UsageError
from sssf.core.base.protocol.requests import AgentChoice, Exec, Interactive, RunRequest, Workflow
from sssf.core.base.text import visible
from sssf.tui import console
from sssf.tui.signals import SIGNALS as SIGNALS

if TYPE_CHECKING:
    from sssf.core.api.host.handle import RunHandle
    from sssf.core.base.protocol.events import Noticed
    from sssf.core.config.loading import Config

Function = TypeVar("Function", bound=Callable[..., Any])
FILE = click.Path(dir_okay=False, path_type=Path)


def _completer(names: Callable[["Config"], Any]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        try:
            return [name for name in names(load_config(None, quiet=True)) if name.startswith(typed)]
        except EXPECTED:
            return []

    return complete


complete_agent = _completer(lambda config: config.agent_names)
complete_workflow = _completer(lambda config: config.workflows)
complete_grant = _completer(lambda config: config.settings.grants)
config_option = click.option("--config", "config_file", type=FILE, help="The config to use.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on stdout.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
agent_option = click.option(
    "--agent", default="", metavar="NAME", shell_complete=complete_agent, help="An agent of the config."
)
writes_option = click.option(
    "--writes", multiple=True, metavar="PATTERN", help="What may be written. Repeat it for more."
)

title_option = click.option(
    "--title", default="", metavar="TEXT", help="Name the run. The default is its first prompt."
)
detach_option = click.option("--detach", is_flag=True, help="Print the run's id and return, while the run goes on.")
witness_option = click.option(
    "--witness/--no-witness", default=None, help="Have the kernel say what the agent writes, or not. On where it works."
)
fence_option = click.option(
    "--fence/--no-fence", default=None, help="Have the kernel refuse writes outside the work tree, or not."
)


def run_options(command: Function) -> Function:
    headless = click.option("--headless", is_flag=True, help="No screen: the policy decides. Implied with no terminal.")
    return config_option(json_option(headless(command)))


def root() -> Path:
    from sssf.core.store.state.places import find_root

    return find_root()


def load_config(file: Path | None, quiet: bool = False) -> "Config":
    from sssf.core.config.loading import Config

    config = Config.load(root(), file)
    for warning in () if quiet else config.brief_warnings:
        console.say(f"sssf: warning: {warning}", err=True, colour="yellow")
    return config


def repository_path(top: Path, typed: str) -> str:
    """A path as typed in the current folder, relative to the root."""
    place = Path(os.path.normpath(Path.cwd() / typed))
    place = place if place.is_relative_to(top) else place.parent.resolve() / place.name
    if not place.is_relative_to(top):
        raise UsageError(f"{typed} is outside the repository")
    return str(place.relative_to(top))


def full_run_id(typed: str) -> str:
    """A run may be named by the start of its id, or as `last`."""
    from sssf.core.api.history import run_id

    return run_id(root(), typed)


def has_terminal() -> bool:
    if not (sys.stdout and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        return False
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return os.isatty(0)
    return True


def confirm(question: str, yes: bool) -> bool:
    if yes:
        return True
    if not os.isatty(0):
        raise UsageError("nothing was changed. Pass --yes to go ahead.")
    return click.confirm(question, err=True)


def config_path(file: Path | None) -> str | None:
    return str(file.absolute()) if file else None


def exec_request(
    command: tuple[str, ...],
    *,
    agent: str,
    writes: tuple[str, ...],
    may_commit: bool | None,
    timeout: float | None,
    outbox: bool,
    on_breach: str | None,
    title: str,
    config_file: Path | None,
    **place: Any,
) -> Exec:
    """From the flags of `exec`. Those in `place` have the request's own names."""
    choice = AgentChoice(
        name=agent,
        writes=writes,
        may_commit=may_commit,
        timeout_seconds=timeout,
        outbox=outbox or None,
        on_breach=on_breach,
    )
    return Exec(command=command, agent=choice, title=title.strip(), config_file=config_path(config_file), **place)


def launch(request: RunRequest, headless: bool, as_json: bool, detach: bool = False) -> NoReturn:
    """Start a run, and exit with its status."""
    sys.exit(_detach(request, headless, as_json) if detach else perform(request, headless, as_json))


def _tell(notice: "Noticed") -> None:
    if notice.level == "info":
        console.say(visible(f"sssf: {notice.text}"), err=True)
    else:
        console.say(visible(f"sssf: warning: {notice.text}"), err=True, colour="yellow")


def _detach(request: RunRequest, headless: bool, as_json: bool) -> int:
    from sssf.core.api.detached import start_detached

    # With `$(sssf run --detach ...)` stdout is a pipe, and there is still a person at the terminal.
    attended = not headless and (os.isatty(1) or os.isatty(2))
    run_id = start_detached(request, attended, _tell)
    if as_json:
        console.say_json({"run_id": run_id})
    else:
        console.say(run_id)
    return 0


def perform(request: RunRequest, headless: bool, as_json: bool, hint: str = "", tied: bool = False) -> int:
    """A `tied` run cannot be detached from: it ends with the app."""
    if headless or as_json or not has_terminal():
        return perform_here(request, as_json)
    from sssf.core.api.host.spawning import spawn_host

    # The run's process loads its code while this one loads the app.
    host = spawn_host(request.folder, pass_stdin=True)
    from sssf.core.api.host.handle import RunHandle

    handle = RunHandle.prepare(host, request, attended=True, tied=tied)
    try:
        return _open(handle, request, hint)
    except BusyError:
        if request.worktree or not _wants_a_worktree(request):
            raise
        return perform(replace(request, worktree=True), headless, as_json)


def _open(handle: "RunHandle", request: RunRequest, hint: str) -> int:
    """A program on our terminal waits for the app to show it, so its snapshot need not."""
    if isinstance(request, Interactive):
        handle.begin()
    try:
        from sssf.tui.launching import open_run

        return open_run(handle, hint)
    finally:
        if isinstance(request, Interactive) and not handle.is_shown:
            handle.stop()


def _wants_a_worktree(request: RunRequest) -> bool:
    """For a run that cannot share the work tree with those that are there."""
    from sssf.core.api import live

    if not (isinstance(request, Exec | Workflow) and os.isatty(0) and (present := live.runs_at(root()))):
        return False
    problem = f"Run {present[-1].card.run_id} is using this work tree, and runs share one only under the witness."
    return click.confirm(f"{problem} Start in a worktree of its own?", default=True, err=True)


def perform_here(request: RunRequest, as_json: bool, is_quiet: bool = False) -> int:
    from sssf.core.api.foreground import Foreground
    from sssf.core.api.host.spawning import dismiss_ahead
    from sssf.tui.headless import Headless
    from sssf.tui.spool import Spool

    dismiss_ahead()
    run = Foreground()
    for number in SIGNALS:
        # Under nohup, a hang-up is meant to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, frame: run.controls.stop(number))
    signal.signal(signal.SIGTSTP, lambda number, frame: run.suspend())
    spool = Spool(run.controls.hold_output)
    try:
        report = run.perform(request, Headless(as_json, spool.put, is_quiet))
        if as_json:
            spool.put(console.STDOUT, json.dumps(report.json()).encode() + b"\n")
    finally:
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        spool.drain(give_up=lambda: bool(run.controls.signal))
    return report.exit_status
