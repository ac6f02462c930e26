"""Judging what happened to git's own state, in each repository of one tree."""

import os
from collections.abc import Container, Iterator, Mapping

from sssf.core.guard.change import Change
from sssf.core.guard.scope import Knowledge
from sssf.core.policy.boundary import Rule, Verdict
from sssf.core.tree.entry import Delta, compose
from sssf.core.tree.git import locks, refs
from sssf.core.tree.git.changes import GitChange, GitComparison, Nature
from sssf.core.tree.git.index import Index
from sssf.core.tree.git.state import GitState
from sssf.core.tree.watcher import Watcher

GIT_BREACH = Verdict(Rule.GIT, True, "git's own state")


class GitJudge:
    """`changes` holds the judged changes to git's state, and `staged` the changed index records, both by path.

    `repos` is empty for a throwaway copy, whose git state does not matter.
    """

    def __init__(self, base: Knowledge, repos: Mapping[str, GitState], watcher: Watcher) -> None:
        self._base = base
        self._comparisons = {prefix: GitComparison(base.root, state, watcher) for prefix, state in repos.items()}
        self._commits: dict[tuple[object, object], list[str] | None] = {}
        self.changes: dict[str, Change] = {}
        self.staged: dict[str, Delta] = {}

    def compare(self, thorough: bool, adopted: Mapping[str, list[Delta]], files: Container[str]) -> set[str]:
        """Look again, and return the paths to judge anew. `files` are the changed paths of the tree itself."""
        old_staged = self.staged
        old_changes = self.changes
        self.staged = {}
        self.changes = {}
        found: dict[str, GitChange] = {}
        for comparison in self._comparisons.values():
            changes, staged = comparison.compare(thorough)
            found.update((change.path, change) for change in changes)
            self.staged.update((delta.path, delta) for delta in staged)
        for path in adopted.keys() - found.keys():
            if "/.git/" in f"/{path}" and path not in files:
                found[path] = GitChange(path, (), Nature.ALTERED, "")
        for path, change in found.items():
            deltas = list(change.deltas)
            if path in adopted:
                deltas = compose([*(delta.inverse() for delta in adopted[path]), *deltas])
            if deltas:
                self.changes.update((judged.path, judged) for judged in self._judge(change, deltas))
        in_either = old_staged.keys() | self.staged.keys()
        restaged = {path for path in in_either if old_staged.get(path) != self.staged.get(path)}
        return restaged | old_changes.keys() | self.changes.keys()

    def excuse(self, change: Change) -> Change | None:
        """A judged path of the tree, judged again if it is only a tool setting itself up."""
        return change

    def index_now(self, repo: GitState) -> Index:
        comparison = self._comparisons.get(repo.dirs.prefix)
        return comparison.index if comparison else repo.index

    def needed_for(self, want: Delta) -> list[Delta]:
        """A ref or an index record can only be put back once the objects that it names are."""
        comparison = self._comparisons.get(want.repo.prefix) if want.repo else None
        return [comparison.objects_delta().inverse()] if comparison else []

    def clear_stale_locks(self) -> None:
        """Git that was ended in mid-command leaves locks that would stop the user's next command."""
        for prefix, comparison in self._comparisons.items():
            for lock in comparison.new_locks():
                locks.clear_if_stale(lock, comparison.base.dirs, os.path.join(self._base.root, prefix))

    def _judge(self, found: GitChange, deltas: list[Delta]) -> Iterator[Change]:
        """The change itself, and for new commits, each path in them that the agent may not write."""
        boundary = self._base.boundary
        verdict = GIT_BREACH
        first = deltas[0]
        if found.nature is Nature.NEW:
            verdict = Verdict(Rule.GIT, False, "new, and left alone")
        elif found.nature is Nature.TIP and first.repo:
            paths = self._paths_in(first)
            if paths is None:
                verdict = GIT_BREACH._replace(reason="history was rewritten")
            elif not boundary.may_commit:
                verdict = GIT_BREACH._replace(reason="this agent may not commit")
            else:
                verdict = Verdict(Rule.GIT, False, "may_commit")
                for path in (first.repo.prefix + inner for inner in paths):
                    if (inner := boundary.judge(path, self._base.facts(path))).breach:
                        verdict = GIT_BREACH._replace(reason=f"a commit changes {path}")
                        yield Change(path, (), inner, note="Changed in a commit.")
        place = os.path.join(self._base.root, first.path)
        note = f"{found.note.capitalize()}." if found.note else ""
        yield Change(found.path, tuple(deltas), verdict, place, left_alone=found.nature is Nature.NEW, note=note)

    def _paths_in(self, tip: Delta) -> list[str] | None:
        assert tip.repo
        if (tip.before, tip.after) not in self._commits:
            old = None if tip.before is None else str(tip.before)
            self._commits[tip.before, tip.after] = refs.paths_in_commits(tip.repo, old, str(tip.after))
        return self._commits[tip.before, tip.after]
