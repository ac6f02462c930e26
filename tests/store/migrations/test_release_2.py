"""What the second release stored opens whole: its history, tasks, checkpoints and lost data."""

import pytest
from stored_releases import unpack

from sssf.core.api import worktrees
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state.ledger import drop_damaged
from sssf.core.tasks.task import Tasks


@pytest.fixture
def shop(tmp_path):
    """After the recovery of the run that was killed, and a clean-up."""
    shop = unpack(2, tmp_path)
    shop.query("UPDATE checkouts SET root = replace(root, '/tmp/sssf-release-2', ?)", str(tmp_path))
    assert shop.sssf("recover", "--yes", "--json").outcomes["lib/cart.py"] == "restored"
    assert shop.sssf("gc", "--json").json["dropped"] == []
    return shop


def run_with(shop, words):
    [run] = (row["run_id"] for row in shop.sssf("runs", "--json").lines if words in row["request"])
    return run


def test_the_history_and_every_record_open(shop):
    runs = shop.sssf("runs", "--json").lines
    assert [run["status"] for run in runs] == ["interrupted", "fail", *["success"] * 5]
    assert all(shop.sssf("show", run["run_id"]).status == 0 for run in runs)
    assert shop.sssf("wait", "failed", "--json").phases == [("plan", "success"), ("build", "fail")]
    assert shop.read("lib/cart.py") == "items = []\n# uncommitted\n"
    with Workspace(shop.root) as workspace:
        assert drop_damaged(workspace.ledger) == []


def test_its_tasks_are_undone_reopened_and_landed(shop):
    landed, dropped, waiting = Tasks(shop.root).all()
    assert [task.stage for task in (landed, dropped, waiting)] == ["landed", "dropped", "open"]
    [landing] = (row for row in shop.sssf("undo", "--list", "--json").lines if row["verb"] == "land")
    assert shop.sssf("undo", landing["id"], "--yes").status == 0 and not shop.has("lib/landed.py")
    assert worktrees.land(waiting).paths == ["lib/tax.py"]
    worktrees.reopen(dropped)
    assert shop.read(f"{dropped.worktree}/data/results") == "results\n"
    assert worktrees.land(dropped).paths == ["lib/dropped.py"]


def test_its_lost_data_and_its_checkpoints_come_back(shop):
    assert shop.sssf("restore", run_with(shop, "rm -r"), "--lost", "--yes").status == 0
    assert (shop.read("data/orders.csv"), shop.read("lib/draft.py")) == ("customer,total\n", "my only copy\n")
    run = run_with(shop, "steps.py")
    assert shop.sssf("restore", run, "lib/steps.py", "--to", 2, "--yes").status == 0
    assert shop.read("lib/steps.py") == "first\n"


def test_its_outbox_is_flushed_and_its_workflow_resumed(shop):
    assert shop.sssf("outbox", "flush").status == 0 and shop.read("lib/queued.py") == "queued\n"
    shop.write("../mended", "")
    assert shop.sssf("resume", "failed", "--json").phases == [("build", "success"), ("commit", "success")]
