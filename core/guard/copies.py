"""Throwaway copies of the work tree, uncommitted work included."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sssf.core.state.workspace import Workspace
from sssf.core.text import encode
from sssf.core.tree.archive import Snapshot
from sssf.core.tree.entry import join
from sssf.core.tree.git import command as git
from sssf.core.tree.git import refs


def remove_tree(folder: Path) -> None:
    """Also where an agent left folders that cannot be read or written."""
    for above, folders, _ in os.walk(folder):
        for name in folders:
            if not os.path.islink(place := f"{above}/{name}"):
                with suppress(OSError):
                    os.chmod(place, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def throwaway(workspace: Workspace, snapshot: Snapshot, wanted: Callable[[str, bool], bool]) -> Iterator[Path]:
    """Holds the files and folders that are `wanted`, and a repository of its own that borrows the history.

    Folders that the snapshot does not enter are left out.
    """
    (workspace.state / "copies").mkdir(exist_ok=True)
    holder = Path(tempfile.mkdtemp(dir=workspace.state / "copies"))
    root = holder / (workspace.root.name or "tree")
    try:
        for path, folder in sorted(snapshot.manifest.items()):
            if folder.closed or (path and not wanted(path, True)):
                continue
            (root / path).mkdir(parents=True, exist_ok=True)
            for name, entry in folder.files().items():
                if entry.has_bytes and name != ".git" and wanted(file := join(path, name), False):
                    with suppress(FileNotFoundError, PermissionError):
                        shutil.copy2(workspace.root / file, root / file, follow_symlinks=False)
        _give_history(root, snapshot)
        yield root
    finally:
        remove_tree(holder)


def _give_history(root: Path, snapshot: Snapshot) -> None:
    real = snapshot.repos[""]
    git.make_bare(root / ".git", snapshot.algorithm)
    (root / ".git/objects/info/alternates").write_bytes(encode(f"{real.dirs.common_dir}/objects\n"))
    (root / ".git/info").mkdir()
    (root / ".git/info/exclude").write_bytes(encode(real.excludes))
    with suppress(FileNotFoundError):
        shutil.copyfile(f"{real.dirs.common_dir}/shallow", root / ".git/shallow")
    if commit := refs.head_commit(real.refs):
        git.git("update-ref", "HEAD", commit, cwd=root)
        git.git("read-tree", commit, cwd=root)
