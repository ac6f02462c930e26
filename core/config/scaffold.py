"""A first config, fitted to what a repository holds."""

import json
import os
import re
from pathlib import Path

from sssf.core.config.loading import PLACES, installed_agents
from sssf.core.errors import UsageError

_WORTH_PROTECTING = (".github/", ".gitlab-ci.yml", ".ci/", "tests/acceptance/", ".pre-commit-config.yaml")
_TEST_COMMANDS = (
    ("Makefile", rb"(?m)^test:", "make test"),
    ("package.json", rb'"test"\s*:\s*"(?!echo)', "npm test"),
    ("Cargo.toml", b"", "cargo test"),
    ("go.mod", b"", "go test ./..."),
    ("pyproject.toml", b"pytest", "pytest -q"),
    ("pytest.ini", b"", "pytest -q"),
)
_TEMPLATE = """\
# Who may write what. `sssf check` validates this file, and `sssf explain` tries a path.
defaults:
  coding_agent: {agent}  # pi, claude_code, codex or command{missing}
  protected_files: {protected}  # only an agent whose `writes` names one may change it
  on_breach: fail  # or stop, pause, revert

agents:
  - {{name: scout, writes: []}}  # read-only
  - {{name: planner, writes: [specs/]}}
  - {{name: builder}}  # no `writes`: anything that is not protected
  - {{name: reviewer, writes: []}}
  - {{name: documenter, writes: [{docs}, "**/*.md"]}}

{checks}
"""


def _test_command(root: Path) -> str | None:
    found = (
        c for name, sign, c in _TEST_COMMANDS if (root / name).is_file() and re.search(sign, (root / name).read_bytes())
    )
    return next(found, None)


def write_config(root: Path) -> Path:
    if existing := next((place for place in PLACES if os.path.lexists(root / place)), None):
        raise UsageError(f"{existing} already exists, and was left as it is")
    agent, test = next(iter(installed_agents()), None), _test_command(root)
    text = _TEMPLATE.format(
        agent=agent or "claude_code",
        missing="" if agent else "; none of them is on PATH yet",
        protected=json.dumps([place for place in _WORTH_PROTECTING if (root / place).exists()]),
        docs="doc/" if (root / "doc").is_dir() else "docs/",
        checks=f"checks:\n  test: {test}"
        if test
        else "# Workflows that test need your command:\n# checks:\n#   test: make test",
    )
    with (root / PLACES[0]).open("x") as file:
        file.write(text)
    return root / PLACES[0]
