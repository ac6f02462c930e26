"""Running git without the user's hooks, fsmonitor or `GIT_*` variables, and without taking optional locks."""

import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import GitError
from sssf.core.base.state_home import state_home
from sssf.core.base.text import decode

OLDEST = (2, 30)
QUIET = ("git", "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")
NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
# For check-ignore, which refuses any pathspec magic. Start its paths with "./".
PLAIN_PATHS = {"GIT_LITERAL_PATHSPECS": "0"}
_USER_SETTINGS = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")


class GitDirs(NamedTuple):
    """Where one repository lives. `prefix` is its work tree within ours: empty, or ending in a slash."""

    prefix: str
    git_dir: str
    common_dir: str
    algorithm: str


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    kept = {key: value for key, value in os.environ.items() if key in _USER_SETTINGS or not key.startswith("GIT_")}
    ours = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1"}
    return {**kept, **ours, **_safe_directories(), "GIT_LITERAL_PATHSPECS": "1", **(extra or {})}


def _safe_directories() -> dict[str, str]:
    """`safe.directory` is the only config kept from the environment: without it git refuses another's repository."""
    count = os.environ.get("GIT_CONFIG_COUNT", "")
    numbers = range(int(count)) if count.isdecimal() else ()
    pairs = [(os.environ.get(f"GIT_CONFIG_KEY_{n}", ""), os.environ.get(f"GIT_CONFIG_VALUE_{n}", "")) for n in numbers]
    # This is how `git -c` hands its settings to an alias or a hook.
    with suppress(ValueError):
        for word in shlex.split(os.environ.get("GIT_CONFIG_PARAMETERS", "")):
            key, _, value = word.partition("=")
            pairs.append((key, value))
    folders = [value for key, value in pairs if key.lower() == "safe.directory"]
    variables = {"GIT_CONFIG_COUNT": str(len(folders))}
    for number, folder in enumerate(folders):
        variables[f"GIT_CONFIG_KEY_{number}"] = "safe.directory"
        variables[f"GIT_CONFIG_VALUE_{number}"] = folder
    return variables


def attempt(
    *arguments: str, cwd: str | Path = "/", env: Mapping[str, str] | None = None, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    # `git config` would report our own overrides as the user's settings, and it runs nothing anyway.
    program = ("git",) if arguments[0] == "config" else QUIET
    try:
        # In a session of its own, so that Ctrl+C cannot cut a restore in half.
        return subprocess.run(
            [*program, *arguments],
            cwd=cwd,
            env=environment(env),
            input=stdin,
            capture_output=True,
            start_new_session=True,
        )
    except FileNotFoundError as error:
        raise GitError("git is not on PATH" if error.filename == "git" else f"{cwd} is gone") from error


def git(*arguments: str, cwd: str | Path = "/", env: Mapping[str, str] | None = None, stdin: bytes = b"") -> bytes:
    result = attempt(*arguments, cwd=cwd, env=env, stdin=stdin)
    if result.returncode:
        raise GitError(f"git {arguments[0]} failed: {decode(result.stderr).strip()}")
    return result.stdout


def line(output: bytes) -> str:
    return decode(output).removesuffix("\n")


def inside(repo: GitDirs) -> dict[str, str]:
    """Variables that aim git at this repository even when its work tree is damaged."""
    return {"GIT_DIR": repo.git_dir, "GIT_WORK_TREE": "/"}


def also_reading(objects: str) -> dict[str, str]:
    """The variable that lets git read this folder of objects too."""
    quoted = re.sub(r'["\\]', r"\\\g<0>", objects)
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"'}


def is_repository(folder: Path) -> bool:
    """An empty `.git` folder is not a repository."""
    git_folder = folder / ".git"
    with suppress(OSError):
        return bool(os.listdir(git_folder))
    return os.path.lexists(git_folder)


def stand_in_for(root: str) -> Path:
    """Where a folder that is no repository has its stand-in, once a run has begun there."""
    return state_home() / "stand-ins" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def locate(root: str, prefix: str = "") -> GitDirs:
    if not prefix and not is_repository(Path(root)) and (stand_in := stand_in_for(root)).exists():
        return GitDirs("", str(stand_in), str(stand_in), "sha1")
    place = os.path.join(root, prefix)
    questions = ("--absolute-git-dir", "--git-common-dir", "--show-object-format")
    answer = git("rev-parse", *questions, cwd=place, env={"GIT_DIR": os.path.join(place, ".git")})
    git_dir, common_dir, algorithm = line(answer).split("\n")
    return GitDirs(prefix, os.path.realpath(git_dir), os.path.realpath(os.path.join(place, common_dir)), algorithm)


def setting(root: str | Path, key: str, kind: str = "--no-type") -> str:
    return line(attempt("config", kind, "--get", key, cwd=root).stdout)


def version_problem() -> str:
    """Empty if git is new enough."""
    version = line(git("version"))
    found = re.search(r"(\d+)\.(\d+)", version)
    if found and (int(found[1]), int(found[2])) < OLDEST:
        return f"sssf needs git {OLDEST[0]}.{OLDEST[1]} or later, and this is {version}. Upgrade git."
    return ""


def make_bare(folder: Path, algorithm: str) -> None:
    """The least that git accepts as a repository. HEAD comes last, since it marks the folder as complete."""
    for name in ("objects/info", "objects/pack", "refs"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    config = f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {algorithm}\n"
    for name, text in (("config", config), ("HEAD", "ref: refs/heads/main\n")):
        # Another run may be making it too, and reading it already.
        draft = folder / f"{name}.{os.getpid()}"
        draft.write_text(text)
        draft.replace(folder / name)
