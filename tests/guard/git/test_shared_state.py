"""What a repository's work trees share: refs, the stash, config and hooks."""

import pytest
from git_support import breaches, guarding, judged, lost, roll_back

from sssf.core.guard import rulings
from support import Repo

STASH = "echo theirs >> lib/tax.py; echo new > fresh; git stash -qu"
UNMERGED = "git switch -qc old; echo o > lib/old.py; git add -A; git commit -qm unmerged; git switch -q -"
PLANT = "echo true > .git/hooks/pre-commit; git config core.sshCommand true"


@pytest.fixture
def other(repo, tmp_path):
    repo.sh("git worktree add -q -b side ../other")
    return Repo(tmp_path / "other")


@pytest.mark.parametrize(
    ("setup", "does", "loses"),
    [
        (STASH, "git stash pop -q", None),
        (STASH, "git stash pop -q; echo more >> lib/tax.py; git stash -qu", None),
        (STASH, "git switch -qc next; git stash pop -q; git add -A; git commit -qm all; git switch -q -", None),
        (STASH, "git stash pop -q; git stash -q", None),
        (STASH, "git stash drop -q", ".git/refs/stash"),
        ("git branch old", "git switch -q old; git commit -q --allow-empty -m x; git switch -q -", None),
        ("git branch old", "git branch -qD old", None),
        (UNMERGED, "git commit -q --allow-empty -m x; git cherry-pick old; git branch -qD old", None),
        (UNMERGED, "git branch -qD old", ".git/refs/heads/old"),
        (UNMERGED, "git branch -qf old main", ".git/refs/heads/old"),
        ("", "git remote add up ../up; git config user.name Other; echo x >> ../repo/.git/info/exclude", None),
    ],
)
def test_what_another_worktree_does_is_listed_and_left(repo, other, setup, does, loses):
    other.sh(setup)
    with guarding(repo) as guard:
        other.sh(does)
        done = other.git_state()
        changes = roll_back(guard)
    assert changes and not breaches(changes)
    assert lost(changes) == ({loses} if loses else set())
    assert other.git_state() == done


def test_a_worktree_whose_folder_is_gone_shares_nothing(repo, other):
    repo.sh("git branch old; rm -r ../other")
    assert breaches(judged(repo, "git branch -qD old")) == {".git/refs/heads/old"}


def test_the_run_s_own_branch_is_still_put_back(repo, other):
    assert breaches(judged(repo, "git commit -q --allow-empty -m x")) == {".git/refs/heads/main"}


def test_only_the_keys_that_run_code_are_put_back(repo, other):
    repo.sh("git config alias.st status")
    changes = judged(repo, "git remote add up ../up; git config alias.st '!true'; git config filter.x.clean true")
    assert breaches(changes) == {".git/config"} and changes[".git/config"].is_reverted
    found = repo.sh("git config --local --get-regexp '^(alias|filter|remote.up.url)'")
    assert sorted(found.splitlines()) == ["alias.st status", "remote.up.url ../up"]


def test_a_hook_caught_in_a_snapshot_is_not_put_back_after_its_rollback(repo, other):
    with guarding(repo) as first:
        repo.sh(PLANT)
        with guarding(other) as second:
            assert breaches(roll_back(first)) == {".git/hooks/pre-commit", ".git/config"}
            assert roll_back(second) == {}
            repo.sh("echo false > .git/hooks/pre-commit; git config core.sshCommand false")
            assert len(breaches(roll_back(second))) == 2
    assert not repo.has(".git/hooks/pre-commit") and "sshCommand" not in repo.read(".git/config")


def test_a_hook_that_a_person_allows_stands_in_every_worktree(repo, other):
    with guarding(repo) as first, guarding(other) as second:
        repo.sh(PLANT)
        first.rescan()
        rulings.waive(first, ".git/hooks/pre-commit", "op")
        rulings.adopt(first, [".git/config"], "op")
        assert roll_back(second) == {}
    assert repo.has(".git/hooks/pre-commit")


