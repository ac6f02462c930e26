"""Submodules that were not checked out at the snapshot, and what `git submodule update --init` puts in them."""

import os
from functools import cached_property

from sssf.core.base.errors import GitError
from sssf.core.base.model.entry import Entry, ancestors
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.store.tree.git.index import Index
from sssf.core.store.tree.git.state import GitState

_GITLINK = "160000"


class FreshSubmodules:
    def __init__(self, root: str, repo: GitState) -> None:
        self._root = root
        self._repo = repo
        self._listings: dict[str, dict[str, tuple[str, str]]] = {}
        self._indexes: dict[str, Index] = {}

    @cached_property
    def _pinned(self) -> dict[str, tuple[str, str]]:
        prefix = self._repo.dirs.prefix
        links = {path: record for path, record in self._repo.index.records().items() if _GITLINK in record.split()}
        return {prefix + path: (_GITLINK, record.split()[2]) for path, record in links.items()}

    def has_checked_out(self, path: str, entry: Entry) -> bool:
        """Whether this new file is the very one that the pinned commit has, also in a submodule's submodule."""
        listing = self._pinned
        inside = ""
        try:
            for folder in reversed(list(ancestors(path))):
                mode, commit = listing.get(folder, ("", ""))
                if mode == _GITLINK:
                    if path == f"{folder}/.git":
                        return entry.has_bytes
                    listing = self._listing(folder, commit)
                    inside = folder
            if not inside or path not in listing:
                return False
            mode, oid = listing[path]
            if entry.is_folder:
                return mode == _GITLINK
            return entry.oid in ("", oid) or self._is_filtered_copy(inside, path, entry, oid)
        except (GitError, OSError):
            return False

    def _listing(self, folder: str, commit: str) -> dict[str, tuple[str, str]]:
        if folder not in self._listings:
            env = git.inside(git.locate(self._root, f"{folder}/"))
            listing = {}
            for item in decode(git.git("ls-tree", "-r", "-z", "--full-tree", commit, env=env)).split("\0")[:-1]:
                record, _, path = item.partition("\t")
                mode, _, oid = record.split()
                listing[f"{folder}/{path}"] = (mode, oid)
            self._listings[folder] = listing
        return self._listings[folder]

    def _is_filtered_copy(self, folder: str, path: str, entry: Entry, oid: str) -> bool:
        """Line endings and LFS give a file other bytes than its blob."""
        dirs = git.locate(self._root, f"{folder}/")
        version = f"{folder}:{os.stat(f'{dirs.git_dir}/index').st_mtime_ns}"
        if version not in self._indexes:
            self._indexes[version] = Index.on_disk(self._repo.store, dirs)
        return self._indexes[version].vouches(path.removeprefix(f"{folder}/"), entry, oid)
