"""Committing the part of the agent's work that a person has marked as viewed, while the phase stays open."""

import select
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

from sssf.core.base.errors import RefusedError
from sssf.core.base.model.change import Change
from sssf.core.base.model.entry import Delta, Entry, Kind, compose, same
from sssf.core.base.model.marks import viewed_part
from sssf.core.base.model.merge import Conflict, carry_over
from sssf.core.base.policy.boundary import GIT_IGNORED
from sssf.core.base.protocol.events import Noticed
from sssf.core.base.system.git.isolated import is_repository
from sssf.core.base.text import count
from sssf.core.engine.closing import work_in
from sssf.core.engine.commit.committer import Committer, Message, listed
from sssf.core.engine.commit.work import uncommitted_paths
from sssf.core.engine.failures import PhaseFailed, Stopped
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import Limits, Listener, ProcessLoop, never
from sssf.core.engine.review.persons_command import start_for_the_person
from sssf.core.guard.content import version_of
from sssf.core.guard.journal import Action, Journal
from sssf.core.store.state.checkpoints import Moment

# While hooks run, a stop or a signal is heeded within so many seconds.
_HEED_EVERY = 0.1


class _ViewedPart(NamedTuple):
    """What to commit of one file, and the `marks` that stand for it. `now` is the file with all of the run's work."""

    delta: Delta
    now: Entry | None
    marks: set[str]


def commit_viewed(phase: Phase, viewed: Mapping[str, set[str]], message: str) -> set[str]:
    """Returns the marks whose work went in. It raises RefusedError, and changes nothing, if git or a hook says no."""
    if phase.spec.in_copy or phase.spec.commits:
        raise RefusedError("this phase's changes are not in the work tree")
    if not is_repository(phase.run.config.root):
        raise RefusedError("this folder is no git repository")
    if not phase.actions.due:
        raise RefusedError("the agent is still running")
    with phase.processes.frozen():
        phase.view.rescan()
        phase.checkpoint(Moment.SETTLED)
        current = {change.path: change for change in phase.real.changes}
        found = {path: _part_of(phase, path, marks, current.get(path)) for path, marks in viewed.items() if marks}
        parts = {path: part for path, part in found.items() if part}
        try:
            committer = _ViewedCommitter(phase, [part.delta for part in parts.values()])
            if not committer.plan.goals:
                raise RefusedError("none of the agent's uncommitted work is marked as viewed")
            # A hook that stages such a file anew would add the hunks that were not viewed.
            committer.plan.shared += (path for path, part in parts.items() if not same(part.delta.after, part.now))
            with _as_the_persons(phase):
                commit = committer.commit(Message(message))
        except Stopped:
            raise
        except PhaseFailed as failure:
            raise RefusedError(str(failure)) from failure
    _note_committed(phase, parts, current)
    paths = list(committer.plan.goals)
    phase.decisions.note("commit", paths)
    phase.notify(Noticed(f"Committed {str(commit)[:10]}, with {count(len(paths), 'file')}: {listed(paths)}."))
    return {mark for part in parts.values() for mark in part.marks}


def _in_this_phase(phase: Phase, change: Change | None) -> list[Delta]:
    return [phase.real.holder.held(delta) for delta in work_in([change] if change else []) if not delta.is_folder]


def _part_of(phase: Phase, path: str, marks: set[str], change: Change | None) -> _ViewedPart | None:
    record, store = phase.run.record, phase.run.workspace.store
    latest = _in_this_phase(phase, change)
    chain = [*(delta for delta in record.uncommitted + record.provisional if delta.path == path), *latest]
    if not chain:
        return None
    # The screen shows this phase's change, or the whole run's.
    of_the_run = compose([*(delta for delta in record.accepted + record.provisional if delta.path == path), *latest])
    is_secret = phase.real.boundary.is_secret(path, phase.real.scope.facts(path))
    shown = [version_of(Change(path, (d,), GIT_IGNORED, secret=is_secret), store) for d in (chain[-1], *of_the_run)]
    if not (its_marks := marks.intersection(mark for version in shown for mark in version.marks)):
        return None
    if change and (change.is_open_breach or change.is_tangled):
        why = "is a breach: waive it" if change.is_open_breach else "overlaps someone else's edit: commit it yourself"
        raise RefusedError(f"nothing was committed, since {path} {why}, or take its mark off")
    whole = chain[-1]._replace(before=_without_the_run(chain, phase))
    diff = version_of(Change(path, (whole,), GIT_IGNORED, secret=is_secret), store).diff
    if not (diff and diff.spans and whole.new):
        return _ViewedPart(whole, whole.new, its_marks)
    if (content := viewed_part(diff, shown, marks)) == diff.old.data:
        return None
    entry = store.hold_bytes(content, whole.new.mode, phase.real.snapshot.algorithm)
    return _ViewedPart(whole._replace(after=entry), whole.new, its_marks)


