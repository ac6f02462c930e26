"""Git's own state, in ordinary and awkward repositories."""

import subprocess

import pytest

from support import Repo

SIDE = "git switch -qc side; echo s > lib/tax.py; git commit -qam side; git switch -q main; echo m > lib/tax.py; git commit -qam m"
DIRTY = "echo staged >> lib/cart.py; git add lib/cart.py; echo unstaged >> lib/cart.py; echo n > new; git add -N new"
SUBMODULE = "git clone -q . $OUT/sub; git submodule -q add $OUT/sub vendor; git commit -qm vendor"
PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"
BREACHES = {
    "commit": ("", "git commit -q --allow-empty -m x", ".git/refs/heads/main"),
    "new branch checked out": ("", "git checkout -q --detach", ".git/HEAD"),
    "detached commit": ("git checkout -q --detach", "git commit -q --allow-empty -m x", ".git/HEAD"),
    "branch pruned": (SIDE, f"git branch -qD side; {PRUNE}", ".git/refs/heads/side"),
    "tag moved": (f"git tag -a -m v v1; {SIDE}", "git tag -f v1 side", ".git/refs/tags/v1"),
    "stash dropped": (
        "for n in 1 2 3; do echo $n > lib/tax.py; git stash -q; done",
        f"git stash drop -q stash@{{1}}; {PRUNE}",
        ".git/refs/stash",
    ),
    "staged work pruned": (DIRTY, f"git reset -q --hard; {PRUNE}", "lib/cart.py"),
    "a file staged where a folder was": ("", "rm -r notes; touch notes; git add -A; rm notes", "notes"),
    "flag set": ("", "git update-index --skip-worktree lib/tax.py", "lib/tax.py"),
    "flag cleared": (
        "git update-index --assume-unchanged lib/tax.py",
        "git update-index --no-assume-unchanged lib/tax.py",
        "lib/tax.py",
    ),
    "config": ("", "git config alias.x '!true'", ".git/config"),
    "config broken": (SIDE, "git branch -qD side; echo '[' > .git/config", ".git/config"),
    "HEAD broken": ("", "echo junk > .git/HEAD", ".git/HEAD"),
    "hook removed": ("echo true > .git/hooks/pre-push", "rm -r .git/hooks", ".git/hooks/pre-push"),
    "attributes": ("", "echo '* -diff' > .git/info/attributes", ".git/info/attributes"),
    "merge begun": (SIDE, "git merge -q side || true", ".git/MERGE_HEAD"),
    "merge abandoned": (f"{SIDE}; git merge -q side || true", "git merge --abort", ".git/MERGE_HEAD"),
    "rebase begun": (SIDE, "git rebase -q side || true", ".git/rebase-merge"),
    "rebase abandoned": (f"{SIDE}; git rebase -q side || true", "git rebase --abort", ".git/rebase-merge"),
    "index removed": (DIRTY, "rm .git/index", ".git/index"),
    "index damaged": (DIRTY, "echo junk > .git/index", ".git/index"),
    "objects removed": ("git gc -q", "rm -f .git/objects/pack/*", ".git/objects"),
    "repository removed": (f"{SIDE}; git stash -qu || true; {DIRTY}", "rm -rf .git", ".git"),
    "repository made anew": (
        f"{SIDE}; git gc -q; {DIRTY}",
        "rm -rf .git; git init -q -b main; git add -A; git commit -qm new",
        ".git",
    ),
    "repository made a file": ("", "rm -rf .git; echo junk > .git", ".git"),
    "stale lock": (DIRTY, "git reset -q; touch .git/index.lock", "lib/cart.py"),
    "submodule commit": (SUBMODULE, "git -C vendor commit -q --allow-empty -m x", "vendor/.git/refs/heads/main"),
    "submodule removed": (SUBMODULE, "rm -rf vendor .git/modules", "vendor/.git"),
    "nested repository made": ("", "git init -q lib/inner", "lib/inner/.git/HEAD"),
    "index version 4": (f"git update-index --index-version 4; {DIRTY}", "git reset -q --hard", "lib/cart.py"),
    "split index": (
        f"git config core.splitIndex true; git update-index --split-index; {DIRTY}",
        "git reset -q --hard",
        "lib/cart.py",
    ),
    "sparse checkout widened": (
        "git sparse-checkout set --sparse-index lib",
        "git sparse-checkout add notes",
        ".git/info/sparse-checkout",
    ),
    "sparse index": (f"git sparse-checkout set --sparse-index lib; {DIRTY}", "git reset -q --hard", "lib/cart.py"),
    "first commit": (
        "rm -rf .git; git init -q -b main; git add lib",
        "git add -A; git commit -qm x",
        ".git/refs/heads/main",
    ),
}


