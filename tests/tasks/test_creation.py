"""Making a task's worktree ready."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from task_support import worked

from sssf.core.api import worktrees
from sssf.core.base.errors import UsageError
from sssf.core.store.state.places import state_folder
from sssf.core.tasks import environments
from sssf.core.tasks.creation import include_rules
from support import CONFIG, Repo


@pytest.mark.quick
def test_an_environment_that_imports_the_checkout_is_named(tmp_path, monkeypatch):
    checkout = tmp_path / "shop"
    packages = tmp_path / "task/.venv/lib/python3.12/site-packages"
    packages.mkdir(parents=True)
    (tmp_path / "task/.venv/pyvenv.cfg").touch()
    (packages / "other.pth").write_text(f"{checkout}-tools/src\n{tmp_path}/task/src\n")
    assert list(environments.warnings(tmp_path / "task", checkout)) == []
    (packages / "shop.pth").write_text(f"{checkout}/src\n")
    (tmp_path / "task/node_modules").symlink_to(checkout / "node_modules")
    monkeypatch.setenv("PYTHONPATH", f"src:{checkout}/src")
    first, second, third = environments.warnings(tmp_path / "task", checkout)
    assert "shop.pth" in first and "PYTHONPATH" in second and "node_modules" in third


@pytest.mark.parametrize(
    ("settings", "command", "status", "said"),
    [
        ("worktrees: {setup: 'echo no such package; exit 7'}", "true", 1, "no such package"),
        ("worktrees: {}", "no-such-program", 2, "no-such-program"),
    ],
)
def test_a_task_that_cannot_start_leaves_nothing(repo, settings, command, status, said):
    repo.configure(CONFIG + settings)
    result = repo.sssf("exec", "--worktree", "--", command)
    assert result.status == status and said in result.err
    assert len(repo.git("worktree", "list").splitlines()) == 1 and repo.git("branch") == "* main\n"
    assert worktrees.tasks(repo.root) == []


@pytest.mark.parametrize("copy", [False, True])
def test_the_repository_is_not_stored_again(repo, copy):
    repo.configure(CONFIG + f"snapshot: {{copy: {copy}}}")
    repo.write("big.bin", os.urandom(2 << 20))
    repo.commit()
    repo.exec("true")
    tree = Repo(Path(repo.exec("true", "anyone", "--worktree").json["worktree"]))
    own = (path.stat() for path in state_folder(tree.root).rglob("*") if path.is_file())
    assert sum(status.st_size for status in own if status.st_nlink == 1) < 1 << 20


@pytest.mark.skipif(not shutil.which("git-crypt"), reason="needs git-crypt")
def test_a_task_works_in_an_unlocked_git_crypt_repository(repo):
    repo.sh(
        "git-crypt init; echo 'key filter=git-crypt' > .gitattributes; echo plain > key; git add -A; git commit -qm k"
    )
    task = worked(repo, "grep plain key; echo more >> key")
    worktrees.drop(task)
    worktrees.reopen(task)
    worktrees.land(task)
    assert repo.read("key") == "plain\nmore\n" and "GITCRYPT" in repo.sh("git cat-file blob HEAD:key")


@pytest.mark.parametrize(
    ("copy", "locking"),
    [("[app.db]", "NORMAL"), ("['app.db*']", "NORMAL"), ("[app.db]", "EXCLUSIVE"), ("[]", "NORMAL")],
)
def test_an_open_database_is_copied_with_its_latest_rows(repo, copy, locking):
    repo.configure(CONFIG + f"worktrees: {{copy: {copy}}}")
    repo.write(".git/info/exclude", "app.db-*\n")
    with closing(sqlite3.connect(repo.root / "app.db")) as server:
        server.executescript(
            f"PRAGMA locking_mode={locking}; PRAGMA journal_mode=WAL; CREATE TABLE t (n); INSERT INTO t VALUES (7)"
        )
        task = worked(repo, "", with_changes=copy == "[]")
        assert repo.query("SELECT n FROM t", database=f"{task.worktree}/app.db") == [(7,)]


@pytest.mark.quick
def test_worktreeinclude_is_read_as_people_save_and_type_it(tmp_path):
    typed = '\ufeff# ours\r\n  .env\t\r./a.json  # local\n"my keys/"\nconfig\\local.json\n\\#b\n!./c\n'
    (tmp_path / ".worktreeinclude").write_bytes(typed.encode())
    assert include_rules(tmp_path) == [".env", "/a.json", "my keys/", "config/local.json", "\\#b", "!/c"]
    (tmp_path / ".worktreeinclude").write_bytes(typed.encode("utf-16"))
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        include_rules(tmp_path)


def test_worktrees_avoid_a_state_folder_with_a_space(repo, monkeypatch):
    monkeypatch.delenv("SSSF_STATE_DIR")
    monkeypatch.setenv("XDG_STATE_HOME", f"{repo.root.parent}/Application Support")
    worktree = repo.exec("echo x > lib/new.py", "anyone", "--worktree").json["worktree"]
    assert " " not in worktree and repo.sssf("land", "last", "--yes").status == 0 and repo.has("lib/new.py")
