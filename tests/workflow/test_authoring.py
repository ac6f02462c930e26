"""The API that workflows call, through the kit that their authors test with."""

import contextlib
import dataclasses

import pytest
from pydantic import ValidationError

from sssf.core.api import Envelope, PhaseError, ReviewOutput
from sssf.core.api.testing import Reply, ScratchProject
from sssf.core.base.errors import UsageError
from sssf.core.store.state.documents import RunRecord
from sssf.core.workflow.calls import WorkflowError
from support import Repo


class Plan(Envelope):
    milestones: list[str]


@pytest.fixture
def project(tmp_path):
    return ScratchProject(tmp_path, files={"app.py": "old\n"})


def test_a_loop_over_an_envelope_of_one_s_own(project):
    def has_two(plan):
        return None if len(plan.milestones) == 2 else "give two milestones"

    def workflow(run):
        plan = run.agent("plan", "planner", output=Plan, gates=[has_two], retries=1)
        with pytest.raises(ValidationError):
            plan.envelope.summary = "changed"
        with pytest.raises(dataclasses.FrozenInstanceError):
            plan.cost = 1
        for milestone in plan.envelope.milestones:
            assert run.agent("build", "builder", prompt=milestone).changed == ("app.py",)
            assert run.commit("commit", message=milestone).commit

    project.agent("planner", Reply(), Reply(milestones=["a"]), Reply(milestones=["one", "two {{prompt}}"]))
    project.agent("builder", Reply({"app.py": "1\n"}), Reply({"app.py": "2\n"}))
    trial = project.run(workflow)
    assert trial.passed, trial.error
    prompts = [call.prompt for call in trial.calls]
    assert '"milestones"' in prompts[0]
    assert "milestones: Field required" in prompts[1]
    assert "has_two: give two milestones" in prompts[2]
    assert "two {{prompt}}" in prompts[4]
    assert Repo(project.root).git("log", "--format=%s").splitlines() == ["two {{prompt}}", "one", "Start"]


def test_a_built_in_envelope_can_be_extended_and_keeps_its_gate(project):
    class Scored(ReviewOutput):
        score: int

    project.agent("reviewer", Reply(approved=True, blocking=["x"], score=1))
    trial = project.run(lambda run: run.agent("review", "reviewer", output=Scored, gates=["verdict_consistent"]))
    assert not trial.passed and "blocking or unmet" in trial.error


def test_nothing_can_be_caught_past_a_breach(project):
    def workflow(run):
        for name, agent in (("look", "scout"), ("build", "builder")):
            try:
                run.agent(name, agent, output="generic")
            except BaseException as error:
                caught.append(type(error).__name__)

    caught = []
    project.agent("scout", Reply({"app.py": "new\n"}, status="fail"))
    project.agent("builder", Reply())
    trial = project.run(workflow)
    assert (trial.passed, trial.phases, trial.breaches) == (False, ["look"], ["app.py"])
    assert caught == ["NoMoreCalls", "NoMoreCalls"]
    assert (project.root / "app.py").read_text() == "old\n"


def test_a_failure_is_repeated_on_resume_only_if_the_workflow_had_not_gone_on_from_it(project):
    def workflow(run):
        try:
            run.agent("cheap", "builder", output="generic")
        except PhaseError as failure:
            run.agent("strong", "builder", output="generic", model="big", prompt=str(failure))

    project.agent("builder", Reply(status="fail", summary="too hard"), Reply(status="fail"), Reply())
    assert not project.run(workflow).passed
    trial = project.resume()
    assert trial.passed
    assert [(call.phase, call.model, "too hard" in call.prompt) for call in trial.calls] == [("strong", "big", True)]


def test_a_red_check_that_ended_the_run_is_run_again(project):
    def workflow(run):
        run.agent("build", "builder")
        if not run.check("test").passed:
            run.fail("red")

    project.agent("builder", Reply({"app.py": "new\n"}))
    project.check("test", "1 failed", True)
    assert project.run(workflow).error == "red"
    assert (trial := project.resume()).passed and trial.phases == ["test"]


