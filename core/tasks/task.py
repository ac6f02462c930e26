"""What is kept about a task: one small file each, so that the board can read them all without git."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from pathlib import Path

from sssf.core.base.errors import StoreError
from sssf.core.base.system.git import command as git
from sssf.core.base.system.own_files import state_home
from sssf.core.store.state import places

VERSION = 1


class Stage(StrEnum):
    OPEN = "open"
    LANDED = "landed"
    DROPPED = "dropped"


@dataclass
class Task:
    """A worktree, its branch, and the runs that worked there. `id` is that of the first run.

    `onto` is the branch that it came from, or empty for a detached HEAD, and `start` that branch's commit then.
    Its own commits begin after `base`, which differs from `start` if work was brought along or set-up changed a file.
    `prepared` are the untracked files that were there before the agent, each with its stat, or none if it was copied.
    `problem` says why the last landing failed, and `conflicts` in which files. `unresolved` may hold conflict markers.
    `replayed` are the files that handing it back left uncommitted, each with its stat.
    `is_landing` and `is_rebasing` are set while those are under way, so that what a kill leaves is known as ours.
    `tip` is the branch's last commit, once the worktree is gone, and `went_unsaved` says that others removed it.
    The rest describes the latest run, for the board.
    """

    id: str
    checkout: str
    worktree: str
    onto: str
    start: str
    base: str
    port: int
    created: float
    config_file: str | None = None
    stage: Stage = Stage.OPEN
    runs: list[str] = field(default_factory=list)
    prepared: dict[str, str] = field(default_factory=dict)
    is_landing: bool = False
    is_rebasing: bool = False
    problem: str = ""
    conflicts: list[str] = field(default_factory=list)
    unresolved: list[str] = field(default_factory=list)
    replayed: dict[str, str] = field(default_factory=dict)
    tip: str = ""
    went_unsaved: bool = False
    closed: float = 0
    title: str = ""
    agent: str = ""
    program: str = ""
    writes: list[str] = field(default_factory=list)
    fence: bool | None = None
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
    def saved(self) -> Path:
        """Where the files that git does not have go when the worktree is removed."""
        return Path(f"{self.worktree}.saved")


class Tasks:
    """Those of one repository. `root` is any of its work trees."""

    def __init__(self, root: Path) -> None:
        self.root = root
        shared = places.repository_folder(root)
        self._folder = shared / "tasks"
        self.worktrees = state_home() / "worktrees" / shared.name

    def all(self) -> list[Task]:
        """Oldest first. One whose file is damaged is passed over; its worktree and branch are still git's."""
        found = []
        known = {each.name for each in fields(Task)}
        for file in self._folder.glob("*.json"):
            with suppress(OSError, ValueError, TypeError, KeyError):
                saved = json.loads(file.read_bytes())
                if saved["version"] > VERSION:
                    raise StoreError(f"{file} was written by a newer sssf. Upgrade.")
                task = Task(**{name: value for name, value in saved.items() if name in known})
                task.stage = Stage(task.stage)
                if not os.path.isdir(task.checkout):
                    # The repository was renamed, or that worktree removed.
                    task.checkout = places.look_at(self.root).home_of_repository.root
                    self._reconnect(task)
                found.append(task)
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
        if not self.root.is_relative_to(self.worktrees.parent):
            return None
        return next((task for task in self.open() if task.worktree == str(self.root)), None)

    def save(self, task: Task) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._folder / f"{task.id}.{os.getpid()}"
        with draft.open("w") as file:
            json.dump({"version": VERSION, **asdict(task)}, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._folder / f"{task.id}.json")

    def forget(self, task: Task) -> None:
        (self._folder / f"{task.id}.json").unlink(missing_ok=True)

    @contextmanager
    def turn(self, name: str, wait: bool = True) -> Iterator[None]:
        """One process at a time. `worktrees` orders adding and removing them, and `landing` the landings."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self._folder / f"{name}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield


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
