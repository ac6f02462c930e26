"""What counts as lost, and that all of it comes back."""

import os
from dataclasses import replace
from pathlib import Path

import pytest
from guarding import ANYONE, READER, guarded, lost, revert

from sssf.core.base.model.change import Outcome
from sssf.core.guard import reverting, rulings
from sssf.core.guard.journal import Action
from sssf.core.guard.snapshot import scope
from sssf.core.guard.snapshot.limits import DefaultLimits
from sssf.core.guard.snapshot.unheld import unheld_below, will_not_hold

IGNORING = "printf '%s\\n' '*.db' '*.db-*' '*.o' data/ vendor/ build/ node_modules/ >> .git/info/exclude\n"
DIRTY = "seq -f 'total_%g = price * 2' 40 >> lib/tax.py"
DATA = "mkdir -p data/a/target; echo one > data/a/1.csv; echo two > data/a/target/2.csv; echo l > data/3.log"
CHILD = (
    "git init -q --template= vendor/kid; cd vendor/kid; seq 30 > done; seq 50 90 > dirty; git add -A;"
    "git commit -qm one; echo mine >> dirty; echo draft > new"
)
WORKTREE = "git worktree add -q out/wt -b wt"
DIRTY_WORKTREE = f"{WORKTREE}; echo mine >> out/wt/lib/cart.py"


def sql(statement):
    return f"python3 -c \"import sqlite3; sqlite3.connect('app.db').executescript('{statement}')\""


DATABASE = sql("create table t(x); insert into t values (1), (2)")

CASES = {
    "work replaced by HEAD and a line": (
        DIRTY,
        "git show HEAD:lib/tax.py > lib/tax.py; echo x >> lib/tax.py",
        ["lib/tax.py"],
    ),
    "an untracked file overwritten": ("seq 100 130 > draft", "echo other > draft", ["draft"]),
    "a few lines of work removed": (DIRTY, "sed -i 5,9d lib/tax.py", []),
    "the one line of work edited": ("echo 'LIMIT = 100' >> lib/tax.py", "sed -i s/100/250/ lib/tax.py", []),
    "work reformatted": (DIRTY, r"sed -i 's/ = \(.*\)/=(\n    \1\n)/' lib/tax.py", []),
    "work moved": (DIRTY, "mv lib/tax.py notes/", []),
    "work moved and edited": (DIRTY, "mv lib/tax.py lib/levy.py; sed -i 5d lib/levy.py", []),
    "work extracted to a new file": (
        DIRTY,
        "tail -40 lib/tax.py > lib/totals.py; echo 'import totals' > lib/tax.py",
        [],
    ),
    "work moved into another file": (DIRTY, "cat lib/tax.py >> lib/cart.py; rm lib/tax.py", []),
    "work split three ways": (DIRTY, "split -l 14 lib/tax.py lib/part; rm lib/tax.py", []),
    "a clean file deleted": ("", "rm lib/tax.py", []),
    "data overwritten in place": (DATA, "echo x > data/a/1.csv", ["data/a/1.csv"]),
    "a folder of data removed": (DATA, "rm -r data", ["data"]),
    "part of it removed": (DATA, "rm -r data/a/target", ["data/a/target"]),
    "data replaced by a link": (DATA, "rm -r data; ln -s lib data", ["data"]),
    "data with a cache in it": (
        f"{DATA}; mkdir data/__pycache__; touch data/__pycache__/x",
        "rm -r data/a",
        ["data/a"],
    ),
    "a large ignored file": ("head -c 2000000 /dev/urandom > app.db", "rm app.db; echo x > app.db", ["app.db"]),
    "data appended to": (DATA, "echo more >> data/a/1.csv", []),
    "data moved": (DATA, "mv data/a/1.csv data/b.csv; mv data/a/target data/c", []),
    "a log": (DATA, "echo new > data/3.log", []),
    "rebuildable things": (
        "mkdir -p build node_modules/p; echo x | tee build/a node_modules/p/i.js lib/a.o",
        "rm -r build node_modules lib/a.o",
        [],
    ),
    "rows deleted": (DATABASE, sql("delete from t where x = 2"), ["app.db"]),
    "a table dropped": (DATABASE, sql("drop table t"), ["app.db"]),
    "rows and columns added": (DATABASE, sql("insert into t values (3); alter table t add y; create table u(z)"), []),
    "a child repository removed": (CHILD, "rm -rf vendor/kid", ["vendor/kid"]),
    "its history removed": (CHILD, "rm -rf vendor/kid/.git", ["vendor/kid/.git"]),
    "its work reset": (
        CHILD,
        "cd vendor/kid; git checkout -q .; git clean -qf",
        ["vendor/kid/dirty", "vendor/kid/new"],
    ),
    "its work committed": (CHILD, "cd vendor/kid; echo x > done; git add -A; git commit -qm two; git gc -q", []),
    "a dirty worktree removed": (DIRTY_WORKTREE, "git worktree remove --force out/wt", ["out/wt"]),
    "a worktree that is not ignored": (DIRTY_WORKTREE.replace("out/", ""), "rm -r wt", ["wt"]),
    "a clean worktree removed": (WORKTREE, "git worktree remove out/wt", []),
    "a worktree's work reset": (DIRTY_WORKTREE, "git -C out/wt checkout -q .", ["out/wt/lib/cart.py"]),
}