def test_redo_names_where_a_resume_starts(project):
    def workflow(run):
        run.agent("build", "builder")
        if not run.agent("review", "reviewer", output="review").envelope.approved:
            run.fail("rejected", redo=redo)

    project.agent("builder", Reply())
    project.agent("reviewer", Reply(), Reply(approved=True))
    redo = None
    project.run(workflow)
    assert "none was run again" in project.resume().error
    redo = "review"
    project.resume()
    assert (trial := project.resume()).passed and trial.phases == ["review"]


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        (lambda run: run.agent("other", "builder"), "now asks for the agent phase other"),
        (lambda run: run.check("plan", command="true"), "now asks for the check phase plan"),
        (lambda run: run.agent("plan", "builder", output=Plan), "milestones: Field required"),
        (lambda run: None, "now ends before it"),
    ],
)
def test_a_workflow_that_no_longer_fits_its_results_says_so(project, changed, words):
    def first(run):
        run.agent("plan", "builder", output="generic")
        run.fail("not yet")

    versions = [first]
    project.agent("builder", Reply())
    project.run(lambda run: versions[-1](run))
    versions.append(changed)
    with pytest.raises(UsageError, match=words):
        project.resume()
    versions.append(lambda run: run.agent("plan", "builder", output="generic"))
    assert project.resume().passed


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda run: run.agent("a", "bulder"), "Did you mean builder"),
        (lambda run: run.agent("a/b", "builder"), "cannot be a name"),
        (lambda run: run.agent("a", "builder", write=[]), "no option 'write'"),
        (lambda run: run.agent("a", "builder", gates=["nope"]), "no gate 'nope'"),
        (lambda run: run.agent("a", "builder", output=dict), "subclass"),
        (lambda run: run.check("a"), "'test' is not set"),
        (lambda run: run.land("a"), "needs an earlier phase"),
        (lambda run: run.fail("x", redo="a"), "no phase named 'a'"),
    ],
)
def test_a_mistaken_call_is_raised_where_it_was_made(project, mistake, words):
    with pytest.raises(WorkflowError, match=words):
        project.run(mistake)


def test_a_check_that_cannot_start_cannot_be_caught_or_fixed(project):
    def workflow(run):
        try:
            run.check("test", command=command)
        finally:
            run.agent("fix", "builder")

    for command in ("no-such-runner -q", "./app.py"):  # noqa: B007
        trial = project.run(workflow)
        assert (trial.phases, trial.calls) == (["test"], [])
        assert "could not start" in trial.error


def test_the_cost_limit_cannot_be_caught(tmp_path, monkeypatch):
    def workflow(run):
        for name in ("first", "second"):
            with contextlib.suppress(PhaseError):
                run.agent(name, "builder")

    monkeypatch.setattr("sssf.core.workflow.records.RunRecord.load", lambda ledger, run: RunRecord(run, cost=2))
    (tmp_path / "config.yaml").write_text("defaults: {max_run_cost: 1}")
    trial = ScratchProject(tmp_path, config=tmp_path / "config.yaml").run(workflow)
    assert (trial.phases, trial.calls) == (["first"], []) and "max_run_cost" in trial.error


def test_a_step_s_prompt_is_a_template_and_a_fix_keeps_its_own_boundary(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("""
workflows:
  w:
    - {name: build, agent: builder, prompt: "Test first. {{prompt}}", model: small}
    - {name: test, check: test, fix: builder, writes: [], prompt: "Only mend it. {{prompt}}"}
""")
    project = ScratchProject(tmp_path, config=config)
    project.agent("builder", Reply(), Reply({"app.py": "x"}))
    project.check("test", False, True)
    trial = project.run("w", "add {{prompt}}")
    assert trial.passed, trial.error
    assert "Test first. add {{prompt}}\n" in trial.calls[0].prompt and trial.calls[0].model == "small"
    assert "Only mend it. add {{prompt}}\n" in trial.calls[1].prompt


def test_the_data_folder_s_links_are_not_followed(project, tmp_path):
    def workflow(run):
        (run.handoff.parent / "builder").mkdir()
        (run.handoff / "changes.diff").symlink_to(outside / "file")
        (run.handoff.parent / "builder/envelope.json").symlink_to(outside / "file")
        (run.handoff / "quality").symlink_to(outside)
        run.agent("build", "builder")
        run.check("test", command="echo x")
        assert "+new" in run.changes("changes").diff.read_text()

    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("mine")
    project.agent("builder", Reply({"app.py": "new\n"}))
    assert project.run(workflow).passed
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("file", "mine")]
