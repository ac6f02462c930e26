"""Reading and editing an index through git, in a scratch repository that has none of the user's config."""

import os
import re
import shutil
import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.entry import Entry
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.text import decode, encode
from sssf.core.store.tree.git import locks
from sssf.core.store.tree.store import Store

_DETAILED = regex(rb"([^\0]+)\0  ctime: .*\n  mtime: (\d+:\d+)\n  dev: .*\n  uid: .*\n  size: (\d+)\tflags: (\w+)\n")
_INTENT_TO_ADD = 1 << 29
_SUBMODULE = "160000"


@contextmanager
def scratch_repository(store: Store, repo: GitDirs, *more_objects: str) -> Iterator[dict[str, str]]:
    """Variables for a repository that sees the held and the present objects, and an empty work tree."""
    # Without the witness, an agent can remove it.
    store.scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=store.scratch) as folder:
        git.make_bare(Path(folder, "git"), repo.algorithm)
        os.mkdir(f"{folder}/tree")
        sources = (f"{store.pool(repo.algorithm)}/objects", f"{repo.common_dir}/objects", *more_objects)
        Path(folder, "git/objects/info/alternates").write_bytes(encode("".join(f"{each}\n" for each in sources)))
        yield {"GIT_DIR": f"{folder}/git", "GIT_WORK_TREE": f"{folder}/tree", **git.NO_USER_CONFIG}


def is_index_file(name: str) -> bool:
    return name == "index" or name.startswith("sharedindex.")


