"""Starting a task in a worktree, and dropping it."""

import json
from pathlib import Path

from sssf.core.api import worktrees
from support import CONFIG, SSSF, Repo, reply, scripted


def task(repo, script, *options, agent="anyone", **more):
    result = repo.exec(script, agent, "--worktree", *options, **more)
    return result, result.json["run_id"], Repo(Path(result.json["worktree"]))


def test_a_task_works_apart_under_the_checkout_s_uncommitted_config(repo):
    settings = "worktrees: {setup: 'echo $SSSF_PORT > made; echo 2 > lib/tax.py', copy: [out/seed.db]}\n"
    repo.write("sssf.config.yaml", CONFIG.replace("[exam/]", "[notes/]") + settings)
    repo.sh("echo A=1 > .env; mkdir out; echo rows | tee out/seed.db out/other; echo .env > .worktreeinclude")
    before = repo.files()
    script = "cat ../.env ../out/* ../made > seen; echo $SSSF_PORT >> seen; echo x > ../notes/todo.md"
    result, run, tree = task(repo, script, cwd="lib")
    assert result.breaches == {"notes/todo.md": "protected"} and list(result.outcomes) == ["notes/todo.md", "lib/seen"]
    assert "left out of the worktree: 2 uncommitted files" in result.err
    assert result.json["branch"] == f"sssf/{run}" == tree.git("branch", "--show-current").strip()
    port = str(worktrees.find(repo.root, run).port)
    assert tree.read("lib/seen").split() == ["A=1", "rows", port, port]
    assert repo.files() == before and not tree.root.is_relative_to(repo.root)
    assert [row["run_id"] for row in repo.sssf("runs", "--json").lines] == [run]
    assert repo.sssf("land", "last", "--yes").status == 0
    assert (
        repo.git("show", "--format=", "--name-only") == "lib/seen\n"
        and repo.git("rev-list", "--count", "HEAD") == "2\n"
    )


def test_a_workflow_is_resumed_in_its_worktree_from_the_checkout(repo):
    script = f"echo x >> lib/tax.py; test -e $OUT/mended\ntest -e $OUT/mended || exit 1\n{reply(summary='done')}"
    repo.write("prompt.md", "Be brief.")
    agent = {"name": "builder", "prompt_engineering": {"system": "prompt.md"}, **scripted(script)}
    repo.write("sssf.config.yaml", json.dumps({"agents": [agent]}))
    failed = repo.sssf("run", "prompt", "Raise the tax", "--worktree", "--json")
    assert failed.status == 1
    repo.sh("touch $OUT/mended")
    resumed = repo.sssf("resume", "last", "--json")
    assert resumed.status == 0 and resumed.json["worktree"] == failed.json["worktree"]
    assert repo.read("lib/tax.py") == "RATE = 1\n"
    assert repo.sssf("land", "last", "--yes").status == 0
    assert repo.git("log", "-1", "--format=%s").endswith(": done\n")


def test_a_workflow_in_python_works_in_the_worktree(repo):
    repo.write("flow.py", "def workflow(run):\n    run.check('where', 'test')\n    open('made', 'w').close()\n")
    repo.configure({"checks": {"test": "touch checked"}})
    result = repo.sssf("run", "flow.py", "go", "--worktree", "--json")
    tree = Repo(Path(result.json["worktree"]))
    assert result.status == 0 and tree.has("made") and tree.has("checked") and not repo.has("made")


def test_a_second_task_on_the_same_file_is_warned_and_has_another_port(repo):
    _, first, _ = task(repo, "echo 1 >> lib/tax.py")
    result, _, _ = task(repo, "echo 2 >> lib/tax.py; touch other")
    assert f"task {first} has also changed lib/tax.py" in result.err
    one, two = worktrees.tasks(repo.root)
    assert one.port != two.port and two.paths == ["lib/tax.py", "other"]
    assert b"+2\n" in worktrees.patch(two)


def test_the_advice_to_undo_a_task_s_revert_says_where(repo):
    result, _, tree = task(repo, "echo x > stray", agent="coder")
    assert f"`sssf undo` in {tree.root} takes back" in result.err
    assert tree.sssf("undo", "--yes").status == 0 and tree.read("stray") == "x\n"


def test_a_killed_task_is_recovered_from_the_checkout(repo):
    process = repo.start("echo x > lib/tax.py; touch stray $READY; sleep 100", "coder", "--worktree")
    assert "Task" not in repo.sssf("recover", "--yes").err
    process.kill()
    process.communicate()
    run = worktrees.find(repo.root, "last").id
    assert "sssf recover" in repo.sssf("land", run, "--yes").err
    assert f"`sssf recover {run}`" in repo.sssf("recover", "--yes").err
    assert repo.sssf("recover", run, "--yes", "--json").outcomes["stray"] == "removed"
    assert "Task" not in repo.sssf("recover", "--yes").err
    landed = repo.sssf("land", run, "--yes")
    assert landed.status == 0 and "status is interrupted" in landed.err
    assert (repo.read("lib/tax.py"), repo.has("stray")) == ("x\n", False)
    assert repo.sssf("recover", run).status == 1


def test_a_live_task_is_neither_landed_nor_dropped(repo):
    process = repo.start(
        "echo x > lib/tax.py; touch $READY; until [ -e $OUT/go ]; do sleep .05; done", "anyone", "--worktree"
    )
    try:
        for command in ("land", "drop"):
            assert "is using this work tree" in repo.sssf(command, "last", "--yes").err
        unasked = repo.sssf("land", "last").err
        assert "sssf attach" in unasked and "--yes" not in unasked
    finally:
        repo.sh("touch $OUT/go")
        process.communicate()
    assert process.returncode == 0 and repo.read("lib/tax.py") == "RATE = 1\n"


def test_a_detached_task_is_announced_without_a_warning(repo):
    started = repo.sssf("exec", "--worktree", "--detach", "--", "true")
    assert "sssf: Working on sssf/" in started.err and "warning" not in started.err
    assert repo.sssf("wait", started.out.strip()).status == 0


def test_a_check_that_a_worktree_lacks_points_to_its_setup(repo):
    repo.sh("mkdir out; printf '#!/bin/sh\\n' > out/test; chmod +x out/test")
    repo.configure({"checks": {"test": "out/test"}})
    assert repo.sssf("run", "quality", "check").status == 0
    failed = repo.sssf("run", "quality", "check", "--worktree")
    assert failed.status == 1 and "`worktrees.setup`" in failed.err


def test_an_agent_cannot_land_a_task(repo):
    _, run, _ = task(repo, "echo x > lib/tax.py")
    assert "an agent may not land" in task(repo, f"{SSSF} land {run} --yes")[0].err
    assert repo.read("lib/tax.py") == "RATE = 1\n"
