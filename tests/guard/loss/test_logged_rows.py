"""A SQLite database whose latest rows are in its write-ahead log, as a killed dev server leaves it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CLOSED, KILLED = "database.close()", "os._exit(0)"
ROWS = "pragma journal_mode = wal; create table t(a); insert into t values (1), (2), (3), (4), (5), (6)"
each_place = pytest.mark.parametrize("place", ["lib/app.db", "data/app.db", "~/shop/app.db"])


def sql(place, script, ending=CLOSED):
    program = f"import os, sqlite3, sys; database = sqlite3.connect(sys.argv[1]); database.executescript('{script}')"
    return f'{sys.executable} -c "{program}; {ending}" {place}'


def make(repo, place, *scripts):
    repo.sh(f"echo data >> .git/info/exclude; mkdir -p $(dirname {place})")
    for script in scripts:
        repo.sh(script)


def rows(repo, place):
    """Read from a copy, since opening it would empty its log."""
    copy = repo.root.parent / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree((repo.root / Path(place).expanduser()).parent, copy)
    return [a for (a,) in repo.query("SELECT a FROM t", database=copy / "app.db")]


def is_lost(repo, does):
    return any(each["discarded_work"] for each in repo.exec(does, "anyone").phase["changes"])


@each_place
@pytest.mark.parametrize("asked", ["--lost", "by name"])
@pytest.mark.parametrize("harm", ["delete", "rm {0}", "rm {0}*", "anew"])
def test_rows_that_only_the_log_had_are_lost_and_come_back(repo, place, harm, asked):
    make(repo, place, sql(place, ROWS, KILLED))
    anew = f"rm {place}*; " + sql(place, "pragma journal_mode = wal; create table t(a)", KILLED)
    assert is_lost(repo, {"delete": sql(place, "delete from t"), "anew": anew}.get(harm, harm.format(place)))
    named = asked if asked == "--lost" else str(Path(place).expanduser())
    assert repo.sssf("restore", "last", named, "--yes").status == 0
    assert rows(repo, place) == [1, 2, 3, 4, 5, 6]


@each_place
@pytest.mark.parametrize("harm", ["rm {0}-wal", "delete"])
def test_so_are_those_that_went_with_no_change_to_the_file_itself(repo, place, harm):
    make(repo, place, sql(place, ROWS, KILLED))
    assert is_lost(repo, sql(place, "delete from t", KILLED) if harm == "delete" else harm.format(place))
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert rows(repo, place) == [1, 2, 3, 4, 5, 6]


@each_place
def test_once_that_log_has_been_written_into_the_file_both_come_back_by_name(repo, place):
    make(repo, place, sql(place, ROWS, KILLED))
    assert is_lost(repo, sql(place, "delete from t", KILLED))
    repo.sh(sql(place, "insert into t values (7)"))
    refused = repo.sssf("restore", "last", "--lost", "--yes")
    assert refused.status == 1 and "app.db has been written since" in refused.err and rows(repo, place) == [7]
    assert repo.sssf("restore", "last", str(Path(place).expanduser()), "--yes").status == 0
    assert rows(repo, place) == [1, 2, 3, 4, 5, 6]


@each_place
@pytest.mark.parametrize("does", ["select * from t", "insert into t values (7)"])
@pytest.mark.parametrize("ending", [CLOSED, KILLED])
def test_what_the_user_had_deleted_in_the_log_is_no_loss_of_the_agent_s(repo, place, does, ending):
    make(repo, place, sql(place, ROWS), sql(place, "delete from t where a > 1", KILLED))
    assert not is_lost(repo, sql(place, does, ending))
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert rows(repo, place)[0] == 1 and 2 not in rows(repo, place)


@pytest.mark.parametrize(("does", "expected"), [("delete from t", True), ("insert into t values (7)", False)])
def test_a_deletion_is_seen_while_the_user_s_server_keeps_it_in_the_log(repo, does, expected):
    make(repo, "data/app.db")
    serve = sql("data/app.db", ROWS, "print(flush=True); input()")
    with subprocess.Popen(serve, shell=True, cwd=repo.root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        assert is_lost(repo, sql("data/app.db", does)) == expected
        server.communicate(b"\n")


def test_a_tool_s_old_log_is_not_put_beside_its_later_database(repo):
    place = "~/.local/share/tool/app.db"
    make(repo, place, sql(place, ROWS, KILLED))
    assert not is_lost(repo, sql(place, "insert into t values (7)"))
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert rows(repo, place) == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("folder", ["lib", "data", "~/notes"])
@pytest.mark.parametrize("name", ["work-journal", "write-a-wal", "todo-shm"])
@pytest.mark.parametrize("harm", ["rm {0}", "echo gone > {0}"])
def test_a_file_that_only_has_such_a_name_is_lost_like_any_other(repo, folder, name, harm):
    place = f"{folder}/{name}"
    make(repo, place, f"seq -f 'day %g of mine' 9 > {place}; echo plans > {place.rpartition('-')[0]}")
    assert is_lost(repo, harm.format(place))
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert (repo.root / Path(place).expanduser()).read_text().endswith("day 9 of mine\n")


def test_nor_does_it_go_back_with_its_namesake(repo):
    repo.sh("mkdir -p lib; seq 9 > lib/work; seq 9 > lib/work-journal")
    run = repo.exec("rm lib/work; echo 10 >> lib/work-journal", "anyone")
    assert [each["path"] for each in run.phase["changes"] if each["discarded_work"]] == ["lib/work"]
    run = repo.sssf(
        "exec", "--headless", "--writes", "lib/new-journal", "--", "sh", "-c", "seq 9 | tee lib/new lib/new-journal"
    )
    assert run.status == 3 and (repo.root / "lib/new-journal").exists() and not (repo.root / "lib/new").exists()


@pytest.mark.parametrize("change", ["echo 10 >> lib/work-journal", "rm lib/work-journal"])
def test_nor_if_git_has_it(repo, change):
    repo.sh("seq 9 | tee lib/work > lib/work-journal; git add lib; git commit -qm work")
    script = f"echo 10 >> lib/work; {change}"
    run = repo.sssf("exec", "--headless", "--writes", "lib/work-journal", "--", "sh", "-c", script)
    assert run.status == 3 and repo.git("diff", "--name-only").split() == ["lib/work-journal"]


def test_a_plan_lists_its_removal_when_its_namesake_comes_back(repo):
    repo.sh("mkdir node_modules; touch node_modules/a; echo node_modules/ >> .git/info/exclude")
    repo.exec("mv node_modules elsewhere; seq 9 > node_modules-journal", "anyone")
    plan = repo.sssf("restore", "last", "--yes").out
    assert not repo.has("node_modules-journal") and "node_modules-journal" in plan


@each_place
@pytest.mark.parametrize("neighbours", [0, 60])
def test_a_deletion_is_lost_while_it_is_only_in_a_log_that_the_agent_began(repo, place, neighbours):
    each = f"for n in $(seq {neighbours}); do echo $n >> {place}.$n; done"
    make(repo, place, sql(place, ROWS), each)
    assert is_lost(repo, f"{each}; " + sql(place, "delete from t", KILLED))
    for command in (("restore", "last", "--lost"), ("undo",), ("restore", "last", "--lost")):
        assert repo.sssf(*command, "--yes").status == 0
        assert rows(repo, place) == ([] if command == ("undo",) else [1, 2, 3, 4, 5, 6])


@each_place
def test_those_rows_come_back_by_name_once_the_user_s_program_has_emptied_that_log(repo, place):
    make(repo, place, sql(place, ROWS))
    assert is_lost(repo, sql(place, "delete from t", KILLED))
    repo.sh(sql(place, "select * from t"))
    assert repo.sssf("restore", "last", str(Path(place).expanduser()), "--yes").status == 0
    assert rows(repo, place) == [1, 2, 3, 4, 5, 6]


@each_place
def test_a_rollback_takes_away_the_agent_s_log_with_its_database(repo, place):
    make(repo, place, sql(place, ROWS))
    repo.configure({"defaults": {"on_loss": "breach"}, "agents": [{"name": "anyone"}]})
    repo.exec(sql(place, "delete from t") + "; " + sql(place, "insert into t values (7)", KILLED), "anyone")
    assert rows(repo, place) == [1, 2, 3, 4, 5, 6]


def test_rows_that_the_user_has_logged_since_keep_a_database_at_home_as_it_is(repo):
    place = "~/shop/app.db"
    make(repo, place, sql(place, ROWS))
    assert is_lost(repo, sql(place, "delete from t"))
    repo.sh(sql(place, "insert into t values (7)", KILLED))
    assert "someone else has written" in repo.sssf("restore", "last", "--lost", "--yes").err
    assert rows(repo, place) == [7]
    assert repo.sssf("restore", "last", str(Path(place).expanduser()), "--yes").status == 0
    assert rows(repo, place) == [1, 2, 3, 4, 5, 6]
