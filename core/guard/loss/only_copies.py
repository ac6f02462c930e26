"""Whether a file that the witness held was the user's only copy. There is no snapshot to ask."""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.entry import Entry, ancestors
from sssf.core.base.state_home import home_folder
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.open_files import database_of, is_database
from sssf.core.base.system.own_files import read_start
from sssf.core.base.system.witness.places import PRECIOUS, Places, is_object
from sssf.core.guard.loss import similarity
from sssf.core.guard.loss.similarity import LARGEST_TEXT, what_is_gone
from sssf.core.guard.snapshot.differences import Differences
from sssf.core.guard.snapshot.scope import SnapshotFacts
from sssf.core.store.tree.hashing import hash_bytes, hash_path

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_OF_A_BARE_REPOSITORY = re.compile(r"(.+)/(?:(?:objects|refs)/.+|info/refs|packed-refs|FETCH_HEAD|shallow)", re.DOTALL)


class HeldFile(NamedTuple):
    """`path` is absolute. `old` lies at `held_at`, and `now` at `place`, where the path has moved to."""

    path: str
    old: Entry
    held_at: str
    now: Entry | None
    place: str


def content_of(place: str, entry: Entry) -> bytes:
    return os.fsencode(os.readlink(place)) if entry.is_link else read_start(place, LARGEST_TEXT)


def _is_damaged_object(file: HeldFile) -> bool:
    """Some of git's libraries write a loose object again, and may compress it otherwise."""
    if not file.now or not is_object(os.fsencode(file.path)):
        return False
    with suppress(OSError, zlib.error):
        old, now = (read_start(place, LARGEST_TEXT) for place in (file.held_at, file.place))
        return (file.old.size, old) != (file.now.size, now) and zlib.decompress(old) != zlib.decompress(now)
    return True


def _is_upkeep_of_bare(file: HeldFile) -> bool:
    """Whether git replaces or removes this in its daily work on a bare repository, which is still the same one."""
    if not (found := _OF_A_BARE_REPOSITORY.fullmatch(file.path)) or _is_damaged_object(file):
        return False
    repository = found[1]
    is_head_held = os.path.lexists(f"{file.held_at.removesuffix(file.path)}{repository}/HEAD")
    return not is_head_held and all(os.path.exists(f"{repository}/{name}") for name in ("HEAD", "objects/pack"))


class OnlyCopies:
    def __init__(self, scope: SnapshotFacts, differences: Differences, places: Places) -> None:
        self._boundary = scope.boundary
        self._root = scope.root
        self._ours = scope.snapshot.repos[""].dirs
        self._differences = differences
        self._places = places
        self._home = home_folder()

    def is_precious(self, path: str) -> bool:
        return self._places.kind_of(os.fsencode(path)) in PRECIOUS

    def any_is_lost(self, files: Iterable[HeldFile], top: str) -> bool:
        """`top` is the path of their row. What lies in a folder that went whole is not judged by its name."""
        checkout_of = cache(self._checkout_of)
        by_checkout: dict[str, list[HeldFile]] = defaultdict(list)
        # A move from another file system is a copy and a removal, which keeps the size and the time.
        arrived = {(delta.new.size, delta.new.mtime) for delta in self._differences.files.values() if delta.new}
        for file in filter(self._may_be_lost, files):
            if (file.old.size, file.old.mtime) not in arrived:
                by_checkout[checkout_of(os.path.dirname(file.place))].append(file)
        for checkout, suspects in by_checkout.items():
            doubtful = {file.place for file in suspects if self.has_doubtful_name(file.path, top)}
            doubtful &= self._ignored_in(checkout, doubtful) if checkout else doubtful
            suspects = self._not_in_git(checkout, [file for file in suspects if file.place not in doubtful])
            if any(self._is_gone(file, checkout) for file in suspects):
                return True
        return False

    def _may_be_lost(self, file: HeldFile) -> bool:
        name = os.path.basename(file.path)
        if not file.old.size or name == ".git" or not (_is_damaged_object(file) or self.is_precious(file.path)):
            return False
        if self._boundary.is_rebuildable_file(name) or database_of(name) != name or _is_upkeep_of_bare(file):
            return False
        return file.now is not None or not any(os.path.exists(file.place + suffix) for suffix in _COMPRESSED)

    def has_doubtful_name(self, path: str, top: str) -> bool:
        """No build writes straight into the home folder: its `bin` and its `site` are the user's."""
        base = next((base for base in (self._root, self._home) if top.startswith(f"{base}/")), "")
        folders = top.removeprefix(base).split("/")[2 if base == self._home else 1 : -1 if top == path else None]
        is_output = any(map(self._boundary.may_be_output_folder, folders))
        return is_output or self._boundary.may_be_output_file(os.path.basename(path))

    def _checkout_of(self, folder: str) -> str:
        found = (each for each in (folder, *ancestors(folder)) if os.path.lexists(f"{each}/.git"))
        return next(found, "")

    def _ignored_in(self, checkout: str, places: set[str]) -> set[str]:
        if not places:
            return set()
        names = b"\0".join(map(os.fsencode, places))
        answer = git.attempt("check-ignore", "-z", "--stdin", cwd=checkout, env=git.PLAIN_PATHS, stdin=names)
        return set(map(os.fsdecode, answer.stdout.split(b"\0")))

    def _not_in_git(self, checkout: str, files: list[HeldFile]) -> list[HeldFile]:
        """With no checkout left around them, ours is asked, since they may have been in another of its worktrees."""
        git_dir = f"{checkout}/.git" if checkout else self._ours.common_dir
        small = [file for file in files if file.old.size <= LARGEST_TEXT]
        ids = {file.path: self._ids_of(file) for file in small}
        questions = "".join(f"{oid}\n" for oids in ids.values() for oid in oids).encode()
        if not questions:
            return files
        answer = git.attempt("cat-file", "--batch-check=%(objectname)", env={"GIT_DIR": git_dir}, stdin=questions)
        present = set(answer.stdout.decode().splitlines())
        return [file for file in files if present.isdisjoint(ids.get(file.path, ()))]

    def _ids_of(self, file: HeldFile) -> set[str]:
        """Allowing for line endings."""
        with suppress(OSError):
            content = content_of(file.held_at, file.old)
            return {hash_bytes(each, self._ours.algorithm) for each in {content, content.replace(b"\r\n", b"\n")}}
        return set()

    def _is_gone(self, file: HeldFile, checkout: str) -> bool:
        old, now = file.old, file.now
        if old.is_link:
            return now is None
        if not now or not now.has_bytes or now.is_link or _is_damaged_object(file):
            return True
        with suppress(*EXPECTED):
            if is_database(file.place):
                return similarity.lost_most_rows(Path(file.held_at), Path(file.place))
            if max(old.size, now.size) > LARGEST_TEXT:
                return now.size < old.size or not self._only_grew(file)
            committed = b""
            if checkout:
                committed = git.attempt("show", f"HEAD:{file.place.removeprefix(f'{checkout}/')}", cwd=checkout).stdout
            return bool(what_is_gone(content_of(file.held_at, old), content_of(file.place, now), committed))
        return True

    def _only_grew(self, file: HeldFile) -> bool:
        """Judged by its start, so that a huge file is not read."""
        size = min(file.old.size, LARGEST_TEXT)
        return hash_path(file.place, size, "sha1") == hash_path(file.held_at, size, "sha1")
