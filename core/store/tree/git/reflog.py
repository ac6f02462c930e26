"""What git's logs of HEAD and the refs have gained since a baseline."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import StoreError
from sssf.core.base.lazy_regex import regex
from sssf.core.base.text import decode
from sssf.core.store.tree.git import reftable
from sssf.core.store.tree.git.state import GitState

_REPLAYED = r"(rebase|pull)\b.* \((pick|reword|edit|squash|fixup|continue|merge)\):.*"
_MADE = regex(
    rf"(commit|cherry-pick|revert|am)( \(.+?\))?: (?!fast-forward$).*|(merge|pull)\b.*: Merge made .*|{_REPLAYED}"
)


class Move(NamedTuple):
    """One line of a log. `old` is empty where the ref was new. Only a reftable gives it a `number`."""

    old: str
    new: str
    message: str
    number: int = 0

    @property
    def is_push(self) -> bool:
        return self.message == "update by push"

    @property
    def is_reset(self) -> bool:
        """`git update-ref` does the same, and gives no reason."""
        return self.message.startswith("reset:") or not self.message

    @property
    def rewrites(self) -> bool:
        """In a branch's log: whether it is an amend, or the end of a rebase."""
        return self.message.startswith("commit (amend)") or " (finish): " in self.message

    @property
    def makes_a_branch(self) -> bool:
        return self.message.startswith(("branch: Created", "Branch: copied"))

    @property
    def makes_a_commit(self) -> bool:
        return bool(_MADE.fullmatch(self.message))


def since(base: GitState, now: GitState) -> dict[str, list[Move]]:
    """By ref, oldest first. HEAD is this work tree's own."""
    if tables_list(base, "HEAD"):
        return _in_tables(base)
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


def tables_list(base: GitState, name: str) -> str:
    """The place of the list of tables that have this ref and its log. Empty if refs are kept in files."""
    place = f"{base.dirs.git_dir if name == 'HEAD' else base.dirs.common_dir}/reftable/tables.list"
    return place if place in base.files else ""


def _in_tables(base: GitState) -> dict[str, list[Move]]:
    found: dict[str, list[Move]] = {}
    for place in filter(None, {tables_list(base, "HEAD"), tables_list(base, "refs")}):
        logs = reftable.logs_after(base.store.read(base.files[place].oid), place)
        for (name, number), (old, new, message) in sorted(logs.items()):
            # A record with neither value only says that the log exists.
            if tables_list(base, name) == place and (_value(old) or _value(new)):
                found.setdefault(name, []).append(Move(_value(old), _value(new), message, number))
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
    return Move(_value(found[1]), _value(found[2]), found[3])


def _value(oid: str) -> str:
    return oid if oid.strip("0") else ""
