"""A phase, called directly."""

import os

import psutil
import pytest
from phases import Listening, in_a_phase, in_a_run, shell, spec_of

from sssf.core.base.protocol import events
from sssf.core.base.protocol.commands import Order
from sssf.core.base.protocol.events import DecisionDue
from sssf.core.base.system import process
from sssf.core.base.system.process import Terminal
from sssf.core.engine.process_loop import Limits, TimedOut
from sssf.core.engine.spec import Red
from sssf.core.guard.authors.evidence import Cause
from sssf.core.store.tree.restore import Restorer
from support import is_running, wait_for


def test_a_body_s_result_comes_back_and_a_red_one_lets_the_run_go_on(repo):
    closed = []

    def body(run):
        closed.append(run.phase(spec_of(run, name="red"), lambda phase: Red("2 tests fail")))
        closed.append(run.phase(spec_of(run, name="green"), lambda phase: 42))

    assert in_a_run(repo, body).status == "success"
    assert [(each.result, each.report.status) for each in closed] == [(Red("2 tests fail"), "fail"), (42, "success")]


def test_a_bug_in_the_body_still_rolls_back(repo):
    def body(phase):
        shell(phase, "echo x > exam/grade.py; echo x > lib/new.py")
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        in_a_phase(repo, body)
    assert repo.read("exam/grade.py") == "assert False\n" and repo.has("lib/new.py")


def test_breaches_that_come_close_together_are_all_reverted_while_the_agent_runs(repo):
    repo.sh("for n in $(seq 40); do echo ok > exam/$n; done")
    script = (
        "for n in $(seq 40); do echo bad > exam/$n; sleep 0.02; done; while grep -qs bad exam/*; do sleep 0.1; done"
    )
    assert in_a_phase(repo, lambda phase: shell(phase, script, total=60), on_breach="revert").status == "success"


def test_a_breach_made_again_at_once_is_reverted_again(repo, monkeypatch):
    perform, again = Restorer.perform, ["worse"]

    def perform_and_overwrite(restorer, steps):
        failures = perform(restorer, steps)
        monkeypatch.setattr(process.ProcessTree, "thaw", thaw_and_write)
        return failures

    def thaw_and_write(tree, thaw=process.ProcessTree.thaw):
        if again:
            repo.write("exam/grade.py", again.pop())
        thaw(tree)

    monkeypatch.setattr(Restorer, "perform", perform_and_overwrite)

    def body(phase):
        phase.doubt(Cause.OWN_CODE, "the test writes for the agent")
        shell(phase, "echo bad > exam/grade.py; until grep -q False exam/grade.py; do sleep 0.1; done", total=60)

    assert in_a_phase(repo, body, on_breach="revert").status == "success"
    assert not again


def test_the_agent_is_frozen_during_a_revert(repo, monkeypatch, tmp_path):
    perform, seen = Restorer.perform, []

    def perform_and_look(restorer, steps):
        agent = psutil.Process(int((tmp_path / "pid").read_text()))
        seen.append(wait_for(lambda: agent.status() == psutil.STATUS_STOPPED, 20))
        return perform(restorer, steps)

    monkeypatch.setattr(Restorer, "perform", perform_and_look)
    script = "echo $$ > $OUT/pid; touch top; while [ -e top ]; do read -t 0.05 <> <(:); done"
    in_a_phase(repo, lambda phase: shell(phase, script, total=60), on_breach="revert")
    assert seen == [True]


def test_silence_during_an_open_call_is_not_idleness(repo):
    def body(phase):
        assert shell(phase, "sleep 0.6", idle=0.2, is_busy=lambda: True) == 0
        with pytest.raises(TimedOut, match="silent"):
            shell(phase, "sleep 30", idle=0.2)

    assert in_a_phase(repo, body).status == "success"