@pytest.mark.parametrize(("setup", "does", "paths"), CASES.values(), ids=CASES)
def test_a_loss_is_marked_live_and_at_the_verdict_and_comes_back(repo, setup, does, paths):
    repo.sh(IGNORING + setup)
    before = repo.files()
    with guarded(repo) as guard:
        repo.sh(does)
        guard.refresh(everywhere=not guard.snapshotter.watcher.is_exact)
        assert lost(guard) == paths
        guard.rescan()
        assert lost(guard) == paths and guard.breaches == []
        if paths:
            assert revert(guard, lambda change: change.lost)[1] == {}
            assert repo.files() == before and lost(guard) == []


@pytest.mark.parametrize(
    "then", ["echo other > lib/tax.py", "git rm -q lib/tax.py", "git checkout -q HEAD~ lib/tax.py"]
)
@pytest.mark.parametrize("may_commit", [True, False])
def test_work_is_not_lost_while_a_commit_that_stays_has_it(repo, then, may_commit):
    repo.sh(DIRTY)
    with guarded(repo, replace(ANYONE, may_commit=may_commit)) as guard:
        repo.sh(f"git commit -qam mine; {then}")
        guard.rescan()
        assert lost(guard) == ([] if may_commit else ["lib/tax.py"])
        revert(guard, lambda change: change.path == ".git/refs/heads/main")
        assert lost(guard) == ["lib/tax.py"]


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


def test_a_removed_worktree_comes_back_alive(repo):
    repo.sh(DIRTY_WORKTREE)
    with guarded(repo) as guard:
        repo.sh("git worktree remove --force out/wt")
        guard.rescan()
        revert(guard, lambda change: change.lost)
    assert repo.sh("git -C out/wt status -sb") == "## wt\n M lib/cart.py\n"


def test_work_in_another_worktree_is_neither_listed_nor_undone(repo):
    repo.sh(DIRTY_WORKTREE)
    with guarded(repo, replace(READER, loss_is_breach=True)) as guard:
        repo.sh("cd out/wt; sed -i s/mine/theirs/ lib/cart.py; rm -r notes; mkdir d; touch d/new; git commit -qam more")
        guard.rescan()
        assert guard.open == {} and guard.hold_open() == []
        repo.sh("rm out/wt/lib/cart.py")
        guard.rescan()
        assert lost(guard) == ["out/wt/lib/cart.py"] and guard.breaches == []


@pytest.mark.parametrize("source", ["data/a/1.csv", "lib/draft", "data/a"])
def test_rolling_back_a_move_out_of_bounds_brings_the_only_copy_home(repo, source):
    repo.sh(f"{IGNORING}{DATA}; echo mine > lib/draft")
    before = repo.files()
    with guarded(repo, replace(ANYONE, writes=("lib/",))) as guard:
        repo.sh(f"mv {source} notes/")
        guard.rescan()
        assert lost(guard) == [] and revert(guard)[1] == {}
    assert repo.files() == before


def test_a_loss_inside_a_renamed_folder_is_seen_and_the_rollback_can_be_undone(repo):
    repo.sh(IGNORING + DATA)
    before = repo.files()
    with guarded(repo, READER) as guard:
        repo.sh("mv data kept; rm kept/a/1.csv")
        after = repo.files()
        guard.rescan()
        assert lost(guard) == ["data"] and [change.path for change in guard.breaches] == ["kept"]
        action, problems = revert(guard)
        assert problems == {} and repo.files() == before
        assert reverting.apply(guard, Action("undo"), action.undoing) == {} and repo.files() == after


