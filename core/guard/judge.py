"""From the facts about one changed path to its verdict. Nothing here reads the disk or keeps state."""

from dataclasses import field
from typing import NamedTuple

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Author, Change, Outcome
from sssf.core.base.model.entry import Delta, Kind
from sssf.core.base.policy.boundary import Rule, Verdict

NOT_THE_AGENTS = Verdict(Rule.OTHERS, False, "not the agent's")
_PROTECTED_NOTE = "Someone else changed this protected path, and the checks may depend on it."


class Fate(NamedTuple):
    """What became of the content that a changed path had. With no field set, nothing of the user's is gone."""

    # What happened, in a sentence.
    note: str = ""
    # The user's only copy is gone.
    lost: bool = False
    # The path that has the only copy now.
    moved_to: str = ""
    # The paths here whose earlier content we do not have.
    unheld: tuple[str, ...] = ()
    # Ignored content was deleted or rewritten in a way that is no loss. `restore` brings it back all the same.
    replaced_ignored: bool = False
    # A folder that a tool rebuilds was removed or made afresh.
    is_rebuilt: bool = False


@dataclass(slots=True)
class ChangeFacts:
    """All that is known about one changed path. `FactFinder` gathers it."""

    path: str
    deltas: tuple[Delta, ...]
    # What the boundary, or the rules for git's state, say of this write, whoever made it.
    by_rule: Verdict
    place: str = ""
    note: str = ""
    operation: str = ""
    warning: str = ""
    secret: bool = False
    tracked: bool = False
    in_copy: bool = False
    # It destroyed nothing, and even a revert of everything leaves it: a new ref, or a new ignored folder.
    left_alone: bool = False
    # What became of the content that the user had here.
    fate: Fate = field(default_factory=Fate)
    # Whether the agent may write wherever that content was.
    may_write: bool = True
    # It lies in another worktree that still exists, where somebody else may be working.
    in_another_worktree: bool = False
    # The known tool that makes this very change when it sets itself up.
    set_up_by: str = ""
    # The process outside the run that has the file open for writing, and whether most of the file has gone even so.
    open_in: str = ""
    is_mostly_wiped: bool = False
    # Who made `deltas`. If the agent had any part in the change, they are that part alone.
    author: Author = Author.AGENT
    command: str = ""
    is_tangled: bool = False
    others_changed_protected: bool = False
    # The tool calls that could have made it. None where that is not known.
    calls: tuple[str, ...] | None = None
    # Who waived this very result.
    waived_by: str = ""
    # Why the last try to revert this very result failed.
    problem: str = ""


def judge(facts: ChangeFacts, loss_is_breach: bool = False) -> Change | None:
    """None for a change that is not listed."""
    if facts.in_another_worktree and not facts.fate.lost:
        return None
    if facts.author is Author.OTHER:
        return _not_the_agents(facts)
    staged = tuple(delta for delta in facts.deltas if delta.kind is Kind.INDEX)
    # The file belongs to another process, but staging it was the agent's breach.
    is_only_staged = bool(facts.open_in and staged and facts.by_rule.breach and not _is_protected(facts.by_rule))
    open_in = "" if is_only_staged else facts.open_in
    fate = Fate() if is_only_staged else _fate_that_counts(facts)
    left_alone = bool(facts.left_alone or facts.in_another_worktree or facts.set_up_by or open_in or fate.is_rebuilt)
    verdict = _verdict(facts, open_in, is_forbidden_loss=loss_is_breach and fate.lost and not left_alone)
    is_waived = bool(facts.waived_by) and (verdict.breach or fate.lost)
    lost = fate.lost and not is_waived
    notes = ["" if facts.set_up_by else fate.note or facts.note]
    if facts.open_in:
        notes.append(f"In use by {facts.open_in}, which is not part of this run.")
    if facts.is_tangled:
        notes.append("Someone else's change overlaps the agent's.")
    if facts.others_changed_protected:
        notes.append(_PROTECTED_NOTE)
    return Change(
        facts.path,
        staged if is_only_staged else facts.deltas,
        verdict,
        facts.place,
        secret=facts.secret,
        lost=lost,
        lost_outside_writes=lost and not facts.may_write,
        replaced_ignored=fate.replaced_ignored,
        in_copy=facts.in_copy,
        left_alone=left_alone,
        note=" ".join(filter(None, notes)),
        operation=facts.operation,
        warning=facts.warning,
        author=facts.author,
        command=facts.command,
        is_tangled=facts.is_tangled,
        others_changed_protected=facts.others_changed_protected,
        calls=facts.calls,
        outcome=Outcome.WAIVED if is_waived else None,
        problem=facts.problem,
        decided_by=facts.waived_by if is_waived else "",
        unheld=fate.unheld,
        open_in=open_in,
        moved_to=fate.moved_to,
    )


def _not_the_agents(facts: ChangeFacts) -> Change:
    """It is never a breach or a loss, and nothing takes it back."""
    if facts.open_in:
        verdict = Verdict(Rule.IN_USE, False, f"in use by {facts.open_in}")
    else:
        verdict = facts.by_rule if facts.by_rule.rule is Rule.IGNORED else NOT_THE_AGENTS
    return Change(
        facts.path,
        facts.deltas,
        verdict,
        facts.place,
        secret=facts.secret,
        left_alone=True,
        note=_PROTECTED_NOTE if facts.others_changed_protected else "",
        author=Author.OTHER,
        command=facts.command,
        others_changed_protected=facts.others_changed_protected,
        open_in=facts.open_in,
    )


def _verdict(facts: ChangeFacts, open_in: str, is_forbidden_loss: bool) -> Verdict:
    """The first of these that applies decides."""
    by_rule = facts.by_rule
    if facts.set_up_by:
        return Verdict(Rule.IGNORED, False, f"{facts.set_up_by} setting itself up")
    if _is_protected(by_rule):
        return by_rule
    is_permitted_work = facts.tracked and by_rule.rule is Rule.WRITES and not by_rule.breach
    if open_in and not is_permitted_work:
        return Verdict(Rule.IN_USE, False, f"in use by {open_in}")
    if is_forbidden_loss and not by_rule.breach:
        return Verdict(by_rule.rule, True, "lost, and on_loss is breach")
    return by_rule


def _fate_that_counts(facts: ChangeFacts) -> Fate:
    if facts.set_up_by:
        return Fate()
    # A server rewrites its files all day, so only a drastic change to one is a loss.
    if facts.open_in and not (facts.fate.lost and facts.is_mostly_wiped):
        return Fate(unheld=facts.fate.unheld, moved_to=facts.fate.moved_to)
    return facts.fate


def _is_protected(verdict: Verdict) -> bool:
    return verdict.rule in (Rule.PROTECTED, Rule.FORBIDDEN)
