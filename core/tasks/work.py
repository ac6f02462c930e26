"""Telling a task's own work from the other files in its worktree."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from pathlib import Path

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import ancestors
from sssf.core.base.policy import tools
from sssf.core.base.policy.boundary import Facts, Rule
from sssf.core.base.system.git.user import StatusRow, WorkTree
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.tasks.task import Task

COPIED = ""


def config_of(task: Task, config_file: str | None = None) -> Config:
    """The checkout's config, committed or not, applied to the worktree."""
    given = config_file or task.config_file
    config = Config.load(Path(task.checkout), Path(given) if given else None)
    root = Path(task.worktree)
    untouched = tuple(path for path, stat in task.replayed.items() if stat_of(root / path) == stat)
    return replace(
        config, root=root, checkout=config.root, fence=task.fence, witness=task.witness, agent_made=untouched
    )


def stat_of(place: Path) -> str:
    if not os.path.lexists(place):
        return "missing"
    status = place.lstat()
    return f"{status.st_size} {status.st_mtime_ns}"


@dataclass
class Uncommitted:
    """`repositories` are nested ones, which no commit can take."""

    work: list[StatusRow] = field(default_factory=list)
    repositories: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return [each.path for each in self.work]

    @property
    def unstaged(self) -> list[str]:
        return [each.path for each in self.work if each.unstaged != " "]


def uncommitted(tree: WorkTree, config: Config, prepared: Mapping[str, str]) -> Uncommitted:
    """The uncommitted work. It leaves out what was there before the agent, and tools' own files."""
    boundary = config.boundary(Agent(name="git"))
    found = Uncommitted()

    def is_left_out(path: str) -> bool:
        place = tree.root / path
        if not os.path.lexists(place) or (path in prepared and prepared[path] in (COPIED, stat_of(place))):
            return True
        if any((tree.root / folder / "pyvenv.cfg").exists() for folder in ancestors(path)):
            return True
        # Such a link stands in for something that only the checkout has, such as node_modules.
        if config.checkout and link_into(tree.root, path, config.checkout / path):
            return True
        is_noise = boundary.judge(path, Facts()).rule in (Rule.IGNORED, Rule.RUNTIME)
        return is_noise or tools.owns(path, is_empty=not place.lstat().st_size)

    for each in tree.dirty():
        if each.is_untracked and is_left_out(each.path):
            continue
        if not each.path.endswith("/"):
            found.work.append(each)
        elif each.path not in prepared and os.listdir(tree.root / each.path) != [".git"]:
            found.repositories.append(each.path)
    return found


def link_into(root: Path, path: str, *places: str | Path) -> bool:
    """Whether this is a link that leaves the work tree, or is absolute, and leads into one of these places."""
    if not (root / path).is_symlink():
        return False
    target = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(root / path)))
    if not os.path.isabs(target) and target.split("/")[0] != "..":
        return False
    spellings = (Path(os.path.normpath(root / target)), Path(os.path.realpath(root / target)))
    return any(spelling.is_relative_to(place) for spelling in spellings for place in places)


def changes_in_submodules(tree: WorkTree, config: Config) -> dict[str, str]:
    """The uncommitted work in submodules at any depth, with each path's stat."""
    found: dict[str, str] = {}
    for folder in tree.submodules():
        submodule = WorkTree(tree.root / folder)
        if (submodule.root / ".git").exists():
            inner = changes_in_submodules(submodule, config)
            paths = uncommitted(submodule, config, {}).paths
        else:
            # Git does not see files in a submodule that was never checked out.
            inner = {}
            paths = os.listdir(submodule.root) if submodule.root.is_dir() else []
        inner |= {path: stat_of(submodule.root / path) for path in paths}
        found |= {f"{folder}/{path}": stat for path, stat in inner.items()}
    return found


def has_work_in_submodules(tree: WorkTree) -> bool:
    """Whether any of them has a file or a commit that cannot be fetched again, an ignored file included."""
    if not (tree.root / ".gitmodules").exists():
        return False
    script = "git status --porcelain --ignored; git rev-list -1 --all --not --remotes --tags"
    result = tree.attempt("submodule", "--quiet", "foreach", "--recursive", script)
    return bool(result.status or result.out)


def rebuilt_folder_test(config: Config) -> Callable[[str], bool]:
    """Tells whether a tool certainly makes a folder of the task's worktree again."""
    boundary = config.boundary(Agent(name="git"))

    def is_rebuilt(folder: str) -> bool:
        place = config.root / folder
        is_marked = any(os.path.exists(place / name) for name in ("pyvenv.cfg", "CACHEDIR.TAG"))
        return is_marked or place.name == "__pycache__" or boundary.is_rebuildable_folder(folder)

    return is_rebuilt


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


def checkout_of_target(task: Task) -> Path | None:
    """The work tree that has the task's target branch checked out."""
    return WorkTree(task.checkout).holder_of(task.onto) if task.onto else Path(task.checkout)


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
