"""What works on this machine and in this repository, and how to mend what does not."""

import importlib.util
import os
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from enum import StrEnum
from functools import partial
from pathlib import Path

from sssf.core.agents.registry import ADAPTERS
from sssf.core.base.errors import EXPECTED, explain
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.isolated import is_repository
from sssf.core.base.system.sockets import live_folder
from sssf.core.config.loading import PROGRAMS, Config
from sssf.core.config.model import Agent
from sssf.core.engine.workspace import Workspace, find_root
from sssf.core.sandbox import availability, bubblewrap
from sssf.core.store.database import Schema
from sssf.core.store.tree.watcher import Watcher

_MORE_WATCHES = "`sudo sysctl fs.inotify.max_user_instances=1024 fs.inotify.max_user_watches=524288`"


class Health(StrEnum):
    OK = "ok"
    # Something is missing, and a run can still be supervised.
    LIMITED = "limited"
    BROKEN = "broken"


@dataclass(frozen=True)
class Diagnosis:
    """`detail` says what was found, and for anything but OK, what to do."""

    check: str
    status: Health
    detail: str


Answer = tuple[Health, str]


def _git() -> Answer:
    if not shutil.which("git"):
        return Health.BROKEN, "git is not on PATH. Install it, as with `sudo apt install git`."
    if problem := git.version_problem():
        return Health.BROKEN, problem
    return Health.OK, git.line(git.git("version"))


def _sqlite() -> Answer:
    Schema("trial").connect(None).close()
    return Health.OK, f"SQLite {sqlite3.sqlite_version}, in Python {sys.version.split()[0]}"


def _state() -> Answer:
    folder = live_folder().parent
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
            trial.write(b"trial")
    except OSError as error:
        return (
            Health.BROKEN,
            f"{folder} cannot be written ({error.strerror}). Point SSSF_STATE_DIR at a folder that can.",
        )
    return Health.OK, f"{folder}, with {shutil.disk_usage(folder).free / 1e9:.1f} GB free"


def _repository(root: Path) -> Answer:
    git.git("rev-parse", "--git-dir", cwd=root)
    with Workspace(root) as workspace:
        if workspace.is_busy():
            return Health.OK, f"{root}, where a run is live. See `sssf ps`."
        workspace.refuse_if_interrupted()
    if Path(sys.prefix).resolve().is_relative_to(root):
        return Health.LIMITED, "sssf is installed in this repository, where an agent can remove it. Use pipx."
    return Health.OK, str(root)


def _config(root: Path, file: Path | None) -> Answer:
    config = Config.load(root, file)
    fenced = [name for name in config.agent_names if config.agent(name).fence.enabled]
    if config.settings.defaults.fence.enabled and availability.fence_problem():
        return Health.BROKEN, f"{config.document.name} asks for the fence. Mend that, or set `fence: false`."
    if fenced and availability.fence_problem():
        return Health.LIMITED, f"{', '.join(fenced)} cannot start without the fence."
    if config.warnings:
        return Health.LIMITED, " ".join(config.warnings)
    return Health.OK, config.document.name if config.path else "none, so the defaults apply. `sssf init` writes one."


def _identity(root: Path) -> Answer:
    if git.attempt("var", "GIT_COMMITTER_IDENT", cwd=root).returncode:
        advice = "Set `git config --global user.name` and `user.email`."
        return Health.LIMITED, f"git does not know who you are, so a workflow cannot commit. {advice}"
    return Health.OK, git.setting(root, "user.email") or "as git guesses it"


def _file_events() -> Answer:
    if sys.platform != "linux":
        return Health.OK, "the system's own, with polling"
    if os.environ.get("SSSF_POLL"):
        return Health.LIMITED, "SSSF_POLL is set, so changes show later. Unset it."
    with closing(Watcher()) as watcher:
        watcher.add("", tempfile.gettempdir())
        if watcher.descriptor is None:
            return Health.LIMITED, f"inotify's watches are used up, so changes show later. Run {_MORE_WATCHES}."
    return Health.OK, "inotify"


