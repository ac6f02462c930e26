"""Commands that read the history."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sssf.core.errors import ConfigError
from sssf.core.text import visible
from sssf.tui import console
from sssf.tui.cli import common
from sssf.tui.wording import LETTERS, dollars, duration, local_time, one_line, seconds_between

if TYPE_CHECKING:
    from sssf.core.api.history import Past

db_option = click.option("--db", type=common.FILE, help="Read this database, such as one that SSSF wrote.")


def _past(db: Path | None, config_file: Path | None) -> "Past":
    from sssf.core.api.history import Past

    if db:
        return Past(None, db)
    try:
        return Past.of(common.load_config(config_file, quiet=True))
    except ConfigError as error:
        if config_file:
            raise
        # The history is most wanted just when an agent has broken something.
        console.say(f"sssf: warning: {error}", err=True, colour="yellow")
        return Past(common.root(), None)


@click.command()
@db_option
@common.agent_option
@click.option("--path", default="", metavar="PATTERN", help="Only breaches of a path that matches.")
@click.option("--rule", default="", help="writes, protected, forbidden, permit or git.")
@click.option("--outcome", default="", help="Such as restored, removed, waived or not_restored.")
@click.option("--since", default="", metavar="DATE", help="A date, a time, or an age such as 7d.")
@click.option("--until", default="", metavar="DATE", help="Up to and including this day.")
@click.option("--search", "text", default="", metavar="WORDS", help="Search requests, paths, diffs and tool calls.")
@common.run_options
def breaches(db: Path | None, config_file: Path | None, as_json: bool, headless: bool, **terms: str) -> None:
    """Past permission_breach events: a browser on a terminal, or else a list."""
    from sssf.core.api import filters
    from sssf.core.protocol.report import path_fields

    wanted, past = filters.build(**terms), _past(db, config_file)
    if not (as_json or headless) and common.has_terminal():
        from sssf.tui.launching import open_history

        words = [
            f'{key}:"{value}"' if " " in value else f"{key}:{value}"
            for key, value in terms.items()
            if value and key != "text"
        ]
        sys.exit(open_history(past, " ".join([*words, terms["text"]]).strip()))
    with closing(past.open()) as history:
        found = history.breaches(wanted)
        for breach in found:
            rows = breach.paths()
            if as_json:
                paths = [
                    {**path_fields(r.path), "outcome": r.outcome, **({"rule": r.rule} if r.rule else {})} for r in rows
                ]
                about = {"run_id": breach.run_id, "phase": breach.phase, "agent": breach.agent, "at": breach.at}
                console.say_json(
                    {**about, "paths": paths, **({} if rows else {"error": breach.context().get("error")})}
                )
                continue
            console.say_table([(local_time(breach.at), breach.run_id, breach.phase, breach.agent)])
            console.say_table(
                ((r.path, r.outcome, r.reason + " (REVERTED-BY-AGENT)" * r.discarded_work) for r in rows), "  "
            )
            if not rows:
                console.say(f"  {breach.context().get('error')}")
    if not found and not as_json:
        console.say("No breach matches." if any(terms.values()) else "No breaches are on record.", err=True)


@click.command()
@db_option
@click.option("--limit", "-n", type=click.IntRange(1), help="Only the newest so many.")
@common.config_option
@common.json_option
def runs(db: Path | None, limit: int | None, config_file: Path | None, as_json: bool) -> None:
    """List past runs, newest first."""
    with closing((past := _past(db, config_file)).open()) as history:
        found = past.runs(history, limit or -1)
    if as_json:
        console.say_json(*found)
    elif not found:
        console.say("No runs are on record. Try `sssf exec -- COMMAND`.", err=True)
    else:
        rows = (
            (
                r["run_id"],
                local_time(r["started_at"]),
                r["status"],
                r["breaches"] or "",
                r["workflow"] or "",
                one_line(r["request"], 60),
            )
            for r in found
        )
        console.say_table([("RUN", "STARTED", "STATUS", "BREACHES", "WORKFLOW", "REQUEST"), *rows])


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--patch", is_flag=True, help="Add each change's diff.")
@click.option("--output", is_flag=True, help="Add the end of each phase's output.")
@db_option
@common.config_option
@common.json_option
def show(run_id: str, patch: bool, output: bool, db: Path | None, config_file: Path | None, as_json: bool) -> None:
    """Show one run: its phases, changes and decisions."""
    with closing((past := _past(db, config_file)).open()) as history:
        run = past.describe(history, common.full_run_id(run_id, history), patch, output)
    if as_json:
        console.say_json(run)
        return
    console.say_table(
        [(run["run_id"], run["status"], run["workflow"], local_time(run["started_at"]), dollars(run["cost"]))]
    )
    console.say(str(run["request"] or ""))
    for phase in run["phases"]:
        took = duration(seconds_between(phase["started_at"], phase["ended_at"]))
        console.say()
        console.say_table([(phase["name"], phase["agent"], phase["status"], took, dollars(phase["cost"]))])
        marks = ((c, " BREACH" * c["breach"] + " REVERTED-BY-AGENT" * c["discarded_work"]) for c in phase["changes"])
        console.say_table(((LETTERS.get(c["change"], " "), c["path"], c["outcome"] + mark) for c, mark in marks), "  ")
        console.say_table(((f"{d['action']} by {d['actor']}", d["path"]) for d in phase["decisions"][:50]), "  ")
        for text in filter(None, (*phase["warnings"], phase["error"], phase.get("output"))):
            console.say(text)
        for change in phase["changes"]:
            console.write(change.get("patch", ""))


@click.command()
@click.argument("path")
@db_option
@common.config_option
@common.json_option
def why(path: str, db: Path | None, config_file: Path | None, as_json: bool) -> None:
    """Every run, phase, agent and approver that changed a path, newest first."""
    from sssf.core.history.trailers import commits_of

    past = _past(db, config_file)
    path = common.repository_path(past.root, path) if past.root else path
    with closing(past.open()) as history:
        phases = history.touching(path)
    commits = list(commits_of(past.root, path)) if past.root else []
    if as_json:
        console.say_json(
            *({"source": "commit", **row} for row in commits), *({"source": "trace", **row} for row in phases)
        )
        return
    for commit in commits:
        console.say(visible(f"{local_time(commit['at'])}  commit {commit['commit'][:10]}  {commit['subject']}"))
        facts = [("run", commit["run_id"]), *((key, commit[key]) for key in ("actor", "proposal", "grant"))]
        console.say_table([fact for fact in (*facts, *(("command", c) for c in commit["commands"])) if fact[1]], "    ")
    for row in phases:
        who = f"approved by {row['approver']}" if row["approver"] else ""
        who = f"decided by {row['decided_by']}" if row["decided_by"] else who
        what = f"{row['change']} {row['path']}: {row['outcome']}{' BREACH' * row['breach']}".strip()
        console.say_table([(local_time(row["at"]), f"run {row['run_id']}", row["phase"], row["agent"], what, who)])
    if not phases and not commits:
        console.say(visible(f"No run on record has changed {path}."), err=True)


COMMANDS = (breaches, runs, show, why)