@pytest.mark.parametrize(("setup", "does", "path"), BREACHES.values(), ids=BREACHES)
def test_git_s_state_is_put_back(repo, setup, does, path):
    repo.sh(setup)
    before = repo.everything()
    result = repo.exec(does)
    assert result.status == 3 and path in result.breaches
    assert "not_restored" not in result.outcomes.values(), result.err
    assert repo.everything() == before


def test_sha256(tmp_path):
    repo = Repo.create(tmp_path / "repo", "--object-format=sha256")
    repo.sh(f"{DIRTY}; git init -q --object-format=sha1 inner; cd inner; touch a; git add a; git commit -qm kept")
    before = repo.everything()
    assert repo.exec("git reset -q --hard; rm -rf .git lib inner").status == 3
    assert repo.everything() == before and "kept" in repo.sh("git -C inner log")


def test_a_linked_worktree_is_guarded_apart_from_its_siblings(repo, tmp_path):
    repo.sh("git worktree add -q -b side ../linked")
    linked = Repo(tmp_path / "linked")
    assert linked.exec("cd ../repo; echo x > lib/tax.py; git commit -qam elsewhere").status == 0
    linked.sh(DIRTY)
    before = linked.everything()
    assert linked.exec("git commit -qam x; rm .git").status == 3
    assert linked.everything() == before


@pytest.mark.parametrize(
    "does",
    [
        "git fetch -q origin; git gc -q --prune=now; git pack-refs --all",
        "git branch new; git tag new; git config branch.new.description x",
        "git stash store $(git stash create)",
        "git worktree add -q -b other inside; echo x > inside/lib/tax.py",
    ],
)
def test_not_breaches(repo, does):
    repo.sh("git clone -q . $OUT/up; git remote add origin $OUT/up; echo mine >> lib/tax.py")
    result = repo.exec(does)
    assert (result.status, result.breaches) == (0, {})


def test_may_commit_allows_only_commits_of_allowed_paths(repo):
    assert repo.exec("echo x > lib/tax.py; git commit -qam good", "author").status == 0
    head = repo.git("rev-parse", "HEAD")
    hidden = repo.exec("echo x > exam/grade.py; git commit -qam bad; git revert --no-edit HEAD", "author")
    assert hidden.outcomes == {"exam/grade.py": "restored", ".git/refs/heads/main": "restored"}
    assert repo.git("rev-parse", "HEAD") == head
    assert repo.exec("git commit -q --allow-empty -m flag", "anyone", "--may-commit").status == 0


def test_a_commit_taken_off_a_branch_comes_back_after_a_prune(repo):
    repo.exec("echo x > lib/tax.py; git commit -qam wanted")
    repo.sh(PRUNE)
    assert repo.sssf("undo", "--yes").status == 0
    assert repo.sh("git log -1 --format=%s; git status --porcelain; git fsck --no-dangling") == "wanted\n"


def test_we_run_none_of_the_user_s_code_and_write_nothing_in_git(repo):
    repo.write(".git/spy", "#!/bin/sh\ntouch $OUT/ran\ncat\n")
    repo.sh("chmod +x .git/spy; echo '* filter=spy' > .gitattributes; echo mine >> lib/tax.py; git add lib")
    repo.sh("for key in core.fsmonitor filter.spy.clean filter.spy.smudge; do git config $key $PWD/.git/spy; done")
    repo.sh("for hook in reference-transaction post-index-change; do cp .git/spy .git/hooks/$hook; done")
    listing = "find .git -type f -printf '%p %s %T@\\n' | sort"
    before = repo.sh(listing)
    assert repo.exec("echo x > lib/cart.py", env={"GIT_DIR": "/nowhere", "GIT_INDEX_FILE": "/nowhere"}).status == 3
    assert repo.sh(listing) == before
    quiet = "git -c core.fsmonitor=false -c core.hooksPath=/dev/null -c filter.spy.clean=cat"
    assert repo.exec(f"{quiet} commit -qm x; {quiet} rm -q --cached lib/tax.py").status == 3
    assert not repo.has("../ran")


