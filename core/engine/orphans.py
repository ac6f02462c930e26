"""The state of work trees that are gone."""

import os
from contextlib import suppress
from pathlib import Path

from sssf.core.base.errors import EXPECTED
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.state_home import state_home
from sssf.core.config.model import Retention
from sssf.core.engine.workspace import Workspace
from sssf.core.store.migrations.worktree_traces import move_into_shared
from sssf.core.store.state import locks, places, retention, sweeping
from sssf.core.store.state.documents import RunRecord
from sssf.core.store.state.folder import StateFolder
from sssf.core.store.state.footprint import disk_use
from sssf.core.store.state.places import Place
from sssf.core.store.state.retention import Kept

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
    markers = (marker for name in ("format", "place.json") for marker in state_home().glob(f"*/{name}"))
    gone = _gone_among(workspace, {marker.parent for marker in markers})
    ours = {folder: place for folder, place in gone.items() if _is_worktree_of(workspace, place)}
    orphans = _collect_ours(workspace, ours, _NOTHING if everything else limits, lost_too)
    for folder in sorted(gone.keys() - ours.keys()):
        if everything:
            with suppress(*EXPECTED):
                orphans.append(_collect(folder, gone[folder], False, _NOTHING, lost_too))
        else:
            orphans.append(Orphan(folder, gone[folder].root, False, size=disk_use(folder)))
    return orphans


def collect_own(workspace: Workspace, limits: Retention) -> None:
    """Clean up after this repository's removed worktrees, and leave other repositories alone."""
    folders = {folder for folder, place in places.known_places().items() if _is_worktree_of(workspace, place)}
    _collect_ours(workspace, _gone_among(workspace, folders), limits, lost_too=False)


def _is_worktree_of(workspace: Workspace, place: Place) -> bool:
    own = places.last_seen(workspace.state)
    if not own or place.git_dir == place.common_dir:
        return False
    # A worktree that went before its repository was renamed still has the old path.
    is_same = place.repository == own.repository and not os.path.exists(place.common_dir)
    return is_same or place.common_dir == own.common_dir


def _gone_among(workspace: Workspace, folders: set[Path]) -> dict[Path, Place]:
    gone = {}
    for folder in folders - {workspace.state, workspace.shared}:
        # One that is damaged or newer is not ours to judge.
        with suppress(*EXPECTED):
            if place := _place_if_gone(folder):
                gone[folder] = place
    return gone


def _collect_ours(workspace: Workspace, gone: dict[Path, Place], limits: Retention, lost_too: bool) -> list[Orphan]:
    """Together they have the room of one work tree, and those that were used last get it first."""
    orphans = []
    room = limits.max_size_mb
    for folder in sorted(gone, key=_last_used, reverse=True):
        with suppress(*EXPECTED):
            move_into_shared(folder, gone[folder].root, workspace.trace_path)
            share = limits.changed(max_size_mb=room)
            orphans.append(_collect(folder, gone[folder], True, share, lost_too))
            room = max(0, room - orphans[-1].size / 2**20)
    return orphans


def _last_used(folder: Path) -> float:
    with suppress(*EXPECTED), StateFolder(folder) as state:
        return max((stored.at for stored in state.ledger.find(kind=RunRecord.KIND)), default=0)
    return 0


def _place_if_gone(folder: Path) -> Place | None:
    if seen := places.last_seen(folder):
        root = Path(seen.root)
        if places.still_exists(seen) or (root.is_dir() and places.state_folder(root) == folder):
            return None
        # `git worktree move` leaves the worktree's own git folder where it is.
        moved = seen.git_dir != seen.common_dir and any(
            seen.is_same_tree(places.identify(other)) for other in places.linked_worktrees(seen)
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
