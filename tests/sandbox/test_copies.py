"""A throwaway copy in which the project's own toolchain works."""

import os
import subprocess
import sys

import pytest

from sssf.core.engine.copies import remove_tree
from sssf.core.sandbox.copy_view import CopyView
from sssf.core.sandbox.mounts import whole_machine
from support import Repo, reply, scripted


@pytest.fixture
def project(repo):
    repo.sh(f"printf '.venv/\\nnode_modules/\\n' >> .gitignore; {sys.executable} -m venv --without-pip .venv")
    repo.sh("echo $PWD/lib > $(echo .venv/lib/*/site-packages)/project.pth")
    repo.write("node_modules/left/index.js", "left\n")
    repo.write("out/data", "precious\n")
    repo.commit()
    return repo


@pytest.mark.parametrize("fence", [False, True])
def test_the_copy_is_tested_at_the_real_path_with_its_ignored_folders(needs_bubblewrap, project, fence):
    project.configure({"defaults": {"fence": fence}, "agents": [{"name": "a"}]})
    before = project.everything()
    script = (
        "set -e; echo RATE = 2 > tax.py; cd ..; (pwd; .venv/bin/python -Bc 'import tax; print(tax.RATE)';"
        "cat node_modules/left/* out/data; git log -1 --format=%s; git status -s -uno) > seen; rm -r node_modules/left; echo x > out/data"
    )
    result = project.exec(script, "a", "--outbox", cwd="lib")
    assert (result.outcomes, result.phase["warnings"]) == ({"lib/tax.py": "queued", "seen": "queued"}, []), result.err
    assert project.everything() == before
    project.sssf("outbox", "flush", "--all")
    assert project.read("seen") == f"{project.root}\n2\nleft\nprecious\nconfig\n M lib/tax.py\n"


def test_without_bubblewrap_it_says_what_the_copy_lacks(project):
    project.sh("mkdir ../bin; ln -s $(which git bash) ../bin")
    script = f"echo x > lib/new; echo x > {project.root}/lib/sneaked"
    result = project.exec(script, "anyone", "--outbox", env={"PATH": str(project.root.parent / "bin")})
    assert result.outcomes == {"lib/new": "queued", "lib/sneaked": "removed"}
    assert all(words in result.phase["warnings"][0] for words in ("node_modules", "editable install", "bwrap"))


def test_without_overlays_ignored_folders_are_copied(needs_bubblewrap, project, tmp_path):
    (copy := tmp_path / "holder/repo").mkdir(parents=True)
    view = CopyView(project.root, copy)
    view.borrow(["node_modules", "out"], overlays=False)
    view.show_in(mounts := whole_machine())
    assert not any("overlay" in word for word in mounts.options() if word.startswith("--"))
    for expected in ("precious\nmore\n", "precious\nmore\nmore\n"):
        argv = mounts.command_line(["sh", "-c", "echo more >> out/data; cat out/data"], project.root, sealed=False)
        assert subprocess.run(argv, capture_output=True, text=True).stdout == expected
    assert project.read("out/data") == "precious\n"


@pytest.mark.quick
def test_a_deep_copy_is_removed_and_no_link_is_followed(tmp_path):
    scratch = Repo(tmp_path)
    scratch.write("kept/file", "")
    scratch.sh(f"mkdir -p copy/{'d/' * 1500}; ln -s ../kept copy/link; chmod 0 copy/d/d")
    remove_tree(tmp_path / "copy")
    assert not os.path.lexists(tmp_path / "copy") and scratch.has("kept/file")


def test_gates_take_the_paths_that_the_agent_saw(needs_bubblewrap, repo):
    named = [f"{repo.root}/lib/new"]
    agent = {"name": "a", **scripted("echo x > lib/new\n" + reply(changed_files=named, artifacts=named))}
    gates = ["diff_matches_claims", "artifacts_exist"]
    step = {"name": "p", "agent": "a", "outbox": True, "output": "build", "gates": gates}
    repo.configure({"agents": [agent], "workflows": {"w": [step]}})
    result = repo.sssf("run", "w", "x", "--json")
    assert (result.status, result.outcomes) == (0, {"lib/new": "queued"}), result.err


def test_a_linked_worktree_s_copy_has_its_history(needs_bubblewrap, repo, tmp_path):
    repo.configure({"defaults": {"fence": True}, "agents": [{"name": "a"}]})
    repo.sh("git worktree add -q ../task")
    before = repo.everything()
    script = "git -C ../repo branch sneaked; git log -1 --format=%s > lib/seen && git commit -q --allow-empty -m x && git reset -q HEAD~"
    result = Repo(tmp_path / "task").exec(script, "a", "--outbox")
    assert (result.status, result.outcomes) == (0, {"lib/seen": "queued"}) and repo.everything() == before, result.err
