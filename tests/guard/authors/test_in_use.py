"""Files that a process outside the run is writing."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import pytest
from guarding import READER, guarded, lost, revert

from sssf.core.base.system import open_files
from support import is_running, wait_for

# It leaves its parent, so that it is not a descendant of the test, in which the guard runs.
SERVER = """
import os, sqlite3, sys
if os.fork():
    sys.exit()
database = sqlite3.connect("dev.db", isolation_level=None)
database.executescript("PRAGMA journal_mode = wal; CREATE TABLE IF NOT EXISTS visits(who)")
log = open("server.txt", "a", buffering=1)
only_read = open("lib/tax.py")
print(os.getpid(), flush=True)
for line in sys.stdin:
    database.execute("INSERT INTO visits VALUES (?)", [line])
    log.write(line)
    print(flush=True)
database.close()
"""

# As Django does, it has the database open only during a request.
PER_REQUEST = """
import os, socket, sqlite3, sys
if os.fork():
    sys.exit()
listener = socket.create_server(("127.0.0.1", 0))
print(os.getpid(), flush=True)
for line in sys.stdin:
    database = sqlite3.connect("dev.db", isolation_level=None)
    database.execute("INSERT INTO visits VALUES (?)", [line])
    database.close()
    print(flush=True)
"""


class Server:
    def __init__(self, process):
        self._process = process
        self.pid = int(process.stdout.readline())
        process.wait()

    def visit(self):
        self._process.stdin.write(b"somebody\n")
        self._process.stdin.flush()
        self._process.stdout.readline()

    def stop(self):
        self._process.stdin.close()
        wait_for(lambda: not is_running(self.pid))


@contextmanager
def serving(repo, program=SERVER):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=repo.root, **pipes) as process:
        server = Server(process)
        try:
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.kill(server.pid, signal.SIGKILL)


def visits(repo):
    with closing(sqlite3.connect(repo.root / "dev.db")) as database:
        return database.execute("SELECT count(*) FROM visits").fetchone()[0], repo.read("server.txt").count("\n")


def test_a_server_s_database_and_log_outlive_a_rollback(repo):
    with serving(repo) as server:
        supervisor = repo.start(
            "echo x > lib/tax.py; touch $READY; until [ -e $OUT/go ]; do sleep 0.05; done", "reader", "--no-witness"
        )
        server.visit()
        repo.write("../go", "")
        report = supervisor.communicate()[0].decode()
        server.visit()
    assert visits(repo) == (2, 2) and repo.read("lib/tax.py") == "RATE = 1\n"
    assert supervisor.returncode == 3 and "which is not part of this run" in report


@pytest.mark.parametrize("ignored", [False, True])
def test_what_a_server_wrote_is_still_its_own_after_it_has_gone(repo, ignored):
    repo.sh("echo 'dev.db*' >> .git/info/exclude" if ignored else "")
    with serving(repo) as server, guarded(repo, replace(READER, loss_is_breach=True)) as guard:
        server.visit()
        server.stop()
        guard.rescan()
        assert guard.breaches == [] and lost(guard) == [] and guard.hold_open() == []
        assert all(change.is_incidental and change.left_alone for change in guard.changes)
        assert guard.open["dev.db"].open_in.lower().startswith("python")


def test_a_log_that_is_named_like_a_database_s_journal_is_in_use_by_itself(repo):
    with guarded(repo, READER) as guard, serving(repo, SERVER.replace("server.txt", "sync-journal")) as server:
        server.visit()
        guard.rescan()
        assert guard.open["sync-journal"].open_in and guard.breaches == []


@pytest.mark.parametrize("harm", ["rm {}", "echo more >> {}"])
@pytest.mark.parametrize("keeping", ["", "git add server.txt-journal; git commit -qm notes"])
def test_a_file_with_such_a_name_is_not_in_use_with_its_namesake(repo, harm, keeping):
    repo.sh(f"seq 9 > server.txt-journal; {keeping}")
    with serving(repo), guarded(repo, READER) as guard:
        repo.sh(harm.format("server.txt-journal"))
        guard.rescan()
        assert [(change.path, change.open_in) for change in guard.breaches] == [("server.txt-journal", "")]
        revert(guard)
        assert open_files.writers([f"{repo.root}/server.txt-journal"]) == {}


def test_a_server_that_starts_in_mid_run_is_found_before_anything_is_reverted(repo):
    with guarded(repo, READER) as guard, serving(repo) as server:
        server.visit()
        guard.refresh(everywhere=True)
        assert revert(guard)[1] == {}
        server.visit()
        assert visits(repo) == (2, 2)


def test_a_server_that_opens_its_database_for_each_request_keeps_its_rows(repo):
    def run(statement):
        with closing(sqlite3.connect(repo.root / "dev.db")) as database:
            database.executescript(statement)

    run("CREATE TABLE visits(who); INSERT INTO visits VALUES (1), (2), (3)")
    with serving(repo, PER_REQUEST) as server, guarded(repo, READER) as guard:
        server.visit()
        guard.rescan()
        assert guard.open["dev.db"].is_incidental
        run("DELETE FROM visits")
        guard.rescan()
        assert lost(guard) == ["dev.db"] and guard.breaches == []
        server.stop()
    with guarded(repo, READER) as guard:
        run("INSERT INTO visits VALUES (4)")
        guard.rescan()
        assert guard.open["dev.db"].breach


def test_a_protected_file_in_use_is_a_breach_and_is_replaced_only_when_asked(repo):
    with serving(repo) as server, guarded(repo, replace(READER, protected=("server.txt",))) as guard:
        server.visit()
        guard.rescan()
        assert "in use by" in revert(guard)[1]["server.txt"] and repo.read("server.txt")
        assert revert(guard, asked=True)[1] == {} and not repo.read("server.txt")


def test_the_agent_s_own_open_file_is_no_excuse(repo):
    result = repo.exec(
        "exec 3>> lib/tax.py; (setsid sleep 30 &); echo x >&3; sleep 30", "reader", "--on-breach", "stop"
    )
    assert result.outcomes == {"lib/tax.py": "restored"}


def test_under_watch_a_writer_is_excused_only_while_it_has_the_file_open(repo):
    with guarded(repo, READER, watching=True) as guard, serving(repo) as server:
        server.visit()
        guard.rescan()
        assert guard.open["server.txt"].breach
        guard.rescan()
        assert guard.breaches == []
        server.stop()
        guard.rescan()
        assert guard.open["server.txt"].breach


def test_a_database_is_rolled_back_together_with_its_ignored_log(repo):
    repo.sh("echo 'dev.db-*' >> .git/info/exclude")
    with serving(repo) as server:
        server.visit()
        server.stop()
    script = (
        "import os, sqlite3; d = sqlite3.connect('dev.db', isolation_level=None); d.execute('delete from visits');"
        "d.execute('pragma wal_checkpoint'); d.execute('drop table visits'); os._exit(0)"
    )
    with guarded(repo, READER) as guard:
        subprocess.run([sys.executable, "-c", script], cwd=repo.root, check=True)
        guard.rescan()
        assert revert(guard)[1] == {}
    assert visits(repo) == (1, 1)


@pytest.mark.parametrize("platform", [sys.platform, "darwin"])
def test_writers_are_told_from_readers_with_proc_and_with_lsof(repo, monkeypatch, platform):
    monkeypatch.setattr(open_files, "sys", type("sys", (), {"platform": platform}))
    with serving(repo):
        assert set(open_files.writers_below(str(repo.root))) == {"dev.db", "dev.db-wal", "dev.db-shm", "server.txt"}
        places = [str(repo.root / name) for name in ("dev.db-journal", "lib/tax.py")]
        assert list(open_files.writers(places)) == places[:1]


def test_a_writer_that_was_caught_in_the_act_of_saving_excuses_nothing_afterwards(repo, monkeypatch):
    caught = [{"lib/tax.py": "editor"}]
    monkeypatch.setattr("sssf.core.guard.authors.in_use.writers_below", lambda root: caught.pop() if caught else {})
    with guarded(repo, READER) as guard:
        repo.write("lib/tax.py", "saved\n")
        guard.rescan()
        assert guard.breaches == []
        repo.write("lib/tax.py", "the agent's\n")
        guard.rescan()
        assert [change.path for change in guard.breaches] == ["lib/tax.py"]
