"""The private folder that holds the state of all repositories."""

import os
from pathlib import Path

# SQLite fails for want of room while a little is still free.
_NEARLY_NOTHING = 1 << 20


def home_folder() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def state_home() -> Path:
    if not (home := os.environ.get("SSSF_STATE_DIR")):
        import platformdirs

        home = platformdirs.user_state_dir("sssf")
    return Path(home).expanduser().resolve()


def worktrees_home() -> Path:
    """A space in a path breaks Makefiles, and macOS has one in `Application Support`."""
    usual = state_home() / "worktrees"
    is_chosen = bool(os.environ.get("SSSF_STATE_DIR"))
    return Path.home().resolve() / ".sssf-worktrees" if " " in str(usual) and not is_chosen else usual


def is_state_disk_full() -> bool:
    home = state_home()
    existing = next(folder for folder in (home, *home.parents) if folder.exists())
    disk = os.statvfs(existing)
    return disk.f_bavail * disk.f_frsize < _NEARLY_NOTHING or (disk.f_files > 0 and not disk.f_favail)
