"""Committing what a run changed, and nothing of the user's own staged or unstaged work."""

import os
import re
import stat
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.output import Echo, Tail
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import Limits
from sssf.core.errors import Denial
from sssf.core.protocol.events import AgentActed
from sssf.core.text import decode, encode, storable, visible
from sssf.core.tree.entry import Delta, Entry, Kind, same
from sssf.core.tree.git import command as git
from sssf.core.tree.git import refs
from sssf.core.tree.git.index import Index
from sssf.core.tree.hashing import hash_bytes
from sssf.core.tree.merge import carry

TRAILER = "Sssf-"
_IN_PROGRESS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_TIME_FOR_HOOKS = 1800


class Blob(NamedTuple):
    mode: str
    oid: str


class _Tangled(Exception):
    """The run's change and the user's touch the same lines."""


class Committer:
    def __init__(self, phase: Phase) -> None:
        self._phase, self._store = phase, phase.run.workspace.store
        self._root, self._snapshot = phase.run.config.root, phase.real.snapshot
        self._repo = self._snapshot.repos[""].dirs
        self._head = refs.head_commit(refs.read(self._repo))
        self._tree = self._files_of(self._head)
        self.goals: dict[str, Blob | None] = {}
        self._staged: dict[str, Blob | None] = {}
        self._shared: set[str] = set()

    def _git(self, *arguments: str, stdin: bytes = b"", env: dict[str, str] | None = None) -> bytes:
        return git.git(*arguments, cwd=self._root, stdin=stdin, env=env)

    def _files_of(self, commit: str | None) -> dict[str, Blob]:
        listing = decode(self._git("ls-tree", "-r", "-z", commit)) if commit else ""
        items = (item.partition("\t") for item in listing.split("\0")[:-1])
        return {path: Blob(*record.split()[::2]) for record, _, path in items}

    def plan(self, deltas: Iterable[Delta]) -> None:
        """Work out the commit and the index that follows it. Raises if it cannot be had; changes neither."""
        if begun := next((name for name in _IN_PROGRESS if os.path.exists(f"{self._repo.git_dir}/{name}")), None):
            raise PhaseFailed(f"nothing was committed, since a merge or rebase is in progress (.git/{begun})")
        index, tangled = Index.on_disk(self._store, self._repo).records(), []
        for path, edits in self._committable(deltas).items():
            committed = goal = self._tree.get(path)
            record = index.get(path, "").split()
            try:
                for edit in edits:
                    before = self._blob(path, edit.old, committed)
                    if before != goal:
                        self._shared.add(path)
                    goal = self._carry(before, self._blob(path, edit.new, committed, edit.old), goal)
                if len(record) > 4 or record[3:] not in ([], ["0"]):
                    raise _Tangled
                if goal != committed:
                    staged = Blob(*record[1:3]) if record and record[0] != "I" else None
                    # A version that the agent staged along the way is not the user's staged work.
                    by_agent = path not in self._shared and index.get(path) != self._staged_at_first.get(path)
                    self._staged[path] = goal if by_agent else self._carry(committed, goal, staged)
                    self.goals[path] = goal
            except _Tangled:
                tangled.append(path)
        if tangled:
            raise PhaseFailed(
                f"nothing was committed: in {', '.join(tangled)}, the run's change cannot be separated from your own"
                " uncommitted work. Both are still in the tree."
            )

    @cached_property
    def _staged_at_first(self) -> dict[str, str]:
        return (self._phase.run.origin or self._snapshot).repos[""].index.records()

    def _committable(self, deltas: Iterable[Delta]) -> dict[str, list[Delta]]:
        by_path: dict[str, list[Delta]] = defaultdict(list)
        for delta in deltas:
            edits = by_path[delta.path]
            if edits and same(edits[-1].after, delta.before):
                edits[-1] = edits[-1]._replace(after=delta.after)
            else:
                edits.append(delta)
        inner = tuple(prefix for prefix in self._snapshot.repos if prefix)
        new = [path for path, edits in by_path.items() if path not in self._tree and os.path.lexists(self._root / path)]
        asked = encode("".join(f"./{path}\0" for path in new if not path.startswith(inner)))
        answer = git.attempt("check-ignore", "-z", "--stdin", cwd=self._root, env=git.PLAIN_PATHS, stdin=asked).stdout
        ignored = {path.removeprefix("./") for path in decode(answer).split("\0")}
        if nested := [path for path in by_path if path.startswith(inner)]:
            self._phase.warn(f"not committed, being in a submodule or nested repository: {', '.join(nested[:10])}")
        return {path: edits for path, edits in by_path.items() if path not in ignored and not path.startswith(inner)}

    def _blob(
        self, path: str, entry: Entry | None, committed: Blob | None, earlier: Entry | None = None
    ) -> Blob | None:
        """The entry as git would store it, with the user's filters and line-ending rules."""
        if not entry or not entry.has_bytes:
            return None
        mode = "120000" if entry.is_link else "100755" if entry.mode & stat.S_IXUSR else "100644"
        mode_changed = earlier is not None and (earlier.mode ^ entry.mode) & stat.S_IXUSR
        if committed and committed.mode.startswith("100") and not entry.is_link and not mode_changed:
            mode = committed.mode
        if committed and entry.oid == committed.oid:
            return Blob(mode, entry.oid)
        # Git leaves CRLF alone in a file that was committed with it.
        raw = entry.is_link or bool(earlier and committed and earlier.oid == committed.oid and self._has_crlf(earlier))
        how = "--no-filters" if raw else f"--path={path}"
        return Blob(mode, git.line(self._git("hash-object", "-w", how, "--stdin", stdin=self._store.read(entry.oid))))

    def _has_crlf(self, entry: Entry) -> bool:
        return b"\r\n" in self._store.read(entry.oid)

    def _carry(self, before: Blob | None, after: Blob | None, onto: Blob | None) -> Blob | None:
        if onto in (before, after):
            return after
        if before == after:
            return onto
        if not (before and after and onto):
            raise _Tangled
        merged = carry(*(self._git("cat-file", "blob", blob.oid) for blob in (before, after, onto)))
        if merged is None:
            raise _Tangled
        oid = git.line(self._git("hash-object", "-w", "--no-filters", "--stdin", stdin=merged))
        return Blob(after.mode if after.mode != before.mode else onto.mode, oid)

    def commit(self, message: str, trailers: list[tuple[str, str]], exact: bool = False) -> str:
        """Through `git commit` on an index of our own, so the user's hooks and signing apply."""
        phase, output, echo = self._phase, Tail(2000), Echo(self._phase.notify)

        def listen(chunk: bytes, is_error: bool) -> None:
            output.add(chunk)
            echo(chunk, is_error)

        # An agent wrote the message, so it may not bring trailers of ours with it.
        body = re.sub(rf"(?im)^\s*{TRAILER}.*$", "", storable(message).replace("\0", "")).strip() or "sssf: changes"
        text = body + "\n\n" + "".join(f"{TRAILER}{name}: {visible(value)}\n" for name, value in trailers)
        phase.notify(AgentActed("command", f"git commit: {body.splitlines()[0]}"))
        with tempfile.TemporaryDirectory(dir=self._store.scratch) as folder:
            own = {"GIT_INDEX_FILE": f"{folder}/index"}
            self._git("read-tree", self._head or "--empty", env=own)
            nothing = Blob("0", "0" * len(hash_bytes(b"", self._repo.algorithm)))
            lines = sorted((blob or nothing, path) for path, blob in self.goals.items())
            listing = "".join(f"{blob.mode} {blob.oid}\t{path}\0" for blob, path in lines)
            self._git("update-index", "-z", "--index-info", stdin=encode(listing), env=own)
            argv = ["git", "commit", "--quiet", "--cleanup=whitespace", "--file=-"]
            limits = Limits(_TIME_FOR_HOOKS)
            status = phase.execute(argv, str(self._root), git.user_environment() | own, text.encode(), limits, listen)
        made = refs.head_commit(refs.read(self._repo))
        if status or not made or made == self._head:
            raise PhaseFailed(f"git commit failed, so nothing was committed: {output.text.strip()[-800:]}")
        self._verify(made, exact)
        return made

    def _verify(self, made: str, exact: bool) -> None:
        """A hook may reformat the run's own files. It may not add other paths, or the user's part of a shared one."""
        tree, planned = self._files_of(made), self._tree | self.goals
        differing = [path for path in tree.keys() | planned.keys() if tree.get(path) != planned.get(path)]
        stray = sorted(path for path in differing if exact or path not in self.goals or path in self._shared)
        try:
            if stray:
                reason = f"a hook changed {', '.join(stray[:10])} in the commit, so the commit was taken back"
                raise PhaseFailed(reason, Denial.PROPOSAL_CHANGED if exact else None)
            staged = self._staged | {path: tree.get(path) for path in differing}
            records = {path: blob and f"H {blob.mode} {blob.oid} 0" for path, blob in staged.items()}
            Index.on_disk(self._store, self._repo).rewrite(records, str(self._root))
        except Exception:
            self._git("update-ref", "HEAD", self._head, made) if self._head else self._git("update-ref", "-d", "HEAD")
            raise
        git.attempt("update-index", "-q", "--refresh", cwd=self._root)


def commit_phase(
    phase: Phase, deltas: list[Delta], message: str, trailers: Sequence[tuple[str, str]] = (), exact: bool = False
) -> str | None:
    committer = Committer(phase)
    committer.plan(delta for delta in deltas if delta.kind is Kind.FILE)
    if not committer.goals:
        return None
    who = [("Run", phase.run.id), ("Actor", phase.run.workspace.actor)]
    made = committer.commit(message, [*who, *trailers], exact)
    phase.describe(commit=made)
    phase.event(
        "log",
        "commit",
        {"sha": made, "message": message, "paths": list(committer.goals), "trailers": [*who, *trailers]},
    )
    return made
