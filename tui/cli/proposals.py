"""Commands for proposals, which wait for a committer."""

import shlex
from itertools import zip_longest
from pathlib import Path

import click

from sssf.core.base.protocol.requests import LandProposal, RehearseProposal
from sssf.core.base.text import visible
from sssf.tui import console
from sssf.tui.cli import common
from sssf.tui.wording import local_time, one_line


@click.group()
def proposal() -> None:
    """Drafts that wait for a committer."""


@proposal.command("list")
@common.json_option
def list_proposals(as_json: bool) -> None:
    """List every proposal, oldest first."""
    from sssf.core.api import proposals

    found = proposals.listing(common.root())
    if as_json:
        console.say_json(*(each.json() for each in found))
    elif found:
        console.say_table((p.id, p.status, local_time(p.ts), p.hash[:12], one_line(p.message, 60)) for p in found)
    else:
        console.say("There are no proposals. Make one with `sssf run staged REQUEST`.", err=True)


@proposal.command()
@click.argument("name", metavar="ID")
@common.json_option
def show(name: str, as_json: bool) -> None:
    """Show a proposal: its commands, their output, and the diff that would land."""
    from sssf.core.api import proposals

    found = proposals.find(common.root(), name)
    if as_json:
        console.say_json(found.json())
        return
    facts = {"proposal": found.id, "status": found.status, "hash": found.hash, "run": found.run}
    console.say_table({**facts, "grant": found.grant.get("name", ""), "message": found.message}.items())
    for command, result in zip_longest(found.commands, found.results):
        console.say(f"\n$ {visible(shlex.join(command))}")
        if result:
            console.say(f"{result.output}exit {result.exit_status}")
    for text in proposals.patch(common.root(), found):
        console.write(f"\n{text}")


@proposal.command()
@click.argument("name", metavar="ID")
@click.option("--hash", "expected", default="", help="Land it only if its hash starts with this.")
@common.run_options
def commit(name: str, expected: str, config_file: Path | None, as_json: bool, headless: bool) -> None:
    """Land exactly what was rehearsed. Only someone in `committers` can."""
    request = LandProposal(proposal=name, expected_hash=expected, config_file=common.config_path(config_file))
    common.launch(request, headless, as_json)


@proposal.command()
@click.argument("name", metavar="ID")
@click.option("--grant", default="", metavar="NAME", shell_complete=common.complete_grant, help="Another grant.")
@common.run_options
def rehearse(name: str, grant: str, config_file: Path | None, as_json: bool, headless: bool) -> None:
    """Rehearse a proposal again, on the tree as it is now."""
    request = RehearseProposal(proposal=name, grant=grant, config_file=common.config_path(config_file))
    common.launch(request, headless, as_json)


@proposal.command("discard")
@click.argument("name", metavar="ID")
def discard_proposal(name: str) -> None:
    """Decide against a proposal."""
    from sssf.core.api import proposals

    console.say(f"Discarded proposal {proposals.discard(common.root(), name).id}.")


COMMANDS = (proposal,)
