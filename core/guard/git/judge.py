"""Judging what happened to git's own state, in each repository of one tree."""

import os
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from sssf.core.base.model.change import Author, Change
from sssf.core.base.model.entry import Delta, Kind, compose
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.core.guard.authors.authors import Authors, Shares
from sssf.core.guard.git import baseline as git_baseline
from sssf.core.guard.git.merges import concludes
from sssf.core.guard.git.new_history import NewHistory
from sssf.core.guard.git.rules import MAY_COMMIT, GitRules
from sssf.core.guard.git.setup import ToolSetup
from sssf.core.guard.judge import NOT_THE_AGENTS
from sssf.core.guard.snapshot.scope import SnapshotFacts
from sssf.core.store.tree.git import locks, refs
from sssf.core.store.tree.git.changes import GitChange, GitComparison, Nature
from sssf.core.store.tree.git.index import Index
from sssf.core.store.tree.git.state import GitState
from sssf.core.store.tree.watcher import Watcher


class GitJudge:
    """`changes` holds the judged changes to git's state, and `staged` the changed index records, both by path.

    `repos` is empty for a throwaway copy, whose git state does not matter.
    """

    def __init__(self, base: SnapshotFacts, repos: Mapping[str, GitState], watcher: Watcher, authors: Authors) -> None:
        self._authors = authors
        self._base = base
        self._tools = ToolSetup(base)
        self._comparisons = {prefix: GitComparison(base.root, state, watcher) for prefix, state in repos.items()}
        self._rules = {prefix: GitRules(base, each, self._tools) for prefix, each in self._comparisons.items()}
        self._moved: dict[str, GitState] = {}
        self._breached: set[str] = set()
        self._asked_about: set[str] = set()
        self._new_history = lru_cache(maxsize=8)(NewHistory)
        self.changes: dict[str, Change] = {}
        self.staged: dict[str, Delta] = {}
        self._tips = self._lasting_tips()

    def compare(self, is_full_scan: bool, adopted: Mapping[str, list[Delta]], files: Container[str]) -> set[str]:
        """Look again, and return the paths to judge anew. `files` are the changed paths of the tree itself."""
        old_staged = self.staged
        old_changes = self.changes
        old_tips = self._tips
        self.staged = {}
        self.changes = {}
        found: dict[str, tuple[GitChange, GitRules]] = {}
        shares: dict[str, Shares] = {}

        def baseline_of(way: Delta) -> str | None:
            if way.path in adopted:
                way = way._replace(before=adopted[way.path][-1].after if adopted[way.path] else way.before)
            shares[way.path] = of_ref = self._authors.shares([way])
            baseline = of_ref.others[0].after if of_ref.others else way.before
            return baseline if isinstance(baseline, str) else None

        for prefix, comparison in self._comparisons.items():
            changes, staged = comparison.compare(is_full_scan, baseline_of)
            found.update((change.path, (change, self._rules[prefix])) for change in changes)
            self.staged.update((delta.path, delta) for delta in staged)
        for path in adopted.keys() - found.keys() - shares.keys():
            if "/.git/" in f"/{path}" and path not in files and self._rules:
                found[path] = (GitChange(path, (), Nature.ALTERED), self._rules[""])
        for path, (change, rules) in found.items():
            if path not in shares:
                deltas = compose([*(delta.inverse() for delta in adopted.get(path, ())), *change.deltas])
                shares[path] = self._shares_of(deltas)
                change = change._replace(deltas=tuple(shares[path].agents))
            if change.deltas:
                self._add(_made_by(shares[path], row) for row in rules.judge(change))
        for path, each in shares.items():
            self._add_others(path, each)
        self._allow_what_commits_conclude()
        in_either = old_staged.keys() | self.staged.keys()
        restaged = {path for path in in_either if old_staged.get(path) != self.staged.get(path)}
        self._tips = self._lasting_tips()
        # What `has_kept` said of these paths may no longer hold once a ref has moved.
        outdated = self._asked_about if self._tips != old_tips else set()
        return restaged | outdated | old_changes.keys() | self.changes.keys()

    def holds(self, path: str) -> bool:
        """Whether this path lies in the folder of one of these repositories."""
        place = os.path.join(self._base.root, path, "")
        folders = (
            folder
            for each in self._comparisons.values()
            for folder in (each.base.dirs.git_dir, each.base.dirs.common_dir)
        )
        return any(place.startswith(f"{folder}/") for folder in folders)

    def _shares_of(self, deltas: list[Delta]) -> Shares:
        """The objects go with whatever else is in their row."""
        own = [delta for delta in deltas if delta.kind is not Kind.OBJECTS]
        shares = self._authors.shares(own or deltas)
        if own and shares.agents:
            shares.agents += (delta for delta in deltas if delta.kind is Kind.OBJECTS)
        return shares

    def _add_others(self, path: str, shares: Shares) -> None:
        """Also a commit of the agent's that is a breach, and that someone else has since built on."""
        if shares.others and path not in self.changes:
            place = os.path.join(self._base.root, shares.others[0].path)
            self.changes[path] = Change(path, tuple(shares.others), NOT_THE_AGENTS, place, author=Author.OTHER)
        for delta in shares.covered:
            if not (delta.kind is Kind.REF and delta.repo and delta.before and delta.after and "/heads/" in path):
                continue
            name = path.removeprefix(f"{delta.repo.prefix}.git/")
            tip = self._comparisons[delta.repo.prefix].now.refs.get(name)
            if tip and refs.is_ancestor(delta.repo, str(delta.after), tip):
                found = GitChange(f"{path} (an earlier commit)", (delta,), Nature.TIP, name=name)
                rows = self._rules[delta.repo.prefix].judge(found)
                self._add(replace(row, is_tangled=True) for row in rows if row.verdict.breach)

    def _lasting_tips(self) -> dict[str, frozenset[str]]:
        """Each repository's commits and stashes that will stay. A rollback leaves only new refs and new stashes."""
        is_breached = any(change.verdict.breach for change in self.changes.values())
        tips = {}
        for prefix, each in self._comparisons.items():
            lasting = each.now.refs
            if is_breached:
                lasting = lasting | each.baseline_refs | {refs.STASH: lasting.get(refs.STASH, "")}
            tips[prefix] = frozenset(refs.tips(lasting))
        return tips

    def _kept_since(self, path: str, since: GitState) -> NewHistory:
        self._asked_about.add(path)
        tips = self._tips.get(since.dirs.prefix, frozenset()).difference(refs.tips(since.refs))
        return self._new_history(since.dirs, refs.head_commit(since.refs), tips)

    def has_kept(self, path: str, oid: str, since: GitState) -> bool:
        """Whether a commit or a stash that was made since then, and will stay, has this content."""
        return oid in self._kept_since(path, since).ids

    def kept_versions(self, path: str, since: GitState) -> list[bytes]:
        """The latest few versions of this file in those commits and stashes."""
        return self._kept_since(path, since).versions_of(path.removeprefix(since.dirs.prefix))

    def has_kept_removal(self, path: str, since: GitState) -> bool:
        return self._kept_since(path, since).has_removed(path.removeprefix(since.dirs.prefix))

    def _allow_what_commits_conclude(self) -> None:
        """Putting MERGE_HEAD back under a commit that stays would leave the user in a merge that is over."""
        for commit in [change for change in self.changes.values() if change.verdict == MAY_COMMIT]:
            for path, change in self.changes.items():
                if concludes(commit, change, self._comparisons[""].base.store):
                    self.changes[path] = replace(change, verdict=MAY_COMMIT, note="Concluded by the commit.")

    def _add(self, changes: Iterable[Change]) -> None:
        for change in changes:
            if change.verdict.breach:
                self._breached.add(change.path)
            elif change.left_alone and change.path in self._breached and not change.lost:
                # What a rollback leaves of a file must not take the row of the breach.
                change = replace(change, path=f"{change.path} (the rest)")
            self.changes[change.path] = change

    def tool_that_made(self, deltas: Sequence[Delta], verdict: Verdict) -> str:
        """The name of the tool that makes this change to the tree when it sets itself up, if any."""
        tool = self._tools.of_path(deltas, verdict)
        return tool.name if tool else ""

    def allow(self, change: Change) -> None:
        """A hook or a setting that a person lets stand is no breach in the other work trees either."""
        if change.verdict.rule is Rule.GIT and self._comparisons:
            git_baseline.agree(self._base.root, self._comparisons[""].base.store, change.deltas)

    def with_baseline_refs(self, repo: GitState) -> GitState:
        """The repository as it was at the snapshot, but with HEAD where others have moved it since."""
        comparison = self._comparisons.get(repo.dirs.prefix)
        if not comparison or refs.head_commit(comparison.baseline_refs) == refs.head_commit(comparison.base.refs):
            return repo
        known = self._moved.get(repo.dirs.prefix)
        if not known or known.refs != comparison.baseline_refs:
            known = self._moved[repo.dirs.prefix] = replace(comparison.base, refs=comparison.baseline_refs)
        return known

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


def _made_by(shares: Shares, row: Change) -> Change:
    author = Author.UNSURE if shares.author is Author.OTHER else shares.author
    return replace(row, author=author, command=shares.command, is_tangled=shares.is_tangled)