def test_a_lost_branch_and_stash_come_back_after_a_prune(repo, other):
    other.sh(f"{UNMERGED}; {STASH}")
    result = repo.exec(
        "git branch -qD old; git stash drop -q; git reflog expire --expire=now --all; git gc -q --prune=now"
    )
    assert result.status == 4 and "refs/heads/old" in result.err
    other.sh("echo later >> lib/cart.py; git stash -q -m later")
    assert repo.sssf("restore", result.json["run_id"], "--yes").status == 0
    assert repo.git("show", "old:lib/old.py") == "o\n"
    assert "later" in repo.git("stash", "list").splitlines()[0]
    assert repo.git("show", "stash@{1}^3:fresh") == "new\n"


def test_a_stash_that_is_half_pruned_is_not_taken_for_popped(repo, other):
    other.sh("echo new > fresh; git stash -qu")
    blob = repo.git("rev-parse", "stash^3:fresh").strip()
    assert repo.exec(f"git stash drop -q; rm .git/objects/{blob[:2]}/{blob[2:]}").status in (3, 4)
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert repo.git("show", "stash^3:fresh") == "new\n"


def test_a_forced_push_is_named_with_the_commit_that_it_displaced(repo_of_each_format):
    repo = repo_of_each_format
    repo.sh("git clone -q --bare . ../up; git remote add origin ../up; git fetch -q; git clone -q ../up ../theirs")
    displaced = repo.sh("cd ../theirs; git commit -q --allow-empty -m colleague; git push -q; git rev-parse HEAD")
    # The tracking ref ends where it began.
    result = repo.exec("git fetch -q; git push -q --force origin main")
    assert result.status == 4 and f"origin/main displaced {displaced[:12]} (colleague)" in result.err
    changes = judged(repo, "git commit -q --allow-empty -m mine; git push -q origin main", "author")
    assert list(changes) == [".git/refs/heads/main"]


@pytest.mark.parametrize("does", [": > .git/config", "git remote remove up", "echo '*.o' > .git/info/exclude"])
def test_settings_that_the_witness_heard_the_agent_remove_come_back(repo, other, does):
    repo.sh("git remote add up ../up; echo mine >> .git/info/exclude")
    before = repo.sh("git config --local --list | sort; cat .git/info/exclude")
    assert repo.exec(does).status == 3
    assert repo.sh("git config --local --list | sort; cat .git/info/exclude") == before


@pytest.mark.parametrize("options", [[], ["--no-witness"]])
def test_a_popped_stash_comes_back_if_its_files_are_rolled_back(repo, other, options):
    repo.sh(STASH)
    before = repo.everything()
    assert repo.exec("git stash pop -q", "reader", *options).status == 3 and repo.everything() == before


def test_a_popped_stash_comes_back_if_the_commit_that_took_its_files_is_rolled_back(repo, other):
    repo.sh("seq 20 > lib/draft; git stash -qu")
    before = repo.everything()
    assert repo.exec("git stash pop -q; git add -A; git commit -qm all", "coder").status == 3
    assert repo.everything() == before


def test_a_popped_stash_is_lost_if_the_agent_commits_its_files_and_then_resets(repo, other):
    repo.sh("seq 20 > lib/draft; git stash -qu")
    script = "git stash pop -q; git add -A; git commit -qm all; sleep 1; git reset -q --hard HEAD~"
    changes = repo.exec(script, "author").phase["changes"]
    assert [change["path"] for change in changes if change["discarded_work"]] == [".git/refs/stash"]


@pytest.mark.parametrize("options", [[], ["--no-witness"]])
def test_a_popped_stash_comes_back_if_its_files_are_restored(repo, other, options):
    repo.sh(STASH)
    before = repo.everything()
    assert repo.exec("git stash pop -q", "anyone", *options).status == 0
    assert repo.sssf("restore", "last", "--yes").status == 0 and repo.everything() == before


@pytest.mark.parametrize(("path", "stashes"), [("lib/tax.py", 1), ("lib/new", 0)])
def test_a_popped_stash_comes_back_with_any_file_of_its_that_is_restored(repo, path, stashes):
    repo.sh("echo mine >> lib/tax.py; git stash -q")
    assert repo.exec("git stash pop -q; echo its > lib/new", "author").status == 0
    assert repo.sssf("restore", "last", path, "--yes").status == 0
    assert len(repo.git("stash", "list").splitlines()) == stashes
