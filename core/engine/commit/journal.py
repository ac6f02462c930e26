"""A commit is written down before it is begun, so that however its process ends it is whole or absent.

The index is given the commit's files first. Until the commit is settled they are merely staged, and at no moment
does the index stage the commit's reverse.
"""

import os
from contextlib import closing
from dataclasses import replace

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Change
from sssf.core.base.model.entry import Delta, Kind
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.engine.commit.landings import Landing, branch_move, latest_commit_of
from sssf.core.engine.commit.plan import Blob, CommitPlan, files_of, index_record
from sssf.core.engine.workspace import Workspace
from sssf.core.guard import reverting
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Action, Journal, actions
from sssf.core.store.state.ledger import OPEN, Document
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.index import Index
from sssf.core.store.tree.hashing import hash_bytes
from sssf.core.store.tree.restore import Restorer


@dataclass
class PendingCommit(Document):
    """`id` is that of its phase."""

    KIND = "commit"

    id: str
    run: str
    repo: GitDirs
    plan: CommitPlan
    landing: Landing | None = None


@dataclass(frozen=True)
class Settled:
    """`stray` are the paths for which the commit was taken back."""

    commit: str | None = None
    stray: tuple[str, ...] = ()


class CommitJournal:
    def __init__(self, workspace: Workspace, pending: PendingCommit) -> None:
        self._workspace = workspace
        self._pending = pending
        self._plan = pending.plan
        self._root = workspace.root
        self._files = Journal(Restorer(str(self._root), workspace.store, pending.repo.algorithm), workspace.ledger)

    def begin(self) -> None:
        self._workspace.ledger.save(self._pending, OPEN)

    def stage(self) -> None:
        self._write_index(self._plan.index_after)

    def settle(self, git_succeeded: bool = False, *, after_crash: bool = False, may_undo: bool = True) -> Settled:
        """Call when git has ended, however it did. Safe to repeat. After a crash, the user may have worked since."""
        head = refs.head_commit(refs.read(self._pending.repo))
        made = head if git_succeeded and head != self._plan.head else self._find_own_commit(head)
        stray: list[str] = []
        if made and made == head:
            reformatted = self._differences(made)
            stray = self._stray(reformatted) if may_undo else []
            if stray:
                self._move_head_back(made)
                head = self._plan.head
                made = None
            else:
                self._rewrite_where_untouched({path: index_record(blob) for path, blob in reformatted.items()})
        if made or (git_succeeded and not stray):
            self._complete_landing(made)
        elif may_undo:
            self._withdraw(head, after_crash)
        git.attempt("update-index", "-q", "--refresh", cwd=self._root)
        return Settled(made, tuple(stray))

    def close(self) -> None:
        """Call once it is settled, and any work that a hook set aside is back. Until then, a recovery sees to both."""
        ledger = self._workspace.ledger
        ledger.drop(ledger.find(kind=PendingCommit.KIND, id=self._pending.id))

    def _find_own_commit(self, head: str | None) -> str | None:
        if not head or head == self._plan.head:
            return None
        since = [f"^{self._plan.head}"] if self._plan.head else []
        return latest_commit_of(self._workspace, self._pending.run, head, *since)

    def _differences(self, made: str) -> dict[str, Blob | None]:
        """What the commit has, where hooks made it differ from the plan."""
        tree = files_of(self._root, made)
        planned = files_of(self._root, self._plan.head) | self._plan.goals
        differing = (path for path in tree.keys() | planned.keys() if tree.get(path) != planned.get(path))
        return {path: tree.get(path) for path in differing}

    def _stray(self, differing: dict[str, Blob | None]) -> list[str]:
        """A hook may reformat the run's own files, in the tree too. It may add nothing of the user's."""
        if self._pending.landing:
            return sorted(differing)
        shared = set(self._plan.shared)
        own = self._plan.goals.keys() - shared
        return sorted(path for path, blob in differing.items() if path not in own or not self._is_in_tree(path, blob))

    def _is_in_tree(self, path: str, blob: Blob | None) -> bool:
        place = self._root / path
        if not blob:
            # The hook has only kept the file out of the commit.
            return True
        if place.is_symlink():
            return hash_bytes(os.fsencode(os.readlink(place)), self._pending.repo.algorithm) == blob.oid
        ways = ((), ("--no-filters",))
        return any(
            git.line(git.attempt("hash-object", *way, "--", path, cwd=self._root).stdout) == blob.oid for way in ways
        )

    def _move_head_back(self, made: str) -> None:
        if self._plan.head:
            git.git("update-ref", "-m", "sssf: take back", "HEAD", self._plan.head, made, cwd=self._root)
        else:
            git.git("update-ref", "-d", "HEAD", made, cwd=self._root)

    def _withdraw(self, head: str | None, after_crash: bool) -> None:
        """Put back the index and a landing's files, but for paths that someone else has committed meanwhile."""
        taken: set[str] = set()
        if head != self._plan.head:
            old = files_of(self._root, self._plan.head)
            new = files_of(self._root, head)
            taken = {path for path in self._plan.goals if old.get(path) != new.get(path)}
        self._rewrite_where_untouched({p: record for p, record in self._plan.index_before.items() if p not in taken})
        if action := self._landing_action():
            edited = set(self._files.changed_since(action.undoing)) if after_crash else set()
            self._files.apply(action, [want for want in action.undoing if want.path not in taken | edited])

    def _rewrite_where_untouched(self, records: dict[str, str | None]) -> None:
        if records:
            now = Index.on_disk(self._workspace.store, self._pending.repo).records()
            ours = self._plan.index_after
            self._write_index({p: record for p, record in records.items() if p in ours and now.get(p) == ours[p]})

    def _write_index(self, records: dict[str, str | None]) -> None:
        if records:
            Index.on_disk(self._workspace.store, self._pending.repo).rewrite(records, str(self._root))

    def _landing_action(self) -> Action | None:
        landing = self._pending.landing
        return next(iter(actions(self._workspace.ledger, id=landing.action)), None) if landing else None

    def _complete_landing(self, made: str | None) -> None:
        """The branch and the index join the landing's action, so that one undo takes back all three."""
        plan = self._plan
        repo = self._pending.repo
        action = self._landing_action()
        if made and action and not any(step.kind is Kind.REF for step in action.steps):
            action.pending = [branch_move(repo, plan.head, made)]
            for path, record in plan.index_after.items():
                action.pending.append(Delta(Kind.INDEX, path, plan.index_before[path], record, repo))
            self._files.abandon(action)
        if self._pending.landing:
            self._workspace.ledger.save(replace(self._pending.landing, commit=made or ""))


def put_back_shelved_work(guard: Guard, run: str, phase: str) -> None:
    """A hook manager clears the user's work out of the tree while it runs, and may be ended before it puts it back."""

    def was_shelved(change: Change) -> bool:
        return change.lost and change.file is not None and guard.scope.facts(change.path).tracked

    guard.rescan()
    reverting.revert(guard, was_shelved, Action("revert", run, phase), "sssf")


def settle_after_crash(workspace: Workspace, run: str, guard: Guard | None, rolling_back: bool) -> None:
    """Settle the commits that a crash left. Call once the run's processes and half-made actions are dealt with."""
    for pending in workspace.ledger.load(PendingCommit, run=run):
        if guard and rolling_back:
            guard.scanner.git.clear_stale_locks()
        journal = CommitJournal(workspace, pending)
        journal.settle(after_crash=True, may_undo=rolling_back)
        with closing(journal):
            if guard and rolling_back:
                put_back_shelved_work(guard, pending.run, pending.id)
