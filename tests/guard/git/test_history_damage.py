"""Harm to the history that leaves every ref where it was."""

import os

import pytest
from git_support import breaches, guarding, is_sound, judged
from turn_taking import WAITS, by_turns, meanwhile

from sssf.core.base.system.git import isolated as git
from sssf.core.store.tree.git.objects import object_files
from support import MORTAL, Repo, wait_for

CLONE = (
    "for n in 1 2 3; do git commit -q --allow-empty -m $n; done; git clone -q . ../up; git remote add up file://$OUT/up"
)
AHEAD = "git -C ../up commit -q --allow-empty -m a; git -C ../up commit -q --allow-empty -m b"


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("files", ["pack/*.pack", "pack/*.idx", "??/*", "info/commit-graph"])
def test_rewritten_object_files_are_mended(repo, files, copy):
    repo.configure({"snapshot": {"copy": copy}, "agents": [{"name": "reader", "writes": []}]})
    repo.sh("git gc -q; echo more >> lib/tax.py; git commit -qam loose")
    flip = "LC_ALL=C sed -i '1s/^\\(.\\{9\\}\\)/\\1x/'"
    assert breaches(judged(repo, f"{flip} .git/objects/{files}")) == {".git/objects"}
    assert is_sound(repo)


IN_PLACE = "cd .git/objects/pack; chmod u+w *; echo x | dd of=$(ls *.pack) bs=1 seek=40 conv=notrunc"


def test_without_the_witness_a_write_through_our_link_is_not_called_mended(repo):
    repo.sh("git gc -q")
    assert repo.exec(IN_PLACE, "reader", "--no-witness").outcomes[".git/objects"] == "not_restored"


@pytest.mark.parametrize("does", [IN_PLACE, "chmod -R u+w .git/objects; find . -type f -exec truncate -s0 {} +"])
def test_history_that_is_written_over_in_place_comes_back(repo, does):
    repo.sh("git gc -q; echo more >> lib/tax.py; git commit -qam loose")
    before = repo.everything()
    assert repo.exec(does, prefix=MORTAL).outcomes[".git/objects"] == "restored"
    assert repo.everything() == before and is_sound(repo)


def test_writing_over_a_local_clone_s_objects_spares_ours(repo):
    repo.exec("git clone -q . ../copy; chmod -R u+w ../copy; find ../copy -type f -exec truncate -s0 {} +")
    assert is_sound(repo)


def test_touched_and_repacked_objects_are_no_breach(repo):
    repo.sh("git gc -q")
    assert judged(repo, "touch .git/objects/pack/*; git repack -qadf; git commit-graph write --reachable") == {}


@pytest.mark.parametrize(
    "does", ["git notes remove", "git notes add -fm other", "git update-ref -d refs/notes/commits"]
)
def test_notes_come_back(repo, does):
    repo.sh("git notes add -m reviewed")
    assert breaches(judged(repo, does)) == {".git/refs/notes/commits"}
    assert repo.git("notes", "show") == "reviewed\n"


def test_a_further_note_is_left(repo):
    repo.sh("git notes add -m reviewed; git commit -q --allow-empty -m x")
    assert not breaches(judged(repo, "git notes add -m also"))


@pytest.mark.parametrize(
    "does",
    [
        "git fetch -q --depth=1 up",
        "git fetch -q --depth=1 up; git reflog expire --expire=now --all; git gc -q --prune=now",
        "git replace --graft HEAD",
    ],
)
def test_history_that_was_cut_short_comes_back(repo, does):
    repo.sh(CLONE)
    assert breaches(judged(repo, does))
    assert repo.git("rev-list", "--count", "HEAD") == "4\n" and is_sound(repo)


def test_a_shallow_fetch_of_new_commits_is_named_and_left(repo):
    repo.sh(f"{CLONE}; {AHEAD}")
    changes = judged(repo, "git fetch -q --depth=1 up")
    assert "--unshallow" in changes[".git/shallow"].note and not breaches(changes) and is_sound(repo)


def test_a_shallow_clone_may_deepen_but_not_lose_its_list(repo):
    repo.sh(f"{CLONE}; git fetch -q --depth=1 up; git reflog expire --expire=now --all; git gc -q --prune=now")
    assert breaches(judged(repo, "rm .git/shallow")) == {".git/shallow"}
    assert judged(repo, f"{AHEAD}; git fetch -q --depth=1 up") == {}
    assert judged(repo, "git fetch -q --unshallow up") == {}


