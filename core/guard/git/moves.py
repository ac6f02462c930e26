"""What the agent did to one repository's refs, gathered in one look."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path

from sssf.core.base.errors import EXPECTED
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.change import Author
from sssf.core.base.model.entry import Delta
from sssf.core.base.policy.tools import RECORDING_BRANCHES
from sssf.core.base.text import decode
from sssf.core.guard.authors.authors import Authors, Shares
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.changes import GitComparison
from sssf.core.store.tree.git.commits import Commits
from sssf.core.store.tree.git.losses import Push
from sssf.core.store.tree.git.reflog import Move
from sssf.core.store.tree.later_work import was_made_by_us

_SWITCH = regex(r"checkout: moving from (\S+) to (\S+)")
_RETURN = regex(r".* returning to (refs/heads/\S+)")
_RENAME = regex(r"Branch: renamed (\S+) to (\S+)")
_TRUNKS = ("HEAD", "main", "master")


@dataclass
class Moves:
    """`shares` says, by a ref's name, who moved it how. `claimed` are the names whose moves a person called theirs."""

    comparison: GitComparison
    commits: Commits
    shares: dict[str, Shares]
    claimed: set[str]
    authors: Authors

    @property
    def before(self) -> dict[str, str]:
        """The refs as they would be without the agent."""
        return self.comparison.baseline_refs

    @property
    def now(self) -> dict[str, str]:
        return self.comparison.now.refs

    @property
    def old_head(self) -> str | None:
        return refs.head_commit(self.before)

    @property
    def head(self) -> str | None:
        return refs.head_commit(self.now)

    @property
    def head_log(self) -> list[Move]:
        return self.comparison.logs.get("HEAD", [])

    def by_others(self, name: str) -> set[Move]:
        """The new lines of this ref's log that someone else is known to have written."""
        if not (log := self.comparison.logs.get(name)):
            return set()
        shares = self.authors.shares([self.comparison.log_of(name)])
        if not shares.agents:
            return set(log)
        found: set[Move] = set()
        for edit in shares.edits:
            with suppress(*EXPECTED):
                found.update(self.comparison.logged_by(edit, name))
        return found

    @cached_property
    def others_head_log(self) -> set[Move]:
        return self.by_others("HEAD")

    @cached_property
    def turns(self) -> list[tuple[str | None, str]]:
        """From where to where the agent took HEAD in each of its turns, if someone else moved it too."""
        # A revert only moves within the agent's work.
        theirs = {move for move in self.others_head_log if move.message != refs.OUR_MESSAGE}
        runs = groupby(self.head_log if theirs else (), key=lambda move: move in theirs)
        turns = (list(run) for is_theirs, run in runs if not is_theirs)
        return [(turn[0].old or None, turn[-1].new) for turn in turns]

    @cached_property
    def visited(self) -> set[str]:
        """The branches that this work tree has had checked out, under each of their names."""
        names = set(map(refs.branch_of, (self.comparison.base.refs, self.before, self.now)))
        for move in self.head_log:
            if found := _SWITCH.fullmatch(move.message):
                names.update(refs.BRANCHES + name for name in found.groups())
            elif found := _RETURN.fullmatch(move.message) or _RENAME.fullmatch(move.message):
                names.update(found.groups())
        return names

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The names that are gone, each with the name that its branch has now."""
        found: dict[str, str] = {}
        for name, log in self.comparison.logs.items():
            if name.startswith(refs.BRANCHES) and name not in self.before:
                renames = filter(None, (_RENAME.fullmatch(move.message) for move in log))
                found.update((each[1], name) for each in renames if each[1] in self.before.keys() - self.now.keys())
        return found

    @cached_property
    def moved(self) -> list[str]:
        """The branches, tags, HEAD and stash that differ, and that the agent answers for."""
        names = (name for name in self.shares if self.before.get(name) != self.now.get(name))
        return sorted(filter(self.is_agents, names))

    def is_agents(self, name: str) -> bool:
        """In a repository with other work trees, whatever this one did not check out may be their doing."""
        if name == "HEAD" or name == refs.branch_of(self.before):
            return True
        if name in self.comparison.now.elsewhere and name in self.now:
            return False
        if name == refs.STASH and self.comparison.base.is_shared:
            has_only_grown = refs.keeps_every_stash(self.before.get(name), self.now.get(name))
            return has_only_grown and self.shares[name].author is Author.AGENT
        if name in self.visited or name == refs.STASH:
            return True
        if name.startswith(refs.TAGS):
            return name not in self.before
        return name.startswith(refs.BRANCHES) and not self.comparison.base.is_shared and not self.is_a_record(name)

    def is_a_record(self, name: str) -> bool:
        """Whether a tool keeps its books on this branch: it is a known one or ours, or grows apart from the project."""
        if not name.startswith(refs.BRANCHES) or name in self.visited:
            return False
        if RECORDING_BRANCHES.fullmatch(name.removeprefix(refs.BRANCHES)):
            return True
        if was_made_by_us(name, self.comparison.logs.get(name, ())):
            return True
        tip = self.now.get(name)
        is_apart = bool(tip and self.old_head and not self.commits.fork(tip, self.old_head))
        return is_apart and self.commits.leads_to(tip, self.before.get(name))

    def covered(self, name: str) -> list[Delta]:
        """The agent's moves of this ref on which someone else has built since."""
        found = self.shares[name].covered if name in self.shares and name in self.now else []
        moves = (delta for delta in found if delta.after and not str(delta.after).startswith(refs.SYMBOLIC))
        return [delta for delta in moves if self.commits.leads_to(refs.commit_of(self.now, name), str(delta.after))]

    def was_reset_by_others(self, name: str) -> bool:
        """Whether they took commits off this branch. The files may then have the only copy of those."""
        resets = (move for move in self.by_others(name) if move.is_reset and move.old)
        return any(not self.commits.leads_to(move.new, move.old) for move in resets)

    def rewritten(self, name: str) -> list[Delta]:
        """The agent's moves of this branch, other than forward, after which someone else amended or rebased it."""
        starts = {move.old for move in self.comparison.logs.get(name, ()) if move.rewrites}
        moves = (delta for delta in self.shares[name].covered if delta.before and delta.after in starts)
        return [delta for delta in moves if not self.commits.leads_to(str(delta.after), str(delta.before))]

    @cached_property
    def head_moves(self) -> list[tuple[str | None, str | None]]:
        """The moves of HEAD that the agent made, or a person has claimed. Between them, others moved it."""
        branch = refs.branch_of(self.now)
        found = []
        if self.claimed & self.visited or "HEAD" in self.claimed:
            found.append((refs.head_commit(self.comparison.base.refs), self.old_head))
        start = self.old_head
        if branch in self.shares and self.shares[branch].others and branch != "HEAD":
            switches = [move.new for move in self.head_log if _SWITCH.fullmatch(move.message)]
            if "HEAD" in self.moved and switches:
                found.append((start, start := switches[-1]))
            found += ((str(delta.before or start), str(delta.after)) for delta in self.covered(branch))
            start = self.before.get(branch)
        return [move for move in (*found, (start, self.head)) if move[0] != move[1]]

    @cached_property
    def left(self) -> set[str]:
        """The branches that were checked out, if someone else has switched. Not the present one."""
        head = self.shares["HEAD"]
        return self.visited - {"HEAD", refs.branch_of(self.now)} if head.others or head.covered else set()

    @cached_property
    def stranded_moves(self) -> list[tuple[str | None, str | None]]:
        """The agent's moves of HEAD from which someone else has since gone away, as by an amend or a switch."""
        first = self.comparison.base
        found: list[tuple[str | None, str | None]] = []
        for switch in self.shares["HEAD"].covered:
            old, new = (refs.head_commit(first.refs | {"HEAD": str(each)}) for each in (switch.before, switch.after))
            found.append((old, new))
        for name in sorted(self.visited.intersection(self.shares) - {"HEAD"}):
            for move in (*self.shares[name].covered, *(self.shares[name].agents if name in self.left else ())):
                found.append((str(move.before) if move.before else first.head, str(move.after) if move.after else None))
        return [move for move in found if move[1] and move not in self.head_moves]

    @cached_property
    def remotes(self) -> dict[str, str]:
        return refs.remotes(self.comparison.base.dirs)

    @cached_property
    def trunks(self) -> list[str]:
        """Where work flows from: the upstreams of the branches that were checked out, and the main branches."""
        upstreams = refs.upstreams(self.comparison.base.dirs, self.visited)
        found = [tip for name, tip in self.remotes.items() if name in upstreams or name.split("/", 3)[-1] in _TRUNKS]
        local = (self.before.get(name) for name in (*upstreams, *(refs.BRANCHES + name for name in _TRUNKS)))
        return list(dict.fromkeys([*found, *filter(None, local)]))

    @cached_property
    def every_push(self) -> list[Push]:
        """The agent's, oldest first for each remote branch."""
        found: list[Push] = []
        for name, log in self.comparison.logs.items():
            if pushes := [move for move in log if move.is_push]:
                theirs = self.by_others(name)
                found += (Push(name, move.old, move.new) for move in pushes if move not in theirs)
        return found

    @cached_property
    def pushes(self) -> dict[str, str]:
        """What the agent last pushed to each remote branch."""
        return {push.ref: push.pushed for push in self.every_push}

    @cached_property
    def fetched(self) -> frozenset[str]:
        """The tips that came from another repository, before the snapshot or since."""
        pushed = {move.new for log in self.comparison.logs.values() for move in log if move.is_push}
        tips = {*self.remotes.values(), *self._in_fetch_head()} - pushed
        for name, log in self.comparison.logs.items():
            if name.startswith(refs.REMOTES):
                tips.update(move.old for move in log[:1])
            for move in log:
                if move.message.startswith(("fetch", "pull")) and " (finish)" not in move.message:
                    tips.update(self.commits.parents(move.new)[1:] if move.makes_a_commit else [move.new])
        return frozenset(tips - {""})

    def _in_fetch_head(self) -> Iterator[str]:
        with suppress(OSError):
            content = decode(Path(self.comparison.base.dirs.git_dir, "FETCH_HEAD").read_bytes())
            yield from re.findall(r"^([0-9a-f]+)\t", content, re.MULTILINE)

    def stashes_in(self, one: dict[str, str], other: dict[str, str]) -> list[str]:
        """The stashes that only the first of these has."""
        return refs.stashes_only_in(one.get(refs.STASH), other.get(refs.STASH)) if refs.STASH in self.moved else []
