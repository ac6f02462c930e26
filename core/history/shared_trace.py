"""Where a repository's one trace is."""

from pathlib import Path

from sssf.core.history.rows import Checkout
from sssf.core.store.state import places
from sssf.core.store.state.places import Place


def shared_trace(folder: Path, place: Place) -> Path:
    """The trace for the work tree whose state folder this is. Any that its worktrees kept apart are taken in first."""
    shared = places.shared_folder(folder, place)
    if shared != folder and not (shared / "place.json").exists():
        shared.mkdir(mode=0o700, parents=True, exist_ok=True)
        places.note_seen(shared, place.home_of_repository)
    others = {places.named_for(root): str(root) for root in places.linked_worktrees(place)}
    # An unfinished run's trace stays until a command is given in its own work tree.
    apart = {other: root for other, root in others.items() if not (other / "active").exists()} | {folder: place.root}
    for other, root in apart.items():
        if other != shared and (other == folder or not (other / "place.json").exists()):
            take_in(other, root, shared / "trace.db")
    return shared / "trace.db"


def take_in(folder: Path, root: str, trace: Path) -> None:
    """Move the runs of this state folder's own trace, if it has one, into the repository's."""
    if (folder / "trace.db").exists():
        from sssf.core.history.merging import merge

        merge(folder / "trace.db", trace, Checkout(folder.name, root))