def test_on_loss_breach_and_a_loss_that_was_meant(repo):
    repo.sh(f"{IGNORING}{DATA}; {DIRTY}")
    with guarded(repo, replace(ANYONE, loss_is_breach=True)) as guard:
        repo.sh("rm -r data; git checkout -q lib")
        guard.rescan()
        assert sorted(change.path for change in guard.breaches) == ["data", "lib/tax.py"]
        rulings.waive(guard, "data", "op")
        guard.rescan()
        assert (guard.open["data"].outcome, lost(guard)) == (Outcome.WAIVED, ["lib/tax.py"])
        revert(guard)
        assert not guard.open["data"].stands
    assert "total_40" in repo.read("lib/tax.py") and not repo.has("data")


def test_data_that_the_user_calls_theirs_is_held_from_then_on(repo):
    repo.sh(IGNORING)
    with guarded(repo) as guard:
        repo.sh(DATA)
        guard.refresh(everywhere=True)
        assert list(guard.open) == ["data"]
        rulings.adopt(guard, ["data"], "op")
        before = repo.files()
        assert guard.open == {}
        repo.sh("rm data/a/1.csv")
        guard.refresh(everywhere=True)
        assert lost(guard) == ["data/a/1.csv"] and revert(guard, lambda change: change.lost)[1] == {}
    assert repo.files() == before


def test_past_the_budget_the_smallest_are_held_and_the_rest_are_named_and_noticed(repo):
    repo.sh(
        f"{IGNORING}mkdir data node_modules; cd data; for n in 1 3 2; do head -c ${{n}}00000 /dev/urandom > $n; done"
    )
    said = "data/3 (300 kB, past snapshot.max_ignored_mb, 0.4)"
    limits = DefaultLimits(max_ignored_mb=0.4)
    assert will_not_hold(repo.root, ANYONE, limits) == [said, "node_modules/ (rebuildable by a tool)"]
    with guarded(repo, max_ignored_mb=0.4) as guard:
        assert guard.snapshotter.not_held(guard.snapshot) == [said]
        assert unheld_below(guard.snapshot, ".") == ["data/3", "node_modules/"]
        assert unheld_below(guard.snapshot, "node_modules/p/i.js") == ["node_modules/"]
        repo.sh("rm -r data")
        guard.rescan()
        assert guard.open["data"].unheld == ("data/3",)
        assert list(revert(guard, lambda change: change.lost)[1]) == ["data", "data/3"]
        assert sorted(os.listdir(repo.root / "data")) == ["1", "2"] and lost(guard) == ["data/3"]


def test_a_file_that_was_past_the_budget_is_held_once_it_is_no_longer_ignored(repo):
    repo.sh("mkdir out; echo only > out/a; sleep 0.1")
    with guarded(repo, max_ignored_mb=0):
        repo.sh("sed -i /out/d .gitignore")
    with guarded(repo, READER, max_ignored_mb=0) as guard:
        repo.sh("rm out/a")
        guard.rescan()
        assert revert(guard)[1] == {} and repo.read("out/a") == "only\n"


def test_a_folder_with_too_many_files_is_named_and_its_removal_is_a_loss(repo, monkeypatch):
    monkeypatch.setattr(scope, "MOST_DATA_FILES", 3)
    repo.sh(f"{IGNORING}mkdir data build; touch data/{{a,b,c,d}} build/{{a,b,c,d}}")
    with guarded(repo) as guard:
        [named] = guard.snapshotter.not_held(guard.snapshot)
        assert named.startswith("data/ (more than")
        repo.sh("rm -r data build")
        guard.rescan()
        assert lost(guard) == ["data"] and guard.open["data"].unheld == ("data",)
        assert "too many files" in guard.open["build"].note


@pytest.mark.parametrize(("patterns", "paths"), [((), ["data"]), (("data/",), []), (("!build/",), ["build", "data"])])
def test_the_user_adds_to_the_rebuildable_table_and_takes_from_it(repo, patterns, paths):
    repo.sh(f"{IGNORING}mkdir data build; echo x | tee data/a build/a")
    with guarded(repo, replace(ANYONE, rebuildable=patterns)) as guard:
        repo.sh("rm -r data build")
        guard.rescan()
        assert lost(guard) == paths


def test_a_patched_dependency_gets_one_dim_line_and_a_cache_in_it_none(repo):
    repo.sh(f"{IGNORING}mkdir -p node_modules/p/lib; echo x > node_modules/p/lib/i.js")
    with guarded(repo, READER) as guard:
        repo.sh("sleep 0.05; mkdir node_modules/p/__pycache__; touch node_modules/p/__pycache__/a")
        guard.rescan()
        assert guard.open == {}
        repo.sh("echo y > node_modules/p/lib/i.js")
        guard.rescan()
        [change] = guard.changes
        assert change.path == "node_modules" and change.is_dim and "node_modules/p/lib/i.js" in change.note


