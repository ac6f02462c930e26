"""Putting a guard's changes back, through its journal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from sssf.core.base.errors import EXPECTED, RefusedError, explain
from sssf.core.base.model.change import Author, Change, Outcome
from sssf.core.base.model.diff import Span
from sssf.core.base.model.entry import Delta, Kind, Value, ancestors, compose, is_within_any
from sssf.core.base.system.open_files import database_of, with_companions
from sssf.core.guard.content import describe
from sssf.core.guard.facts import TIDIED_AWAY
from sssf.core.guard.git.operations import PUSHED
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Action
from sssf.core.store.tree.failures import Failures
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.held_moves import expand
from sssf.core.store.tree.later_work import sparing_later_work
from sssf.core.store.tree.manifest import Closed

# Mending git's config or folder can bring further breaches to light.
_ROUNDS = 6
_NEWER = "someone else has written {} since"


def revert(
    guard: Guard, wanted: Callable[[Change], bool], action: Action, by: str, asked: bool = False
) -> list[Change]:
    """Put back the changes that are `wanted`, and return each with its outcome or its problem.

    Others' changes never are. A file that another process is writing, or in which someone else's edit overlaps the
    agent's, is replaced only if a person `asked` for these very paths.
    """
    results: dict[str, Change] = {}
    if not guard.in_copy and any(change.file and wanted(change) for change in guard.open.values()):
        guard.look_for_writers()
    for _ in range(_ROUNDS):
        untried = {
            path: change
            for path, change in guard.open.items()
            if path not in results and change.author is not Author.OTHER
        }
        if not (chosen := list(filter(wanted, untried.values()))):
            break
        # What the agent staged cannot be seen until its repository is back.
        chosen = [change for change in chosen if any(delta.lasting for delta in change.deltas)] or chosen
        for change in chosen:
            if reason := _reason_to_leave(change, asked):
                results[change.path] = _note_problem(guard, change.path, reason)
        chosen = [change for change in chosen if not _reason_to_leave(change, asked)]
        inseparable = _inseparable_from(guard, {change.path for change in chosen}, untried)
        chosen += [change for change in inseparable if not _reason_to_leave(change, asked)]
        named = [change.path for change in chosen] if asked else []
        due = expand(_wants_for(guard, chosen), guard.snapshotter.root, guard.snapshotter.store, named)
        failures = apply(guard, action, due.wants) | {f"{Kind.FILE}:{path}": _NEWER.format(path) for path in due.newer}
        saved = {step.key: step.before for step in compose(action.steps)}
        for change in chosen:
            results[change.path] = _result_of(guard, change, failures, saved, by)
        # These went along, as a stash's files do with the stash.
        for path in sorted({want.path for want in due.wants if want.path in untried} - results.keys()):
            if not guard.has_agents_change(path):
                results[path] = _result_of(guard, untried[path], failures, saved, by)
    return list(results.values())


def _reason_to_leave(change: Change, asked: bool) -> str:
    if change.path.endswith(PUSHED):
        return "sssf cannot take back a push"
    if change.is_tangled and not change.file and not change.is_held:
        earlier = next((delta.before for delta in change.deltas if delta.kind is Kind.REF), None)
        return "someone else has built on it since" + (f"; it was at {refs.short(str(earlier))}" if earlier else "")
    if change.is_tangled and not asked:
        return "someone else's edit overlaps the agent's"
    return f"it is in use by {change.open_in}" if change.open_in and not asked else ""


def revert_hunk(guard: Guard, drawn: Change, hunk: Sequence[Span], action: Action, by: str) -> None:
    guard.refresh()
    change = guard.open.get(drawn.path)
    store = guard.snapshotter.store
    content = describe(change, store) if change and change.has_same_result(drawn.deltas) else None
    if not (change and change.file and change.file.new and content and content.diff and content.exact):
        raise RefusedError(f"{drawn.path} changed after it was drawn. Look again.")
    if list(hunk) not in content.diff.hunks():
        raise RefusedError(f"that hunk is not in {drawn.path} any more. Look again.")
    goal = store.hold_bytes(content.diff.without(hunk), change.file.new.mode, guard.snapshot.algorithm)
    if failures := apply(guard, action, [Delta(Kind.FILE, change.file.path, change.file.new, goal)]):
        raise RefusedError(f"{drawn.path} was not changed: {next(iter(failures.values()))}")
    if not guard.has_agents_change(change.path):
        settle_as_reverted(guard, change, by)


def apply(guard: Guard, action: Action, wants: list[Delta]) -> Failures:
    """Give each path the state that its want ends in, and judge the tree again."""
    try:
        failures = guard.journal.apply(action, wants)
    except EXPECTED as error:
        failures = {want.key: explain(error) for want in wants}
    guard.finder.typed_work.forget(want.path for want in wants if want.key not in failures)
    guard.scanner.git_is_stale = True
    if guard.finder.held:
        guard.finder.held.look_at_all()
    if any(want.kind in (Kind.REF, Kind.INDEX) for want in wants):
        # A commit or a staged file that has gone may have had the only copy of any file, even of one with no row.
        guard.rescan()
    else:
        guard.finder.losses.look_again_at_moved(guard.open)
        guard.refresh()
    return failures


def settle_as_reverted(guard: Guard, change: Change, by: str) -> Change:
    outcome = Outcome.REMOVED if change.kind == "added" and change.file else Outcome.RESTORED
    guard.settled[change.path] = replace(change, outcome=outcome, problem="", decided_by=by)
    guard.updated.add(change.path)
    return guard.settled[change.path]


def _note_problem(guard: Guard, path: str, problem: str) -> Change:
    guard.open[path] = replace(guard.open[path], problem=problem)
    guard.updated.add(path)
    return guard.open[path]


def _result_of(guard: Guard, change: Change, failures: Failures, saved: dict[str, Value], by: str) -> Change:
    problem = next((failures[want.key] for want in change.undoing if want.key in failures), "")
    if change.is_held:
        inside = (why for key, why in failures.items() if f"{key}/".partition(":")[2].startswith(f"{change.path}/"))
        problem = problem or next(inside, "")
    now = guard.open.get(change.path)
    if now and now.author is not Author.OTHER and (problem or now.deltas == change.deltas):
        return _note_problem(guard, change.path, problem or "it still differs")
    # The record shows the content that was saved, not that which was last seen.
    file = change.file
    deltas = tuple(d._replace(after=saved.get(d.key, d.after)) if d is file else d for d in change.deltas)
    reverted = settle_as_reverted(guard, change if deltas == change.deltas else replace(change, deltas=deltas), by)
    # A folder is back, and the files in it that were not held now have rows of their own.
    return replace(reverted, problem=problem) if change.unheld else reverted


def _inseparable_from(guard: Guard, paths: set[str], changes: Mapping[str, Change]) -> list[Change]:
    """The rows tied to these in git, the other files of a SQLite database, and where an only copy was moved from."""
    files = (change.file for path, change in changes.items() if database_of(path) != path)
    served = {database_of(file.path) for file in files if file and guard.scanner.differences.is_side_file(file)}
    databases = served.intersection(map(database_of, paths))
    parts = guard.scanner.git.tied_to(paths).union(*map(with_companions, databases))
    if any(changes[path].breach for path in paths):
        # Git may have cleared these away in the same command, and a rollback must be whole.
        parts.update(path for path, change in changes.items() if change.verdict == TIDIED_AWAY)
    reached = guard.finder.held.mirror.reached_by(paths) if guard.finder.held else paths.union(*map(ancestors, paths))
    undecided = (change for change in changes.values() if change.path not in paths and change.outcome is None)
    return [
        change
        for change in undecided
        if change.path in parts or change.moved_to in reached or is_within_any(change.moved_to, paths)
    ]


def _wants_for(guard: Guard, chosen: Sequence[Change]) -> list[Delta]:
    """All that the restorer must do to take these changes back."""
    differences = guard.scanner.differences
    wants: dict[str, Delta] = {}
    ends: list[tuple[str, bool]] = []
    with_git = guard.scanner.git.wants_with(
        {change.path for change in chosen}, lambda path: guard.authors.shares(guard.finder.deltas_at(path))
    )
    own = [want for change in chosen if not change.lost for want in change.undoing]
    mending = [want for change in chosen if change.lost for want in change.undoing]
    own += sparing_later_work(mending, guard.snapshotter.store)[0]
    for want in {want.key: want for want in (*own, *with_git)}.values():
        wants[want.key] = want
        wants.update((needed.key, needed) for needed in guard.scanner.git.needed_for(want))
        if want.kind is Kind.MOVE:
            ends += [(str(want.before), True), (str(want.after), True)]
        elif want.kind is Kind.FILE:
            ends.append((want.path, want.after is not None))
            folder = differences.live.get(want.path)
            if want.after is None and folder and folder.closed is Closed.UNREADABLE:
                wants.update((inner.key, inner) for inner in guard.journal.restorer.removal_of(want.path))
    for want in _folders_above(ends, differences.files):
        if want.after is not None or want.path not in guard.finder.others:
            wants.setdefault(want.key, want)
    return list(wants.values())


def _folders_above(ends: list[tuple[str, bool]], files: Mapping[str, Delta]) -> Iterator[Delta]:
    """New folders go with their files, and one that was removed comes back if something is to be in it."""
    seen = set()
    for path, will_exist in ends:
        for above in (*ancestors(path), ""):
            if (above, will_exist) in seen:
                break
            seen.add((above, will_exist))
            if not (folder := files.get(above)):
                continue
            is_there = bool(folder.new and folder.new.is_folder)
            was_there = bool(folder.old and folder.old.is_folder)
            if (is_there and folder.old is None) or (was_there and not is_there and will_exist):
                yield folder.inverse()
