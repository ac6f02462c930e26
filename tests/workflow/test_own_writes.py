"""Files that a workflow's own code writes."""

import re

import pytest

from sssf.core.engine.witnessing import works_here
from support import scripted, wait_for

SOURCE = """
import os, pathlib, subprocess, time
def workflow(run):
    pathlib.Path("first.txt").write_text("before any phase")
    run.agent("build", agent="builder")
    subprocess.run("mkdir gen; echo made > gen/api.txt; rm notes/todo.md; echo x > run.log", shell=True)
    pathlib.Path(os.environ["OUT"], "ready").touch()
    while not os.path.exists(os.environ["OUT"] + "/go"):
        time.sleep(0.02)
    run.commit("commit")
"""
COMMITTED = ["first.txt", "gen/api.txt", "lib/new", "notes/todo.md"]


def set_up(repo, source=SOURCE):
    repo.write("../flow.py", source)
    repo.configure({"agents": [{"name": "builder", **scripted("touch lib/new")}]})
    repo.write("draft.txt", "the user's")


def committed(repo):
    return repo.git("show", "--format=", "--name-only").split()


def test_they_are_committed_and_someone_else_s_edit_meanwhile_is_not(repo):
    if not works_here():
        pytest.skip("no witness")
    set_up(repo)
    process = repo.spawn("run", "../flow.py", "x")
    wait_for(lambda: repo.has("../ready"))
    repo.sh("echo mine >> lib/tax.py; touch mine.txt ../go")
    assert process.wait() == 0
    assert committed(repo) == COMMITTED
    assert repo.git("status", "--porcelain") == " M lib/tax.py\n?? draft.txt\n?? mine.txt\n"
    assert re.findall(r"diff --git a/(\S+)", repo.sssf("diff", "last").out) == COMMITTED


def test_without_the_witness_too(repo):
    set_up(repo)
    repo.write("../go", "")
    assert repo.sssf("run", "../flow.py", "x", "--no-witness").status == 0
    assert committed(repo) == COMMITTED


def test_they_are_committed_after_a_crash_and_a_resume(repo):
    set_up(repo, SOURCE.replace("    while not", "    assert os.path.exists('../go')\n    while not"))
    assert repo.sssf("run", "../flow.py", "x").status == 1
    repo.sh("touch ../go later.txt")
    assert repo.sssf("resume", "last").status == 0
    assert committed(repo) == COMMITTED


def test_a_check_no_longer_holds_for_what_is_written_after_it(repo):
    flow = "def workflow(run):\n    run.check('test', command='true')\n    (run.root / 'lib/late').write_text('x')\n"
    repo.write("../flow.py", flow)
    assert repo.sssf("run", "../flow.py", "go").status == 0
    assert "passed, but since changed: lib/late" in repo.sssf("show", "last").out
