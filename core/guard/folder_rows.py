"""Which files are listed under a folder's row, and not by themselves.

Someone may make a folder of data after the snapshot, and the agent remove it before any look. Only the witness then
knows what was in it.
"""

from sssf.core.base.model.entry import Delta, Kind, ancestors
from sssf.core.guard.scanner import Scanner
from sssf.core.store.tree.manifest import Closed


class FolderRows:
    def __init__(self, scanner: Scanner) -> None:
        self._scope = scanner.scope
        self._differences = scanner.differences
        self._authors = scanner.authors

    def has_no_row(self, path: str) -> bool:
        """Whether this lies in a folder that is not looked into, or in a folder of data that has gone."""
        return any(map(self._hides_its_files, reversed(list(ancestors(path)))))

    def is_in_new_closed_folder(self, path: str) -> bool:
        """Whether this lies in a worktree that came after the snapshot, or in new data with too many files to enter."""
        live, manifest = self._differences.live, self._scope.snapshot.manifest
        new = (above for above in ancestors(path) if above in live and above not in manifest)
        return any(live[above].closed is Closed.WORKTREE or self._scope.is_too_large_to_enter(above) for above in new)

    def under(self, folder: Delta) -> list[Delta]:
        path = folder.path
        listed = self._differences.inside(path)
        is_gone = not (folder.new and folder.new.is_folder) and path not in self._differences.moves
        if not is_gone or not self._authors.has_written_in(path) or not self._take_as_data(path):
            return listed
        unseen = (each for each in self._authors.heard_below(path) if each not in self._differences.files)
        return [*listed, *(Delta(Kind.FILE, each, None, None) for each in unseen)]

    def _hides_its_files(self, folder: str) -> bool:
        if known := self._differences.live.get(folder):
            return bool(known.closed)
        if self._take_as_data(folder):
            return folder in self._scope.snapshot.manifest or self._authors.has_heard_of(folder)
        return bool(self._scope.closed_by_rules(folder))

    def _take_as_data(self, folder: str) -> bool:
        is_checkout = folder.endswith("/.git") or self._authors.found_a_file_at(f"{folder}/.git")
        return self._scope.take_as_data(folder, is_checkout)
