"""What one phase can be given: variables, a narrower boundary, an envelope, an expected failure, a starting point."""

import json

import pytest

from sssf.core.api.testing import Reply, ScratchProject
from sssf.core.base.policy.boundary import Facts
from sssf.core.config.loading import Config
from sssf.core.workflow.calls import WorkflowError
from support import reply, scripted


@pytest.fixture
def project(tmp_path):
    return ScratchProject(tmp_path, files={"app.py": "old\n"})


@pytest.mark.parametrize("within", [(".", "!lib/repro/"), ("!lib/repro/",), ("lib/*.py", "notes/", "exam/")])
def test_within_only_narrows(repo, within):
    config = Config.load(repo.root)
    boundary = config.boundary(config.agent("coder").changed(within=within))
    paths = ("lib/tax.py", "lib/repro/case.py", "notes/todo.md", "exam/grade.py")
    assert [path for path in paths if not boundary.judge(path, Facts(tracked=True)).breach] == ["lib/tax.py"]


def test_a_step_s_within_and_env(repo):
    builder = {"name": "builder", "writes": ["lib/"], **scripted("echo $DB > lib/new; touch lib/repro notes/new")}
    step = {"name": "build", "agent": "builder", "within": [".", "!lib/repro"], "env": {"DB": "scratch"}}
    repo.configure({"agents": [builder], "workflows": {"w": [step]}})
    result = repo.sssf("run", "w", "x", "--json")
    assert (result.status, set(result.breaches)) == (3, {"lib/repro", "notes/new"})
    assert repo.read("lib/new") == "scratch\n"


def test_variables_reach_agents_checks_a_recheck_and_hooks_and_secrets_stay_hidden(repo):
    source = """
import os
os.environ["DB"] = "scratch"
def workflow(run):
    del os.environ["GONE"]
    run.agent("build", agent="builder")
    run.check("test", env={"DB": "other", "API_TOKEN": "tok-" + "98765432"})
    (run.root / "lib/tax.py").write_text("RATE = 3")
    run.commit("commit")
"""
    note = 'echo "$DB ${GONE-unset}" >> $OUT/seen'
    repo.write("flow.py", source)
    repo.write(".git/hooks/pre-commit", f"#!/bin/sh\n{note}\n")
    repo.sh("chmod +x .git/hooks/pre-commit")
    agents = [{"name": "builder", **scripted(f"{note}; touch lib/new")}]
    repo.configure({"agents": agents, "checks": {"test": f"{note}; echo $API_TOKEN"}})
    repo.write("../seen", "")
    result = repo.sssf("run", "flow.py", "x", "--json", env={"DB": "production", "GONE": "set"})
    assert [name for name, _ in result.phases] == ["build", "test", "recheck", "commit"], result.err
    assert repo.read("../seen").splitlines() == ["scratch unset", "other unset", "other unset", "scratch unset"]
    assert repo.sh("grep -rl 98765432 .sssf", check=False) == ""


def test_a_recheck_after_a_resume_has_its_step_s_variables(repo):
    steps = [
        {"name": "build", "agent": "builder"},
        {"name": "test", "check": "test", "env": {"DB": "scratch"}},
        {"name": "gate", "check": "gate"},
        {"name": "commit", "commit": True},
    ]
    checks = {"test": "echo $DB >> $OUT/seen", "gate": "test -s lib/new"}
    repo.configure(
        {"agents": [{"name": "builder", **scripted("touch lib/new")}], "checks": checks, "workflows": {"w": steps}}
    )
    assert repo.sssf("run", "w", "x").status == 1
    repo.write("lib/new", "mended")
    assert repo.sssf("resume", "last").status == 0
    assert repo.read("../seen") == "scratch\nscratch\n"


