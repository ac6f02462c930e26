"""What git's logs of HEAD and the refs have gained since a baseline."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import StoreError
from sssf.core.base.text import decode
from sssf.core.store.tree.git.state import GitState

_REPLAYED = r"(rebase|pull)\b.* \((pick|reword|edit|squash|fixup|continue|merge)\):.*"
_MADE = re.compile(
    rf"(commit|cherry-pick|revert|am)( \(.+?\))?: (?!fast-forward$).*|(merge|pull)\b.*: Merge made .*|{_REPLAYED}"
)


class Move(NamedTuple):
    """One line of a log. `old` is empty where the ref was new."""

    old: str
    new: str
    message: str

    @property
    def is_push(self) -> bool:
        return self.message == "update by push"

    @property
    def makes_a_branch(self) -> bool:
        return self.message.startswith(("branch: Created", "Branch: copied"))

    @property
    def makes_a_commit(self) -> bool:
        return bool(_MADE.fullmatch(self.message))


def since(base: GitState, now: GitState) -> dict[str, list[Move]]:
    """By ref, oldest first. HEAD is this work tree's own. A repository with a reftable has none of these files."""
    shared = f"{base.dirs.common_dir}/logs/"
    head = f"{base.dirs.git_dir}/logs/HEAD"
    found = {}
    for place, entry in now.files.items():
        old = base.files.get(place)
        if (place == head or place.startswith(f"{shared}refs/")) and entry.oid and not (old and old.oid == entry.oid):
            with suppress(OSError, StoreError):
                known = base.store.read(old.oid) if old and old.oid else b""
                found["HEAD" if place == head else place.removeprefix(shared)] = gained(known, Path(place).read_bytes())
    return found


def gained(old: bytes, new: bytes) -> list[Move]:
    """Between two versions of a log."""
    if new.startswith(old):
        lines = new[len(old) :].split(b"\n")
    else:
        known = set(old.split(b"\n"))
        lines = [line for line in new.split(b"\n") if line not in known]
    return list(filter(None, map(_move, lines)))


def _move(line: bytes) -> Move | None:
    if not (found := re.fullmatch(r"([0-9a-f]+) ([0-9a-f]+) [^\t]*\t?(.*)", decode(line))):
        return None
    old, new = (oid if oid.strip("0") else "" for oid in found.groups()[:2])
    return Move(old, new, found[3])
