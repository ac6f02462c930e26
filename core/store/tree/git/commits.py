"""Reading commits: their parents, their files and what they change. A commit never changes, so answers are kept."""

import stat
from bisect import bisect_left
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from sssf.core.base.errors import EXPECTED
from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.entry import Entry
from sssf.core.base.model.merge import Conflict, carry_over
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.text import decode, encode
from sssf.core.store.tree.git.index import scratch_repository
from sssf.core.store.tree.hashing import hash_bytes
from sssf.core.store.tree.store import Store

_RAW = ("-r", "-z", "--raw", "--no-abbrev", "--no-renames", "--no-ext-diff", "--ignore-submodules=none")
_RAW_RECORD = regex(r":(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]+)\0")
_MOST_SEARCHED = 2000
_MOST_PATHS_NAMED = 200
_LARGEST_COMPARED = 4 << 20


class Edit(NamedTuple):
    """A change to one path. Its entries have git's mode and id, and nothing else."""

    path: str
    old: Entry | None
    new: Entry | None


class Commit(NamedTuple):
    """`origin` is its author, date and subject, which a rebase or a cherry-pick keeps."""

    parents: tuple[str, ...]
    origin: str


class Graph(dict[str, Commit]):
    """Some commits by their ids, children first."""

    def reach(self, tips: Iterable[str | None]) -> set[str]:
        """Those among them that these tips lead to."""
        found: set[str] = set()
        pending = list(tips)
        while pending:
            if (commit := pending.pop()) in self and commit not in found:
                assert commit
                found.add(commit)
                pending += self[commit].parents
        return found

    @property
    def base(self) -> str | None:
        """The commit on which all of them were built. None if a merge among them has brought in another."""
        below = {parent for commit in self.values() for parent in commit.parents} - self.keys()
        return below.pop() if len(below) == 1 else None


def _entry(mode: str, oid: str) -> Entry | None:
    return Entry(int(mode, 8), oid) if oid.strip("0") else None


def _edits(raw: bytes) -> Iterator[Edit]:
    for old_mode, new_mode, old, new, path in _RAW_RECORD.findall(decode(raw)):
        yield Edit(path, _entry(old_mode, old), _entry(new_mode, new))


