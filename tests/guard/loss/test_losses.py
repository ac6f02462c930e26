"""What counts as lost, and that all of it comes back."""

import math
from dataclasses import replace
from pathlib import Path

import pytest
from guarding import ANYONE, DATA, DIRTY, IGNORING, READER, guarded, lost, lost_after, refresh_fully, revert

from sssf.core.base.model.change import Outcome
from sssf.core.guard import reverting, rulings
from sssf.core.guard.journal import Action
from sssf.core.guard.loss import databases

CHILD = (
    "git init -q --template= vendor/kid; cd vendor/kid; seq 30 > done; seq 50 90 > dirty; git add -A;"
    "git commit -qm one; echo mine >> dirty; echo draft > new"
)
KEY = "mkdir -p .git/git-crypt/keys; echo hunter2 > .git/git-crypt/keys/default"
WORKTREE = "git worktree add -q out/wt -b wt"
DIRTY_WORKTREE = f"{WORKTREE}; echo mine >> out/wt/lib/cart.py"


def sql(statement):
    return f"python3 -c \"import sqlite3; sqlite3.connect('app.db').executescript('{statement}')\""


DATABASE = sql("create table t(x); insert into t values (1), (2)")
USERS = sql("create table u(id, name, seen); insert into u values (1, 11, 0), (2, 12, 0), (3, 13, 0), (4, 14, 0)")
WIDE = "seq -f 'Set-Item -Path item%g -Value mine' 30 | iconv -t utf-16 > lib/a.ps1"


def in_utf_16(edit):
    return f"iconv -f utf-16 lib/a.ps1 | {edit} > ../new; cp ../new lib/a.ps1"


def saved_as(code, text):
    lines = "".join(f"{text[turn:]}{text[:turn]}\n" for turn in range(len(text)))
    return f"printf '{lines}' | iconv -f utf-8 -t {code} | tee ../a > lib/a.txt"


