"""Holding a repository's history by hard-linking its object files, which git itself never rewrites."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.lazy_regex import regex
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.store.tree.git.commits import revisions
from sssf.core.store.tree.git.integrity import is_sound
from sssf.core.store.tree.store import Store, is_whole_pack

_PACK = regex(r"[^.].*\.(pack|idx|promisor|mtimes)")
_FAN_OUT = regex(r"[0-9a-f]{2}")
# Indexes that git can make again. They are not held, and a damaged one is removed.
_DERIVED = ("info/commit-graph", "info/commit-graphs/*.graph", "pack/multi-pack-index", "pack/*.rev", "pack/*.bitmap")
# Git touches a pack whenever it would write an object that the pack has, so a new mtime alone says little.
_LARGEST_TOUCHED_PACK = 256 << 20
# Allows for file systems with coarse timestamps.
_SLACK = 2.0
LIST_MARK = "objects:"


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def packs(common_dir: str | Path) -> set[str]:
    return {f"objects/pack/{name}" for name in _names(f"{common_dir}/objects/pack") if _PACK.fullmatch(name)}


def object_files(common_dir: str | Path) -> set[str]:
    """Packs, loose objects and LFS objects, relative to the git folder."""
    found = packs(common_dir)
    for fan in filter(_FAN_OUT.fullmatch, _names(f"{common_dir}/objects")):
        names = _names(f"{common_dir}/objects/{fan}")
        found.update([f"objects/{fan}/{name}" for name in names if not name.startswith("tmp")])
    for folder, _, names in os.walk(f"{common_dir}/lfs/objects"):
        found.update(f"{os.path.relpath(folder, common_dir)}/{name}" for name in names)
    return found


def share(names: Iterable[str], source: str | Path, target: str | Path, copy: bool = False) -> None:
    # An index makes its pack visible to git, so it goes last.
    for name in sorted(names, key=lambda name: name.endswith(".idx")):
        old = f"{source}/{name}"
        new = f"{target}/{name}"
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


def _is_same_file(one: str | Path, other: str | Path, name: str) -> bool:
    with suppress(OSError):
        return os.path.samefile(f"{one}/{name}", f"{other}/{name}")
    return False


def _link_from_other_stores(store: Store, repo: GitDirs, names: set[str]) -> set[str]:
    """Where objects must be copied, the repository's work trees share one copy. Returns those that were had so."""
    pool = store.pool(repo.algorithm)
    borrowed: set[str] = set()
    for lender in store.other_stores():
        theirs = lender / pool.name
        found = (names - borrowed) & object_files(theirs)
        found = {name for name in found if not _is_same_file(theirs, repo.common_dir, name)}
        share(found, theirs, pool)
        borrowed |= {name for name in found if (pool / name).exists()}
    return borrowed


def hold(store: Store, repo: GitDirs, copy: bool = False) -> str:
    """Put the repository's object files in the pool, and return the id of their list."""
    pool = store.pool(repo.algorithm)
    names = object_files(repo.common_dir)
    pooled = object_files(pool)
    linked = {name for name in names & pooled if _is_same_file(pool, repo.common_dir, name)} if copy else set()
    lacking = names - pooled
    if lacking and (copy or pool.stat().st_dev != os.stat(repo.common_dir).st_dev):
        lacking -= _link_from_other_stores(store, repo, lacking)
    share(lacking | linked, repo.common_dir, pool, copy)
    return LIST_MARK + store.put_bytes("\n".join(sorted(names)).encode(), repo.algorithm)


def hold_more(store: Store, repo: GitDirs, list_id: str) -> str:
    """Add the object files that have come since, and return the id of the longer list. It keeps the first's time."""
    names = listed(store, list_id) | listed(store, hold(store, repo))
    longer = store.put_bytes("\n".join(sorted(names)).encode(), repo.algorithm)
    first_held = (store.blobs / list_id.removeprefix(LIST_MARK)).stat().st_mtime_ns
    os.utime(store.blobs / longer, ns=(first_held, first_held))
    return LIST_MARK + longer


def hold_commits(store: Store, repo: GitDirs, tips: Iterable[str], without: Iterable[str]) -> str:
    """Pack in the pool what only these tips lead to, and return the id of that pack's list."""
    asked = revisions(tips, without)
    start = f"{store.pool(repo.algorithm)}/objects/pack/pack"
    pack = git.line(git.git("pack-objects", "--quiet", "--revs", start, env=git.inside(repo), stdin=asked))
    names = f"objects/pack/pack-{pack}.idx\nobjects/pack/pack-{pack}.pack"
    return LIST_MARK + store.put_bytes(names.encode(), repo.algorithm)


def _listed_in_order(store: Store, list_id: str) -> list[str]:
    return store.read(list_id.removeprefix(LIST_MARK)).decode().splitlines()


def listed(store: Store, list_id: str) -> set[str]:
    return set(_listed_in_order(store, list_id))


class Damage(NamedTuple):
    """`lost` are gone, or cut short. `rewritten` were written to, and are no longer sound."""

    lost: set[str]
    rewritten: set[str]


def damage(store: Store, repo: GitDirs, list_id: str, since: float) -> Damage:
    """What has become of the listed files, and of git's indexes of them, after `since`."""
    pool = store.pool(repo.algorithm)
    derived = {
        str(path.relative_to(repo.common_dir))
        for pattern in _DERIVED
        for path in Path(repo.common_dir, "objects").glob(pattern)
    }
    lost = set()
    suspects = []
    for name in [*_listed_in_order(store, list_id), *derived]:
        place = f"{repo.common_dir}/{name}"
        try:
            status = os.lstat(place)
            if name.endswith(".pack") and not is_whole_pack(Path(place)):
                lost.add(name)
        except (FileNotFoundError, NotADirectoryError):
            lost.add(name)
            continue
        except PermissionError:
            continue
        if status.st_ctime < since - _SLACK:
            continue
        is_pooled = _is_same_file(pool, repo.common_dir, name)
        was_touched = status.st_mtime >= since - _SLACK
        if not is_pooled or (was_touched and status.st_size <= _LARGEST_TOUCHED_PACK):
            suspects.append(name)
    rewritten = {name for name in suspects if not is_sound(repo.common_dir, name, repo.algorithm)}
    return Damage(lost - derived, rewritten)


def give_back(store: Store, repo: GitDirs, list_id: str) -> None:
    os.makedirs(f"{repo.common_dir}/objects/pack", exist_ok=True)
    pool = store.pool(repo.algorithm)
    first_held = (store.blobs / list_id.removeprefix(LIST_MARK)).stat().st_mtime
    lost, rewritten = damage(store, repo, list_id, first_held)
    for name in rewritten - listed(store, list_id):
        Path(repo.common_dir, name).unlink(missing_ok=True)
    held = (lost | rewritten) & object_files(pool)
    # A write in place went through the link, and damaged our copy as well.
    sound = {name for name in held if name not in rewritten or is_sound(str(pool), name, repo.algorithm)}
    share((name for name in sound if not name.endswith(".pack") or is_whole_pack(pool / name)), pool, repo.common_dir)
