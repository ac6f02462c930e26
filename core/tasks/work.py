"""What in a task's worktree is the task's work."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from sssf.core.base.model.entry import ancestors
from sssf.core.base.policy import tools
from sssf.core.base.policy.boundary import Facts, Rule
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.tasks.task import Task
from sssf.core.tasks.work_tree import Dirty, WorkTree

COPIED = ""


def config_of(task: Task, config_file: str | None = None) -> Config:
    """The checkout's, committed or not, applied to the worktree."""
    given = config_file or task.config_file
    config = Config.load(Path(task.checkout), Path(given) if given else None)
    root = Path(task.worktree)
    present = (path for path in task.replayed if os.path.lexists(root / path))
    untouched = tuple(path for path in present if stat_of(root / path) == task.replayed[path])
    return replace(config, root=root, checkout=config.root, fence=task.fence, agent_made=untouched)


def stat_of(place: Path) -> str:
    status = place.lstat()
    return f"{status.st_size} {status.st_mtime_ns}"


@dataclass
class Uncommitted:
    """`repositories` are nested ones, which no commit can take."""

    work: list[Dirty] = field(default_factory=list)
    repositories: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return [each.path for each in self.work]

    @property
    def unstaged(self) -> list[str]:
        return [each.path for each in self.work if each.unstaged != " "]


def uncommitted(tree: WorkTree, config: Config, prepared: Mapping[str, str]) -> Uncommitted:
    """All but what was there before the agent, and what tools leave lying about."""
    boundary = config.boundary(Agent(name="git"))
    found = Uncommitted()

    def is_litter(path: str) -> bool:
        place = tree.root / path
        if not os.path.lexists(place) or (path in prepared and prepared[path] in (COPIED, stat_of(place))):
            return True
        if any((tree.root / folder / "pyvenv.cfg").exists() for folder in ancestors(path)):
            return True
        is_noise = boundary.judge(path, Facts()).rule in (Rule.IGNORED, Rule.RUNTIME)
        return is_noise or tools.owns(path, is_empty=not place.lstat().st_size)

    for each in tree.dirty():
        if each.is_untracked and each.path.endswith("/"):
            found.repositories.append(each.path)
        elif not (each.is_untracked and is_litter(each.path)):
            found.work.append(each)
    return found


def submodules_with_work(tree: WorkTree) -> list[str]:
    """Those with files or commits that cannot be fetched again."""
    if not (tree.root / ".gitmodules").exists():
        return []
    own = "git status --porcelain --ignored; git rev-list -1 --all --not --remotes --tags"
    script = f'test -z "$({own})" || printf "%s\\0" "$displaypath"'
    answer = tree.attempt("submodule", "--quiet", "foreach", "--recursive", script)
    return ["its submodules"] if answer.status else answer.out.split("\0")[:-1]


def tree_with(tree: WorkTree, work: Uncommitted) -> str:
    """The id of a tree that has this work, made without touching the index."""
    with tempfile.TemporaryDirectory(prefix="sssf-") as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        if (index := tree.git_path("index")).exists():
            shutil.copy2(index, env["GIT_INDEX_FILE"])
        tree.stage(work.unstaged, env)
        return tree.run("write-tree", env=env)


def fork_point(task: Task, tree: WorkTree, tip: str) -> str:
    """The commit after which the task's own begin, given the tip of the branch that it lands on."""
    if tree.is_ancestor(task.base, "HEAD") and not tree.is_ancestor(task.base, tip):
        return task.base
    return tree.attempt("merge-base", tip, "HEAD").out or task.base


def tip_of_target(task: Task) -> str:
    return WorkTree(task.checkout).commit_of(task.target)


def changed_paths(task: Task, config: Config) -> list[str]:
    tree = WorkTree(task.worktree)
    committed = tree.differing(fork_point(task, tree, tip_of_target(task) or task.start), "HEAD")
    return sorted({*committed, *uncommitted(tree, config, task.prepared).paths})


def patch_of(task: Task) -> str:
    """All that landing would bring. Secret files are left out."""
    tree = WorkTree(task.worktree)
    config = config_of(task)
    fork = fork_point(task, tree, tip_of_target(task) or task.start)
    now = tree_with(tree, uncommitted(tree, config, task.prepared))
    secrets = filter(config.boundary(Agent(name="git")).looks_secret, tree.differing(fork, now))
    excluded = (f":(exclude,literal){path}" for path in secrets)
    patch = tree.run("diff-tree", "-r", "--patch", "--no-renames", fork, now, "--", *excluded)
    return f"{patch}\n" if patch else ""
