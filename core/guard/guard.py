"""One phase's watch over one tree: it scans, gathers the facts, has them judged and keeps the list of changes.

`reverting` puts changes back, and `rulings` applies a person's other decisions.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from sssf.core.base.giving_way import give_way
from sssf.core.base.model.change import Author, Change
from sssf.core.base.model.entry import Delta, Entry, Kind, compose, is_within_any
from sssf.core.base.policy.boundary import Boundary, Rule
from sssf.core.base.system.open_files import with_companions
from sssf.core.guard.authors.attribution import OpenCall
from sssf.core.guard.authors.authors import Authors
from sssf.core.guard.authors.in_use import may_be_database
from sssf.core.guard.facts import FactFinder
from sssf.core.guard.journal import Journal
from sssf.core.guard.judge import judge
from sssf.core.guard.loss.archives import is_packed
from sssf.core.guard.loss.similarity import what_is_gone
from sssf.core.guard.options import GuardOptions, Mode, Rulings, UsersWork
from sssf.core.guard.scanner import Scanner
from sssf.core.guard.snapshot.holder import Holder
from sssf.core.guard.snapshot.snapshotter import Snapshotter
from sssf.core.store.state.ledger import Ledger
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.restore import Restorer

# A look that may be cut short judges so many paths between asking whether to go on.
_JUDGED_AT_A_TIME = 200


class Guard:
    def __init__(
        self,
        snapshotter: Snapshotter,
        snapshot: Snapshot,
        boundary: Boundary,
        ledger: Ledger | None,
        options: GuardOptions | None = None,
    ) -> None:
        options = options or GuardOptions()
        self.snapshotter = snapshotter
        self.snapshot = snapshot
        self.in_copy = options.mode is Mode.COPY
        self.rulings = options.rulings or Rulings({}, {})
        assumed = Author.AGENT if self.in_copy else Author.UNSURE
        self.authors = Authors(
            snapshotter.root, snapshot, snapshotter.store, options.evidence, assumed, what_is_gone, boundary.fold_case
        )
        self.scanner = Scanner(snapshotter, snapshot, boundary, options.mode, self.rulings.adopted, self.authors)
        self.scope = self.scanner.scope
        self._users_work = options.users_work or UsersWork(snapshot)
        self.finder = FactFinder(self.scanner, options.mode, self._users_work, self.rulings)
        self.holder = Holder(snapshotter, self.scope)
        restorer = Restorer(snapshotter.root, snapshotter.store, snapshot.algorithm)
        self.journal = Journal(restorer, ledger, self.authors.note_ours)
        # By path: what differs now, and what was reverted or called the user's and has not changed since.
        self.open: dict[str, Change] = {}
        self.settled: dict[str, Change] = {}
        # The paths whose entry in either has changed since `take_updated` was last called.
        self.updated: set[str] = set()
        self.second_looks = self.finder.losses.second_looks
        self._unjudged: list[str] = []
        self._must_look_for_writers = False

    @property
    def boundary(self) -> Boundary:
        return self.scope.boundary

    @property
    def changes(self) -> list[Change]:
        rows = filter(None, map(self.row_of, self.settled.keys() | self.open.keys()))
        return sorted(rows, key=lambda change: change.rank)

    def row_of(self, path: str) -> Change | None:
        """A revert stays on the list, though what is left of the change is someone else's."""
        return self.open[path] if self.has_agents_change(path) else self.settled.get(path) or self.open.get(path)

    def has_agents_change(self, path: str) -> bool:
        return path in self.open and self.open[path].author is not Author.OTHER

    @property
    def breaches(self) -> list[Change]:
        return [change for change in self.open.values() if change.is_open_breach]

    @property
    def has_work_left(self) -> bool:
        """Whether an earlier look left git's state, some paths or a write's end to a later one."""
        is_holding = bool(self.finder.held and self.finder.held.has_news)
        return self.scanner.git_is_stale or bool(self._unjudged) or self.authors.is_waiting or is_holding

    @property
    def others_edits(self) -> list[Delta]:
        """How files' baselines have moved from the snapshot: by others' changes, and by what a person has claimed."""
        claimed = (delta for deltas in self.rulings.adopted.values() for delta in deltas)
        heard = (delta for deltas in self.finder.others.values() for delta in deltas)
        return compose(delta for delta in (*claimed, *heard) if delta.kind is Kind.FILE)

    @property
    def moved_work(self) -> dict[str, Entry | None]:
        """The user's only copies that the agent has renamed, by their new paths."""
        differences = self.scanner.differences
        rows = {path for path, change in self.open.items() if change.moved_to or change.is_move}
        others = {delta.path: delta.new for delta in self.others_edits} if rows else {}
        paths = (path for path in (*differences.files, *others) if rows and is_within_any(path, rows))
        versions = (others.get(path) or self._users_work.version_of(path) for path in paths)
        arrived = {differences.new_path_of(version) for version in versions if version and version.has_bytes}
        unchanged = {path: differences.files[path].new for path in arrived if path}
        homes = {path: work for path, work in self._homes().items() if path in differences.files}
        new_homes = {path: work for path, work in homes.items() if not differences.files[path].old}
        return new_homes | dict(self._moved_and_changed(others)) | unchanged

    def _homes(self) -> dict[str, Entry | None]:
        """The files that have the content of others which are still gone."""
        found = self.finder.losses.written.homes.items()
        standing = (homes for source, homes in found if is_within_any(source, self.open))
        return {path: work for homes in standing for path, work in homes.items()}

    def hand_over_copies_outside(self) -> None:
        """From now on they are held like the user's own files, since the originals have gone."""
        if self.finder.held:
            self.finder.held.mirror.hand_over(filter(os.path.isabs, self._homes()))

    def _moved_and_changed(self, others: dict[str, Entry | None]) -> Iterator[tuple[str, Entry | None]]:
        """Where the agent has added lines of its own, only the user's count. Of an archive, the whole does."""
        version_of = self._users_work.version_of
        of_rows = {path: change.moved_to for path, change in self.open.items() if change.moved_to}
        for path, new_path in (self.finder.losses.ignored.new_paths | of_rows).items():
            gone, there = map(self.scanner.differences.files.get, (path, new_path))
            if gone and not gone.is_folder and there and not there.old:
                is_whole = is_packed(path) or is_packed(new_path)
                if version := there.new if is_whole else others.get(path) or version_of(path):
                    yield new_path, version

    def take_updated(self) -> set[str]:
        updated, self.updated = self.updated, set()
        return updated

    def refresh(
        self,
        everywhere: bool | None = None,
        git: bool = True,
        until: Callable[[], bool] | None = None,
        losses_can_wait: bool = False,
    ) -> None:
        """Look again, briefly. With `git` off, a change to git's state waits for a later call.

        Unless `everywhere` says otherwise, only the watcher's hints are followed if they can be relied on.
        Of many paths, those that are not judged by the time `until` holds wait too. If `losses_can_wait`, the marks of
        earlier losses may be out of date until `second_looks.due`, so nothing may be decided by them.
        """
        self.judge_again(self.scanner.follow_hints(everywhere, git), until, losses_can_wait)

    def rescan(self) -> None:
        """The full scan that gives the verdict. It trusts no hint, and postpones nothing."""
        with self.scope.full_scan():
            self.judge_again(self.scanner.scan_from_snapshot())

    def judge_again(
        self, paths: set[str], until: Callable[[], bool] | None = None, losses_can_wait: bool = False
    ) -> None:
        """Judge these paths, and the others whose verdict may depend on them."""
        paths = paths.union(self._unjudged, self.scanner.take_news_of_authors())
        if self.finder.held:
            paths |= self.finder.held.take_news()
        paths |= {part for path in paths for part in with_companions(path) if part in self.open}
        if may_have_changed := bool(paths) or not losses_can_wait:
            self.second_looks.note_news(self.open.values(), self.scope.is_full_scan)
        paths |= self.finder.losses.begin_look(may_have_changed)
        self._unjudged = list(paths | self.second_looks.take(losses_can_wait))
        while self._unjudged:
            self._judge(self._unjudged[-_JUDGED_AT_A_TIME:])
            del self._unjudged[-_JUDGED_AT_A_TIME:]
            if self._unjudged and until and until():
                return
        in_use = self.finder.in_use
        if (self._must_look_for_writers or in_use.is_unsure) and (self.scope.is_full_scan or in_use.is_rested):
            self.look_for_writers()

    def look_for_writers(self) -> None:
        """Find out which changed files a process outside the run has open for writing."""
        rewritten = (path for path, delta in self.scanner.differences.files.items() if may_be_database(delta))
        self._judge(self.finder.in_use.look(self.snapshotter.live, rewritten) & self.open.keys())
        self._must_look_for_writers = False

    def _judge(self, paths: Iterable[str]) -> None:
        for path in paths:
            give_way()
            listed_as = path or "."
            earlier = self.open.get(listed_as)
            facts = self.finder.facts_of("" if listed_as == "." else path, earlier)
            change = judge(facts, self.boundary.loss_is_breach) if facts else None
            if not change:
                if self.open.pop(listed_as, None):
                    self.updated.add(listed_as)
                continue
            self.open[listed_as] = change
            if not earlier or not change.looks_like(earlier):
                self.updated.add(listed_as)
            if change.file and change.file.new and not change.open_in and not self.in_copy:
                self._must_look_for_writers |= change.verdict.breach or change.lost or self.scope.is_full_scan

    def attribute_to(self, calls: Sequence[OpenCall] | str) -> None:
        """Name the tool calls that are running. A plain label is one shell, or if it is empty, none."""
        attribution = self.finder.attribution
        if isinstance(calls, str):
            calls = [OpenCall(calls)] if calls else []
        if evidence := self.authors.evidence:
            for call in calls:
                evidence.note_command(call.label)
        if attribution.calls and self.snapshotter.watcher.is_exact:
            self.refresh(git=False, losses_can_wait=True)
        for path, labels in attribution.announce(calls).items():
            if path in self.open and self.open[path].author is not Author.OTHER:
                self.open[path] = replace(self.open[path], calls=labels)
                self.updated.add(path)

    @property
    def differences(self) -> list[Delta]:
        """How the tree differs from the snapshot, whoever made it so.

        Our own files are left out, and so are new build output and what belongs to another process or another worktree.
        """
        return [delta for delta in self.scanner.differences.files.values() if self._belongs_in_checkpoints(delta)]

    def _belongs_in_checkpoints(self, delta: Delta) -> bool:
        path = delta.path
        if delta.before is None and self.scope.in_output_folder(path):
            return False
        if change := self.open.get(self.scanner.differences.listed_under(path)):
            return change.verdict.rule is not Rule.IN_USE
        if path in self.rulings.adopted or path in self.finder.others:
            return True
        return delta.is_folder and not self.boundary.is_runtime(path) and not self.scope.is_in_another_checkout(path)

    def hold_open(self, leaving: Collection[str] = ()) -> list[Delta]:
        """Keep what is in each file that differs from the snapshot, and return those differences.

        Only what is new since the last call is copied. Content that is too large to hold has no id.
        """
        deltas = [self.holder.held(delta) for delta in self.differences if delta.path not in leaving]
        self.snapshotter.store.sync()
        self.finder.typed_work.note_held(deltas, self.open)
        return deltas
