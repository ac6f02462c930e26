"""What the first release stored opens whole, and all that it left unfinished can be finished."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from stored_releases import unpack

from sssf.core.engine.workspace import Workspace
from sssf.core.store.state import places
from sssf.core.store.state.documents import PhaseRecord
from support import Repo

DATABASES = ("ledger.db", "snapshots.db", "trace.db")


@pytest.fixture
def shop(tmp_path):
    shop = unpack(1, tmp_path)
    # This release found a state folder by its name alone.
    for name in ("shop", "linked"):
        places.named_for(f"/tmp/sssf-release-1/{name}").rename(places.named_for(tmp_path / name))
    return shop


@pytest.fixture
def recovered(shop):
    result = shop.sssf("recover", "--yes", "--json")
    assert (result.status, result.outcomes) == (0, {"lib/cart.py": "restored"})
    return shop


def test_the_history_opens_whole(shop):
    runs = shop.sssf("runs", "--json").lines
    assert [(run["workflow"], run["status"], run["breaches"], run["lost"]) for run in runs] == [
        ("exec", "interrupted", 1, 1),
        ("adw_ship", "fail", 0, 0),
        ("adw_staged", "success", 0, 0),
        ("exec", "success", 0, 1),
        ("exec", "fail", 1, 0),
    ]
    [found] = shop.sssf("breaches", "--json", "--search", "hayst").lines
    assert [path["path"] for path in found["paths"]] == ["exam/grade.py", "stray"]
    assert "Planned the discount" in shop.sssf("show", "failed").out
    assert "+CUT = 5" in shop.sssf("show", "failed", "--markdown").out


def test_a_linked_worktree_s_runs_join_the_history_and_can_be_undone(shop):
    [breach] = shop.sssf("breaches", "--json", "--all", "--search", "worktree").lines
    linked = Repo(shop.root.parent / "linked")
    assert [run["run_id"] for run in linked.sssf("runs", "--json").lines] == [breach["run_id"]]
    assert len(shop.sssf("runs", "--json", "--all").lines) == 6
    assert linked.sssf("undo", "--yes").status == 0
    assert (linked.read("lib/tax.py"), shop.read("lib/tax.py")) == ("from the worktree\n", "RATE = 1\n")


def test_the_interrupted_run_stops_others_until_it_is_recovered(shop):
    assert "sssf recover" in shop.sssf("exec", "--", "true").err
    assert shop.sssf("recover", "--yes").status == 0
    assert shop.read("lib/cart.py") == "items = []\n# uncommitted\n"
    assert shop.sssf("exec", "--agent", "reader", "--", "true").status == 0


def test_after_a_clean_up_it_undoes_restores_and_flushes(recovered):
    shop = recovered
    collected = shop.sssf("gc", "--json").json
    [losing] = collected["pinned"]
    assert collected["dropped"] == []
    assert shop.sssf("restore", losing, "--yes").status == 0 and shop.read("lib/draft.py") == "my only copy\n"
    first = shop.sssf("undo", "--list", "--json").lines[-1]
    assert shop.sssf("undo", first["id"], "--yes").status == 0 and shop.read("stray") == "haystack needle\n"
    assert shop.sssf("outbox", "flush").status == 0 and shop.read("lib/queued.py") == "queued\n"


def test_the_failed_workflow_resumes(recovered):
    recovered.write("../mended", "")
    assert recovered.sssf("resume", "failed", "--json").phases == [("build", "success"), ("commit", "success")]
    assert recovered.git("show", "--name-only", "--format=").split() == ["lib/discount.py", "plan.md"]


def test_the_proposal_lands(recovered):
    [proposal] = recovered.sssf("proposal", "list", "--json").lines
    assert recovered.sssf("proposal", "commit", proposal["id"], "--json").status == 0
    assert recovered.git("show", "HEAD:deps.lock") == "left==2\n"


def contents(folder):
    """Every row of the tables that the release had, in the columns that it had."""
    queries = {
        "ledger.db": ["SELECT kind, id, run, state, at, body FROM documents"],
        "snapshots.db": ["SELECT * FROM folders", "SELECT * FROM snapshots"],
        "trace.db": ["SELECT * FROM sessions", "SELECT * FROM events", "SELECT path, outcome, diff FROM changes"],
    }
    found = {}
    for name, asked in queries.items():
        with closing(sqlite3.connect(folder / name)) as database:
            found[name] = [database.execute(query).fetchall() for query in asked]
    return found


# Each child kills itself one statement later than the last, until one lives through all three migrations.
KILLED_AT_EACH_STATEMENT = """
import os, signal, sqlite3, sys
from pathlib import Path
import sqlite_utils
from sssf.core.store.migrations import ledger, snapshots, trace

