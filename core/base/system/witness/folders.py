"""Which folder a call writes in, and how closely the writes there are followed."""

import os

from . import paths

UNWATCHED, IN_BULK, FOLLOWED = range(3)

_NO_NAMES = (b"", b".", b"..")

# A folder's real name with a slash after it, or None if it has no name here; and how it is watched.
_Folder = tuple[bytes | None, int]
# By a folder's device and inode, and then by how it was named.
_Known = dict[tuple[int, int], dict[bytes, _Folder]]


class Folders:
    """`trees` begins with the work tree. `bulk` names the folders in them whose writes are not followed one by one.

    Others can move a folder at any time, so what is known must soon be forgotten. A bulk folder that is called by its
    real name can be remembered for longer, since after a move that name leads to it only through a new link.
    """

    def __init__(self, trees: list[bytes], bulk: set[bytes]) -> None:
        self._tree_prefixes = tuple(tree.rstrip(b"/") + b"/" for tree in trees)
        self._bulk = bulk
        self._bulk_prefixes = tuple(folder + b"/" for folder in bulk if folder.startswith(b"/"))
        self._known: _Known = {}
        self._known_in_bulk: _Known = {}
        self.names = paths.RealNames(trees)

    def forget_most(self) -> None:
        self._known.clear()
        self.names.forget_mounts()

    def forget_all(self) -> None:
        self._known.clear()
        self._known_in_bulk.clear()

    def forget(self, status: os.stat_result) -> None:
        """A removed folder's inode is soon another's."""
        for known in (self._known, self._known_in_bulk):
            known.pop((status.st_dev, status.st_ino), None)

    def place(self, thread: int, start: bytes, path: bytes) -> tuple[bytes | None, int]:
        """Where a path leads, without following its last name, and how closely that is watched."""
        folder, _, name = path.rpartition(b"/")
        is_usual = name not in _NO_NAMES and not folder.startswith((b"/proc/", b"/dev"))
        if not (is_usual and (found := self._usual_folder(thread, start, folder))):
            descriptor, name = paths.follow(thread, start, path, follows_last=False)
            found = self._folder_of(thread, descriptor, folder if name else None)
        prefix, watch = found
        if prefix and not name:
            return prefix[:-1] or prefix, watch
        return prefix and prefix + name, watch

    def _usual_folder(self, thread: int, start: bytes, folder: bytes) -> _Folder | None:
        """One that is known, or that is reached through no link. A link may mean something else to us."""
        try:
            status = os.stat(start + b"/" + folder)
            identity = status.st_dev, status.st_ino
            for known in (self._known, self._known_in_bulk):
                if identity in known and folder in known[identity]:
                    return known[identity][folder]
            descriptor = os.open(start + b"/" + folder, os.O_PATH)
        except OSError:
            return None
        if not folder or paths.name_of(descriptor) == folder:
            return self._folder_of(thread, descriptor, folder)
        os.close(descriptor)
        return None

    def _folder_of(self, thread: int, descriptor: int, named: bytes | None) -> _Folder:
        """Closes the descriptor, and remembers the folder as it was `named`."""
        try:
            status = os.fstat(descriptor)
            real = self.names.of(thread, descriptor, status)
        finally:
            os.close(descriptor)
        watch = self.watch_of(real)
        found = real and real.rstrip(b"/") + b"/", watch
        if named is not None:
            known = self._known_in_bulk if watch == IN_BULK and real == named else self._known
            known.setdefault((status.st_dev, status.st_ino), {})[named] = found
        return found

    def watch_of(self, folder: bytes | None) -> int:
        below = folder + b"/" if folder else b""
        if not below.startswith(self._tree_prefixes):
            return UNWATCHED
        # In git's folder a name says nothing: a branch can be called node_modules.
        work_tree = self._tree_prefixes[0]
        in_work_tree = below[len(work_tree) - 1 :].partition(b"/.git/")[0] if below.startswith(work_tree) else b""
        is_bulk = below.startswith(self._bulk_prefixes) or not self._bulk.isdisjoint(in_work_tree.split(b"/"))
        return IN_BULK if is_bulk else FOLLOWED
