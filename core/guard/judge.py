"""Turning differences into judged changes."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace

from sssf.core.base.model.change import Change
from sssf.core.base.model.entry import Delta, Entry, Kind, parent
from sssf.core.base.policy.boundary import GIT_IGNORED, NOISY, Facts, Rule, Verdict
from sssf.core.base.system.open_files import database_of
from sssf.core.base.text import count, size
from sssf.core.guard.git.judge import GIT_BREACH, GitJudge
from sssf.core.guard.loss.lost import Fate, Losses
from sssf.core.guard.snapshot.checkouts import Checkouts
from sssf.core.guard.snapshot.differences import Differences
from sssf.core.guard.snapshot.scope import Knowledge
from sssf.core.store.tree.manifest import Closed
from sssf.core.store.tree.store import Store

_LITTER = (Closed.IGNORED, Closed.NOISE, Closed.WORKTREE)
_NOT_HELD = "This ignored folder was removed. What it held is not in the snapshot."
_REDIRECTS = Verdict(Rule.PROTECTED, True, "a link that would redirect sssf's own writes")
_UNREADABLE = Verdict(Rule.WRITES, True, "the folder cannot be read, so nothing in it can be checked")


class Judge:
    """`base` knows the phase's snapshot, and `origin` the run's first one, which has the user's own work.

    In a throwaway copy, where nothing is anybody's only version, `origin` is None.
    """

    def __init__(
        self,
        base: Knowledge,
        origin: Knowledge | None,
        differences: Differences,
        git: GitJudge,
        store: Store,
        agent_made: Collection[tuple[str, str]],
        users_versions: Mapping[str, Entry | None],
    ) -> None:
        self._base = base
        self._differences = differences
        self.checkouts = Checkouts(base, differences, store)
        self.losses = None
        if origin:
            self.losses = Losses(origin, differences, self.checkouts, git, store, agent_made, users_versions)

    def path(self, path: str, deltas: list[Delta], adopted: bool, thorough: bool) -> Change | None:
        """None for what is not listed: runtime files, other people's work, and folders whose files speak for them."""
        change = self._by_the_rules(path, deltas)
        if not change or not change.file or not self.losses:
            return change
        if self.checkouts.is_bookkeeping(path):
            return None
        if not change.is_move:
            change = self._with_fate(change, self.losses, adopted, thorough)
        if self.checkouts.is_in_use_elsewhere(path):
            return replace(change, left_alone=True) if change.lost else None
        return change

    def start_up_file(self, file: Delta) -> Change:
        fate = self.losses.of_start_up_file(file) if self.losses else Fate()
        verdict = Verdict(Rule.HOME, False, "outside the work tree")
        lost = bool(fate.loss)
        return Change(file.path, (file,), verdict, file.path, True, lost, left_alone=not lost, note=fate.loss)

    def written_folder(self, path: str, example: str) -> Change:
        """A folder that is not entered, in which something was written."""
        note = f"Written to, for example at {example}. What is in this folder is not held."
        return Change(path, (), GIT_IGNORED, left_alone=True, note=note, unheld=(path,))

    def in_use(self, change: Change, process: str) -> Change:
        """The same change, now that a process outside the run is known to write the file."""
        file = change.file
        if not file or file.is_folder:
            return change
        staged = tuple(delta for delta in change.deltas if delta.kind is Kind.INDEX)
        lost = change.lost and self.losses is not None and self.losses.is_wiped(file)
        note = f"In use by {process}, which is not part of this run."
        noted = replace(
            change, open_in=process, lost=lost, left_alone=True, note=f"{change.note} {note}" if lost else note
        )
        if change.verdict.rule in (Rule.PROTECTED, Rule.FORBIDDEN):
            return noted
        if change.verdict.breach and staged:
            return replace(change, deltas=staged, lost=False, note=note)
        if change.stands and not change.verdict.breach and self._base.facts(file.path).tracked:
            return noted
        return replace(noted, verdict=Verdict(Rule.IN_USE, False, f"in use by {process}"))

    def under_on_loss(self, change: Change) -> Change:
        if not self._base.boundary.loss_is_breach or not change.lost or change.verdict.breach or change.left_alone:
            return change
        return replace(change, verdict=Verdict(change.verdict.rule, True, "lost, and on_loss is breach"))

    def _by_the_rules(self, path: str, deltas: list[Delta]) -> Change | None:
        before = self._base.snapshot.manifest.get(path)
        now = self._differences.live.get(path)
        folders = [folder for folder in (before, now) if folder]
        closed = {folder.closed for folder in folders}
        file = next((delta for delta in deltas if delta.kind is Kind.FILE), None)
        move = next((delta for delta in deltas if delta.kind is Kind.MOVE), None)
        staged = [delta for delta in deltas if delta.kind is Kind.INDEX]
        is_folder = file.is_folder if file else bool(move and folders)
        if Closed.GIT in closed and (is_folder or not file):
            return None
        is_data = is_folder and self._base.in_data(path)
        came_or_went = is_folder and len(folders) == 1
        if came_or_went and not is_data and not folders[0].closed and not folders[0].is_empty:
            return self._by_the_rules(path, staged) if staged else None
        facts = self._base.facts(path, is_folder and not staged)
        verdict = self._base.boundary.judge(path, facts._replace(litter=is_folder and not closed.isdisjoint(_LITTER)))
        note = ""
        if move:
            note = f"Moved to {move.after}." if path == move.before else f"Moved here from {move.before}."
        if is_folder and (path in self._base.renamed or (move and path == move.after)):
            verdict = self._moved_folder(path, facts)
        if self._base.repo_of(path)[1] == ".git" and not (is_folder and not before):
            verdict = GIT_BREACH
        elif before and not before.closed and now and now.closed is Closed.UNREADABLE and not is_data:
            verdict = _UNREADABLE
        elif file and file.new and file.new.is_link and self._base.boundary.leads_to_runtime(path):
            verdict = _REDIRECTS
        if verdict.rule is Rule.RUNTIME:
            return None
        is_ignored = facts.is_data or not closed.isdisjoint(_LITTER)
        is_new_and_ignored = is_folder and is_ignored and not move and not before
        inside = [] if move or not file else self._differences.inside(path)
        return Change(
            path or ".",
            (*deltas, *filter(self._can_be_put_back, inside)),
            verdict,
            os.path.join(self._base.root, path),
            secret=self._base.boundary.is_secret(path, facts),
            left_alone=is_new_and_ignored,
            note=note,
        )

    def _can_be_put_back(self, delta: Delta) -> bool:
        """Restoring a folder of data does not fail for want of a cache or a socket in it."""
        if delta.new and delta.new.is_folder and delta.new.oid:
            return False
        return not delta.old or delta.old.has_bytes or (delta.old.is_folder and not delta.old.oid)

    def _moved_folder(self, path: str, facts: Facts) -> Verdict:
        """An ignored folder that rode along inside a renamed one is judged with that one."""
        above = parent(path)
        if facts.ignored and above not in self._base.snapshot.manifest:
            return self._base.boundary.judge(above, self._base.facts(above, True))
        return self._base.boundary.judge(path, facts)

    def _with_fate(self, change: Change, losses: Losses, adopted: bool, thorough: bool) -> Change:
        file = change.file
        assert file
        if file.old and file.old.is_folder and file.old.oid and change.verdict.rule is not Rule.GIT:
            return self._closed_folder(change, file)
        if file.old and file.old.is_folder and self._base.in_data(file.path):
            return self._data_folder(change, losses, thorough)
        if file.is_folder or change.verdict.rule is Rule.GIT or losses.had_nothing_at(file):
            return change
        fate = self._fate_of(file, change.verdict, losses, adopted, thorough)
        if not fate.loss and database_of(file.path) != file.path:
            fate = self._fate_of_database(file.path, change.verdict, losses, thorough)
        if fate.moved_to:
            return replace(change, moved_to=fate.moved_to, note=f"Moved to {fate.moved_to}.")
        if file.old and file.old.has_bytes and not self._differences.is_held(file.old) and not change.is_dim:
            change = replace(change, unheld=(file.path,))
        if not fate.loss:
            return change
        if file.old and not self._differences.is_held(file.old):
            return replace(change, lost=True, unheld=(file.path,), note=fate.loss)
        return replace(change, lost=True, note=fate.loss)

    def _fate_of(self, file: Delta, verdict: Verdict, losses: Losses, adopted: bool, thorough: bool) -> Fate:
        if self._base.facts(file.path).ignored:
            # One that a rule guards is a breach already, and is rolled back as such.
            return Fate() if verdict == NOISY or verdict.breach else losses.of_ignored(file, adopted, thorough)
        return Fate() if verdict.rule is Rule.IGNORED else losses.of_work(file, adopted)

    def _fate_of_database(self, path: str, verdict: Verdict, losses: Losses, thorough: bool) -> Fate:
        """A database that comes back must not meet a write-ahead log from another time."""
        database = self._differences.files.get(database_of(path))
        if database and self._fate_of(database, verdict, losses, False, thorough).loss:
            return Fate(f"It belongs with {database.path}, which was lost.")
        return Fate()

    def _closed_folder(self, change: Change, file: Delta) -> Change:
        snapshot = self._base.snapshot
        folder = snapshot.manifest[file.path]
        is_replaced = not file.new or not file.new.is_folder or file.new.oid not in ("", folder.entry.oid)
        if not is_replaced or self._base.boundary.is_noise(file.path):
            return change
        # A snapshot with no time is from before ignored data was held.
        is_data = file.path in snapshot.crowded or (not snapshot.taken and folder.closed is not Closed.NOISE)
        if not is_data:
            note = "Removed or made afresh. It is not held, since a tool can rebuild it."
            return replace(change, note=note, unheld=(file.path,), left_alone=file.is_folder)
        return replace(change, lost=True, note=_NOT_HELD, unheld=(file.path,))

    def _data_folder(self, change: Change, losses: Losses, thorough: bool) -> Change:
        files = [delta for delta in change.deltas if delta.old and delta.old.has_bytes]
        moved_to = ""
        is_lost = False
        for delta in files:
            fate = losses.of_ignored(delta, False, thorough)
            moved_to = moved_to or fate.moved_to
            is_lost = is_lost or bool(fate.loss)
            if is_lost and (moved_to or not thorough):
                break
        if not is_lost:
            return replace(change, moved_to=moved_to)
        olds = {delta.path: delta.old for delta in files if delta.old}
        unheld = tuple(
            path
            for path, old in olds.items()
            if not self._differences.is_held(old) and not self._base.is_disposable(path)
        )
        wanted = (
            d
            for d in change.deltas
            if d.path not in olds or d.path in unheld or self._differences.is_held(olds[d.path])
        )
        total = size(sum(old.size for old in olds.values()))
        note = f"This ignored folder was removed, with {count(len(olds), 'file')} ({total})."
        deltas = (*wanted, *self.checkouts.registrations(files))
        return replace(change, deltas=deltas, lost=True, note=note, unheld=unheld, moved_to=moved_to)
