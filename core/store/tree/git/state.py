"""One repository's own state at one moment."""

import os
import time
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path

from sssf.core.base.errors import GitError, StoreError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, Entry, Kind, is_within, is_within_any
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.text import decode, encode
from sssf.core.store.tree.git import objects, refs
from sssf.core.store.tree.git.index import Index, is_index_file, scratch_repository
from sssf.core.store.tree.hashing import hash_path, is_settled
from sssf.core.store.tree.store import Store
from sssf.core.store.tree.walk import identity
from sssf.core.store.tree.watcher import GIT, Watcher

# Object files are linked, not copied, and each submodule's folder is a repository of its own.
_HELD_ANOTHER_WAY = ("objects", "lfs", "modules", "annex")
_LARGEST = 256 << 20
# History that is borrowed from other repositories is found through this file.
ALTERNATES = "objects/info/alternates"


@dataclass
class GitState:
    """`files` is keyed by absolute path. `refs` is empty when git could not read the repository.

    `elsewhere` are the branches that other work trees have checked out. Only a baseline has `held_at`, and
    `is_shared`, which says that the repository had other work trees then.
    """

    dirs: GitDirs
    store: Store
    files: dict[str, Entry] = field(default_factory=dict)
    refs: dict[str, str] = field(default_factory=dict)
    elsewhere: list[str] = field(default_factory=list)
    identity: str = ""
    objects: str = ""
    excludes: str = ""
    fold_case: bool = False
    held_at: float = 0
    is_shared: bool = False

    @classmethod
    def read(cls, dirs: GitDirs, store: Store, watcher: Watcher, earlier: "GitState | None") -> "GitState":
        state = cls(dirs, store)
        known = earlier.files if earlier else {}
        for place, status in _admin_files(dirs, watcher):
            entry = Entry.of(status)
            if (old := known.get(place)) and old == entry._replace(oid=old.oid):
                entry = old
            elif entry.has_bytes and entry.size <= _LARGEST:
                ctime = entry.ctime if is_settled(entry.ctime) else 0
                entry = entry._replace(oid=hash_path(place, entry.size, dirs.algorithm), ctime=ctime)
            state.files[place] = entry
        with suppress(FileNotFoundError, GitError):
            state.identity = identity(dirs.git_dir)
            if earlier and earlier.refs and state._ref_sources() == earlier._ref_sources():
                state.refs = earlier.refs
                state.elsewhere = earlier.elsewhere
            else:
                found = refs.read(dirs)
                state.elsewhere = refs.checked_out_elsewhere(dirs, found)
                state.refs = found
        return state

    def _ref_sources(self) -> dict[str, tuple[str, int]]:
        """With their times, since they may have changed while git read them, and have been changed back since."""
        index, folder = f"{self.dirs.git_dir}/index", f"{self.dirs.common_dir}/refs"
        return {
            place: (entry.oid, entry.mtime)
            for place, entry in self.files.items()
            if (entry.oid and place != index) or place.startswith(folder)
        }

    def hold(self, root: str, copy: bool) -> None:
        """Make this state a baseline: keep its files and objects, and read its ignore settings."""
        dirs = self.dirs
        if not self.refs:
            self.refs = refs.read(dirs)
        self.held_at = time.time()
        self.is_shared = bool(refs.work_trees(dirs).keys() - {dirs.git_dir})
        self.objects = objects.hold(self.store, dirs, copy)
        for place, entry in list(self.files.items()):
            if entry.oid and not (self.store.blobs / entry.oid).exists():
                try:
                    self.files[place] = self.store.hold(place, dirs.algorithm, entry)
                except FileNotFoundError:
                    del self.files[place]
        self.read_ignore_settings(root)

    def read_ignore_settings(self, root: str) -> None:
        dirs = self.dirs
        env = git.inside(dirs)
        wanted = r"^core\.(excludesfile|ignorecase)$"
        found = git.attempt("config", "--type=path", "-z", "--get-regexp", wanted, env=env).stdout
        items = (item.partition("\n") for item in decode(found).split("\0"))
        settings = {key: value for key, _, value in items}
        self.fold_case = settings.get("core.ignorecase", "").lower() in ("true", "yes", "on", "1")
        usual = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")
        personal = os.path.join(root, dirs.prefix, settings.get("core.excludesfile", usual))
        self.excludes = f"{read_rules(personal)}\n{read_rules(f'{dirs.common_dir}/info/exclude')}"

    def objects_delta(self) -> Delta:
        return Delta(Kind.OBJECTS, f"{self.dirs.prefix}.git/objects", self.objects, None, self.dirs)

    @property
    def with_pool(self) -> dict[str, str]:
        return self.store.with_pool(self.dirs)

    @cached_property
    def index(self) -> Index:
        """The held index. Only a baseline has one."""
        names = {os.path.basename(place): place for place in self.files if os.path.dirname(place) == self.dirs.git_dir}
        held = {name: str(self.store.blobs / self.files[names[name]].oid) for name in filter(is_index_file, names)}
        return Index(self.store, self.dirs, held)

    @cached_property
    def staged(self) -> dict[str, str]:
        """The held index's records."""
        return self.index.records()

    def staged_blob(self, path: str) -> str | None:
        """None for a path in conflict."""
        record = self.staged.get(path, "")
        return record.split()[2] if record.endswith(" 0") else None

    @property
    def head(self) -> str | None:
        return refs.head_commit(self.refs)

    @property
    def index_id(self) -> str | None:
        entry = self.files.get(f"{self.dirs.git_dir}/index")
        return entry.oid if entry else None

    @property
    def index_version(self) -> tuple[str, int] | None:
        """It differs after any write, even one of the same bytes."""
        entry = self.files.get(f"{self.dirs.git_dir}/index")
        return (entry.oid, entry.mtime) if entry else None

    @property
    def lenders(self) -> str | None:
        """The id of the list of repositories from which it borrows history."""
        entry = self.files.get(f"{self.dirs.common_dir}/{ALTERNATES}")
        return entry.oid if entry else None

    @cached_property
    def worktree_links(self) -> dict[str, str]:
        """Where each linked worktree's `.git` file lay, by the folder of its records."""
        links = {}
        for place, entry in self.files.items():
            folder, name = os.path.split(place)
            if name == "gitdir" and os.path.dirname(folder) == f"{self.dirs.common_dir}/worktrees":
                with suppress(OSError, StoreError):
                    link = self.store.read(entry.oid) if self.store.has_copy(entry.oid) else Path(place).read_bytes()
                    links[folder] = os.path.normpath(os.path.join(folder, decode(link).rstrip("\n")))
        return links

    def with_files(self, more: Mapping[str, Entry]) -> "GitState":
        """Its own versions stand."""
        return replace(self, files={**more, **self.files}) if more else self

    def wants_for_worktrees_in(self, paths: Collection[str], root: str) -> list[Delta]:
        """Git's own files about each worktree that comes back with these paths. Without them it would be dead."""
        gone = {folder: link for folder, link in self.worktree_links.items() if not os.path.lexists(folder)}
        folders = {folder for folder, link in gone.items() if is_within_any(link.removeprefix(f"{root}/"), paths)}
        return [
            Delta(Kind.FILE, place.removeprefix(f"{root}/"), None, entry)
            for place, entry in (self.files.items() if folders else ())
            if is_within_any(place, folders) and not place.endswith(".lock")
        ]

    @cached_property
    def _committed(self) -> list[bytes]:
        if not (commit := refs.head_commit(self.refs)):
            return []
        with scratch_repository(self.store, self.dirs) as env:
            return git.attempt("ls-tree", "-r", "-z", "--full-tree", commit, env=env).stdout.split(b"\0")[:-1]

    def committed(self, path: str) -> str | None:
        """The blob that HEAD has at this path."""
        wanted = encode(path)
        position = bisect_left(self._committed, wanted, key=lambda item: item.partition(b"\t")[2])
        if position == len(self._committed):
            return None
        record, _, found = self._committed[position].partition(b"\t")
        return record.rpartition(b" ")[2].decode() if found == wanted else None


