"""Holding a repository's history by hard-linking its object files, which git never rewrites."""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sssf.core.tree.entry import GitDirs
from sssf.core.tree.store import Store, is_whole_pack

_PACK = re.compile(r"[^.].*\.(pack|idx|promisor|mtimes)")
_FAN_OUT = re.compile(r"[0-9a-f]{2}")
LIST_MARK = "objects:"


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def object_files(common_dir: str | Path) -> set[str]:
    """Packs, loose objects and LFS objects, relative to the git folder."""
    found = {f"objects/pack/{name}" for name in _names(f"{common_dir}/objects/pack") if _PACK.fullmatch(name)}
    for fan in filter(_FAN_OUT.fullmatch, _names(f"{common_dir}/objects")):
        names = _names(f"{common_dir}/objects/{fan}")
        found.update(f"objects/{fan}/{name}" for name in names if not name.startswith("tmp"))
    for folder, _, names in os.walk(f"{common_dir}/lfs/objects"):
        found.update(f"{os.path.relpath(folder, common_dir)}/{name}" for name in names)
    return found


def share(names: Iterable[str], source: str | Path, target: str | Path, copy: bool = False) -> None:
    # An index makes its pack visible to git, so it goes last.
    for name in sorted(names, key=lambda name: name.endswith(".idx")):
        old, new = f"{source}/{name}", f"{target}/{name}"
        os.makedirs(os.path.dirname(new), exist_ok=True)
        if not copy:
            with suppress(OSError):
                os.link(old, new)
                continue
        beside = f"{os.path.dirname(new)}/tmp_sssf"
        try:
            # A repack may take a file away as we go. Whatever the pool then lacks is copied from the tree.
            with suppress(FileNotFoundError):
                shutil.copyfile(old, beside)
                os.replace(beside, new)
        finally:
            Path(beside).unlink(missing_ok=True)


def hold(store: Store, repo: GitDirs, copy: bool = False) -> str:
    """Put the repository's object files in the pool, and return the id of their list."""
    pool = store.pool(repo.algorithm)
    names, pooled = object_files(repo.common_dir), object_files(pool)
    linked = {name for name in names & pooled if (pool / name).stat().st_nlink > 1} if copy else set()
    share(names - pooled | linked, repo.common_dir, pool, copy)
    return LIST_MARK + store.put_bytes("\n".join(sorted(names)).encode(), repo.algorithm)


def listed(store: Store, list_id: str) -> set[str]:
    return set(store.read(list_id.removeprefix(LIST_MARK)).decode().splitlines())


def lost(store: Store, repo: GitDirs, list_id: str) -> set[str]:
    """Listed files that the repository no longer has, or has only part of."""
    names, present = listed(store, list_id), object_files(repo.common_dir)
    gone = names - present
    for name in names & present:
        with suppress(FileNotFoundError):
            if name.endswith(".pack") and not is_whole_pack(Path(repo.common_dir, name)):
                gone.add(name)
    return gone


def give_back(store: Store, repo: GitDirs, list_id: str) -> None:
    os.makedirs(f"{repo.common_dir}/objects/pack", exist_ok=True)
    pool = store.pool(repo.algorithm)
    held = lost(store, repo, list_id) & object_files(pool)
    share((name for name in held if not name.endswith(".pack") or is_whole_pack(pool / name)), pool, repo.common_dir)
