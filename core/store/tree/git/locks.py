"""Git's lock files: taking the index lock, and clearing locks that nobody can still hold."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sssf.core.base.errors import GitError
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.system.lazy_psutil import psutil

_PATIENCE = 2.0


def _may_hold(process: "psutil.Process", lock: str, places: list[str]) -> bool:
    is_git = False
    try:
        is_git = process.name() == "git" or process.name().startswith("git-")
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        # Git closes a lock file and still holds it, for instance while an editor is open.
        if is_git:
            clues = [process.cwd(), process.environ().get("GIT_DIR", ""), *process.cmdline()]
            if any(f"{place}/" in f"{clue}/" for clue in clues for place in places):
                return True
        return any(file.path == lock for file in process.open_files())
    except psutil.AccessDenied:
        return is_git or process.uids().effective == os.lstat(lock).st_uid != os.geteuid()


def clear_if_stale(lock: str, repo: GitDirs, work_tree: str) -> bool:
    """Remove a lock unless a live process may hold it. True if it is gone."""
    places = [work_tree.rstrip("/"), repo.common_dir.removesuffix("/.git")]
    with suppress(FileNotFoundError):
        # Git in any other worktree shares the refs' locks.
        for link in Path(repo.common_dir).glob("worktrees/*/gitdir"):
            places.append(os.path.dirname(os.path.normpath(link.parent / os.fsdecode(link.read_bytes()).strip())))
    with suppress(FileNotFoundError):
        before = os.lstat(lock)
        for process in psutil.process_iter():
            with suppress(psutil.NoSuchProcess):
                if _may_hold(process, lock, places):
                    return False
        after = os.lstat(lock)
        if (before.st_ino, before.st_ctime_ns) != (after.st_ino, after.st_ctime_ns):
            return False
        os.unlink(lock)
    return True


def wait_for(lock: str, repo: GitDirs, work_tree: str) -> None:
    deadline = time.monotonic() + _PATIENCE
    while os.path.lexists(lock):
        time.sleep(0.1)
        if not clear_if_stale(lock, repo, work_tree) and time.monotonic() > deadline:
            raise GitError(f"a running process may hold {lock}; try again when it has finished")


@contextmanager
def index_lock(repo: GitDirs, work_tree: str) -> Iterator[str]:
    """Yields the lock file, which the caller renames over the index."""
    lock = f"{repo.git_dir}/index.lock"
    wait_for(lock, repo, work_tree)
    with open(lock, "xb"):
        try:
            yield lock
        except BaseException:
            Path(lock).unlink(missing_ok=True)
            raise
