"""A repository keeps its state when it is renamed, its worktrees share a history, and gone ones are cleared away."""

import shutil

import pytest

from sssf.core.base.errors import BusyError
from sssf.core.base.system.git.isolated import is_repository
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state import places
from support import Repo

READER = {"name": "reader", "writes": []}


def state_of(root):
    with Workspace(root) as workspace:
        return workspace.state


def linked(repo, name="linked"):
    repo.git("worktree", "add", "-q", f"../{name}")
    return Repo(repo.root.parent / name)


@pytest.mark.quick
class TestKnowingARepository:
    def test_after_a_rename_and_a_move_to_another_disk(self, repo, tmp_path):
        state = state_of(repo.root)
        assert state_of(repo.root.rename(tmp_path / "renamed")) == state
        shutil.copytree(tmp_path / "renamed", tmp_path / "far")
        shutil.rmtree(tmp_path / "renamed")
        assert state_of(tmp_path / "far") == state

    def test_a_copy_begins_afresh(self, repo, tmp_path):
        state = state_of(repo.root)
        assert state_of(shutil.copytree(repo.root, tmp_path / "copy")) != state
        assert state_of(repo.root) == state

    def test_a_new_clone_at_the_old_path_does_not_take_the_state(self, repo, tmp_path):
        state = state_of(repo.root)
        repo.root.rename(tmp_path / "old")
        newcomer = state_of(Repo.create(repo.root).root)
        assert newcomer != state
        assert (state_of(tmp_path / "old"), state_of(repo.root)) == (state, newcomer)

    def test_a_git_folder_that_is_made_anew_keeps_it(self, repo):
        state = state_of(repo.root)
        repo.sh("rm -rf .git; git init -q")
        assert state_of(repo.root) == state

    def test_a_worktree_that_git_moves_keeps_its_own(self, repo, tmp_path):
        state = state_of(linked(repo).root)
        repo.git("worktree", "move", "../linked", "../moved")
        assert state_of(tmp_path / "moved") == state != state_of(repo.root)

    def test_the_worktrees_of_a_bare_repository_share_a_folder(self, repo, tmp_path):
        repo.sh("git clone -q --bare . ../bare.git; cd ../bare.git; git worktree add -q ../a; git worktree add -q ../b")
        with Workspace(tmp_path / "a") as one, Workspace(tmp_path / "b") as other:
            assert one.trace_path == other.trace_path and one.state != other.state

    def test_each_work_tree_has_its_own_lock(self, repo):
        with Workspace(repo.root) as main, Workspace(linked(repo).root) as other, main.exclusive("run 1"):
            assert other.shared == main.state
            with other.exclusive("run 2"), pytest.raises(BusyError, match="run 2"), other.exclusive("run 3"):
                pass

    def test_an_empty_git_folder_is_not_a_repository(self, repo, tmp_path):
        for folder in (repo.root / "lib/.git", tmp_path / "plain/.git"):
            folder.mkdir(parents=True)
        assert places.find_root(repo.root / "lib") == repo.root
        assert not is_repository(tmp_path / "plain")


def test_a_run_that_was_killed_is_recovered_after_a_rename(repo):
    repo.sh("echo mine >> lib/tax.py")
    before = repo.everything()
    supervisor = repo.start("git commit -qam taken; echo x > .git/hooks/pre-commit; touch $READY; sleep 100")
    supervisor.kill()
    supervisor.communicate()
    moved = Repo(repo.root.rename(repo.root.with_name("moved")))
    assert "sssf recover" in moved.exec("true").err
    assert moved.sssf("recover", "--yes").status == 0
    assert moved.everything() == before and not moved.has(".git/hooks/pre-commit")
    assert not repo.root.exists()
    assert moved.sssf("runs", "--json").json["root"] == str(moved.root)


def test_worktrees_share_one_history(repo):
    other = linked(repo)
    here = repo.exec("touch exam/a").json["run_id"]
    other.write("draft", "mine")
    there = other.exec("rm draft; touch exam/b", "anyone").json["run_id"]
    for command in ("runs", "breaches"):
        assert [row["run_id"] for row in repo.sssf(command, "--json").lines] == [here]
        assert [row["run_id"] for row in repo.sssf(command, "--json", "--all").lines] == [there, here]
    assert [tree.sssf("show", "last", "--json").json["run_id"] for tree in (repo, other)] == [here, there]
    assert f"in {other.root}" in repo.sssf("why", "draft").out
    assert repo.sssf("restore", there, "--lost", "--yes").status == 0
    assert (other.read("draft"), repo.has("draft")) == ("mine", False)


def test_a_new_worktree_stores_nothing_that_another_has(repo):
    repo.configure({"snapshot": {"copy": True}, "agents": [READER]})
    repo.sh("head -c 300000 /dev/urandom > big; git add big; git commit -qm big; head -c 300000 /dev/urandom > .env")
    other = linked(repo)
    shutil.copy(repo.root / ".env", other.root)
    for tree in (repo, other):
        assert tree.exec("true").status == 0
    large = [path.stat() for path in repo.state.parent.glob("*/store/**/*") if path.stat().st_size > 200_000]
    assert (len(large), len({status.st_ino for status in large})) == (4, 2)
    shutil.rmtree(repo.state / "store")
    assert other.exec("rm big .env").outcomes == {".env": "restored", "big": "restored"}


def test_gc_clears_a_gone_worktree_s_state_but_not_the_only_copy_of_lost_work(repo):
    repo.configure({"retention": {"max_age_days": 0}, "agents": [{"name": "anyone"}]})
    plain = linked(repo, "plain")
    losing = linked(repo, "losing")
    losing.write("draft", "mine")
    plain.exec("touch new", "anyone")
    run = losing.exec("rm draft", "anyone").json["run_id"]
    states = [plain.state, losing.state]
    repo.sh("git worktree remove --force ../plain; git worktree remove --force ../losing")
    said = repo.sssf("gc").out
    assert f"{plain.root} is gone. Removed" in said and f"run {run} holds the only copy" in said
    assert [state.exists() for state in states] == [False, True]
    assert len(repo.sssf("runs", "--json", "--all").lines) == 2
    assert "git worktree add" in repo.sssf("restore", run, "--yes").err
    repo.git("worktree", "add", "-q", "../losing")
    assert repo.sssf("restore", run, "--lost", "--yes").status == 0 and losing.read("draft") == "mine"


def test_a_later_run_clears_a_gone_worktree_s_state_by_itself(repo):
    repo.configure({"retention": {"max_age_days": 0}, "agents": [READER]})
    other = linked(repo)
    other.exec("touch new")
    state = other.state
    repo.git("worktree", "remove", "../linked")
    assert repo.exec("true").status == 0 and not state.exists()
    run = repo.sssf("runs", "--all", "--json").lines[-1]["run_id"]
    assert repo.sssf("show", run, "--markdown").status == 0 and not state.exists()


def test_another_repository_s_state_goes_only_on_request(repo, tmp_path):
    other = Repo.create(tmp_path / "other")
    other.exec("touch new")
    state = other.state
    shutil.rmtree(other.root)
    assert "sssf gc --gone" in repo.sssf("gc").out and state.exists()
    assert repo.sssf("gc", "--gone").status == 0 and not state.exists()
