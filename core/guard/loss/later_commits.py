"""Whether the user's uncommitted lines in another checkout went into a commit or a stash there, after some edits."""

from functools import cached_property

from sssf.core.base.model.entry import Entry
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.guard.loss.similarity import what_is_gone

_MOST_COMMITS = 50
_MOST_VERSIONS = 5


class LaterCommits:
    """For one look at one checkout. Paths are its own."""

    def __init__(self, checkout: str) -> None:
        self._checkout = checkout

    @cached_property
    def _by_path(self) -> dict[str, list[tuple[int, str]]]:
        """When each path was changed and by which commit, the latest first."""
        which = ("--all", f"--max-count={_MOST_COMMITS}", "-m", "--root", "--no-renames", "--no-show-signature")
        log = git.attempt("log", *which, "--name-only", "-z", "--format=%x00%x00%ct %H", cwd=self._checkout).stdout
        found: dict[str, list[tuple[int, str]]] = {}
        for record in filter(None, decode(log).split("\0\0")):
            heading, _, names = record.lstrip("\0").partition("\0\n")
            for name in filter(None, names.split("\0")):
                made, commit = heading.split()
                found.setdefault(name, []).append((int(made), commit))
        return found

    def since(self, path: str, saved: Entry) -> list[str]:
        changes = self._by_path.get(path, ())
        return list(dict.fromkeys(commit for made, commit in changes if made >= saved.mtime // 10**9))

    def have_lines(self, path: str, saved: Entry, work: bytes, now: bytes) -> bool:
        """`saved` is the entry of `work`. What is in the file `now` counts too."""
        commits = (f"HEAD@{{{saved.mtime // 10**9} +0000}}", *self.since(path, saved)[:_MOST_VERSIONS])
        base, *later = (
            git.attempt("cat-file", "blob", f"{each}:{path}", cwd=self._checkout).stdout for each in commits
        )
        return not what_is_gone(work, b"\n".join((now, *later)), base)
