"""Differences between held files as a patch. Git writes it, so `git apply` takes it, binary files and modes too."""

import stat
import tempfile
from collections.abc import Sequence
from pathlib import Path

from sssf.core.base.model.entry import Delta, Entry
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import encode
from sssf.core.store.tree.hashing import algorithm_of
from sssf.core.store.tree.store import Store


def patch_of(deltas: Sequence[Delta], store: Store) -> bytes:
    """The content on both sides of every delta must be held."""
    old = {delta.path: delta.old for delta in deltas if delta.old and delta.old.has_bytes}
    new = {delta.path: delta.new for delta in deltas if delta.new and delta.new.has_bytes}
    oids = {entry.oid for entry in (*old.values(), *new.values())}
    if not oids:
        return b""
    with tempfile.TemporaryDirectory(prefix="sssf-patch-") as name:
        folder = Path(name)
        git.make_bare(folder / "git", algorithm_of(min(oids)))
        env = {"GIT_DIR": f"{folder}/git", **git.NO_USER_CONFIG}
        for oid in oids:
            with (folder / oid).open("wb") as file:
                store.copy_to(oid, file.write)
        git.git(
            "hash-object", "-w", "--no-filters", "--stdin-paths", cwd=folder, env=env, stdin="\n".join(oids).encode()
        )
        before = _tree(old, env | {"GIT_INDEX_FILE": f"{folder}/old"})
        after = _tree(new, env | {"GIT_INDEX_FILE": f"{folder}/new"})
        return git.git("diff-tree", "-r", "--binary", "--no-renames", before, after, env=env)


def _tree(files: dict[str, Entry], env: dict[str, str]) -> str:
    listing = "".join(f"{_mode(entry)} {entry.oid}\t{path}\0" for path, entry in files.items())
    git.git("update-index", "-z", "--index-info", env=env, stdin=encode(listing))
    return git.line(git.git("write-tree", env=env))


def _mode(entry: Entry) -> str:
    if entry.is_link:
        return "120000"
    return "100755" if entry.mode & stat.S_IXUSR else "100644"
