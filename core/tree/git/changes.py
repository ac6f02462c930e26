"""How a repository's own state differs from its baseline."""

import os
import re
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from sssf.core.errors import GitError, StoreError
from sssf.core.text import decode
from sssf.core.tree.entry import Delta, Kind, same
from sssf.core.tree.git import command as git
from sssf.core.tree.git import objects, refs
from sssf.core.tree.git.index import Index, is_index_file
from sssf.core.tree.git.state import GitState
from sssf.core.tree.watcher import Watcher

_SETTINGS = re.compile(r"config(\.worktree)?|hooks(/.+)?|info/(exclude|attributes|sparse-checkout)", re.DOTALL)
_OPERATION = re.compile(r"(MERGE_HEAD|CHERRY_PICK_HEAD|REVERT_HEAD|BISECT_START|rebase-\w+|sequencer)(/.+)?")
_OPERATION_NOTES = re.compile(r"MERGE_\w+|AUTO_MERGE|REBASE_HEAD|ORIG_HEAD|BISECT_\w+")
_LOCK = re.compile(r"(index|HEAD|config|packed-refs|refs/.+)\.lock")
_RAW_REFS = re.compile(r"HEAD|commondir|packed-refs|refs/(heads|tags)/.+|reftable/.+")


class Nature(Enum):
    ALTERED = auto()
    NEW = auto()
    # The checked-out branch, or a detached HEAD, points at another commit.
    TIP = auto()


class GitChange(NamedTuple):
    path: str
    deltas: tuple[Delta, ...]
    nature: Nature
    note: str


