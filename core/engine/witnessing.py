"""Whether a run's commands start under the witness, and where the run keeps what it learns of authors."""

import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from sssf.core.base.errors import UsageError
from sssf.core.base.policy.rebuildable import names_of_tool_folders
from sssf.core.base.system.process import NoWitness, ProcessTree, RunningCommand, WitnessSettings
from sssf.core.engine.copies import remove_tree
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.authors.evidence import Evidence
from sssf.core.store.state import locks
from sssf.core.store.tree.archive import Snapshot

PRIVILEGES_DENIED = (
    "{} cannot work here: under sssf's witness no program can gain privileges. "
    "If the task needs it, the person must run it, or start sssf with `--no-witness`."
)


def evidence_folder(workspace: Workspace, run: str) -> Path:
    return workspace.state / "authors" / run


def works_here() -> bool:
    """Tries it on a command that does nothing."""
    try:
        settings = WitnessSettings(os.devnull, [], set(), is_required=True)
        RunningCommand(ProcessTree.new(), ["true"], "/", os.environ, b"", settings).end()
    except NoWitness:
        return False
    return True


def _needs_privileges(program: str, cwd: str, env: Mapping[str, str]) -> bool:
    """A setuid program cannot start under the witness, and nor can a snap, which starts through one."""
    place = os.path.join(cwd, program) if "/" in program else shutil.which(program, path=env.get("PATH"))
    with suppress(OSError):
        status = os.stat(place or "")
        is_setuid = status.st_mode & stat.S_ISUID and status.st_uid != os.geteuid()
        return bool(is_setuid) or os.path.basename(os.path.realpath(place or "")) == "snap"
    return False


class Witnessing:
    """One for each run. `flag` is `--witness` or `--no-witness`, which overrides the config's `is_wanted`."""

    def __init__(self, workspace: Workspace, run: str, flag: bool | None, is_wanted: bool) -> None:
        self._workspace = workspace
        self._run = run
        self._stay_alone: Callable[[], None] = lambda: None
        self._folder = evidence_folder(workspace, run)
        self._is_required = bool(flag)
        self._is_wanted = (is_wanted if flag is None else flag) and sys.platform == "linux"
        self._evidence: Evidence | None = None
        # Whether it heard every command so far, or None before the first.
        self.heard_all: bool | None = None
        if flag and not (self._is_wanted and works_here()):
            raise NoWitness

    @contextmanager
    def holding_the_tree(self, may_share: bool) -> Iterator[None]:
        """Runs share a work tree only if each has the witness to tell it which changes are its own."""
        if not (may_share and self._is_wanted):
            with self._workspace.exclusive(locks.run_holder(self._run)):
                yield
            return
        with self._workspace.shared_by(self._run, works_here) as self._stay_alone:
            yield

    def evidence(self, snapshot: Snapshot) -> Evidence:
        if not self._evidence:
            remove_tree(self._folder)
            workspace = self._workspace
            self._evidence = Evidence(self._folder, str(workspace.root), workspace.store, snapshot.algorithm)
        return self._evidence

    def settings(self, snapshot: Snapshot, program: str, cwd: str, env: Mapping[str, str]) -> WitnessSettings | None:
        """None if this command must start without it."""
        evidence = self.evidence(snapshot)
        if not self._is_wanted or evidence.has_gaps:
            return None
        if _needs_privileges(program, cwd, env):
            if self._is_required:
                raise UsageError(f"{program} needs privileges, which it cannot have under `--witness`")
            return None
        repos = [state.dirs for state in snapshot.repos.values()]
        trees = [str(self._workspace.root), *(each for dirs in repos for each in (dirs.git_dir, dirs.common_dir))]
        entered = {path.rpartition("/")[2] for path, folder in snapshot.manifest.items() if not folder.closed}
        bulk = [*(names_of_tool_folders() - entered), *(f"{dirs.common_dir}/objects" for dirs in repos)]
        places = [os.fsencode(place) for place in dict.fromkeys([*trees, *snapshot.home])]
        return WitnessSettings(evidence.log, places, set(map(os.fsencode, bulk)), self._is_required)

    def note_started(self, running: RunningCommand) -> None:
        self.heard_all = running.is_witnessed and self.heard_all is not False
        if not running.is_witnessed:
            self._stay_alone()

    def close(self, is_needed_for_recovery: bool) -> None:
        if self._evidence:
            self._evidence.close()
            if not is_needed_for_recovery:
                remove_tree(self._folder)
