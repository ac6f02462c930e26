"""A row for each branch, and for the stashes, that the agent has dropped from a repository that no snapshot has."""

import math
import os
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sssf.core.base.errors import EXPECTED
from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.change import Author
from sssf.core.base.model.entry import Delta, Kind
from sssf.core.base.policy.boundary import GIT_IGNORED, OUTSIDE
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.system.witness.dropping import BEFORE_RESET
from sssf.core.base.text import count
from sssf.core.guard.authors.evidence import AuthorEvidence
from sssf.core.guard.git.carried import Carried, in_work_trees
from sssf.core.guard.judge import ChangeFacts, Fate
from sssf.core.store.tree.git import objects, refs
from sssf.core.store.tree.git.commits import Commits
from sssf.core.store.tree.git.index import scratch_repository
from sssf.core.store.tree.held import Mirror
from sssf.core.store.tree.store import Store

_TRUNK = regex(r"refs/(heads|remotes/[^/]+)/(HEAD|main|master)")
# What a live look spends on branches. The rest wait for the next, and the full scan takes as long as it needs.
_SECONDS_A_LOOK = 0.05
# Of a longer branch, only the paths that so many of its latest commits changed are compared.
_MOST_COMMITS = 200


class OtherRefs:
    def __init__(self, root: str, store: Store, evidence: AuthorEvidence, mirror: Mirror) -> None:
        self._root = root
        self._store = store
        self._evidence = evidence
        self._mirror = mirror
        self._repositories: dict[str, _Repository] = {}
        # By path: what had been dropped and the repository's refs when it was judged, and what came of that.
        self._last: dict[str, tuple[object, ChangeFacts | None]] = {}
        self._seconds_left = 0.0

    def begin_look(self, is_full_scan: bool) -> None:
        self._repositories.clear()
        self._seconds_left = math.inf if is_full_scan else _SECONDS_A_LOOK
        if is_full_scan:
            self._last.clear()

    def facts_of(self, path: str) -> ChangeFacts | None:
        evidence = self._evidence
        drops = [drop for drop in evidence.tally.drops[path] if evidence.author_of(drop.command) is Author.AGENT]
        checkout, _, name = path.rpartition(".git/")
        # A repository that was removed has a row of its own.
        if not drops or self._mirror.entry(f"{checkout}.git/HEAD"):
            return None
        with suppress(*EXPECTED):
            self._judge(path, checkout, name, [drop.value for drop in drops])
        facts = self._last.get(path, (None, None))[1]
        return facts and replace(facts, command=drops[-1].command.line)

    def _judge(self, path: str, checkout: str, name: str, values: list[str]) -> None:
        """A stash is judged each time, since it may be applied without a change to any ref."""
        if checkout not in self._repositories:
            self._repositories[checkout] = _Repository(self._root, checkout, self._store, self._mirror)
        repository = self._repositories[checkout]
        state = (values, repository.refs)
        if name == refs.STASH:
            self._last[path] = (state, repository.loss_from(name, values))
        elif path in self._last and self._last[path][0] == state:
            return
        elif self._seconds_left > 0:
            began = time.monotonic()
            self._last[path] = (state, repository.loss_from(name, values))
            self._seconds_left -= time.monotonic() - began
        else:
            self._evidence.tally.news.add(path)


class _Repository:
    """As it is at one look. `checkout` ends in a slash."""

    def __init__(self, root: str, checkout: str, store: Store, mirror: Mirror) -> None:
        self._store = store
        self._mirror = mirror
        self._dirs = git.locate(root, checkout)
        self.refs = refs.read(self._dirs) | refs.remotes(self._dirs)
        self._kept_tips = refs.kept_tips(self.refs)

    def loss_from(self, name: str, values: list[str]) -> ChangeFacts | None:
        # What a prune has removed since is among the held files.
        pruned = self._mirror.place(f"{self._dirs.prefix}.git/objects")
        with scratch_repository(self._store, self._dirs, *filter(os.path.isdir, [pruned])) as env:
            view = self._dirs._replace(git_dir=env["GIT_DIR"])
            on_disk = partial(in_work_trees, self._store, self._dirs, refs.work_trees(self._dirs).values())
            carried = Carried(Commits(view, self._store), self._homes, self._stashes, on_disk)
            if name == refs.STASH:
                return self._of_stashes(view, carried, "\n".join(values))
            return next(filter(None, (self._of_branch(view, carried, name, tip) for tip in values)), None)

    @property
    def _homes(self) -> list[str | None]:
        trunks = (tip for name, tip in self.refs.items() if _TRUNK.fullmatch(name))
        branches = (tip for name, tip in self.refs.items() if name.startswith(refs.BRANCHES))
        return list(dict.fromkeys([refs.head_commit(self.refs), *trunks, *filter(self._is_the_agents, branches)]))

    @property
    def _stashes(self) -> list[str]:
        return [entry.split()[0] for entry in refs.stashes(self.refs.get(refs.STASH))]

    def _is_the_agents(self, commit: str) -> bool:
        return self._mirror.was_made(f"{self._dirs.git_dir}/objects/{commit[:2]}/{commit[2:]}")

    def _of_stashes(self, view: GitDirs, carried: Carried, log: str) -> ChangeFacts | None:
        now = self.refs.get(refs.STASH)
        entries = {entry.split()[0]: entry for entry in refs.stashes(refs.stashes_in_log(view, log, None))}
        gone = (stash for stash in entries if stash not in self._stashes and not self._is_the_agents(stash))
        if not (lost := [stash for stash in gone if not carried.has_stash(stash)]):
            return None
        by_date = sorted([*map(entries.__getitem__, lost), *refs.stashes(now)], key=lambda entry: int(entry.split()[1]))
        note = f"{count(len(lost), 'stash')} of yours, dropped and not applied."
        return self._facts(view, refs.STASH, "\n".join(by_date), lost, note)

    def _of_branch(self, view: GitDirs, carried: Carried, name: str, tip: str) -> ChangeFacts | None:
        stranded = carried.commits.graph(frozenset([tip]), self._kept_tips)
        theirs = [each for each in stranded if len(stranded[each].parents) < 2 and not self._is_the_agents(each)]
        paths: set[str] = set()
        for commit in theirs[:_MOST_COMMITS]:
            paths.update(carried.commits.between(next(iter(stranded[commit].parents), None), commit))
        if not paths or carried.has_changes(paths, tip, stranded.base):
            return None
        if not all(carried.commits.lacks_copies(home, tip) for home in carried.homes if home):
            return None
        left = f"{refs.short(tip)}, with {count(len(theirs), 'commit')} that no other has."
        if (reset := name.removesuffix(BEFORE_RESET)) == name:
            note = f"This branch was deleted at {left}"
        else:
            note = f"The branch {refs.short(reset)} was reset from {left} What it had comes back as {refs.short(name)}."
        return self._facts(view, name, tip, [tip], note)

    def _facts(self, view: GitDirs, name: str, before: str, tips: list[str], note: str) -> ChangeFacts:
        """The commits are held too, since git will prune them."""
        path = f"{self._dirs.prefix}.git/{name}"
        held = objects.hold_commits(self._store, view, tips, self._kept_tips)
        deltas = (
            Delta(Kind.REF, path, before, self.refs.get(name) if name == refs.STASH else None, self._dirs),
            Delta(Kind.OBJECTS, path, held, None, self._dirs),
        )
        return ChangeFacts(path, deltas, OUTSIDE if os.path.isabs(path) else GIT_IGNORED, fate=Fate(note, lost=True))
