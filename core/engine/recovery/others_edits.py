"""Keeping what others have edited when a run's work is taken back, or shown by itself."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import field
from itertools import groupby
from pathlib import Path

from sssf.core.base.errors import EXPECTED
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, Entry, Kind, Value, ancestors, compose, is_within_any, same
from sssf.core.base.model.merge import Conflict, carry_over, keeping_both
from sssf.core.engine.commit.work import later_edits
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import actions
from sssf.core.store.state.checkpoints import Checkpoint, Moment
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.state.ledger import OPEN
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.restore import Restorer
from sssf.core.store.tree.store import Store

_LARGEST_MERGED = 4 << 20


@dataclass
class Separated:
    """`deltas` now begin from a version that has the edits in it. `kept` are their paths, and `tangled` the rest."""

    deltas: list[Delta]
    kept: set[str] = field(default_factory=set)
    tangled: set[str] = field(default_factory=set)


def without(deltas: Iterable[Delta], edits: Iterable[Delta], store: Store) -> Separated:
    """The deltas as they would be had these edits been made first. A tangled one stays as it is."""
    original = {delta.key: delta for delta in deltas}
    moved = dict(original)
    result = Separated([])
    for edit in edits:
        if (delta := moved.get(edit.key)) and edit.path not in result.tangled:
            try:
                moved[edit.key] = delta._replace(before=_carried(edit, delta, store))
                result.kept.add(edit.path)
            except (Conflict, *EXPECTED):
                moved[edit.key] = original[edit.key]
                result.kept.discard(edit.path)
                result.tangled.add(edit.path)
    # A folder that the run made stays for the sake of what others put in it.
    needed = {
        folder for edit in moved.values() if edit.before and edit.path in result.kept for folder in ancestors(edit.path)
    }
    result.deltas = [delta for delta in moved.values() if delta.before or delta.path not in needed]
    return result


def _carried(edit: Delta, onto: Delta, store: Store) -> Value:
    is_plain = same(onto.before, edit.before) or same(onto.before, edit.after)
    if not is_plain and any(side and side.size > _LARGEST_MERGED for side in (edit.old, edit.new, onto.old)):
        raise Conflict
    return edit.after if is_plain else carry_over(edit.old, edit.new, onto.old, store)


def during(checkpoints: Sequence[Checkpoint]) -> list[Delta]:
    """What others changed up to each of these checkpoints from the one before it, between phases too."""
    edits = []
    for _, of_phase in groupby(checkpoints, key=lambda each: each.phase_id):
        edits += compose(d for each in of_phase for d in (each.steps if each.moment is Moment.START else each.adopted))
    return edits


def around(workspace: Workspace, run: str, steps: Sequence[Delta], since: str) -> list[Delta]:
    """What others changed in these files between the run's `steps`, and afterwards. The run last wrote at `since`.

    A restore or an undo of this run is nobody's edit.
    """
    known = [step for step in steps if step.kind is Kind.FILE and not step.is_folder]
    paths = {step.path for step in known}
    is_live = bool(workspace.ledger.find(kind="phase", run=run, state=OPEN))
    for action in () if is_live else actions(workspace.ledger, run=run):
        if action.at >= since and action.verb in ("restore", "undo"):
            known += (step for step in action.steps if step.kind is Kind.FILE and step.path in paths)
    edits = []
    last: dict[str, Value] = {}
    for step in known:
        if step.path in last and not same(last[step.path], step.before):
            edits.append(Delta(Kind.FILE, step.path, last[step.path], step.before))
        last[step.path] = step.after
    if is_live:
        return edits
    restorer = Restorer(str(workspace.root), workspace.store, workspace.algorithm)
    changed = {step.path for step in known if not same(step.before, step.after)}
    for edit in later_edits(restorer, known, {}, trust_stats=True):
        edits.append(_ready_to_merge(edit, restorer) if edit.path in changed else edit)
    return edits + _files_in_place_of([step for step in steps if step.is_folder and step.path not in paths], restorer)


def with_something_in_the_way(wants: Iterable[Delta], records: list[PhaseRecord], root: Path) -> set[str]:
    """The files in whose place someone has since made a folder, or in place of whose folder a file."""
    coming = {want.path for want in wants if want.new and not want.new.is_folder}
    left = {delta.path: delta.new for record in records for delta in record.left if delta.kind is Kind.FILE}
    above = {folder for path in coming for folder in ancestors(path)}
    files = {path for path in above if not left.get(path) and os.path.isfile(root / path)}
    folders = {path for path in coming if not left.get(path) and not all(map(left.get, _files_in(root, path)))}
    return folders | {path for path in coming if is_within_any(path, files)}


def _files_in(root: Path, folder: str) -> Iterator[str]:
    for above, _, names in os.walk(root / folder):
        yield from (f"{above}/{name}".removeprefix(f"{root}/") for name in names)


def with_lost_work(workspace: Workspace, snapshot: Snapshot, records: list[PhaseRecord], path: str) -> Delta | None:
    """A want that takes back the phases which lost work in a file, and no one's edit. None if that cannot be done."""
    store = workspace.store
    restorer = Restorer(str(workspace.root), store, snapshot.algorithm)
    losses = [
        (delta, path in each.tangled)
        for each in records
        if path in each.lost
        for delta in each.left
        if delta.key == f"{Kind.FILE}:{path}"
    ]
    want = Delta(Kind.FILE, path, None, None)
    want = _ready_to_merge(want._replace(after=restorer.current([want])[0]), restorer).inverse()
    goal = want.old
    try:
        for loss, is_tangled in reversed(losses):
            goal = _without_loss(loss, is_tangled, goal, snapshot.committed(path), store)
    except (Conflict, *EXPECTED):
        return None
    return want._replace(after=goal) if losses else None


def _without_loss(
    loss: Delta, is_tangled: bool, now: Entry | None, committed: Entry | None, store: Store
) -> Entry | None:
    if not now or not loss.old:
        return loss.old or now
    if max(now.size, loss.old.size) > _LARGEST_MERGED and (is_tangled or not same(now, loss.new)):
        raise Conflict
    # A tangled change has someone's edit in it, which must not go with it.
    if not is_tangled:
        with suppress(Conflict):
            return carry_over(loss.new, loss.old, now, store)
    return keeping_both(committed, loss.old, now, store)


def _ready_to_merge(edit: Delta, restorer: Restorer) -> Delta:
    """No run has seen this version, so the store does not have it yet."""
    with suppress(*EXPECTED):
        if edit.new and edit.new.has_bytes and edit.new.size <= _LARGEST_MERGED:
            return edit._replace(after=restorer.store.hold(restorer.place(edit.path), restorer.algorithm, edit.new))
    return edit


def _files_in_place_of(folders: list[Delta], restorer: Restorer) -> list[Delta]:
    now = zip(folders, restorer.current(folders), strict=True)
    edits = (folder._replace(before=folder.after, after=value) for folder, value in now)
    return [edit for edit in edits if edit.new and not edit.new.is_folder]


def notes_on(separated: Separated, left: Iterable[str]) -> list[str]:
    """For a person. `left` are the tangled paths that stay as they are."""
    return [
        *(f"someone else's edit to {path} is kept" for path in sorted(separated.kept)),
        *(
            f"{path} is left as it is, since someone else's edit overlaps the agent's; name it to take both back"
            for path in sorted(left)
        ),
    ]
