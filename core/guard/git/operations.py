"""One row for each thing that the agent did to a repository's history, with its verdict."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import field, replace
from functools import cached_property
from itertools import chain

from sssf.core.base.errors import EXPECTED
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Author, Change
from sssf.core.base.model.entry import Delta, Kind
from sssf.core.base.policy.boundary import Boundary, Rule, Verdict
from sssf.core.base.text import decode, name_or_count
from sssf.core.guard.authors.authors import Shares
from sssf.core.guard.git import wording
from sssf.core.guard.git.dropped import Dropped
from sssf.core.guard.git.following import Following
from sssf.core.guard.git.moves import Moves
from sssf.core.guard.git.provenance import Provenance, Written
from sssf.core.guard.git.rules import GIT_BREACH, MAY_COMMIT, NEW
from sssf.core.guard.git.work_tree import WorkTreeVersions
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.changes import operation_of

PUSHED = " (pushed)"
_NO_COMMITS = "this agent may not commit"


@dataclass
class Operation:
    """`row` is its line in the list, and `breaches` those of the paths that it may not have written.

    `paths` cannot be put back without it. `drafts` are the paths whose uncommitted work it took in.
    """

    row: Change
    names: list[str]
    moves_head: bool = False
    breaches: list[Change] = field(default_factory=list)
    paths: set[str] = field(default_factory=set)
    drafts: set[str] = field(default_factory=set)
    has_dropped_work: bool = False


class Operations:
    """For one look. `in_progress` is the agent's share in the files of a merge, a rebase or the like."""

    def __init__(
        self,
        boundary: Boundary,
        moves: Moves,
        provenance: Provenance,
        tree: WorkTreeVersions,
        following: Following,
        in_progress: Shares,
    ) -> None:
        self._boundary = boundary
        self._moves = moves
        self._provenance = provenance
        self._tree = tree
        self._following = following
        self._in_progress = in_progress
        self._dropped = Dropped(moves, provenance, tree)
        self._swept = provenance.drafts_only_in_commits()
        self._dirs = moves.comparison.base.dirs

    @cached_property
    def all(self) -> list[Operation]:
        moves = self._moves
        with_head = self._names_with_head()
        found = [self._of_head(with_head)] if with_head or self._in_progress.agents else []
        for name in moves.moved:
            if name == refs.STASH:
                found.append(self._of_stash())
            elif name not in with_head and name not in moves.renamed:
                found.append(self._of_ref(name))
        return [*found, *self._built_on(), *self._pushed()]

    @property
    def losses(self) -> list[Change]:
        """The rows of the commits that no rollback can put back on their branches."""
        tangled = {name for each in self.all if each.row.is_tangled for name in each.names}
        return [*self._dropped.lost_from_refs(tangled), *self._dropped.lost_drafts(self._swept)]

    def _names_with_head(self) -> list[str]:
        moves = self._moves
        names = {"HEAD", refs.branch_of(moves.before), refs.branch_of(moves.now)}
        if names.intersection(moves.moved) or self._in_progress.agents:
            names |= moves.visited - self._holding_files
        names |= {name for pair in moves.renamed.items() if names.intersection(pair) for name in pair}
        return [name for name in moves.moved if name in names]

    @cached_property
    def _holding_files(self) -> set[str]:
        """The branches that only went forward, and so brought files that someone else has taken along to another."""
        moves = self._moves
        left = moves.left if self._following.stranded else ()
        return {name for name in left if moves.commits.leads_to(moves.now.get(name), moves.before.get(name))}

    def _of_head(self, names: list[str]) -> Operation:
        moves = self._moves
        markers = [(operation_of(delta.path), delta) for delta in self._in_progress.agents]
        marker, delta = next(((name, delta) for name, delta in markers if name), ("", None))
        has_ended = bool(delta and delta.after is None)
        branches = (refs.branch_of(moves.now), refs.branch_of(moves.before))
        moved = (
            name for name in branches if name in names and name != "HEAD" and moves.now.get(name) != moves.old_head
        )
        listed_as = marker or next(moved, "HEAD")
        commits = self._provenance.own_below(refs.commit_of(moves.now, name) for name in names)
        written = [each for commit in commits for each in self._provenance.written_in(commit)]
        written += (each for stash in moves.comparison.autostashes for each in self._provenance.written_in_stash(stash))
        words = wording.of_head(moves, names, marker, has_ended) or "changed a merge or rebase in progress"
        operation = self._operation(listed_as, names, words, written, "a commit", self._in_progress)
        operation.moves_head = True
        operation.paths.update(self._following.misplaced)
        if self._following.misplaced:
            self._refuse(operation, f"it moves {self._tree.prefix}{self._following.misplaced[0]}, which is protected")
        if has_ended and delta and not self._is_concluded(marker, delta):
            self._refuse(operation, "it gave up a merge or rebase that was yours")
        if not self._boundary.may_commit:
            self._refuse(operation, _NO_COMMITS)
        branch = refs.branch_of(moves.now)
        has_switched = "HEAD" in names and branch != "HEAD" and branch in moves.shares
        if has_switched and (moves.covered(branch) or moves.was_reset_by_others(branch)):
            operation.row = replace(operation.row, is_tangled=True)
        return operation

    def _is_concluded(self, marker: str, delta: Delta) -> bool:
        """Whether the user's merge or rebase came to its commits."""
        moves = self._moves
        if marker == "MERGE_HEAD" and delta.old:
            with suppress(*EXPECTED):
                merged = decode(moves.comparison.base.store.read(delta.old.oid)).split()
                return all(moves.commits.leads_to(moves.head, each) for each in merged)
            return False
        if marker.startswith("rebase"):
            return not any("(abort)" in move.message for move in moves.head_log)
        return marker == "BISECT_START" or moves.head != moves.old_head

    def _of_ref(self, name: str) -> Operation:
        moves = self._moves
        names = [name, *(old for old, new in moves.renamed.items() if new == name)]
        is_tag = name.startswith(refs.TAGS)
        tip = refs.peeled(self._dirs, moves.now[name]) if is_tag else moves.now.get(name)
        commits = self._provenance.own_below([tip], only_if_seen_made=is_tag)
        written = [each for commit in commits for each in self._provenance.written_in(commit)]
        operation = self._operation(name, names, wording.of_ref(moves, name, len(commits)), written, "a commit")
        if name in self._holding_files:
            operation.row = replace(operation.row, is_tangled=True)
        if is_tag and moves.comparison.base.is_shared and not operation.row.verdict.breach:
            operation.row = replace(operation.row, verdict=NEW, left_alone=True)
        elif not self._boundary.may_commit:
            self._unless_only_new(operation, not commits and not any(each in moves.before for each in names))
        return operation

    def _of_stash(self) -> Operation:
        moves = self._moves
        made = moves.stashes_in(moves.now, moves.before)
        written = [each for stash in made for each in self._provenance.written_in_stash(stash)]
        operation = self._operation(refs.STASH, [refs.STASH], wording.of_ref(moves, refs.STASH, 0), written, "a stash")
        operation.paths |= {path for path in operation.drafts if self._tree.verdict_on(path).breach}
        # Such a file does not go back, so the stash may have the only copy of its draft.
        is_tangled = any(self._tree.is_tangled(each.edit.path) for each in written)
        operation.row = replace(operation.row, is_tangled=is_tangled)
        if moves.stashes_in(moves.before, moves.now):
            # A prune may follow, and the snapshot lacks a stash that was made since.
            operation.row = replace(operation.row, deltas=(*operation.row.deltas, moves.comparison.objects_delta()))
        if stash := next(self._dropped.stashes(), ""):
            self._refuse(
                operation, f"it drops the stash {self._moves.commits.describe(stash)}, whose edits are nowhere else"
            )
        if not self._boundary.may_commit:
            self._unless_only_new(operation, not moves.stashes_in(moves.before, moves.now))
        return operation

    def _unless_only_new(self, operation: Operation, is_only_new: bool) -> None:
        """An agent that may not commit may still add a name for what is there, or a stash."""
        if not is_only_new:
            self._refuse(operation, _NO_COMMITS)
        elif not operation.row.verdict.breach:
            operation.row = replace(operation.row, verdict=NEW, left_alone=True)

    def _built_on(self) -> Iterator[Operation]:
        """The agent's commits that are breaches, and on which someone else has since committed."""
        moves = self._moves
        for name in moves.shares:
            if not name.startswith(refs.BRANCHES):
                continue
            covered, rewritten = moves.covered(name), moves.rewritten(name)
            if not (covered or rewritten) or not moves.is_agents(name):
                continue
            commits = self._provenance.own_below(str(delta.after) for delta in covered)
            written = [each for commit in commits for each in self._provenance.written_in(commit)]
            words = f"moved {refs.short(name)} before someone else did"
            operation = self._operation(f"{name} (an earlier commit)", [], words, written, "a commit")
            if not self._boundary.may_commit and any(delta.before for delta in covered):
                self._refuse(operation, _NO_COMMITS)
            covered += rewritten
            for delta in covered:
                self._refuse_if_it_drops(operation, str(delta.before or ""))
            if operation.row.verdict.breach:
                operation.row = replace(operation.row, deltas=(covered[-1],), is_tangled=True, author=Author.AGENT)
                operation.breaches = [replace(row, is_tangled=True) for row in operation.breaches]
                yield operation

    def _pushed(self) -> Iterator[Operation]:
        """What the agent may not write is no better on a remote, where no undo reaches."""
        moves = self._moves
        for name, tip in moves.pushes.items():
            if moves.is_a_record(refs.BRANCHES + name.split("/", 3)[-1]):
                continue
            commits = self._provenance.own_below([tip], only_if_seen_made=True)
            written = [each for commit in commits for each in self._provenance.written_in(commit)]
            operation = self._operation(name + PUSHED, [], f"pushed to {refs.short(name)}", written, "a commit")
            if operation.row.verdict.breach:
                delta = Delta(Kind.REF, f"{self._dirs.prefix}.git/{name}", None, tip, self._dirs)
                yield Operation(replace(operation.row, deltas=(delta,), warning=""), [])

    def _operation(
        self, listed_as: str, names: list[str], words: str, written: list[Written], holder: str, *more: Shares
    ) -> Operation:
        """Judged by what it holds and what it drops. `holder` says what `written` is in."""
        moves, prefix = self._moves, self._dirs.prefix
        shares = [*(moves.shares[name] for name in names), *filter(lambda each: each.agents, more)]
        author = Author.AGENT if all(each.author is Author.AGENT for each in shares) else Author.UNSURE
        deltas = [
            Delta(Kind.REF, f"{prefix}.git/{name}", moves.before.get(name), moves.now.get(name), self._dirs)
            for name in sorted(names, key=lambda name: name != listed_as)
        ]
        only_here = {each.edit.path for each in written}.intersection(chain(*self._swept.values()))
        warning = self._worth_telling(written, only_here) if holder == "a commit" else ""
        row = Change(
            f"{prefix}.git/{listed_as}",
            (*deltas, *(delta for each in more for delta in each.agents)),
            MAY_COMMIT,
            os.path.join(self._dirs.git_dir, listed_as),
            note=f"{words[0].upper()}{words[1:]}. {warning}".strip(),
            operation=words,
            warning=warning,
            author=author,
            command=next((each.command for each in shares if each.command), ""),
            # Taking it back would take the only copy of a draft.
            is_tangled=bool(only_here),
        )
        operation = Operation(row, names, drafts={each.edit.path for each in written if each.holds_users})
        for path, verdict in sorted(self._barred(written).items(), reverse=True):
            self._refuse(operation, f"{holder} changes {prefix}{path}")
            operation.paths.add(path)
            breach = Change(
                prefix + path, (), verdict, note=f"Changed in {holder}.", author=author, command=row.command
            )
            operation.breaches.append(breach)
        for name in names:
            if name != refs.STASH:
                self._refuse_if_it_drops(operation, refs.commit_of(moves.before, name))
        return operation

    def _refuse_if_it_drops(self, operation: Operation, old_tip: str | None) -> None:
        if commit := self._dropped.commit_from(old_tip):
            operation.has_dropped_work = True
            self._refuse(operation, f"it drops {self._moves.commits.describe(commit)}, whose changes are nowhere else")

    def _barred(self, written: list[Written]) -> dict[str, Verdict]:
        """The user's own draft is not the agent's content, unless it is one that no commit may have."""
        barred = {}
        for each in written:
            path = each.edit.path
            verdict = self._tree.verdict_on(path)
            if verdict.breach and (not each.is_users or verdict.rule is Rule.FORBIDDEN or self._tree.is_secret(path)):
                barred[path] = verdict
        return barred

    def _worth_telling(self, written: list[Written], only_here: set[str]) -> str:
        """`written` comes newest first. A file that is gone from the tree too has a row of its own to say so."""
        prefix = self._dirs.prefix
        last = {each.edit.path: each for each in reversed(written)}
        gone = [path for path, each in last.items() if not each.edit.new and not each.is_users]
        committed = [path for path in gone if self._moves.commits.at(self._moves.old_head, path)]
        deleted = sorted(prefix + path for path in committed if self._tree.now(path))
        taken_in = sorted(
            {prefix + each.edit.path for each in written if each.holds_users}.difference(self._boundary.accepted)
        )
        sole = sorted(prefix + path for path in only_here)
        sentences = (
            deleted and f"A commit of the agent's deletes {name_or_count(deleted)}, though the work tree does not.",
            taken_in
            and f"A commit of the agent's holds work that was uncommitted before it began: {_listed(taken_in)}.",
            sole and f"Your uncommitted work in {_listed(sole)} has left the files, and is in a commit of the agent's.",
        )
        return " ".join(sentence for sentence in sentences if isinstance(sentence, str))

    def _refuse(self, operation: Operation, reason: str) -> None:
        """The last reason given is the one that is shown."""
        operation.row = replace(operation.row, verdict=GIT_BREACH._replace(reason=reason))


def _listed(paths: list[str]) -> str:
    return ", ".join(paths[:5]) + (f" and {len(paths) - 5:,} more" if len(paths) > 5 else "")
