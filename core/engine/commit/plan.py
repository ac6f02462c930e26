"""Working out a commit of what a run changed, with nothing of the user's own staged or unstaged work."""

import os
import stat
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.diff import FEWEST_IN_A_BLOCK
from sssf.core.base.model.entry import Delta, Entry, Kind, same
from sssf.core.base.model.merge import Conflict, carry_over
from sssf.core.base.system.folding import Spellings, folds_names
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode, encode
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.stashes import edits_in
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.commits import Commits, Edit
from sssf.core.store.tree.git.commits import by_path as edits_of_paths
from sssf.core.store.tree.git.index import Index
from sssf.core.store.tree.store import Store

_IN_PROGRESS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


class Blob(NamedTuple):
    mode: str
    oid: str


def index_record(blob: Blob | None) -> str | None:
    return f"H {blob.mode} {blob.oid} 0" if blob else None


def files_of(root: Path, commit: str | None) -> dict[str, Blob]:
    if not commit:
        return {}
    files = {}
    for item in decode(git.git("ls-tree", "-r", "-z", commit, cwd=root)).split("\0")[:-1]:
        record, _, path = item.partition("\t")
        mode, _, oid = record.split()
        files[path] = Blob(mode, oid)
    return files


@dataclass
class CommitPlan:
    """Each path as git spells it. A goal of None is a deletion, and `shared` files also hold the user's work."""

    head: str | None
    goals: dict[str, Blob | None] = field(default_factory=dict)
    shared: list[str] = field(default_factory=list)
    index_before: dict[str, str | None] = field(default_factory=dict)
    index_after: dict[str, str | None] = field(default_factory=dict)
    nested: list[str] = field(default_factory=list)


