"""Other runs in the same work tree. Each phase keeps a small file with the paths that its agent has changed."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from sssf.core.base.errors import EXPECTED
from sssf.core.base.json_file import JsonFile
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Author
from sssf.core.base.text import name_or_count
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.guard import Guard
from sssf.core.store.state.documents import PhaseRecord

# A neighbour sees a change when this run does, and needs a moment to write it down.
_LOOK_EVERY = 0.3
_LOOK_FOR = 2.0
_MOST_PATHS = 10_000


@dataclass(frozen=True)
class _Work:
    """`ended` is a `time.time_ns` value, or 0 while the phase is open."""

    run: str
    paths: list[str]
    ended: int = 0


_FILE = JsonFile(_Work)


class Neighbours:
    """A sidecar, for one phase."""

    def __init__(self, workspace: Workspace, record: PhaseRecord, guard: Guard, warn: Callable[[str], None]) -> None:
        self._file = workspace.neighbours / f"{record.id}.json"
        self._guard = guard
        self._warn = warn
        self._published = _Work(record.run, [])
        self._warned: set[str] = set()
        self._next: float | None = None
        self._until = 0.0

    def note_change(self) -> None:
        now = time.monotonic()
        self._next = self._next or now + _LOOK_EVERY
        self._until = now + _LOOK_FOR

    def interests(self) -> Mapping[int, int]:
        return {}

    def due(self) -> float | None:
        return self._next

    def attend(self, ready: set[int]) -> None:
        if self._next and (now := time.monotonic()) >= self._next:
            self.look()
            rest = max(_LOOK_EVERY, 20 * (time.monotonic() - now))
            self._next = now + rest if now < self._until else None

    def look(self) -> None:
        # A full disk must not keep a breach from being rolled back.
        with suppress(*EXPECTED):
            theirs = self._changed_by_others()
            self._leave_to_them(theirs)
            self._warn_of_shared_files(theirs)
            self._publish(ended=0)

    def close(self) -> None:
        with suppress(*EXPECTED):
            self._publish(ended=time.time_ns())

    def _publish(self, ended: int) -> None:
        changes = self._guard.open.values()
        paths = [change.path for change in changes if change.author is Author.AGENT and change.file]
        if (work := _Work(self._published.run, paths[:_MOST_PATHS], ended)) != self._published:
            self._file.parent.mkdir(exist_ok=True)
            _FILE.write(self._file, work)
            self._published = work

    def _changed_by_others(self) -> dict[str, str]:
        """Of the paths that differ here, those that another run has changed during this phase, each with that run."""
        found: dict[str, str] = {}
        for file in self._file.parent.glob("*.json"):
            work = _FILE.read(file) if file != self._file else None
            if work and work.run != self._published.run and not 0 < work.ended < self._guard.snapshot.taken:
                found |= dict.fromkeys(self._guard.open.keys() & work.paths, work.run)
        return found

    def _leave_to_them(self, theirs: Mapping[str, str]) -> None:
        """A change that counts as this agent's only for want of proof is not, if another run's witness heard it."""
        guard = self._guard
        for path in theirs:
            change = guard.open.get(path)
            if change and change.author is Author.UNSURE and change.file and not guard.authors.has_heard_of(path):
                guard.authors.note_persons(guard.holder.held(change.file))
                guard.judge_again({path})

    def _warn_of_shared_files(self, theirs: Mapping[str, str]) -> None:
        by_run: dict[str, list[str]] = {}
        for path in sorted(theirs.keys() - self._warned):
            change = self._guard.open.get(path)
            if change and change.file and change.author is Author.AGENT and not change.is_incidental:
                if not change.file.is_folder:
                    by_run.setdefault(theirs[path], []).append(path)
                self._warned.add(path)
        for run, paths in by_run.items():
            self._warn(f"run {run} has also changed {name_or_count(paths)}")
