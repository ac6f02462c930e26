"""Quick, bounded looks into folders that a snapshot does not enter."""

import os
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

# Merely running a package's code writes to these.
_CACHES = ("__pycache__", ".cache", ".vite", ".vite-temp", ".tmp")


def has_more_than(place: str, limit: int) -> bool:
    """Whether a folder has more files and folders than this, at any depth."""
    pending = [place]
    while pending and limit >= 0:
        with suppress(OSError), os.scandir(pending.pop()) as listing:
            for item in listing:
                limit -= 1
                if limit < 0:
                    break
                if item.is_dir(follow_symlinks=False) and item.name != "node_modules":
                    pending.append(item.path)
    return limit < 0


def written_since(root: str, folders: Iterable[str], since: int, seconds: float) -> dict[str, str]:
    """For each folder that was written to after a time in nanoseconds, one path that was.

    The folders take turns, nearest the top first, and whatever the time does not reach is not seen.
    """
    deadline = time.monotonic() + seconds
    found: dict[str, str] = {}
    pending = deque((folder, folder) for folder in folders)
    while pending and time.monotonic() < deadline:
        top, folder = pending.popleft()
        if top in found:
            continue
        with suppress(OSError):
            written, subfolders = _look_into(root, folder, since, deadline)
            if written:
                found[top] = written
            pending.extend((top, subfolder) for subfolder in subfolders)
    return found


def _look_into(root: str, folder: str, since: int, deadline: float) -> tuple[str, list[str]]:
    subfolders = []
    has_new_cache = False
    with os.scandir(f"{root}/{folder}") as listing:
        for item in listing:
            if item.name in _CACHES:
                has_new_cache |= item.stat(follow_symlinks=False).st_ctime_ns > since
            elif item.is_dir(follow_symlinks=False):
                subfolders.append(f"{folder}/{item.name}")
            elif _changed_at(item.stat(follow_symlinks=False)) > since:
                return f"{folder}/{item.name}", []
            elif time.monotonic() > deadline:
                break
    names_changed = not has_new_cache and os.lstat(f"{root}/{folder}").st_mtime_ns > since
    return f"{folder}/" if names_changed else "", subfolders


def _changed_at(status: os.stat_result) -> int:
    """uv and pnpm link files from a shared cache, and an install elsewhere moves their ctime."""
    return status.st_ctime_ns if status.st_nlink == 1 else status.st_mtime_ns
