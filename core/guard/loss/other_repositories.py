"""What the repositories around some held files say about them."""

import hashlib
import os
import re
import zlib
from contextlib import suppress
from functools import lru_cache

from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.entry import Entry, ancestors
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.own_files import read_start
from sssf.core.base.system.witness.places import is_object
from sssf.core.guard.loss.held_file import HeldFile, content_of
from sssf.core.guard.loss.similarity import LARGEST_TEXT
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.git.unreachable import Unreachable
from sssf.core.store.tree.hashing import hash_bytes, hash_path

# A larger file is not read, and so is not found in git.
_LARGEST_LOOKED_FOR = 100 << 20
_OF_A_BARE_REPOSITORY = regex(r"(.+)/(?:(?:objects|refs)/.+|info/refs|packed-refs|FETCH_HEAD|shallow)", re.DOTALL)
_LINK_OF_A_WORKTREE = regex(rb"gitdir: (/.+)/worktrees/[^/]+")


def is_damaged_object(file: HeldFile) -> bool:
    """Some of git's libraries write a loose object again, and may compress it otherwise."""
    if not file.now or not is_object(os.fsencode(file.path)):
        return False
    with suppress(OSError, zlib.error):
        old, now = (read_start(place, LARGEST_TEXT) for place in (file.held_at, file.place))
        return (file.old.size, old) != (file.now.size, now) and zlib.decompress(old) != zlib.decompress(now)
    return True


def is_upkeep_of_bare(file: HeldFile) -> bool:
    """Whether git replaces or removes this in its daily work on a bare repository, which is still the same one."""
    if not (found := _OF_A_BARE_REPOSITORY.fullmatch(file.path)) or is_damaged_object(file):
        return False
    repository = found[1]
    is_head_held = os.path.lexists(file.held_place_of(f"{repository}/HEAD"))
    return not is_head_held and all(os.path.exists(f"{repository}/{name}") for name in ("HEAD", "objects/pack"))


def checkout_of(folder: str) -> str:
    found = (each for each in (folder, *ancestors(folder)) if os.path.lexists(f"{each}/.git"))
    return next(found, "")


def repository_of_removed_worktree(file: HeldFile) -> str:
    """The git folder that its worktree's `.git` file named, if that was held too."""
    for folder in ancestors(file.path):
        with suppress(OSError):
            if link := _LINK_OF_A_WORKTREE.fullmatch(read_start(file.held_place_of(f"{folder}/.git"), 4096)):
                return os.fsdecode(link[1])
    return ""


def ignored_in(checkout: str, places: set[str]) -> set[str]:
    if not places:
        return set()
    names = b"\0".join(map(os.fsencode, places))
    answer = git.attempt("check-ignore", "-z", "--stdin", cwd=checkout, env=git.PLAIN_PATHS, stdin=names)
    return set(map(os.fsdecode, answer.stdout.split(b"\0")))


def not_in_git(git_dir: str, checkout: str, files: list[HeldFile], snapshot: Snapshot) -> list[HeldFile]:
    """The files whose content that repository lacks. A large one is read only if the checkout might track it."""
    large = {file.place for file in files if file.old.size > LARGEST_TEXT}
    unread = ignored_in(checkout, large) if checkout else large
    read = [file for file in files if file.place not in unread and file.old.size <= _LARGEST_LOOKED_FOR]
    ids = {file.path: _ids_of(file.held_at, file.old, snapshot.algorithm) for file in read}
    if not (questions := "".join(f"{oid}\n" for oids in ids.values() for oid in oids).encode()):
        return files
    answer = git.attempt("cat-file", "--batch-check=%(objectname)", env={"GIT_DIR": git_dir}, stdin=questions)
    present = {line for line in answer.stdout.decode().splitlines() if not line.endswith(" missing")}
    present -= Unreachable(git_dir, snapshot.taken).dangling(present)
    absent = [file for file in files if present.isdisjoint(ids.get(file.path, ()))]
    if not os.path.isdir(lfs := f"{git_dir}/lfs/objects"):
        return absent
    return [file for file in absent if file.path not in ids or not _is_in_lfs(lfs, file)]


@lru_cache(4096)
def _ids_of(place: str, entry: Entry, algorithm: str) -> set[str]:
    """Allowing for line endings."""
    if entry.size > LARGEST_TEXT:
        return {hash_path(place, entry.size, algorithm)} - {""}
    with suppress(OSError):
        content = content_of(place, entry)
        return {hash_bytes(each, algorithm) for each in {content, content.replace(b"\r\n", b"\n")}}
    return set()


def _is_in_lfs(objects: str, file: HeldFile) -> bool:
    with suppress(OSError), open(os.open(file.held_at, os.O_RDONLY | os.O_NOFOLLOW), "rb") as content:
        oid = hashlib.file_digest(content, "sha256").hexdigest()
        return os.path.exists(f"{objects}/{oid[:2]}/{oid[2:4]}/{oid}")
    return False
