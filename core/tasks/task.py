"""What is kept about a task: one small file each, so that the board can read them all without git."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from sssf.core.base.errors import RefusedError
from sssf.core.base.json_file import JsonFile
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.state_home import state_home, worktrees_home
from sssf.core.base.system.git import isolated as git
from sssf.core.store.state import places

if TYPE_CHECKING:
    from sssf.core.config.loading import Config

# The name of the run in which a landing's checks are made.
CHECKS_WORKFLOW = "land"


class Stage(StrEnum):
    OPEN = "open"
    LANDED = "landed"
    DROPPED = "dropped"


@dataclass
class Task:
    """A worktree, its branch, and the runs that worked there. `id` is the first run's id."""

    id: str
    checkout: str
    worktree: str
    # The branch that the task came from, or empty for a detached HEAD, and that branch's commit at the time.
    onto: str
    start: str
    # The task's own commits begin after this one. It is `start`, unless work was brought along or set-up edited a file.
    base: str
    port: int
    created: float
    config_file: str | None = None
    stage: Stage = Stage.OPEN
    runs: list[str] = field(default_factory=list)
    # The uncommitted files that were there before the agent, each with its stat, or with none if it was copied.
    prepared: dict[str, str] = field(default_factory=dict)
    # For each check's command, the id of the git tree on which it last passed.
    passed_checks: dict[str, str] = field(default_factory=dict)

    # These are set while a step is under way, so that the next command knows what a kill has left.
    is_landing: bool = False
    is_rebasing: bool = False
    rebase_onto: str = ""
    closing_as: Stage | None = None
    modules_to_save: str = ""

    # Why the last landing failed, and in which files. `unresolved` are the files that may hold conflict markers.
    problem: str = ""
    conflicts: list[str] = field(default_factory=list)
    unresolved: list[str] = field(default_factory=list)
    # The files that a hand-back left uncommitted, each with its stat.
    replayed: dict[str, str] = field(default_factory=dict)
    # The folder with the files that a rebase would have overwritten, or that changed while the checks ran.
    moved_aside: str = ""

    # Once the worktree is gone: the branch's last commit, whether someone else removed it, and when it was closed.
    tip: str = ""
    went_unsaved: bool = False
    closed: float = 0
    # The remote's branch that it was last pushed as, and the commit.
    pushed_as: str = ""
    pushed: str = ""

    # The rest describes the latest run, for the board.
    title: str = ""
    # Whether the title is from `--title`.
    is_titled: bool = False
    agent: str = ""
    program: str = ""
    # For an agent CLI: its command as it was typed, in which folder of the worktree, and its own id for the talk.
    command: list[str] = field(default_factory=list)
    folder: str = ""
    conversation: str = ""
    may_commit: bool | None = None
    on_breach: str | None = None
    writes: list[str] = field(default_factory=list)
    fence: bool | None = None
    witness: bool | None = None
    status: str = "running"
    paths: list[str] = field(default_factory=list)
    breaches: int = 0
    losses: int = 0
    seconds: float = 0
    cost: float = 0

    @property
    def branch(self) -> str:
        return f"sssf/{self.id}"

    @property
    def target(self) -> str:
        return f"refs/heads/{self.onto}" if self.onto else "HEAD"

    @property
    def target_name(self) -> str:
        return self.onto or "the detached HEAD"

    @property
    def staged_subject(self) -> str:
        """The subject of the commit in which we keep staged work for the user."""
        return f"Staged work of task {self.id}"

    @property
    def unstaged_subject(self) -> str:
        return f"Uncommitted work of task {self.id}"

    @property
    def is_unfinished(self) -> bool:
        """Whether a landing, a drop or a hand-back has begun and not ended."""
        return self.stage is Stage.OPEN and (self.is_landing or self.is_rebasing or self.closing_as is not None)

    def has_passed(self, config: "Config", tree_id: str) -> bool:
        return all(self.passed_checks.get(check.text) == tree_id for check in config.checks.values())

    def require_worktree(self) -> None:
        if self.stage is not Stage.OPEN or not os.path.isdir(self.worktree):
            raise RefusedError(f"the worktree of task {self.id} is gone. `sssf reopen {self.id}` brings it back.")

    def place_aside(self, path: str) -> Path:
        """A free place for a file that must leave the worktree, but may be someone's work."""
        if not self.moved_aside or os.path.lexists(Path(self.moved_aside, path)):
            self.moved_aside = f"{self.saved}.{time.time_ns()}"
            self.save()
        place = Path(self.moved_aside, path)
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    def save(self) -> None:
        Tasks(Path(self.checkout)).save(self)

    @property
    def saved(self) -> Path:
        """Where the files that git does not have go when the worktree is removed."""
        return Path(f"{self.worktree}.saved")


_FILE = JsonFile(Task, durable=True)


class Tasks:
    """The tasks of one repository. `root` is any of its work trees."""

    def __init__(self, root: Path) -> None:
        self.root = root
        shared = places.repository_folder(root)
        self._folder = shared / "tasks"
        self.worktrees = worktrees_home() / shared.name

    def all(self) -> list[Task]:
        """Oldest first. One whose file is damaged is passed over; its worktree and branch are still git's."""
        found = list(filter(None, map(_FILE.read, self._folder.glob("*.json"))))
        for task in found:
            if not os.path.isdir(task.checkout):
                # The repository was renamed, or that worktree removed.
                task.checkout = places.identify(self.root).main_checkout.root
                with suppress(OSError):
                    self._reconnect(task)
        return sorted(found, key=lambda task: task.created)

    def _reconnect(self, task: Task) -> None:
        if task.stage is Stage.OPEN:
            git.attempt("worktree", "repair", task.worktree, cwd=task.checkout)
        self.save(task)

    def open(self) -> list[Task]:
        return [task for task in self.all() if task.stage is Stage.OPEN]

    def of_run(self, run: str) -> Task | None:
        return next((task for task in self.all() if run == task.id or run in task.runs), None)

    def for_run(self, run: str) -> Task | None:
        """Where a run belongs: in its own task if it is resumed or joined, or else in the one that we stand in."""
        if run and (task := self.of_run(run)):
            return task
        if not any(map(self.root.is_relative_to, (self.worktrees.parent, state_home() / "worktrees"))):
            return None
        return next((task for task in self.open() if task.worktree == str(self.root)), None)

    def save(self, task: Task) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _FILE.write(self._folder / f"{task.id}.json", task)

    def forget(self, task: Task) -> None:
        (self._folder / f"{task.id}.json").unlink(missing_ok=True)

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[None]:
        """A lock across processes. `worktrees` orders adding and removing them, and `landing` the landings."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self._folder / f"{name}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield

    @contextmanager
    def locked(self, task: Task) -> Iterator[Task]:
        """The task as it is once the landing lock is ours."""
        with self.lock("landing"):
            yield self.of_run(task.id) or task


def overlaps(paths_by_task: dict[str, list[str]]) -> dict[str, dict[str, list[str]]]:
    """For each task, the paths that others have changed too, with those tasks."""
    owners: dict[str, list[str]] = {}
    for name, paths in paths_by_task.items():
        for path in set(paths):
            owners.setdefault(path, []).append(name)
    found: dict[str, dict[str, list[str]]] = {}
    for path, names in sorted(owners.items()):
        for name in names if len(names) > 1 else ():
            found.setdefault(name, {})[path] = [other for other in names if other != name]
    return found
