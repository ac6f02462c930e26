"""One phase's watch over one tree: what has changed since its snapshot, and putting it back."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import EXPECTED, RefusedError, explain
from sssf.core.base.model.change import Change, Outcome
from sssf.core.base.model.diff import Span
from sssf.core.base.model.entry import Delta, Entry, Kind, Value, compose, same
from sssf.core.base.model.merge import carry
from sssf.core.base.policy.boundary import Boundary, Rule
from sssf.core.base.system.open_files import with_companions
from sssf.core.guard.authors.attribution import Attribution, OpenCall
from sssf.core.guard.authors.in_use import InUse, may_be_database
from sssf.core.guard.content import describe
from sssf.core.guard.git.judge import GitJudge
from sssf.core.guard.holder import Holder
from sssf.core.guard.journal import Action, Journal
from sssf.core.guard.judge import Judge
from sssf.core.guard.loss.typed_work import TypedWork
from sssf.core.guard.reverting import inseparable_from, wants_for
from sssf.core.guard.snapshot import home
from sssf.core.guard.snapshot.differences import Differences
from sssf.core.guard.snapshot.scope import Knowledge, LiveScope
from sssf.core.guard.snapshot.snapshotter import Snapshotter
from sssf.core.guard.snapshot.unheld import written_folders
from sssf.core.store.state.ledger import Ledger
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.manifest import Manifest
from sssf.core.store.tree.rereading import reread
from sssf.core.store.tree.restore import Failures, Restorer
from sssf.core.store.tree.walk import Walk, with_descendants

# Mending git's config or folder can bring further breaches to light.
_ROUNDS = 5
_MOST_REVIEWED = 200


class Subject(Enum):
    WORK_TREE = auto()
    # The same, without git's own state.
    FILES = auto()
    # Its git state does not matter, and nothing in it is anybody's only version.
    COPY = auto()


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
        users_versions: Mapping[str, Entry | None] | None = None,
        rulings: Rulings | None = None,
        watching: bool = False,
        subject: Subject = Subject.WORK_TREE,
    ) -> None:
        self.snapshotter = snapshotter
        self.snapshot = snapshot
        self.boundary = boundary
        self._subject = subject
        self.in_copy = subject is Subject.COPY
        root = snapshotter.root
        store = snapshotter.store
        self.scope = LiveScope(root, snapshot, boundary, snapshotter.largest_held, enters_data=not self.in_copy)
        self.journal = Journal(Restorer(root, store, snapshot.algorithm), ledger)
        self.open: dict[str, Change] = {}
        self.settled: dict[str, Change] = {}
        self._adopted = dict(rulings.adopted) if rulings else {}
        self._waived = dict(rulings.waived) if rulings else {}
        self._differences = Differences(self.scope, store, snapshotter.largest_held, self._adopted)
        repos = snapshot.repos if subject is Subject.WORK_TREE else {}
        self._git = GitJudge(self.scope, repos, snapshotter.watcher)
        users_work = None if self.in_copy else Knowledge(root, origin or snapshot, boundary)
        self._judge = Judge(
            self.scope, users_work, self._differences, self._git, store, frozenset(agent_made), users_versions or {}
        )
        losses = self._judge.losses
        self._typed = TypedWork(root, self._differences, losses) if watching and losses else None
        self._holder = Holder(snapshotter, self.scope)
        self._in_use = InUse(root, snapshot, watching)
        self._attribution = Attribution()
        self._home: dict[str, Delta] = {}
        self._written: dict[str, str] = {}
        self._news: set[str] = set()
        self._alarmed = False
        self._git_is_stale = False

    @classmethod
    def of_copy(cls, snapshotter: Snapshotter, snapshot: Snapshot, boundary: Boundary) -> "Guard":
        return cls(snapshotter, snapshot, boundary, ledger=None, subject=Subject.COPY)

    @classmethod
    def of_files(cls, snapshotter: Snapshotter, snapshot: Snapshot, boundary: Boundary) -> "Guard":
        """For comparing the real tree's files with an old snapshot. Nothing is to be reverted through it."""
        return cls(snapshotter, snapshot, boundary, ledger=None, subject=Subject.FILES)

    @property
    def rulings(self) -> Rulings:
        """To be stored after each decision, and given to the guard that recovers the phase."""
        return Rulings(dict(self._adopted), dict(self._waived))

    @property
    def git_is_stale(self) -> bool:
        """Whether git's state may have changed since it was last judged."""
        return self._git_is_stale

    def take_news(self) -> set[str]:
        """The paths whose row differs since this was last called."""
        news = self._news
        self._news = set()
        return news

    @property
    def differences(self) -> list[Delta]:
        """How the tree differs from the snapshot, whoever made it so.

        Our own files in it are left out, and so is what belongs to another process or another worktree.
        """
        return [delta for delta in self._differences.files.values() if self._is_listed(delta)]

    def _is_listed(self, delta: Delta) -> bool:
        if change := self.open.get(self._differences.speaker_for(delta.path)):
            return change.verdict.rule is not Rule.IN_USE
        if delta.path in self._adopted:
            return True
        return delta.is_folder and not self.boundary.is_runtime(delta.path) and not self.scope.is_anothers(delta.path)

    def hold_open(self, leaving: Collection[str] = ()) -> list[Delta]:
        """Keep what is in each file that differs from the snapshot, and return those differences.

        Only what is new since the last call is copied. Content that is too large to hold has no id.
        """
        deltas = [self._holder.held(delta) for delta in self.differences if delta.path not in leaving]
        self.snapshotter.store.sync()
        if self._typed:
            self._typed.note_held(deltas, self.open)
        return deltas

    @property
    def changes(self) -> list[Change]:
        return sorted((self.settled | self.open).values(), key=lambda change: change.rank)

    @property
    def breaches(self) -> list[Change]:
        return [change for change in self.open.values() if change.is_open_breach]

    def refresh(self, everywhere: bool | None = None, git: bool = True) -> None:
        """Look again. With `git` off, a change to git's state waits for a later call.

        Unless `everywhere` says otherwise, only the watcher's hints are followed if they can be relied on.
        """
        hints = self.snapshotter.watcher.take()
        if everywhere is None:
            everywhere = not self.snapshotter.watcher.is_exact
        live = self.snapshotter.live
        walk = self._walk()
        # With the root gone, there is nothing left for a hint to come from.
        everywhere = everywhere or hints.overflowed or "" not in live
        if everywhere:
            walk.everything()
        else:
            walk.only(with_descendants(live, hints.folders, hints.subtrees))
        self._git_is_stale |= everywhere or hints.git
        self._update(walk.touched, git and self._git_is_stale, thorough=False)

    def rescan(self) -> None:
        """The verdict. It believes nothing that the live view has learned, and rereads whatever has a new stat.

        A protected file is read whatever its stat says.
        """
        snapshotter = self.snapshotter
        snapshotter.watcher.take()
        snapshotter.live = Manifest(self.snapshot.manifest)
        walk = self._walk()
        with self.scope.thoroughly():
            walk.everything(hurry=True)
        guarded = [path for path in self.scope.guarded_files() if path not in walk.touched]
        touched = walk.touched | reread(snapshotter.root, snapshotter.live, guarded, self.snapshot.algorithm)
        written_before = self._written
        self._written = written_folders(self.scope) if self._subject is Subject.WORK_TREE else {}
        touched |= self._differences.files.keys() | self._adopted.keys() | written_before.keys() | self._written.keys()
        self._update(touched, git=True, thorough=True)

    def _walk(self) -> Walk:
        snapshotter = self.snapshotter
        return Walk(snapshotter.root, snapshotter.live, self.scope, self.snapshot.algorithm, snapshotter.watcher)

    def _update(self, touched: set[str], git: bool, thorough: bool) -> None:
        differences = self._differences
        paths = differences.update(touched, self.snapshotter.live)
        paths |= {part for path in touched for part in with_companions(path) if part in self.open}
        if touched:
            paths |= self._losses_to_review(thorough)
        if git:
            self._git_is_stale = False
            paths |= self._git.compare(thorough, self._adopted, differences.files)
        start_up_files = home.differences(self.snapshot.home, self.snapshot.algorithm)
        paths |= {path for path in self.snapshot.home if self._home.get(path) != start_up_files.get(path)}
        self._home = start_up_files
        self._judge_again(paths, thorough)
        if self._alarmed or self._in_use.is_unsure:
            self._look_for_writers(at_once=thorough)

    def _losses_to_review(self, thorough: bool) -> set[str]:
        """What looked lost may turn up elsewhere, and what was moved may go from there. A flood awaits the verdict."""
        doubted = [change for change in self.open.values() if change.lost or change.moved_to]
        if not thorough and sum(len(change.deltas) for change in doubted) > _MOST_REVIEWED:
            return set()
        return {change.path for change in doubted}

    def _judge_again(self, paths: Iterable[str], thorough: bool = False) -> None:
        for path in paths:
            change = self._judged(path, thorough)
            self._set(path or ".", change)
            if change and change.file and change.file.new and not change.open_in and not self.in_copy:
                self._alarmed |= change.verdict.breach or change.lost or thorough

    def _look_for_writers(self, at_once: bool) -> None:
        if at_once or self._in_use.is_rested:
            rewritten = (path for path, delta in self._differences.files.items() if may_be_database(delta))
            self._judge_again(self._in_use.look(self.snapshotter.live, rewritten) & self.open.keys())
            self._alarmed = False

    def _judged(self, path: str, thorough: bool) -> Change | None:
        if path in self.snapshot.home:
            deltas = self._since_adoption(path, [self._home[path]] if path in self._home else [])
            change = self._judge.start_up_file(deltas[0]) if deltas else None
        else:
            change = self._judged_in_tree(path, thorough)
        if change and (process := self._in_use.process_of(path, self.snapshotter.live)):
            return self._judge.in_use(change, process)
        if self._typed:
            change = self._typed.judge(path, change)
        return change and self._judge.under_on_loss(change)

    def _since_adoption(self, path: str, deltas: list[Delta]) -> list[Delta]:
        adopted = self._adopted.get(path)
        return compose([*(delta.inverse() for delta in adopted), *deltas]) if adopted else deltas

    def _judged_in_tree(self, path: str, thorough: bool) -> Change | None:
        differences = self._differences
        of_git = self._git.changes.get(path)
        if of_git and of_git.deltas:
            # In a submodule or a linked worktree, .git is also a file of the tree.
            link = differences.files.get(path)
            if link and link.old and link.old.has_bytes:
                return replace(of_git, deltas=(link, *of_git.deltas))
            return of_git
        if "/.git/" in f"/{path}" and path not in differences.files:
            return None
        sources = [self._git.staged, differences.moves]
        if differences.speaker_for(path) == path:
            sources.insert(0, differences.files)
        deltas = self._since_adoption(path, [source[path] for source in sources if path in source])
        if not deltas:
            return self._judge.written_folder(path, self._written[path]) if path in self._written else of_git
        change = self._judge.path(path, deltas, path in self._adopted, thorough)
        return (change and self._git.excuse(change)) or of_git

    def _set(self, path: str, change: Change | None) -> None:
        old = self.open.get(path)
        if change is None:
            if self.open.pop(path, None):
                self._news.add(path)
            return
        is_same_result = old is not None and change.has_same_result(old.deltas)
        # A call that only stages a file did not write it.
        is_same_file = old is not None and old.file and change.file and same(old.file.after, change.file.after)
        keeps_its_tool = is_same_result or (is_same_file and old and old.tool)
        tool = old.tool if old and keeps_its_tool else self._attribution.of(path)
        problem = old.problem if old and is_same_result else ""
        if self.in_copy or tool or problem:
            change = replace(change, in_copy=self.in_copy, tool=tool, problem=problem)
        waived, by = self._waived.get(path, ([], ""))
        if by and (change.verdict.breach or change.lost) and change.has_same_result(waived):
            change = replace(change, outcome=Outcome.WAIVED, decided_by=by, lost=False)
        self.open[path] = change
        if not old or not is_same_result or (old != change and replace(old, deltas=change.deltas) != change):
            self._news.add(path)

    def attribute_to(self, calls: Sequence[OpenCall] | str) -> None:
        """Name the calls that are running. A plain label is one shell, or if it is empty, none."""
        if isinstance(calls, str):
            calls = [OpenCall(calls)] if calls else []
        if self._attribution.calls and self.snapshotter.watcher.is_exact:
            self.refresh(git=False)
        for path, label in self._attribution.announce(calls).items():
            if path in self.open:
                self.open[path] = replace(self.open[path], tool=label)
                self._news.add(path)

    def revert(self, wanted: Callable[[Change], bool], action: Action, by: str, asked: bool = False) -> list[Change]:
        """Put back the changes that are `wanted`, and return each with its outcome or its problem.

        `asked` says that a person chose these very paths.
        """
        results: dict[str, Change] = {}
        if not self.in_copy and any(change.file and wanted(change) for change in self.open.values()):
            self._look_for_writers(at_once=True)
        for _ in range(_ROUNDS):
            untried = {path: change for path, change in self.open.items() if path not in results}
            chosen = list(filter(wanted, untried.values()))
            if not chosen:
                break
            for change in chosen:
                if change.open_in and not asked:
                    results[change.path] = self._note_problem(change.path, f"it is in use by {change.open_in}")
            chosen = [change for change in chosen if asked or not change.open_in]
            chosen += [change for change in inseparable_from(chosen, untried) if asked or not change.open_in]
            failures = self.apply(action, wants_for(chosen, self._differences, self._git, self.journal.restorer))
            saved = {step.key: step.before for step in compose(action.steps)}
            for change in chosen:
                results[change.path] = self._settle(change, failures, saved, by)
        return list(results.values())

    def apply(self, action: Action, wants: list[Delta]) -> Failures:
        try:
            failures = self.journal.apply(action, wants)
        except EXPECTED as error:
            failures = {want.key: explain(error) for want in wants}
        if self._typed:
            self._typed.forget(want.path for want in wants if want.key not in failures)
        self._git_is_stale = True
        self.refresh()
        return failures

    def _note_problem(self, path: str, problem: str) -> Change:
        self._news.add(path)
        self.open[path] = replace(self.open[path], problem=problem)
        return self.open[path]

    def _settle(self, change: Change, failures: Failures, saved: dict[str, Value], by: str) -> Change:
        problem = next((failures[want.key] for want in change.undoing if want.key in failures), "")
        if change.path in self.open and (problem or self.open[change.path].deltas == change.deltas):
            return self._note_problem(change.path, problem or "it still differs")
        self._news.add(change.path)
        # The content that was saved, not that which was last seen, is what the record shows.
        file = change.file
        deltas = tuple(d._replace(after=saved.get(d.key, d.after)) if d is file else d for d in change.deltas)
        reverted = self.settle_as_reverted(replace(change, deltas=deltas), by)
        # A folder is back, and the files in it that were not held now have rows of their own.
        return replace(reverted, problem=problem) if change.unheld else reverted

    def settle_as_reverted(self, change: Change, by: str) -> Change:
        outcome = Outcome.REMOVED if change.kind == "added" and change.file else Outcome.RESTORED
        self.settled[change.path] = replace(change, outcome=outcome, problem="", decided_by=by)
        return self.settled[change.path]

    def revert_hunk(self, drawn: Change, hunk: Sequence[Span], action: Action, by: str) -> None:
        self.refresh()
        change = self.open.get(drawn.path)
        store = self.snapshotter.store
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
        """Allow this path as it is now, or say that its loss was meant. A further write to it is judged anew."""
        change = self.open[path]
        self._waived[path] = (list(change.deltas), by)
        self._git.allow(change)
        self._set(path, change)

    def allow(self, path: str) -> None:
        """From now on this path may be written, unless it is forbidden."""
        self.boundary = self.scope.boundary = replace(self.boundary, accepted=(*self.boundary.accepted, path))
        self._update({path}, False, thorough=False)

    def adopt(self, paths: list[str], by: str) -> None:
        """Move the baseline of these paths to what is there now."""
        changes = [self.open[path] for path in paths]
        if self._typed:
            self._typed.forget(paths)
            self._judge_again(paths)
        steps = {}
        for change in (self.open[path] for path in paths if path in self.open):
            steps["" if change.path == "." else change.path] = [self._holder.held(delta) for delta in change.deltas]
        self.snapshotter.store.sync()
        self.move_baselines(steps)
        for change in changes:
            self._git.allow(change)
            # One that is as the snapshot has it again, as when a swap file has come and gone, needs no row.
            if self._adopted.get("" if change.path == "." else change.path):
                self.settled[change.path] = replace(change, outcome=Outcome.MINE, lost=False, decided_by=by)
            else:
                self.settled.pop(change.path, None)

    def move_baselines(self, steps: dict[str, list[Delta]]) -> None:
        """Move the baseline of each path by these steps, whose content is held. The rest of its change stays open."""
        by_path: dict[str, list[Delta]] = defaultdict(list)
        for path, deltas in steps.items():
            for delta in deltas:
                if delta.kind is not Kind.FILE or not self.scope.in_data(path):
                    by_path[path].append(delta)
                elif self.scope.in_data(delta.path):
                    by_path[delta.path].append(delta)
        for path, deltas in by_path.items():
            self._adopted[path] = compose([*self._adopted.get(path, []), *deltas])
        self._update({path for path in by_path if path not in self.snapshot.home}, git=True, thorough=False)
        self._judge_again(by_path.keys() & self.snapshot.home.keys())

    def adopt_edit(self, earlier: Change, unedited: bytes, by: str) -> None:
        """Count an edit to a changed file as the operator's, by making it in the baseline too."""
        change = self.open.get(earlier.path)
        store = self.snapshotter.store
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
