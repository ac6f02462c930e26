"""Which state folder belongs to which work tree, also after a rename. Nothing here starts git or opens a database.

A folder is named for the path at which its work tree was first seen, and keeps that name. Its `place.json` says where
the work tree was last seen, and how to know it again.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import StoreError
from sssf.core.base.json_file import JsonFile
from sssf.core.base.state_home import home_folder, state_home
from sssf.core.base.system.git.isolated import is_repository, stand_in_for
from sssf.core.store.migrations.worktree_traces import move_into_shared

_CHECKOUT = "."


class Place(NamedTuple):
    """`repository` tells a repository from all but its copies, and `member` one of its work trees from the others.

    Both are empty where there is no git folder. `inode` is that of the root.
    """

    root: str
    git_dir: str = ""
    common_dir: str = ""
    repository: str = ""
    member: str = ""
    inode: int = 0

    def is_same_tree(self, other: "Place") -> bool:
        return bool(self.repository) and (self.repository, self.member) == (other.repository, other.member)

    @property
    def main_checkout(self) -> "Place":
        """The main checkout or, where the git folder lies apart from any, that folder itself."""
        common = Path(self.common_dir or f"{self.root}/.git")
        root, member = (common.parent, _CHECKOUT) if common.name == ".git" else (common, "")
        if str(root) == self.root:
            return self
        return Place(str(root), str(common), str(common), self.repository, member, _inode(root))


_FILE = JsonFile(Place, key="place")


def _inode(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_ino
    return 0


def _write_time(*paths: Path) -> str:
    """When the first of these that exists was written. A rename keeps that, and so does a move to another disk."""
    for path in paths:
        with suppress(OSError):
            return str(path.stat().st_mtime_ns)
    return ""


def _path_in(file: Path, prefix: str = "") -> Path | None:
    if not file.is_file():
        return None
    target = os.fsdecode(file.read_bytes()).removeprefix(prefix).rstrip("\r\n")
    return Path(os.path.realpath(file.parent / target))


def identify(root: Path) -> Place:
    """A repository is known by the time of its `description`, and a worktree by `commondir`: git writes each once."""
    with suppress(OSError, ValueError):
        git_dir = _path_in(root / ".git", "gitdir: ") or Path(os.path.realpath(root / ".git"))
        common = _path_in(git_dir / "commondir") or git_dir
        if repository := _write_time(common / "description", common / "objects/info"):
            member = _CHECKOUT if git_dir == common else f"{git_dir.name} {_write_time(git_dir / 'commondir')}"
            return Place(str(root), str(git_dir), str(common), repository, member, _inode(root))
    return Place(str(root), inode=_inode(root))


def still_exists(place: Place) -> bool:
    """Whether this work tree, or this git folder with none, still stands where it was seen."""
    if not place.member:
        return os.path.isdir(place.common_dir or place.root)
    return place.is_same_tree(identify(Path(place.root)))


def linked_worktrees(place: Place) -> Iterator[Path]:
    for pointer in Path(place.common_dir).glob("worktrees/*/gitdir") if place.common_dir else ():
        with suppress(OSError, ValueError):
            if link := _path_in(pointer):
                yield link.parent


def last_seen(folder: Path) -> Place | None:
    """Where this state folder's work tree was last seen. None if that was never noted, or the note is damaged."""
    return _FILE.read(folder / "place.json")


def note_seen(folder: Path, place: Place) -> None:
    _FILE.write(folder / "place.json", place)


def known_places() -> dict[Path, Place]:
    """Where each state folder's work tree was last seen."""
    found = {}
    for note in sorted(state_home().glob("*/place.json")):
        with suppress(StoreError):
            if place := last_seen(note.parent):
                found[note.parent] = place
    return found


def named_for(root: str | Path) -> Path:
    name = re.sub(r"[^\w.-]", "_", Path(root).name, flags=re.ASCII)[:40]
    return state_home() / f"{name}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:12]}"


def folder_of(place: Place) -> Path:
    usual = named_for(place.root)
    seen = last_seen(usual)
    if seen and seen.root == place.root and seen.is_same_tree(place):
        return usual
    known = known_places()
    same = {folder: old for folder, old in known.items() if old.is_same_tree(place)}
    for folder, old in sorted(same.items(), key=lambda item: item[1].root != place.root):
        # One that still stands at its old path has been copied, and the copy begins afresh.
        if old.root == place.root or not still_exists(old):
            return folder
    for folder, old in known.items():
        if old.root == place.root and _was_rebuilt(folder, old, place):
            return folder
    return usual.with_name(f"{usual.name}-{place.repository}") if seen else usual


def _was_rebuilt(folder: Path, old: Place, now: Place) -> bool:
    """Whether what stands at the old path is the old work tree after harm or repair, and not a newcomer."""
    if not (old.repository and now.repository) or (folder / "active").exists():
        return True
    return old.repository == now.repository or old.inode == now.inode


def state_folder(root: Path) -> Path:
    """The work tree's own state folder. It may not exist yet."""
    return folder_of(identify(root))


def folder_and_place(root: Path) -> tuple[Path, Place]:
    """The state folder, and the place. While a run is open its agent may have changed `.git`, so that is not asked."""
    place = identify(root)
    folder = folder_of(place)
    seen = last_seen(folder)
    if seen and not seen.is_same_tree(place) and (not place.repository or (folder / "active").exists()):
        return folder, seen
    return folder, place


def repository_folder(root: Path) -> Path:
    """The state folder that all of the repository's work trees share, which is the main checkout's own."""
    return shared_folder(*folder_and_place(root))


def shared_folder(folder: Path, place: Place) -> Path:
    home = place.main_checkout
    return folder if home == place else folder_of(home)


def shared_trace(folder: Path, place: Place) -> Path:
    """The trace for the work tree whose state folder this is. Any that its worktrees kept apart are moved into it."""
    shared = shared_folder(folder, place)
    if shared != folder and not (shared / "place.json").exists():
        shared.mkdir(mode=0o700, parents=True, exist_ok=True)
        note_seen(shared, place.main_checkout)
    others = {named_for(root): str(root) for root in linked_worktrees(place)}
    # An unfinished run's trace stays until a command is given in its own work tree.
    apart = {other: root for other, root in others.items() if not (other / "active").exists()} | {folder: place.root}
    for other, root in apart.items():
        if other != shared and (other == folder or not (other / "place.json").exists()):
            move_into_shared(other, root, shared / "trace.db")
    return shared / "trace.db"


def find_root(start: Path | None = None) -> Path:
    """The nearest work tree. One with an unfinished run counts even if the agent removed its .git.

    Outside any, it is the nearest folder in which a run has been, short of the home folder, or else this one.
    """
    here = (start or Path.cwd()).resolve()
    if is_repository(here):
        return here
    active = [marker.parent for marker in state_home().glob("*/active")]
    unfinished = {seen.root for folder in active if (seen := last_seen(folder))}
    above = [folder for folder in here.parents if is_repository(folder) or str(folder) != home_folder()]
    for folder in (here, *above):
        if is_repository(folder) or str(folder) in unfinished or named_for(folder) in active:
            return folder
    return next((folder for folder in (here, *above) if stand_in_for(str(folder)).exists()), here)
