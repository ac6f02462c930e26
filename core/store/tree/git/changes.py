"""How a repository's own state differs from its baseline."""

import os
import re
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import GitError, StoreError
from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.entry import Delta, Entry, Kind, is_within, same
from sssf.core.base.text import decode
from sssf.core.store.tree.git import losses, objects, reflog, refs, reftable
from sssf.core.store.tree.git.commits import Commits
from sssf.core.store.tree.git.history import HistoryCheck
from sssf.core.store.tree.git.index import Index, is_index_file
from sssf.core.store.tree.git.state import ALTERNATES, GitState
from sssf.core.store.tree.watcher import Watcher

_OWN_SETTINGS = regex(r"config\.worktree|info/(sparse-checkout|grafts)")
_SHARED_SETTINGS = regex(r"config|hooks(/.+)?|info/(exclude|attributes)", re.DOTALL)
_OPERATION = regex(r"(MERGE_HEAD|CHERRY_PICK_HEAD|REVERT_HEAD|BISECT_START|rebase-\w+|sequencer)(/.+)?")
_OPERATION_NOTES = regex(r"MERGE_\w+|AUTO_MERGE|REBASE_HEAD|ORIG_HEAD|BISECT_\w+")
_LOCK = regex(r"(index|HEAD|config|packed-refs|refs/.+)\.lock")
_RAW_REFS = regex(r"HEAD|commondir|packed-refs|refs/.+|logs/refs/stash|reftable/.+")
# Git's own folders are left out, since a branch or a worktree may have any name.
_KEY = regex(
    r"(?!(\.\./)?(refs|logs|worktrees|rr-cache)/).*(?<![a-z])(keys?|secrets?|credentials?|identit(y|ies)|pem)(?![a-z]).*"
)
_VITAL_TO_A_WORKTREE = regex(r"/[^/]+/(HEAD|index|commondir|gitdir)")
_SHARED_NAMES = ("config", "hooks", "info", "refs", "packed-refs", "reftable", "shallow")


IN_PROGRESS = "(in progress)"


def operation_of(path: str) -> str:
    """The file or folder that marks a merge, rebase or the like in progress, if this path is or lies in one."""
    names = path.split("/")
    return next((name for name in reversed(names[-3:]) if _OPERATION.fullmatch(name)), "")


def belongs_to_operation(path: str) -> bool:
    return bool(operation_of(path) or _OPERATION_NOTES.fullmatch(path.rpartition("/")[2]))


class Nature(Enum):
    ALTERED = auto()
    # Nothing that was there is gone.
    NEW = auto()
    # The files of a merge, a rebase or the like.
    IN_PROGRESS = auto()
    # A ref or a file of settings that all of the repository's work trees share.
    SHARED_REF = auto()
    SHARED_FILE = auto()
    FORCED_PUSH = auto()
    # The same, where the remote branch had changes from before the run that are now carried nowhere.
    PUSHED_OVER_WORK = auto()
    # A key that a tool such as git-crypt keeps in git's folder was deleted or overwritten.
    KEY_DESTROYED = auto()


class GitChange(NamedTuple):
    """`name` is the ref's, or the file's within git's folder."""

    path: str
    deltas: tuple[Delta, ...]
    nature: Nature
    note: str = ""
    name: str = ""


