"""What kind of place a path is, which decides how it is held before the agent destroys it."""

import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Nothing is held: a cache or a temp folder; and what the snapshot holds already.
CACHE = "cache"
SNAPSHOT = "snapshot"
# Only a file that is edited is held. Packages are also listed, so that a change to them can be told by name.
TOOLCHAIN = "toolchain"
PACKAGES = "packages"
# Version control's own folder. Replacing files is its daily work, so only what is removed is held.
HISTORY = "history"
# A tool's own state, which is held and never marked LOST. What churns is not even listed.
CHURN = "churn"
TOOLS = "tools"
# Keys and hand-written settings; and all the rest.
SETTINGS = "settings"
USERS = "users"
# sssf's own state, which the agent may not destroy: all that is held lies there.
OURS = "ours"

PRECIOUS = (SETTINGS, USERS)
PACKAGE_FOLDERS = (b"node_modules", b"site-packages", b"dist-packages")
HISTORY_FOLDERS = (b".git", b".jj", b".hg", b".svn")
# What its tool never removes from each of those.
_LASTING = (b"/.git/HEAD", b"/.git/objects", b"/.git/refs", b"/.jj/repo", b"/.hg/store", b"/.svn/pristine")
_IN_AN_ENVIRONMENT = (b"bin", b"lib", b"lib64", b"include", b"share", b"etc", b"conda-meta", b"pkgs", b"envs")
_MOST_REMEMBERED = 50_000


def is_history_folder(place: bytes) -> bool:
    return place.rpartition(b"/")[2] in HISTORY_FOLDERS


def is_lasting_part_of_history(place: bytes) -> bool:
    return place.endswith(_LASTING)


def is_in_trash(place: bytes) -> bool:
    """A desktop's on Linux, at home or on another disk, or a Mac's."""
    return b"/Trash/files/" in place or b"/.Trash" in place


def is_loose_or_packed_ref(place: bytes) -> bool:
    return b"/.git/refs/" in place or place.endswith(b"/.git/packed-refs")


def is_object(place: bytes) -> bool:
    """Whether this is a loose object or a pack. Git removes those, but never writes over one."""
    above, _, name = place.rpartition(b"/")
    if above.endswith(b"/objects/pack"):
        return name.startswith(b"pack-") and name.endswith(b".pack")
    return above[:-2].endswith(b"/objects/") and len(name) in (38, 62)


def is_history_in_a_link(place: bytes, status: os.stat_result) -> bool:
    """Whether this is a file of git's objects, or of LFS's, that a snapshot or a clone may hold by another name."""
    if status.st_nlink < 2 or not stat.S_ISREG(status.st_mode) or b"/objects/" not in place:
        return False
    return is_object(place) or b"/objects/pack/pack-" in place or b"/lfs/objects/" in place


class Places:
    """`known` gives the kind of some paths, and `caches` the names of folders that tools make again.

    Any other path takes its kind from the folder above it. `has_mark` says whether there is a tool's mark at a place.
    """

    def __init__(
        self,
        home: bytes,
        known: dict[bytes, str],
        caches: frozenset[bytes],
        has_mark: "Callable[[bytes], bool]" = os.path.exists,
    ) -> None:
        self._has_mark = has_mark
        self._home = home
        self._known = known
        self._caches = caches
        self._folders: dict[bytes, str] = {}

    def begin_anew(self, known: dict[bytes, str]) -> None:
        self._known = known
        self._folders.clear()

    def kind_of(self, place: bytes) -> str:
        if kind := self._known.get(place):
            return kind
        folder, _, name = place.rpartition(b"/")
        above = self._folders.get(folder) or self._kind_of_folder(folder)
        if above in (CACHE, OURS):
            return above
        if above == HISTORY:
            return TOOLS if name in (b"config", b"hooks") and folder.endswith(b"/.git") else HISTORY
        if name in PACKAGE_FOLDERS:
            return PACKAGES
        if name in self._caches:
            return CACHE
        if folder == self._home and name.startswith(b".") and name not in HISTORY_FOLDERS:
            return TOOLS
        if above in (TOOLCHAIN, PACKAGES) or (above == SNAPSHOT and name != b".git"):
            return above
        return HISTORY if name in HISTORY_FOLDERS else above

    def _kind_of_folder(self, folder: bytes) -> str:
        if len(self._folders) > _MOST_REMEMBERED:
            self._folders.clear()
        unknown = []
        while folder and folder not in self._folders:
            unknown.append(folder)
            folder = folder.rpartition(b"/")[0]
        kind = self._folders.setdefault(folder, USERS)
        for folder in reversed(unknown):
            kind = self.kind_of(folder)
            if kind in (USERS, TOOLS) and folder not in self._known:
                kind = self._by_its_marks(folder) or kind
            self._folders[folder] = kind
        return kind

    def _by_its_marks(self, folder: bytes) -> str:
        """An environment may have the user's files beside its own, so only its usual subfolders go unheld."""
        if self._has_mark(folder + b"/pyvenv.cfg") or self._has_mark(folder + b"/conda-meta"):
            self._known.update((folder + b"/" + name, TOOLCHAIN) for name in _IN_AN_ENVIRONMENT)
            if os.access(folder + b"/.git", os.F_OK):
                return ""
            self._known[folder] = TOOLS
        elif self._has_mark(folder + b"/CACHEDIR.TAG"):
            self._known[folder] = CACHE
        return self._known.get(folder, "")
