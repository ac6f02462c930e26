"""Turning differences into judged changes."""

import os

from sssf.core.guard.change import Change
from sssf.core.guard.git_judge import GIT_BREACH, GitJudge
from sssf.core.guard.lost import is_lost
from sssf.core.guard.scope import Knowledge
from sssf.core.policy.boundary import Facts, Rule, Verdict
from sssf.core.tree.entry import Delta, Entry, Kind, parent
from sssf.core.tree.manifest import Closed, Manifest

_LITTER = (Closed.IGNORED, Closed.NOISE, Closed.WORKTREE)
NOT_HELD = "This ignored folder was removed. What it held is not in the snapshot."


class Judge:
    """`base` knows the phase's snapshot, and `origin` the run's first one, which has the user's own work."""

    def __init__(self, base: Knowledge, origin: Knowledge, git: GitJudge) -> None:
        self._base, self._origin, self._git = base, origin, git
        # Paths and ids that an earlier part of the same run left uncommitted. They are not the user's work.
        self.agent_made: set[tuple[str, str]] = set()

    def path(self, path: str, deltas: list[Delta], live: Manifest, adopted: bool) -> Change | None:
        """None for what is not listed: runtime files, and folders whose files speak for them."""
        before, now = self._base.snapshot.manifest.get(path), live.get(path)
        file = next((delta for delta in deltas if delta.kind is Kind.FILE), None)
        move = next((delta for delta in deltas if delta.kind is Kind.MOVE), None)
        staged = [delta for delta in deltas if delta.kind is Kind.INDEX]
        entries = [entry for entry in (file.old, file.new) if entry] if file else []
        is_folder = bool(entries) and all(entry.is_folder for entry in entries)
        closed = {folder.closed for folder in (before, now) if folder}
        if Closed.GIT in closed and (is_folder or not file):
            return None
        if is_folder and len(entries) == 1 and not any(f and (f.closed or f.is_empty) for f in (before, now)):
            return self.path(path, staged, live, adopted) if staged else None
        facts = self._base.facts(path, is_folder and not staged)
        verdict = self._base.boundary.judge(path, facts._replace(litter=is_folder and not closed.isdisjoint(_LITTER)))
        note = ""
        if move:
            note = f"Moved to {move.after}." if path == move.before else f"Moved here from {move.before}."
            if is_folder and path == move.after:
                verdict = self._moved_folder(path, facts)
        elif is_folder and before and before.closed in (Closed.IGNORED, Closed.WORKTREE) and file:
            note = NOT_HELD if not file.new or (file.old and file.old.oid != file.new.oid) else ""
        if self._base.repo_of(path)[1] == ".git" and not (is_folder and not before):
            verdict = GIT_BREACH
        elif before and not before.closed and now and now.closed is Closed.UNREADABLE:
            verdict = Verdict(Rule.WRITES, True, "the folder cannot be read, so nothing in it can be checked")
        if verdict.rule is Rule.RUNTIME:
            return None
        place = os.path.join(self._base.root, path)
        lost = bool(file and verdict.rule not in (Rule.IGNORED, Rule.GIT) and not move and not facts.ignored)
        lost = lost and file is not None and self._is_lost(file, place, adopted)
        secret = self._base.boundary.is_secret(path, facts)
        left = bool(is_folder and not move and not before and now and now.closed in _LITTER)
        return Change(path or ".", tuple(deltas), verdict, place, secret, lost, left_alone=left, note=note)

    def _moved_folder(self, path: str, facts: Facts) -> Verdict:
        """An ignored folder that rode along inside a renamed one is judged with that one."""
        above = parent(path)
        if facts.ignored and above not in self._base.snapshot.manifest:
            return self._base.boundary.judge(above, self._base.facts(above, True))
        return self._base.boundary.judge(path, facts)

    def _is_lost(self, file: Delta, place: str, adopted: bool) -> bool:
        old, new = file.old, file.new
        if old and new and old.oid == new.oid:
            return False
        work: Entry | None = old if adopted else self._origin.snapshot.manifest.entry(file.path)
        repo, inner = self._origin.repo_of(file.path)
        if (file.path, work.oid) in self.agent_made if work else not repo.committed(inner):
            return False
        return is_lost(repo, self._git.index_now(repo), inner, work, new, place)
