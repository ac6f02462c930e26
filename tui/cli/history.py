"""Commands that read the history."""

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sssf.core.base.errors import UsageError
from sssf.core.base.text import count, visible
from sssf.tui import console
from sssf.tui.cli import common
from sssf.tui.wording import AUTHORS, dollars, local_time, one_line, origins_in

if TYPE_CHECKING:
    from sssf.core.api.history import Breach, Past, PathRow, Row

db_option = click.option("--db", type=common.FILE, help="Read this database, such as one that SSSF wrote.")
all_option = click.option("--all", "everywhere", is_flag=True, help="Of every worktree, not only this checkout.")


def _past(db: Path | None, config_file: Path | None, with_config: bool = False) -> "Past":
    from sssf.core.api.history import Past

    def warn(text: str) -> None:
        console.say(f"sssf: warning: {text}", err=True, colour="yellow")

    return Past.find(db, config_file, warn, with_config)


@click.command()
@db_option
@common.agent_option
@click.option("--path", default="", metavar="PATTERN", help="Only breaches of a path that matches.")
@click.option("--rule", default="", help="writes, protected, forbidden, permit or git.")
@click.option("--outcome", default="", help="Such as restored, removed, waived or not_restored.")
@click.option("--since", default="", metavar="DATE", help="A date, a time, or an age such as 7d.")
@click.option("--until", default="", metavar="DATE", help="Up to and including this day.")
@click.option("--search", "text", default="", metavar="WORDS", help="Search requests, paths, diffs and tool calls.")
@click.option("--lost", is_flag=True, help="Losses in place of breaches.")
@all_option
@common.run_options
def breaches(
    db: Path | None, config_file: Path | None, as_json: bool, headless: bool, lost: bool, everywhere: bool, **terms: str
) -> None:
    """Past breaches, or losses: a browser on a terminal, or else a list."""
    from sssf.core.api import filters

    wanted = filters.build(**terms)
    browsing = not (as_json or headless) and common.has_terminal()
    past = _past(db, config_file, with_config=browsing)
    if browsing:
        from sssf.tui.launching import open_history

        sys.exit(open_history(past, filters.typed(lost, **terms)))
    with closing(past.open()) as history:
        found = (history.losses if lost else history.breaches)(wanted, everywhere=everywhere)
        for breach in found:
            if as_json:
                console.say_json(_breach_json(breach))
            else:
                _say_breach(breach)
    if not found and not as_json:
        nothing = f"No {'losses' if lost else 'breaches'} are on record."
        console.say("Nothing matches." if any(terms.values()) else nothing, err=True)


def _breach_json(breach: "Breach") -> "Row":
    from sssf.core.api.story import path_fields

    paths = []
    for row in breach.paths():
        fields: Row = {**path_fields(row.path), "outcome": row.outcome}
        if row.rule:
            fields["rule"] = row.rule
        if row.discarded_work:
            fields |= {"discarded_work": True, "lost": row.is_lost}
        paths.append(fields)
    found = {"run_id": breach.run_id, "phase": breach.phase, "agent": breach.agent, "at": breach.at, "paths": paths}
    return found if paths else found | {"error": breach.context().get("error")}


def _say_breach(breach: "Breach") -> None:
    def remark(row: "PathRow") -> str:
        if row.discarded_work and not row.is_lost and row.outcome != "waived":
            return f"{row.reason} (was LOST, and is back)" if row.breach else "was LOST, and is back"
        return row.reason if row.breach else row.note

    console.say_table([(local_time(breach.at), breach.run_id, breach.phase, breach.agent)])
    rows = breach.paths()
    console.say_table(((row.path, "LOST" if row.is_lost else row.outcome, remark(row)) for row in rows), "  ")
    if not rows:
        console.say(f"  {breach.context().get('error')}")


@click.command()
@db_option
@click.option("--limit", "-n", type=click.IntRange(1), help="Only the newest so many.")
@click.option("--lost", is_flag=True, help="Only runs with something that is still lost.")
@all_option
@common.config_option
@common.json_option
def runs(
    db: Path | None, limit: int | None, lost: bool, everywhere: bool, config_file: Path | None, as_json: bool
) -> None:
    """List past runs, newest first."""
    past = _past(db, config_file)
    with closing(past.open()) as history:
        found = past.runs(history, limit or -1, everywhere=everywhere, lost=lost)
        elsewhere = not found and not everywhere and bool(history.runs(1, lost=lost))
    if as_json:
        console.say_json(*found)
    elif elsewhere:
        console.say("None was started from this checkout. `sssf runs --all` has the other worktrees'.", err=True)
    elif not found:
        console.say("Nothing is lost." if lost else "No runs are on record. Try `sssf exec -- COMMAND`.", err=True)
    else:
        console.say_table(_run_table(found, everywhere))
        if losing := [run["run_id"] for run in found if run["lost"]]:
            advice = f"`sssf show {losing[0]}` says what, and `sssf restore {losing[0]} --lost` brings it back."
            console.say(visible(f"{count(len(losing), 'run')} LOST something. {advice}"), err=True, colour="red")


