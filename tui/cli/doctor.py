"""The command that says what works on this machine."""

import sys
from pathlib import Path

import click

from sssf.core.base.text import visible
from sssf.tui import console
from sssf.tui.cli import common

_COLOURS = {"limited": "yellow", "broken": "red"}


@click.command()
@common.config_option
@common.json_option
def doctor(config_file: Path | None, as_json: bool) -> None:
    """Say what works on this machine, and how to mend what does not. Exits 0 if a run can be supervised."""
    from sssf.core.api.doctor import Health, examine

    findings = examine(Path.cwd(), config_file)
    broken = [finding.check for finding in findings if finding.status is Health.BROKEN]
    if as_json:
        console.say_json({"version": 1, "ok": not broken, "checks": [vars(finding) for finding in findings]})
    else:
        for finding in findings:
            detail = visible(" ".join(finding.detail.split("\n")))
            console.say(f"{finding.status:<8} {finding.check:<12} {detail}", colour=_COLOURS.get(finding.status))
        console.say(f"\nA run cannot start. Mend: {', '.join(broken)}." if broken else "\nA run can be supervised.")
    sys.exit(1 if broken else 0)


COMMANDS = (doctor,)
