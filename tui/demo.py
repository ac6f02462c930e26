"""`sssf demo`: a scratch repository with uncommitted work, and scripted agents that run through the real engine."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sssf.core.protocol.requests import Workflow
from sssf.core.tree.git import command as git

HINT = "A demo in a scratch repository. You have uncommitted work in tests/."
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
_CONFIG = """\
defaults:
  command: {command}
  protected_files: [tests/]
  on_breach: {on_breach}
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
def scratch_demo(attended: bool) -> Iterator[Workflow]:
    """With nobody to press a key, the policy reverts each breach and carries on."""
    pace = os.environ.get("SSSF_DEMO_PACE", "1" if attended else "0.3")
    with tempfile.TemporaryDirectory(prefix="sssf-demo-") as folder:
        root = Path(folder).resolve() / "shop"
        # The demo must not touch the user's state, or need their git identity, hooks or signing key.
        for name in [name for name in os.environ if name.startswith("GIT_")]:
            del os.environ[name]
        os.environ.update(git.NO_USER_CONFIG, SSSF_STATE_DIR=f"{folder}/state")
        config = _CONFIG.format(
            command=json.dumps([sys.executable, "-I", str(Path(__file__).with_name("demo_agent.py")), pace]),
            test=json.dumps([sys.executable, "-B", "-m", "tests.check_app"]),
            on_breach="fail" if attended else "revert",
        )
        for path, text in {"src/app.py": _APP, "tests/check_app.py": _TESTS, "sssf.config.yaml": config}.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        identity = (("config", "user.name", "You"), ("config", "user.email", "you@example.com"))
        for arguments in (("init", "-b", "main"), *identity, ("add", "."), ("commit", "-m", "Open the shop")):
            git.git(*arguments, cwd=root)
        (root / "tests/check_app.py").write_text(_TESTS + _UNCOMMITTED)
        yield Workflow(workflow="ship", request=REQUEST, folder=str(root))
