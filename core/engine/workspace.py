"""A work tree and the private folder that holds its state."""

import getpass
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from sssf.core.base.errors import BusyError, UsageError
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import storable
from sssf.core.history.rows import Checkout
from sssf.core.history.writer import Trace
from sssf.core.store.state import locks, moving, places
from sssf.core.store.state.documents import PhaseRecord, RunRecord
from sssf.core.store.state.folder import StateFolder
from sssf.core.store.state.ledger import OPEN, Stored
from sssf.core.store.state.places import find_root as find_root
from sssf.core.store.state.places import shared_trace
from sssf.core.store.state.places import state_folder as state_folder


class Workspace(StateFolder):
    """`shared` is the state folder that all of the repository's work trees share. The trace is there."""

    def __init__(self, root: Path) -> None:
        state, place = places.folder_and_place(root)
        if state.is_relative_to(root) and git.is_repository(root):
            raise UsageError(f"the state folder {state} is inside the work tree. Point SSSF_STATE_DIR elsewhere.")
        super().__init__(state)
        self.root = root
        # What runs that share the work tree tell each other. The last to leave removes it.
        self.neighbours = state / "neighbours"
        self._settle_at(place)
        self.trace_path = shared_trace(state, place)
        self.shared = self.trace_path.parent

    def _settle_at(self, place: places.Place) -> None:
        seen = places.last_seen(self.state)
        if seen and moving.has_moved(seen, place):
            # A run that is live still writes the old paths, so the move is followed once it has ended.
            with suppress(BusyError), locks.holding(self.state, "a move"):
                moving.follow(self, seen, place)
                places.note_seen(self.state, place)
        elif seen != place:
            with suppress(OSError):
                places.note_seen(self.state, place)

    @property
    def checkout(self) -> Checkout:
        return Checkout(self.state.name, str(self.root))

    def open_trace(self) -> Trace:
        """The repository's trace, in which a run that is started is noted as this work tree's. Close it afterwards."""
        return Trace(self.trace_path, self.checkout)

    @cached_property
    def algorithm(self) -> str:
        if not self.root.is_dir() and (snapshots := self.archive.ids()):
            return self.archive.outline(snapshots[-1])[0].algorithm
        return git.locate(str(self.root)).algorithm

    @cached_property
    def actor(self) -> str:
        """Who is deciding. This is attribution, not authentication."""
        if os.environ.get("CI", "").lower() not in ("", "0", "false"):
            return "ci"
        return storable(git.setting(self.root if self.root.is_dir() else self.state, "user.email") or getpass.getuser())

    def remember_actor(self) -> str:
        """Call before an agent starts, if a person will decide on its work: it could change git's settings."""
        return self.actor

    @cached_property
    def engineer(self) -> str:
        """Every run asks, so this does not wait for GitPython to load."""
        return os.environ.get("ENGINEER_NAME") or git.setting(self.root, "user.name") or getpass.getuser()

    @contextmanager
    def exclusive(self, holder: str, recovering: bool = False) -> Iterator[None]:
        """The right to change the tree. Each work tree of a repository has its own."""
        with locks.holding(self.state, holder), self._at_work(holder, recovering):
            yield

    @contextmanager
    def beside_runs(self, holder: str, recovering: bool = False) -> Iterator[None]:
        """The same, but runs that can tell their own work from others' may be live."""
        with ExitStack() as stack:
            try:
                stack.enter_context(locks.holding(self.state, holder))
            except BusyError:
                stack.enter_context(locks.sharing(self.state, holder))
            stack.enter_context(self._at_work(holder, recovering))
            yield

    @contextmanager
    def shared_by(self, run: str, can_join: Callable[[], bool]) -> Iterator[Callable[[], None]]:
        """For such a run. Yields a function that keeps further ones out."""
        holder = locks.run_holder(run)
        with locks.sharing(self.state, holder, can_join) as stay_alone, self._at_work(holder, recovering=False):
            yield stay_alone

    @contextmanager
    def _at_work(self, holder: str, recovering: bool) -> Iterator[None]:
        active = self.state / "active"
        if not recovering:
            self._refuse_unfinished(holder)
            active.touch()
        try:
            yield
        finally:
            with locks.if_alone(self.state, holder) as is_alone:
                if is_alone and not self.ledger.find(state=OPEN):
                    self._note_rebuilt_git()
                    shutil.rmtree(self.neighbours, ignore_errors=True)
                    active.unlink(missing_ok=True)

    def _note_rebuilt_git(self) -> None:
        """A `.git` that a rollback has made anew is what the repository must be known by from now on."""
        place = places.identify(self.root)
        if place.repository and place != places.last_seen(self.state):
            with suppress(OSError):
                places.note_seen(self.state, place)

    def unfinished(self, holder: str = "") -> list[Stored]:
        """The open documents that no live process is working on. `holder` is this process's name for the lock."""
        if not (found := self.ledger.find(state=OPEN)):
            return []
        live = set(locks.holders_of(self.state)) - {holder}
        # A run may have ended properly between the two looks.
        found = [stored for stored in self.ledger.find(state=OPEN) if stored in found]
        if not live:
            return found
        # A live holder may be writing an action for a run that has ended.
        begun = {stored.run for stored in found if stored.kind in (RunRecord.KIND, PhaseRecord.KIND)}
        return [stored for stored in found if stored.run in begun and locks.run_holder(stored.run) not in live]

    def _refuse_unfinished(self, holder: str) -> None:
        if unfinished := self.unfinished(holder):
            what = f"run {unfinished[0].run}" if unfinished[0].run else "a change to the tree"
            raise UsageError(
                f"{what} was interrupted, and the tree may still hold its breaches. "
                "Run `sssf recover` to roll them back, or `sssf recover --keep` to keep the tree as it is."
            )

    def is_interrupted(self) -> bool:
        return bool(self.unfinished())

    def refuse_if_interrupted(self) -> None:
        if self.is_interrupted():
            # Only the lock itself can say for sure that nobody holds it.
            with self.beside_runs("a new run"):
                pass
