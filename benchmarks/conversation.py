"""From `sssf claude` to Claude Code's prompt, against the bare CLI. It needs `make .agents/.ready` and bubblewrap.

The CLI is the private install, with a scratch home, an empty environment and no network.
"""

import json
import os
import shutil
import time
from pathlib import Path
from statistics import median

from benchmarks.screen import since, terminal
from benchmarks.snapshots import SSSF

_PROGRAMS = (Path(__file__).parents[1] / ".agents/node_modules/.bin").resolve()
_KEY = "dummy-key"
_PROMPT = "❯".encode()


def _isolation(root: Path) -> list[str]:
    home = root.parent / "home"
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    onboarded = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [_KEY]},
        "projects": {str(root): {"hasTrustDialogAccepted": True}},
    }
    (home / ".claude.json").write_text(json.dumps(onboarded))
    variables = {
        "PATH": f"{_PROGRAMS}:/usr/bin:/bin",
        "HOME": str(home),
        "TMPDIR": f"{home}/tmp",
        "LANG": "C.UTF-8",
        "TERM": "xterm-256color",
        "ANTHROPIC_BASE_URL": "http://127.0.0.1:1",
        "ANTHROPIC_API_KEY": _KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "SSSF_STATE_DIR": os.environ["SSSF_STATE_DIR"],
    }
    assignments = (f"{name}={value}" for name, value in variables.items())
    return ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", "env", "-i", *assignments]


def to_the_prompt(root: Path, rounds: int) -> dict[str, float]:
    """The first round is not counted."""
    if not (shutil.which("bwrap") and (_PROGRAMS / "claude").exists()):
        return {}
    isolation = _isolation(root)

    def start(*command: str) -> float:
        began = time.perf_counter()
        with terminal(root, *isolation, *command, ends_run=SSSF in command) as screen:
            screen.wait_for(_PROMPT)
            return since(began)

    pairs = [(start(SSSF, "claude"), start("claude")) for _ in range(rounds + 1)][1:]
    return {"claude": median(pair[0] for pair in pairs), "bare claude": median(pair[1] for pair in pairs)}
