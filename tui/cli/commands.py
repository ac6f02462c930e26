"""The group of all commands, and what becomes of their errors."""

import sys
from pathlib import Path
from typing import NoReturn

import click

from sssf.core.base.errors import EXPECTED, DeniedError, SssfError, explain
from sssf.tui import console
from sssf.tui.cli import common
from sssf.tui.cli.overview import CommandsByTask


@click.group(cls=CommandsByTask, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sssf-supervisor", prog_name="sssf")
@common.config_option
@click.pass_context
def sssf(context: click.Context, config_file: Path | None) -> None:
    """Supervise coding agents: watch the diff live, hold each to its boundary, and revert with one key.

    With no command, opens the board: every run of this repository, and the way to start another.
    """
    if context.invoked_subcommand:
        chosen = {"config_file": config_file}
        # `sssf --config FILE COMMAND` gives the option to that command, or to each of a group's.
        command = sssf.get_command(context, context.invoked_subcommand)
        subcommands = command.commands if isinstance(command, click.Group) else {}
        context.default_map = {context.invoked_subcommand: chosen | dict.fromkeys(subcommands, chosen)}
    elif common.has_terminal():
        from sssf.tui.launching import open_board

        sys.exit(open_board(common.root(), config_file))
    else:
        console.say(context.get_help())


def dispatch() -> NoReturn:
    try:
        sys.exit(sssf.main(prog_name="sssf", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(2)
    except click.Abort:
        sys.exit(130)
    except ModuleNotFoundError as error:
        advice = "Install it again outside the repository, then run `sssf recover`."
        console.say(f"sssf: part of its own installation is gone ({error.name}). {advice}", err=True, colour="red")
        sys.exit(2)
    except EXPECTED as error:
        if isinstance(error, DeniedError) and "--json" in sys.argv:
            console.say_json({"status": "fail", "denial": error.code, "error": str(error)})
        console.say(f"sssf: {explain(error)}", err=True, colour="red")
        sys.exit(error.exit_status if isinstance(error, SssfError) else 2)
