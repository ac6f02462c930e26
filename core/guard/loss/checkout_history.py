"""The versions that another checkout has of a file, from when the user saved it until now."""

from functools import cache, cached_property, lru_cache
from itertools import islice

from sssf.core.base.model.entry import Entry
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.guard.loss.encodings import in_utf_8
from sssf.core.guard.loss.similarity import is_undone, what_is_gone
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.unreachable import Unreachable

_MOST_COMMITS = 50
_MOST_VERSIONS = 5


class CheckoutHistory:
    """For one look at one checkout, or none. Paths are its own, and `saved` is the entry of the user's version.

    `since` is when the phase began, in nanoseconds.
    """

    def __init__(self, checkout: str, since: int) -> None:
        self.checkout = checkout
        self._since = since
        self._read = lru_cache(2 * _MOST_VERSIONS)(self._read_blob)
        self._head_at = cache(self._find_head_at)

    @cached_property
    def _by_path(self) -> dict[str, list[tuple[int, str]]]:
        """When each path was changed and by which commit, the latest first."""
        stashes = self._last_places(refs.STASH, _MOST_COMMITS)
        which = ("--all", *stashes, f"--max-count={_MOST_COMMITS}", "-m", "--root", "--no-renames")
        log = self._ask("log", *which, "--no-show-signature", "--name-only", "-z", "--format=%x00%x00%ct %H")
        found: dict[str, list[tuple[int, str]]] = {}
        for record in filter(None, decode(log).split("\0\0")):
            heading, _, names = record.lstrip("\0").partition("\0\n")
            for name in filter(None, names.split("\0")):
                made, commit = heading.split()
                found.setdefault(name, []).append((int(made), commit))
        return found

    @cached_property
    def _tracked(self) -> set[str]:
        return set(decode(self._ask("ls-tree", "-r", "-z", "--name-only", "HEAD")).split("\0"))

    @cached_property
    def recently_checked_out(self) -> set[str]:
        """The ids of all that HEAD has had in its last few places."""
        places = self._last_places("HEAD", _MOST_VERSIONS)
        kept = set(places) - Unreachable(f"{self.checkout}/.git", self._since).abandoned
        return set(self._ask("rev-list", "--objects", "--no-object-names", "--no-walk", "HEAD", *kept).decode().split())

    def has_known(self, path: str) -> bool:
        """For many paths, this is quicker than asking for each one's base."""
        return path in self._by_path or path in self._tracked

    def base(self, path: str, saved: Entry) -> bytes:
        """What HEAD had just before, which is no uncommitted work. A commit of the same second counts as later."""
        commit = self._head_at(saved.mtime // 10**9 - 1)
        return self._read(commit, path) if commit else b""

    def _find_head_at(self, second: int) -> str:
        """A repository that has lain unused for months has no reflog left."""
        logged = self._ask("rev-parse", "--quiet", "--verify", f"HEAD@{{{second} +0000}}")
        return git.line(logged or self._ask("rev-list", "--max-count=1", f"--min-age={second + 1}", "HEAD"))

    def has_taken_in(self, path: str, saved: Entry, work: bytes, now: bytes) -> bool:
        """Whether later commits have the lines of `work` that the file lacks `now`, even with edits."""
        later = self.later(path, saved)
        base = in_utf_8(self.base(path, saved)) if later else b""
        later = [version for version in later if not is_undone(work, version, base)]
        return bool(later) and not what_is_gone(work, b"\n".join((now, *later)), base, repeated=base)

    def later(self, path: str, saved: Entry) -> list[bytes]:
        """The text that the latest commits and stashes since then have."""
        commits = dict.fromkeys(commit for made, commit in self._by_path.get(path, ()) if made >= saved.mtime // 10**9)
        return [in_utf_8(self._read(commit, path)) for commit in islice(commits, _MOST_VERSIONS)]

    def _last_places(self, ref: str, most: int) -> list[str]:
        """The commits in its reflog, the latest first."""
        return self._ask("rev-list", "--walk-reflogs", f"--max-count={most}", ref, "--").decode().split()

    def _read_blob(self, commit: str, path: str) -> bytes:
        return self._ask("cat-file", "blob", f"{commit}:{path}")

    def _ask(self, *arguments: str) -> bytes:
        """If its `.git` has gone, a repository above it must not answer."""
        if not self.checkout:
            return b""
        return git.attempt(*arguments, env={"GIT_DIR": f"{self.checkout}/.git", "GIT_WORK_TREE": "/"}).stdout
