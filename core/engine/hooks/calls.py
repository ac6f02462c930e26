"""A tool call in a guard's terms: its label, and the paths of the tree that it may write."""

import os
from contextlib import suppress
from pathlib import Path

from sssf.core.agents import tools
from sssf.core.agents.events import ToolStarted
from sssf.core.base.text import storable
from sssf.core.engine.confinement import Confinement
from sssf.core.engine.live.blocked_edits import paths_within
from sssf.core.guard.authors.attribution import OpenCall
from sssf.core.guard.guard import Guard


class PlacedCall:
    """`guard` is that of the tree in which the agent works, and `folder` the call's own, if it has one.

    `places` are the files that it edits, with links followed as a write follows them.
    `writer` is None for a call that only reads, which never gets the blame for a change.
    """

    def __init__(self, call: ToolStarted, guard: Guard, confinement: Confinement, folder: str = "") -> None:
        root = Path(guard.snapshotter.root)
        # An agent may see its throwaway copy at the path of the real tree.
        seen_root = confinement.as_seen(root)
        self.kept, label = tools.for_storage(call, str(seen_root), guard.boundary.looks_secret)
        self.label = storable(label)
        self.places = []
        for name in call.edits:
            place = Path(seen_root, folder, name)
            if place.is_relative_to(seen_root):
                place = root / place.relative_to(seen_root)
            with suppress(ValueError):
                self.places.append(Path(os.path.realpath(place)))
        paths = frozenset(paths_within(guard, self.places)) if call.edits else None
        self.writer = None if tools.only_reads(call) else OpenCall(self.label, paths)
