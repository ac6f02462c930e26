"""One phase's watch over one tree: what has changed since its snapshot, and putting it back."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sssf.core.errors import EXPECTED, RefusedError, explain
from sssf.core.guard.attribution import Attribution, OpenCall
from sssf.core.guard.change import Change, Outcome
from sssf.core.guard.content import describe
from sssf.core.guard.git_judge import GitJudge
from sssf.core.guard.journal import Action, Journal
from sssf.core.guard.judge import Judge
from sssf.core.guard.scope import Knowledge, LiveScope
from sssf.core.guard.snapshotter import Snapshotter
from sssf.core.policy.boundary import Boundary
from sssf.core.state.ledger import Ledger
from sssf.core.tree.archive import Snapshot
from sssf.core.tree.diff import Span
from sssf.core.tree.entry import Delta, Kind, Value, ancestors, compose, same
from sssf.core.tree.hashing import SMALL
from sssf.core.tree.manifest import Closed, Manifest
from sssf.core.tree.merge import carry
from sssf.core.tree.restore import Failures, Restorer
from sssf.core.tree.walk import Walk, with_descendants

# Mending git's config or folder can bring further breaches to light.
_ROUNDS = 5


class Rulings(NamedTuple):
    """The operator's decisions that outlast a look, by path: moved baselines, and waivers with who gave them."""

    adopted: dict[str, list[Delta]]
    waived: dict[str, tuple[list[Delta], str]]


