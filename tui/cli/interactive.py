"""`sssf claude`, `sssf codex` and `sssf pi`, which are `sssf exec --tty` with that CLI's hooks."""

import sys
from typing import NoReturn

import click

from sssf.core.base.errors import UsageError
from sssf.core.base.protocol.requests import CLIS, Exec, Interactive
from sssf.tui import console
from sssf.tui.cli import common

_TITLES = {"claude": "Claude Code", "codex": "Codex", "pi": "pi"}
_HELP = """Talk to {title} as you always do, with the live diff beside it.

\b
    sssf {cli} --writes src/ -- ITS ARGUMENTS

Ctrl+\\ moves the keyboard between {title} and the review.
"""


def launch(plain: Exec, cli: str, headless: bool, as_json: bool, detach: bool) -> NoReturn:
    request = Interactive(**vars(plain), cli=cli, awaits_viewer=not detach)
    if detach:
        common.launch(request, headless, as_json, detach)
    if headless or not common.has_terminal():
        raise UsageError(
            f"{request.command[0]} is to run on a terminal, and there is none. --detach starts it for `sssf attach`, "
            "`sssf exec` supervises a command that needs none, and `sssf watch` guards one that runs elsewhere."
        )
    if not as_json:
        common.launch(request, headless=False, as_json=False)
    sys.exit(_perform_and_print(request))


def _perform_and_print(request: Interactive) -> int:
    from sssf.core.api.host.handle import RunHandle
    from sssf.tui.launching import open_run

    handle = RunHandle.start(request, attended=True)
    status = open_run(handle)
    report = handle.state.report
    console.say_json(report.json() if report else {"run_id": handle.state.run_id})
    return status


def commands_like(exec_command: click.Command) -> list[click.Command]:
    return [_command_for(cli, exec_command) for cli in CLIS]


def _command_for(cli: str, exec_command: click.Command) -> click.Command:
    @click.pass_context
    def talk(context: click.Context, /, its_arguments: tuple[str, ...], **flags: object) -> None:
        context.invoke(exec_command, command=(cli, *its_arguments), tty=True, cli=cli, **flags)

    options = [param for param in exec_command.params if param.name not in ("tty", "command")]
    return type(exec_command)(
        cli,
        callback=talk,
        params=[*options, click.Argument(["its_arguments"], nargs=-1, type=click.UNPROCESSED)],
        help=_HELP.format(cli=cli, title=_TITLES[cli]),
        # So that `--continue` and the like need no `--` before them.
        context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True},
    )


def play_demo(scene: str, headless: bool, as_json: bool) -> int:
    from sssf.tui import demo

    attended = not (headless or as_json) and common.has_terminal()
    if scene == "interactive":
        if not attended:
            raise UsageError("this scene needs a terminal. `sssf demo` runs without one.")
        with demo.interactive_demo() as chat:
            return common.perform(chat, headless, as_json, demo.INTERACTIVE_HINT, tied=True)
    with demo.scratch_demo(attended) as workflow:
        status = common.perform(workflow, headless, as_json, demo.HINT, tied=True)
    if attended:
        console.say(demo.NEXT, err=True)
    return status
