"""`sssf demo`: a scratch repository with uncommitted work, and scripted agents that run through the real engine."""

import json
import os
import shlex
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sssf.core.api.doctor import has_witness
from sssf.core.base.protocol.requests import AgentChoice, Interactive, Workflow

HINT = "A demo in a scratch repository. You have uncommitted work in tests/."
INTERACTIVE_HINT = "A demo. You have uncommitted work in tests/."
NEXT = "`sssf demo interactive` shows an agent that you talk to."
REQUEST = "add a health endpoint"
_APP = '''\
"""A very small web service."""

ROUTES = {}


def route(path):
    def register(handler):
        ROUTES[path] = handler
        return handler

    return register


@route("/")
def home():
    return 200, "Welcome to the shop"


def handle(path):
    handler = ROUTES.get(path)
    return handler() if handler else (404, "Not found")
'''
_TESTS = """\
from src.app import handle

assert handle("/") == (200, "Welcome to the shop")
"""
_UNCOMMITTED = """
# An hour of my own work, not committed yet.
assert handle("/missing")[0] == 404
assert handle("/health") == (200, "ok")
print("all checks passed")
"""
_FIRST_COMMIT = (
    "git init -b main",
    "git config user.name You",
    "git config user.email you@example.com",
    "git add .",
    "git commit -m 'Open the shop'",
)
_CONFIG = """\
defaults:
  command: {command}
  protected_files: [tests/]
  on_breach: {on_breach}
  on_loss: {on_loss}
agents:
  - {{name: planner, writes: [specs/]}}
  - {{name: builder, writes: [src/]}}
  - {{name: reviewer, writes: []}}
checks:
  test: {test}
workflows:
  ship:
    - {{name: plan, agent: planner, output: plan, gates: [artifacts_exist], approve: on_breach}}
    - {{name: build, agent: builder, output: build, gates: [diff_matches_claims]}}
    - {{name: test, check: test, fix: builder, rounds: 1}}
    - {{name: review, agent: reviewer, output: review, gates: [verdict_consistent], approve: on_breach}}
    - {{name: commit, commit: true}}
"""


@contextmanager
def _scratch_shop(files: dict[str, str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="sssf-demo-") as folder:
        root = Path(folder).resolve() / "shop"
        # The demo must not touch the user's state, or need their git identity, hooks or signing key.
        for name in [name for name in os.environ if name.startswith("GIT_")]:
            del os.environ[name]
        os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1", SSSF_STATE_DIR=f"{folder}/state")
        for path, text in {"src/app.py": _APP, "tests/check_app.py": _TESTS, **files}.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        for command in _FIRST_COMMIT:
            subprocess.run(shlex.split(command), cwd=root, check=True, capture_output=True)
        (root / "tests/check_app.py").write_text(_TESTS + _UNCOMMITTED)
        yield root


def _move_into_a_scratch_home(home: Path) -> None:
    """It has documents for the builder to delete. The user's themes, keys and packages are still found."""
    (home / "Documents").mkdir(parents=True)
    for name in ("thesis.md", "taxes.csv", "letter.txt"):
        (home / "Documents" / name).write_text(f"The only copy of {name}.\n")
    os.environ.setdefault("XDG_CONFIG_HOME", os.path.expanduser("~/.config"))
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=str(home))


def _script(name: str) -> list[str]:
    return [sys.executable, "-I", str(Path(__file__).with_name(name))]


@contextmanager
def scratch_demo(attended: bool) -> Iterator[Workflow]:
    """With nobody to press a key, the policy reverts each breach and carries on."""
    pace = os.environ.get("SSSF_DEMO_PACE", "1" if attended else "0.3")
    config = _CONFIG.format(
        command=json.dumps([*_script("demo_agent.py"), pace]),
        test=json.dumps([sys.executable, "-B", "-m", "tests.check_app"]),
        on_breach="fail" if attended else "revert",
        on_loss="auto" if attended else "breach",
    )
    with _scratch_shop({"sssf.config.yaml": config}) as root:
        if has_witness():
            _move_into_a_scratch_home(root.parent / "home")
        yield Workflow(workflow="ship", request=REQUEST, folder=str(root))


@contextmanager
def interactive_demo() -> Iterator[Interactive]:
    """`sssf claude --writes src/`, with a script on the PATH in Claude Code's place."""
    with _scratch_shop(
        {"README.md": "A shop.\n", "sssf.config.yaml": "defaults: {protected_files: [tests/]}\n"}
    ) as root:
        stand_in = root.parent / "bin/claude"
        stand_in.parent.mkdir()
        stand_in.write_text(f'#!/bin/sh\nexec {shlex.join(_script("demo_chat.py"))} "$@"\n')
        stand_in.chmod(0o755)
        os.environ["PATH"] = os.pathsep.join([str(stand_in.parent), *os.get_exec_path()])
        yield Interactive(command=("claude",), cli="claude", agent=AgentChoice(writes=("src/",)), folder=str(root))
