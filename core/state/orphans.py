"""The state of work trees that are gone."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sssf.core.config.model import Retention
from sssf.core.errors import EXPECTED
from sssf.core.state import locks, places, retention, sweeping
from sssf.core.state.folder import StateFolder
from sssf.core.state.footprint import disk_use
from sssf.core.state.places import Place
from sssf.core.state.retention import Kept
from sssf.core.state.shared_trace import take_in
from sssf.core.state.workspace import Workspace

_NOTHING = Retention(max_age_days=0, max_size_mb=0)


@dataclass(frozen=True)
class Orphan:
    """`is_ours` marks a worktree of this repository. `root` is empty where the first release did not note it."""

    folder: Path
    root: str
    is_ours: bool
    is_removed: bool = False
    freed: int = 0
    size: int = 0
    kept: tuple[Kept, ...] = ()


def collect(workspace: Workspace, limits: Retention, everything: bool, lost_too: bool) -> list[Orphan]:
    """Worktrees of this repository follow its limits. Another repository may only have been renamed, or be on a disk
    that is not mounted, so its state is just listed. With `everything`, both go now, apart from what is pinned.
    """
    own = places.last_seen(workspace.state)
    orphans = []
    markers = (marker for name in ("format", "place.json") for marker in places.state_home().glob(f"*/{name}"))
    for folder in sorted({marker.parent for marker in markers}):
        if folder in (workspace.state, workspace.shared):
            continue
        # One that is in use, damaged or newer is not ours to judge.
        with suppress(*EXPECTED):
            if not (place := _place_if_gone(folder)):
                continue
            is_ours = own is not None and place.common_dir == own.common_dir and place.git_dir != place.common_dir
            if is_ours:
                take_in(folder, place.root, workspace.trace_path)
            if is_ours or everything:
                orphans.append(_collect(folder, place, is_ours, _NOTHING if everything else limits, lost_too))
            else:
                orphans.append(Orphan(folder, place.root, is_ours, size=disk_use(folder)))
    return orphans


def _place_if_gone(folder: Path) -> Place | None:
    if seen := places.last_seen(folder):
        root = Path(seen.root)
        if places.is_there(seen) or (root.is_dir() and places.state_folder(root) == folder):
            return None
        # `git worktree move` leaves the worktree's own git folder where it is.
        moved = seen.git_dir != seen.common_dir and any(
            seen.is_same_tree(places.look_at(other)) for other in places.linked_worktrees(seen)
        )
        return None if moved else seen
    with StateFolder(folder) as state:
        for snapshot_id in state.archive.ids()[-1:]:
            dirs = state.archive.outline(snapshot_id)[0].repos[""].dirs
            if not os.path.lexists(dirs.git_dir):
                root_name = os.path.dirname(dirs.git_dir) if os.path.basename(dirs.git_dir) == ".git" else ""
                return Place(root_name, dirs.git_dir, dirs.common_dir)
    return None


def _collect(folder: Path, place: Place, is_ours: bool, limits: Retention, lost_too: bool) -> Orphan:
    with StateFolder(folder) as state, locks.holding(folder, "a clean-up"):
        result = retention.collect(state, limits, lost_too, is_gone=True)
        if result.kept:
            return Orphan(folder, place.root, is_ours, freed=result.freed, size=result.size, kept=tuple(result.kept))
        sweeping.remove_folder(folder)
    return Orphan(folder, place.root, is_ours, is_removed=True, freed=result.freed + result.size)
