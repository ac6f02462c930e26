"""A phase's changes and its breach event, in the trace and in words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, groupby

from sssf.core.base.model.change import DISCARDED, Author, Change, Outcome
from sssf.core.base.model.diff import TextDiff
from sssf.core.base.model.entry import Delta, Kind, moved_to
from sssf.core.base.model.origin import Origin, name_of_calls
from sssf.core.base.policy.boundary import Boundary, Rule
from sssf.core.base.text import count, visible
from sssf.core.config.files import SSSF_PROTECTED
from sssf.core.engine.provenance import Write, origins_of_lines, writes_in
from sssf.core.guard.content import Content, describe_each
from sssf.core.guard.git.rules import FORCED_PUSH, PUSHED_OVER_WORK, is_agents_pop
from sssf.core.history.advice import restore_command
from sssf.core.history.rows import UNDECIDED, PathRow, WriteRow
from sssf.core.history.writer import Trace
from sssf.core.store.state.checkpoints import Checkpoint
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.store import Store

LARGEST_PATCH = 256 << 10
_PATCHES_PER_PHASE = 32 << 20
# While the agent runs, a flood of breaches is recorded at once, and their diffs at the end.
_LIVE_DIFFS = 50
_WITHOUT_DIFFS = (Rule.IGNORED, Rule.IN_USE, Rule.OTHERS, Rule.HOME)
_MOST_NAMED = 10
_SOMEONE_ELSE = Origin(Author.OTHER)
# SSSF's words where it has them, since its users' queries look for these.
_WORDS = {
    "restored": "rolled back",
    "removed": "deleted",
    "not_restored": "could not roll back",
    "kept": "left as-is",
    "mine": "left as-is (the operator's own edit)",
    UNDECIDED: "not yet decided",
}


def _limits_of(boundary: Boundary, breached: list[PathRow]) -> str:
    if boundary.within is not None:
        return f"limited to {boundary.summary}"
    allowed = boundary.roots if boundary.writes is None else boundary.writes
    if allowed is not None:
        return f"limited to {list(allowed)}" if allowed else "read-only"
    # SSSF's places are protected by default, and mean nothing to most people until one of them is written.
    names_sssf = any(row.path.startswith("adws") for row in breached)
    barred = [text for text in (*boundary.protected, *boundary.forbidden) if names_sssf or text not in SSSF_PROTECTED]
    return f"barred from {barred}" if barred else "barred from sssf's config, guarded files and git's own state"


def breach_text(boundary: Boundary, rows: list[PathRow]) -> str:
    lines = []
    for row in sorted(rows, key=lambda row: row.path):
        words = _WORDS.get(row.outcome, row.outcome)
        if row.note and row.outcome == Outcome.NOT_RESTORED:
            words += f" ({row.note})"
        if row.discarded_work:
            fate = "restored" if row.outcome == Outcome.RESTORED else f"lost; {words}"
            words = f"{DISCARDED} (uncommitted work {fate})"
        lines.append(f"  - {visible(row.path)} — {visible(words)}")
    return "\n".join([f"{boundary.agent} is {_limits_of(boundary, rows)} but modified {len(lines)} path(s):", *lines])


def failure_text(boundary: Boundary, changes: list[Change], reason: str) -> str:
    rows = [PathRow(c.path, str(c.outcome), discarded_work=c.lost, note=c.problem) for c in changes if c.breach]
    lost = [f"{DISCARDED}: {visible(c.path)}" for c in changes if c.is_open_loss and not c.breach]
    if len(lost) > _MOST_NAMED:
        lost[_MOST_NAMED:] = [f"{DISCARDED}: and {len(lost) - _MOST_NAMED:,} more"]
    return "\n".join(filter(None, [breach_text(boundary, rows) if rows else "", reason, *lost]))


def finished(change: Change, rolled_back: bool) -> Change:
    """The change with its final outcome."""
    if change.outcome:
        return change
    failed = (change.lost and change.path in change.unheld) or change.problem or (change.breach and rolled_back)
    return replace(change, outcome=Outcome.NOT_RESTORED if failed else Outcome.KEPT)


def with_weakenings(changes: list[Change], store: Store) -> list[Change]:
    """Note on each change how it has weakened the tests, if it has."""
    if all(change.is_incidental for change in changes):
        return changes
    from sssf.core.guard.weakening.changes import weakened_in

    found = weakened_in(changes, store)
    return [replace(change, weakened=found[change.path]) if change.path in found else change for change in changes]


def warnings_of_weakening(changes: list[Change], run: str) -> Iterator[str]:
    weakening = [change for change in changes if change.weakened]
    yield from (f"tests weakened in {change.path}: {change.weakened}" for change in weakening[:_MOST_NAMED])
    if more := len(weakening[_MOST_NAMED:]):
        yield f"tests weakened in {count(more, 'more file')}, which `sssf show {run}` lists"


def _loss_warning(change: Change, run: str) -> str:
    what = f"LOST {change.path}: {change.note or 'your uncommitted work in it is gone'}".rstrip(".")
    if change.path in change.unheld:
        return f"{what}. It was not held, so sssf cannot bring it back"
    if change.unheld:
        what += f". Not held: {count(len(change.unheld), 'path')} in it"
        return f"{what}. Get the rest back with: {restore_command(run, change.path)}"
    return f"{what}. Get it back with: {restore_command(run, change.path)}"


def warnings_for(changes: list[Change], run: str) -> Iterator[str]:
    """However many paths there are, only a few are named."""
    lost = [change for change in changes if change.is_open_loss]
    lost.sort(key=lambda change: not change.unheld)
    yield from (_loss_warning(change, run) for change in lost[:_MOST_NAMED])
    if more := len(lost[_MOST_NAMED:]):
        advice = f"`sssf show {run}` lists them, and `sssf restore {run} --lost` brings back all that was held"
        yield f"LOST {count(more, 'more path')}. {advice}"
    if any(change.is_held for change in lost):
        yield "what is held still takes its room on the disk. `sssf gc` says how much, and how to free it"
    yield from (change.note for change in changes if change.verdict in (FORCED_PUSH, PUSHED_OVER_WORK))
    yield from dict.fromkeys(change.warning for change in changes if change.warning and not change.is_reverted)


def notice_of_removed_output(changes: list[Change], run: str) -> str:
    """One line about the ignored files that were deleted and not marked LOST, since they may be a tool's output."""
    deleted = (c for c in changes if c.replaced_ignored and c.kind == "deleted" and c.outcome is Outcome.KEPT)
    ignored = (c for c in deleted if c.verdict.rule is Rule.IGNORED)
    if not (paths := [c.path for c in ignored if not c.moved_to and c.path not in c.unheld]):
        return ""
    named = ", ".join(paths[:3]) + (f" and {len(paths) - 3:,} more" if len(paths) > 3 else "")
    return f"deleted among the ignored files: {named}. If you want that back: {restore_command(run, paths[0])}"