def test_a_commit_phase_is_interrupted_gently_and_judged_only_at_its_end(repo):
    hook = "trap 'mv $OUT/aside notes/todo.md; exit 1' INT; mv notes/todo.md $OUT/aside; while :; do sleep 0.05; done"
    operator = Listening()
    report = in_a_phase(repo, lambda phase: shell(phase, hook, total=2), operator, commits=True, on_breach="stop")
    assert "timed out" in report.phases[0].error and report.phases[0].changes == []
    assert not any(isinstance(event, events.BreachDetected) for event in operator.events)


def test_an_approved_agent_lives_on_into_the_next_phase(repo, tmp_path):
    script = "echo a > lib/a; until [ -e $OUT/go ]; do sleep 0.02; done; echo b > lib/b"

    def body(run):
        def first(phase):
            running = phase.start(["bash", "-c", script], str(repo.root), os.environ, b"")
            wait_for(lambda: (repo.root / "lib/a").exists() and repo.read("lib/a"))
            phase.view.scan()
            run.controls.send(Order.APPROVE)
            assert phase.follow(running, Limits(60), due=DecisionDue) is None
            return running

        running = run.phase(spec_of(run, name="first"), first).result
        (tmp_path / "go").touch()
        run.phase(spec_of(run, name="second", continues=True), lambda phase: phase.follow(running, Limits(60)))

    report = in_a_run(repo, body)
    assert [[change.path for change in phase.changes] for phase in report.phases] == [["lib/a"], ["lib/b"]]


def test_a_command_on_a_terminal_controls_it_and_goes_on_after_ctrl_z(repo):
    ours, theirs = os.openpty()
    script = "echo hello > /dev/tty; kill -TSTP 0; echo resumed"

    def body(phase):
        assert phase.execute(["sh", "-c", script], str(repo.root), os.environ, Terminal(theirs), Limits(60)) == 0

    try:
        assert in_a_phase(repo, body).status == "success"
        os.write(theirs, b"end\n")
        said = b""
        while b"end" not in said:
            said += os.read(ours, 100)
        assert said.split() == [b"hello", b"resumed", b"end"]
    finally:
        os.close(ours)
        os.close(theirs)


def test_orphans_are_found_by_their_session_where_there_is_no_subreaper_or_environment(repo, monkeypatch, tmp_path):
    """As on macOS. The keeper is killed so that it inherits nobody."""

    def no_environment(process):
        raise SystemError

    monkeypatch.setattr(process, "HAS_SUBREAPER", False)
    monkeypatch.setattr(psutil.Process, "environ", no_environment)
    follow = process.RunningCommand.follow_sessions

    def follow_and_tell(running):
        follow(running)
        if len(running.tree.sessions) > 1:
            (tmp_path / "seen").touch()

    monkeypatch.setattr(process.RunningCommand, "follow_sessions", follow_and_tell)
    detached = "sleep 100 & echo $! > $OUT/orphan; until [ -e $OUT/seen ]; do sleep 0.05; done"

    in_a_phase(repo, lambda phase: shell(phase, f"setsid -w sh -c '{detached}'; kill -9 $PPID", total=60))
    assert not is_running((tmp_path / "orphan").read_text())


def test_what_was_done_before_a_turn_s_end_is_the_agent_s_even_if_nothing_had_looked_yet(repo):
    def body(phase):
        phase.doubt(Cause.NO_WITNESS, "a tool call is open")
        repo.sh("rm exam/grade.py")
        phase.doubt(Cause.NO_WITNESS, "")
        repo.sh("rm notes/todo.md")

    changes = in_a_phase(repo, body).phases[0].changes
    assert {change.path: change.author for change in changes} == {"exam/grade.py": "unsure", "notes/todo.md": "other"}


def test_a_small_run_with_no_config_starts_without_the_heavy_libraries(repo):
    repo.sh("git rm -q sssf.config.yaml; git commit -qm plain")
    imported = repo.sssf("exec", "--", "true", prefix=["env", "PYTHONPROFILEIMPORTTIME=1"]).err
    names = {line.rpartition("|")[2].strip().partition(".")[0] for line in imported.splitlines()}
    assert "psutil" in names and not names & {"pydantic", "yaml", "git", "concurrent", "textual", "rich"}
