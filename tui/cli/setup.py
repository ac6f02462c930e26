"""Commands about the config."""

import os
import sys
from pathlib import Path

import click

from sssf.core.base.errors import UsageError
from sssf.core.base.protocol.requests import CLIS
from sssf.core.base.text import visible
from sssf.tui import console
from sssf.tui.cli import common


@click.command()
@click.option("--coding-agent", type=click.Choice([*CLIS, "claude_code"]), help="The CLI that workflows should use.")
@click.option(
    "--grant", "with_grant", is_flag=True, help="Add a grant, so that `sssf run staged` can change dependencies."
)
def init(coding_agent: str | None, with_grant: bool) -> None:
    """Write a short config that fits this repository. Overwrites nothing."""
    from sssf.core.api import setup

    found = setup.survey(common.root())
    can_ask = os.isatty(0) and os.isatty(2)
    chosen = coding_agent or _choose_coding_agent(found.coding_agents, can_ask)
    if with_grant and not found.grant:
        raise UsageError("no grant can be written: no package manager was found here, or the sandbox does not work")
    path = setup.init(found, CLIS.get(chosen, chosen), with_grant)
    if found.test_command:
        console.say(f"The test command is `{found.test_command}`.")
    else:
        console.say("No test command was found. Workflows that test need one, under `checks`.")
    if found.fence_problem:
        console.say(visible(f"The fence is off: {found.fence_problem}"))
    else:
        console.say("The fence is on: agents cannot write outside the repository.")
    for text in setup.unheld_data(found.root):
        console.say(visible(f"note: {text}"))
    console.say(f"Wrote {path}. Edit it, then run `sssf check`.")


def _choose_coding_agent(installed: list[str], can_ask: bool) -> str:
    if not installed:
        console.say("None of claude, codex and pi is on PATH yet. The config names claude_code.")
        return "claude_code"
    if len(installed) == 1:
        return installed[0]
    if can_ask:
        programs = [program for program, name in CLIS.items() if name in installed]
        return str(click.prompt("Which coding agent should workflows use?", type=click.Choice(programs), err=True))
    console.say(f"{', '.join(installed)} are installed. The config names {installed[0]}; --coding-agent picks another.")
    return installed[0]


@click.command()
@common.config_option
@common.json_option
def check(config_file: Path | None, as_json: bool) -> None:
    """Validate the config, and show each agent's boundary."""
    from sssf.core.api import setup

    checkup = setup.check(common.load_config(config_file, quiet=True))
    if as_json:
        console.say_json(checkup.json())
        return
    console.say(visible(checkup.verdict), colour="red" if checkup.unable else None)
    rows = [("AGENT", "RUNS", "MAY WRITE")]
    for agent in checkup.agents:
        settings = agent.settings
        name = f"{settings.name} (built in)" if agent.is_built_in else settings.name
        may_write = f"{agent.may_write}; may commit" if settings.may_commit else agent.may_write
        rows.append((name, f"{settings.coding_agent} {settings.model}".strip(), may_write))
    console.say()
    console.say_table(rows)
    console.say()
    console.say_table((f"{name}:", ", ".join(texts)) for name, texts in checkup.shown_lists.items())
    for text in checkup.faults:
        console.say(visible(f"cannot start: {text}"), colour="red")
    for text in checkup.warnings:
        console.say(visible(f"warning: {text}"), colour="yellow")
    for text in checkup.shown_notes:
        console.say(visible(f"note: {text}"))


@click.command()
@common.agent_option
@common.writes_option
@common.config_option
@common.json_option
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
def explain(
    agent: str, writes: tuple[str, ...], config_file: Path | None, as_json: bool, paths: tuple[str, ...]
) -> None:
    """Give the verdict and the deciding rule for each path. Exits 3 if any is denied."""
    from sssf.core.api import setup

    config = common.load_config(config_file)
    named = [(common.repository_path(config.root, path), path.endswith("/")) for path in paths]
    answers = setup.explain(config, agent, writes, named)
    if as_json:
        console.say_json(*(answer.json() for answer in answers))
    else:
        console.say_table(
            ("denied" if each.verdict.breach else "allowed", each.path, each.verdict.rule, each.verdict.reason)
            for each in answers
        )
    sys.exit(3 if any(answer.verdict.breach for answer in answers) else 0)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script: eval "$(sssf completion bash)"."""
    from click.shell_completion import get_completion_class

    if not (completer := get_completion_class(shell)):
        raise UsageError(f"there is no completion for {shell}")
    console.say(completer(context.find_root().command, {}, "sssf", "_SSSF_COMPLETE").source())


COMMANDS = (init, check, explain, completion)
