"""What a repository is about to drop, read from the file of git's that is removed or replaced.

The stash list is a log. A packed branch goes from `packed-refs`, and any other loses its log just before it goes.
"""

import os

from .successors import git_folder_of

_STASH_LOG, _BRANCH_LOGS, _PACKED = b"/logs/refs/stash", b"/logs/refs/heads/", b"/packed-refs"
_LARGEST_READ = 64 << 20


def _lines(place: bytes) -> list[bytes]:
    try:
        with open(os.open(place, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return file.read(min(os.fstat(file.fileno()).st_size, _LARGEST_READ)).splitlines()
    except OSError:
        return []


def _stash_in(logged: bytes) -> bytes:
    return logged.partition(b" ")[2].partition(b" ")[0]


def _packed_branches(place: bytes) -> dict[bytes, bytes]:
    pairs = (line.split(b" ", 1) for line in _lines(place) if b" refs/heads/" in line)
    return {name: tip for tip, name in pairs}


def dropped_with(place: bytes, replacement: bytes) -> dict[bytes, list[bytes]]:
    """By each ref's path: a branch's tip, or lines of the stash's log. A file that is removed has no `replacement`."""
    git_folder = git_folder_of(place)
    name = place.removeprefix(git_folder)
    if name == _STASH_LOG:
        staying = set(map(_stash_in, _lines(replacement)))
        return {git_folder + b"/refs/stash": [line for line in _lines(place) if _stash_in(line) not in staying]}
    if name == _PACKED:
        kept = _packed_branches(replacement)
        gone = {git_folder + b"/" + each: tip for each, tip in _packed_branches(place).items() if each not in kept}
        return {ref: [tip] for ref, tip in gone.items() if not os.path.isfile(ref)}
    if name.startswith(_BRANCH_LOGS) and not replacement:
        ref = git_folder + name.removeprefix(b"/logs")
        return {ref: _lines(ref)}
    return {}
