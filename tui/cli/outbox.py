"""Commands for the outbox: writes that wait for a flush."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sssf.core.errors import Denial, UsageError
from sssf.core.text import size, visible
from sssf.tui import console
from sssf.tui.cli import common
from sssf.tui.wording import LETTERS

if TYPE_CHECKING:
    from sssf.core.staging.outbox import Outbox, Record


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


@contextmanager
def _outbox(config_file: Path | None) -> Iterator["Outbox"]:
    from sssf.core.staging.outbox import Outbox

    with common.workspace() as workspace:
        yield Outbox(workspace, common.load_config(config_file))


def _say(records: Iterable["Record"], as_json: bool) -> None:
    if as_json:
        console.say_json(*(record.json() for record in records))
    else:
        console.say_table(
            (r.id, r.status, LETTERS[r.change.kind], r.delta.path, size(r.json()["bytes"]), r.reason) for r in records
        )


@outbox.command()
@click.argument("path")
@common.agent_option
@common.config_option
@common.json_option
def propose(path: str, agent: str, config_file: Path | None, as_json: bool) -> None:
    """Queue one write, with its content on stdin. PATH starts at the repository's root."""
    from sssf.core.staging.outbox import PROPOSER

    if os.isatty(0):
        raise UsageError("give the content on stdin: sssf outbox propose PATH < FILE")
    with _outbox(config_file) as box:
        record = box.propose(path, sys.stdin.buffer, common.chosen_agent(box.config, agent, (), PROPOSER))
    if as_json:
        console.say_json({**record.json(), "denial": Denial.PATH_BLOCKED if record.reason else None})
    else:
        _say([record], False)
    if record.reason:
        console.say(visible(f"sssf: {Denial.PATH_BLOCKED}: {path}: {record.reason}"), err=True, colour="red")
        sys.exit(3)


@outbox.command("list")
@common.config_option
@common.json_option
def list_records(config_file: Path | None, as_json: bool) -> None:
    """List every record, oldest first."""
    with _outbox(config_file) as box:
        _say(records := box.records(), as_json)
    if not records and not as_json:
        console.say("The outbox is empty. Fill it with `sssf exec --outbox` or `sssf outbox propose`.", err=True)


@outbox.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Land every queued record.")
@common.config_option
@common.json_option
def flush(ids: tuple[str, ...], everything: bool, config_file: Path | None, as_json: bool) -> None:
    """Land the oldest queued record, or those named: all of them or none."""
    with _outbox(config_file) as box:
        _say(box.flush(ids, everything), as_json)


@outbox.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@common.config_option
@common.json_option
def discard(ids: tuple[str, ...], config_file: Path | None, as_json: bool) -> None:
    """Take queued records out of the queue."""
    with _outbox(config_file) as box:
        _say(box.discard(ids), as_json)


COMMANDS = (outbox,)
