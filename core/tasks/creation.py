"""Creating a task's worktree, and getting it ready for an agent."""

import os
import re
import select
import shutil
import signal
import socket
import sqlite3
import subprocess
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sssf.core.base.errors import EXPECTED, RefusedError, UsageError
from sssf.core.base.policy.patterns import PatternSet
from sssf.core.base.protocol.events import Noticed
from sssf.core.base.system import open_files
from sssf.core.base.system.git import user as user_git
from sssf.core.base.system.git.user import WorkTree
from sssf.core.base.text import count
from sssf.core.config.files import read_text
from sssf.core.config.loading import Config
from sssf.core.engine.output import Tail
from sssf.core.tasks import environments, work
from sssf.core.tasks.task import Task, Tasks

INCLUDE_FILE = ".worktreeinclude"
Notify = Callable[[Noticed], None]


def create(config: Config, run: str, with_changes: bool, config_file: str | None, notify: Notify) -> Task:
    """`config` is the checkout's. The task is written down first, so that a kill leaves one that can be dropped."""
    checkout = WorkTree(config.root)
    tasks = Tasks(config.root)
    if not (head := checkout.commit_of("HEAD")):
        raise UsageError("--worktree starts from HEAD, and this repository has no commit yet. Make one first.")
    base = head
    theirs = work.uncommitted(checkout, config, {})
    files = count(len(theirs.work), "uncommitted file")
    if theirs.work and with_changes:
        base = checkout.commit_aside(work.tree_with(checkout, theirs), head, "Uncommitted work from the checkout")
        notify(Noticed(f"The worktree has your {files}. Landing will bring back only the task's own changes."))
    elif theirs.work:
        names = ", ".join(theirs.paths[:3]) + (", ..." if len(theirs.work) > 3 else "")
        notify(Noticed(f"left out of the worktree: {files} ({names}). --with-changes brings them along", "warning"))
    with tasks.lock("worktrees"):
        task = Task(
            id=run,
            checkout=str(config.root),
            worktree=str(tasks.worktrees / run),
            onto=checkout.branch,
            start=head,
            base=base,
            port=_free_port({task.port for task in tasks.open()}),
            created=time.time(),
            config_file=config_file,
        )
        if tasks.of_run(run) or checkout.commit_of(f"refs/heads/{task.branch}") or os.path.lexists(task.worktree):
            raise UsageError(f"{task.branch} is taken. Give the run another id.")
        tasks.save(task)
        try:
            add_worktree(task, base)
        except EXPECTED:
            if not os.path.isdir(task.worktree):
                tasks.forget(task)
                checkout.attempt("update-ref", "-d", f"refs/heads/{task.branch}", base)
            raise
    return task


def add_worktree(task: Task, commit: str) -> None:
    """On the task's branch, which is made at this commit if it does not exist."""
    checkout = WorkTree(task.checkout)
    Path(task.worktree).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    is_new = not checkout.commit_of(f"refs/heads/{task.branch}")
    place = ("--no-track", "-b", task.branch, task.worktree, commit) if is_new else (task.worktree, task.branch)
    # git-crypt looks for its keys in each worktree's own git folder, so they must be there before the files are.
    if not (keys := checkout.git_path("git-crypt/keys")).is_dir():
        checkout.run("worktree", "add", "--quiet", *place)
        return
    checkout.run("worktree", "add", "--quiet", "--no-checkout", *place)
    try:
        tree = WorkTree(task.worktree)
        shutil.copytree(keys, tree.git_path("git-crypt/keys"))
        tree.run("checkout", "--quiet", "--force", "--no-recurse-submodules")
    except EXPECTED:
        checkout.attempt("worktree", "remove", "--force", task.worktree)
        raise


def _free_port(taken: set[int]) -> int:
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            if (port := int(probe.getsockname()[1])) not in taken:
                return port


def variables(task: Task) -> dict[str, str]:
    """The whole environment for the commands that run in the task's worktree."""
    return user_git.environment() | {"SSSF_PORT": str(task.port), "SSSF_CHECKOUT": task.checkout}


@contextmanager
def inheriting_variables(task: Task) -> Iterator[None]:
    """Puts the task's variables in our environment for a while. The app goes on to start other runs."""
    earlier = dict(os.environ)
    _set_environment(variables(task))
    try:
        yield
    finally:
        _set_environment(earlier)


def _set_environment(wanted: dict[str, str]) -> None:
    for name in os.environ.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update(wanted)


def prepare(
    task: Task, config: Config, notify: Notify, raise_if_stopped: Callable[[], None], is_new: bool = True
) -> None:
    """`config` is the task's."""
    tree = WorkTree(task.worktree)
    copied = _copy_files(task, config)
    if is_new:
        _copy_open_databases(task, tree.differing(task.start, task.base))
    _run_setup(task, config, notify, raise_if_stopped)
    dirty = tree.dirty()
    for each in (each for each in dirty if each.is_untracked):
        task.prepared[each.path] = work.COPIED if each.path in copied else work.stat_of(tree.root / each.path)
    if is_new:
        task.prepared |= work.changes_in_submodules(tree, config)
    if is_new and (changed := [each.path for each in dirty if not each.is_untracked]):
        tree.stage(changed)
        task.base = tree.commit_index("Changes made by worktrees.setup")
    for warning in environments.warnings(tree.root, Path(task.checkout)):
        notify(Noticed(warning, "warning"))