def by_path(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    found: dict[str, list[Edit]] = {}
    for edit in edits:
        found.setdefault(edit.path, []).append(edit)
    return found


def revisions(tips: Iterable[str | None], without: Iterable[str | None]) -> bytes:
    return "".join([*(f"{tip}\n" for tip in tips if tip), *(f"^{tip}\n" for tip in without if tip)]).encode()


def as_git_has_it(entry: Entry | None) -> Entry | None:
    """A file of the work tree, with the mode that a commit would give it."""
    if not entry or not entry.has_bytes:
        return None
    return Entry(stat.S_IFLNK if entry.is_link else 0o100755 if entry.mode & stat.S_IXUSR else 0o100644, entry.oid)


class Commits:
    """For one repository. A commit of None is the empty tree. Content comes from the store or from git."""

    def __init__(self, repo: GitDirs, store: Store) -> None:
        self._repo = repo
        self._store = store
        self._env = store.with_pool(repo)
        self._empty_tree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904" if repo.algorithm == "sha1" else self._hash_tree()
        self.graph = lru_cache(16)(self._read_graph)
        self.between = lru_cache(1024)(self._compare)
        self.made_in_merge = lru_cache(256)(self._remerge)
        self.fork = lru_cache(256)(self._merge_base)
        self.parents = lru_cache(256)(self._read_parents)
        self.merged = lru_cache(1024)(self._merge)
        self._listing = lru_cache(6)(self._list)
        self._lines_in = lru_cache(64)(self._read_lines)

    def _hash_tree(self) -> str:
        return git.line(git.attempt("hash-object", "-t", "tree", "--stdin", env=self._env).stdout)

    def _read_graph(self, tips: frozenset[str], without: frozenset[str]) -> Graph:
        if not tips - without:
            return Graph()
        options = ("--stdin", "--topo-order", "--format=%x00%H%x00%P%x00%ae %at %s")
        listed = git.git("rev-list", "--ignore-missing", *options, env=self._env, stdin=revisions(tips, without))
        rows = (line.split("\0") for line in decode(listed).split("\n") if line.startswith("\0"))
        return Graph((row[1], Commit(tuple(row[2].split()), row[3])) for row in rows)

    def _read_parents(self, commit: str) -> list[str]:
        return git.line(git.attempt("rev-parse", f"{commit}^@", env=self._env).stdout).split()

    def _merge_base(self, one: str | None, other: str | None) -> str | None:
        if not one or not other or one == other:
            return one and other
        return git.line(git.attempt("merge-base", one, other, env=self._env).stdout) or None

    def leads_to(self, tip: str | None, commit: str | None) -> bool:
        return not commit or self.fork(commit, tip) == commit

    def lacks_copies(self, branch: str, tip: str) -> bool:
        """Whether some commit of `tip` has no twin with the same patch on this branch."""
        copies = git.attempt("cherry", branch, tip, env=self._env)
        return bool(copies.returncode) or b"+" in copies.stdout

    def describe(self, commit: str) -> str:
        subject = git.attempt("log", "-1", "--no-show-signature", "--format=%s", commit, "--", env=self._env).stdout
        return f"{commit[:12]} ({git.line(subject)})" if subject else commit[:12]

    def _compare(self, old: str | None, new: str | None) -> dict[str, Edit]:
        if old == new:
            return {}
        raw = git.git("diff-tree", *_RAW, old or self._empty_tree, new or self._empty_tree, env=self._env)
        return {edit.path: edit for edit in _edits(raw)}

    def stashed_in(self, stash: str) -> Iterator[Edit]:
        """What it holds of the index, of the files, and of the untracked files."""
        if len(parents := self.parents(stash)) > 1:
            yield from self.between(parents[0], parents[1]).values()
            yield from self.between(parents[0], stash).values()
        for untracked in parents[2:]:
            yield from self.between(None, untracked).values()

    def _remerge(self, commit: str, parents: tuple[str, ...]) -> list[Edit]:
        """Where a merge commit is not what git would have made of its parents by itself."""
        with scratch_repository(self._store, self._repo) as env:
            merged = git.attempt("merge-tree", "--write-tree", "--allow-unrelated-histories", *parents[:2], env=env)
            if len(parents) == 2 and merged.returncode in (0, 1) and merged.stdout:
                tree = decode(merged.stdout).split("\n")[0]
                paths = [edit.path for edit in _edits(git.git("diff-tree", *_RAW, tree, commit, env=env))]
            else:
                # An octopus, or a git before 2.38. This misses a merge that takes one parent's file over another's.
                paths = sorted(set.intersection(*(set(self.between(parent, commit)) for parent in parents)))
        return [Edit(path, self.at(parents[0], path), self.at(commit, path)) for path in paths]

    def _list(self, commit: str) -> list[bytes]:
        return git.attempt("ls-tree", "-r", "-z", "--full-tree", commit, env=self._env).stdout.split(b"\0")[:-1]

    def at(self, commit: str | None, path: str) -> Entry | None:
        listing = self._listing(commit) if commit else []
        position = bisect_left(listing, encode(path), key=lambda item: item.partition(b"\t")[2])
        record, _, found = decode(listing[position] if position < len(listing) else b"").partition("\t")
        return _entry(record.split()[0], record.split()[2]) if found == path else None

    def edits_elsewhere(
        self, tips: Iterable[str], commit: str | None, paths: list[str], skipped: Container[str]
    ) -> dict[str, list[Edit]]:
        """By path, oldest first: its latest changes in commits that these tips have and `commit` does not."""
        named = paths if len(paths) <= _MOST_PATHS_NAMED else []
        options = ("--no-merges", "--full-history", f"--max-count={_MOST_SEARCHED}")
        listed = self._list_commits(revisions(tips, [commit]), *options, "--", *named)
        return by_path(reversed(self._edits_in([each for each in listed if each not in skipped], named)))

    def edits_since(self, old: str | None, tips: Iterable[str]) -> list[Edit]:
        """Newest first: all changes in the commits that these tips have and `old` does not."""
        return self._edits_in(self._list_commits(revisions(tips, [old])), [])

    def _list_commits(self, asked: bytes, *options: str) -> list[str]:
        listed = git.attempt(
            "rev-list", "--ignore-missing", "--stdin", "--topo-order", *options, env=self._env, stdin=asked
        )
        return listed.stdout.decode().split()

    def _edits_in(self, commits: list[str], paths: list[str]) -> list[Edit]:
        if not commits:
            return []
        options = ("--stdin", "--root", "-m", *_RAW, "--", *paths)
        return list(_edits(git.attempt("diff-tree", *options, env=self._env, stdin=revisions(commits, ())).stdout))

    def read(self, oid: str) -> bytes:
        if self._store.has_copy(oid):
            return self._store.read(oid)
        found = git.attempt("cat-file", "blob", oid, env=self._env)
        return self._store.read(oid) if found.returncode else found.stdout

    def put_bytes(self, data: bytes, algorithm: str) -> str:
        return self._store.put_bytes(data, algorithm)

    def _merge(self, before: Entry | None, after: Entry | None, onto: Entry | None) -> Entry | None:
        """`carry_over`, for entries as git has them. Content that cannot be read is a conflict."""
        try:
            merged = carry_over(before, after, onto, self)
        except EXPECTED as error:
            raise Conflict from error
        return merged and Entry(merged.mode, merged.oid)

    def _read_lines(self, oid: str) -> Counter[bytes]:
        content = self.read(oid)
        return Counter(content.splitlines() if len(content) <= _LARGEST_COMPARED else [oid.encode()])

    def _lines(self, entry: Entry | None) -> Counter[bytes]:
        """What is too large to compare, or cannot be read yet, is one line that only the same content has."""
        if not entry:
            return Counter()
        with suppress(*EXPECTED):
            return self._lines_in(entry.oid)
        return Counter([entry.oid.encode()])

    def lines_changed(self, edit: Edit) -> tuple[Counter[bytes], Counter[bytes]]:
        """The lines that it adds, and those that it removes."""
        old, new = self._lines(edit.old), self._lines(edit.new)
        return new - old, old - new

    def is_same_change(self, one: Edit, other: Edit) -> bool:
        """Whether `one` is `other`, made to another version of the file."""
        if (one.old, one.new) == (other.old, other.new):
            return True
        with suppress(Conflict):
            is_alike = self.lines_changed(one) == self.lines_changed(other)
            return is_alike and self.merged(other.old, other.new, one.old) == one.new
        return False

    def has_most_of(self, edit: Edit, version: Entry | None) -> bool:
        """Whether this version has at least half of the lines that the edit adds. With none, lacks those it removes."""
        if version == edit.new or not version or not edit.new:
            return version == edit.new
        if edit.old and edit.old.oid == edit.new.oid:
            return version.mode == edit.new.mode
        added, removed = self.lines_changed(edit)
        gained, lost = self.lines_changed(Edit(edit.path, edit.old, version))
        wanted, found = (added, gained) if added else (removed, lost)
        return bool(wanted) and 2 * (wanted & found).total() >= wanted.total()

    def is_with_other_line_ends(self, content: bytes, blob: Entry) -> bool:
        return hash_bytes(content.replace(b"\r\n", b"\n"), self._repo.algorithm) == blob.oid