class Guard:
    """`open` holds what differs now, and `settled` what was reverted or adopted and has not changed since.

    `origin` is the run's first snapshot, which has the user's own work. `agent_made` are the paths and ids that an
    earlier part of the run left uncommitted. With `watching`, the agent is no process of ours.
    """

    def __init__(
        self,
        snapshotter: Snapshotter,
        snapshot: Snapshot,
        boundary: Boundary,
        ledger: Ledger | None,
        origin: Snapshot | None = None,
        *,
        agent_made: Iterable[tuple[str, str]] = (),
        rulings: Rulings | None = None,
        watching: bool = False,
        in_copy: bool = False,
    ) -> None:
        self.snapshotter = snapshotter
        self.snapshot = snapshot
        self.boundary = boundary
        self.in_copy = in_copy or ledger is None
        self._watching = watching
        self.scope = LiveScope(snapshotter.root, snapshot, boundary, snapshotter.largest_held)
        self.journal = Journal(Restorer(snapshotter.root, snapshotter.store, snapshot.algorithm), ledger)
        repos = {} if self.in_copy else snapshot.repos
        self._git = GitJudge(self.scope, repos, snapshotter.watcher)
        self._judge = Judge(self.scope, Knowledge(snapshotter.root, origin or snapshot, boundary), self._git)
        self._files: dict[str, Delta] = {}
        self._moves: dict[str, Delta] = {}
        self._unheld: set[str] = set()
        self.git_is_stale = False
        self.open: dict[str, Change] = {}
        self.settled: dict[str, Change] = {}
        self.adopted = dict(rulings.adopted) if rulings else {}
        self.waived = dict(rulings.waived) if rulings else {}
        self.agent_made = self._judge.agent_made
        self.agent_made.update(agent_made)
        self._attribution = Attribution()
        self.news: set[str] = set()

    @classmethod
    def of_copy(cls, snapshotter: Snapshotter, snapshot: Snapshot, boundary: Boundary) -> "Guard":
        """For a throwaway copy. Its git state does not matter, and nothing in it is anybody's only version."""
        return cls(snapshotter, snapshot, boundary, ledger=None, in_copy=True)

    @property
    def rulings(self) -> Rulings:
        """To be stored after each decision, and given to the guard that recovers the phase."""
        return Rulings(dict(self.adopted), dict(self.waived))

    def take_news(self) -> set[str]:
        """The paths whose row differs since this was last called."""
        news = self.news
        self.news = set()
        return news

    @property
    def differences(self) -> list[Delta]:
        """How the tree differs from the snapshot, whoever made it so. Our own files in it are left out."""
        return [
            delta
            for path, delta in self._files.items()
            if path in self.open or path in self.adopted or (delta.is_folder and not self.boundary.is_runtime(path))
        ]

    def hold_open(self, leaving: Collection[str] = ()) -> list[Delta]:
        """Keep what is in each file that differs from the snapshot, and return those differences.

        Only what is new since the last call is copied. Content that is too large to hold has no id.
        """
        store = self.snapshotter.store
        deltas = []
        for delta in self.differences:
            if delta.path in leaving:
                continue
            new = delta.new
            fits = new and new.has_bytes and new.size <= self.snapshotter.largest_held
            if new and fits and not (new.oid and (store.blobs / new.oid).exists()):
                try:
                    oid, size = store.put_path(self.journal.restorer.place(delta.path), self.snapshot.algorithm)
                except OSError:
                    continue
                delta = delta._replace(after=new._replace(oid=oid, size=size))
                if not new.oid:
                    self._files[delta.path] = delta
            deltas.append(delta)
        store.sync()
        return deltas

    @property
    def changes(self) -> list[Change]:
        return sorted((self.settled | self.open).values(), key=lambda change: change.rank)

    @property
    def breaches(self) -> list[Change]:
        return [change for change in self.open.values() if change.is_open_breach]

    def refresh(self, everywhere: bool = False, git: bool = True) -> None:
        """Follow the watcher's hints. With `git` off, a change to git's state waits for a later call."""
        snapshotter, hints = self.snapshotter, self.snapshotter.watcher.take()
        walk = Walk(snapshotter.root, snapshotter.live, self.scope, self.snapshot.algorithm, snapshotter.watcher)
        if everywhere := everywhere or hints.overflowed:
            walk.everything()
        else:
            walk.only(with_descendants(snapshotter.live, hints.folders, hints.subtrees))
        self.git_is_stale |= everywhere or hints.git
        self._update(walk.touched, git and self.git_is_stale, thorough=False)

    def rescan(self) -> None:
        """The verdict. It believes nothing that the live view has learned, and rereads whatever has a new stat."""
        snapshotter = self.snapshotter
        snapshotter.watcher.take()
        snapshotter.live = Manifest(self.snapshot.manifest)
        walk = Walk(snapshotter.root, snapshotter.live, self.scope, self.snapshot.algorithm, snapshotter.watcher)
        self.scope.thorough = True
        try:
            walk.everything(hurry=True)
        finally:
            self.scope.thorough = False
        self._update(walk.touched | self._files.keys() | self.adopted.keys(), True, thorough=True)

    def _update(self, touched: set[str], git: bool, thorough: bool) -> None:
        base, live = self.snapshot.manifest, self.snapshotter.live
        for path in touched:
            before, after = base.entry(path), live.entry(path)
            if same(before, after):
                self._files.pop(path, None)
                continue
            self._files[path] = Delta(Kind.FILE, path, before, after)
            if before and (before.oid if before.is_folder else before.size > min(SMALL, self.snapshotter.largest_held)):
                self._unheld.add(path)
        paths = touched | self._find_moves()
        if git:
            self.git_is_stale = False
            paths |= self._git.compare(thorough, self.adopted, self._files)
        for path in paths:
            self._set(path or ".", self._judged(path))

    def _find_moves(self) -> set[str]:
        self._unheld &= self._files.keys()
        old, self._moves = self._moves, {}
        sources = {}
        for path in self._unheld:
            entry, folder = self._files[path].old, self.snapshot.manifest.get(path)
            if entry and (folder.closed is not Closed.GIT if folder else not self._is_held(entry.oid, entry.size)):
                sources[entry.inode] = (path, entry)
        for path, delta in self._files.items() if sources else ():
            if delta.new and delta.before is None and delta.new.inode in sources:
                source, entry = sources[delta.new.inode]
                arrived = self.snapshotter.live.get(path)
                if arrived.closed is Closed.MOVED if arrived else delta.new[2:4] == entry[2:4]:
                    self._moves[source] = self._moves[path] = Delta(Kind.MOVE, source, source, path)
        return set() if old == self._moves else old.keys() | self._moves.keys()

    def _is_held(self, oid: str, size: int) -> bool:
        return bool(oid) and size <= self.snapshotter.largest_held

    def _since_adoption(self, path: str, deltas: list[Delta]) -> list[Delta]:
        adopted = self.adopted.get(path)
        return compose([*(delta.inverse() for delta in adopted), *deltas]) if adopted else deltas

    def _judged(self, path: str) -> Change | None:
        of_git = self._git.changes.get(path)
        if of_git and of_git.deltas:
            # In a submodule or a linked worktree, .git is also a file of the tree.
            link = self._files.get(path)
            return (
                replace(of_git, deltas=(link, *of_git.deltas)) if link and link.old and link.old.has_bytes else of_git
            )
        if "/.git/" in f"/{path}" and path not in self._files:
            return None
        sources = (self._files, self._git.staged, self._moves)
        deltas = self._since_adoption(path, [source[path] for source in sources if path in source])
        change = self._judge.path(path, deltas, self.snapshotter.live, path in self.adopted) if deltas else None
        return (change and self._git.excuse(change)) or of_git

    def _set(self, path: str, change: Change | None) -> None:
        old = self.open.get(path)
        if change is None:
            if self.open.pop(path, None):
                self.news.add(path)
            return
        unchanged = old is not None and change.has_same_result(old.deltas)
        waived, by = self.waived.get(path, ([], ""))
        is_waived = bool(by) and change.verdict.breach and change.has_same_result(waived)
        self.open[path] = change = replace(
            change,
            in_copy=self.in_copy,
            tool=old.tool if old and unchanged else self._attribution.of(path),
            problem=old.problem if old and unchanged else "",
            outcome=Outcome.WAIVED if is_waived else None,
            decided_by=by if is_waived else "",
        )
        if not (old and unchanged and replace(old, deltas=change.deltas) == change):
            self.news.add(path)

    def attribute_to(self, calls: Sequence[OpenCall] | str) -> None:
        """Name the calls that are running. A plain label is one shell, or if it is empty, none."""
        if isinstance(calls, str):
            calls = [OpenCall(calls)] if calls else []
        if self._attribution.calls and self.snapshotter.watcher.descriptor is not None:
            self.refresh(git=False)
        for path, label in self._attribution.announce(calls).items():
            if path in self.open:
                self.open[path] = replace(self.open[path], tool=label)
                self.news.add(path)

    def revert(self, wanted: Callable[[Change], bool], action: Action, by: str, asked: bool = False) -> list[Change]:
        """Put back the changes that are `wanted`, and return each with its outcome or its problem.

        `asked` says that a person chose these very paths.
        """
        results: dict[str, Change] = {}
        for _ in range(_ROUNDS):
            if not (chosen := [c for c in self.open.values() if c.path not in results and wanted(c)]):
                break
            failures = self.apply(action, self._wants(chosen))
            saved = {step.key: step.before for step in compose(action.steps)}
            for change in chosen:
                results[change.path] = self._settle(change, failures, saved, by)
        return list(results.values())

    def apply(self, action: Action, wants: list[Delta]) -> Failures:
        try:
            failures = self.journal.apply(action, wants)
        except EXPECTED as error:
            failures = {want.key: explain(error) for want in wants}
        self.git_is_stale = True
        self.refresh()
        return failures

    def _wants(self, chosen: Iterable[Change]) -> list[Delta]:
        wants: dict[str, Delta] = {}
        for want in (want for change in chosen for want in change.undoing):
            wants[want.key] = want
            wants.update((needed.key, needed) for needed in self._git.needed_for(want))
            if want.kind not in (Kind.FILE, Kind.MOVE):
                continue
            if (
                want.after is None
                and (live := self.snapshotter.live.get(want.path))
                and live.closed is Closed.UNREADABLE
            ):
                wants.update((inner.key, inner) for inner in self.journal.restorer.removal_of(want.path))
            for end in (str(want.before), str(want.after)) if want.kind is Kind.MOVE else (want.path,):
                for folder in (self._files[path] for path in (*ancestors(end), "") if path in self._files):
                    is_new, is_gone = folder.old is None, not (folder.new and folder.new.is_folder)
                    if (is_new and not is_gone) or (is_gone and folder.old and folder.old.is_folder and want.after):
                        wants.setdefault(folder.key, folder.inverse())
        return list(wants.values())

    def _settle(self, change: Change, failures: Failures, saved: dict[str, Value], by: str) -> Change:
        problem = next((failures[want.key] for want in change.undoing if want.key in failures), "")
        self.news.add(change.path)
        if change.path in self.open and (problem or self.open[change.path].deltas == change.deltas):
            self.open[change.path] = replace(self.open[change.path], problem=problem or "it still differs")
            return self.open[change.path]
        # The content that was saved, not that which was last seen, is what the record shows.
        deltas = tuple(d._replace(after=saved.get(d.key, d.after)) if d is change.file else d for d in change.deltas)
        return self.settle_as_reverted(replace(change, deltas=deltas), by)

    def settle_as_reverted(self, change: Change, by: str) -> Change:
        outcome = Outcome.REMOVED if change.kind == "added" and change.file else Outcome.RESTORED
        self.settled[change.path] = replace(change, outcome=outcome, problem="", decided_by=by)
        return self.settled[change.path]

    def revert_hunk(self, drawn: Change, hunk: Sequence[Span], action: Action, by: str) -> None:
        self.refresh()
        change, store = self.open.get(drawn.path), self.snapshotter.store
        content = describe(change, store) if change and change.has_same_result(drawn.deltas) else None
        if not (change and change.file and change.file.new and content and content.diff and content.exact):
            raise RefusedError(f"{drawn.path} changed after it was drawn. Look again.")
        if list(hunk) not in content.diff.hunks():
            raise RefusedError(f"that hunk is not in {drawn.path} any more. Look again.")
        data = content.diff.without(hunk)
        goal = change.file.new._replace(oid=store.put_bytes(data, self.snapshot.algorithm), size=len(data))
        if failures := self.apply(action, [Delta(Kind.FILE, change.file.path, change.file.new, goal)]):
            raise RefusedError(f"{drawn.path} was not changed: {next(iter(failures.values()))}")
        if change.path not in self.open:
            self.settle_as_reverted(change, by)

    def waive(self, path: str, by: str) -> None:
        """Allow this path as it is now. A further write to it is a new breach."""
        change = self.open[path]
        self.waived[path] = (list(change.deltas), by)
        self._set(path, change)

    def allow(self, path: str) -> None:
        """From now on this path may be written, unless it is forbidden."""
        self.boundary = self.scope.boundary = replace(self.boundary, accepted=(*self.boundary.accepted, path))
        self._update({path}, False, thorough=False)

    def adopt(self, paths: list[str], by: str) -> None:
        """Move the baseline of these paths to what is there now."""
        store, moved = self.snapshotter.store, set()
        for change in map(self.open.__getitem__, paths):
            deltas = []
            for delta in change.deltas:
                if delta.new and delta.new.has_bytes and delta.new.size <= self.snapshotter.largest_held:
                    oid, size = store.put_path(self.journal.restorer.place(delta.path), self.snapshot.algorithm)
                    delta = delta._replace(after=delta.new._replace(oid=oid, size=size))
                deltas.append(delta)
            moved.add(own := "" if change.path == "." else change.path)
            self.adopted[own] = compose([*self.adopted.get(own, []), *deltas])
            self.settled[change.path] = replace(change, outcome=Outcome.MINE, lost=False, decided_by=by)
            if not self.adopted[own]:
                # It is as the snapshot has it again, as when an editor's swap file has come and gone.
                del self.settled[change.path]
        store.sync()
        self._update(moved, True, thorough=False)

    def move_baselines(self, steps: dict[str, list[Delta]]) -> None:
        """Move the baseline of each path by these steps, whose content is held. The rest of its change stays open."""
        for path, deltas in steps.items():
            self.adopted[path] = compose([*self.adopted.get(path, []), *deltas])
        self._update(set(steps), True, thorough=False)

    def adopt_edit(self, earlier: Change, unedited: bytes, by: str) -> None:
        """Count an edit to a changed file as the operator's, by making it in the baseline too."""
        change, store = self.open.get(earlier.path), self.snapshotter.store
        if not change or not (file := change.file) or not file.new or not file.new.has_bytes:
            return
        if (edited := Path(change.place).read_bytes()) == unedited:
            return
        baseline = carry(unedited, edited, store.read(file.old.oid)) if file.old and file.old.has_bytes else None
        if file.old and baseline is not None:
            goal = file.old._replace(oid=store.put_bytes(baseline, self.snapshot.algorithm), size=len(baseline))
            store.sync()
            self.move_baselines({change.path: [file._replace(after=goal)]})
        elif change.verdict.breach:
            # The two cannot be told apart, and a rollback must not take the operator's edit with it.
            self.adopt([change.path], by)

    def clear_stale_locks(self) -> None:
        self._git.clear_stale_locks()