def _terminal() -> Answer:
    if importlib.util.find_spec("pyghostty"):
        return Health.OK, "an agent's own UI can be shown"
    return Health.LIMITED, "pyghostty is not installed, so use `sssf watch` beside an interactive agent."


def _agent(name: str, root: Path) -> Answer:
    adapter = ADAPTERS[name]
    if adapter.oldest_on_screen:
        problem = adapter.problem_unless_from(adapter.oldest_on_screen)
    else:
        problem = adapter.problem(Agent(name=name, coding_agent=name), root)
    if problem:
        return Health.LIMITED, problem
    return Health.OK, shutil.which(PROGRAMS[name]) or ""


def has_witness() -> bool:
    from sssf.core.engine.witnessing import works_here

    return sys.platform == "linux" and works_here()


def _witness() -> Answer:
    if has_witness():
        return Health.OK, "the kernel says which writes are the agent's, and what it destroys anywhere is held"
    lacks = "an edit of yours during a tool call counts as the agent's, and little outside the work tree is held."
    return Health.LIMITED, f"it does not work here, so {lacks}"


def _fence() -> Answer:
    problem = availability.fence_problem()
    return (Health.LIMITED, problem) if problem else (Health.OK, "`--fence` can refuse writes outside the work tree")


def _copies() -> Answer:
    if availability.fence_problem():
        return Health.LIMITED, "the outbox's copy lacks ignored folders, and is at another path. Mend the fence."
    scratch = live_folder().parent
    if not scratch.is_dir() or not availability.has_overlays(scratch):
        needs = "Overlays need bubblewrap 0.11, and a state folder that is not itself on one."
        return Health.LIMITED, f"ignored folders are copied for the outbox, which is slow. {needs}"
    return Health.OK, "shown at the project's real path, with overlays"


def _sandbox() -> Answer:
    problem = bubblewrap.sandbox_problem()
    return (Health.LIMITED, problem) if problem else (Health.OK, "`staged` and `rehearse` can enforce a grant")


def _checks(folder: Path, config_file: Path | None) -> Iterator[tuple[str, Callable[[], Answer], Health]]:
    """Each with what it means if the check itself fails."""
    yield "git", _git, Health.BROKEN
    yield "sqlite", _sqlite, Health.BROKEN
    yield "state", _state, Health.BROKEN
    if is_repository(root := find_root(folder)):
        yield "repository", partial(_repository, root), Health.BROKEN
        yield "config", partial(_config, root, config_file), Health.BROKEN
        yield "identity", partial(_identity, root), Health.LIMITED
    else:
        outside = (
            Health.LIMITED,
            f"{root} is not in a git repository, which tasks and workflows need. Run `git init`.",
        )
        yield "repository", lambda: outside, Health.LIMITED
    yield "file events", _file_events, Health.LIMITED
    yield "terminal", _terminal, Health.LIMITED
    for name, program in PROGRAMS.items():
        yield program, partial(_agent, name, folder), Health.LIMITED
    yield "witness", _witness, Health.LIMITED
    yield "fence", _fence, Health.LIMITED
    yield "copies", _copies, Health.LIMITED
    yield "sandbox", _sandbox, Health.LIMITED


def _finding(name: str, check: Callable[[], Answer], on_failure: Health) -> Diagnosis:
    try:
        status, detail = check()
    except EXPECTED as error:
        return Diagnosis(name, on_failure, explain(error))
    return Diagnosis(name, status, detail)


def examine(folder: Path, config_file: Path | None = None) -> list[Diagnosis]:
    """The agent CLIs are slow to answer, so they are asked while the rest is tried."""
    checks = list(_checks(folder, config_file))
    with ThreadPoolExecutor() as pool:
        slow = {check[0]: pool.submit(_finding, *check) for check in checks if check[0] in PROGRAMS.values()}
        quick = {check[0]: _finding(*check) for check in checks if check[0] not in slow}
    return [quick.get(name) or slow[name].result() for name, _, _ in checks]
