"""The bubblewrap command line for one grant. It denies whatever the grant does not allow."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from sssf.core.base.errors import Denial, DeniedError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.sandbox import availability, launcher, workarounds
from sssf.core.sandbox.copy_view import CopyView
from sssf.core.sandbox.mounts import Mounts
from sssf.core.sandbox.toolchain import SYSTEM, Toolchain

_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_SETTINGS = "alternatives ld.so.cache localtime passwd group nsswitch.conf ssl/certs ssl/openssl.cnf pki/tls/certs"
_LAUNCHER = "/run/sssf/launcher.py"
_PROXY = "/run/sssf/proxy"
_HOME = "/tmp/home"
_NO_LANDLOCK = "It needs Linux 5.19 or later, with `landlock` among the `lsm=` of the kernel's command line."


def passed_variables(wanted: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    """A grant's `env` has names, patterns such as `PIP_*`, and settings such as `NAME=value`."""
    passed = {}
    for item in wanted:
        name, is_setting, value = item.partition("=")
        if is_setting:
            passed[name] = value
        else:
            passed |= {key: env[key] for key in env if fnmatchcase(key, name)}
    return passed


@dataclass(frozen=True)
class Sandbox:
    """`objects` is the history to show; with none, .git is empty. `passed` are the variables that the grant passes."""

    view: CopyView
    toolchain: Toolchain
    passed: Mapping[str, str]
    objects: str | None = None

    @property
    def env(self) -> dict[str, str]:
        """The sandbox's whole environment. It is not passed as options, where other users could read a token."""
        address = f"http://127.0.0.1:{launcher.PROXY_PORT}"
        proxies = dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), address)
        usual = {"LANG": "C.UTF-8", **workarounds.package_manager_variables(self.view.root, Path.home(), os.environ)}
        return {**usual, **self.passed, "PATH": self.toolchain.path, "HOME": _HOME, **proxies}

    def _named_by_variables(self) -> Iterator[str]:
        """The files that passed variables name, such as certificates. Never the project or a whole home folder."""
        for value in self.passed.values():
            if value.startswith("/") and os.path.exists(value):
                place = Path(value).resolve()
                is_wide = Path.home().resolve().is_relative_to(place) or self.view.root.is_relative_to(place)
                if not is_wide and not place.is_relative_to(self.view.root) and (place.is_file() or place.is_dir()):
                    yield os.path.normpath(value)

    def _machine(self) -> list[str]:
        options = ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--dir", _HOME]
        if workarounds.uses_pnpm(self.view.root):
            # pnpm refuses a node_modules/ that came from a store at another path. This one is empty.
            options += ["--tmpfs", str(workarounds.pnpm_store(Path.home(), os.environ))]
        for place in SYSTEM:
            if os.path.islink(place):
                options += ["--symlink", os.readlink(place), place]
            else:
                options += ["--ro-bind-try", place, place]
        shown = {*(f"/etc/{name}" for name in _SETTINGS.split()), *self.toolchain.mounts, *self._named_by_variables()}
        covered = tuple(f"{place}/" for place in (*shown, *SYSTEM))
        for place in sorted(shown):
            if not place.startswith(covered):
                options += ["--ro-bind-try", place, place]
        for link, target in self.toolchain.links.items():
            if not link.startswith(covered):
                options += ["--symlink", target, link]
        return options

    def _project(self) -> list[str]:
        mounts = Mounts()
        self.view.show_in(mounts)
        dot_git = self.view.root / ".git"
        if not self.objects:
            return [*mounts.options(), "--tmpfs", str(dot_git), "--remount-ro", str(dot_git)]
        mounts.read_only(dot_git, self.view.copy / ".git")
        mounts.read_only(dot_git / "objects", Path(self.objects))
        return mounts.options()

    def command_line(self, proxy: str, folder: str, command: Sequence[str]) -> list[str]:
        python = os.path.realpath(sys.executable)
        self.toolchain.show(python)
        argv = [shutil.which("bwrap") or "bwrap", *_ISOLATION, *self._machine(), *self._project()]
        argv += ["--ro-bind", launcher.__file__, _LAUNCHER, "--ro-bind-try", proxy, _PROXY]
        argv += ["--remount-ro", "/", "--chdir", str(self.view.root / folder), "--"]
        programs = sorted(self.toolchain.executable)
        return [*argv, python, "-I", "-S", _LAUNCHER, _PROXY, str(len(programs)), *programs, *command]


def sandbox_problem() -> str:
    """Tries every control that a grant needs. Empty if all work here, and else the cause and what to do."""
    if missing := availability.missing_bubblewrap():
        return missing
    with tempfile.TemporaryDirectory() as folder:
        view = CopyView(Path(folder, "root"), Path(folder, "copy"))
        view.copy.mkdir()
        failure = availability.failure_of(
            Sandbox(view, Toolchain(view.root), {}).command_line(f"{folder}/none", "", [])
        )
    if not failure:
        return ""
    return f"the sandbox does not start ({failure}). {_NO_LANDLOCK if 'Landlock' in failure else availability.advice()}"


def probe() -> None:
    if problem := sandbox_problem():
        raise DeniedError(Denial.SANDBOX_UNAVAILABLE, problem)
