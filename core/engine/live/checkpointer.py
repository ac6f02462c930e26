"""Taking one run's checkpoints."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from sssf.core.base.errors import StoreError
from sssf.core.base.identity import gone_and_new
from sssf.core.base.model import packages
from sssf.core.base.model.change import Author
from sssf.core.base.model.entry import Delta, Kind, compose, is_within_any, join, same
from sssf.core.base.model.origin import Origin, name_of_calls
from sssf.core.base.policy.boundary import Rule
from sssf.core.base.text import now
from sssf.core.engine.live.shared_files import SharedFiles
from sssf.core.engine.live.thinning import Thinning
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.authors.attribution import labels_for
from sssf.core.guard.guard import Guard
from sssf.core.store.state.checkpoints import Checkpoint, Moment, Writer, checkpoints_of, since_snapshot
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.state.ledger import CLOSED
from sssf.core.store.tree.manifest import Manifest

_LONGEST_LABEL = 300
# After a checkpoint, so many times its cost passes before the next settled one.
_REST = 4
# A second hook may follow the one that ends a call, and must not wait.
_AFTER_THE_LAST_HOOK = 0.03


class Checkpointer:
    """Follows one phase at a time, and carries on the timeline of an earlier process of the same run."""

    def __init__(
        self, workspace: Workspace, record: PhaseRecord, guard: Guard, retention_bytes: float = math.inf
    ) -> None:
        self._workspace = workspace
        self._record = record
        self._guard = guard
        self._thinning = Thinning(retention_bytes)
        self._due: float | None = None
        self._rested = 0.0
        self.timeline = earlier = checkpoints_of(workspace.ledger, record.run)
        # The end of the timeline, while the ledger lacks it.
        self._unsaved: list[Checkpoint] = []
        # What the agent was last asked in this phase.
        self.prompt = ""
        # The number of the checkpoint before each tool call, by its label.
        self._calls: dict[str, int] = {}
        self._shared = SharedFiles(guard.finder)
        # The last checkpoint's tree: a snapshot's manifest if it is at hand, and the differences from it.
        self._base: Manifest | None = None
        self._held = since_snapshot(earlier, len(earlier)) if earlier else []
        self._packages = packages.in_sequence(each.packages for each in earlier if each.phase_id == record.id)
        self._adopted = compose(delta for each in earlier if each.phase_id == record.id for delta in each.adopted)

    @property
    def _last(self) -> Checkpoint | None:
        return self.timeline[-1] if self.timeline else None

    @property
    def held(self) -> list[Delta]:
        """How the tree differed from the phase's snapshot at the last checkpoint."""
        return self._held

    @property
    def is_full(self) -> bool:
        return self._thinning.is_full

    @property
    def due(self) -> float | None:
        """When to take a settled checkpoint, as a `time.monotonic` value."""
        return None if self._due is None else max(self._due, self._rested)

    def start(self, record: PhaseRecord, guard: Guard) -> None:
        self._record = record
        self._guard = guard
        steps = []
        if self._last:
            # A damaged snapshot of an earlier phase is no reason to refuse this one.
            with suppress(StoreError):
                base = self._base or self._workspace.archive.load(self._last.snapshot).manifest
                undone = [held.inverse() for held in self._held]
                steps = compose([*undone, *differences(base, guard.snapshot.manifest)])
                steps = [step for step in steps if not guard.scope.is_in_another_checkout(step.path)]
        self._base = guard.snapshot.manifest
        self._held = []
        self._adopted = []
        self._shared = SharedFiles(guard.finder)
        self.prompt = ""
        self._packages = {}
        self._save(Moment.START, "", steps, [])

    def note(self, paths: Iterable[str]) -> None:
        """These paths have just changed."""
        self._thinning.changed(paths, time.monotonic())
        self._due = self._thinning.due()

    def note_end_of_calls(self) -> None:
        """What they wrote is still now. To hold it while the model thinks spares the next call a wait for the disk."""
        if self._due is not None:
            self._due = min(self._due, time.monotonic() + _AFTER_THE_LAST_HOOK)

    def take_if_settled(self) -> None:
        if (due := self.due) is not None and due <= time.monotonic():
            self.take(Moment.SETTLED)

    def take(self, moment: Moment, label: str = "") -> None:
        """Take a checkpoint of the tree as the guard last saw it. The one at a phase's end leaves nothing out."""
        if not self._last or self._last.phase_id != self._record.id:
            # A recovered phase was killed before its first checkpoint, or is from a release that took none.
            self.start(self._record, self._guard)
        began = time.monotonic()
        waiting = () if moment is Moment.END else self._thinning.waiting(began)
        left_out = set(filter(self._is_file, waiting))
        held = self._guard.hold_open(leaving=left_out) + [each for each in self._held if each.path in left_out]
        steps = _steps_between(self._held, held)
        self._thinning.held({step.path: step.new.size for step in steps if step.new}, left_out, began)
        self._due = self._thinning.due()
        if steps or moment is not Moment.SETTLED:
            self._save(moment, label, steps, sorted(left_out))
        self._held = held
        self._rested = time.monotonic() + _REST * (time.monotonic() - began)

    def write_unsaved(self) -> None:
        """Call once the hooks have been answered."""
        if self._unsaved:
            self._write()

    def _write(self, *new: Checkpoint) -> None:
        self._workspace.ledger.save_all((checkpoint, CLOSED) for checkpoint in (*self._unsaved, *new))
        self._unsaved = []

    def rest(self, seconds: float) -> None:
        self._rested = time.monotonic() + seconds

    def _is_file(self, path: str) -> bool:
        """Only a file is left out. Its removal, or a folder, costs nothing to hold."""
        entry = self._guard.snapshotter.live.entry(path)
        return bool(entry and entry.has_bytes)

    def _save(self, moment: Moment, label: str, steps: list[Delta], thinned: list[str]) -> None:
        record = self._record
        adopted = self._guard.others_edits
        checkpoint = Checkpoint(
            run=record.run,
            number=self._last.number + 1 if self._last else 1,
            phase_id=record.id,
            phase=record.name,
            snapshot=record.snapshot,
            at=now(),
            moment=moment,
            label=label[:_LONGEST_LABEL],
            steps=steps,
            thinned=thinned,
            adopted=_steps_between(self._adopted, adopted),
            writers=[] if moment is Moment.START else self._writers_of(steps),
        )
        if held := self._guard.finder.held:
            changed = held.environments.changed()
            checkpoint.packages = packages.since(self._packages, changed)
            self._packages = changed
        boundary = self._guard.boundary
        for step in steps:
            facts = self._guard.scope.facts(step.path, step.is_folder)
            if boundary.is_secret(step.path, facts):
                checkpoint.secret.append(step.path)
            elif boundary.judge(step.path, facts).rule in (Rule.IGNORED, Rule.RUNTIME):
                checkpoint.ignored.append(step.path)
        if moment is Moment.TOOL and not (steps or checkpoint.adopted or checkpoint.packages):
            # A kill would lose only its label, so the call need not wait for the disk.
            self._unsaved.append(checkpoint)
        else:
            self._write(checkpoint)
        self.timeline.append(checkpoint)
        self._adopted = adopted
        if moment is Moment.TOOL:
            self._calls[label] = checkpoint.number

    def _writers_of(self, steps: list[Delta]) -> list[Writer]:
        """A path that is back at its baseline has no change to ask, so the calls and the witness are asked."""
        guard = self._guard
        recent = guard.finder.attribution.take_recent()
        writers: dict[Origin, Writer] = {}
        for step in steps:
            change = guard.open.get(guard.scanner.differences.listed_under(step.path))
            is_ours = step.path in guard.authors.put_back and same(guard.authors.put_back.pop(step.path), step.after)
            authors = self._shared.authors_of(step)
            if is_ours or authors.are_only_others or (change and change.author is Author.OTHER):
                continue
            calls = change.calls if change and change.path == step.path else labels_for(step.path, recent)
            command = guard.authors.last_command(step.path) or (change.command if change else "")
            author = change.author if change else Author.AGENT if command else Author.UNSURE
            origin = Origin(author, self.prompt, name_of_calls(calls) if calls else "", command)
            numbers = [self._calls[label] for label in calls or () if label in self._calls]
            writer = writers.setdefault(origin, Writer(origin, numbers, []))
            writer.paths.append(step.path)
            if authors.include_others and change and change.is_tangled:
                writer.shared.append(step.path)
        return list(writers.values())


def _steps_between(before: list[Delta], now: list[Delta]) -> list[Delta]:
    """Each list is a tree's differences from one snapshot."""
    gone, new = gone_and_new(before, now)
    return compose([*(delta.inverse() for delta in gone), *new])


def differences(old: Manifest, new: Manifest) -> Iterator[Delta]:
    """The deltas between two snapshots. A folder that either of them does not enter is passed over."""
    closed = {path for manifest in (old, new) for path, folder in manifest.items() if folder.closed}
    for path in old.keys() | new.keys():
        one, other = old.get(path), new.get(path)
        if one is other or (one and other and one.row and one.row == other.row) or is_within_any(path, closed):
            continue
        names = {name for folder in (one, other) if folder for name in folder.names}
        for each in (path, *(join(path, name) for name in names)):
            if not same(before := old.entry(each), after := new.entry(each)):
                yield Delta(Kind.FILE, each, before, after)
