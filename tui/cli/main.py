"""The `sssf` command."""

import atexit
import gc
import os
import sys


def main() -> None:
    # A full collection stops everything for as long as the tree is large, and imports would set off many.
    gc.set_threshold(200_000, 10, 50)
    # The last collection only frees what the system is about to take back.
    atexit.register(gc.freeze)
    # A closed standard stream would otherwise be taken by the first file that we open.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    if sys.argv[1:2] in (["claude"], ["codex"], ["pi"]) and os.isatty(0) and os.isatty(1):
        from sssf.core.api.host.spawning import spawn_ahead

        # A conversation waits longest for the run's process, so that starts before the arguments are read.
        spawn_ahead()
    from sssf.tui.cli.commands import dispatch

    dispatch()
