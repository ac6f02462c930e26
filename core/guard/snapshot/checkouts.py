"""Child repositories and other worktrees, which are held as ignored data and never judged."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.entry import Entry, ancestors, is_within_any, parent
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.guard.snapshot.differences import Differences
from sssf.core.guard.snapshot.scope import SnapshotFacts, history_folder
from sssf.core.store.tree.git import objects
from sssf.core.store.tree.git.unreachable import Unreachable
from sssf.core.store.tree.ignore import IgnoreRules
from sssf.core.store.tree.manifest import Closed
from sssf.core.store.tree.store import Store
from sssf.core.store.tree.walk import identity


class Checkouts:
    def __init__(self, base: SnapshotFacts, differences: Differences, store: Store) -> None:
        self._base = base
        self._manifest = base.snapshot.manifest
        self._differences = differences
        self._store = store
        self._in_git: dict[tuple[str, str], bool] = {}
        self._rules: dict[str, IgnoreRules] = {}

    def of(self, path: str) -> str:
        """The folder of the checkout that this path lay in at the snapshot, if any."""
        top = self._base.data_folder(parent(path))
        for above in ancestors(path) if top else ():
            folder = self._manifest.get(above)
            if folder and (".git" in folder.subfolders or folder.get(".git")):
                return above
            if above == top:
                break
        return ""

    def later_of(self, path: str) -> str:
        """The folder of the checkout that this path lies in now, if that was made after the snapshot."""
        for above in ancestors(path):
            folder = self._differences.live.get(above)
            if folder and (folder.closed is Closed.WORKTREE or ".git" in folder.subfolders or folder.get(".git")):
                # A submodule that was not checked out was an empty folder.
                return "" if above in self._manifest and not self._manifest[above].is_empty else above
        return ""

    def is_in_a_live_worktree(self, path: str) -> bool:
        """Whether this lies in a worktree that is still there, where somebody else may be working."""
        if later := self.later_of(path):
            return self._differences.live[later].closed is Closed.WORKTREE
        checkout = self.of(path)
        return bool(checkout) and self._is_worktree(checkout) and self._is_still_there(f"{checkout}/.git")

    def is_in_history_folder(self, path: str) -> bool:
        """Whether this lies in the history folder of an ignored checkout, and that folder is still there."""
        folder = history_folder(path)
        return bool(folder) and self._base.facts(path).ignored and self._is_still_there(folder)

    def is_recoverable(self, path: str, entry: Entry) -> bool:
        """Whether git has this content, or the checkout's own build makes it."""
        checkout = self.of(path)
        if path == f"{checkout}/.git":
            return True
        if history_folder(path):
            return False
        inner = path.removeprefix(f"{checkout}/")
        boundary = self._base.boundary
        outputs = (f for f in ancestors(inner) if boundary.is_rebuildable_folder(f) or boundary.may_be_output_folder(f))
        is_built = any(self._rules_of(checkout).ignores(folder, True) for folder in outputs)
        return is_built or self._git_has(checkout, entry.oid)

    def ignores(self, checkout: str, path: str) -> bool:
        return self._rules_of(checkout).ignores(path.removeprefix(f"{checkout}/"), False)

    def recoverable_in_later_worktrees(self, files: Mapping[str, Entry]) -> set[str]:
        """Those of these files that git has, and that lay in a worktree which was added after the snapshot."""
        links = {path for path in files if path.endswith("/.git") and not self._manifest.entry(path)}
        worktrees = set(map(parent, links))
        inside = {path: entry.oid for path, entry in files.items() if worktrees and is_within_any(path, worktrees)}
        if inside:
            self._ask("", list(inside.values()))
        return links | {path for path, oid in inside.items() if self._in_git.get(("", oid))}

    def forget_what_git_has(self) -> None:
        """A stash that had some content may have been dropped since."""
        self._in_git.clear()

    def _came_after_the_snapshot(self, oid: str) -> bool:
        """The pool also gets the objects that are made during the phase."""
        name = f"objects/{oid[:2]}/{oid[2:]}"
        return (
            bool(oid)
            and (self._store.pool(self._base.snapshot.algorithm) / name).exists()
            and name not in self._first_objects
        )

    @cached_property
    def _first_objects(self) -> set[str]:
        with suppress(*EXPECTED):
            return objects.listed(self._store, self._base.snapshot.repos[""].objects)
        return set()

    def _is_worktree(self, checkout: str) -> bool:
        return ".git" not in self._manifest[checkout].subfolders

    def _is_still_there(self, path: str) -> bool:
        before = self._manifest.entry(path)
        now = self._differences.live.entry(path)
        if not before or not now or before.is_folder != now.is_folder:
            return False
        with suppress(OSError):
            if known := self._base.snapshot.data.get(path):
                return identity(f"{self._base.root}/{path}") == known
        return not before.is_folder or before.inode == now.inode

    def _rules_of(self, checkout: str) -> IgnoreRules:
        """The ignore rules at a checkout's top, as the snapshot holds them."""
        if checkout not in self._rules:
            text = ""
            with suppress(*EXPECTED):
                if entry := self._manifest.entry(f"{checkout}/.gitignore"):
                    text = decode(self._store.read(entry.oid))
            self._rules[checkout] = IgnoreRules("", {"": text}, "", fold_case=False)
        return self._rules[checkout]

    def _pool_has(self, oid: str) -> bool:
        """Whether it had this content at the snapshot."""
        if self._came_after_the_snapshot(oid):
            return False
        if ("", oid) not in self._in_git:
            self._ask("", self._changed_ids(""))
        return self._in_git.setdefault(("", oid), False)

    def _git_has(self, checkout: str, oid: str) -> bool:
        if not self._is_still_there(f"{checkout}/.git"):
            return self._pool_has(oid)
        if (checkout, oid) not in self._in_git:
            self._ask(checkout, self._changed_ids(checkout))
        return self._in_git.setdefault((checkout, oid), False)

    def _changed_ids(self, checkout: str) -> list[str]:
        prefix = f"{checkout}/" if checkout else ""
        deltas = (delta for path, delta in self._differences.files.items() if path.startswith(prefix))
        return [entry.oid for delta in deltas for entry in (delta.old, delta.new) if entry and entry.has_bytes]

    def _ask(self, checkout: str, names: list[str]) -> None:
        """Find out which of these ids a checkout has, in one process. With no checkout, the pool is asked."""
        names = [name for name in dict.fromkeys(names) if name and (checkout, name) not in self._in_git]
        self._in_git.update(((checkout, name), False) for name in names)
        if checkout:
            git_dir = f"{self._base.root}/{checkout}/.git"
        else:
            git_dir = str(self._store.pool(self._base.snapshot.algorithm))
        questions = os.fsencode("".join(f"{name}\n" for name in names))
        env = {"GIT_DIR": git_dir, **git.NO_USER_CONFIG}
        answers = git.attempt("cat-file", "--batch-check=%(objecttype)", env=env, stdin=questions).stdout.split(b"\n")
        blobs = {name for name, answer in zip(names, answers, strict=False) if answer == b"blob"}
        # The pool has no refs, so the repository is asked whether anything leads to them.
        snapshot = self._base.snapshot
        repository = git_dir if checkout else snapshot.repos[""].dirs.common_dir
        blobs -= Unreachable(repository, snapshot.taken).dangling(blobs)
        self._in_git.update(((checkout, name), True) for name in blobs)
