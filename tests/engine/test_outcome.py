"""The verdict that each way of ending gives."""

from dataclasses import replace

import pytest
from phases import in_a_phase, in_a_run, shell

from sssf.core.base.errors import Denial, DeniedError
from sssf.core.base.model.change import Change, Outcome
from sssf.core.base.policy.boundary import Boundary, Rule, Verdict
from sssf.core.base.protocol.report import PhaseReport, RunReport
from sssf.core.engine.failures import NeedsPerson, PhaseFailed, Stopped
from sssf.core.engine.outcome import Ending, harm_in, outcome_of
from sssf.core.engine.spec import Red

BOUNDARY = Boundary("coder", writes=("lib/",))


def breach(outcome, by=""):
    return Change("top", (), Verdict(Rule.WRITES, True, "outside lib/"), outcome=outcome, decided_by=by)


def failure(error, watching=False, signalled=False):
    return Ending.of_failure(error, watching, signalled)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("ending", "changes", "status", "credited", "denial"),
    [
        (Ending.of_result(None), [breach(Outcome.WAIVED)], "success", True, None),
        (Ending.of_result(Red("tests fail")), [], "fail", True, None),
        (Ending.of_result(None), [breach(Outcome.REJECTED)], "fail", False, Denial.PATH_BLOCKED),
        (Ending.of_result(None), [breach(Outcome.REJECTED, "op")], "success", True, None),
        (failure(PhaseFailed("no")), [], "fail", False, None),
        (failure(DeniedError(Denial.GRANT_STALE, "late")), [], "fail", False, Denial.GRANT_STALE),
        (failure(Stopped("quit")), [], "fail", False, None),
        (failure(Stopped("signal"), signalled=True), [], "interrupted", False, None),
        (failure(Stopped("quit"), watching=True), [breach(Outcome.RESTORED)], "success", True, None),
        (failure(Stopped("quit"), watching=True), [breach(Outcome.KEPT)], "fail", False, None),
        (Ending.of_crash(rolls_back=True), [], "interrupted", False, None),
    ],
)
def test_the_verdict(ending, changes, status, credited, denial):
    outcome = outcome_of(ending, changes, BOUNDARY)
    assert (outcome.status, outcome.credits_work, outcome.denial) == (status, credited, denial)
    assert bool(outcome.error) == (status != "success")


@pytest.mark.quick
def test_only_leaving_a_watch_spares_the_breaches():
    assert failure(Stopped()).rolls_back and failure(PhaseFailed(), watching=True).rolls_back
    assert not failure(Stopped(), watching=True).rolls_back


@pytest.mark.quick
@pytest.mark.parametrize(
    ("ending", "changes", "exit_status"),
    [
        (failure(NeedsPerson("why")), [], 4),
        (replace(Ending.of_result(None), needs_person="why"), [], 4),
        (replace(failure(PhaseFailed("exited 7")), needs_person="why"), [], 4),
        (replace(failure(PhaseFailed()), needs_person="why"), [breach(Outcome.RESTORED)], 3),
    ],
)
def test_needing_a_person_outranks_a_failure_and_a_breach_outranks_it(ending, changes, exit_status):
    outcome = outcome_of(ending, changes, BOUNDARY)
    phase = PhaseReport("p", "coder", outcome.status, changes=changes, needs_person=outcome.needs_person)
    assert RunReport("r", outcome.status, [phase]).exit_status == exit_status
    assert (outcome.status, outcome.credits_work) == ("fail", False)
    assert "it needs a person: why" in outcome.error and ending.reason in outcome.error


@pytest.mark.quick
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, ""),
        ({"lost_outside_writes": True}, "the agent destroyed a, outside where it may write"),
        ({"unheld": ("a",)}, "the agent destroyed a, which cannot all come back"),
        ({"lost_outside_writes": True, "outcome": Outcome.RESTORED}, ""),
        ({"lost_outside_writes": True, "open_in": "a server"}, ""),
    ],
)
def test_which_losses_need_a_person(fields, words):
    assert harm_in([Change("a", (), Verdict(Rule.IGNORED, False, ""), lost=True, **fields)]) == words


@pytest.mark.parametrize(
    ("writes", "on_loss", "status"),
    [(["lib/"], "auto", 4), (["lib/", "data/*.csv"], "auto", 0), (["lib/"], "warn", 0), (["lib/"], "breach", 3)],
)
def test_a_loss_outside_writes_ends_an_unattended_run_with_its_work_kept(repo, writes, on_loss, status):
    repo.configure({"agents": [{"name": "coder", "writes": writes, "on_loss": on_loss}]})
    repo.sh("echo data/ >> .git/info/exclude; mkdir data; echo only > data/a.csv; echo x > data/a.o")
    result = repo.exec("echo work > lib/new.py; rm data/a.o; rm -r data", "coder")
    assert (result.status, bool(result.phase["needs_person"])) == (status, status == 4)
    assert repo.has("lib/new.py") and repo.has("data") == (on_loss == "breach")
    assert ("1 LOST" in repo.sssf("show", "last", "--markdown").out) == (on_loss != "breach")


def test_a_check_that_makes_its_ignored_database_afresh_ends_nothing(repo):
    repo.sh("echo dev.db >> .git/info/exclude; echo rows > dev.db")
    report = in_a_phase(repo, lambda phase: shell(phase, "echo fresh > dev.db"), agent="reader", kind="code")
    assert report.exit_status == 0 and report.phases[0].changes[0].lost


def test_a_run_can_need_a_person_between_its_phases(repo):
    def body(run):
        raise NeedsPerson("which of the two?")

    report = in_a_run(repo, body)
    assert (report.exit_status, report.error) == (4, "it needs a person: which of the two?")


THEIRS = "echo theirs >> lib/tax.py; git commit -qam theirs; git push -q origin main"
OWN_PUSH = "git push -q origin $(git commit-tree -p origin/main -m own origin/main^{tree}):main"
PUSHES = {
    "over a colleague's commit": (f"{THEIRS}; git reset -q --hard HEAD~", "", 4),
    "over a commit that a branch here keeps": (f"{THEIRS}; git branch keep; git reset -q --hard HEAD~", "", 0),
    "of that commit, amended": (f"{THEIRS}; echo more >> lib/tax.py; git commit -qa --amend -m more", "", 0),
    "over its own push, and what was below": (f"{THEIRS}; git reset -q --hard HEAD~", f"{OWN_PUSH};", 4),
}


@pytest.mark.parametrize(("setup", "first", "status"), PUSHES.values(), ids=PUSHES)
def test_a_forced_push_needs_a_person_if_its_displaced_changes_are_carried_nowhere(repo, setup, first, status):
    repo.sh(f"git clone -q --bare . ../up; git remote add origin ../up; git fetch -q\n{setup}")
    assert repo.exec(f"{first} git push -qf origin main").status == status
    page = repo.sssf("show", "last", "--markdown").out
    assert "**1 forced push**" in page and "git branch displaced" in page
