"""What a command sees of the machine's own files, as a bubblewrap command line.

Only options that bubblewrap 0.6.1 has are used, apart from an overlay, which a caller asks for where it works.
"""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from sssf.core.base.lazy_dataclass import dataclass

_ENTRY = Path(__file__).with_name("entry.py")


@dataclass(frozen=True)
class Mount:
    """`options` are those for bubblewrap, less the place, which is always its last."""

    options: tuple[str, ...]
    is_writable: bool


class Mounts:
    """A deeper mount overrides one above it, and a later one replaces an earlier one. Places are real paths."""

    def __init__(self) -> None:
        self._mounts: dict[Path, Mount] = {}
        self._links: set[Path] = set()

    def __contains__(self, place: Path) -> bool:
        return place in self._mounts

    def writable(self, place: Path, source: Path | None = None) -> None:
        self._mounts[place] = Mount(("--bind-try", str(source or place)), True)

    def read_only(self, place: Path, source: Path | None = None) -> None:
        self._mounts[place] = Mount(("--ro-bind-try", str(source or place)), False)

    def with_devices(self, place: Path) -> None:
        self._mounts[place] = Mount(("--dev-bind", str(place)), True)

    def hidden(self, place: Path) -> None:
        self._mounts[place] = Mount(("--tmpfs",), False)

    def overlay(self, place: Path, upper: Path, work: Path) -> None:
        """Shows the real folder, and sends its changes to `upper`."""
        self._mounts[place] = Mount(("--overlay-src", str(place), "--overlay", str(upper), str(work)), True)

    def pin(self, link: Path) -> None:
        """The link cannot be removed or replaced. What it leads to keeps its own rule."""
        self._links.add(link)

    def _deciding_mount(self, path: Path) -> Path:
        """The mount that decides for this path."""
        return next(place for place in (path, *path.parents) if place in self._mounts or place == place.parent)

    def is_writable(self, path: Path) -> bool:
        mount = self._mounts.get(self._deciding_mount(path))
        return bool(mount and mount.is_writable) and path not in self._links

    def drop_below(self, folder: Path) -> None:
        """Remove the mounts of this folder and of everything in it."""
        self._mounts = {place: mount for place, mount in self._mounts.items() if not place.is_relative_to(folder)}
        self._links = {link for link in self._links if not link.is_relative_to(folder)}

    def options(self) -> list[str]:
        places = sorted(self._mounts, key=lambda place: place.parts)
        return [word for place in places for word in (*self._mounts[place].options, str(place))]

    def command_line(self, command: Sequence[str], cwd: Path, sealed: bool = True) -> list[str]:
        """A `sealed` command cannot undo the mounts, even if it is root's."""
        # In a user namespace of its own, it also cannot go round by another process's /proc/PID/root.
        namespaces = ["--unshare-user"] if sealed else []
        bubblewrap = [shutil.which("bwrap") or "bwrap", *namespaces, *self.options()]
        links = sorted(map(str, self._links))
        entry = [sys.executable, "-I", "-S", str(_ENTRY), "sealed" if sealed else "open", str(cwd)]
        return [*entry, str(len(links)), *links, str(len(bubblewrap)), *bubblewrap, *command]


def read_only_machine() -> Mounts:
    mounts = Mounts()
    mounts.read_only(Path("/"))
    mounts.with_devices(Path("/dev"))
    # A sandbox that starts inside writes its user map there.
    mounts.writable(Path("/proc"))
    return mounts


def whole_machine() -> Mounts:
    mounts = Mounts()
    mounts.with_devices(Path("/"))
    return mounts