def test_previous_chooses_the_envelope(project):
    def workflow(run):
        plan = run.agent("plan", "planner", output="plan")
        run.agent("build", "builder", output="build")
        run.agent("a", "scout", previous=plan.envelope)
        run.agent("b", "scout", previous={"own": "MINE"})
        run.agent("c", "scout", previous=None)
        with pytest.raises(WorkflowError, match="previous"):
            run.agent("d", "scout", previous=plan)

    project.agent("planner", Reply(summary="PLANNED"))
    project.agent("builder", Reply(summary="BUILT"))
    project.agent("scout", Reply(), Reply(), Reply())
    a, b, c = (call.prompt for call in project.run(workflow).calls[2:])
    assert "PLANNED" in a and "BUILT" not in a and '"own": "MINE"' in b and "(none)" in c


def test_fresh_starts_a_new_conversation(repo, tmp_path):
    events = [{"type": "system", "subtype": "init", "session_id": "first"}, {"type": "result", "result": "ok"}]
    repo.write("../events", "".join(f"{json.dumps(event)}\n" for event in events))
    repo.write("../bin/claude", '#!/bin/sh\n[ "$1" = --version ] && exit\necho "$@" >> $OUT/argv; cat $OUT/events\n')
    (tmp_path / "bin/claude").chmod(0o755)
    steps = [{"name": name, "agent": "builder", "fresh": name == "c"} for name in "abc"]
    repo.configure({"defaults": {"coding_agent": "claude_code"}, "workflows": {"w": steps}})
    assert repo.sssf("run", "w", "x", env={"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}).status == 0
    assert ["--resume first" in line for line in repo.read("../argv").splitlines()] == [False, True, False]


def test_the_reviewer_is_shown_the_build_with_the_files_of_its_fixes(project):
    project.agent("planner", Reply({"specs/p.md": "p"}))
    project.agent("builder", Reply({"one.py": ""}), Reply({"two.py": ""}), Reply({"three.py": ""}))
    project.agent("reviewer", Reply(blocking=["more"]), Reply(approved=True))
    project.agent("documenter", Reply())
    project.check("test", False, True, True)
    trial = project.run("simple_sdlc")
    assert trial.passed, trial.error
    first, second = ("".join(call.prompt.split()) for call in trial.calls if call.agent == "reviewer")
    assert '"changed_files":["one.py","two.py"]' in first
    assert '"changed_files":["one.py","two.py","three.py"]' in second


def test_a_check_that_is_meant_to_fail(project):
    def workflow(run):
        red = run.check("red", expect_failure=True)
        assert (red.passed, run.checked) == (True, False) and "1 failed" in red.output
        green = run.check("green", expect_failure=True)
        assert (green.passed, run.checked) == (False, False) and "was meant to fail" in green.summary
        run.check("missing", command="no-such-program", expect_failure=True)

    project.check("test", "1 failed", True)
    assert "could not start" in project.run(workflow).error


def test_the_changes_since_a_phase(project):
    def workflow(run):
        run.agent("one", "builder")
        run.commit("commit")
        run.agent("two", "builder")
        later = run.changes("later", since="one")
        assert later.changed == ("app.py",) and "-first\n+second" in later.diff.read_text()
        assert run.changes("none", since="two").changed == ()
        with pytest.raises(WorkflowError, match="no phase named 'three'"):
            run.changes("bad", since="three")

    project.agent("builder", Reply({"app.py": "first\n", "new.py": ""}), Reply({"app.py": "second\n"}))
    assert project.run(workflow).passed


def test_needs_person_exits_4_and_a_resume_goes_on_from_there(repo):
    source = """
def workflow(run):
    run.agent("build", agent="builder")
    run.needs_person("look at the migration")
    run.commit("commit")
"""
    repo.write("flow.py", source)
    repo.configure({"agents": [{"name": "builder", **scripted("touch lib/new\n" + reply())}]})
    stopped = repo.sssf("run", "flow.py", "x", "--json")
    assert (stopped.status, stopped.json["status"]) == (4, "fail") and repo.has("lib/new")
    assert stopped.json["needs_person"].startswith("look at the migration")
    assert repo.sssf("wait", "last").status == 4
    assert repo.sssf("resume", "last", "--json").phases == [("commit", "success")]
