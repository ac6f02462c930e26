"""Judging what happened to git's own state, in each repository of one tree."""

import os
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from sssf.core.base.errors import EXPECTED, GitError
from sssf.core.base.model.change import Author, Change
from sssf.core.base.model.entry import Delta, Kind, compose
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.core.guard.authors.authors import Authors, Shares
from sssf.core.guard.git import baseline as git_baseline
from sssf.core.guard.git.look import Look
from sssf.core.guard.git.moves import Moves
from sssf.core.guard.git.new_history import NewHistory
from sssf.core.guard.git.rules import GitRules, is_agents_pop, set_up_by
from sssf.core.guard.git.setup import ToolSetup
from sssf.core.guard.git.work_tree import WorkTreeVersions, blobs_in
from sssf.core.guard.judge import NOT_THE_AGENTS
from sssf.core.guard.snapshot.scope import SnapshotFacts
from sssf.core.store.tree.git import locks, losses, refs, remotes
from sssf.core.store.tree.git.changes import (
    IN_PROGRESS,
    GitChange,
    GitComparison,
    Nature,
    belongs_to_operation,
    operation_of,
)
from sssf.core.store.tree.git.commits import Commits, Edit
from sssf.core.store.tree.git.index import Index
from sssf.core.store.tree.git.state import GitState
from sssf.core.store.tree.hashing import SMALL, hash_path
from sssf.core.store.tree.watcher import Watcher

