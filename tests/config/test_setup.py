"""`sssf init` and `sssf check`."""

import os
import pty
import shutil
import subprocess

import pytest

from sssf.core.api import setup
from sssf.core.config import scaffold
from sssf.core.config.loading import Config
from support import SSSF, scripted


@pytest.fixture
def fresh(repo):
    repo.sh("rm sssf.config.yaml")
    return repo


@pytest.mark.quick
@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"tests/test_a.py": ""}, "pytest -q"),
        ({"tox.ini": "commands = pytest"}, "pytest -q"),
        ({".venv/bin/pytest": "", "tox.ini": ""}, ".venv/bin/pytest -q"),
        ({"pyproject.toml": "[tool.pytest]", "uv.lock": ""}, "uv run pytest -q"),
        ({"package.json": '{"scripts": {"test": "vitest"}}', "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": '{"scripts": {"test": "echo none"}}', "tests/a.js": ""}, None),
        ({"Makefile": "test:\n", "tests/test_a.py": ""}, "make test"),
    ],
)
def test_the_test_command_is_found(fresh, files, command):
    for name, text in files.items():
        fresh.write(name, text)
    assert scaffold.find_test_command(fresh.root) == command


@pytest.mark.parametrize(
    ("paths", "command"),
    [
        (["package.json"], None),
        (["package.json", "node_modules/a"], "npm install"),
        (["package.json", "node_modules/a", "pnpm-lock.yaml", "uv.lock"], "pnpm install && uv sync"),
    ],
)
def test_a_worktree_s_setup_is_found(fresh, paths, command):
    for path in paths:
        fresh.write(path, "")
    scaffold.write_config(fresh.root, scaffold.Choices("pi"))
    assert (Config.load(fresh.root).settings.worktrees.setup or None) == command


def test_init_fits_the_repository_and_overwrites_nothing(fresh):
    fresh.sh("mkdir .github out; printf 'test:\\n' > Makefile; touch requirements.txt; truncate -s 2G big.log")
    fresh.sh("echo data/ >> .gitignore; mkdir data; mv big.log data/big")
    result = fresh.sssf("init", "--grant")
    assert result.status == 0 and "could not be brought back: data/big" in result.out
    config = Config.load(fresh.root)
    defaults = config.settings.defaults
    assert (config.checks["test"].text, defaults.protected_files, config.warnings) == ("make test", (".github/",), ())
    assert defaults.block_edits and defaults.fence.enabled == ("The fence is on" in result.out)
    assert "pip" in config.grant("rehearsal").allowed_bins and config.settings.committers == ("op@example.com",)
    assert "data/big" in fresh.sssf("check").out
    written = fresh.read("sssf.config.yaml")
    assert fresh.sssf("init").status == 2 and fresh.read("sssf.config.yaml") == written


def test_init_writes_nothing_that_the_repository_does_not_need(fresh):
    fresh.sh("touch requirements.txt")
    assert fresh.sssf("init", "--coding-agent", "pi").status == 0
    assert set(Config.load(fresh.root).document.data) == {"defaults"}


@pytest.mark.parametrize(("problem", "fenced"), [("", True), ("bwrap is not installed", False)])
def test_the_fence_is_on_only_where_it_works(fresh, monkeypatch, problem, fenced):
    monkeypatch.setattr("sssf.core.sandbox.availability.fence_problem", lambda: problem)
    setup.init(setup.survey(fresh.root), "pi", with_grant=False)
    assert Config.load(fresh.root).agent("builder").fence.enabled == fenced


def test_init_asks_which_of_several_clis(fresh):
    fresh.sh("mkdir ../bin; cd ../bin; touch pi claude; chmod +x pi claude; ln -s $(which git) .")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"claude\n")
    env = {**os.environ, "PATH": str(fresh.root.parent / "bin")}
    subprocess.run([SSSF, "init"], cwd=fresh.root, env=env, stdin=terminal, stderr=terminal, check=True)
    assert b"(claude, pi)" in os.read(keyboard, 4096)
    os.close(keyboard)
    os.close(terminal)
    assert Config.load(fresh.root).agent("builder").coding_agent == "claude_code"


@pytest.mark.parametrize(
    ("sign", "options"), [("Cargo.toml", []), ("package.json", ["--single-quote", "--tab-width=4"])]
)
def test_prettier_leaves_the_config_alone(fresh, sign, options):
    if not shutil.which("prettier"):
        (pytest.fail if os.environ.get("SSSF_TEST_TOOLS") else pytest.skip)("`make tools` installs Prettier")
    fresh.sh(f"mkdir -p .github .venv/bin; touch .venv/bin/pip; echo {{}} > {sign}")
    grant = {"role": "rehearsal", "writable_paths": ["**/package.json"], "env": []}
    scaffold.write_config(fresh.root, scaffold.Choices("pi", grant=grant, committer="op@example.com"))
    assert fresh.sh(f"prettier {' '.join(options)} sssf.config.yaml") == fresh.read("sssf.config.yaml")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"coding_agent": "command"}, "needs `command"),
        ({"coding_agent": "grok"}, "not supported"),
        ({"command": ["./gone.sh"]}, "no such file"),
        ({"prompt_engineering": {"system": "gone.md"}}, "gone.md is missing"),
    ],
)
def test_a_config_with_an_agent_that_can_never_start_is_not_called_valid(repo, settings, reason):
    repo.configure(
        {"agents": [{"name": "fine", **scripted("true")}, {"name": "a", **settings}, {"name": "b", **settings}]}
    )
    result = repo.sssf("check")
    assert result.out.startswith("sssf.config.yaml loads, but a, b can never start.")
    assert (result.status, (result.out + result.err).count(reason)) == (0, 1)
    assert setup.check(Config.load(repo.root)).json()["valid"] is False


def test_a_key_that_an_anchor_repeats_is_warned_about_once(repo):
    repo.configure("x-all: &all {budget: 3}\nagents:\n  - {<<: *all, name: a}\n  - {<<: *all, name: b}\n")
    result = repo.sssf("check")
    assert (result.out + result.err).count("budget") == 1


def test_sssf_s_names_are_shown_only_to_its_users(repo):
    repo.configure({"agents": [{"name": "a", "writes": ["lib"]}]})
    shown = repo.sssf("check").out
    assert "adws" not in shown and "SSSF" not in shown
    assert "adws/adw_modules/" in repo.sssf("check", "--json").json["protected"]
    repo.write("adws/adw_plan.py", "")
    shown = repo.sssf("check").out
    assert "adws/adw_modules/" in shown and "SSSF needs a trailing slash" in shown