class Index:
    """A path's record is one line for each stage: `tag mode oid stage`, with the tags of `ls-files -v`.

    The tag I is ours, for `git add --intent-to-add`.
    """

    def __init__(self, store: Store, repo: GitDirs, files: Mapping[str, str]) -> None:
        self._store = store
        self._repo = repo
        self._files = files

    @classmethod
    def on_disk(cls, store: Store, repo: GitDirs) -> "Index":
        names = filter(is_index_file, os.listdir(repo.git_dir))
        return cls(store, repo, {name: f"{repo.git_dir}/{name}" for name in names})

    def _list(self, *options: str) -> bytes:
        if "index" not in self._files:
            return b""
        if len(self._files) == 1:
            # Only a split index needs a repository of its own. A sparse one is listed from the trees that it names.
            env = git.NO_USER_CONFIG | git.also_reading(f"{self._repo.common_dir}/objects")
            env |= {"GIT_DIR": str(self._store.pool(self._repo.algorithm)), "GIT_INDEX_FILE": self._files["index"]}
            return git.git("ls-files", "-z", *options, env=env)
        with scratch_repository(self._store, self._repo) as env:
            for name, place in self._files.items():
                os.symlink(place, f"{env['GIT_DIR']}/{name}")
            return git.git("ls-files", "-z", *options, cwd=env["GIT_WORK_TREE"], env=env)

    @cached_property
    def _paths(self) -> list[bytes]:
        return self._list().split(b"\0")[:-1]

    def _first_from(self, path: bytes) -> bytes:
        position = bisect_left(self._paths, path)
        return self._paths[position] if position < len(self._paths) else b""

    def tracks(self, path: str) -> bool:
        return self._first_from(raw := encode(path)) == raw

    def tracks_below(self, folder: str) -> bool:
        return self._first_from(raw := encode(folder + "/")).startswith(raw) or self.tracks(folder)

    @cached_property
    def _details(self) -> list[tuple[bytes, bytes, bytes, bytes]]:
        return _DETAILED.findall(self._list("--stage", "-v", "--debug"))

    @cached_property
    def lines(self) -> frozenset[bytes]:
        if "index" not in self._files:
            return frozenset()
        with open(self._files["index"], "rb") as file:
            version = file.read(8)[7:]
        if version == b"\2" and len(self._files) == 1:
            # Version 2 has no room for the flag that only the slow listing shows.
            return frozenset(self._list("--stage", "-v").split(b"\0")[:-1])
        return frozenset(
            b"I" + line[1:] if int(flags, 16) & _INTENT_TO_ADD else line for line, _, _, flags in self._details
        )

    def records(self) -> dict[str, str]:
        return _by_path(self.lines)

    def differences(self, later: "Index") -> dict[str, tuple[str | None, str | None]]:
        if not (changed := _by_path(self.lines ^ later.lines)):
            return {}
        old = _by_path(self.lines - later.lines)
        new = _by_path(later.lines - self.lines)
        if any(not record.endswith(" 0") for record in changed.values()):
            old = self.records()
            new = later.records()
        return {path: (old.get(path), new.get(path)) for path in changed}

    @cached_property
    def _stats(self) -> dict[bytes, tuple[bytes, bytes, int]]:
        fields = ((line.split(b"\t", 1), mtime, size) for line, mtime, size, _ in self._details)
        return {path: (record.split()[2], mtime, int(size)) for (record, path), mtime, size in fields}

    def vouches(self, path: str, entry: Entry, oid: str) -> bool:
        """Whether git last saw this very file as that blob. It answers for filters without running one."""
        mtime = b"%d:%d" % divmod(entry.mtime, 10**9)
        return self._stats.get(encode(path)) == (oid.encode(), mtime, entry.size % 2**32)

    def rewrite(self, records: Mapping[str, str | None], work_tree: str) -> None:
        """Set these paths' records in the repository's index, under git's own lock."""
        target = f"{self._repo.git_dir}/index"
        with scratch_repository(self._store, self._repo) as env:
            self._bring_back_pruned(records, env)
            edited = f"{env['GIT_DIR']}/index"
            with locks.index_lock(self._repo, work_tree) as lock:
                for name, place in Index.on_disk(self._store, self._repo)._files.items():
                    shutil.copyfile(place, f"{env['GIT_DIR']}/{name}")
                self._edit(records, env)
                Path(lock).write_bytes(Path(edited).read_bytes())
                if os.path.exists(target):
                    # Git distrusts entries as new as the index. A later mtime would make it trust them.
                    shutil.copystat(target, lock)
                os.replace(lock, target)

    def _bring_back_pruned(self, records: Mapping[str, str | None], env: dict[str, str]) -> None:
        """Git may prune content as soon as it is unstaged. A sparse checkout need not have what it leaves out."""
        stages = (line.split() for text in records.values() for line in (text or "").splitlines())
        wanted = "".join(f"{oid}\n" for tag, mode, oid, _ in stages if tag not in "ISs" and mode != _SUBMODULE)
        if not wanted:
            return
        own = env | {"GIT_OBJECT_DIRECTORY": f"{self._repo.common_dir}/objects"}
        answers = git.git("cat-file", "--batch-check=%(objectname)", "--buffer", env=own, stdin=wanted.encode())
        for oid in re.findall(r"(\w+) missing", decode(answers)):
            git.git("hash-object", "-w", "--stdin", env=own, stdin=self._store.read(oid))

    def _edit(self, records: Mapping[str, str | None], env: dict[str, str]) -> None:
        def run(*arguments: str, items: list[str]) -> None:
            if items:
                git.git(*arguments, cwd=env["GIT_WORK_TREE"], env=env, stdin=encode("\0".join(items) + "\0"))

        nothing = "0" * (40 if self._repo.algorithm == "sha1" else 64)
        stages = [(line[0], line[2:], path) for path, text in records.items() for line in (text or "").splitlines()]
        removals = [f"0 {nothing}\t{path}" for path in records]
        additions = [f"{stage}\t{path}" for tag, stage, path in stages if tag != "I"]
        run("update-index", "--no-split-index", "-z", "--index-info", items=removals + additions)
        for option, tags in (("--assume-unchanged", "hs"), ("--skip-worktree", "Ss")):
            run("update-index", option, "-z", "--stdin", items=[path for tag, _, path in stages if tag in tags])
        intended = {path: stage for tag, stage, path in stages if tag == "I"}
        for path, stage in intended.items():
            stand_in = Path(env["GIT_WORK_TREE"], path)
            stand_in.parent.mkdir(parents=True, exist_ok=True)
            if stage.startswith("120000"):
                stand_in.symlink_to("target")
            else:
                stand_in.touch(int(stage[3:6], 8))
        run("add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul", items=[*intended])


def _by_path(lines: frozenset[bytes]) -> dict[str, str]:
    records: dict[str, str] = {}
    for line in sorted(lines, key=lambda line: line.partition(b"\t")[0][-1:]):
        record, _, path = decode(line).partition("\t")
        records[path] = f"{records[path]}\n{record}" if path in records else record
    return records
