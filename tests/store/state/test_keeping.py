"""Undo, restore, retention, limits, and stores that are damaged, full or from another version."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from sssf.core.store.state.footprint import disk_use
from support import MORTAL, SSSF

READER = {"name": "reader", "writes": []}


def test_undo_shows_first_and_can_itself_be_undone(repo):
    before = repo.files()
    repo.exec("echo agent > lib/tax.py; mkdir a; echo x > a/b")
    shown = repo.sssf("undo")
    assert shown.status == 2 and "lib/tax.py" in shown.out and repo.files() == before
    assert repo.sssf("undo", "--yes").status == 0
    assert (repo.read("lib/tax.py"), repo.read("a/b")) == ("agent\n", "x\n")
    assert repo.sssf("undo", "--yes").status == 0 and repo.files() == before
    first = repo.sssf("undo", "--list", "--json").lines[-1]
    assert repo.sssf("undo", first["id"], "--yes").status == 0 and repo.has("a/b")


def test_a_path_changed_since_is_named_and_saved(repo):
    repo.exec("echo agent > lib/tax.py")
    repo.write("lib/tax.py", "later work\n")
    assert "has changed since" in repo.sssf("undo", "--yes").out
    repo.sssf("undo", "--yes")
    assert repo.read("lib/tax.py") == "later work\n"


def test_restore_takes_back_a_run_and_only_that(repo):
    repo.sh("echo mine >> lib/tax.py")
    before = repo.everything()
    run = repo.exec("echo x > lib/tax.py; mkdir lib/d; touch lib/d/e; git add lib; rm -r notes", "anyone").json[
        "run_id"
    ]
    after = repo.everything()
    repo.write("later", "x")
    assert repo.sssf("restore", run[:6], "tax.py", "--yes", cwd="lib").status == 0
    assert repo.read("lib/tax.py") == "RATE = 1\nmine\n" and repo.has("lib/d/e")
    repo.sssf("undo", "--yes")
    assert repo.sssf("restore", run, "later", "--yes").status == 2
    assert repo.sssf("restore", run, "--yes").status == 0
    repo.sh("rm later")
    assert repo.everything() == before
    repo.sssf("undo", "--yes")
    assert repo.everything() == after


def test_retention_keeps_records_and_the_only_copy_of_discarded_work(repo):
    repo.configure({"retention": {"max_age_days": 0}, "agents": [READER, {"name": "anyone"}]})
    repo.sh("echo precious > draft")
    discarding = repo.exec("rm draft", "anyone").json["run_id"]
    old = repo.exec("head -c 3000000 /dev/urandom > big").json["run_id"]
    repo.exec("true")
    assert not any(blob.stat().st_size > 1e6 for blob in (repo.state / "store/blobs").iterdir())
    assert "retention" in repo.sssf("restore", old, "--yes").err
    assert repo.sssf("gc", "--json").json["pinned"] == [discarding]
    assert [breach["run_id"] for breach in repo.sssf("breaches", "--json").lines] == [old]
    assert repo.sssf("restore", discarding, "--yes").status == 0 and repo.read("draft") == "precious\n"
    repo.sssf("undo", "--yes")
    assert repo.sssf("gc", "--json").json["dropped"] == []
    assert repo.sssf("gc", "--lost", "--json").json["dropped"] == [discarding]


def test_retention_by_size_drops_the_oldest(repo):
    repo.configure({"retention": {"max_size_mb": 5}, "agents": [READER]})
    runs = [repo.exec("head -c 2000000 /dev/urandom > big").json["run_id"] for _ in range(3)]
    assert [action["run_id"] for action in repo.sssf("undo", "--list", "--json").lines] == runs[:0:-1]


def test_gc_spares_an_unrecovered_run(repo):
    repo.configure({"retention": {"max_age_days": 0}, "agents": [READER]})
    repo.write("draft", "mine")
    supervisor = repo.start("rm draft; touch $READY; sleep 100")
    supervisor.kill()
    supervisor.communicate()
    assert repo.sssf("gc", "--lost").status == 0
    assert repo.sssf("recover", "--yes").status == 0 and repo.read("draft") == "mine"


def test_content_outlives_the_pack_that_held_it(repo):
    repo.configure({"retention": {"max_age_days": 0}, "agents": [READER]})
    repo.sh("echo once committed > draft; git add draft; git commit -qm draft; git gc -q; sleep 0.1")
    repo.exec("true")
    repo.sh("git reset -q HEAD~; rm .git/ORIG_HEAD; git reflog expire --expire=now --all; git gc -q --prune=now")
    repo.exec("true")
    assert len(list(repo.state.glob("store/pool-sha1/objects/pack/*.pack"))) == 1
    assert repo.exec("rm draft").outcomes == {"draft": "restored"}


def test_a_loose_object_takes_room_only_once_git_has_dropped_it(repo):
    repo.sh("head -c 2000000 /dev/urandom | git hash-object -w --stdin")
    repo.exec("true")
    while_shared = disk_use(repo.state)
    repo.sh("git prune")
    assert while_shared < 2_000_000 < disk_use(repo.state) - while_shared


@pytest.mark.parametrize("harm", ["rm -r $STATE/store", "for blob in $STATE/store/blobs/*; do echo junk > $blob; done"])
def test_a_harmed_store_never_harms_a_file_and_heals(repo, harm):
    repo.sh("echo mine > draft; sleep 0.1")
    env = {"STATE": str(repo.state)}
    result = repo.exec(f"echo agent > draft; {harm}", "reader", "--no-witness", env=env)
    assert (result.status, result.outcomes["draft"], repo.read("draft")) == (3, "not_restored", "agent\n")
    repo.sh("sleep 0.1")
    repo.exec("true")
    repo.sh(f"STATE={repo.state}; {harm}")
    assert repo.exec("rm draft").outcomes == {"draft": "restored"}


def test_with_no_room_the_agent_does_not_start_and_nothing_is_removed(repo):
    cramped = ["bash", "-c", 'ulimit -S -f 2000; exec "$@"', "-"]
    repo.sh("head -c 3000000 /dev/urandom > big")
    result = repo.exec("touch $OUT/started", prefix=cramped)
    assert result.status == 2 and "no snapshot could be taken" in result.err and not repo.has("../started")
    repo.sh("mv big ..")
    # A file with a second name cannot be moved into the store, and has to be copied.
    result = repo.exec("ln $OUT/big new; touch small", prefix=cramped)
    assert result.outcomes == {"new": "not_restored", "small": "removed"}
    assert (repo.root / "new").stat().st_size == 3000000


def test_what_is_not_held_is_said_so(repo):
    repo.configure({"snapshot": {"max_file_mb": 1}, "agents": [READER]})
    repo.sh("head -c 2000000 /dev/urandom > big; head -c 2000000 /dev/urandom > moved")
    result = repo.exec("echo x >> big; mv moved lib/")
    assert result.outcomes == {
        "big": "not_restored",
        "moved": "restored",
        "lib/moved": "removed",
    }
    assert "not held" in result.err
    assert (repo.root / "big").stat().st_size == 2000002 and repo.has("moved")
    assert repo.exec("touch big").status == 0


def test_a_small_file_that_is_not_held_is_moved_back_too(repo):
    repo.configure({"snapshot": {"max_file_mb": 0.01}, "agents": [READER]})
    repo.sh("head -c 20000 /dev/urandom > data")
    assert repo.exec("mv data lib/").outcomes == {"data": "restored", "lib/data": "removed"}


def test_memory_stays_bounded(repo):
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    repo.sh("truncate -s 400M big")
    agent = ["sh", "-c", "head -c 300000000 /dev/zero | tr '\\0' x"]
    used = subprocess.run(
        [sys.executable, "-c", measure, SSSF, "exec", "--", *agent], cwd=repo.root, capture_output=True, input=b""
    )
    assert int(used.stdout) < 150_000
    assert [log.stat().st_size for log in (repo.state / "output").iterdir()] == [2 << 20]


@pytest.mark.parametrize("name", ["format", "trace.db", "ledger.db", "snapshots.db"])
def test_a_newer_format_is_refused(repo, name):
    repo.exec("true")
    if name == "format":
        (repo.state / name).write_text("99\n")
    else:
        repo.query("PRAGMA user_version = 99", database=repo.state / name)
    result = repo.exec("touch $OUT/started")
    assert result.status == 2 and "newer sssf" in result.err and not repo.has("../started")


def test_the_state_is_private_and_outside_the_tree(repo):
    repo.exec("true")
    assert repo.state.stat().st_mode & 0o777 == 0o700
    shutil.rmtree(repo.state)
    assert "inside the work tree" in repo.exec("true", env={"SSSF_STATE_DIR": str(repo.root / "state")}).err


def test_a_large_uncommitted_tree_does_not_push_out_the_undo_history(repo):
    repo.configure({"retention": {"max_size_mb": 1}, "agents": [READER]})
    repo.sh("head -c 3000000 /dev/urandom > data")
    for name in "ab":
        repo.exec(f"touch {name}")
    assert repo.sssf("gc", "--json").json["dropped"] == [] and len(repo.sssf("undo", "--list", "--json").lines) == 2


def test_a_file_that_cannot_be_read_is_named_at_the_start(repo):
    repo.sh("echo x > locked; chmod 000 locked")
    result = repo.exec("true", prefix=MORTAL)
    assert result.status == 0 and "locked (cannot be read)" in result.err


def test_the_whole_repository_removed(repo):
    repo.sh("echo mine >> lib/tax.py")
    before = repo.everything()
    assert repo.exec('rm -rf "$PWD"').status == 3
    assert repo.everything() == before


def test_git_s_objects_that_were_copied_do_not_push_out_the_undo_history(repo):
    repo.configure({"retention": {"max_size_mb": 1}, "snapshot": {"copy": True}, "agents": [READER]})
    repo.sh("head -c 3000000 /dev/urandom > big; git add big; git commit -qm big; git gc -q")
    for name in "ab":
        repo.exec(f"touch {name}")
    assert repo.sssf("gc", "--json").json["dropped"] == [] and len(repo.sssf("undo", "--list", "--json").lines) == 2


def test_gc_frees_a_full_disk(repo, tmp_path):
    if subprocess.run(["bash", "-c", "unshare -Urm true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("SSSF_TEST_SANDBOX") else pytest.skip)("no user namespaces")
    script = f"""
        mkdir $SSSF_STATE_DIR; mount -t tmpfs -o size=6m none $SSSF_STATE_DIR
        {SSSF} exec --agent reader -- sh -c 'head -c 3000000 /dev/urandom > junk' || true
        {SSSF} exec -- true
        echo 'retention: {{max_size_mb: 1}}' >> sssf.config.yaml
        cat /dev/zero > $SSSF_STATE_DIR/filler || true
        {SSSF} gc --json
    """
    done = subprocess.run(["unshare", "-Urm", "bash", "-ec", script], cwd=repo.root, input=b"", capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["freed"] > 2_900_000


def test_a_damaged_record_gets_a_message_and_a_way_on(repo):
    repo.exec("touch new")
    repo.query("UPDATE documents SET body = '{' WHERE kind = 'action'", database=repo.state / "ledger.db")
    result = repo.sssf("undo", "--list")
    assert result.status == 2 and "sssf gc --damaged" in result.err
    assert "Dropped the damaged record of action" in repo.sssf("gc", "--damaged").out
    assert repo.sssf("undo", "--list").status == 0


def test_one_that_has_been_removed_since_is_not_said_to_be_saved(repo):
    repo.exec("echo agent > lib/tax.py")
    repo.sh("rm lib/tax.py")
    assert "create  lib/tax.py  has been removed since\n" in repo.sssf("undo", "--yes").out