def note_what_is_left(record: PhaseRecord, changes: Iterable[Change]) -> None:
    """Give the record what a later `restore` needs. That moves no branch, unless the branch was lost."""
    real = [c for c in changes if not c.in_copy and not c.is_reverted and c.outcome is not Outcome.MINE]
    real = [change for change in real if change.author is not Author.OTHER]
    record.tangled = [change.path for change in real if change.is_tangled]
    record.left = []
    for change in real:
        if change.lost or (change.outcome is Outcome.WAIVED and not change.verdict.breach):
            record.left += [want.inverse() for want in change.undoing]
        elif change.replaced_ignored and change.path in change.unheld:
            continue
        elif change.replaced_ignored or change.moved_to or change.is_move or not change.is_incidental:
            wants = (want for want in change.undoing if want.kind in (Kind.FILE, Kind.INDEX, Kind.MOVE, Kind.HELD))
            record.left += [want.inverse() for want in wants if not want.lasting]
        if change.operation or (is_agents_pop(change) and not change.lost):
            # The files that have a popped stash's edits go back, so the stash must.
            record.left += (d for d in change.deltas if d.kind is Kind.OBJECTS or _takes_a_stash_off_the_list(d))
        if change.operation and not change.lost:
            # The same goes for a branch that was deleted once its changes were in the files.
            record.left += _deleted_branches(change)
    lists = (delta for change in real for delta in change.deltas if refs.is_stash(delta))
    record.stashed = [stash for delta in lists for stash in refs.stashes_only_in(delta.after, delta.before)]
    record.branches = [delta for change in real for delta in _branches_in(change) if delta.before]
    record.lost = [change.path for change in real if change.lost]
    record.moved = {change.path: change.moved_to for change in real if change.moved_to and not _is_held_rename(change)}
    record.unheld = [path for change in real for path in change.unheld]


def _is_held_rename(change: Change) -> bool:
    """That is followed by its inode."""
    return any(delta.kind is Kind.HELD and moved_to(delta.inverse())[1] for delta in change.deltas)


def _branches_in(change: Change) -> list[Delta]:
    return [delta for delta in change.deltas if delta.kind is Kind.REF and f".git/{refs.BRANCHES}" in delta.path]


def _deleted_branches(change: Change) -> list[Delta]:
    """Not one that was renamed, or whose very tip another branch has moved to."""
    branches = _branches_in(change)
    tips = {delta.after for delta in branches}
    return [delta for delta in branches if not delta.after and delta.before not in tips]


def _takes_a_stash_off_the_list(delta: Delta) -> bool:
    return refs.is_stash(delta) and not refs.keeps_every_stash(delta.before, delta.after)


