"""Closing a phase, whether its own run does so or a recovery: the tree first, and then the record."""

from contextlib import suppress

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.change import Change
from sssf.core.base.model.entry import Delta, same
from sssf.core.base.protocol.report import PhaseReport
from sssf.core.engine.change_log import ChangeLog, note_what_is_left
from sssf.core.engine.live.checkpointer import Checkpointer
from sssf.core.engine.outcome import Ending
from sssf.core.guard import reverting
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Action
from sssf.core.history.writer import Trace
from sssf.core.store.state.checkpoints import Moment
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.state.ledger import Ledger

_MOST_PATHS_NAMED = 1000


def settle_tree(guard: Guard, checkpointer: Checkpointer, ending: Ending, record: PhaseRecord, by: str) -> None:
    """Roll breaches back after the full scan. This comes before the record, which a full disk could make fail."""
    if ending.rolls_back:
        guard.scanner.git.clear_stale_locks()
        reverting.revert(guard, lambda change: change.is_open_breach, Action("revert", record.run, record.id), by)
    if guard.finder.held:
        guard.finder.held.hold_what_will_not_last()
    record.applied = guard.scanner.git.applied_stashes()
    # This also holds what the agent left, which a later commit or restore needs: the next snapshot may never come.
    with suppress(*EXPECTED):
        checkpointer.take(Moment.END)


def write_down(report: PhaseReport, record: PhaseRecord, change_log: ChangeLog, trace: Trace, ledger: Ledger) -> None:
    note_what_is_left(record, report.changes)
    touched = [change.path for change in report.changes if change.stands][:_MOST_PATHS_NAMED]
    with trace.atomic():
        change_log.record(report.changes, final=True)
        if touched:
            trace.event(record.run, record.id, "log", "paths_touched", {"agent": report.agent, "paths": touched})
        trace.end_phase(
            record.run, record.id, report.name, report.status, report.error, denial=report.denial, cost=report.cost
        )
    ledger.save(record, record.closed_state)


def note_returned(work: list[Delta], run: str, trace: Trace, ledger: Ledger) -> None:
    """A file that one phase lost is lost no longer once the `work` of another has put that very version back."""
    now = {delta.key: delta.after for delta in work}
    for record in ledger.load(PhaseRecord, run=run):
        returned = (delta for delta in record.left if delta.key in now and same(delta.before, now[delta.key]))
        if back := {delta.path for delta in returned}.intersection(record.lost):
            record.lost = sorted(set(record.lost) - back)
            ledger.save(record, record.closed_state)
            trace.note_brought_back(record.id, back, True)


def work_in(changes: list[Change]) -> list[Delta]:
    """What the agent changed in the real tree's files, and still stands."""
    standing = (change for change in changes if change.stands and not change.in_copy)
    return [change.file for change in standing if change.file and "/.git/" not in f"/{change.path}/"]
