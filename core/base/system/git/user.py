"""Running git as the user would, with their config, hooks and filters.

This uses only GitPython's command interface. Its own readers fail on SHA-256, on index version 4 and on names that are
not UTF-8, and its commits are not signed.
"""

import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import GitError
from sssf.core.base.text import decode, encode

# A command that is started from a git hook or alias inherits these, which would aim git at the wrong work tree.
LOCATION_VARIABLES = {
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
}
_SETTINGS = ("gc.auto=0", "maintenance.auto=false", "advice.detachedHead=false")
_OUR_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "sssf"), ("EMAIL", "sssf@localhost"))
}


def environment(whole: Mapping[str, str] = os.environ) -> dict[str, str]:
    """The user's own environment, less what would point git away from the current folder."""
    return {name: value for name, value in whole.items() if name not in LOCATION_VARIABLES}


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def error(self) -> str:
        """The end of what git said, without its hints."""
        lines = f"{self.out}\n{self.err}".splitlines()
        return "\n".join(line for line in lines if line.strip() and not line.startswith("hint:"))[-1500:]


class StatusRow(NamedTuple):
    """One line of `git status`. An untracked repository's path ends in a slash."""

    path: str
    staged: str
    unstaged: str

    @property
    def is_untracked(self) -> bool:
        return self.unstaged == "?"


class WorkTree:
    """Runs git in one work tree. `attempt` returns a failure, and `run` raises it."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)

    def attempt(
        self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None, own_group: bool = False
    ) -> Result:
        """With `own_group`, the terminal's signals do not reach git. Git has ended when this returns or raises."""
        try:
            from git import Git
        except ImportError as error:
            # GitPython looks for git when it is imported.
            if error.name:
                raise
            raise GitError("git is not on PATH") from error
        if not self.root.is_dir():
            raise GitError(f"{self.root} is gone")
        # GitPython can add to the environment, but not take from it.
        unset = [f"-u{name}" for name in LOCATION_VARIABLES & os.environ.keys()]
        options = [word for setting in _SETTINGS for word in ("-c", setting)]
        started = Git(self.root).execute(
            [*(["env", *unset] if unset else []), "git", *options, *arguments],
            as_process=True,
            istream=subprocess.PIPE,
            env={"GIT_OPTIONAL_LOCKS": "0", **(env or {})},
            process_group=0 if own_group else None,
        )
        process = started.proc
        assert process
        try:
            out, err = process.communicate(encode(stdin))
        except BaseException:
            with suppress(ProcessLookupError):
                (os.killpg if own_group else os.kill)(process.pid, signal.SIGTERM)
            process.wait()
            raise
        return Result(process.returncode, decode(out).removesuffix("\n"), decode(err).removesuffix("\n"))

    def run(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
        result = self.attempt(*arguments, stdin=stdin, env=env)
        if result.status:
            raise GitError(f"git {arguments[0]} failed: {result.error}")
        return result.out

    def names(self, command: str, *arguments: str) -> list[str]:
        return self.run(command, "-z", *arguments).split("\0")[:-1]

    def commit_of(self, revision: str) -> str:
        """Empty if there is none."""
        return self.attempt("rev-parse", "--quiet", "--verify", f"{revision}^{{commit}}").out

    @property
    def branch(self) -> str:
        """Empty if HEAD is detached."""
        return self.attempt("symbolic-ref", "--quiet", "HEAD").out.removeprefix("refs/heads/")

    def is_ancestor(self, old: str, new: str) -> bool:
        return not self.attempt("merge-base", "--is-ancestor", old, new).status

    def differing(self, *commits: str) -> list[str]:
        return self.names("diff", "--name-only", "--no-renames", "--no-relative", *commits, "--")

    def dirty(self) -> list[StatusRow]:
        lines = self.names(
            "status", "--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty"
        )
        return [StatusRow(path=line[len("XY ") :], staged=line[0], unstaged=line[1]) for line in lines]

    def submodules(self) -> list[str]:
        entries = (line.partition("\t") for line in self.names("ls-files", "--stage"))
        return [path for entry, _, path in entries if entry.startswith("160000 ")]

    def blob_id(self, path: str) -> str:
        """The id that git would give this file or link, after its filters. Empty if one of those fails."""
        if (self.root / path).is_symlink():
            return self.run("hash-object", "--stdin", stdin=os.readlink(self.root / path))
        return self.attempt("hash-object", "--", path).out

    def git_path(self, name: str) -> Path:
        return self.root / self.run("rev-parse", "--git-path", name)

    @property
    def operation(self) -> str:
        """The merge, rebase or the like that is in progress."""
        folder = Path(self.run("rev-parse", "--absolute-git-dir"))
        marks = {
            "rebase-merge": "rebase",
            "rebase-apply": "rebase",
            "MERGE_HEAD": "merge",
            "CHERRY_PICK_HEAD": "cherry-pick",
            "REVERT_HEAD": "revert",
        }
        return next((name for mark, name in marks.items() if (folder / mark).exists()), "")

    def holder_of(self, branch: str) -> Path | None:
        """The work tree that has this branch checked out."""
        for entry in self.run("worktree", "list", "--porcelain").split("\n\n"):
            lines = entry.split("\n")
            folder = Path(lines[0].removeprefix("worktree "))
            if f"branch refs/heads/{branch}" in lines and folder.is_dir():
                return folder.resolve()
        return None

    def stage(self, paths: list[str], env: Mapping[str, str] | None = None) -> None:
        """Make the index agree with the disk at these paths."""
        gone = {path for path in paths if any((self.root / above).is_symlink() for above in Path(path).parents[:-1])}
        present = [path for path in paths if path not in gone]
        for options, chosen in ((["--force-remove"], gone), (["--add", "--remove", "--replace"], present)):
            if chosen:
                listing = "".join(f"{path}\0" for path in chosen)
                self.run("update-index", *options, "-z", "--stdin", stdin=listing, env=env)

    def commit_aside(self, tree: str, parent: str, message: str) -> str:
        """A commit for our own bookkeeping: on no branch, unsigned, and past no hook."""
        return self.run("commit-tree", "--no-gpg-sign", "-p", parent, tree, stdin=f"{message}\n", env=_OUR_IDENTITY)

    def commit_aside_if_changed(self, tree: str, parent: str, message: str) -> str:
        """The same, but returns the parent if it has this tree already."""
        if tree == self.run("rev-parse", f"{parent}^{{tree}}"):
            return self.commit_of(parent)
        return self.commit_aside(tree, parent, message)

    def commit_index(self, message: str) -> str:
        """The same for what is staged, on the current branch. Returns the branch's tip."""
        head = self.commit_of("HEAD")
        commit = self.commit_aside_if_changed(self.run("write-tree"), head, message)
        self.run("update-ref", "-m", f"sssf: {message}", "HEAD", commit, head)
        return commit
