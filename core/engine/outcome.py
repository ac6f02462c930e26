"""From the way a phase ended to its verdict. Pure, and the same for a normal end and for a recovery."""

from collections.abc import Iterable
from dataclasses import replace

from sssf.core.base.errors import Denial, DeniedError, explain
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Change, Outcome
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.protocol.report import Status
from sssf.core.base.text import name_or_count, visible
from sssf.core.engine.change_log import failure_text
from sssf.core.engine.failures import NeedsPerson, PhaseFailed, Stopped
from sssf.core.engine.spec import Red
from sssf.core.guard.git.rules import PUSHED_OVER_WORK


@dataclass(frozen=True)
class Ending:
    """How a phase's body ended, before its changes are taken into account."""

    status: Status = Status.SUCCESS
    reason: str = ""
    denial: Denial | None = None
    rolls_back: bool = False
    # Whether the permitted work counts as the run's. Otherwise it stays in the tree, for a later try.
    credits_work: bool = True
    # The operator stopped watching, which is no failure unless a breach stands.
    stopped_watching: bool = False
    # Why a person must look at the result, if one must.
    needs_person: str = ""

    @classmethod
    def of_result(cls, result: object) -> "Ending":
        return cls(Status.FAIL, result.reason) if isinstance(result, Red) else cls()

    @classmethod
    def of_failure(cls, failure: BaseException, watching: bool, signalled: bool) -> "Ending":
        if isinstance(failure, NeedsPerson):
            return cls(Status.FAIL, rolls_back=True, credits_work=False, needs_person=str(failure))
        stopped = isinstance(failure, Stopped)
        denial = None
        if isinstance(failure, DeniedError):
            denial = failure.code
        elif isinstance(failure, PhaseFailed):
            denial = failure.denial
        stopped_watching = stopped and watching
        status = Status.INTERRUPTED if stopped and signalled else Status.FAIL
        return cls(
            status,
            explain(failure),
            denial,
            rolls_back=not stopped_watching,
            credits_work=False,
            stopped_watching=stopped_watching,
        )

    @classmethod
    def of_crash(cls, rolls_back: bool) -> "Ending":
        return cls(Status.INTERRUPTED, "the run was interrupted", rolls_back=rolls_back, credits_work=False)


@dataclass(frozen=True)
class PhaseOutcome:
    status: Status
    credits_work: bool
    error: str | None = None
    denial: Denial | None = None
    reason: str = ""
    needs_person: str = ""


def harm_in(changes: Iterable[Change]) -> str:
    """What the agent destroyed that no unattended run may pass over, in words. Empty if there is nothing."""
    outside = []
    for_good = []
    pushes = []
    for change in changes:
        if change.verdict == PUSHED_OVER_WORK:
            pushes.append(change.path.rpartition("refs/remotes/")[2])
        # The loss of a file that a server is writing may well be the server's doing.
        elif change.is_open_loss and not change.open_in:
            if change.unheld:
                for_good.append(change.path)
            elif change.lost_outside_writes:
                outside.append(change.path)
    harms = (
        (for_good, "destroyed {}, which cannot all come back"),
        (outside, "destroyed {}, outside where it may write"),
        (pushes, "forced a push to {}, over changes that are carried nowhere"),
    )
    told = "; it ".join(words.format(name_or_count(paths)) for paths, words in harms if paths)
    return told and f"the agent {told}"


def protected_by_others(changes: Iterable[Change]) -> str:
    paths = [change.path for change in changes if change.others_changed_protected and change.outcome is None]
    return (
        f"someone else changed {name_or_count(paths)}, which is protected, and checks may depend on that"
        if paths
        else ""
    )


def outcome_of(ending: Ending, changes: list[Change], boundary: Boundary) -> PhaseOutcome:
    """`changes` have their final outcomes."""
    rejected = [change for change in changes if change.outcome is Outcome.REJECTED]
    if ending.stopped_watching and not any(change.breach and change.outcome is Outcome.KEPT for change in changes):
        ending = Ending()
    if ending.credits_work and any(not change.decided_by for change in rejected):
        ending = replace(ending, status=Status.FAIL, credits_work=False)
    if ending.needs_person:
        why = f"it needs a person: {visible(ending.needs_person)}"
        status = Status.FAIL if ending.status is Status.SUCCESS else ending.status
        ending = replace(ending, status=status, credits_work=False, reason=f"{ending.reason}\n{why}".strip())
    if ending.status is Status.SUCCESS:
        return PhaseOutcome(Status.SUCCESS, credits_work=True)
    error = failure_text(boundary, changes, ending.reason) or "failed"
    denial = ending.denial or (Denial.PATH_BLOCKED if rejected else None)
    reason = ending.reason
    if denial and denial not in error:
        refusal = f"\n{denial}: the real tree was not given these writes"
        error += refusal
        reason += refusal
    return PhaseOutcome(ending.status, ending.credits_work, error, denial, reason.strip(), ending.needs_person)
