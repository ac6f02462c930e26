"""Commands about the config."""

import sys
from pathlib import Path

import click

from sssf.core.errors import DeniedError, UsageError
from sssf.core.text import visible
from sssf.tui import console
from sssf.tui.cli import common


@click.command()
def init() -> None:
    """Write a short config that fits this repository. Overwrites nothing."""
    from sssf.core.config.scaffold import write_config

    path = write_config(common.root())
    console.say(f"Wrote {path}. Edit it, then run `sssf check`.")


@click.command()
@common.config_option
@common.json_option
def check(config_file: Path | None, as_json: bool) -> None:
    """Validate the config, and show each agent's boundary."""
    from sssf.core.config import advice
    from sssf.core.workflow.preflight import limits_of, missing_files

    config = common.load_config(config_file, quiet=True)
    for name in config.settings.grants:
        try:
            config.grant(name)
        except DeniedError as denial:
            raise config.document.error(("grants", name), str(denial)) from denial
    own = [agent.name for agent in config.settings.agents]
    agents = [config.agent(name) for name in config.agent_names]
    warnings, notes = [*config.warnings, *advice.on_patterns(config)], list(advice.always_differs(config))
    for agent in (agent for agent in agents if agent.name in own):
        warnings += (f"{agent.name}: {text}" for text in (*limits_of(config, agent), *missing_files(config, agent)))
        notes += (f"{agent.name}: {text}" for text in advice.differences_from_sssf(config, agent))
    boundary = config.boundary(agents[0].model_copy(update={"protected_files": (), "forbidden_globs": ()}))
    shared = {
        "protected": boundary.protected,
        "always protected": boundary.always_protected,
        "guarded if ignored": boundary.guard_ignored,
        "forbidden": boundary.forbidden,
        "always writable": boundary.runtime,
        "checks": tuple(config.checks),
        "workflows": tuple(config.workflows),
    }
    if as_json:
        fields = {"name", "coding_agent", "model", "thinking", "tools", "writes", "may_commit", "on_breach"}
        listed = [agent.model_dump(include=fields) | {"built_in": agent.name not in own} for agent in agents]
        about = {key.replace(" ", "_"): value for key, value in shared.items()}
        console.say_json({"version": 1, "agents": listed, **about, "warnings": warnings, "notes": notes})
        return
    console.say(f"{config.document.name} is valid." if config.path else "There is no config, so the defaults apply.")
    rows = [
        (
            agent.name + " (built in)" * (agent.name not in own),
            " ".join(filter(None, (agent.coding_agent, agent.model))),
            config.boundary(agent).summary + "; may commit" * agent.may_commit,
        )
        for agent in agents
    ]
    console.say()
    console.say_table([("AGENT", "RUNS", "MAY WRITE"), *rows])
    console.say()
    console.say_table((f"{key}:", ", ".join(value)) for key, value in shared.items() if value)
    for label, texts in (("warning", warnings), ("note", notes)):
        for text in texts:
            console.say(visible(f"{label}: {text}"), colour="yellow" if label == "warning" else None)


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
    from sssf.core.guard.explaining import verdict_on
    from sssf.core.protocol.report import path_fields

    config = common.load_config(config_file)
    boundary = config.boundary(common.chosen_agent(config, agent, writes))
    with common.workspace() as workspace:
        named = [(common.repository_path(config.root, path), path.endswith("/")) for path in paths]
        verdicts = [(path, verdict_on(workspace, boundary, path, is_folder)) for path, is_folder in named]
    if as_json:
        rows = ({**path_fields(p), "allowed": not v.breach, "rule": v.rule, "reason": v.reason} for p, v in verdicts)
        console.say_json(*rows)
    else:
        console.say_table(("denied" if v.breach else "allowed", p, v.rule, v.reason) for p, v in verdicts)
    sys.exit(3 if any(verdict.breach for _, verdict in verdicts) else 0)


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
