"""Checks are skipped only for the content that passed them."""

from pathlib import Path

import pytest
from task_support import MOVE, add_hook, checkout_state, inside, refused, worked

from sssf.core.api import worktrees
from support import CONFIG, reply, scripted


@pytest.mark.parametrize(
    ("script", "since", "runs"),
    [
        ("touch one", "", 1),
        ("touch one", "echo later > one", 2),
        ("touch one", f"cd $OUT/repo; {MOVE}", 2),
        ("touch one", "sed -i 's/ran;/ran; true;/' $OUT/repo/sssf.config.yaml", 2),
        ("touch red", "", 2),
    ],
    ids=["passed", "edited", "rebased", "another check", "red"],
)
def test_a_run_s_checks_count_only_for_what_they_passed(repo, script, since, runs):
    builder = {"name": "builder", **scripted(f"{script}\n{reply(summary='done')}")}
    steps = [{"name": "build", "agent": "builder"}, {"name": "test", "check": "test"}]
    repo.configure({"agents": [builder], "checks": {"test": "echo >> $OUT/ran; ! ls red"}, "workflows": {"w": steps}})
    repo.sssf("run", "w", "go", "--worktree")
    task = worktrees.find(repo.root, "last")
    inside(task).sh(since)
    assert bool(worktrees.land_plan(task).checks) == (runs == 2)
    if script == "touch red":
        assert refused(task).cause == "check"
    else:
        worktrees.land(task)
    assert repo.read("../ran") == "\n" * runs and not repo.has("red")


def test_an_untested_task_is_checked_and_what_the_checks_write_does_not_land(repo):
    repo.configure(CONFIG + "checks: {test: 'echo tested >> lib/tax.py; echo broken; test -e $OUT/mended'}")
    task = worked(repo, "touch one")
    before = checkout_state(repo)
    refusal = refused(task)
    assert (refusal.cause, refusal.files) == ("check", ["one"]) and checkout_state(repo) == before
    assert "broken" in worktrees.hand_back(task).request
    repo.sh("touch $OUT/mended")
    landed = worktrees.land(task)
    assert landed.paths == ["one"] and "tested" in Path(landed.task.moved_aside, "lib/tax.py").read_text()


def test_what_a_commit_hook_rewrites_is_checked_and_lands(repo):
    repo.configure(CONFIG + "checks: {test: 'cat one >> $OUT/seen'}")
    task = worked(repo, "echo raw > one")
    add_hook(repo, "pre-commit", "echo formatted > one")
    worktrees.land(task)
    assert repo.read("one") == "formatted\n" == repo.read("../seen")