def include_rules(root: Path) -> list[str]:
    """The lines of .worktreeinclude, as git must be given them to match what their author meant."""
    lines = read_text(root / INCLUDE_FILE, INCLUDE_FILE).splitlines() if (root / INCLUDE_FILE).is_file() else []
    rules: list[str] = []
    for line in (line.strip() for line in lines):
        if line and not line.startswith("#"):
            # A comment after the rule, quotes around it, a Windows path, and a leading ./
            rule = re.sub(r"(?<=\S)\s++#\s.*", "", line).strip("\"'")
            rule = re.sub(r"^(!?)\./", r"\1/", re.sub(r"\\(?=[\w.]|$)", "/", rule))
            rules += dict.fromkeys(os.fsdecode(unicodedata.normalize(form, rule).encode()) for form in ("NFC", "NFD"))
    return rules


def _copy_files(task: Task, config: Config) -> set[str]:
    checkout = WorkTree(task.checkout)
    wanted: set[str] = set()
    if rules := include_rules(checkout.root):
        wanted.update(checkout.names("ls-files", "--others", "--ignored", *(f"--exclude={rule}" for rule in rules)))
    if (patterns := PatternSet(config.settings.worktrees.copied)).positive:
        within = {f":(literal){pattern.literal or '.'}" for pattern in patterns.positive}
        wanted.update(filter(patterns.matches, checkout.names("ls-files", "--others", "--", *within)))
    root = Path(task.worktree)
    for path in sorted(wanted):
        source = checkout.root / path
        target = root / path
        if os.path.lexists(target) or not target.resolve().is_relative_to(root):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            if path.endswith("/"):
                shutil.copytree(source, target, symlinks=True, copy_function=_copy_file)
            else:
                _copy_file(str(source), str(target))
    return wanted


def _copy_open_databases(task: Task, brought_along: list[str]) -> None:
    """Git has copied these files as they were on disk, which for a database that is in use is not all of it."""
    for path in brought_along:
        source = os.path.join(task.checkout, path)
        target = os.path.join(task.worktree, path)
        if _journals_of(source) and os.path.isfile(target):
            for stale in open_files.with_companions(target):
                Path(stale).unlink(missing_ok=True)
            _copy_file(source, target)


def _journals_of(file: str) -> list[str]:
    """The files beside a SQLite database that hold its latest changes. Nothing for any other file."""
    database, *companions = open_files.with_companions(file)
    if database != file or os.path.islink(file) or not open_files.is_database(file):
        return []
    return list(filter(os.path.exists, companions))


def _copy_file(source: str, target: str) -> None:
    """A SQLite database is copied together with its journal, as of one moment."""
    if source in _journals_of(open_files.database_of(source)):
        return
    if journals := _journals_of(source):
        try:
            _back_up_database(source, target)
            return
        except sqlite3.Error:
            # Its owner lets nobody read it. SQLite recovers a copy of all of its files as it would after a crash.
            for journal in journals:
                with suppress(FileNotFoundError):
                    shutil.copy2(journal, target + journal.removeprefix(source))
    shutil.copy2(source, target, follow_symlinks=False)


def _back_up_database(source: str, target: str) -> None:
    with closing(sqlite3.connect(f"{Path(source).as_uri()}?mode=ro", uri=True, timeout=1)) as original:
        # `backup` would wait for a lock without end, so the lock is taken first.
        original.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
        with closing(sqlite3.connect(target)) as copy:
            shutil.copymode(source, target)
            original.backup(copy)


def _run_setup(task: Task, config: Config, notify: Notify, raise_if_stopped: Callable[[], None]) -> None:
    if not (command := config.settings.worktrees.setup):
        return
    notify(Noticed(f"Setting up the worktree: {command}"))
    # A tool such as uv or pip would install into the checkout's environment if it were left active.
    env = {name: value for name, value in variables(task).items() if name != "VIRTUAL_ENV"}
    output = Tail(2000)
    with subprocess.Popen(
        ["sh", "-c", command],
        cwd=task.worktree,
        env=env | {"SSSF_RUN_ID": task.id},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        assert process.stdout
        try:
            while True:
                raise_if_stopped()
                has_ended = process.poll() is not None
                is_ready = select.select([process.stdout], [], [], 0 if has_ended else 0.1)[0]
                if is_ready and (chunk := os.read(process.stdout.fileno(), 1 << 16)):
                    output.add(chunk)
                elif has_ended:
                    break
                elif is_ready:
                    time.sleep(0.02)
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode:
        problem = f"worktrees.setup (`{command}`) exited with {process.returncode}, so no agent was started"
        raise RefusedError(f"{problem}\n{output.text.strip()}".strip())
