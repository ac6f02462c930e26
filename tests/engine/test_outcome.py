"""The verdict that each way of ending gives."""

import pytest

from sssf.core.base.errors import Denial, DeniedError
from sssf.core.base.model.change import Change, Outcome
from sssf.core.base.policy.boundary import Boundary, Rule, Verdict
from sssf.core.engine.failures import PhaseFailed, Stopped
from sssf.core.engine.outcome import Ending, outcome_of
from sssf.core.engine.spec import Red

pytestmark = pytest.mark.quick
BOUNDARY = Boundary("coder", writes=("lib/",))


def breach(outcome, by=""):
    return Change("top", (), Verdict(Rule.WRITES, True, "outside lib/"), outcome=outcome, decided_by=by)


def failure(error, watching=False, signalled=False):
    return Ending.of_failure(error, watching, signalled)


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


def test_only_leaving_a_watch_spares_the_breaches():
    assert failure(Stopped()).rolls_back and failure(PhaseFailed(), watching=True).rolls_back
    assert not failure(Stopped(), watching=True).rolls_back
