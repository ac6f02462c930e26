"""What a run's commands start inside: the fence, and a throwaway copy shown at the project's real path."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import Denial, DeniedError
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.sockets import live_folder
from sssf.core.base.text import encode
from sssf.core.config.loading import Config
from sssf.core.engine.copies import history_of, remove_tree, scratch_folder
from sssf.core.engine.process_loop import Listener
from sssf.core.engine.spec import PhaseSpec
from sssf.core.engine.workspace import Workspace, state_folder
from sssf.core.guard.loss.places import holds_keys
from sssf.core.sandbox import availability, workarounds
from sssf.core.sandbox.copy_view import CopyView
from sssf.core.sandbox.fence import Fence
from sssf.core.sandbox.mounts import Mounts, whole_machine
from sssf.core.sandbox.refusals import Refusals

OUTBOX_SOCKET = "SSSF_OUTBOX_SOCKET"
_MOST_NAMED = 20


def outbox_socket(root: Path) -> Path:
    """Where this process takes proposals from inside the fence. Retention removes one that a killed run leaves."""
    return state_folder(root) / "copies" / f"outbox-{os.getpid()}.sock"


class Launch(NamedTuple):
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]


class Confinement:
    """Fences one run's commands. `flag` is `--fence` or `--no-fence`, which overrides the config."""

    def __init__(self, workspace: Workspace, config: Config, flag: bool | None) -> None:
        self._workspace = workspace
        self._config = config
        self._flag = flag
        self._view: CopyView | None = None
        self._added: tuple[str, ...] = ()
        self._refusals: Refusals | None = None
        self._known: set[Path] = set()
        self._is_proven = False

    def _added_places(self, spec: PhaseSpec) -> tuple[str, ...] | None:
        """What the config adds, or None for no fence. Checks and hooks may run any agent's code."""
        config = self._config
        # The built-in agents have no fence of their own, so they need not be loaded.
        names = [agent.name for agent in config.settings.agents]
        if spec.kind != "agent":
            fences = [config.settings.defaults.fence, *(config.agent(name).fence for name in names)]
        elif spec.boundary.agent in names:
            fences = [config.agent(spec.boundary.agent).fence]
        else:
            fences = [config.settings.defaults.fence]
        is_on = any(fence.enabled for fence in fences) if self._flag is None else self._flag
        return tuple(dict.fromkeys(place for fence in fences for place in fence.writable)) if is_on else None

    def fences(self, spec: PhaseSpec) -> bool:
        return not spec.watching and self._added_places(spec) is not None

    @contextmanager
    def showing(self, view: CopyView) -> Iterator[None]:
        self._view = view
        try:
            yield
        finally:
            self._view = None

    def as_seen(self, path: Path) -> Path:
        """The name that a command has for this path, which differs for one in a copy."""
        return self._view.as_seen(path) if self._view else path

    def wrap(self, spec: PhaseSpec, launch: Launch) -> Launch:
        self._refusals = None
        added = self._added_places(spec)
        if added is None and not self._view:
            return launch
        env = dict(launch.env)
        if added is None:
            mounts = whole_machine()
        else:
            mounts = self._fence_mounts(added, launch)
            env[OUTBOX_SOCKET] = str(outbox_socket(self._config.root))
        for place, copy in self._stand_ins.items():
            mounts.read_only(place, copy)
        if self._view:
            self._show_copy(self._view, mounts)
        env |= workarounds.package_manager_variables(self._config.root, self._fence.home, env)
        cwd = self.as_seen(Path(launch.cwd))
        if added is not None:
            self._begin_watching(mounts, cwd, added)
        program = str(self.as_seen(Path(launch.argv[0]))) if launch.argv[0].startswith("/") else launch.argv[0]
        argv = mounts.command_line([program, *launch.argv[1:]], cwd, sealed=added is not None)
        return Launch(argv, launch.cwd, env)

    @cached_property
    def _fence(self) -> Fence:
        root = self._config.root
        dirs = git.locate(str(root))
        live_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        ours = [live_folder().parent, self._workspace.state, self._workspace.shared]
        return Fence(root, Path(dirs.git_dir), Path(dirs.common_dir), dict(os.environ), ours, [live_folder()])

    def _places(self, added: Sequence[str]) -> list[Path]:
        return [Path(os.path.normpath(self._config.place(os.path.expandvars(text)))) for text in added]

    def _fence_mounts(self, added: Sequence[str], launch: Launch) -> Mounts:
        if not self._is_proven:
            if problem := availability.missing_bubblewrap():
                raise _unavailable(problem)
            workarounds.start_gpg_agent(self._fence.home, self._fence.env)
        self._fence.prepare(os.path.basename(launch.argv[0]))
        places = self._places(added)
        for place in places:
            with suppress(OSError):
                if place.parent != self._fence.home:
                    place.mkdir(parents=True)
        mounts = self._fence.mounts(places)
        data_dir = self._config.data_dir
        if not data_dir.is_relative_to(self._config.root):
            mounts.writable(data_dir.resolve())
        if (index := Path(launch.env.get("GIT_INDEX_FILE", "/"))).is_relative_to(self._workspace.state):
            # A commit of ours goes through an index of its own, in a folder of its own.
            mounts.writable(index.parent)
        return mounts

    def _begin_watching(self, mounts: Mounts, cwd: Path, added: tuple[str, ...]) -> None:
        if not self._is_proven:
            # Otherwise a fence that cannot start would look like a command that failed.
            if failure := availability.failure_of(mounts.command_line([], Path("/"))):
                raise _unavailable(availability.fence_problem() or f"bubblewrap cannot build it ({failure}).")
            self._is_proven = True
        self._known = self._fence.unguarded()
        self._added = added
        self._refusals = Refusals(cwd, mounts.is_writable)

    def _show_copy(self, view: CopyView, mounts: Mounts) -> None:
        fence = self._fence
        if not fence.common_dir.is_relative_to(view.root):
            mounts.read_only(fence.common_dir)
            mounts.read_only(fence.git_dir)
        mounts.writable(view.copy)
        mounts.read_only(history_of(view.copy), fence.common_dir / "objects")
        view.show_in(mounts)

    @cached_property
    def _scratch(self) -> Path:
        return scratch_folder(self._workspace)

    @cached_property
    def _stand_ins(self) -> dict[Path, Path]:
        wanted = workarounds.included_ssh_configs() | workarounds.ssh_config_without_masters(self._fence.home)
        copies = {place: self._scratch / f"ssh-{number}" for number, place in enumerate(wanted)}
        for place, copy in copies.items():
            copy.touch(0o600)
            copy.write_bytes(encode(wanted[place]))
        return copies

    @contextmanager
    def reporting(self, listener: Listener, warn: Callable[[str, str], None]) -> Iterator[Listener]:
        """Wrap a command's listener, to warn of what the fence refused and of what got past it."""

        def listen(chunk: bytes, is_error: bool) -> None:
            listener(chunk, is_error)
            for text in self.refusals_in(chunk, is_error):
                warn(text, "fence_refused")

        try:
            yield listen if self._refusals else listener
        finally:
            if self._refusals and (text := self._what_appeared()):
                warn(text, "fence_appeared")

    def refusals_in(self, chunk: bytes, is_error: bool = False) -> list[str]:
        """Warnings for the writes that this piece of the command's output says were refused."""
        paths = self._refusals.feed(chunk, is_error) if self._refusals else []
        return [f"the fence refused a write to {self._short(path)}. {self._advice(path)}" for path in paths]

    def _advice(self, path: Path) -> str:
        if any(path.is_relative_to(place) for place in self._fence.ours):
            return "That is sssf's own state, which no setting opens."
        is_enough = path.is_dir() or path.parent in (self._fence.home, Path("/")) or path in self._known
        opened = path if is_enough or holds_keys(str(path.parent)) else path.parent
        if holds_keys(str(opened)):
            return "That place has keys or your own settings, so leave it closed, and make the change yourself."
        places = json.dumps([*self._added, self._short(opened)], ensure_ascii=False)
        return f"To allow it, put `fence: {{writable: {places}}}` under `defaults` in {self._config.document.name}."

    def _what_appeared(self) -> str:
        appeared = sorted(self._fence.unguarded() - self._known)
        self._known.update(appeared)
        added = self._places(self._added)
        names = [self._short(path) for path in appeared if path not in added]
        if not names:
            return ""
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        return (
            f"new outside the work tree, where the fence must let a CLI write: {', '.join(names[:_MOST_NAMED])}{more}"
        )

    def _short(self, path: Path) -> str:
        home = self._fence.home
        return str("~" / path.relative_to(home)) if path.is_relative_to(home) else str(path)

    def close(self) -> None:
        if "_scratch" in self.__dict__:
            remove_tree(self._scratch)


def _unavailable(problem: str) -> DeniedError:
    return DeniedError(Denial.SANDBOX_UNAVAILABLE, f"there can be no fence here: {problem} `--no-fence` runs without.")
