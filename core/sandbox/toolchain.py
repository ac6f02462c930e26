"""Finding a grant's programs, and the least of the machine that they need in order to run."""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import field
from pathlib import Path

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.system.git import isolated as git

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_PROJECT_BINS = (".venv/bin", "venv/bin", "node_modules/.bin")
_LOADERS = ("/lib*/ld-*.so*", "/lib/*/ld-*.so*")
_VERSION_MANAGERS = ("pyenv", "rbenv", "nodenv", "asdf", "mise")


@dataclass
class Toolchain:
    """`found` maps each granted name to its file. `mounts` and `links` lie outside the system and the project."""

    root: Path
    found: dict[str, str] = field(default_factory=dict)
    executable: set[str] = field(default_factory=set)
    mounts: set[str] = field(default_factory=set)
    links: dict[str, str] = field(default_factory=dict)
    _folders: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, root: Path, programs: Iterable[str]) -> "Toolchain":
        toolchain = cls(root, executable={path for pattern in _LOADERS for path in glob.glob(pattern)})
        for name in programs:
            if path := toolchain.find(name):
                toolchain.found[name] = path
                toolchain._allow(path)
        return toolchain

    @classmethod
    def for_check(cls, root: Path, granted: Iterable[str], command: Iterable[str]) -> "Toolchain":
        """A check is the user's own command, so it sees the programs that it names, and may run all that it sees."""
        words = re.findall(r"[\w.+/-]+", " ".join(command))
        named = [word for word in words if "/" not in word or (os.path.isabs(word) and shutil.which(word))]
        toolchain = cls.of(root, [*granted, *named])
        toolchain.executable |= {*filter(os.path.isdir, SYSTEM), *toolchain.mounts, str(root), "/tmp"}
        return toolchain

    @property
    def path(self) -> str:
        project = [str(self.root / folder) for folder in _PROJECT_BINS if (self.root / folder).is_dir()]
        own = [folder for folder in self._folders if not folder.startswith(SYSTEM)]
        return os.pathsep.join(dict.fromkeys([*project, *own, "/usr/local/bin", "/usr/bin", "/bin"]))

    def find(self, name: str, folder: str = "") -> str | None:
        """The project's own environment comes first, as if it were activated."""
        if "/" in name:
            return os.path.normpath(self.root / folder / name)
        search = [*(str(self.root / folder) for folder in _PROJECT_BINS), os.environ.get("PATH", os.defpath)]
        path = shutil.which(name, path=os.pathsep.join(search))
        if path and Path(path).parent.name == "shims":
            return self._program_behind_shim(path) or shutil.which(name, path=os.defpath)
        return path

    def granted_name(self, program: str, folder: str) -> str:
        """The name under which the grant lists this program, if it does by any spelling."""
        path = self.find(program, folder)
        if not path or program in self.found:
            return program
        for name, found in self.found.items():
            is_same = "/" in program and os.path.realpath(found) == os.path.realpath(path)
            if is_same or (name.endswith("/") and Path(path).is_relative_to(found)):
                return name
        return path if "/" in program else program

    def may_run(self, path: str) -> bool:
        return any(Path(path).resolve().is_relative_to(os.path.realpath(place)) for place in self.executable)

    def _program_behind_shim(self, shim: str) -> str | None:
        """A shim is a script that needs its whole version manager, so ask the manager for the real program."""
        for manager in _VERSION_MANAGERS:
            beside = Path(shim).parent.parent / "bin" / manager
            if manager in shim and (program := str(beside) if beside.exists() else shutil.which(manager)):
                asked = subprocess.run([program, "which", Path(shim).name], cwd=self.root, capture_output=True)
                return os.fsdecode(asked.stdout).strip() or None
        return None

    def _allow(self, path: str) -> None:
        if path in self.executable:
            return
        self.executable.add(path)
        if not os.path.isdir(path):
            self._folders.append(os.path.dirname(path))
        self.show(path)
        if os.path.basename(path) == "git":
            self.executable.add(git.line(git.git("--exec-path")))
        with suppress(OSError), open(path, "rb") as file:
            if file.read(2) == b"#!":
                words = [word for word in os.fsdecode(file.readline(512)).split() if not word.startswith("-")]
                through_env = bool(words) and words[0].endswith("/env")
                for interpreter in words[:2] if through_env else words[:1]:
                    if found := self.find(interpreter):
                        self._allow(found)

    def show(self, path: str) -> None:
        """Make a program visible, with each link on the way to it."""
        for hop in _link_chain(Path(path)):
            if not hop.is_relative_to(self.root) and not any(map(hop.is_relative_to, SYSTEM)) and hop.exists():
                installation = self._installation(hop)
                if hop.is_symlink() and not installation:
                    # Bound as a file, a Node script would look for its modules beside the link.
                    self.links[str(hop)] = os.path.realpath(hop)
                else:
                    self.mounts.add(str(installation or hop))

    def _installation(self, program: Path) -> Path | None:
        """The folder that a toolchain was installed in, unless that would show the user's own files."""
        prefix, home = program.parent.parent, Path.home()
        personal = home.is_relative_to(prefix) or self.root.is_relative_to(prefix) or prefix == home / ".local"
        is_toolchain = any((prefix / name).exists() for name in ("lib", "pyvenv.cfg", "pkg/tool", "package.json"))
        return prefix if program.parent.name == "bin" and is_toolchain and not personal else None


def _link_chain(path: Path) -> Iterator[Path]:
    yield Path(os.path.realpath(path))
    for _ in range(20):
        yield path
        if not path.is_symlink():
            return
        path = Path(os.path.normpath(path.parent / path.readlink()))
