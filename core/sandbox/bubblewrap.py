"""The bubblewrap command line for one grant. This is the one seam for the sandbox; it denies by default."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sssf.core.errors import Denial, DeniedError
from sssf.core.sandbox import launcher
from sssf.core.sandbox.toolchain import SYSTEM, Toolchain

_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--clearenv")
_SETTINGS = "alternatives ld.so.cache localtime passwd group nsswitch.conf ssl/certs ssl/openssl.cnf pki/tls/certs"
_LAUNCHER, _PROXY = "/run/sssf/launcher.py", "/run/sssf/proxy"
_ADVICE = "Install bubblewrap 0.11 or later (`apt install bubblewrap`) on Linux with user namespaces and Landlock."


@dataclass(frozen=True)
class View:
    """`copy` appears at `root`, so that absolute paths in a virtual environment still work.

    `borrowed` are ignored folders of the real tree, whose writes are thrown away.
    `objects` is the history to show; with none, .git is empty.
    """

    root: Path
    copy: Path
    borrowed: Sequence[str] = ()
    objects: str | None = None


def command_line(view: View, toolchain: Toolchain, proxy: str, folder: str, command: Sequence[str]) -> list[str]:
    python = os.path.realpath(sys.executable)
    toolchain.show(python)
    argv = [shutil.which("bwrap") or "bwrap", *_ISOLATION, "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    for place in SYSTEM:
        argv += ["--symlink", os.readlink(place), place] if os.path.islink(place) else ["--ro-bind-try", place, place]
    for place in (f"/etc/{name}" for name in _SETTINGS.split()):
        argv += ["--ro-bind-try", place, place]
    for place in sorted(toolchain.mounts):
        if not any(place.startswith(f"{other}/") for other in toolchain.mounts):
            argv += ["--ro-bind", place, place]
    argv += ["--dir", "/tmp/home", "--ro-bind", launcher.__file__, _LAUNCHER, "--ro-bind-try", proxy, _PROXY]
    argv += ["--bind", str(view.copy), str(view.root)]
    for name in view.borrowed:
        argv += ["--overlay-src", str(view.root / name), "--tmp-overlay", str(view.root / name)]
    dot_git = str(view.root / ".git")
    if view.objects:
        argv += ["--ro-bind", str(view.copy / ".git"), dot_git, "--ro-bind", view.objects, f"{dot_git}/objects"]
    else:
        argv += ["--tmpfs", dot_git, "--remount-ro", dot_git]
    address = f"http://127.0.0.1:{launcher.PROXY_PORT}"
    proxies = dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), address)
    for name, value in {"PATH": toolchain.path, "HOME": "/tmp/home", "LANG": "C.UTF-8", **proxies}.items():
        argv += ["--setenv", name, value]
    programs = sorted(toolchain.executable)
    argv += ["--remount-ro", "/", "--chdir", str(view.root / folder), "--"]
    return [*argv, python, "-I", "-S", _LAUNCHER, _PROXY, str(len(programs)), *programs, *command]


def probe() -> None:
    """Try every control that a grant needs, and refuse unless all of them work here."""
    if not shutil.which("bwrap"):
        raise DeniedError(Denial.SANDBOX_UNAVAILABLE, f"bwrap is not on PATH. {_ADVICE}")
    with tempfile.TemporaryDirectory() as folder:
        view = View(Path(folder, "root"), Path(folder, "copy"), ["borrowed"])
        for place in (view.root, view.copy):
            (place / "borrowed").mkdir(parents=True)
        argv = command_line(view, Toolchain(view.root), f"{folder}/none", "", [])
        tried = subprocess.run(argv, env={}, input=b"", capture_output=True)
    if tried.returncode:
        cause = tried.stderr.decode(errors="replace").strip()
        raise DeniedError(Denial.SANDBOX_UNAVAILABLE, f"the sandbox does not start ({cause}). {_ADVICE}")
