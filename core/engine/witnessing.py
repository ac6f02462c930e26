"""Whether a run's commands start under the witness, and where the run keeps what it learns of authors."""

import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from sssf.core.base.errors import UsageError
from sssf.core.base.model.entry import join
from sssf.core.base.policy.patterns import ANY_NAME
from sssf.core.base.policy.rebuildable import names_of_tool_folders
from sssf.core.base.state_home import home_folder
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.system.process import Input, NoWitness, ProcessTree, RunningCommand, WitnessSettings
from sssf.core.base.text import encode
from sssf.core.config.model import SnapshotSettings
from sssf.core.engine.confinement import Launch
from sssf.core.engine.copies import remove_tree
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.authors.evidence import AuthorEvidence
from sssf.core.guard.loss import places
from sssf.core.guard.snapshot import home
from sssf.core.guard.snapshot.scope import SnapshotFacts
from sssf.core.store.state import locks
from sssf.core.store.tree.held import drop_unchanged

PRIVILEGES_DENIED = (
    "{} cannot work here: under sssf's witness no program can gain privileges. "
    "If the task needs it, the person must run it, or start sssf with `--no-witness`."
)
STATE_DEFENDED = (
    "the agent was stopped from destroying {}, which is sssf's own state: all that can be brought back lies there"
)
_NOT_HELD = "not held, so a change to it can be seen but not reverted"
_TOO_LARGE = "too large for the snapshot, so it comes back if deleted, but may not if written in place"
_NOT_COVERED = (
    "Without the witness, sssf holds nothing outside the work tree but your shell's start-up files, "
    "nor what is past the snapshot's limits, and it does not list changes to packages. This is said once."
)
# These are known by their marks, and need no ignore rule.
_ENVIRONMENTS = (".venv", "site-packages")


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


def _tool_folders(known: SnapshotFacts) -> set[str]:
    """The names and places of those whose files are not judged. A file that can be rolled back needs its own author."""
    manifest = known.snapshot.manifest
    entered = {os.path.basename(path) for path, folder in manifest.items() if not folder.closed}
    names = names_of_tool_folders() - entered
    anywhere = {name for name in names if name in _ENVIRONMENTS or known.closed_if_untracked(f"{ANY_NAME}/{name}")}
    names -= anywhere
    present = (path for path in manifest if os.path.basename(path) in names)
    named = (join(folder, name) for folder, rules in known.snapshot.rules.items() for name in names if name in rules)
    return anywhere | {f"{known.root}/{path}" for path in (*present, *filter(known.closed_by_rules, named))}


class Witnessing:
    """One for each run. `flag` is `--witness` or `--no-witness`, which overrides the config's `is_wanted`."""

    def __init__(
        self, workspace: Workspace, run: str, flag: bool | None, is_wanted: bool, limits: SnapshotSettings
    ) -> None:
        self._workspace = workspace
        self._run = run
        self._stay_alone: Callable[[], None] = lambda: None
        self._limits = limits
        self._held = workspace.store.held / run
        self._folder = evidence_folder(workspace, run)
        self._is_required = bool(flag)
        self._is_wanted = (is_wanted if flag is None else flag) and sys.platform == "linux"
        self._evidence: AuthorEvidence | None = None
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

    def evidence(self, algorithm: str) -> AuthorEvidence:
        if not self._evidence:
            remove_tree(self._folder)
            workspace = self._workspace
            self._evidence = AuthorEvidence(self._folder, str(workspace.root), workspace.store, algorithm)
        return self._evidence

    def can_hear(self, algorithm: str, launch: Launch) -> bool:
        """False if this command must start without it."""
        evidence = self.evidence(algorithm)
        if not self._is_wanted or evidence.has_gaps:
            return False
        if not _needs_privileges(launch.argv[0], launch.cwd, launch.env):
            return True
        if self._is_required:
            raise UsageError(f"{launch.argv[0]} needs privileges, which it cannot have under `--witness`")
        return False

    def settings(self, known: SnapshotFacts) -> WitnessSettings:
        snapshot = known.snapshot
        repos = [state.dirs for state in snapshot.repos.values()]
        bulk = [*_tool_folders(known), *(f"{dirs.common_dir}/objects" for dirs in repos)]
        root = str(self._workspace.root)
        at_home = [name for name in snapshot.manifest[""].subfolders if name.startswith(".") and root == home_folder()]
        bulk += (f"{root}/{folder}" for folder in (*snapshot.crowded, *at_home) if folder != ".git")
        kinds = places.kinds_for(root, snapshot, self._workspace.state, self._limits.largest_held)
        return self._settings(repos, snapshot.home, kinds)._replace(bulk=set(map(os.fsencode, bulk)))

    def start_before_the_snapshot(self, repo: GitDirs, launch: Launch, stdin: Input) -> RunningCommand | None:
        """None if the witness cannot make its writes wait. Hand it to `Phase.take_over`, or end it."""
        if not self.can_hear(repo.algorithm, launch):
            return None
        kinds = places.kinds_before_a_snapshot(str(self._workspace.root), self._workspace.state)
        settings = self._settings([repo], home.places(), kinds)._replace(is_required=True, awaits_snapshot=True)
        with suppress(NoWitness):
            return RunningCommand(ProcessTree.new(), launch.argv, launch.cwd, launch.env, stdin, settings)
        return None

    def _settings(
        self, repos: list[GitDirs], start_up_files: Iterable[str], kinds: dict[bytes, str]
    ) -> WitnessSettings:
        git_folders = (each for dirs in repos for each in (dirs.git_dir, dirs.common_dir))
        trees = dict.fromkeys([str(self._workspace.root), *git_folders, *start_up_files])
        return WitnessSettings(
            log=self.evidence(repos[0].algorithm).log,
            trees=list(map(os.fsencode, trees)),
            bulk=set(),
            is_required=self._is_required,
            held=os.fsencode(self._held),
            home=os.fsencode(home_folder()),
            kinds=kinds,
            caches=places.cache_names(),
            copy_limits=(self._limits.largest_held, self._limits.ignored_budget),
        )

    def warnings_about(self, not_held: list[str]) -> list[str]:
        """For what the snapshot lacks. What the witness covers in part is told of only when that list has changed."""
        covered = [what for what in not_held if self._is_wanted and not what.endswith("(cannot be read)")]
        warnings = [f"{_NOT_HELD}: {what}" for what in not_held if what not in covered]
        stamp = self._workspace.state / "told-of-large-files"
        told = encode("\n".join(covered))
        if covered and not (stamp.exists() and stamp.read_bytes() == told):
            stamp.write_bytes(told)
            warnings += (f"{_TOO_LARGE}: {what}" for what in covered)
        return warnings

    def first_word_of_absence(self) -> str:
        """What is not covered without the witness, the first time that a work tree has to do without."""
        stamp = self._workspace.state / "told-of-no-witness"
        if self.heard_all is not False or stamp.exists():
            return ""
        stamp.touch()
        return _NOT_COVERED

    def note_started(self, running: RunningCommand) -> None:
        self.heard_all = running.is_witnessed and self.heard_all is not False
        if not running.is_witnessed:
            self._stay_alone()

    def close(self, is_needed_for_recovery: bool) -> None:
        if self._evidence:
            self._evidence.close()
            if not is_needed_for_recovery:
                remove_tree(self._folder)
                drop_unchanged(self._workspace.store, self._run)
