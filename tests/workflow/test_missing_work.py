"""Resuming a run whose work, or whose surroundings, have been taken away."""

import re

import pytest

from support import SSSF, scripted


@pytest.fixture
def failed(repo):
    steps = [{"name": "build", "agent": "builder"}, {"name": "test", "check": "test"}, {"name": "c", "commit": True}]
    steps = [{"name": "plan", "check": "plan"}, {"name": "commit_plan", "commit": True}, *steps]
    checks = {"plan": "echo plan > plan.md", "test": "test -e ../green"}
    agents = [{"name": "builder", **scripted("echo new >> lib/tax.py; echo new > lib/new")}]
    repo.configure({"agents": agents, "checks": checks, "workflows": {"w": steps}})
    assert repo.sssf("run", "w", "x", "--id", "r").status == 1
    repo.write("../green", "")
    return repo


@pytest.mark.parametrize("away", ["git stash", "git stash -u", "git checkout .; git clean -f lib"])
def test_it_is_refused_and_the_advice_brings_the_work_back(failed, away):
    failed.sh(away)
    refused = failed.sssf("resume", "r")
    assert refused.status == 1 and "lib/tax.py" in refused.err
    [advice] = re.findall("`(.*?)`", refused.err)
    failed.sh(advice.replace("sssf", SSSF))
    assert failed.sssf("resume", "r").status == 0
    assert failed.git("show", "--format=", "--name-only").split() == ["lib/new", "lib/tax.py"]


@pytest.mark.parametrize("fix", ["git checkout lib/tax.py", "git stash; git stash apply; echo more >> lib/tax.py"])
def test_a_fix_by_hand_is_not(failed, fix):
    failed.sh(fix)
    assert failed.sssf("resume", "r").status == 0


def test_a_file_that_has_not_changed_is_not_blamed(repo):
    source = """
def workflow(run):
    run.check("one" if (run.root / "flag").exists() else "other", command="true")
    run.fail("no")
"""
    repo.write("flow.py", source)
    repo.sssf("run", "flow.py", "x")
    repo.write("flag", "")
    refused = repo.sssf("resume", "last")
    assert refused.status == 2 and "flow.py takes another way" in refused.err