def read_rules(place: str) -> str:
    try:
        return decode(Path(place).read_bytes()).removeprefix("\ufeff") if os.path.isfile(place) else ""
    except OSError:
        return ""


def _admin_files(dirs: GitDirs, watcher: Watcher) -> Iterator[tuple[str, os.stat_result]]:
    pending = [dirs.common_dir]
    if not is_within(dirs.git_dir, dirs.common_dir):
        pending.append(dirs.git_dir)
    while pending:
        place = pending.pop()
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            status = os.lstat(place)
            yield place, status
            if Entry.of(status).is_folder:
                watcher.add(GIT, place)
                skipped = _HELD_ANOTHER_WAY if place == dirs.common_dir else ()
                pending += (f"{place}/{name}" for name in os.listdir(place) if name not in skipped)
    # Only their modes matter: git cannot store a commit in a folder that is read-only.
    store = f"{dirs.common_dir}/objects"
    with suppress(OSError):
        yield store, os.lstat(store)
        for entry in os.scandir(store):
            with suppress(OSError):
                if entry.is_dir(follow_symlinks=False):
                    yield entry.path, entry.stat(follow_symlinks=False)
    with suppress(OSError):
        yield (alternates := f"{dirs.common_dir}/{ALTERNATES}"), os.lstat(alternates)
