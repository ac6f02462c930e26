"""A first config, fitted to what a repository holds."""

import re
import textwrap
from pathlib import Path
from typing import Any

import yaml

from sssf.core.base.errors import UsageError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.config.files import PLACES, existing_configs

_WORTH_PROTECTING = (".github/", ".gitlab-ci.yml", ".ci/", "tests/acceptance/", ".pre-commit-config.yaml")
_PYTEST_SETTINGS = ("pyproject.toml", "tox.ini", "setup.cfg")
_PYTEST_FILES = ("pytest.ini", "conftest.py", "test*/conftest.py", "test*/test_*.py", "test*/*/test_*.py")
_PYTEST_PROGRAMS = (".venv/bin/pytest", "venv/bin/pytest")
_PYTHON_RUNNERS = {"uv.lock": "uv run pytest -q", "poetry.lock": "poetry run pytest -q"}
_NODE_RUNNERS = {"pnpm-lock.yaml": "pnpm test", "yarn.lock": "yarn test"}
_NODE_INSTALLS = {"pnpm-lock.yaml": "pnpm install", "yarn.lock": "yarn install", "bun.lock": "bun install"}
_PYTHON_INSTALLS = {"uv.lock": "uv sync", "poetry.lock": "poetry install"}
# With no lock file, the checkout's own environment is the only list of what the tests need.
_LIKE_THE_CHECKOUT = """\
"$SSSF_CHECKOUT/{venv}/bin/python" -m venv {venv} &&
"$SSSF_CHECKOUT/{venv}/bin/python" -m pip freeze --exclude-editable |
{venv}/bin/python -m pip install -q -r /dev/stdin"""
_WORKTREES = """
# For `--worktree`: a new worktree has only what git tracks, and this builds the rest.
worktrees:
  setup: >-
{setup}
"""
# The config is protected, so a formatter that rewrote it during a run would be in breach. The text is laid out as
# Prettier does by default, and this tells it to keep off under any other settings.
_NOT_FOR_PRETTIER = "# prettier-ignore\n---\n"
_DEFAULTS = """\
# Who may write what. `sssf check` validates this file, and `sssf explain` tries a path.
defaults:
  coding_agent: {} # for workflows: pi, claude_code, codex, acp or command
  block_edits: true # refuse an edit outside the boundary before it is made
"""
_FENCE = "  fence: true # the kernel refuses writes outside the repository\n"
_PROTECTED = "  # Only an agent whose `writes` names one of these may change it.\n  protected_files:\n"
_DOCUMENTER = '\nagents:\n  - name: documenter\n    writes: [doc/, "**/*.md"]\n'


@dataclass(frozen=True)
class Choices:
    """`grant` is for the project's package manager, and `committer` may land what is rehearsed under it."""

    coding_agent: str
    fence: bool = False
    grant: dict[str, Any] | None = None
    committer: str = ""


class _IndentedLists(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def choose_scalar_style(self) -> str:
        style = super().choose_scalar_style()
        return '"' if style else ""


def _holds(file: Path, sign: bytes) -> bool:
    return file.is_file() and bool(re.search(sign, file.read_bytes()))


def _by_lock_file(root: Path, runners: dict[str, str], usual: str) -> str:
    return next((command for lock, command in runners.items() if (root / lock).exists()), usual)


def _pytest_command(root: Path) -> str | None:
    for program in _PYTEST_PROGRAMS:
        if (root / program).is_file():
            return f"{program} -q"
    is_configured = any(_holds(root / name, b"pytest") for name in _PYTEST_SETTINGS)
    if is_configured or any(any(root.glob(pattern)) for pattern in _PYTEST_FILES):
        return _by_lock_file(root, _PYTHON_RUNNERS, "pytest -q")
    return None


def find_test_command(root: Path) -> str | None:
    if _holds(root / "Makefile", rb"(?m)^test\s*:"):
        return "make test"
    if _holds(root / "package.json", rb'"test"\s*:\s*"(?!echo)'):
        return _by_lock_file(root, _NODE_RUNNERS, "npm test")
    if (root / "Cargo.toml").is_file():
        return "cargo test"
    if (root / "go.mod").is_file():
        return "go test ./..."
    return _pytest_command(root)


def _python_install(root: Path) -> str:
    if command := _by_lock_file(root, _PYTHON_INSTALLS, ""):
        return command
    for venv in (".venv", "venv"):
        if (root / venv / "bin/pip").is_file():
            origins = (root / venv).glob("lib/*/site-packages/*.dist-info/direct_url.json")
            is_editable = any(_holds(file, re.escape(f'"{root.as_uri()}"'.encode())) for file in origins)
            return _LIKE_THE_CHECKOUT.format(venv=venv) + (" -e ." if is_editable else "")
    return ""


def find_setup_command(root: Path) -> str:
    """What gives a new worktree the packages that the checkout has. Empty if it seems to need none."""
    has_modules = (root / "package.json").is_file() and (root / "node_modules").is_dir()
    node_install = _by_lock_file(root, _NODE_INSTALLS, "npm install") if has_modules else ""
    return " &&\n".join(filter(None, [node_install, _python_install(root)]))


def refuse_if_configured(root: Path) -> None:
    if found := existing_configs(root):
        raise UsageError(f"{found[0].relative_to(root)} already exists, and was left as it is")


def _text(root: Path, choices: Choices) -> str:
    text = _DEFAULTS.format(choices.coding_agent) + (_FENCE if choices.fence else "")
    if protected := [place for place in _WORTH_PROTECTING if (root / place).exists()]:
        text += _PROTECTED + "".join(f"    - {place}\n" for place in protected)
    if (root / "doc").is_dir():
        text += _DOCUMENTER
    if test := find_test_command(root):
        text += f"\nchecks:\n  test: {test}\n"
    if setup := find_setup_command(root):
        text += _WORKTREES.format(setup=textwrap.indent(setup, "    "))
    if choices.grant:
        staging = {"grants": {"deps": choices.grant}, "committers": [choices.committer]}
        text += "\n# For `sssf run staged`: what a dependency change may run, and who may land it.\n"
        text += yaml.dump(staging, Dumper=_IndentedLists, sort_keys=False, allow_unicode=True)
    if (root / "package.json").exists() or any(root.glob("*prettier*")):
        text = _NOT_FOR_PRETTIER + text
    return text


def write_config(root: Path, choices: Choices) -> Path:
    refuse_if_configured(root)
    text = _text(root, choices)
    with (root / PLACES[0]).open("x", encoding="utf-8") as file:
        file.write(text)
    return root / PLACES[0]
