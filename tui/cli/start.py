"""Commands that run something under supervision."""

from pathlib import Path
from typing import Any

import click

from sssf.core.base.protocol.requests import AgentChoice, Rehearse, Resume, Watch, Workflow
from sssf.tui.cli import agents, common, interactive
from sssf.tui.cli.worktrees import worktree_options

_may_commit_option = click.option(
    "--may-commit/--no-may-commit", default=None, help="Whether it may commit, branch, rebase and pull."
)


class _TakesACommand(click.Command):
    """Everything after `--` is the command, and `--writes a b --` means two patterns."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        end = len(args) if self.name == "watch" else 0
        if "--" in args:
            end = args.index("--")
        spelled: list[str] = []
        for word in args[:end]:
            is_another = not word.startswith("-") and spelled[-2:-1] == ["--writes"]
            spelled += ["--writes", word] if is_another else [word]
        return super().parse_args(context, spelled + args[end:])


@click.command("exec", cls=_TakesACommand, context_settings={"allow_interspersed_args": False})
@common.agent_option
@common.writes_option
@click.option("--tty", is_flag=True, help="Give an interactive command a terminal, beside the live diff.")
@_may_commit_option
@click.option("--timeout", type=click.FloatRange(0, 1e9), metavar="S", help="End the command after S seconds.")
@click.option("--outbox", is_flag=True, help="Work in a throwaway copy, and queue the writes.")
@click.option("--on-breach", type=click.Choice(["fail", "stop", "pause", "revert"]), help="What a breach sets off.")
@common.title_option
@worktree_options
@common.fence_option
@common.witness_option
@common.detach_option
@common.run_options
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def exec_command(
    command: tuple[str, ...], tty: bool, detach: bool, as_json: bool, headless: bool, **flags: Any
) -> None:
    """Supervise any command as one phase.

    \b
        sssf exec --writes src/ -- claude -p "fix the failing test"

    Patterns start at the repository's root. --writes '' makes the command read-only.
    """
    request = common.exec_request(command, **flags)
    if tty:
        interactive.launch(request, headless, as_json, detach)
    common.launch(request, headless, as_json, detach)


@click.command()
@click.argument("workflow", shell_complete=common.complete_workflow)
@click.argument("request")
@common.agent_option
@click.option("--model", default="", metavar="NAME", help="The model for every agent of the run.")
@click.option("--id", "--adw-id", "run_id", default="", metavar="RUN", help="Join this run, or give a new one this id.")
@click.option("--base", default="", metavar="REF", help="What a `changes` phase compares with.")
@common.title_option
@worktree_options
@common.fence_option
@common.witness_option
@common.detach_option
@common.run_options
def run(
    workflow: str,
    request: str,
    agent: str,
    model: str,
    run_id: str,
    base: str,
    title: str,
    worktree: bool,
    with_changes: bool,
    fence: bool | None,
    witness: bool | None,
    detach: bool,
    config_file: Path | None,
    as_json: bool,
    headless: bool,
) -> None:
    """Take a request through a workflow. REQUEST is text, a file that holds it, or - for stdin."""
    from sssf.core.config.files import request_from

    asked = Workflow(
        workflow=workflow,
        request=request_from(request),
        agent=agent,
        model=model.strip(),
        run_id=run_id,
        base=base,
        title=title.strip(),
        worktree=worktree,
        with_changes=with_changes,
        fence=fence,
        witness=witness,
        config_file=common.config_path(config_file),
    )
    common.launch(asked, headless, as_json, detach)


@click.command()
@click.argument("run_id", metavar="RUN")
@common.fence_option
@common.witness_option
@common.detach_option
@common.run_options
def resume(
    run_id: str,
    fence: bool | None,
    witness: bool | None,
    detach: bool,
    config_file: Path | None,
    as_json: bool,
    headless: bool,
) -> None:
    """Go on from the first phase that did not succeed."""
    request = Resume(
        run_id=common.full_run_id(run_id), fence=fence, witness=witness, config_file=common.config_path(config_file)
    )
    common.launch(request, headless, as_json, detach)


@click.command(cls=_TakesACommand)
@common.agent_option
@common.writes_option
@_may_commit_option
@common.title_option
@common.run_options
def watch(
    agent: str,
    writes: tuple[str, ...],
    may_commit: bool | None,
    title: str,
    config_file: Path | None,
    as_json: bool,
    headless: bool,
) -> None:
    """Guard an interactive agent in another terminal. Nothing is reverted but by a key."""
    request = Watch(
        agent=AgentChoice(name=agent, writes=writes, may_commit=may_commit),
        title=title.strip(),
        config_file=common.config_path(config_file),
    )
    common.launch(request, headless, as_json)


@click.command(cls=_TakesACommand, context_settings={"allow_interspersed_args": False})
@click.option(
    "--grant", required=True, metavar="NAME", shell_complete=common.complete_grant, help="A grant of the config."
)
@common.title_option
@common.run_options
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def rehearse(
    grant: str, title: str, config_file: Path | None, as_json: bool, headless: bool, command: tuple[str, ...]
) -> None:
    """Run a command in the sandbox, and report what it would have changed."""
    common.launch(
        Rehearse(grant=grant, command=command, title=title.strip(), config_file=common.config_path(config_file)),
        headless,
        as_json,
    )


@click.command()
@click.option("--headless", is_flag=True, help="No screen: the policy decides. Implied with no terminal.")
@common.json_option
@click.argument("scene", type=click.Choice(["workflow", "interactive"]), default="workflow")
def demo(scene: str, headless: bool, as_json: bool) -> None:
    """A full run in a scratch repository, with scripted agents that really breach."""
    raise SystemExit(interactive.play_demo(scene, headless, as_json))


COMMANDS = (exec_command, run, resume, watch, rehearse, demo, *agents.commands_like(exec_command))
