"""Real package managers and signing, in the fence and through `staged`, against an index on loopback."""

import json
import os
import sys
from pathlib import Path

import pytest
from package_index import package_index

from sssf.core.sandbox.starter_grant import starter_grant
from support import reply, scripted

pytestmark = pytest.mark.usefixtures("needs_bubblewrap")
UV = Path(__file__).parents[2] / ".tools/bin/uv"


@pytest.fixture
def index(repo, monkeypatch):
    """It is set in the user's own files, which the sandbox does not show."""
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "NPM_", "UV_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with package_index() as url:
        repo.write("../home/.npmrc", f"registry={url}/\naudit=false\nupdate-notifier=false\n")
        repo.write("../home/.config/pip/pip.conf", f"[global]\nindex-url = {url}/simple\n")
        repo.sh("printf '.venv/\\nnode_modules/\\n' >> .gitignore")
        yield url


def bump(repo, edit, commands):
    draft = f"{edit}\n" + reply(commands=commands, commit_message="Bump left")
    agents = [{"name": "scout", **scripted(reply())}, {"name": "builder", **scripted(draft)}]
    grants = {"deps": starter_grant(repo.root)}
    repo.configure({"defaults": {"fence": True}, "agents": agents, "grants": grants, "committers": ["op@example.com"]})
    return repo.sssf("run", "staged", "bump left", "--json")


def test_npm_installs_in_the_fence_and_a_bump_lands_at_the_first_attempt(repo, index):
    repo.write("package.json", json.dumps({"name": "app", "scripts": {"test": "left"}}))
    repo.configure({"defaults": {"fence": True}, "agents": [{"name": "a"}]})
    installed = repo.exec("npm install --save-exact left@1.0.0", "a")
    assert (installed.status, installed.phase["warnings"]) == (0, []), installed.err
    repo.commit()
    drafted = bump(repo, "sed -i s/1.0.0/2.0.0/ package.json", ["npm install", "npm test"])
    assert drafted.status == 0 and "left 2.0.0" in drafted.phase["commands"][1]["output"], drafted.err
    landed = repo.sssf("proposal", "commit", drafted.json["proposal"])
    assert landed.status == 0 and "stale. Run `npm ci`" in landed.err
    assert "left-2.0.0.tgz" in repo.git("show", "HEAD:package-lock.json") and repo.sh("npx --no left") == "left 1.0.0\n"

    grant = starter_grant(repo.root) | {"allowed_bins": ["npm"]}
    repo.configure({"grants": {"deps": grant}})
    without_sh = repo.sssf("rehearse", "--grant", "deps", "--json", "--", "npm", "test")
    assert without_sh.phase["denial"] == "BINARY_BLOCKED" and '`allowed_bins: ["npm", "sh"]`' in without_sh.err


def test_pip_installs_in_the_fence_and_a_bump_is_rehearsed_at_the_first_attempt(repo, index):
    repo.sh(f"{sys.executable} -m venv .venv; echo left==1.0.0 > requirements.txt")
    repo.commit()
    repo.configure({"defaults": {"fence": True}, "agents": [{"name": "a"}]})
    installed = repo.exec(".venv/bin/pip install -r requirements.txt", "a")
    assert (installed.status, installed.phase["warnings"]) == (0, []), installed.err
    commands = ["pip install -r requirements.txt", "python -m left"]
    drafted = bump(repo, "echo left==2.0.0 > requirements.txt", commands)
    assert drafted.status == 0 and drafted.phase["commands"][1]["output"] == "left 2.0.0\n", drafted.err
    assert repo.sh(".venv/bin/python -m left") == "left 1.0.0\n"


def test_after_init_a_task_has_the_checkout_s_packages_in_an_environment_of_its_own(repo, index):
    repo.sh(f"rm sssf.config.yaml; {sys.executable} -m venv .venv; .venv/bin/pip install -q left==1.0.0")
    assert repo.sssf("init").status == 0
    task = repo.exec(".venv/bin/python -m left > seen", "builder", "--worktree")
    assert (task.status, list(task.outcomes)) == (0, ["seen"]), task.err
    assert Path(task.json["worktree"], "seen").read_text() == "left 1.0.0\n"


@pytest.mark.skipif(not (UV.exists() or os.environ.get("SSSF_TEST_TOOLS")), reason="uv is not in .tools")
def test_uv_installs_in_the_fence_and_a_bump_is_rehearsed_at_the_first_attempt(repo, index):
    repo.write("../home/.config/uv/uv.toml", f'[[index]]\nurl = "{index}/simple"\ndefault = true\n')
    repo.write("pyproject.toml", '[project]\nname = "app"\nversion = "1"\ndependencies = ["left==1.0.0"]\n')
    repo.configure({"defaults": {"fence": True}, "agents": [{"name": "a"}]})
    installed = repo.exec(f"uv sync --python {os.path.realpath(sys.executable)}", "a")
    assert (installed.status, installed.phase["warnings"]) == (0, []), installed.err
    repo.commit()
    drafted = bump(repo, "sed -i s/1.0.0/2.0.0/ pyproject.toml", ["uv lock", "uv run python -m left"])
    assert drafted.outcomes == {"uv.lock": "queued"} and "left 2.0.0" in drafted.phase["commands"][1]["output"]


def test_a_commit_is_signed_in_the_fence(repo):
    repo.sh("mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/key")
    repo.sh("git config gpg.format ssh; git config user.signingkey ~/.ssh/key")
    repo.configure({"defaults": {"fence": True}, "agents": [{"name": "a", "may_commit": True}]})
    assert repo.exec("git commit -qS --allow-empty -m signed", "a").status == 0
    assert "SSH SIGNATURE" in repo.git("cat-file", "commit", "HEAD")


def test_an_index_s_password_stays_out_of_the_starter_grant(repo, monkeypatch):
    assert starter_grant(repo.root) is None
    repo.write("uv.lock", "")
    monkeypatch.setenv("UV_DEFAULT_INDEX", "https://me:secret@127.0.0.1:8443/simple")
    grant = starter_grant(repo.root)
    assert grant["network_egress"] == ["127.0.0.1:8443"] and grant["env"][-1] == "UV_DEFAULT_INDEX"
    assert "secret" not in json.dumps(grant)


@pytest.fixture
def no_index(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    # No name is to be looked up.
    monkeypatch.setattr("sssf.core.sandbox.starter_grant._private_addresses", lambda host: [])


def test_a_grant_for_uv_has_the_hosts_of_its_lock_file(repo, no_index):
    source = 'source = { registry = "https://index.example.com/simple" }'
    repo.write("uv.lock", f'{source}\nwheels = [{{ url = "https://me:secret@files.example.com/a.whl" }}]\n')
    assert starter_grant(repo.root)["network_egress"] == ["index.example.com", "files.example.com"]


@pytest.mark.parametrize("sign", ["requirements.txt", "uv.lock"])
def test_with_no_index_set_a_grant_has_the_hosts_that_pip_uses(repo, no_index, sign):
    repo.write(sign, "")
    index, files = starter_grant(repo.root)["network_egress"]
    assert index != files and f"https://{index}/simple" in repo.sh(f"COLUMNS=500 {sys.executable} -m pip help download")
