"""A tool call in a guard's terms: its label, and the paths of the tree that it may write."""

import os
from pathlib import Path

from sssf.core.agents import tools
from sssf.core.agents.events import ToolStarted
from sssf.core.guard.attribution import OpenCall
from sssf.core.guard.guard import Guard


def labelled(guard: Guard, call: ToolStarted) -> tuple[ToolStarted, str]:
    return tools.fit_to_keep(call, guard.snapshotter.root, guard.boundary.looks_secret)


def edited_paths(guard: Guard, call: ToolStarted, folder: str) -> list[str]:
    """Those within the guard's tree, with links followed as a write follows them. `folder` is the call's own."""
    root = os.path.realpath(guard.snapshotter.root)
    places = (Path(os.path.realpath(os.path.join(folder, name))) for name in call.edits if "\0" not in name)
    return [str(place.relative_to(root)) for place in places if Path(root) in place.parents]


def writer_of(guard: Guard, call: ToolStarted, label: str, folder: str) -> OpenCall | None:
    """None for a call that only reads, which never gets the blame for a change."""
    if tools.only_reads(call):
        return None
    return OpenCall(label, frozenset(edited_paths(guard, call, folder)) if call.edits else None)
