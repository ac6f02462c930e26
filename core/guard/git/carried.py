"""Whether the changes of a commit or a stash live on, once no ref leads to it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from sssf.core.base.errors import GitError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Entry
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.store.tree.git.commits import Commits, Edit, as_git_has_it, by_path
from sssf.core.store.tree.held import entry_at
from sssf.core.store.tree.store import Store

_MOST_COMPARED = 200
_LARGEST_READ = 4 << 20


def in_work_trees(store: Store, repo: GitDirs, folders: Iterable[str], path: str) -> Iterator[Entry | None]:
    """Each one's file at this path, as git would store it."""
    for folder in folders:
        if not (entry := entry_at(place := f"{folder}/{path}")):
            yield None
        elif entry.has_bytes and entry.size <= _LARGEST_READ:
            yield as_git_has_it(store.hold(place, repo.algorithm))


@dataclass
class Carried:
    """They may live on in the commits `homes`, in `stashes`, or in the files that `on_disk` gives for a path."""

    commits: Commits
    homes: list[str | None]
    stashes: list[str]
    on_disk: Callable[[str], Iterable[Entry | None]]

    def has_changes(self, paths: set[str], tip: str, base: str | None) -> bool:
        """Those that the commits from `base` to `tip` made to these paths. Earlier ones must not outweigh them."""
        return any(self._are_in(home, paths, tip, base or self.commits.fork(tip, home)) for home in self.homes)

    def has_stash(self, stash: str) -> bool:
        """False for one that git cannot read."""
        with suppress(GitError):
            edits = {edit.path: edit for edit in self.commits.stashed_in(stash)}.values()
            return bool(edits) and all(any(self._lives_on(edit, home) for home in self.homes) for edit in edits)
        return False

    def _are_in(self, home: str | None, paths: set[str], tip: str, base: str | None) -> bool:
        net = self.commits.between(base, tip)
        edits = [net[path] for path in sorted(paths & net.keys())]
        differing = [edit for edit in edits if self.commits.at(home, edit.path) != edit.new]
        return all(self._lives_on(edit, home) for edit in differing[:_MOST_COMPARED])

    def _lives_on(self, edit: Edit, home: str | None) -> bool:
        has_it = self.commits.has_most_of
        if has_it(edit, self.commits.at(home, edit.path)):
            return True
        if any(has_it(edit, version) for version in self.on_disk(edit.path)):
            return True
        return any(has_it(edit, stashed.new) for stashed in self._stashed.get(edit.path, ()))

    @cached_property
    def _stashed(self) -> dict[str, list[Edit]]:
        return by_path(edit for stash in self.stashes for edit in self.commits.stashed_in(stash))