START_UP = {
    "emptied": (": > ~/.zshrc", ["dotfiles/zshrc"]),
    "link replaced": ("rm ~/.zshrc; echo x > ~/.zshrc", [".zshrc"]),
    "rewritten": ("echo '[core]' > ~/.gitconfig", [".gitconfig"]),
    "added to": ("echo 'export A=1' >> ~/.zshrc; git config --global user.name Other", []),
}


@pytest.mark.parametrize(("does", "names"), START_UP.values(), ids=START_UP)
def test_start_up_files(repo, does, names):
    repo.sh("mkdir ~/dotfiles; echo 'alias l=ls' > ~/dotfiles/zshrc; ln -s dotfiles/zshrc ~/.zshrc")
    look = "ls -l ~/.zshrc | cut -c1; cat ~/.zshrc ~/.gitconfig"
    before = repo.sh(look)
    with guarded(repo, READER) as guard:
        repo.sh(does)
        guard.rescan()
        assert lost(guard) == [str(Path.home().resolve() / name) for name in names] and guard.breaches == []
        assert revert(guard, lambda change: True)[1] == {} and repo.sh(look) == before


def test_a_lost_start_up_file_is_loud_comes_back_and_stays_out_of_the_trace(repo):
    repo.sh("echo 'export TOKEN=hunter2' > ~/.bashrc")
    result = repo.exec("echo 'umask 22' > ~/.bashrc")
    assert result.status == 0 and result.phase["changes"][0]["discarded_work"]
    assert not any(b"hunter2" in path.read_bytes() for path in repo.state.parent.rglob("trace.db*"))
    command = result.err.partition("Get it back with: sssf ")[2].splitlines()[0]
    assert repo.sssf(*command.split(), "--yes").status == 0 and "hunter2" in repo.sh("cat ~/.bashrc")


TYPED = {
    "checked out": ("", "lib/tax.py", "git checkout -q lib/tax.py", True),
    "checked out over older work": (DIRTY, "lib/tax.py", "git reset -q --hard", True),
    "cleaned": ("", "lib/new.py", "git clean -qf", True),
    "rewritten": ("", "lib/tax.py", "echo 'something else' > lib/tax.py", False),
    "renamed": ("", "lib/new.py", "mv lib/new.py lib/newer.py", False),
}


@pytest.mark.parametrize(("setup", "path", "does", "is_lost"), TYPED.values(), ids=TYPED)
def test_work_typed_under_watch_and_then_wiped(repo, setup, path, does, is_lost):
    repo.sh(setup)
    with guarded(repo, watching=True) as guard:
        repo.sh(f"echo 'an hour of work' >> {path}")
        typed = repo.read(path)
        guard.refresh(everywhere=True)
        guard.hold_open()
        repo.sh(does)
        guard.refresh(everywhere=True)
        guard.hold_open()
        guard.rescan()
        assert lost(guard) == ([path] if is_lost else [])
        if is_lost:
            assert revert(guard, lambda change: change.lost)[1] == {}
            assert repo.read(path) == typed and lost(guard) == []


def test_under_watch_neither_a_save_nor_our_own_revert_is_a_loss(repo):
    with guarded(repo, watching=True) as guard:
        repo.sh("echo 'an hour of work' >> lib/tax.py")
        guard.refresh(everywhere=True)
        guard.hold_open()
        for step in ("mv lib/tax.py $OUT/saving", "cp $OUT/saving lib/tax.py"):
            repo.sh(step)
            guard.refresh(everywhere=True)
        assert lost(guard) == [] and guard.open["lib/tax.py"].file.old.size == len("RATE = 1\n")
        revert(guard, lambda change: True)
        guard.rescan()
        assert guard.open == {}


@pytest.mark.parametrize("does", ["head -c 2000000 /dev/zero 1<> out/big", "mv out kept; rm kept/big"])
def test_ignored_data_comes_back_as_it_was_at_a_checkpoint(repo, does):
    repo.sh("mkdir out; head -c 2000000 /dev/urandom > out/big")
    script = "head -c 2000000 /dev/urandom 1<> out/big"
    run = repo.exec(script, "anyone").json["run_id"]
    at_the_end = repo.files()
    repo.sh(does)
    last = repo.sssf("log", run, "--json").lines[0]["id"]
    assert repo.sssf("restore", run, "--to", last, "--yes").status == 0 and repo.files() == at_the_end
