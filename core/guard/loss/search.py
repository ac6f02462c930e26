"""One question about content that has left its path: is it anywhere now?"""

import os
from contextlib import suppress
from functools import cached_property, lru_cache

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.diff import FEWEST_IN_A_BLOCK, is_binary
from sssf.core.base.model.entry import Delta, Entry, join, same
from sssf.core.base.system.own_files import read_start
from sssf.core.base.text import name_or_count
from sssf.core.guard.judge import Fate
from sssf.core.guard.loss.archives import is_regular
from sssf.core.guard.loss.as_left import BY_SOMEONE_ELSE, AsLeft
from sssf.core.guard.loss.encodings import in_utf_8
from sssf.core.guard.loss.namesakes import Namesakes
from sssf.core.guard.loss.similarity import DISTINCTIVE, has_most_lines, is_undone, lines_of, what_is_gone
from sssf.core.guard.loss.written import WrittenFiles
from sssf.core.guard.scanner import Scanner
from sssf.core.guard.snapshot.scope import SnapshotFacts
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.hashing import SMALL, hash_path

_IN_GIT = Fate("Your uncommitted work is in a stash or a commit.")


class ContentSearch:
    """For a file of the work tree. It looks in the written files, in new commits and stashes, and beside the file."""

    def __init__(self, scanner: Scanner, origin: SnapshotFacts, written: WrittenFiles) -> None:
        self._origin = origin
        self._written = written
        self._scope = scanner.scope
        self._differences = scanner.differences
        self._git = scanner.git
        self._store = scanner.snapshotter.store
        self._algorithm = origin.snapshot.algorithm
        self.as_left = AsLeft(scanner)
        self._namesakes = lru_cache(64)(self._list_namesakes)

    def find(self, file: Delta, work: Entry, committed: str | None) -> Fate | None:
        """`work` is the user's version of this changed file, and `committed` the id of HEAD's or the index's."""
        if found := self._find_now(file, work, committed):
            return found
        is_left = self.as_left.has(file.path, work, [committed, *self.committed_versions(file.path)])
        return Fate(BY_SOMEONE_ELSE) if is_left else None

    def _find_now(self, file: Delta, work: Entry, committed: str | None) -> Fate | None:
        path = file.path
        if work.size and (new_path := self._differences.new_path_of(work)) not in ("", path):
            return Fate(f"Moved to {new_path}.", moved_to=new_path)
        if self._git.has_kept(path, work.oid, self._origin.as_tracked(path)[0]):
            return _IN_GIT
        if not is_regular(work):
            return None
        if original := self._checkout_with(path, work):
            return Fate(f"This was a copy of the file in {original}.")
        if not committed and (original := self._original_beside(path, work)):
            return Fate(f"This was a copy of {original}.")
        if work.size and (homes := self._written.with_all_of(path, f"{self._store.blobs}/{work.oid}", work)):
            return Fate(f"Its content is in {name_or_count(homes)}.", moved_to=homes[0])
        if work.size > SMALL and not committed:
            homes = self._written.with_most_of(path, f"{self._store.blobs}/{work.oid}", work.size)
            return Fate(f"Moved to {homes[0]}.", moved_to=homes[0]) if homes else None
        with suppress(*EXPECTED):
            return self._find_lines(file, work, committed)
        return None

    def committed_versions(self, path: str) -> list[str | None]:
        """What HEAD has had at this path during the run, whoever moved it. A line in any of these is not the user's."""
        repo, inner = self._origin.as_tracked(path)
        states = (repo, self._scope.as_tracked(path)[0], self._git.with_baseline_refs(repo))
        found = [state.committed(inner) for state in states]
        found += filter(None, [self._git.followed_version(path), self._git.on_present_branch(path)])
        return list(dict.fromkeys(found))

    def _original_beside(self, path: str, work: Entry) -> str:
        """Only a file that is named as a copy can be spared. Any other may be needed under its own name."""
        folder, name = os.path.split(path)
        for original in (join(folder, each) for each in self._namesakes(folder).originals_of(name)):
            now = self._differences.live.entry(original)
            if now and work.oid and now.oid == work.oid:
                return original
        return ""

    def _list_namesakes(self, folder: str) -> Namesakes:
        listed = self._scope.snapshot.manifest.get(folder)
        return Namesakes(listed.names if listed else ())

    @cached_property
    def _source_checkouts(self) -> list[str]:
        """Those from which a linked worktree may have copied its files. Tasks lie side by side, and do not count."""
        dirs = self._origin.snapshot.repos[""].dirs
        if dirs.git_dir == dirs.common_dir:
            return []
        beside = os.path.dirname(self._origin.root)
        found = refs.work_trees(dirs).items()
        return [root for git_dir, root in found if git_dir == dirs.common_dir or os.path.dirname(root) != beside]

    def _checkout_with(self, path: str, work: Entry) -> str:
        link = self._origin.snapshot.manifest.entry(".git")
        # A copy keeps its source's time. So an ignored file that is older than the worktree has not been edited here.
        is_untouched_copy = bool(link and work.mtime < link.mtime and self._origin.facts(path).ignored)
        for checkout in self._source_checkouts:
            place = f"{checkout}/{path}"
            with suppress(OSError):
                if is_regular(theirs := Entry.of(os.lstat(place))):
                    can_compare = theirs.size == work.size <= self._written.most_read
                    if is_untouched_copy or (can_compare and hash_path(place, work.size, self._algorithm) == work.oid):
                        return checkout
        return ""

    def _find_lines(self, file: Delta, work: Entry, committed: str | None) -> Fate | None:
        """Whether the user's lines live on, in what is left of the file and in the places that took some of them."""
        if not 0 < work.size <= SMALL:
            return None
        repo, inner = self._origin.as_tracked(file.path)
        in_git = list(map(in_utf_8, self._git.kept_versions(file.path, repo)))
        kept_lines = self._git.kept_lines(file.path, repo)
        if not in_git and not kept_lines and not self._written.has_lines:
            return None
        if is_binary(text := in_utf_8(self._store.read(work.oid))):
            return None
        bases = filter(None, dict.fromkeys([committed, *self.committed_versions(file.path)]))
        base = b"\n".join(in_utf_8(self._store.read(oid)) for oid in bases)
        lines, in_base = lines_of(text), set(lines_of(base))
        at_first = self._origin.snapshot.committed(file.path)
        is_on_staged = committed and committed == repo.staged_blob(inner)
        first = in_utf_8(self._store.read_or_empty(committed if is_on_staged else at_first and at_first.oid))
        in_git = [version for version in in_git if not is_undone(text, version, first)]
        # A commit of the agent's that repeats someone else's is among the bases, and would hide its own edits.
        is_on_first = same(work, self._origin.snapshot.manifest.entry(file.path))
        if is_on_first and any(has_most_lines(text, version, first) for version in in_git):
            return _IN_GIT
        # They may have been moved to another file, and then committed or stashed.
        moved = [line for line in lines if line in kept_lines]
        if sum(len(line) >= DISTINCTIVE for line in set(moved) - in_base) >= FEWEST_IN_A_BLOCK:
            in_git.append(b"\n".join(moved))
        stayed = in_utf_8(read_start(f"{self._origin.root}/{file.path}", SMALL)) if is_regular(file.new) else b""
        # The committed lines are put in, since a new file's share of them would otherwise be missed.
        kept = b"\n".join(each for each in (stayed, base, *in_git) if not is_binary(each))
        if in_git and not what_is_gone(text, kept, base, repeated=first):
            return _IN_GIT
        homes = self._written.with_lines_of(file.path, text, base, kept, is_removed=not file.new, first=first)
        return Fate(f"Moved to {homes[0]}.", moved_to=homes[0]) if homes else None
