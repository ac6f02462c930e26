"""`sssf claude`, `sssf codex` and `sssf pi`. Each can be that CLI's alias, so all that is not ours is passed on."""

import os
import shutil
import signal
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn

import click

from sssf.core.base.errors import EXPECTED, RunLostError, UsageError, explain
from sssf.core.base.protocol.requests import CLIS, AgentChoice, Exec
from sssf.core.base.text import visible
from sssf.tui import console
from sssf.tui.cli import common, interactive

_TITLES = {"claude": "Claude Code", "codex": "Codex", "pi": "pi"}
_HELP = """Talk to {title}, beside the live diff.

\b
    alias {cli}='sssf {cli}'
    sssf {cli} --writes src/ ITS ARGUMENTS

The first argument that is not listed here, and all after it, go to {title}. So does all after `--`, as in
`sssf {cli} -- --help`. Ctrl+\\ moves the keyboard between {title} and the review.
"""
_NOT_FOUND = 127


def _is_our_agent(name: str, config_file: str | None) -> bool:
    try:
        return name in common.load_config(Path(config_file) if config_file else None, quiet=True).agent_names
    except EXPECTED:
        return False


def _looks_like_a_pattern(word: str) -> bool:
    return os.path.lexists(word) or (len(word.split()) == 1 and any(sign in word for sign in "/*"))


class _AgentCommand(click.Command):
    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        options = {
            name: option
            for option in self.get_params(context)
            if isinstance(option, click.Option)
            for name in (*option.opts, *option.secondary_opts)
        }
        rest = list(args)
        ours: list[str] = []
        while rest and (option := options.get(name := rest[0].partition("=")[0])):
            words = rest[: 1 if option.is_flag or "=" in rest[0] else 2]
            if self._is_its_own(name, words[-1].removeprefix(f"{name}="), args, context):
                break
            ours += words
            del rest[: len(words)]
            while name == "--writes" and rest and self._is_another_pattern(rest, options):
                ours += (name, rest.pop(0))
        return super().parse_args(context, [*ours, *(rest if rest[:1] in ([], ["--"]) else ["--", *rest])])

    def _is_its_own(self, name: str, value: str, args: list[str], context: click.Context) -> bool:
        if name == "--config":
            return "=" in value and not os.path.isfile(value)
        if name != "--agent" or self.name != "claude" or context.resilient_parsing:
            return False
        files = [word for flag, word in pairwise(args) if flag == "--config" and os.path.isfile(word)]
        return not _is_our_agent(value, files[0] if files else (context.default_map or {}).get("config_file"))

    def _is_another_pattern(self, rest: list[str], options: dict[str, click.Option]) -> bool:
        """All the words before `--` or a flag of ours are. Otherwise one may be a prompt or a subcommand."""
        if rest[0].startswith("-"):
            return False
        next_flag = next((word for word in rest if word.startswith("-")), "")
        return next_flag == "--" or (next_flag in options and "--" in rest) or _looks_like_a_pattern(rest[0])


def commands_like(exec_command: click.Command) -> list[click.Command]:
    options = [param for param in exec_command.params if param.name not in ("tty", "command")]
    return [
        _AgentCommand(
            cli,
            callback=_start,
            params=[*options, click.Argument(["its_arguments"], nargs=-1, type=click.UNPROCESSED)],
            help=_HELP.format(cli=cli, title=_TITLES[cli]),
        )
        for cli in CLIS
    ]


@click.pass_context
def _start(
    context: click.Context, /, its_arguments: tuple[str, ...], headless: bool, as_json: bool, detach: bool, **flags: Any
) -> NoReturn:
    from sssf.core.base.model.command_line import CommandLine, Use

    cli = str(context.command.name)
    if not shutil.which(cli):
        missing = UsageError(f"{cli}: command not found")
        missing.exit_status = _NOT_FOUND
        raise missing
    line = CommandLine((cli, *its_arguments))
    if line.use is Use.CHORE:
        _become((cli, *its_arguments))
    if line.folder:
        # That folder's repository is the one to guard.
        flags["config_file"] = flags["config_file"] and flags["config_file"].absolute()
        os.chdir(line.folder)
    request = replace(common.exec_request(line.without_folder(), **flags), cli=cli)
    # The app takes the keyboard for its standard input.
    stdin = os.dup(0)
    try:
        if line.use is Use.ELSEWHERE:
            raise UsageError(f"`{cli} {line.elsewhere}` works where sssf cannot follow it")
        common.root()
        if line.use is Use.PRINT or headless or not (detach or common.has_terminal()):
            if detach:
                common.launch(request, True, as_json, detach)
            sys.exit(common.perform_here(request, as_json, is_quiet=not headless))
        interactive.launch(request, headless, as_json, detach)
    except EXPECTED as error:
        if isinstance(error, RunLostError) or as_json or detach or _has_a_boundary(request):
            raise
        reason = " ".join(explain(error).split())
        outer = os.environ.get("SSSF_RUN_ID")
        how = f"as part of run {outer}" if outer else f"unguarded: {reason}"
        console.say(visible(f"sssf: {cli} starts {how}"), err=True, colour="yellow")
    os.dup2(stdin, 0)
    _become(request.command)


def _has_a_boundary(request: Exec) -> bool:
    """Whether a flag or the config asks for one. A config that cannot be read may."""
    if request.agent != AgentChoice() or request.fence or request.witness or request.worktree or request.with_changes:
        return True
    if "SSSF_RUN_ID" in os.environ:
        # An agent has started it, and that agent's run holds both to its boundary.
        return False
    try:
        common.root()
    except EXPECTED:
        return False
    try:
        config = common.load_config(Path(request.config_file) if request.config_file else None, quiet=True)
    except EXPECTED:
        return True
    defaults = config.settings.defaults
    named = defaults.given & {"writes", "protected_files", "forbidden_globs"}
    return defaults.fence.enabled or any(name == "writes" or getattr(defaults, name) for name in named)


def _become(command: tuple[str, ...]) -> NoReturn:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvp(command[0], command)
