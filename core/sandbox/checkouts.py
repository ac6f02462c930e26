"""Finding the other checkouts that a writable folder would otherwise take in."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

# A temp folder can hold anything, so the search is bounded.
_MOST_FOLDERS = 5000
_MOST_CHECKOUTS = 200


def worktrees(common_dir: Path) -> Iterator[tuple[Path, Path]]:
    """Each of the repository's checkouts, with its own git folder."""
    if common_dir.name == ".git":
        yield common_dir.parent, common_dir
    for pointer in common_dir.glob("worktrees/*/gitdir"):
        with suppress(OSError):
            dot_git = pointer.parent / os.fsdecode(pointer.read_bytes().removesuffix(b"\n"))
            yield dot_git.parent.resolve(), pointer.parent


def _subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return [Path(entry.path) for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []


def _is_checkout(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git/HEAD")


def checkouts_near(folders: Iterable[Path]) -> list[Path]:
    """The checkouts one or two levels below these folders. The first folder is searched first."""

    def candidates() -> Iterator[Path]:
        for folder in folders:
            children = _subfolders(folder)
            yield from children
            for child in children:
                if not _is_checkout(child):
                    yield from _subfolders(child)

    found = filter(_is_checkout, islice(candidates(), _MOST_FOLDERS))
    return list(dict.fromkeys(islice(found, _MOST_CHECKOUTS)))
