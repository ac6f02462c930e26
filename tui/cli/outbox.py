"""Commands for the outbox: writes that wait for a flush."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from sssf.core.base.errors import Denial, UsageError
from sssf.core.base.text import size, visible
from sssf.tui import console
from sssf.tui.cli import common
from sssf.tui.wording import LETTERS


@click.group(invoke_without_command=True)
@common.config_option
@click.pass_context
def outbox(context: click.Context, config_file: Path | None) -> None:
    """Writes that wait for a flush. With no subcommand, opens the outbox screen."""
    if context.invoked_subcommand:
        context.default_map = {name: {"config_file": config_file} for name in outbox.commands}
    elif common.has_terminal():
        from sssf.tui.launching import open_outbox

        sys.exit(open_outbox(common.load_config(config_file)))
    else:
        context.invoke(list_records, config_file=config_file)


def _say(records: Iterable[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        console.say_json(*records)
    else:
        console.say_table(
            (
                r["id"],
                r["status"],
                LETTERS[r["change"]],
                r["relpath"],
                size(r["bytes"]),
                r["run_id"] or "",
                r["reason"] or "",
            )
            for r in records
        )


@outbox.command()
@click.argument("path")
@common.agent_option
@common.config_option
@common.json_option
def propose(path: str, agent: str, config_file: Path | None, as_json: bool) -> None:
    """Queue one write, with its content on stdin. PATH starts at the repository's root."""
    from sssf.core.api import outbox as api

    if os.isatty(0):
        raise UsageError("give the content on stdin: sssf outbox propose PATH < FILE")
    record = api.propose(common.load_config(config_file), path, sys.stdin.buffer, agent)
    _say([{**record, "denial": Denial.PATH_BLOCKED if record["reason"] else None}], as_json)
    if record["reason"]:
        console.say(visible(f"sssf: {Denial.PATH_BLOCKED}: {path}: {record['reason']}"), err=True, colour="red")
        sys.exit(3)


@outbox.command("list")
@common.config_option
@common.json_option
def list_records(config_file: Path | None, as_json: bool) -> None:
    """List every record, oldest first."""
    from sssf.core.api import outbox as api

    records = api.listing(common.load_config(config_file)).records
    _say((record.json() for record in records), as_json)
    if not records and not as_json:
        console.say("The outbox is empty. Fill it with `sssf exec --outbox` or `sssf outbox propose`.", err=True)


@outbox.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Land every queued record.")
@click.option("--run", default="", metavar="RUN", help="Land all that this run queued.")
@common.config_option
@common.json_option
def flush(ids: tuple[str, ...], everything: bool, run: str, config_file: Path | None, as_json: bool) -> None:
    """Land the oldest queued record, or those named: all of them or none."""
    from sssf.core.api import outbox as api

    if run and (ids or everything):
        raise UsageError("give --run alone, without ids or --all")
    flushed = api.flush(common.load_config(config_file), ids, everything, run)
    _say((record.json() for record in flushed.records), as_json)
    for warning in flushed.warnings:
        console.say(visible(warning), err=True, colour="yellow")


@outbox.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@common.config_option
@common.json_option
def discard(ids: tuple[str, ...], config_file: Path | None, as_json: bool) -> None:
    """Take queued records out of the queue."""
    from sssf.core.api import outbox as api

    _say((record.json() for record in api.discard(common.load_config(config_file), ids)), as_json)


COMMANDS = (outbox,)