class GitComparison:
    """Compares one repository with its baseline, again and again, redoing only what has changed."""

    def __init__(self, root: str, base: GitState, watcher: Watcher) -> None:
        self._root, self.base, self._watcher = root, base, watcher
        self.now = base
        self.index = base.index
        self._index_id = base.index_id
        self._staged: list[Delta] | None = []
        self._history: tuple[set[str], bool] = (set(), True)
        self._name = f"{base.dirs.prefix}.git"

    def compare(self, thorough: bool) -> tuple[list[GitChange], list[Delta]]:
        """The changes to git's own state, and the changed index records."""
        base = self.base
        self.now = now = GitState.read(base.dirs, base.store, self._watcher, self.now)
        missing = [
            place
            for place, entry in base.files.items()
            if (place not in now.files or entry.is_folder > now.files[place].is_folder) and not place.endswith(".lock")
        ]
        broken = any(self._relative(place) in ("HEAD", "refs") for place in missing)
        if broken or (missing and now.identity != base.identity and not self._history_is_whole()):
            deltas = (*(self._file(place)._replace(lasting=True) for place in missing), self.objects_delta())
            return [GitChange(self._name, deltas, Nature.ALTERED, "the repository was removed or damaged")], []
        changes = self._files()
        if (thorough or not now.refs or not self._history[1]) and not self._history_is_whole():
            note = "commits or files are missing from the history"
            changes.append(GitChange(f"{self._name}/objects", (self.objects_delta(),), Nature.ALTERED, note))
        elif now.refs:
            changes += self._refs()
        if (staged := self._staged_deltas()) is None:
            names = [place for place in base.files if is_index_file(self._relative(place))]
            deltas = tuple(map(self._file, names or [f"{base.dirs.git_dir}/index"]))
            changes.append(GitChange(f"{self._name}/index", deltas, Nature.ALTERED, "the index was removed or damaged"))
        return changes, staged or []

    def objects_delta(self) -> Delta:
        return Delta(Kind.OBJECTS, f"{self._name}/objects", self.base.objects, None, self.base.dirs)

    def new_locks(self) -> list[str]:
        return [
            place for place in self.now.files.keys() - self.base.files.keys() if _LOCK.fullmatch(self._relative(place))
        ]

    def _relative(self, place: str) -> str:
        dirs = self.base.dirs
        if f"{place}/".startswith(f"{dirs.git_dir}/"):
            return place[len(dirs.git_dir) + 1 :]
        name = place[len(dirs.common_dir) + 1 :]
        # In a linked worktree, the rest of the common folder is the main worktree's own.
        shared = name.split("/")[0] in ("config", "hooks", "info", "refs", "packed-refs", "reftable")
        return name if shared and name != "info/sparse-checkout" else f"../{name}"

    def _file(self, place: str) -> Delta:
        path = place.removeprefix(f"{self._root}/")
        return Delta(Kind.FILE, path, self.base.files.get(place), self.now.files.get(place))

    def _files(self) -> list[GitChange]:
        old, new = self.base.files, self.now.files
        differing = sorted(place for place in old.keys() | new.keys() if not same(old.get(place), new.get(place)))
        changes, operation, notes = [], [], []
        for place in differing:
            name, delta = self._relative(place), self._file(place)
            if name.endswith(".lock") and not name.startswith("hooks/"):
                continue
            if found := _OPERATION.fullmatch(name):
                operation.append((found[1], delta))
            elif _OPERATION_NOTES.fullmatch(name):
                notes.append(delta)
            elif not delta.is_folder and self._matters(name, delta, place):
                changes.append(GitChange(f"{self._name}/{name}", (delta,), Nature.ALTERED, ""))
        if operation:
            deltas = (*(delta for _, delta in operation), *notes)
            note = "a merge, rebase or similar operation was begun, changed or ended"
            changes.append(GitChange(f"{self._name}/{operation[0][0]}", deltas, Nature.ALTERED, note))
        return changes

    def _matters(self, name: str, delta: Delta, place: str) -> bool:
        if name == "config":
            return not self._same_settings(delta, place)
        # When git cannot read the refs, their files are compared instead.
        return bool(_SETTINGS.fullmatch(name) or (not self.now.refs and _RAW_REFS.fullmatch(name)))

    def _same_settings(self, delta: Delta, place: str) -> bool:
        def settings(file: str) -> list[str]:
            listing = git.git("config", "--file", file, "--list", "-z")
            return [item for item in decode(listing).split("\0") if not item.startswith("branch.")]

        with suppress(GitError):
            if delta.old and delta.new and delta.old.mode == delta.new.mode:
                return settings(str(self.base.store.blobs / delta.old.oid)) == settings(place)
        return False

    def _refs(self) -> list[GitChange]:
        old, new = self.base.refs, self.now.refs
        branch = old["HEAD"].removeprefix(refs.SYMBOLIC) if old["HEAD"].startswith(refs.SYMBOLIC) else "HEAD"
        foreign = {*self.base.elsewhere, *self.now.elsewhere} - {branch}
        changes = []
        for name in sorted((old.keys() | new.keys()) - foreign):
            before, after = old.get(name), new.get(name)
            if before == after:
                continue
            nature, note = Nature.ALTERED, ""
            if name == refs.STASH:
                nature, note, before = _stash(before, after)
            elif name == branch and after and not after.startswith(refs.SYMBOLIC):
                nature = Nature.TIP
            elif before is None:
                nature, note = Nature.NEW, "a new ref, left alone"
            path = f"{self._name}/{name}"
            changes.append(GitChange(path, (Delta(Kind.REF, path, before, after, self.base.dirs),), nature, note))
        return changes

    def _staged_deltas(self) -> list[Delta] | None:
        base = self.base
        if self.now.index_id == base.index_id:
            self.index, self._staged = base.index, []
        elif self.now.index_id != self._index_id or self._staged is None:
            self._staged = None
            with suppress(GitError, OSError):
                if self.now.index_id is not None:
                    self.index = Index.on_disk(base.store, base.dirs)
                    self._staged = [
                        Delta(Kind.INDEX, base.dirs.prefix + path, before, after, base.dirs)
                        for path, (before, after) in base.index.differences(self.index).items()
                    ]
        self._index_id = self.now.index_id
        return self._staged

    def _history_is_whole(self) -> bool:
        """A repack removes object files too, so when some are gone, git must say whether any object went."""
        base = self.base
        try:
            gone = objects.lost(base.store, base.dirs, base.objects)
        except StoreError:
            return True
        if gone != self._history[0]:
            tips = [value for name, value in base.refs.items() if name.startswith(("refs/heads/", "refs/tags/"))]
            tips += [line.split()[0] for line in base.refs.get(refs.STASH, "").split("\n") if line]
            tips += filter(None, [refs.head_commit(base.refs)])
            options = ("--objects", "--quiet", "--missing=allow-promisor", "--indexed-objects", "--stdin")
            stdin = "".join(f"{tip}\n" for tip in tips).encode()
            whole = not gone or not git.attempt("rev-list", *options, env=git.inside(base.dirs), stdin=stdin).returncode
            self._history = (gone, whole and os.path.isdir(f"{base.dirs.common_dir}/objects"))
        return self._history[1]


def _stash(before: str | None, after: str | None) -> tuple[Nature, str, str | None]:
    """Also returns the list to go back to: the old entries, with any new ones left on top."""
    old, new = (value.split("\n") if value else [] for value in (before, after))
    if set(old) <= set(new):
        return Nature.NEW, "a new stash, left alone", before
    return Nature.ALTERED, "a stash was dropped", "\n".join(old + [entry for entry in new if entry not in old])