def _without_the_run(chain: Sequence[Delta], phase: Phase) -> Entry | None:
    """The file with none of the run's uncommitted work, but with what others changed between one edit and the next."""
    base = chain[0].old
    try:
        for earlier, later in pairwise(chain):
            base = carry_over(earlier.new, later.old, base, phase.run.workspace.store)
    except Conflict:
        raise RefusedError(f"in {chain[0].path}, someone else's edit overlaps the run's: commit it yourself") from None
    return base


def _note_committed(phase: Phase, parts: Mapping[str, _ViewedPart], current: Mapping[str, Change]) -> None:
    """What is still to commit of each file now begins from what was committed, for this key and for a commit step."""
    record = phase.run.record
    record.uncommitted = [delta for delta in record.uncommitted if delta.path not in parts]
    for path, part in parts.items():
        rest = [
            *(delta for delta in record.provisional if delta.path == path),
            *_in_this_phase(phase, current.get(path)),
        ]
        record.uncommitted += compose(
            [part.delta._replace(before=part.delta.after, after=rest[0].before if rest else part.now)]
        )
    phase.run.save()


@contextmanager
def _as_the_persons(phase: Phase) -> Iterator[None]:
    """The agent stands still, so nothing that changes meanwhile is its doing, with or without a witness."""
    evidence = phase.real.authors.evidence
    doubts = dict(evidence.doubts) if evidence else {}
    for cause in doubts:
        phase.doubt(cause, "")
    try:
        yield
    finally:
        phase.view.rescan()
        for cause, doubt in doubts.items():
            phase.doubt(cause, *doubt)
        phase.view.expect_writes()


class _ViewedCommitter(Committer):
    """The phase is not looked at while git runs, since hook managers set unstaged work aside."""

    def __init__(self, phase: Phase, work: Sequence[Delta]) -> None:
        super().__init__(phase, work)
        tree = phase.real.snapshotter.live
        dirty = uncommitted_paths(phase.run.config.root)
        self._dirty = [Delta(Kind.FILE, path, None, tree.entry(path)) for path in sorted(dirty)]

    def _refuse_if_edited(self) -> None:
        """What is committed is the version that was viewed, whatever the file holds by now."""

    def _put_back_shelved_work(self) -> None:
        """For a hook manager that died. The guard is not told, so to it these files never changed."""
        guard, run = self._phase.real, self._phase.run
        restorer = guard.journal.restorer
        wants = []
        for want, now in zip(self._dirty, restorer.current(self._dirty), strict=True):
            if isinstance(now, Entry) and not same(now, want.after):
                goal = self.plan.goals.get(want.path)
                if (goal and goal.oid == now.oid) or guard.finder.losses.is_back_to_git(want.path, now):
                    wants.append(want._replace(before=now))
        Journal(restorer, run.workspace.ledger).apply(Action("revert", run.id, self._phase.record.id), wants)

    def _execute(self, argv: list[str], env: dict[str, str], stdin: bytes, limits: Limits, listen: Listener) -> int:
        controls = self._phase.run.controls

        def wait(descriptors: list[int], longest: float) -> set[int]:
            return set(select.select(descriptors, [], [], min(longest, _HEED_EVERY))[0])

        def attend(ready: set[int]) -> bool:
            controls.check()
            return False

        running = start_for_the_person(self._phase, argv, env, stdin)
        return ProcessLoop(lambda event: None, wait, never).follow(running, limits, listen, never, attend) or 0
