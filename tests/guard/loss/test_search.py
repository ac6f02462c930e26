"""Content that has left its path is not lost while it is anywhere else."""

from dataclasses import replace

import pytest
from guarding import ANYONE, DATA, DIRTY, IGNORING, guarded, lost, lost_after, refresh_fully, revert

from support import Repo

TAR = "tar czf data.tgz data"
ZIP = "python3 -m zipfile -c data.zip data"
ELSEWHERE = {
    "stashed": (DIRTY, "git stash -q", []),
    "edited, then stashed": (DIRTY, "echo agent >> lib/tax.py; git stash -q", []),
    "untracked and stashed": ("head -c 99 /dev/zero > draft", "git stash -qu", []),
    "a deletion stashed": ("rm lib/tax.py", "git stash -q", []),
    "a deletion undone": ("rm lib/tax.py", "git checkout -q .", ["lib/tax.py"]),
    "wiped, then stashed": (DIRTY, "echo agent > lib/tax.py; git stash -q", ["lib/tax.py"]),
    "stashed, then dropped": (DIRTY, "git stash -q; git stash drop -q", ["lib/tax.py"]),
    "committed on a new branch": (DIRTY, "git switch -qc wip; git commit -qam wip; git switch -q main", []),
    "moved into a new folder of output": (DATA, "mkdir -p out/new; mv data/a/1.csv out/new", []),
    "compressed": (DATA, "gzip data/a/1.csv; python3 -m gzip data/a/target/2.csv; rm data/a/target/2.csv", []),
    "unpacked": (f"{DATA}; gzip data/a/1.csv", "gunzip data/a/1.csv.gz", []),
    "emptied, then compressed": (DATA, ": > data/a/1.csv; gzip data/a/1.csv", ["data/a/1.csv"]),
    "compressed, and cut short": (DATA, "gzip data/a/1.csv; truncate -s -4 data/a/1.csv.gz", ["data/a/1.csv"]),
    "put in a tar file": (DATA, f"{TAR}; rm -r data", []),
    "put in a zip file": (DATA, f"{ZIP}; rm -r data", []),
    "partly put in an archive": (DATA, f"rm data/a/1.csv; {TAR}; rm -r data", ["data"]),
    "put in a damaged archive": (DATA, f"{ZIP}; truncate -s 40 data.zip; rm -r data", ["data"]),
}


@pytest.mark.parametrize(("setup", "does", "paths"), ELSEWHERE.values(), ids=ELSEWHERE)
def test_stashes_commits_and_archives_count_only_if_they_have_the_content(repo, setup, does, paths):
    repo.sh(IGNORING + setup)
    assert lost_after(repo, does) == paths


def test_stashed_work_is_lost_once_the_stash_is_dropped(repo):
    repo.sh(DIRTY)
    with guarded(repo) as guard:
        for does, paths in (("git stash -q", []), ("git stash drop -q", ["lib/tax.py"])):
            repo.sh(does)
            refresh_fully(guard)
            assert lost(guard) == paths


def test_a_worktree_s_copy_of_the_checkout_s_file_is_not_the_only_one(repo, tmp_path):
    repo.sh(f"{IGNORING}seq 99 | tee same.db grown.db edited.db; touch -d 2020-01-01 *.db; git worktree add -q ../task")
    task = Repo(tmp_path / "task")
    task.sh("cp ../repo/same.db .; cp -p ../repo/{grown,edited}.db .; echo mine | tee -a edited.db own.db")
    repo.sh("echo row >> grown.db")
    assert lost_after(task, "rm *.db") == ["edited.db", "own.db"]
    task.sh("cp ../repo/same.db .")
    assert lost_after(repo, "rm same.db") == ["same.db"], "a task, and its copy, may be dropped at any time"


@pytest.mark.parametrize(
    "then", ["echo other > lib/tax.py", "git rm -q lib/tax.py", "git checkout -q HEAD~ lib/tax.py"]
)
@pytest.mark.parametrize("may_commit", [True, False])
def test_work_is_not_lost_while_a_commit_has_it_nor_when_that_is_undone(repo, then, may_commit):
    repo.sh(DIRTY)
    mine = repo.read("lib/tax.py")
    with guarded(repo, replace(ANYONE, may_commit=may_commit)) as guard:
        repo.sh(f"git commit -qam mine; {then}")
        guard.rescan()
        assert lost(guard) == []
        revert(guard, lambda change: change.path == ".git/refs/heads/main")
        assert lost(guard) == [] and repo.read("lib/tax.py").endswith(mine)


@pytest.mark.parametrize(
    ("setup", "does"),
    [
        ("", "tail -9 lib/tax.py >> lib/cart.py"),
        ("", "tail -40 lib/tax.py > lib/kept.o"),
        ("tail -40 lib/tax.py >> lib/cart.py", "echo more >> lib/cart.py"),
    ],
)
def test_lines_elsewhere_excuse_a_loss_only_if_most_of_them_went_to_a_real_file(repo, setup, does):
    repo.sh(f"{IGNORING}{DIRTY}\n{setup}")
    with guarded(repo) as guard:
        repo.sh(f"{does}; echo other > lib/tax.py")
        guard.rescan()
        assert lost(guard) == ["lib/tax.py"]


def test_a_single_line_that_another_file_gains_is_not_taken_for_moved(repo):
    repo.sh("echo 'import logging' >> lib/tax.py")
    with guarded(repo) as guard:
        repo.sh("git checkout -q lib/tax.py; echo 'import logging' >> lib/cart.py")
        guard.rescan()
        assert lost(guard) == ["lib/tax.py"]


def test_extracted_work_is_lost_once_it_goes_from_there_and_comes_home_if_that_is_rolled_back(repo):
    repo.sh(DIRTY)
    before = repo.files()
    with guarded(repo, replace(ANYONE, writes=("lib/",))) as guard:
        repo.sh("cp lib/tax.py $OUT/work; tail -40 $OUT/work > lib/totals.py; echo other > lib/tax.py")
        guard.rescan()
        assert lost(guard) == []
        repo.sh("rm lib/totals.py")
        guard.rescan()
        assert lost(guard) == ["lib/tax.py"]
        repo.sh("tail -40 $OUT/work >> notes/todo.md")
        guard.rescan()
        assert lost(guard) == [] and revert(guard)[1] == {}
    assert repo.files() == before
