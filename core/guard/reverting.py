"""From the changes to take back to all that the restorer must do for that."""

from collections.abc import Iterable, Iterator, Mapping

from sssf.core.base.model.change import Change
from sssf.core.base.model.entry import Delta, Kind, ancestors
from sssf.core.base.system.open_files import with_companions
from sssf.core.guard.git.judge import GitJudge
from sssf.core.guard.snapshot.differences import Differences
from sssf.core.store.tree.manifest import Closed
from sssf.core.store.tree.restore import Restorer


def inseparable_from(chosen: Iterable[Change], changes: Mapping[str, Change]) -> list[Change]:
    """The other parts of a SQLite database, and the place that an only copy was moved from."""
    paths = {change.path for change in chosen}
    parts = {part for path in paths for part in with_companions(path)}
    undecided = (change for change in changes.values() if change.path not in paths and change.outcome is None)
    return [
        change
        for change in undecided
        if change.path in parts or not paths.isdisjoint((change.moved_to, *ancestors(change.moved_to)))
    ]


def wants_for(chosen: Iterable[Change], differences: Differences, git: GitJudge, restorer: Restorer) -> list[Delta]:
    wants: dict[str, Delta] = {}
    ends: list[tuple[str, bool]] = []
    for want in (want for change in chosen for want in change.undoing):
        wants[want.key] = want
        wants.update((needed.key, needed) for needed in git.needed_for(want))
        if want.kind is Kind.MOVE:
            ends += [(str(want.before), True), (str(want.after), True)]
        elif want.kind is Kind.FILE:
            ends.append((want.path, want.after is not None))
            folder = differences.live.get(want.path)
            if want.after is None and folder and folder.closed is Closed.UNREADABLE:
                wants.update((inner.key, inner) for inner in restorer.removal_of(want.path))
    for want in _folders_above(ends, differences.files):
        wants.setdefault(want.key, want)
    return list(wants.values())


def _folders_above(ends: list[tuple[str, bool]], files: Mapping[str, Delta]) -> Iterator[Delta]:
    """New folders go with their files, and one that was removed comes back if something is to be in it."""
    seen = set()
    for path, will_exist in ends:
        for above in (*ancestors(path), ""):
            if (above, will_exist) in seen:
                break
            seen.add((above, will_exist))
            if not (folder := files.get(above)):
                continue
            is_there = bool(folder.new and folder.new.is_folder)
            was_there = bool(folder.old and folder.old.is_folder)
            if (is_there and folder.old is None) or (was_there and not is_there and will_exist):
                yield folder.inverse()
