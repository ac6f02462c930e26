"""What was in the user's stashes stays their uncommitted work, though a run put it in the files."""

from collections.abc import Iterable
from contextlib import suppress

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.entry import Delta, Kind
from sssf.core.base.system.git import isolated as git
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.commits import Commits, Edit, as_git_has_it


def taken_out(records: list[PhaseRecord]) -> list[str]:
    """The ids of the stashes that these phases popped or may have applied, and had not made."""
    lists = (delta for record in records for delta in record.left if delta.path == f".git/{refs.STASH}")
    popped = [stash for delta in lists for stash in refs.stashes_only_in(delta.before, delta.after)]
    applied = [stash for record in records for stash in record.applied]
    own = {stash for record in records for stash in record.stashed}
    return [stash for stash in dict.fromkeys(popped + applied) if stash not in own]


def edits_in(stashes: Iterable[str], commits: Commits) -> list[Edit]:
    # A path's last edit is that of its file, and any before it that of its index record.
    return [edit for stash in stashes for edit in {each.path: each for each in commits.stashed_in(stash)}.values()]


def edits_among(net: list[Delta], records: list[PhaseRecord], workspace: Workspace) -> list[Delta]:
    """Those of the stashes taken out that the files lacked before the `net` change, and have after it."""
    if not (stashes := taken_out(records)):
        return []
    changed = {delta.path: delta for delta in net}
    brought = []
    with suppress(*EXPECTED):
        commits = Commits(git.locate(str(workspace.root)), workspace.store)
        for edit in edits_in(stashes, commits):
            if delta := changed.get(edit.path):
                had, has = (commits.has_most_of(edit, as_git_has_it(side)) for side in (delta.old, delta.new))
                if has and not had:
                    brought.append(Delta(Kind.FILE, *edit))
    return brought