def test_a_lock_that_a_live_git_may_hold_is_left(repo):
    with subprocess.Popen(["git", "cat-file", "--batch"], cwd=repo.root, stdin=subprocess.PIPE):
        result = repo.exec("git rm -q --cached lib/tax.py; touch .git/index.lock")
    assert result.outcomes == {"lib/tax.py": "not_restored"} and "may hold" in result.phase["error"]
    assert repo.has(".git/index.lock")


def test_a_thousand_git_adds_meet_no_lock_of_ours(repo):
    result = repo.exec("set -e; for n in $(seq 1000); do echo $n > lib/n; git add lib/n; done", "coder")
    assert result.status == 0 and "index.lock" not in result.err


@pytest.mark.parametrize(("copy", "outcome"), [(True, "restored"), (False, "not_restored")])
def test_a_pack_cut_short_in_place_without_the_witness(repo, copy, outcome):
    repo.configure({"snapshot": {"copy": copy}, "agents": [{"name": "reader", "writes": []}]})
    repo.sh("git gc -q")
    does = "echo x > lib/tax.py; chmod u+w .git/objects/pack/*; truncate -s 20 .git/objects/pack/*.pack"
    result = repo.exec(does, "reader", "--no-witness")
    assert result.outcomes["lib/tax.py"] == outcome
    assert repo.read("lib/tax.py") == ("RATE = 1\n" if copy else "x\n")
    assert result.outcomes[".git/objects"] == outcome


@pytest.mark.parametrize("name", ["commit", "branch pruned", "stash dropped", "merge begun", "repository removed"])
def test_refs_in_a_reftable(reftable_repo, name):
    test_git_s_state_is_put_back(reftable_repo, *BREACHES[name])


def test_a_staged_file_that_a_revert_displaces_is_saved(repo):
    repo.configure({"agents": [{"name": "a", "writes": ["note?"]}]})
    assert repo.exec("rm -r notes; echo x > notes; git add -A", "a").breaches == {"notes/todo.md": "writes"}
    assert repo.git("status", "--porcelain") == ""
    assert repo.sssf("undo", "--yes").status == 0
    assert repo.git("status", "--porcelain") == "A  notes\nD  notes/todo.md\n"


@pytest.mark.parametrize(
    "does", ["git remote remove origin", "git remote rename origin o", "rm -rf .git; git init -q", ": > .git/config"]
)
@pytest.mark.parametrize("then", ["git remote set-head origin main", "git pack-refs --all"])
def test_what_a_branch_tracks_comes_back_with_the_config(repo, does, then):
    repo.sh(f"git clone -q . $OUT/up; git remote add origin $OUT/up; git fetch -q; git branch -qu origin/main; {then}")
    tracking = "cat .git/config; git for-each-ref --format='%(refname) %(objectname) %(symref)'"
    before = repo.sh(tracking)
    assert repo.exec(does).status == 3
    assert repo.sh(tracking) == before


@pytest.mark.parametrize("stashes", [1, 2])
@pytest.mark.parametrize("does", ["git reflog expire --expire=now --all", "rm -r .git/logs", "rm .git/refs/stash"])
def test_the_stash_list_comes_back_however_it_was_emptied(repo, does, stashes):
    repo.sh(f"for n in $(seq {stashes}); do echo $n > lib/tax.py; git stash -q; done")
    before = repo.git("stash", "list", "-p")
    assert (repo.exec(does, "author").status, repo.git("stash", "list", "-p")) == (3, before)


def test_a_restore_puts_a_popped_stash_back_as_it_takes_its_edits_from_the_files(repo):
    repo.sh("echo mine >> lib/tax.py; git stash -q")
    before = repo.everything()
    assert repo.exec("git stash pop -q", "author").status == 0
    popped = repo.everything()
    assert (repo.sssf("restore", "last", "--yes").status, repo.everything()) == (0, before)
    assert (repo.sssf("undo", "--yes").status, repo.everything()) == (0, popped)


@pytest.mark.parametrize("drops", ["clear", "drop"])
def test_a_packed_stash_that_is_dropped_for_a_new_one_comes_back(repo, drops):
    repo.sh("seq 20 >> lib/tax.py; git stash -q; git gc -q")
    assert repo.exec(f"git stash {drops}; echo its > lib/its; git stash -qu", "author").status == 3
    assert repo.git("stash", "show", "--name-only") == "lib/tax.py\n"
