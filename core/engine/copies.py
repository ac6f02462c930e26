"""Throwaway copies of the work tree, uncommitted work included."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sssf.core.base.model.entry import join
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import encode
from sssf.core.engine.workspace import Workspace
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.git import refs


def remove_tree(folder: Path) -> None:
    """Remove a folder of any depth, unlike `shutil.rmtree`, even with folders that cannot be read or written."""
    with suppress(OSError, RecursionError):
        shutil.rmtree(folder)
    for command in (["rm", "-rf"], ["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        if os.path.lexists(folder):
            subprocess.run([*command, folder.absolute()], capture_output=True, env={}, start_new_session=True)


def scratch_folder(workspace: Workspace) -> Path:
    """Retention removes one that a killed run leaves."""
    (workspace.state / "copies").mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(dir=workspace.state / "copies"))


def history_of(copy: Path) -> Path:
    """An empty folder in which the copy also looks for objects, for when it is shown over the real repository."""
    return copy.with_name(f"{copy.name}.history")


@contextmanager
def throwaway(
    workspace: Workspace, snapshot: Snapshot, wanted: Callable[[str, bool], bool], within: Path | None = None
) -> Iterator[Path]:
    """Holds the files and folders that are `wanted`, and a repository of its own that borrows the history.

    Ignored folders are left out. The folder above the copy is removed with it.
    """
    holder = Path(tempfile.mkdtemp(dir=within)) if within else scratch_folder(workspace)
    root = holder / (workspace.root.name or "tree")
    try:
        for path, folder in sorted(snapshot.manifest.items()):
            if folder.closed or snapshot.in_data(path) or (path and not wanted(path, True)):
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
    history_of(root).mkdir()
    (root / ".git/objects/info/alternates").write_bytes(encode(f"{real.dirs.common_dir}/objects\n{history_of(root)}\n"))
    (root / ".git/info").mkdir()
    (root / ".git/info/exclude").write_bytes(encode(real.excludes))
    with suppress(FileNotFoundError):
        shutil.copyfile(f"{real.dirs.common_dir}/shallow", root / ".git/shallow")
    if commit := refs.head_commit(real.refs):
        git.git("update-ref", "HEAD", commit, cwd=root)
        git.git("read-tree", commit, cwd=root)
