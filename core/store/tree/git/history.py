"""Whether a repository still has all the history that it had at its baseline."""

import os
import re
from contextlib import suppress
from pathlib import Path

from sssf.core.base.errors import GitError, StoreError
from sssf.core.base.lazy_regex import regex
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.store.tree.git import objects, refs
from sssf.core.store.tree.git.state import GitState

_LFS_POINTER = regex(rb"\noid sha256:([0-9a-f]{64})\n")
_LARGEST_POINTER = 1024


class HistoryCheck:
    """`damage` is what the last check found, in words. It is empty while the history is whole."""

    def __init__(self, base: GitState) -> None:
        self._base = base
        self._last_checked: object = None
        self._gone_matters = False
        self.damage = ""

    def check(self, now: GitState) -> str:
        base = self._base
        try:
            gone, rewritten = objects.damage(base.store, base.dirs, base.objects, base.held_at)
        except StoreError:
            return ""
        # Damage may have been seen with refs that were read just before a prune.
        if (checked := (gone, now.lenders, self._gone_matters and now.refs)) != self._last_checked:
            # A repack removes object files too, and may end the borrowing, so git must say whether any object went.
            may_lack = bool(gone) or now.lenders != base.lenders
            # A prune takes what no ref leads to any more. Whether those refs should have moved is judged by itself.
            states = [base, now] if now.refs and now.identity == base.identity else [base]
            self._gone_matters = may_lack and all(self._is_incomplete(state, gone) for state in states)
            self._last_checked = checked
        if self._gone_matters or not os.path.isdir(f"{base.dirs.common_dir}/objects"):
            self.damage = "commits or files are missing from the history"
        elif rewritten:
            self.damage = f"files that hold the history were rewritten, such as {min(rewritten)}"
        else:
            self.damage = ""
        return self.damage

    def _is_incomplete(self, state: GitState, gone: set[str]) -> bool:
        try:
            # With any `--missing` option, a new git passes over a ref whose commit is gone.
            self._rev_list(state, "--objects", "--quiet", "--exclude-promisor-objects", "--indexed-objects")
        except GitError:
            return True
        return self._lacks_lfs_objects(state, {os.path.basename(name) for name in gone if name.startswith("lfs/")})

    def _lacks_lfs_objects(self, state: GitState, gone: set[str]) -> bool:
        """`git lfs prune` spares what is checked out and what no remote has. Anything else can be fetched again."""
        if not gone:
            return False
        env = git.inside(self._base.dirs)
        small = ("--objects", "--no-object-names", "--missing=allow-any", f"--filter=blob:limit={_LARGEST_POINTER}")
        wanted = git.git("rev-list", *small, "--indexed-objects", env=env)
        wanted += self._rev_list(state, *small, "--not", "--remotes")
        pointers = _LFS_POINTER.findall(git.git("cat-file", "--batch", env=env, stdin=wanted))
        return not gone.isdisjoint(map(decode, pointers))

    def _rev_list(self, state: GitState, *options: str) -> bytes:
        """From each of its refs, as deep as the history went at the baseline."""
        base = self._base
        shallow = base.files.get(f"{base.dirs.common_dir}/shallow")
        depth = {"GIT_SHALLOW_FILE": str(base.store.blobs / shallow.oid) if shallow else os.devnull}
        tips = "".join(f"{tip}\n" for tip in refs.tips(state.refs))
        return git.git("rev-list", "--stdin", *options, env=git.inside(base.dirs) | depth, stdin=tips.encode())

    def mended_shallow_list(self) -> list[str] | None:
        """The commits that .git/shallow should name, or None if it hides nothing that the baseline had.

        A commit whose parents were never fetched must stay in the list, or git would call the history corrupt.
        """
        base = self._base
        place = f"{base.dirs.common_dir}/shallow"
        held = base.files.get(place)
        old = set(decode(base.store.read(held.oid)).split()) if held else set()
        new: set[str] = set()
        with suppress(OSError):
            new = set(decode(Path(place).read_bytes()).split())
        added = new - old
        if held and added:
            added &= set(decode(self._rev_list(base)).split())
        cut = {commit for commit in added if self._has_parents(commit) is not False}
        dangling = {commit for commit in old - new if self._has_parents(commit) is False}
        return sorted(new - cut | dangling) if cut or dangling else None

    def _has_parents(self, commit: str) -> bool | None:
        """None if there is no such commit."""
        env = git.inside(self._base.dirs)
        found = git.attempt("cat-file", "commit", "--end-of-options", commit, env=env)
        if found.returncode:
            return None
        parents = re.findall(rb"^parent (\w+)$", found.stdout.partition(b"\n\n")[0], re.MULTILINE)
        return b"missing" not in git.git("cat-file", "--batch-check", env=env, stdin=b"\n".join(parents))
