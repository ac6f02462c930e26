"""The fence: where a command may write. Reads and the network stay as they are."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.sandbox import workarounds
from sssf.core.sandbox.checkouts import checkouts_near, worktrees
from sssf.core.sandbox.mounts import Mounts, read_only_machine
from sssf.core.sandbox.tool_folders import REPLACED_AT_HOME, TOOL_FOLDERS, ToolFolder

_TEMP_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


def _is_replaced_by_a_cli(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in REPLACED_AT_HOME)


def _make_read_only(mounts: Mounts, place: Path) -> None:
    if place.is_symlink():
        mounts.pin(place)
    else:
        mounts.read_only(place)


def _make_writable(mounts: Mounts, place: Path) -> None:
    """Makes it writable, with no mount of its own if possible, since a mount point cannot be replaced or removed."""
    mounts.drop_below(place)
    mounts.drop_below(real := place.resolve())
    if real == real.parent:
        mounts.with_devices(real)
    elif not mounts.is_writable(real):
        mounts.writable(real)


@dataclass(frozen=True)
class Fence:
    """`ours` are sssf's own folders, which stay read-only wherever they lie. `hidden` hold its control sockets."""

    root: Path
    git_dir: Path
    common_dir: Path
    env: Mapping[str, str]
    ours: Sequence[Path] = ()
    hidden: Sequence[Path] = ()

    @cached_property
    def home(self) -> Path:
        return Path(self.env.get("HOME") or Path.home()).resolve()

    @cached_property
    def _temp_folders(self) -> list[Path]:
        named = filter(None, (self.env.get("TMPDIR"), *_TEMP_FOLDERS))
        return list(dict.fromkeys(Path(name).resolve() for name in named))

    @cached_property
    def _tools(self) -> list[tuple[ToolFolder, Path]]:
        pnpm = ToolFolder("pnpm", str(workarounds.pnpm_store(self.home, self.env)))
        return [(tool, tool.place(self.home, self.env).resolve()) for tool in (*TOOL_FOLDERS, pnpm)]

    @cached_property
    def _claude_state(self) -> Path:
        """Links are followed once, like those of the tools' folders, so that one made during the run opens nothing."""
        return (self.home / ".claude.json").resolve()

    @cached_property
    def _checkouts_in_temp(self) -> list[Path]:
        """Found once, so that a clone which the agent makes there stays its own."""
        near = [self.root.parent] if self._is_in_temp(self.root) else []
        found = checkouts_near([*near, *self._temp_folders])
        return [place for place in found if place != self.home and not place.is_relative_to(self.root)]

    def _is_in_temp(self, place: Path) -> bool:
        return any(temp in place.parents for temp in self._temp_folders)

    def _home_entries(self) -> list[Path]:
        if self.home == self.home.parent:
            return []
        with suppress(OSError):
            return [entry for entry in self.home.iterdir() if not _is_replaced_by_a_cli(entry.name)]
        return []

    def _settings(self) -> Iterator[Path]:
        for tool, place in self._tools:
            for pattern in tool.settings:
                yield from place.glob(pattern)

    def prepare(self, program: str) -> None:
        """Before this program starts: make what could not be made, or not be protected, once the fence is up."""
        for tool, place in self._tools:
            with suppress(OSError):
                if not place.exists() and (tool.program == program or self._could_not_make(tool, place)):
                    place.mkdir(mode=0o700, parents=True)
                if place.is_dir():
                    _make_blanks(tool, place)

    def _could_not_make(self, tool: ToolFolder, place: Path) -> bool:
        nearest = next(folder for folder in place.parents if folder.exists())
        if nearest == self.home or any(nearest.is_relative_to(other) for _, other in self._tools):
            return False
        return not tool.program or bool(shutil.which(tool.program, path=self.env.get("PATH")))

    def mounts(self, writable: Sequence[Path] = ()) -> Mounts:
        """The fence's mounts for the machine as it is now. `writable` are the places that the user adds."""
        mounts = read_only_machine()
        for place in self._temp_folders:
            mounts.writable(place)
        self._open_the_top_of_home(mounts)
        for tool, place in self._tools:
            for folder in (place, *(place / name for name in tool.exceptions)):
                if folder.exists() and folder == folder.resolve():
                    mounts.writable(folder)
        for place in self._settings():
            _make_read_only(mounts, place)
            if mounts.is_writable(target := place.resolve()) and not target.is_relative_to(self.root):
                mounts.read_only(target)
        self._close_other_checkouts(mounts)
        for place in writable:
            _make_writable(mounts, place)
        mounts.drop_below(self.root)
        for place in (self.root, self.common_dir, self.git_dir):
            mounts.writable(place)
        self._close_worktrees(mounts, writable)
        self._close_our_own(mounts)
        return mounts

    def _open_the_top_of_home(self, mounts: Mounts) -> None:
        """A CLI renames a new state file over its old one, so the folder is writable and each entry in it is not."""
        if self.home == self.home.parent or not os.access(self.home, os.R_OK):
            return
        mounts.writable(self.home)
        for entry in self._home_entries():
            if entry not in self._temp_folders:
                _make_read_only(mounts, entry)
        self._prevent_renames_above(mounts, self.home)
        if self._claude_state.parent != self.home:
            mounts.writable(self._claude_state)

    def _close_other_checkouts(self, mounts: Mounts) -> None:
        for place in self._checkouts_in_temp:
            if mounts.is_writable(place) and place not in mounts:
                mounts.read_only(place)
                self._prevent_renames_above(mounts, place)

    def _close_worktrees(self, mounts: Mounts, writable: Sequence[Path]) -> None:
        """Their HEAD and index lie in the git folder that all share, and which must be writable."""
        for checkout, git_dir in worktrees(self.common_dir):
            if git_dir != self.git_dir and not any(checkout == place.resolve() for place in writable):
                mounts.read_only(checkout)
                self._prevent_renames_above(mounts, checkout)
                for name in ("HEAD", "index"):
                    mounts.read_only(git_dir / name)

    def _close_our_own(self, mounts: Mounts) -> None:
        installed = [Path(sys.prefix).resolve(), Path(__file__).resolve().parents[1]]
        for place in (*self.ours, *(place for place in installed if not place.is_relative_to(self.root))):
            if mounts.is_writable(place) and place not in (self.home, *self._temp_folders):
                mounts.read_only(place)
                self._prevent_renames_above(mounts, place)
        for place in self.hidden:
            if place.is_dir():
                self._prevent_renames_above(mounts, place)
                mounts.hidden(place)

    def _prevent_renames_above(self, mounts: Mounts, place: Path) -> None:
        """A folder above it could be renamed, taking it along, unless that is a mount point too."""
        for folder in place.parents:
            if folder not in mounts and mounts.is_writable(folder) and not folder.is_relative_to(self.root):
                mounts.writable(folder)

    def unguarded(self) -> set[Path]:
        """What is there now, in the places where a command can add something that is no tool's own state."""
        if self.home.is_relative_to(self.root):
            return set()
        expected = {folder for _, place in self._tools for folder in (place, *place.parents)}
        entries = (*self._home_entries(), *filter(Path.is_symlink, [self.home / ".claude.json"]))
        return {entry for entry in entries if entry not in expected or entry.is_symlink()} | set(self._settings())


def _make_blanks(tool: ToolFolder, place: Path) -> None:
    for name, content in tool.blanks.items():
        with suppress(FileExistsError):
            if content is None:
                (place / name).mkdir()
            else:
                with (place / name).open("x") as file:
                    file.write(content)
