"""What a repository is about to drop, read from the file of git's that is removed or replaced.

The stash list is a log. A packed branch goes from `packed-refs`, and any other loses its log just before it goes.
A reset is in the branch's log already. Its old tip is told of as a branch of its own, which a restore can make.
"""

import os

from .successors import git_folder_of

_STASH_LOG, _BRANCH_LOGS, _PACKED = b"/logs/refs/stash", b"/logs/refs/heads/", b"/packed-refs"
_LARGEST_READ = 64 << 20
_LONGEST_LOGGED = 4096
_RESETS = (b"reset: moving to ", b"branch: Reset to ")
BEFORE_RESET = "-before-reset"


def _lines(place: bytes, most: int = _LARGEST_READ) -> list[bytes]:
    """Those of its last so many bytes."""
    try:
        with open(os.open(place, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            return os.pread(file.fileno(), min(size, most), max(0, size - most)).splitlines()
    except OSError:
        return []


def _tips_before_reset(log: bytes) -> list[bytes]:
    moves = (line.partition(b"\t") for line in _lines(log, _LONGEST_LOGGED)[-1:])
    return [move.partition(b" ")[0] for move, _, message in moves if message.startswith(_RESETS)]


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
    if name.startswith(b"/refs/heads/") and replacement:
        return {place + BEFORE_RESET.encode(): _tips_before_reset(git_folder + b"/logs" + name)}
    return {}