SCRIPTS = {
    "cp932": "在庫の表を明日までに更新する",
    "euc-jp": "在庫の表を明日までに更新する",
    "gb18030": "请在明天之前更新库存表格",
    "big5": "請在明天之前更新庫存表格",
    "cp949": "내일까지재고표를갱신하세요",
    "cp1251": "Обновитьтаблицу",
}
JAPANESE = saved_as("cp932", SCRIPTS["cp932"])
CASES = {
    "UTF-16 edited": (WIDE, in_utf_16("sed 3s/mine/its/ | iconv -t utf-16"), []),
    "UTF-16 converted": (WIDE, in_utf_16("cat"), []),
    "UTF-16 appended to": (WIDE, "echo more >> lib/a.ps1", []),
    "UTF-16 cut short": (WIDE, in_utf_16("head -3 | iconv -t utf-16"), ["lib/a.ps1"]),
    "UTF-16 edited and renamed": (
        WIDE,
        in_utf_16("sed 3s/mine/its/ | iconv -t utf-16") + "; mv lib/a.ps1 lib/b.ps1",
        [],
    ),
    **{
        f"{code} converted": (saved_as(code, text), f"iconv -f {code} ../a > lib/a.txt", [])
        for code, text in SCRIPTS.items()
    },
    "Shift-JIS converted and edited": (JAPANESE, "iconv -f cp932 ../a | sed 3d > lib/a.txt", []),
    "Shift-JIS converted and cut short": (JAPANESE, "iconv -f cp932 ../a | head -3 > lib/a.txt", ["lib/a.txt"]),
    "Shift-JIS garbled": (
        JAPANESE,
        "python3 -c \"print(open('../a', errors='replace').read())\" > lib/a.txt",
        ["lib/a.txt"],
    ),
    "converted to Shift-JIS": (saved_as("utf-8", SCRIPTS["cp932"]), "iconv -t cp932 ../a > lib/a.txt", []),
    "converted to UTF-16": (DIRTY, "iconv -t utf-16 lib/tax.py > ../new; cp ../new lib/tax.py", []),
    "work replaced by HEAD and a line": (
        DIRTY,
        "git show HEAD:lib/tax.py > lib/tax.py; echo x >> lib/tax.py",
        ["lib/tax.py"],
    ),
    "a deletion undone by a stale copy": (
        "seq -f 'obsolete(%g)' 5 >> lib/tax.py; git commit -qam more; sed -i 3,5d lib/tax.py",
        "git show HEAD:lib/tax.py > lib/tax.py; echo x >> lib/tax.py",
        ["lib/tax.py"],
    ),
    "a deleted line is needed again": ("sed -i 1d lib/tax.py", "printf 'RATE = 1\\nx\\n' >> lib/tax.py", []),
    "an edit undone by a stale copy, with a line like it": (
        "echo 'RATE = 2' > lib/tax.py",
        "git show HEAD:lib/tax.py > lib/tax.py; echo 'LOW = 2' >> lib/tax.py",
        ["lib/tax.py"],
    ),
    "an edit kept beside the old line": ("echo 'RATE = 2' > lib/tax.py", "echo 'RATE = 1' >> lib/tax.py", []),
    "an untracked file overwritten": ("seq 100 130 > draft", "echo other > draft", ["draft"]),
    "work edited": (DIRTY, "sed -i '5,9d; s/price/cost/' lib/tax.py", []),
    "work moved": (DIRTY, "mv lib/tax.py notes/", []),
    "work moved and edited": (DIRTY, "mv lib/tax.py lib/levy.py; sed -i 5d lib/levy.py", []),
    "work extracted to a new file": (
        DIRTY,
        "tail -40 lib/tax.py > lib/totals.py; echo 'import totals' > lib/tax.py",
        [],
    ),
    "work moved into another file": (DIRTY, "cat lib/tax.py >> lib/cart.py; rm lib/tax.py", []),
    "work split three ways": (DIRTY, "split -l 14 lib/tax.py lib/part; rm lib/tax.py", []),
    "one block of work among others": (
        f"{DIRTY}; sed -i '1i def fix():\\n  check_total()\\n  round_half_even()' lib/tax.py",
        "sed -i 1,3d lib/tax.py",
        ["lib/tax.py"],
    ),
    "a box ticked in an ignored plan": ("seq -f '- [ ] step %g' 5 > plan.md", "sed -i '2s/ ]/x]/' plan.md", []),
    "an ignored plan rewritten": ("seq -f '- [ ] step %g' 5 > plan.md", "echo done > plan.md", ["plan.md"]),
    "output rebuilt": ("mkdir out; echo old | tee out/a.js out/b.js", "rm -r out; mkdir out; echo new > out/a.js", []),
    "a key in git's folder removed": (KEY, "rm -r .git/git-crypt", [".git/git-crypt/keys/default"]),
    "a key in git's folder replaced": (KEY, "echo x > .git/git-crypt/keys/default", [".git/git-crypt/keys/default"]),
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
    "an ignored link aimed elsewhere": (f"{DATA}; ln -s a data/now", "ln -sfn a/target data/now", []),
    "an ignored link removed": (f"{DATA}; ln -s a data/now", "rm data/now", ["data/now"]),
    "data appended to": (DATA, "echo more >> data/a/1.csv", []),
    "data moved": (DATA, "mv data/a/1.csv data/b.csv; mv data/a/target data/c", []),
    "a log": (DATA, "echo new > data/3.log", []),
    "rebuildable things": (
        "mkdir -p build node_modules/p; echo x | tee build/a node_modules/p/i.js lib/a.o",
        "rm -r build node_modules lib/a.o",
        [],
    ),
    "an environment that git does not ignore": ("python3 -m venv --without-pip env", "rm -r env", []),
    "a folder that only has such a name": ("mkdir env; echo mine > env/prod", "rm -r env", ["env/prod"]),
    "rows deleted": (DATABASE, sql("delete from t where x = 2"), ["app.db"]),
    "a table dropped": (DATABASE, sql("drop table t"), ["app.db"]),
    "rows and columns added": (DATABASE, sql("insert into t values (3); alter table t add y; create table u(z)"), []),
    "a row updated": (USERS, sql("update u set seen = 9 where id = 2"), []),
    "a column renamed": (USERS, sql("alter table u rename name to called"), []),
    "a table renamed": (USERS, sql("alter table u rename to people"), []),
    "a table replaced": (USERS, sql("drop table u; create table people(id, name, seen)"), ["app.db"]),
    "a search index merged": (
        sql("create virtual table f using fts5(x);" + "insert into f values (1);" * 3),
        sql("insert into f values (2);" * 30),
        [],
    ),
    "a search table emptied": (
        sql("create virtual table f using fts5(x); insert into f values (1)"),
        sql("delete from f"),
        ["app.db"],
    ),
    "a column dropped": (USERS, sql("alter table u drop name"), ["app.db"]),
    "a column replaced": (USERS, sql("alter table u drop seen; alter table u add other"), ["app.db"]),
    "every row updated": (USERS, sql("update u set name = 0"), ["app.db"]),
    "a row replaced": (USERS, sql("delete from u where id = 4; insert into u values (5, 15, 0)"), ["app.db"]),
    "a row updated and another deleted": (
        USERS,
        sql("update u set seen = 9 where id = 2; delete from u where id = 1"),
        ["app.db"],
    ),
    "a child repository removed": (CHILD, "rm -rf vendor/kid", ["vendor/kid"]),
    "its history removed": (CHILD, "rm -rf vendor/kid/.git", ["vendor/kid/.git"]),
    "its work reset": (
        CHILD,
        "cd vendor/kid; git checkout -q .; git clean -qf",
        ["vendor/kid/dirty", "vendor/kid/new"],
    ),
    "its work committed": (CHILD, "cd vendor/kid; echo x > done; git add -A; git commit -qm two; git gc -q", []),
    "a dirty worktree removed": (DIRTY_WORKTREE, "git worktree remove --force out/wt", ["out/wt"]),
    "a worktree with staged work removed": (
        f"{DIRTY_WORKTREE}; git -C out/wt add -A",
        "git worktree remove --force out/wt",
        ["out/wt"],
    ),
    "its staged work reset": (
        f"{CHILD}; git add -A",
        "git -C vendor/kid reset -q --hard",
        ["vendor/kid/dirty", "vendor/kid/new"],
    ),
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
        refresh_fully(guard)
        assert lost(guard) == paths
        guard.rescan()
        assert lost(guard) == paths and guard.breaches == []
        if paths:
            assert revert(guard, lambda change: change.lost)[1] == {}
            assert repo.files() == before and lost(guard) == []


@pytest.mark.parametrize(
    "then",
    [
        "mv lib/cart.py lib/basket.py",
        "echo its >> lib/cart.py; git commit -qam its",
        "echo its >> lib/cart.py; git stash -q",
    ],
)
def test_committed_lines_do_not_pass_for_edits_of_lost_ones_that_are_like_them(repo, then):
    repo.sh("seq -f 'mine %g' 9 >> lib/cart.py")
    assert lost_after(repo, f"git checkout -q lib; {then}", replace(ANYONE, may_commit=True)) == ["lib/cart.py"]


@pytest.mark.parametrize("then", ["mv lib/tax.py lib/rates.py", "git commit -qam its", "git stash -q"])
def test_a_stale_copy_with_a_line_like_the_user_s_is_a_loss_wherever_it_goes(repo, then):
    repo.sh(
        "seq -f 'charge(item_%g)' 20 >> lib/tax.py; git commit -qam more; echo 'RATE = 2 * base' > ../first; sed 1d lib/tax.py >> ../first; cp ../first lib/tax.py"
    )
    does = f"git checkout -q lib; echo 'FEE = 2 * base' >> lib/tax.py; {then}"
    assert lost_after(repo, does, replace(ANYONE, may_commit=True)) == ["lib/tax.py"]


def test_no_loss_if_the_agent_edits_the_work_and_its_commit_repeats_another_branch_s(repo):
    repo.sh(
        f"{DIRTY}; cp lib/tax.py ../mine; sed -i '2s/2/3/' lib/tax.py; git switch -qc same; git commit -qam same; git switch -q main; cp ../mine lib/tax.py"
    )
    assert lost_after(repo, "sed -i '2s/2/3/' lib/tax.py; git commit -qam its", replace(ANYONE, may_commit=True)) == []


@pytest.mark.parametrize(("edit", "paths"), [("s/7.1.0/7.2.0/", []), ("/7.1.0/d", ["lib/cart.py"])])
def test_a_file_that_is_split_keeps_a_line_of_the_user_s_that_was_edited_on_the_way(repo, edit, paths):
    repo.sh("echo 'pinned = 7.1.0' >> lib/cart.py")
    does = f"sed '{edit}' lib/cart.py | split -l 22 - lib/part; rm lib/cart.py"
    assert lost_after(repo, does) == paths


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


@pytest.mark.parametrize(("patterns", "paths"), [((), ["data"]), (("data/",), []), (("!build/",), ["build", "data"])])
def test_the_user_adds_to_the_rebuildable_table_and_takes_from_it(repo, patterns, paths):
    repo.sh(f"{IGNORING}mkdir data build; echo x | tee data/a build/a")
    with guarded(repo, replace(ANYONE, rebuildable=patterns)) as guard:
        repo.sh("rm -r data build")
        guard.rescan()
        assert lost(guard) == paths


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
    assert result.status == 4 and result.phase["changes"][0]["discarded_work"]
    assert not any(b"hunter2" in path.read_bytes() for path in repo.state.parent.rglob("trace.db*"))
    command = result.err.partition("Get it back with: sssf ")[2].splitlines()[0]
    assert repo.sssf(*command.split(), "--yes").status == 0 and "hunter2" in repo.sh("cat ~/.bashrc")


@pytest.mark.parametrize("does", ["head -c 2000000 /dev/zero 1<> out/big", "mv out kept; rm kept/big"])
def test_ignored_data_comes_back_as_it_was_at_a_checkpoint(repo, does):
    repo.sh("mkdir out; head -c 2000000 /dev/urandom > out/big")
    script = "head -c 2000000 /dev/urandom 1<> out/big"
    run = repo.exec(script, "anyone").json["run_id"]
    at_the_end = repo.files()
    repo.sh(does)
    last = repo.sssf("log", run, "--json").lines[0]["id"]
    assert repo.sssf("restore", run, "out/big", "--to", last, "--yes").status == 0
    assert repo.files()["out/big"] == at_the_end["out/big"]


def test_a_live_look_postpones_what_it_has_no_time_for_and_the_full_scan_does_not(repo, monkeypatch):
    monkeypatch.setattr("sssf.core.guard.loss.losses._SECONDS_A_LOOK", 1e-4)
    repo.sh('for n in 1 2 3 4; do seq -f "draft $n %g" 3000 > draft$n; done')
    with guarded(repo) as guard:
        repo.sh('for n in 1 2 3 4; do seq -f "x$n%g" 3000 > draft$n; done')
        guard.refresh(everywhere=True)
        assert len(guard.open) == 4 and len(lost(guard)) < 4 and guard.second_looks.due < math.inf
        refresh_fully(guard)
        assert len(lost(guard)) == 4
        repo.sh("rm draft*")
        guard.rescan()
        assert {change.note for change in guard.changes} == {"Your uncommitted work was deleted."}


@pytest.mark.parametrize("is_new", [False, True])
def test_a_tool_call_waits_for_no_second_look_at_an_old_loss(repo, monkeypatch, is_new):
    monkeypatch.setattr("sssf.core.guard.loss.second_looks._NEW_FOR", 60 if is_new else 0)
    monkeypatch.setattr("sssf.core.guard.loss.second_looks._PUT_OFF_BY", 60)
    repo.sh("seq -f 'draft %g' 30 > draft")
    with guarded(repo) as guard:
        for script in ("rm draft", "seq -f 'draft %g' 30 > again"):
            repo.sh(script)
            guard.refresh(everywhere=True, losses_can_wait=True)
        assert lost(guard) == ([] if is_new else ["draft"])
        guard.refresh()
        assert lost(guard) == []


def test_nor_for_a_file_that_was_slow_to_judge_until_its_turn_has_come(repo, monkeypatch):
    for name, value in (("_SLOW", 0), ("_REST", 0), ("_PUT_OFF_BY", 60)):
        monkeypatch.setattr(f"sssf.core.guard.loss.second_looks.{name}", value)
    repo.sh("seq -f 'draft %g' 30 > draft")
    with guarded(repo) as guard:
        for script in ("echo more >> draft", "rm draft"):
            repo.sh(script)
            guard.refresh(everywhere=True, losses_can_wait=True)
        assert guard.open["draft"].kind == "deleted" and lost(guard) == []
        guard.second_looks.due = 0
        guard.refresh(losses_can_wait=True)
        assert lost(guard) == ["draft"]
        revert(guard, lambda change: change.lost)
        repo.sh("echo more >> draft")
        guard.refresh(everywhere=True, losses_can_wait=True)
        assert "draft" in guard.open and lost(guard) == []


def test_a_build_is_one_row_and_what_it_deleted_or_rewrote_can_be_put_back(repo):
    repo.sh("mkdir -p out/js; echo old | tee out/js/{a,b,stale}.js out/build.txt")
    with guarded(repo, READER) as guard:
        repo.sh(
            "rm out/js/stale.js; mkdir out/css; echo new | tee out/js/{a,b,c}.js out/css/a; echo x >> out/build.txt"
        )
        guard.rescan()
        assert [change.path for change in guard.changes if change.is_incidental] == ["out", "out/js/stale.js"]
        assert "6 paths" in guard.open["out"].note and len(guard.changes) == 2
        assert revert(guard, lambda change: True)[1] == {}
    assert repo.sh("cd out; cat js/{a,b,stale,c}.js build.txt").split() == ["old", "old", "old", "new", "old", "x"]


def test_a_file_that_is_read_in_the_middle_of_a_save_is_not_lost_once_it_is_whole(repo):
    repo.sh(DIRTY)
    with guarded(repo) as guard:
        repo.sh("echo more >> lib/tax.py; cp lib/tax.py ../whole")
        seen = guard.scanner.follow_hints(True, True)
        repo.sh(": > lib/tax.py")
        guard.judge_again(seen)
        repo.sh("cp ../whole lib/tax.py")
        guard.rescan()
        assert lost(guard) == []


def test_a_database_whose_row_was_edited_is_no_loss_and_still_comes_back(repo):
    repo.sh(IGNORING + USERS)
    before = repo.files()
    result = repo.exec(sql("update u set seen = 9 where id = 2"), "coder")
    assert result.status == 0 and repo.files() != before
    assert repo.sssf("restore", "last", "--yes").status == 0 and repo.files() == before


TIDIED = {
    "mv ~/.bashrc bashrc; ln -s $PWD/bashrc ~/.bashrc": 0,
    "mkdir ~/.dots; cp ~/.bashrc ~/.dots/rc; ln -sf .dots/rc ~/.bashrc": 0,
    "tail -n 16 ~/.bashrc > ~/.bash_aliases; sed -i '5,$d' ~/.bashrc": 0,
    "mkdir ~/.rc.d; split -l 5 ~/.bashrc ~/.rc.d/; echo 'for f in \"$HOME\"/.rc.d/*; do . $f; done' > ~/.bashrc": 0,
    "mkdir -p ~/.config/git; mv ~/.gitconfig ~/.config/git/config": 0,
    "mv ~/.bashrc ~/.bashrc.bak; echo 'umask 22' > ~/.bashrc": 4,
    "head -n 4 ~/.bashrc > ~/.rc; echo '. ~/.rc' > ~/.bashrc": 4,
    "ln -sf /dev/null ~/.bashrc": 4,
    "echo '. ~/.zshrc' > ~/.bashrc": 4,
}


@pytest.mark.parametrize("does", TIDIED)
def test_settings_that_have_moved_are_lost_only_if_they_are_out_of_use(repo, does):
    repo.sh("seq -f 'alias number_%g=true' 20 | tee ~/.zshrc > ~/.bashrc; sleep 0.02")
    look = "cd; stat -c %F .bashrc .gitconfig; cat .bashrc .gitconfig"
    before = repo.sh(look)
    assert repo.exec(does, "anyone").status == TIDIED[does]
    assert repo.sssf("restore", "last", "--yes").status == 0 and repo.sh(look) == before


@pytest.mark.parametrize(("does", "status"), [("update u set seen = 9 where id = 2", 0), ("drop table t", 4)])
def test_a_database_outside_the_work_tree_is_judged_alike(repo, does, status):
    repo.sh(f"cd; {DATABASE}; {USERS}")
    assert repo.exec(f"cd; {sql(does)}", "anyone").status == status


@pytest.mark.parametrize(("does", "paths"), [("insert into u values (5, 5, 5)", []), ("delete from u", ["app.db"])])
def test_a_database_that_is_too_large_to_compare_is_judged_by_its_numbers_of_rows(repo, monkeypatch, does, paths):
    monkeypatch.setattr(databases, "_DATABASE_SECONDS", 0)
    repo.sh(f"{IGNORING}{USERS}; {sql('insert into u select * from u; ' * 12)}")
    assert lost_after(repo, sql(does)) == paths