_RESTAGED = Verdict(Rule.GIT, False, "staged or unstaged, and not written")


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
        self._commits = {prefix: Commits(state.dirs, state.store) for prefix, state in repos.items()}
        self._edits_by_commit: dict[str, list[Edit]] = {}
        self._looks: dict[str, Look] = {}
        self._moved: dict[str, GitState] = {}
        self._rewound: dict[str, bool] = {}
        self._breached: set[str] = set()
        self._seen_staged: dict[str, set[str]] = {prefix: set() for prefix in repos}
        self._asked_about: set[str] = set()
        self._new_history = lru_cache(maxsize=8)(NewHistory)
        self.changes: dict[str, Change] = {}
        self.staged: dict[str, Delta] = {}
        self._tips = self._lasting_tips()

    def compare(self, is_full_scan: bool, adopted: Mapping[str, list[Delta]], files: Mapping[str, Delta]) -> set[str]:
        """Look again, and return the paths to judge anew. `files` are the changed paths of the tree itself."""
        self._authors.before_reading_git()
        old_staged = self.staged
        old_changes = self.changes
        old_tips = self._tips
        old_looks = self._looks
        self._rewound = {}
        self.staged = {}
        self.changes = {}
        self._looks = {}
        claimed = _by_subject(adopted, files)
        for prefix in self._comparisons:
            own = {path: deltas for path, deltas in claimed.items() if self._prefix_of(path) == prefix}
            self._compare(prefix, is_full_scan, own, files)
        in_either = old_staged.keys() | self.staged.keys()
        paths = {path for path in in_either if old_staged.get(path) != self.staged.get(path)}
        for prefix in old_looks.keys() | self._looks.keys():
            looks = [each[prefix] for each in (old_looks, self._looks) if prefix in each]
            if len(looks) < 2 or looks[0].fingerprint != looks[1].fingerprint:
                paths.update(self.staged, *(look.followed | look.folders for look in looks))
        self._tips = self._lasting_tips()
        # What `has_kept` said of these paths may no longer hold once a ref has moved.
        outdated = self._asked_about if self._tips != old_tips else set()
        return paths | outdated | old_changes.keys() | self.changes.keys()

    def _prefix_of(self, path: str) -> str:
        return max(filter(path.startswith, self._comparisons), key=len, default="")

    def _compare(
        self, prefix: str, is_full_scan: bool, claimed: dict[str, list[Delta]], files: Mapping[str, Delta]
    ) -> None:
        comparison = self._comparisons[prefix]
        folder = f"{prefix}.git/"
        shares: dict[str, Shares] = {}

        def baseline_of(way: Delta) -> str | None:
            if claimed.get(way.path):
                way = way._replace(before=claimed[way.path][-1].after)
            shares[way.path] = of_ref = self._authors.shares([way])
            baseline = of_ref.others[0].after if of_ref.others else way.before
            return baseline if isinstance(baseline, str) else None

        # A recovery learns from the notes which objects the run had held.
        evidence = self._authors.evidence
        held = comparison.objects = (evidence and evidence.objects.get(prefix)) or comparison.objects
        comparison.note_written(written_by_both := self._authors.written_by_both(prefix))
        comparison.with_later_worktrees = comparison.base.with_files(self._authors.removed_worktree_records(prefix))
        changes, staged = comparison.compare(is_full_scan, baseline_of)
        staged = [*staged, *self._staging_undone(prefix, {delta.path for delta in staged}, is_full_scan)]
        if evidence and comparison.objects != held:
            evidence.note_objects(prefix, comparison.objects)
            self._authors.listen()
        self.staged.update((delta.path, delta) for delta in staged)
        of_refs = {path.removeprefix(folder): each for path, each in shares.items()}
        names = {path.removeprefix(folder) for path in claimed}
        moves = Moves(comparison, self._commits[prefix], of_refs, names, self._authors)
        if of_refs:
            changes += comparison.forced_pushes(moves.every_push)
        found = {change.path: change for change in changes}
        found |= {path: GitChange(path, (), Nature.ALTERED) for path in claimed.keys() - found.keys() - shares.keys()}
        for path, change in found.items():
            if change.nature in (Nature.FORCED_PUSH, Nature.PUSHED_OVER_WORK):
                # After a fetch, the ref may end where it began. Whoever pushed has added to its log.
                shares[path] = self._authors.shares([comparison.log_of(change.name)])
                shares[path].others = []
            elif path not in shares:
                deltas = compose([*(delta.inverse() for delta in claimed.get(path, ())), *change.deltas])
                shares[path] = self._shares_of(prefix, change.name, deltas)
                found[path] = change._replace(deltas=tuple(shares[path].agents))
        for change in comparison.unchanged_settings(written_by_both):
            if change.path not in found and (undone := self._authors.shares(change.deltas)).agents:
                shares[change.path] = undone
                found[change.path] = change._replace(deltas=tuple(undone.agents))
        in_progress = shares.pop(folder + IN_PROGRESS, Shares())
        found.pop(folder + IN_PROGRESS, None)
        if not any(operation_of(delta.path) for delta in in_progress.agents):
            # Many commands write a note such as ORIG_HEAD, which does not make someone else's merge theirs.
            in_progress = Shares()
        if of_refs:
            for name in self._judge_history(moves, staged, in_progress, files):
                found.pop(folder + name, None)
        for path, change in found.items():
            if change.deltas:
                was_heard = shares[path].author is Author.AGENT and bool(shares[path].command)
                self._add(_made_by(shares[path], row) for row in self._rules[prefix].judge(change, was_heard))
        for path, each in shares.items():
            if each.others and path not in self.changes:
                place = os.path.join(self._base.root, each.others[0].path)
                self.changes[path] = Change(path, tuple(each.others), NOT_THE_AGENTS, place, author=Author.OTHER)

    def _staging_undone(self, prefix: str, staged: set[str], is_full_scan: bool) -> list[Delta]:
        """The index records that are as at the baseline because the agent took back what someone else had staged."""
        seen = self._seen_staged[prefix]
        seen |= staged | (self._authors.staged_by_both(prefix) if is_full_scan else set())
        base = self._comparisons[prefix].base
        records = {path: base.staged.get(path.removeprefix(prefix)) for path in seen - staged}
        ways = (Delta(Kind.INDEX, path, record, record, base.dirs) for path, record in records.items())
        undone = {
            way: shares.agents[0] for way in ways if (shares := self._authors.shares([way])).author is Author.AGENT
        }
        blobs = {way: {blob.oid for blob in blobs_in(delta.before) if blob.has_bytes} for way, delta in undone.items()}
        # A record of content that is held nowhere would damage the index.
        if gone := base.store.missing(set().union(*blobs.values()), base.dirs.algorithm):
            # No look may have come between the staging and its undoing.
            self._comparisons[prefix].hold_new_objects()
            for way in undone:
                if not gone.isdisjoint(blobs[way]):
                    self._hold_if_among(way.path, gone, base)
            gone = base.store.missing(gone, base.dirs.algorithm)
        return [way for way in undone if gone.isdisjoint(blobs[way])]

    def _hold_if_among(self, path: str, oids: set[str], base: GitState) -> None:
        """What git has pruned may still be in the file that it was staged from."""
        place = os.path.join(self._base.root, path)
        with suppress(*EXPECTED):
            if (size := os.lstat(place).st_size) <= SMALL and hash_path(place, size, base.dirs.algorithm) in oids:
                base.store.hold(place, base.dirs.algorithm)

    def _judge_history(
        self, moves: Moves, staged: list[Delta], in_progress: Shares, files: Mapping[str, Delta]
    ) -> set[str]:
        """Add the rows of the agent's operations, and return the refs that need no other row."""
        prefix = moves.comparison.base.dirs.prefix
        tree = WorkTreeVersions(self._base, moves, files)
        by_path = {delta.path: delta for delta in staged}
        try:
            look = Look(self._base, moves, tree, by_path, in_progress, self._edits_by_commit)
        except GitError:
            # History that git cannot read clears nobody: each ref that moved is then a breach by itself.
            return set()
        self._looks[prefix] = look
        driver = self._tools.driver(prefix)
        for operation in look.operations:
            row = operation.row
            if driver and operation.names == ["HEAD"] and moves.head == moves.old_head:
                row = replace(row, verdict=set_up_by(driver), left_alone=True)
            self._add([row, *operation.breaches])
        self._add(look.losses)
        changed = (name for name in moves.shares if moves.before.get(name) != moves.now.get(name))
        return look.names.union(filter(moves.is_a_record, changed))

    def take_followed(self, path: str, shares: Shares) -> list[Delta]:
        """Move out of the agent's share of a path what only followed HEAD to others' commits, and return that."""
        look = self._looks.get(self._prefix_of(path))
        return look.take_followed(path, shares) if look else []

    def has_followed(self, path: str) -> bool:
        """Whether the agent's moves of HEAD have changed this file. It may be as at the snapshot even so."""
        look = self._looks.get(self._prefix_of(path))
        return bool(look and path in look.followed)

    def followed_version(self, path: str) -> str:
        """The id of the committed content to which this file followed HEAD, if it did."""
        look = self._looks.get(self._prefix_of(path))
        return look.followed_version(path) if look else ""

    def has_followed_removal(self, path: str) -> bool:
        """Whether HEAD has moved to a commit of someone else's that lacks this file."""
        look = self._looks.get(self._prefix_of(path))
        return bool(look and look.has_followed_removal(path))

    def on_present_branch(self, path: str) -> str:
        """The id of this file's content on the branch that is checked out, as that would be without the agent."""
        prefix = self._prefix_of(path)
        if not (comparison := self._comparisons.get(prefix)) or (name := refs.branch_of(comparison.now.refs)) == "HEAD":
            return ""
        with suppress(GitError):
            if entry := self._commits[prefix].at(comparison.baseline_refs.get(name), path.removeprefix(prefix)):
                return entry.oid if entry.has_bytes else ""
        return ""

    def verdict_on(self, path: str, deltas: Sequence[Delta], by_boundary: Verdict) -> Verdict:
        """For a path of the tree. Staging the user's own work writes nothing, but a commit or a stash may have."""
        if (in_history := self.changes.get(path)) and not in_history.deltas:
            return in_history.verdict
        look = self._looks.get(self._prefix_of(path))
        is_only_staged = len(deltas) == 1 and deltas[0].kind is Kind.INDEX
        if look and by_boundary.breach and self._base.boundary.may_commit and is_only_staged:
            return _RESTAGED if look.is_only_restaged(deltas[0]) else by_boundary
        return by_boundary

    def applied_stashes(self) -> list[str]:
        """The ids of all on the list, if any may have been applied. Git keeps no record of which."""
        evidence, comparison = self._authors.evidence, self._comparisons.get("")
        if not evidence or not evidence.may_have_applied_a_stash or not comparison:
            return []
        return refs.stashes_only_in(comparison.now.refs.get(refs.STASH), None)

    def tied_to(self, paths: Collection[str]) -> set[str]:
        """The rows that must go back if those with these paths do."""
        tied = {path for look in self._looks.values() for path in look.tied_to(paths)}
        files = set(paths).union(*(look.files_going_with(tied.union(paths)) for look in self._looks.values()))
        return tied.union(row.path for row in self.changes.values() if self._has_popped_into(row, files))

    def _has_popped_into(self, row: Change, paths: Collection[str]) -> bool:
        """Even a stash that other work trees share must come back, if the files that took its edits go."""
        way = next(filter(refs.is_stash, row.deltas), None)
        if not way or row.operation or not is_agents_pop(row):
            return False
        return losses.was_popped_into(way, paths, self._base.snapshot.repos[""].store)

    def wants_with(self, paths: Collection[str], shares_at: Callable[[str], Shares]) -> list[Delta]:
        """What else goes back with the operations, worktrees and remotes among these rows."""
        rows = (self.changes[path] for path in self.changes.keys() & paths)
        goals = {want.path: want.new for row in rows for want in row.undoing if want.kind is Kind.FILE}
        wants = [want for look in self._looks.values() for want in look.wants_with(paths, shares_at, goals)]
        for each in self._comparisons.values():
            wants += each.base.wants_for_worktrees_in(paths, self._base.root)
            if config := goals.get(each.file_delta(f"{each.base.dirs.common_dir}/config").path):
                wants += remotes.wants_with_config(each.base, config)
        return wants

    def later_records_in(self, path: str) -> Iterator[Delta]:
        """Git's own files that went with a worktree at or below this path. The snapshot has none of a later one."""
        for each in self._comparisons.values():
            if each.with_later_worktrees is not each.base:
                yield from map(Delta.inverse, each.with_later_worktrees.wants_for_worktrees_in({path}, self._base.root))

    def holds(self, path: str) -> bool:
        """Whether this path lies in the folder of one of these repositories."""
        place = os.path.join(self._base.root, path, "")
        folders = (
            folder
            for each in self._comparisons.values()
            for folder in (each.base.dirs.git_dir, each.base.dirs.common_dir)
        )
        return any(place.startswith(f"{folder}/") for folder in folders)

    def _shares_of(self, prefix: str, name: str, deltas: list[Delta]) -> Shares:
        """The objects go with whatever else is in their row."""
        if any(delta.lasting for delta in deltas):
            return self._authors.of_removed_repository(prefix, name, deltas)
        own = [delta for delta in deltas if delta.kind is not Kind.OBJECTS]
        shares = self._authors.shares(own or deltas)
        if own and shares.agents:
            shares.agents += (delta for delta in deltas if delta.kind is Kind.OBJECTS)
        return shares

    def _lasting_tips(self) -> dict[str, frozenset[str]]:
        """Each repository's commits and stashes. An undo of one puts the user's work in it back in the tree."""
        return {
            prefix: frozenset([*refs.tips(each.now.refs), *each.autostashes])
            for prefix, each in self._comparisons.items()
        }

    def _kept_since(self, path: str, since: GitState) -> NewHistory:
        self._asked_about.add(path)
        tips = self._tips.get(since.dirs.prefix, frozenset()).difference(refs.tips(since.refs))
        return self._new_history(since.dirs, since.store, refs.head_commit(since.refs), tips)

    def has_kept(self, path: str, oid: str, since: GitState) -> bool:
        """Whether a commit or a stash that was made since then, and will stay, has this content."""
        return oid in self._kept_since(path, since).ids

    def kept_versions(self, path: str, since: GitState) -> list[bytes]:
        """The latest few versions of this file in those commits and stashes."""
        return self._kept_since(path, since).versions_of(path.removeprefix(since.dirs.prefix))

    def kept_lines(self, path: str, since: GitState) -> frozenset[bytes]:
        """The lines of any file in them."""
        return self._kept_since(path, since).lines

    def has_kept_removal(self, path: str, since: GitState) -> bool:
        return path.removeprefix(since.dirs.prefix) in self._kept_since(path, since).removed

    def _add(self, changes: Iterable[Change]) -> None:
        for change in changes:
            if change.verdict.breach:
                self._breached.add(change.path)
            elif change.path in self._breached and not change.lost and not change.operation:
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
        if not comparison or refs.head_commit(comparison.baseline_refs) == repo.head:
            return repo
        known = self._moved.get(repo.dirs.prefix)
        if not known or known.refs != comparison.baseline_refs:
            known = self._moved[repo.dirs.prefix] = replace(comparison.base, refs=comparison.baseline_refs)
        return known

    def have_others_rewound(self, repo: GitState) -> bool:
        """Whether they have undone the snapshot's last commits, so that only the files had that work."""
        prefix, new = repo.dirs.prefix, self.with_baseline_refs(repo).head
        if prefix not in self._rewound and repo.head and new and new != repo.head:
            self._rewound[prefix] = losses.was_rewound(self._comparisons[prefix].now, repo.head, new)
        return self._rewound.get(prefix, False)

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


def _by_subject(adopted: Mapping[str, list[Delta]], files: Container[str]) -> dict[str, list[Delta]]:
    """What a person has claimed of git's state. An operation's row is taken apart into its refs and its files."""
    found: dict[str, list[Delta]] = {}
    for path, deltas in adopted.items():
        if "/.git/" not in f"/{path}" or path in files:
            continue
        for delta in deltas:
            subject = delta.path if delta.kind is Kind.REF else path
            if delta.kind is Kind.FILE and belongs_to_operation(delta.path):
                subject = f"{path[: path.index('.git/')]}.git/{IN_PROGRESS}"
            found.setdefault(subject, []).append(delta)
    return found