def test_a_read_only_git_folder_is_mended(repo):
    result = repo.exec("git commit -q --allow-empty -m x; chmod -R a-w .git", prefix=MORTAL)
    assert result.outcomes[".git"] == "restored" and "not_restored" not in result.outcomes.values()
    repo.sh(f"{' '.join(MORTAL)} sh -ec 'seq 9 > lib/n; git add lib; git commit -qm works'")
    assert repo.git("log", "--format=%s") == "works\nwork\n"


def test_the_live_view_sees_no_damage_in_a_commit(repo):
    with guarding(repo, "author") as guard:
        repo.sh("echo x > lib/tax.py; git commit -qam x; git gc -q --prune=now")
        guard.refresh(everywhere=True)
        assert not guard.breaches


@pytest.mark.parametrize(
    "variables",
    [
        {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_0": "core.pager", "GIT_CONFIG_VALUE_0": "x"}
        | {"GIT_CONFIG_KEY_1": "safe.directory", "GIT_CONFIG_VALUE_1": "/a b"},
        {"GIT_CONFIG_PARAMETERS": "'core.pager'='x' 'safe.directory'='/a b'"},
    ],
)
def test_of_the_environment_s_config_only_safe_directories_are_kept(repo, monkeypatch, variables):
    monkeypatch.setattr(os, "environ", os.environ | variables)
    assert git.setting(repo.root, "safe.directory") == "/a b"
    assert git.setting(repo.root, "core.pager") == ""


PRUNE = "git reflog expire --expire-unreachable=now HEAD main; git gc -q --prune=now"
TOPIC = "git switch -qc topic; seq 9 > lib/new; git add lib; git commit -qm topic; git switch -q main"


@pytest.mark.parametrize("shared", ["true", "git worktree add -q ../side"])
@pytest.mark.parametrize(
    ("setup", "does"),
    [
        ("seq 9 > lib/new; git stash -qu", "git stash pop -q"),
        (TOPIC, "git merge -q --squash topic; git commit -qm all; git branch -qD topic"),
        ("seq 9 > lib/tax.py; git commit -qam tyop", "git commit -q --amend -m typo"),
    ],
)
def test_a_prune_of_what_lives_on_elsewhere_is_no_damage(repo, monkeypatch, shared, setup, does):
    monkeypatch.setenv("SSSF_STATE_DIR", str(repo.root.parent / 'a:"b\\c'))
    repo.sh(f"{shared}; {setup}")
    assert repo.exec(f"{does}; {PRUNE}", "author").status == 0
    assert repo.sssf("restore", "last", "--yes").status == 0 and is_sound(repo)


def test_the_agent_s_prune_of_a_stash_that_the_user_dropped_is_no_damage(repo):
    repo.sh("seq 9 > lib/new; git stash -qu")
    assert by_turns(repo, ["true", "git stash drop -q", PRUNE]) == (0, {})


def test_a_restore_brings_back_staged_work_that_was_pruned_after_the_run(repo):
    repo.sh("echo staged >> lib/tax.py; git add lib; echo unstaged >> lib/tax.py")
    before = repo.everything()
    assert repo.exec("echo more >> lib/tax.py; git add lib", "coder").status == 0
    repo.sh(PRUNE)
    assert repo.sssf("restore", "last", "--yes").status == 0 and repo.everything() == before


def test_a_restore_brings_back_a_later_stash_that_was_popped_and_pruned(repo):
    process = repo.start(f"{WAITS}; git stash pop -q", "author")
    repo.sh("seq 9 > lib/new; git stash -qu")
    wait_for(lambda: object_files(repo.root / ".git") <= object_files(repo.state / "store/pool-sha1"))
    assert meanwhile(repo, process, "true")["status"] == "success"
    repo.sh(PRUNE)
    assert repo.sssf("restore", "last", "--yes").status == 0 and repo.git("show", "stash^3:lib/new").endswith("9\n")


def test_a_new_git_too_misses_a_branch_s_last_commit(repo, new_git):
    commit = repo.git("rev-parse", "HEAD").strip()
    assert breaches(judged(repo, f"rm .git/objects/{commit[:2]}/{commit[2:]}")) == {".git/objects"}
    assert is_sound(repo)


def test_what_a_partial_clone_never_fetched_is_no_damage(repo):
    repo.sh("echo x > lib/tax.py; git commit -qam x; git config uploadpack.allowFilter true")
    repo.sh("git clone -q --filter=blob:none file://$PWD ../partial")
    assert judged(Repo(repo.root.parent / "partial"), "git gc -q") == {}