class GitComparison:
    """Compares one repository with its baseline, again and again, redoing only what has changed."""

    def __init__(self, root: str, base: GitState, watcher: Watcher) -> None:
        self._root = root
        self._watcher = watcher
        self.base = base
        self.now = base
        self.index = base.index
        self._index_version = base.index_version
        self._staged: list[Delta] | None = []
        self._history = HistoryCheck(base)
        self._forced: dict[losses.Push, bool] = {}
        self._over_work: dict[object, bool] = {}
        self._name = f"{base.dirs.prefix}.git"
        # The list of the object files that are held: the baseline's, and those that have come since.
        self.objects = base.objects
        self._held_for: object = (base.refs, [], objects.packs(base.dirs.common_dir))
        self._seen_refs = {refs.STASH}
        self.baseline_refs = base.refs
        self.logs: dict[str, list[reflog.Move]] = {}
        # The baseline, with the records that have gone of worktrees that others added later.
        self.with_later_worktrees = base

    def compare(
        self, thorough: bool, baseline_of: Callable[[Delta], str | None]
    ) -> tuple[list[GitChange], list[Delta]]:
        """The changes to git's own state, and the changed index records.

        `baseline_of` is given each ref's way from the snapshot to now, and says from which value to compare it.
        """
        base = self.base
        self.now = now = GitState.read(base.dirs, base.store, self._watcher, self.now)
        missing = [place for place, entry in base.files.items() if _is_missing(place, entry, now.files.get(place))]
        locked = self._locked()
        broken = any(self._relative(place) in ("HEAD", "refs") for place in missing)
        if broken or (missing and now.identity != base.identity and self._history.check(now)):
            rebuilt = (self.file_delta(place)._replace(lasting=True) for place in missing)
            deltas = (*rebuilt, *locked, self.objects_delta())
            return [GitChange(self._name, deltas, Nature.ALTERED, "the repository was removed or damaged")], []
        changes = self._files() + self._cut_off_worktrees()
        if locked:
            # No ref can be written until this is mended, so the refs are compared after that.
            changes.append(GitChange(self._name, tuple(locked), Nature.ALTERED, "git's folder was made read-only"))
        elif (thorough or not now.refs or self._history.damage) and (damage := self._history.check(now)):
            lenders = [self.file_delta(f"{base.dirs.common_dir}/{ALTERNATES}")] if base.lenders != now.lenders else []
            changes.append(GitChange(f"{self._name}/objects", (self.objects_delta(), *lenders), Nature.ALTERED, damage))
        elif now.refs:
            self.logs = reflog.since(base, now)
            changes += self._refs(baseline_of) + self._shallow()
        if (staged := self._staged_deltas()) is None:
            names = [place for place in base.files if is_index_file(self._relative(place))]
            deltas = tuple(map(self.file_delta, names or [f"{base.dirs.git_dir}/index"]))
            changes.append(GitChange(f"{self._name}/index", deltas, Nature.ALTERED, "the index was removed or damaged"))
        elif now.refs and not self._history.damage and self._may_have_new_objects(staged):
            self.hold_new_objects()
        return changes, staged or []

    def note_written(self, places: Iterable[str]) -> None:
        """A ref among these files is compared too, though it came and went with no look in between."""
        names = (name for name in map(self._relative, places) if not name.endswith(".lock"))
        self._seen_refs.update(name for name in names if name.startswith((refs.BRANCHES, refs.TAGS)))

    def _may_have_new_objects(self, staged: list[Delta]) -> bool:
        """Since the last call. Packs count, as a repack can take objects away while they are being linked."""
        earlier, self._held_for = self._held_for, (self.now.refs, staged, objects.packs(self.base.dirs.common_dir))
        return self._held_for != earlier

    def hold_new_objects(self) -> None:
        """Someone else may have committed or staged them, and the agent may yet remove them."""
        with suppress(OSError, StoreError):
            self.objects = objects.hold_more(self.base.store, self.base.dirs, self.objects)

    @property
    def is_half_way(self) -> bool:
        """Whether git has staged changes for a commit that is still to be made."""
        names = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD", "SQUASH_MSG")
        return any(f"{self.base.dirs.git_dir}/{name}" in self.now.files for name in names)

    @property
    def autostashes(self) -> list[str]:
        """The uncommitted work that a merge or a rebase has put aside since the baseline, until it ends."""
        found = []
        for name in ("rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"):
            place = f"{self.base.dirs.git_dir}/{name}"
            if place in self.now.files and not same(self.base.files.get(place), self.now.files[place]):
                with suppress(OSError):
                    found += re.findall(r"^[0-9a-f]+$", decode(Path(place).read_bytes()), re.MULTILINE)
        return found

    def unchanged_settings(self, places: Iterable[str]) -> list[GitChange]:
        """Those of these places that are hooks or config, and as the baseline has them."""
        deltas = {self._relative(place): self.file_delta(place) for place in places}
        return [
            GitChange(f"{self._name}/{name}", (delta,), Nature.SHARED_FILE, name=name)
            for name, delta in deltas.items()
            if _SHARED_SETTINGS.fullmatch(name) and same(delta.before, delta.after)
        ]

    def log_of(self, name: str) -> Delta:
        """The change to the file that is written for each line of this ref's log."""
        dirs = self.base.dirs
        own_file = f"{dirs.git_dir if name == 'HEAD' else dirs.common_dir}/logs/{name}"
        return self.file_delta(reflog.tables_list(self.base, name) or own_file)

    def logged_by(self, edit: Delta, name: str) -> list[reflog.Move]:
        """The lines that one edit of that file added."""
        old, new = (self.base.store.read(side.oid) if side else b"" for side in (edit.old, edit.new))
        if not reflog.tables_list(self.base, name):
            return reflog.gained(old, new)
        return [
            move for move in self.logs[name] if reftable.last_number(old) < move.number <= reftable.last_number(new)
        ]

    def objects_delta(self) -> Delta:
        return self.base.objects_delta()._replace(before=self.objects)

    def new_locks(self) -> list[str]:
        return [
            place for place in self.now.files.keys() - self.base.files.keys() if _LOCK.fullmatch(self._relative(place))
        ]

    def _relative(self, place: str) -> str:
        dirs = self.base.dirs
        if is_within(place, dirs.git_dir):
            return place[len(dirs.git_dir) + 1 :]
        name = place[len(dirs.common_dir) + 1 :]
        # In a linked worktree, the rest of the common folder is the main worktree's own.
        shared = name.split("/")[0] in _SHARED_NAMES
        return name if shared and name != "info/sparse-checkout" else f"../{name}"

    def file_delta(self, place: str) -> Delta:
        path = place.removeprefix(f"{self._root}/")
        return Delta(Kind.FILE, path, self.base.files.get(place), self.now.files.get(place))

    def _locked(self) -> list[Delta]:
        """What its owner can no longer write, with the mode to go back to."""
        deltas = []
        for place, entry in self.now.files.items():
            needed = stat.S_IRWXU if entry.is_folder else stat.S_IRUSR | stat.S_IWUSR
            if entry.mode & needed == needed:
                continue
            name = self._relative(place)
            old = self.base.files.get(place)
            if old and stat.S_IFMT(old.mode) == stat.S_IFMT(entry.mode):
                mode = old.mode
            else:
                mode = entry.mode | needed if entry.is_folder else entry.mode
            has_own_row = not entry.is_folder and (is_index_file(name) or self._nature(name) is not None)
            if mode & needed & ~entry.mode and not has_own_row:
                deltas.append(self.file_delta(place)._replace(before=entry._replace(mode=mode)))
        return deltas

    def _files(self) -> list[GitChange]:
        old = self.base.files
        new = self.now.files
        differing = sorted(place for place in old.keys() | new.keys() if not same(old.get(place), new.get(place)))
        changes = []
        operation = []
        notes = []
        for place in differing:
            name = self._relative(place)
            delta = self.file_delta(place)
            if name.endswith(".lock") and not name.startswith("hooks/"):
                continue
            if _OPERATION.fullmatch(name):
                operation.append(delta)
            elif _OPERATION_NOTES.fullmatch(name):
                notes.append(delta)
            elif not delta.is_folder and (nature := self._nature(name)):
                changes.append(GitChange(f"{self._name}/{name}", (delta,), nature, name=name))
            elif _KEY.fullmatch(name) and delta.old and delta.old.has_bytes and not _has_same_bytes(delta):
                note = f"a key in git's folder was {'overwritten' if delta.new else 'deleted'}"
                changes.append(GitChange(delta.path, (delta,), Nature.KEY_DESTROYED, note, name))
        if operation:
            changes.append(GitChange(f"{self._name}/{IN_PROGRESS}", (*operation, *notes), Nature.IN_PROGRESS))
        return changes

    def _cut_off_worktrees(self) -> list[GitChange]:
        """Other worktrees that are still there without their HEAD or index. Git removes a worktree before those."""
        known = self.with_later_worktrees
        records = f"{self.base.dirs.common_dir}/worktrees"
        files = ((place, entry) for place, entry in known.files.items() if is_within(place, records))
        missing = [place for place, entry in files if _is_missing(place, entry, self.now.files.get(place))]
        vital = (place for place in missing if _VITAL_TO_A_WORKTREE.fullmatch(place.removeprefix(records)))
        changes = []
        for folder in sorted(filter(self._is_linked_to, set(map(os.path.dirname, vital)))):
            gone = (place for place in missing if place == records or is_within(place, folder))
            deltas = [self.file_delta(place)._replace(before=known.files[place], lasting=True) for place in gone]
            name = f"worktrees/{os.path.basename(folder)}"
            note = "another worktree was cut off from the repository"
            changes.append(
                GitChange(f"{self._name}/{name}", (*deltas, self.objects_delta()), Nature.ALTERED, note, name)
            )
        return changes

    def _is_linked_to(self, folder: str) -> bool:
        """Whether the worktree of this folder of records still points to it."""
        with suppress(KeyError, OSError):
            link = Path((self.now.worktree_links | self.with_later_worktrees.worktree_links)[folder])
            target = decode(link.read_bytes()).removeprefix("gitdir: ").rstrip("\n")
            return os.path.realpath(link.parent / target) == folder
        return False

    def _nature(self, name: str) -> Nature | None:
        """None for a file whose changes do not matter."""
        if _SHARED_SETTINGS.fullmatch(name):
            return Nature.SHARED_FILE
        # When git cannot read the refs, their files are compared instead.
        if _OWN_SETTINGS.fullmatch(name) or (not self.now.refs and _RAW_REFS.fullmatch(name)):
            return Nature.ALTERED
        return None

    def _refs(self, baseline_of: Callable[[Delta], str | None]) -> list[GitChange]:
        new = self.now.refs
        ways = {
            name: Delta(Kind.REF, f"{self._name}/{name}", self.base.refs.get(name), new.get(name), self.base.dirs)
            for name in self.base.refs.keys() | new.keys() | self._seen_refs
        }
        self._seen_refs.update(new)
        self.baseline_refs = old = {name: value for name, way in ways.items() if (value := baseline_of(way))}
        branch = refs.branch_of(old)
        changes = []
        for name in sorted(old.keys() | new.keys()):
            before = old.get(name)
            after = new.get(name)
            is_anothers = name in self.now.elsewhere and name != branch and after is not None
            if before == after or is_anothers:
                continue
            nature = Nature.ALTERED if name in (branch, "HEAD") else Nature.SHARED_REF
            note = ""
            if name == refs.STASH:
                nature, note, before = _stash(before, after)
            elif before is None and not name.startswith(refs.REPLACEMENTS):
                nature = Nature.NEW
                note = "a new ref, left alone"
            elif name.startswith(refs.NOTES) and after and losses.only_adds_notes(self.base, str(before), after):
                nature = Nature.NEW
                note = "new notes, left alone"
            path = f"{self._name}/{name}"
            delta = Delta(Kind.REF, path, before, after, self.base.dirs)
            changes.append(GitChange(path, (delta,), nature, note, name))
        return changes

    def _shallow(self) -> list[GitChange]:
        base = self.base
        delta = self.file_delta(f"{base.dirs.common_dir}/shallow")
        if same(delta.before, delta.after):
            return []
        path = f"{self._name}/shallow"
        try:
            mended = self._history.mended_shallow_list()
        except (GitError, StoreError):
            return [GitChange(path, (delta,), Nature.ALTERED, "the depth of the history was changed")]
        if mended is None:
            note = "newly fetched history is shallow; `git fetch --unshallow` gets the rest"
            return [] if delta.old else [GitChange(path, (delta,), Nature.NEW, note)]
        goal = None
        if content := "".join(f"{commit}\n" for commit in mended).encode():
            goal = base.store.hold_bytes(content, stat.S_IFREG | 0o644, base.dirs.algorithm)
        return [GitChange(path, (delta._replace(before=goal),), Nature.ALTERED, "the history was cut short")]

    def forced_pushes(self, every_push: list[losses.Push]) -> list[GitChange]:
        """Among these, which are the agent's, oldest first."""
        dirs = self.base.dirs
        by_ref: dict[str, list[losses.Push]] = {}
        for push in filter(self._was_forced, every_push):
            by_ref.setdefault(push.ref, []).append(push)
        changes = []
        for name, pushes in by_ref.items():
            to_branch = [push for push in every_push if push.ref == name]
            last = to_branch[-1].pushed
            # What the agent itself pushed, it may replace.
            found_there = {push.displaced for push in to_branch} - {"", *(push.pushed for push in to_branch)}
            if not any(self._was_forced(losses.Push(name, tip, last)) for tip in found_there):
                continue
            path = f"{self._name}/{name}"
            first = pushes[0].displaced
            displaced = ", ".join(Commits(dirs, self.base.store).describe(push.displaced) for push in pushes)
            note = f"a forced push to {name.removeprefix('refs/remotes/')} displaced {displaced}. "
            note += f"`git branch displaced {first[:12]}` keeps it"
            delta = Delta(Kind.REF, path, first, pushes[-1].pushed, dirs)
            nature = Nature.PUSHED_OVER_WORK if self._pushed_over_work(found_there, last) else Nature.FORCED_PUSH
            changes.append(GitChange(path, (delta,), nature, note, name))
        return changes

    def _was_forced(self, push: losses.Push) -> bool:
        if push not in self._forced:
            self._forced[push] = losses.was_forced(self.base, push)
        return self._forced[push]

    def _pushed_over_work(self, found_there: set[str], pushed: str) -> bool:
        question = (frozenset(found_there), pushed, frozenset(self.now.refs.items()))
        if question not in self._over_work:
            answers = (losses.is_carried_nowhere(self.now, tip, pushed) for tip in found_there)
            self._over_work = {question: any(answers)}
        return self._over_work[question]

    def _staged_deltas(self) -> list[Delta] | None:
        base = self.base
        if self.now.index_id == base.index_id:
            self.index = base.index
            self._staged = []
        elif self.now.index_version != self._index_version or self._staged is None:
            self._staged = None
            with suppress(GitError, OSError):
                if self.now.index_id is not None:
                    self.index = Index.on_disk(base.store, base.dirs)
                    self._staged = [
                        Delta(Kind.INDEX, base.dirs.prefix + path, before, after, base.dirs)
                        for path, (before, after) in base.index.differences(self.index).items()
                    ]
        self._index_version = self.now.index_version
        return self._staged


def _has_same_bytes(delta: Delta) -> bool:
    return bool(delta.old and delta.new and delta.old.oid == delta.new.oid)


def _is_missing(place: str, old: Entry, new: Entry | None) -> bool:
    return not place.endswith(".lock") and (new is None or (old.is_folder and not new.is_folder))


def _stash(before: str | None, after: str | None) -> tuple[Nature, str, str | None]:
    """Also returns the list to go back to: the old entries, with any new ones left on top."""
    if refs.keeps_every_stash(before, after):
        return Nature.NEW, "a new stash, left alone", before
    return Nature.SHARED_REF, "a stash was dropped", refs.merged_stashes(None, after, before)
