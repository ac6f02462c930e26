"""The files that a restore takes back may have the only copy of a stash or a commit. That then comes back in git."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from sssf.core.base.errors import GitError
from sssf.core.base.model.entry import Delta, Entry, Kind, compose
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.git.carried import Carried
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.tree.git import losses, refs
from sssf.core.store.tree.git.commits import Commits, as_git_has_it
from sssf.core.store.tree.later_work import new_ref_at
from sssf.core.store.tree.present import ref_name
from sssf.core.store.tree.store import Store


def with_dropped_history(workspace: Workspace, run: str, wants: list[Delta]) -> list[Delta]:
    records = workspace.ledger.load(PhaseRecord, run=run)
    goals = {want.path: want.new for want in wants if want.kind is Kind.FILE}
    wanted = {want.key for want in wants}
    due = list(_popped_stashes(records, goals, workspace.store))
    for record in records:
        for way in (way for way in record.branches if way.repo and way.key not in wanted):
            if branch := _branch_to_keep(way, goals, workspace.store):
                repos = workspace.archive.load(record.snapshot).repos.values()
                due += [branch, *(repo.objects_delta().inverse() for repo in repos if repo.dirs == way.repo)]
    return list({want.key: want for want in (*due, *wants)}.values())


def _popped_stashes(records: list[PhaseRecord], goals: Mapping[str, Entry | None], store: Store) -> Iterator[Delta]:
    left = (delta for record in records for delta in record.left)
    ways = compose(delta for delta in left if refs.is_stash(delta) or delta.kind is Kind.OBJECTS)
    popped = {way.repo for way in ways if refs.is_stash(way) and losses.was_popped_into(way, goals, store)}
    return (refs.keeping_newer_stashes(way.inverse()) for way in ways if way.repo in popped)


def _branch_to_keep(way: Delta, goals: Mapping[str, Entry | None], store: Store) -> Delta | None:
    """For a branch that the agent moved or deleted: a new one at its old tip, if those changes would be nowhere."""
    assert way.repo
    prefix, name, tip = way.repo.prefix, ref_name(way), str(way.before)
    with suppress(GitError):
        now = refs.read(way.repo)
        commits = Commits(way.repo, store)
        if not (stranded := commits.graph(frozenset([tip]), refs.kept_tips(now | refs.remotes(way.repo)))):
            return None
        head = refs.head_commit(now)
        changed = commits.between(stranded.base or commits.fork(tip, head), tip)
        paths = {path for path in changed if prefix + path in goals}
        carried = Carried(commits, [head, now.get(name, head)], [], lambda path: [as_git_has_it(goals[prefix + path])])
        if not carried.has_changes(paths, tip, stranded.base):
            return new_ref_at(tip, name, way.repo, now)
    return None
