"""What this machine can enforce, and what to do where it cannot."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from sssf.core.base.text import decode
from sssf.core.sandbox.mounts import read_only_machine, whole_machine

_INSTALL = "Install it: `sudo apt install bubblewrap`, `sudo dnf install bubblewrap` or `sudo pacman -S bubblewrap`."
_APPARMOR = (
    "AppArmor denies it user namespaces, as on Ubuntu 24.04. Allow them for bwrap alone:"
    " `echo 'abi <abi/4.0>, profile bwrap {bwrap} flags=(unconfined) {{ userns, }}' | sudo tee /etc/apparmor.d/bwrap"
    " && sudo apparmor_parser -r /etc/apparmor.d/bwrap`."
)
# A kernel setting, the value that stops bubblewrap, and what to do.
_SWITCHES = (
    ("kernel/apparmor_restrict_unprivileged_userns", "1", _APPARMOR),
    ("kernel/unprivileged_userns_clone", "0", "Run `sudo sysctl kernel.unprivileged_userns_clone=1`."),
    ("user/max_user_namespaces", "0", "Run `sudo sysctl user.max_user_namespaces=15000`."),
)
_IN_A_CONTAINER = (
    "It needs user namespaces and mounts. For a Docker container, pass"
    " `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
)


def missing_bubblewrap() -> str:
    if sys.platform != "linux":
        return "it needs bubblewrap, which only Linux has."
    return "" if shutil.which("bwrap") else f"bwrap is not on PATH. {_INSTALL}"


def advice(settings: Path = Path("/proc/sys")) -> str:
    """What to do about a bubblewrap that is installed but does not start."""
    for name, stopping, text in _SWITCHES:
        with suppress(OSError):
            if (settings / name).read_text().strip() == stopping:
                return text.format(bwrap=Path(shutil.which("bwrap") or "bwrap").resolve())
    return _IN_A_CONTAINER


def failure_of(argv: Sequence[str]) -> str:
    """Runs a trial command, and returns its error, or nothing if it succeeded."""
    tried = subprocess.run(argv, input=b"", capture_output=True, start_new_session=True)
    if not tried.returncode:
        return ""
    return decode(tried.stderr).strip() or f"exit status {tried.returncode}"


def fence_problem() -> str:
    """Why there can be no fence here, and what to do. Empty where there can."""
    if missing := missing_bubblewrap():
        return missing
    if failure := failure_of(read_only_machine().command_line([], Path("/"))):
        return f"bubblewrap does not start ({failure}). {advice()}"
    return ""


@cache
def has_overlays(scratch: Path) -> bool:
    """They need bubblewrap 0.11, and a file system at `scratch` that can hold an overlay's changes."""
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        lower, upper, work = (Path(name, part) for part in ("lower", "upper", "work"))
        for folder in (lower, upper, work):
            folder.mkdir()
        mounts = whole_machine()
        mounts.overlay(lower, upper, work)
        return not failure_of(mounts.command_line([], Path("/"), sealed=False))