class Planner:
    """`origin` is the tree before the run, when all that was staged was the user's. `first` differs after a resume."""

    def __init__(self, root: Path, store: Store, snapshot: Snapshot, origin: Snapshot, first: Snapshot) -> None:
        self._root = root
        self._store = store
        self._objects = _GitObjects(root)
        self._origin = origin
        self._first = first
        self._repo = snapshot.repos[""].dirs
        self._inner_repos = tuple(prefix for prefix in snapshot.repos if prefix)
        self._head = refs.head_commit(refs.read(self._repo))
        self._tree = files_of(root, self._head)
        self._index = Index.on_disk(store, self._repo).records()

    def plan(self, deltas: Iterable[Delta], stashes: Iterable[str] = ()) -> CommitPlan:
        """The commit, and the index that goes with it. Raises if they cannot be had, and changes neither.

        What was in the `stashes` is the user's uncommitted work, though the run put it in the files.
        """
        for name in _IN_PROGRESS:
            if os.path.exists(f"{self._repo.git_dir}/{name}"):
                raise PhaseFailed(f"nothing was committed, since a merge or rebase is in progress (.git/{name})")
        files = [delta for delta in deltas if delta.kind is Kind.FILE]
        plan = CommitPlan(self._head, nested=sorted({d.path for d in files if d.path.startswith(self._inner_repos)}))
        by_path = self._edits_by_path(delta for delta in files if not delta.path.startswith(self._inner_repos))
        if folds_names(self._root):
            by_path = self._as_git_spells(by_path)
        ignored = self._ignored(path for path, edits in by_path.items() if path not in self._tree and edits[-1].new)
        stashed = edits_of_paths(edits_in(stashes, Commits(self._repo, self._store)))
        tangled = []
        for path, edits in by_path.items():
            try:
                if path not in ignored:
                    self._add(plan, path, edits, stashed.get(path, ()))
            except Conflict:
                tangled.append(path)
        if tangled:
            raise PhaseFailed(
                f"nothing was committed: in {', '.join(tangled)}, the run's change cannot be separated from your own"
                " uncommitted work. Both are still in the tree."
            )
        return plan

    def _edits_by_path(self, deltas: Iterable[Delta]) -> dict[str, list[Delta]]:
        """Edits that follow each other become one. Between any two that remain, the user changed the file."""
        by_path: dict[str, list[Delta]] = defaultdict(list)
        for delta in deltas:
            edits = by_path[delta.path]
            if edits and self._is_committed(edits[-1]):
                # The user may have committed the file as the run left it. Only what follows is still to commit.
                edits.clear()
            if edits and same(edits[-1].after, delta.before):
                edits[-1] = edits[-1]._replace(after=delta.after)
            else:
                edits.append(delta)
        return by_path

    def _is_committed(self, edit: Delta) -> bool:
        entry = edit.new
        if not entry or not entry.has_bytes or self._tree.get(edit.path) != Blob(_mode(entry, None, None), entry.oid):
            return False
        first = self._first.repos[""].committed(edit.path)
        old = edit.old.oid if edit.old and edit.old.has_bytes else None
        if old == first:
            return entry.oid != first
        # With no new line, the edit only put the user's work aside, which a later phase may bring back.
        known = (self._store.read(oid).splitlines() for oid in (old, first) if oid)
        return bool(set(self._store.read(entry.oid).splitlines()).difference(*known))

    def _add(self, plan: CommitPlan, path: str, edits: list[Delta], stashed: Iterable[Edit]) -> None:
        committed = goal = self._tree.get(path)
        # Versions that had the user's work in them, each beside the same without it.
        shared: list[tuple[Blob | None, Blob | None]] = []
        for edit in edits:
            before = self._blob(path, edit.old, committed)
            carried = self._carry(before, self._blob(path, edit.new, committed, edit.old), goal)
            # The agent may have wiped that work, and now copied it back.
            for mixed, pure in shared:
                if self._has_lines_of(carried, mixed, pure):
                    carried = self._carry(mixed, pure, carried)
            if before != goal:
                shared.append((before, goal))
            goal = carried
        for each in stashed:
            mixed, pure = (self._blob(path, side, committed) for side in (each.new, each.old))
            was_committed = committed == mixed or self._has_lines_of(committed, mixed, pure)
            if not was_committed and (goal == mixed or self._has_lines_of(goal, mixed, pure)):
                goal = self._carry(mixed, pure, goal)
                shared.append((mixed, pure))
        staged = self._staged(path)
        if goal == committed:
            return
        # A version that the agent staged along the way is not the user's staged work.
        staged_by_agent = not shared and self._index.get(path) != self._staged_at_first.get(path)
        plan.index_after[path] = index_record(goal if staged_by_agent else self._carry(committed, goal, staged))
        plan.index_before[path] = self._index.get(path)
        plan.goals[path] = goal
        if shared:
            plan.shared.append(path)

    def _has_lines_of(self, version: Blob | None, mixed: Blob | None, pure: Blob | None) -> bool:
        """Whether it has all the lines that only `mixed` has, or a block's worth of them."""
        found, all_lines, common = (
            set(self._objects.read(each.oid).splitlines() if each else ()) for each in (version, mixed, pure)
        )
        own = all_lines - common
        return len(own & found) >= min(len(own), FEWEST_IN_A_BLOCK) > 0

    def _staged(self, path: str) -> Blob | None:
        if path not in self._index:
            return None
        tag, mode, oid, stage, *further_stages = self._index[path].split()
        if further_stages or stage != "0":
            raise Conflict
        return None if tag == "I" else Blob(mode, oid)

    @cached_property
    def _staged_at_first(self) -> dict[str, str]:
        return self._origin.repos[""].index.records()

    def _as_git_spells(self, by_path: dict[str, list[Delta]]) -> dict[str, list[Delta]]:
        """Where names fold, the disk may spell a file another way than git. Only a rename gives git a new spelling."""
        precomposes = git.setting(self._root, "core.precomposeUnicode", "--type=bool") == "true"
        known = [*self._tree, *self._index]

        def spelled(path: str, spellings: Spellings) -> str:
            return spellings.of(unicodedata.normalize("NFC", path) if precomposes else path)

        exact = set(known)
        before = Spellings(known)
        deleted = {
            path: path if path in exact else spelled(path, before) for path, edits in by_path.items() if _is_gone(edits)
        }
        gone = set(deleted.values())
        after = Spellings(path for path in known if path not in gone)
        kept = {path: path if path in exact else spelled(path, after) for path in by_path if path not in deleted}
        # Deletions go first, so that a rename to the spelling that git already has becomes one edit.
        names = deleted | kept
        return self._edits_by_path(edit._replace(path=name) for path, name in names.items() for edit in by_path[path])

    def _ignored(self, paths: Iterable[str]) -> set[str]:
        asked = encode("".join(f"./{path}\0" for path in paths))
        answer = git.attempt("check-ignore", "-z", "--stdin", cwd=self._root, env=git.PLAIN_PATHS, stdin=asked)
        return {path.removeprefix("./") for path in decode(answer.stdout).split("\0")}

    def _blob(
        self, path: str, entry: Entry | None, committed: Blob | None, earlier: Entry | None = None
    ) -> Blob | None:
        """The entry as git would store it, with the user's filters and line-ending rules."""
        if not entry or not entry.has_bytes:
            return None
        mode = _mode(entry, committed, earlier)
        if committed and entry.oid == committed.oid:
            return Blob(mode, entry.oid)
        # Git leaves CRLF alone in a file that was committed with it.
        had_crlf = earlier and committed and earlier.oid == committed.oid and b"\r\n" in self._store.read(earlier.oid)
        how = "--no-filters" if entry.is_link or had_crlf else f"--path={path}"
        return Blob(mode, self._objects.write(self._store.read(entry.oid), how))

    def _carry(self, before: Blob | None, after: Blob | None, onto: Blob | None) -> Blob | None:
        old, new, target = (Entry(int(blob.mode, 8), blob.oid) if blob else None for blob in (before, after, onto))
        merged = carry_over(old, new, target, self._objects)
        return Blob(f"{merged.mode:o}", merged.oid) if merged else None


class _GitObjects(NamedTuple):
    root: Path

    def read(self, oid: str) -> bytes:
        return git.git("cat-file", "blob", oid, cwd=self.root)

    def put_bytes(self, data: bytes, algorithm: str) -> str:
        return self.write(data, "--no-filters")

    def write(self, data: bytes, filters: str) -> str:
        return git.line(git.git("hash-object", "-w", filters, "--stdin", cwd=self.root, stdin=data))


def _is_gone(edits: list[Delta]) -> bool:
    return edits[-1].new is None


def _mode(entry: Entry, committed: Blob | None, earlier: Entry | None) -> str:
    """A file keeps its committed mode unless the run changed it, since some file systems report a wrong one."""
    if entry.is_link:
        return "120000"
    was_changed = earlier is not None and (earlier.mode ^ entry.mode) & stat.S_IXUSR
    if committed and committed.mode.startswith("100") and not was_changed:
        return committed.mode
    return "100755" if entry.mode & stat.S_IXUSR else "100644"
