"""When to look at a tree, and when what was seen counts as a breach."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import field

from sssf.core.base.errors import EXPECTED
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Change
from sssf.core.base.policy.boundary import Rule
from sssf.core.guard.guard import Guard
from sssf.core.store.tree.hashing import SMALL, hash_bytes

# A breach is shown at once, but acted on only if it lasts. Editors and `sed -i` make temporary files,
# and a file that is rewritten with the same bytes is empty for a moment.
_SETTLE_CHANGED = 0.3
_SETTLE_ADDED = 1.0
_SECONDS_PER_FILE = 4e-6
# Saving a file takes several calls. A look at the first of them would paint a state that is gone by then.
_REST_OF_A_SAVE = 0.001
# No file event comes from outside the work tree, so the witness's notes are read this often.
_HEAR_EVERY = 0.25


@dataclass
class Findings:
    """`updated` are breaches to record; `confirmed` are those among them that are new."""

    changed: set[str] = field(default_factory=set)
    confirmed: list[Change] = field(default_factory=list)
    updated: list[Change] = field(default_factory=list)
    vanished: list[Change] = field(default_factory=list)
    put_back: list[str] = field(default_factory=list)


class ScanScheduler:
    """Each kind of look rests for a multiple of what it last cost, so none can hog the processor."""

    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        self._rested = 0.0
        self._git_rested = 0.0
        self._has_waited = False
        self._suspects: dict[str, float] = {}
        self._recorded: dict[str, Change] = {}
        self._lasting: set[str] = set()
        self._tampered: set[str] = set()
        self._plan_sweep(guard.snapshot.manifest.file_count * _SECONDS_PER_FILE)

    def _plan_sweep(self, cost: float) -> None:
        # inotify is silent about mmap and hard links, so even with it, everything is looked at now and then.
        self._swept = time.monotonic()
        self._sweep_cost = cost

    @property
    def _sweep(self) -> float:
        """When the next one is due. The watcher can run out of watches at any time, and then we poll."""
        if self.guard.snapshotter.watcher.descriptor is None:
            return self._swept + max(0.25, 4 * self._sweep_cost)
        if not self.guard.snapshotter.watcher.is_exact:
            return self._swept + max(1, 20 * self._sweep_cost)
        return self._swept + max(5, 300 * self._sweep_cost)

    @property
    def descriptor(self) -> int | None:
        return self.guard.snapshotter.watcher.descriptor if time.monotonic() >= self._rested else None

    @property
    def due(self) -> float:
        times = [self._sweep, self.guard.second_looks.due, min(self._suspects.values(), default=self._sweep)]
        if self.guard.finder.held:
            times.append(time.monotonic() + _HEAR_EVERY)
        if self._rested > time.monotonic():
            times.append(self._rested)
        return min(*times, self._git_rested) if self.guard.has_work_left else min(times)

    @property
    def lasting_breaches(self) -> list[Change]:
        found = (self.guard.open.get(path) for path in self._lasting)
        return [change for change in found if change and change.is_open_breach]

    def look(self, hinted: bool, until: Callable[[], bool]) -> None:
        began = time.monotonic()
        if hinted and not self._has_waited:
            self._has_waited = True
            self._rested = began + _REST_OF_A_SAVE
            return
        sweep = began >= self._sweep
        git = began >= self._git_rested
        ripe = began >= min(self._suspects.values(), default=began + 1)
        is_due = sweep or ripe or began >= self.guard.second_looks.due
        if not (hinted or is_due or (git and self.guard.has_work_left)):
            return
        # Files first: a row should not wait for git.
        asked_git = (git or ripe) and self.guard.has_work_left
        self.guard.refresh(everywhere=sweep, git=sweep or asked_git, until=until, losses_can_wait=not ripe)
        self._has_waited = False
        ended = time.monotonic()
        if sweep:
            self._plan_sweep(ended - began)
        elif asked_git:
            self._git_rested = ended + max(0.1, 3 * (ended - began))
        else:
            self._rested = ended + max(0.002, ended - began)

    def findings(self, final: bool) -> Findings:
        """With `final`, no process is left to take a change back, so nothing needs time to settle."""
        guard = self.guard
        now = time.monotonic()
        news = guard.take_updated()
        found = Findings(changed=news)
        for path in news:
            change = guard.row_of(path)
            if change and change.is_open_breach:
                self._suspect(change, now)
                continue
            self._suspects.pop(path, None)
            self._lasting.discard(path)
            if change and change.verdict.breach:
                self._recorded[path] = change
                found.updated.append(change)
            elif gone := self._recorded.pop(path, None):
                found.vanished.append(gone)
            if path in self._tampered and not change:
                found.put_back.append(path)
            self._tampered.discard(path)
        for path in [path for path, due in self._suspects.items() if final or due <= now + 0.05]:
            del self._suspects[path]
            self._recorded[path] = change = guard.open[path]
            self._lasting.add(path)
            found.confirmed.append(change)
            found.updated.append(change)
            if change.file and change.file.old:
                self._tampered.add(path)
        return found

    def _suspect(self, change: Change, now: float) -> None:
        if (known := self._recorded.get(change.path)) and known.is_open_breach:
            self._recorded[change.path] = change
        else:
            self._suspects.setdefault(change.path, now + (_SETTLE_ADDED if change.kind == "added" else _SETTLE_CHANGED))
        if change.verdict.rule in (Rule.PROTECTED, Rule.FORBIDDEN) and self._has_other_content(change):
            self._tampered.add(change.path)

    def _has_other_content(self, change: Change) -> bool:
        """False while the file holds the start of its old content, as it does during a rewrite of the same bytes."""
        old, new = (change.file.old, change.file.new) if change.file else (None, None)
        if not (old and new and old.has_bytes and new.size and new.oid not in ("", old.oid)):
            return False
        with suppress(*EXPECTED):
            if new.size < old.size <= SMALL:
                start = self.guard.snapshotter.store.read(old.oid)[: new.size]
                return hash_bytes(start, self.guard.snapshot.algorithm) != new.oid
        return new.size >= old.size