class ChangeLog:
    def __init__(self, trace: Trace, store: Store, run: str, phase: str, name: str, boundary: Boundary) -> None:
        self._trace = trace
        self._store = store
        self._run = run
        self._phase = phase
        self._name = name
        self.boundary = boundary
        self._event: str | None = None
        self._prompt = ""
        self._writes: dict[str, list[Write]] = {}

    def note_origins(self, timeline: Sequence[Checkpoint], prompt: str = "") -> None:
        """Call before the final record. `prompt` is the phase's last, which stands for a change in no checkpoint."""
        self._prompt = prompt
        for write in writes_in([each for each in timeline if each.phase_id == self._phase], self._store):
            self._writes.setdefault(write.delta.path, []).append(write)

    def record(self, changes: list[Change], vanished: Iterable[Change] = (), final: bool = False) -> None:
        budget = _PATCHES_PER_PHASE
        rows = []
        with_diffs = [(final or number < _LIVE_DIFFS) and self._has_diff(each) for number, each in enumerate(changes)]
        contents = describe_each(compress(changes, with_diffs), self._store)
        for change, with_diff in zip(changes, with_diffs, strict=True):
            row = self._row(change, next(contents) if with_diff and budget > 0 else None)
            rows.append(row)
            budget -= len(row.diff)
        trace = self._trace
        with trace.atomic():
            if any(row.breach for row in rows):
                self.find_event()
            trace.drop_paths(self._phase, ((change.path, change.in_copy) for change in vanished))
            trace.put_paths(self._run, self._phase, rows, self._event)
            if self._event:
                self._describe(self._event)

    def find_event(self) -> None:
        self._event = self._event or self._trace.breach_of(self._run, self._phase, self._name, self.boundary.agent)

    def _describe(self, event: str) -> None:
        rows = self._trace.breach_paths(event)
        if not rows:
            self._trace.drop_breach(event)
            self._event = None
            return
        boundary = self.boundary
        limits = {"writes": boundary.writes, "protected_files": boundary.protected}
        if boundary.roots is not None:
            limits["write_roots"] = boundary.roots
        about = {"agent": boundary.agent, "error": breach_text(boundary, rows)}
        self._trace.describe_breach(event, {**about, **limits, "forbidden_globs": boundary.forbidden})

    def _may_hold_secrets(self, change: Change) -> bool:
        return change.secret or bool(change.file and self._trace.secrets.has_file_in(change.file))

    def _has_diff(self, change: Change) -> bool:
        return change.verdict.rule not in _WITHOUT_DIFFS and not self._may_hold_secrets(change)

    def _row(self, change: Change, content: Content | None) -> PathRow:
        words = [change.note]
        patch = b""
        added = removed = diff = None
        if self._may_hold_secrets(change):
            words.append("This file may hold secrets, so its diff is left out.")
        elif content:
            words = content.words
            if diff := content.diff:
                patch = diff.patch(LARGEST_PATCH)
                added = diff.added
                removed = diff.removed
            if len(patch) > LARGEST_PATCH:
                patch = patch[: patch.rfind(b"\n", 0, LARGEST_PATCH) + 1]
                words.append(f"Only the first {LARGEST_PATCH >> 10} KiB of the diff are kept.")
        writes = [] if change.in_copy or change.author is Author.OTHER else self._writes.get(change.path, [])
        prompt = writes[-1].origin.prompt if writes else self._prompt
        return PathRow(
            path=change.path,
            outcome=change.outcome or UNDECIDED,
            change=change.kind,
            rule=change.verdict.rule,
            reason=change.verdict.reason,
            breach=change.verdict.breach,
            in_copy=change.in_copy,
            discarded_work=change.lost,
            note=change.problem or " ".join(filter(None, words)),
            added=added,
            removed=removed,
            diff=patch,
            author=change.author,
            command=change.command,
            tool_call=name_of_calls(change.calls),
            prompt="" if change.author is Author.OTHER else prompt,
            writes=() if change.secret else self._each_write(writes, diff, change.is_tangled),
            weakened=change.weakened,
            decided_by=change.decided_by,
        )

    def _each_write(self, writes: list[Write], diff: TextDiff | None, is_shared: bool) -> tuple[WriteRow, ...]:
        """Only for a file that had more than one origin, since its row says all else."""
        lines: dict[Origin, list[tuple[int, int]]] = {write.origin: [] for write in writes}
        if is_shared and writes:
            lines[_SOMEONE_ELSE] = []
        if len(lines) < 2:
            return ()
        origins = origins_of_lines(writes, diff.new.data, self._store) if diff else []
        if diff and is_shared:
            # A new line that no write of the agent's explains is someone else's.
            for span in diff.spans:
                added = slice(span.new_start, span.new_end)
                origins[added] = [origin or _SOMEONE_ELSE for origin in origins[added]]
        first = 1
        for origin, run in groupby(origins):
            length = len(list(run))
            if origin:
                lines[origin].append((first, first + length - 1))
            first += length
        hide = self._trace.secrets.hide_with_lookalikes
        return tuple(WriteRow(**vars(origin.masked(hide)), lines=ranges) for origin, ranges in lines.items())