connect = sqlite3.connect
def migrate(writes_left):
    def count(statement):
        nonlocal writes_left
        if statement.lstrip().upper().startswith(("CREATE", "INSERT", "ALTER", "DROP", "COMMIT", "PRAGMA USER_VERSION =")):
            writes_left -= 1
            if writes_left < 0:
                os.kill(os.getpid(), signal.SIGKILL)
    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(count)
        return connection
    sqlite3.connect = traced
    for name, module in (("ledger.db", ledger), ("snapshots.db", snapshots), ("trace.db", trace)):
        module.SCHEMA.connect(Path(sys.argv[1], name)).close()

for kills in range(1000):
    if not (child := os.fork()):
        migrate(kills)
        os._exit(0)
    if (status := os.waitpid(child, 0)[1]) != signal.SIGKILL:
        print(kills)
        sys.exit(status and 1)
"""


def test_a_migration_that_is_killed_loses_nothing(shop):
    folder = places.named_for(shop.root)
    before = contents(folder)
    done = subprocess.run([sys.executable, "-c", KILLED_AT_EACH_STATEMENT, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 20
    assert contents(folder) == before
    assert [shop.query("PRAGMA user_version", database=folder / name) for name in DATABASES] == [[(3,)], [(2,)], [(3,)]]
    assert len(shop.sssf("breaches", "--json", "--search", "haystack").lines) == 1


def test_a_merge_of_traces_that_is_killed_before_its_last_step_adds_nothing_twice(shop):
    own = places.named_for(shop.root.parent / "linked") / "trace.db"
    kept = own.read_bytes()
    for _ in range(2):
        own.write_bytes(kept)
        with Workspace(shop.root):
            assert not own.exists()
    assert shop.query("SELECT count(*) FROM sessions") == [(6,)]


def test_two_worktrees_runs_of_one_name_both_stay(shop):
    own = places.named_for(shop.root.parent / "linked") / "trace.db"
    [(run,)] = shop.query("SELECT adw_id FROM sessions", database=own)
    shop.query("INSERT INTO sessions (adw_id, request) VALUES (?, 'ours')", run)
    requests = [row["request"] for row in shop.sssf("runs", "--json", "--all").lines if row["run_id"].startswith(run)]
    assert sorted(requests) == ["ours", "sh -c 'echo from the worktree > lib/tax.py'"]


def test_the_state_of_a_worktree_that_went_before_the_upgrade_is_found(recovered):
    recovered.git("worktree", "remove", "--force", "../linked")
    [gone] = recovered.sssf("gc", "--gone", "--json").json["gone"]
    assert gone["is_removed"] and not Path(gone["folder"]).exists()
    assert len(recovered.sssf("runs", "--json", "--all").lines) == 6


def test_its_snapshots_know_their_worktrees_once_git_has_forgotten_them(shop, tmp_path):
    shop.sh("rm -r .git/worktrees")
    with Workspace(shop.root) as workspace:
        snapshots = [workspace.archive.load(record.snapshot) for record in workspace.ledger.load(PhaseRecord)]
        links = {link for snapshot in snapshots for link in snapshot.repos[""].worktree_links.values()}
    assert links == {"/tmp/sssf-release-1/linked/.git"}
