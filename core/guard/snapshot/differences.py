"""How the tree differs from its snapshot, before any of it is judged."""

from collections import defaultdict
from collections.abc import Container, Iterable
from contextlib import suppress

from sssf.core.base.errors import StoreError
from sssf.core.base.model.entry import Delta, Entry, Kind, ancestors, parent, same
from sssf.core.base.system.open_files import database_of, is_side_file, starts_as_side_file
from sssf.core.guard.snapshot.scope import LiveScope
from sssf.core.store.tree.hashing import SMALL
from sssf.core.store.tree.manifest import Closed, Manifest
from sssf.core.store.tree.store import Store


class Differences:
    """`files` has a delta for each file and folder that differs, and `live` is the tree as last seen.

    `moves` has, under both its ends, each move of something that is undone by moving it back: an ignored folder, or a
    file that is not held. A folder of ignored data that came or went whole is listed for all that is in it, and a
    folder of output for all that is written in it.
    """

    def __init__(self, scope: LiveScope, store: Store, largest_held: int, adopted: Container[str]) -> None:
        self._adopted = adopted
        self._scope = scope
        self._store = store
        self._largest_held = largest_held
        self._base = scope.snapshot.manifest
        self.live = self._base
        self.files: dict[str, Delta] = {}
        self.moves: dict[str, Delta] = {}
        self._movable: set[str] = set()
        self._listed_under: dict[str, str] = {}
        self._contents: dict[str, set[str]] = defaultdict(set)
        self._paths_by_content: dict[object, str] | None = None

    def update(self, touched: set[str], live: Manifest) -> set[str]:
        """Returns the paths to judge anew."""
        self.live = live
        self._paths_by_content = None
        regrouped = False
        for path in touched:
            before = self._base.entry(path)
            after = live.entry(path)
            was_whole = self._came_or_went(path)
            if same(before, after):
                self.files.pop(path, None)
            else:
                self.files[path] = Delta(Kind.FILE, path, before, after)
            if before and self._is_movable(path, before):
                self._movable.add(path)
            if was_whole != self._came_or_went(path) and self._scope.in_data(path):
                regrouped = True
        moved = self._find_moves()
        paths = touched | moved
        if regrouped or moved or any(path in self._adopted and self._contents.get(path) for path in touched):
            paths |= {path for path in self.files if self._scope.in_data(path)}
        return paths | self._group(paths)

    def listed_under(self, path: str) -> str:
        """The path under which this one is listed."""
        return self._listed_under.get(path, path)

    def inside(self, folder: str) -> list[Delta]:
        """The deltas that are listed under this folder."""
        return [self.files[path] for path in sorted(self._contents.get(folder, ()))]

    def new_path_of(self, entry: Entry) -> str:
        """The changed path that now has this file, if any."""
        if self._paths_by_content is None:
            self._paths_by_content = {}
            for path, delta in self.files.items():
                if delta.new and delta.new.has_bytes:
                    self._paths_by_content[delta.new.oid or None] = path
                    self._paths_by_content[delta.new.fingerprint] = path
        return self._paths_by_content.get(entry.oid) or self._paths_by_content.get(entry.fingerprint, "")

    def is_held(self, entry: Entry) -> bool:
        return bool(entry.oid) and (entry.size <= self._largest_held or self._store.has_copy(entry.oid))

    def is_side_file(self, file: Delta) -> bool:
        """Whether it serves a SQLite file."""
        if file.old and database_of(file.path) != file.path:
            with suppress(StoreError):
                return starts_as_side_file(self._store.read_start(file.old.oid))
        return is_side_file(file.path, f"{self._scope.root}/{file.path}")

    def _came_or_went(self, path: str) -> bool:
        delta = self.files.get(path)
        return delta is not None and path not in self._adopted and _is_folder(delta.old) != _is_folder(delta.new)

    def _group(self, paths: Iterable[str]) -> set[str]:
        folders = set()
        for path in paths:
            if earlier := self._listed_under.pop(path, None):
                self._contents[earlier].discard(path)
                folders.add(earlier)
            if path in self.files and path not in self.moves and (folder := self._folder_to_list_under(path)):
                self._listed_under[path] = folder
                self._contents[folder].add(path)
                folders.add(folder)
        return folders

    def _folder_to_list_under(self, path: str) -> str:
        top = self._scope.data_folder(parent(path))
        outermost = ""
        for folder in ancestors(path) if top else ():
            if folder in self.moves or self._came_or_went(folder):
                outermost = folder
            if folder == top:
                break
        return top if self._is_written_output(path, top) and outermost not in self.moves else outermost

    def _is_written_output(self, path: str, top: str) -> bool:
        """What a build deletes is listed by itself, since it may have been the user's."""
        if top in self.files or path in self._adopted or not self._scope.in_output_folder(top):
            return False
        delta = self.files[path]
        return bool(delta.new) and not (delta.old and self._came_or_went(path))

    def _is_movable(self, path: str, entry: Entry) -> bool:
        if entry.is_folder:
            is_closed = bool(entry.oid) and self._base[path].closed is not Closed.GIT
            return is_closed or path in self._scope.snapshot.data
        may_be_unheld = entry.size > min(SMALL, self._largest_held) or not entry.oid
        return entry.has_bytes and may_be_unheld and not self.is_held(entry)

    def _is_intact(self, source: str, target: str) -> bool:
        """Whether a folder of data has only a new name. If more happened, its files are followed one by one."""
        if target not in self._scope.renamed or self.live.entry(source):
            return False
        before = {path.removeprefix(source): entry for path, entry in self._base.below(source)}
        now = {path.removeprefix(target): entry for path, entry in self.live.below(target)}
        return before.keys() == now.keys() and all(same(entry, now[path]) for path, entry in before.items())

    def _find_moves(self) -> set[str]:
        earlier = self.moves
        self.moves = {}
        sources: dict[int, tuple[str, Entry]] = {}
        for path in list(self._movable):
            entry = self._base.entry(path)
            now = self.live.entry(path)
            if entry and not (now and now.inode == entry.inode and path not in self.files):
                sources[entry.inode] = (path, entry)
            else:
                self._movable.discard(path)
        for path, delta in self.files.items() if sources else ():
            if delta.new and delta.before is None and delta.new.inode in sources:
                source, entry = sources[delta.new.inode]
                folder = self.live.get(path)
                if folder:
                    is_moved = folder.closed is Closed.MOVED or self._is_intact(source, path)
                else:
                    is_moved = delta.new.fingerprint == entry.fingerprint
                if is_moved:
                    self.moves[source] = self.moves[path] = Delta(Kind.MOVE, source, source, path)
        return set() if earlier == self.moves else earlier.keys() | self.moves.keys()


def _is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.is_folder