def _run_table(found: list["Row"], everywhere: bool) -> Iterator[list[object]]:
    from sssf.core.api.history import workflow_name

    where = ["WORKTREE"] if everywhere else []
    has_models = any(run["models"] for run in found)
    spending = ["MODELS", "COST"] if has_models else []
    yield ["RUN", "STARTED", "STATUS", "BREACHES", *where, *spending, "WORKFLOW", "TITLE"]
    for run in found:
        status = f"{run['status']}, {run['lost']:,} LOST" if run["lost"] else run["status"]
        where = [Path(run["root"] or "").name] if everywhere else []
        spending = [one_line(", ".join(run["models"]), 40), dollars(run["cost"])] if has_models else []
        about = [*spending, workflow_name(run["workflow"]), one_line(run["title"], 60)]
        yield [run["run_id"], local_time(run["started_at"]), status, run["breaches"] or "", *where, *about]


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--patch", is_flag=True, help="Add each change's diff.")
@click.option("--output", is_flag=True, help="Add what each phase said and did.")
@click.option("--raw", is_flag=True, help="Add each phase's output just as it was printed.")
@click.option("--markdown", is_flag=True, help="Print a page for a pull request or a CI summary.")
@click.option("--agent-trace", is_flag=True, help="Print the lines that it wrote as an Agent Trace record.")
@db_option
@common.config_option
@common.json_option
def show(
    run_id: str,
    patch: bool,
    output: bool,
    raw: bool,
    markdown: bool,
    agent_trace: bool,
    db: Path | None,
    config_file: Path | None,
    as_json: bool,
) -> None:
    """Tell one run's story: each phase's summary, changes, checks, comments and decisions."""
    from sssf.core.api.story import story_of
    from sssf.tui.story import tell

    if markdown and (as_json or output or raw):
        raise UsageError("--markdown is a page by itself. Leave out --json, --output and --raw.")
    if agent_trace and (markdown or patch or output or raw or db):
        raise UsageError(
            "--agent-trace is a record by itself. Leave out --markdown, --patch, --output, --raw and --db."
        )
    past = _past(db, config_file)
    with closing(past.open()) as history:
        run = past.run_id(history, run_id)
        if agent_trace and past.root:
            from sssf.core.api import agent_trace as export

            console.say_json(export.agent_trace(past.root, history, run))
            return
        if markdown:
            from sssf.core.api.page import markdown_of

            console.write(markdown_of(past, history, run))
            return
        story = story_of(past, history, run, patch, output or raw)
    if as_json:
        console.say_json(story)
    else:
        tell(story, "output" if raw else "readable_output" if output else "")


@click.command()
@click.argument("path")
@db_option
@common.config_option
@common.json_option
def why(path: str, db: Path | None, config_file: Path | None, as_json: bool) -> None:
    """Every run, prompt, tool call and program that changed a path, newest first."""
    from sssf.core.api.paths import path_in

    past = _past(db, config_file)
    if past.root:
        path = path_in(past.root, path)
    with closing(past.open()) as history:
        commits, phases = past.why(history, path)
    if as_json:
        console.say_json(*({"source": "commit", **row} for row in commits))
        console.say_json(*({"source": "trace", **row} for row in phases))
        return
    for commit in commits:
        console.say(visible(f"{local_time(commit['at'])}  commit {commit['commit'][:10]}  {commit['subject']}"))
        facts = [("run", commit["run_id"])]
        facts += [(key, commit[key]) for key in ("actor", "proposal", "grant") if commit[key]]
        facts += [("command", command) for command in commit["commands"]]
        console.say_table(facts, "    ")
    for row in phases:
        _say_phase(row, past.root)
    if not phases and not commits:
        console.say(visible(f"No run on record has changed {path}."), err=True)


def _say_phase(row: "Row", root: Path | None) -> None:
    what = f"{row['change']} {row['path']}: {'LOST' if row['lost'] else row['outcome']}".strip()
    if row["breach"]:
        what += " BREACH"
    remarks = [AUTHORS[row["author"]]] if row["author"] != "agent" else []
    if row["discarded_work"] and not row["lost"]:
        remarks.append("the loss was meant" if row["outcome"] == "waived" else "was LOST, and is back")
    if row["decided_by"]:
        remarks.append(f"decided by {row['decided_by']}")
    elif row["approver"]:
        remarks.append(f"approved by {row['approver']}")
    if row["root"] and root and row["root"] != str(root):
        remarks.append(f"in {row['root']}")
    cells = (local_time(row["at"]), f"run {row['run_id']}", row["phase"], row["agent"], what, "; ".join(remarks))
    console.say(visible("  ".join(map(str, cells)).rstrip()), colour="red" if row["lost"] else None)
    for line in origins_in(row):
        console.say(f"    {visible(line)}")
    if row["lost"]:
        from sssf.core.api.paths import restore_command

        console.say(visible(f"    Get it back with: {restore_command(row['run_id'], row['path'], root)}"))


COMMANDS = (breaches, runs, show, why)
