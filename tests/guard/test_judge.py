"""Which fact about a change outranks which."""

import stat

import pytest

from sssf.core.base.model.change import Author, Outcome
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.core.guard.judge import ChangeFacts, Fate, judge

pytestmark = pytest.mark.quick
FILE = Delta(Kind.FILE, "a", Entry(stat.S_IFREG, "1"), Entry(stat.S_IFREG, "2"))
STAGED = Delta(Kind.INDEX, "a", "1", "2")
PERMITTED = Verdict(Rule.WRITES, False, "inside lib/")
OUTSIDE = Verdict(Rule.WRITES, True, "outside lib/")
PROTECTED = Verdict(Rule.PROTECTED, True, "protected")
FORBIDDEN = Verdict(Rule.FORBIDDEN, True, "forbidden")
IGNORED = Verdict(Rule.IGNORED, False, "ignored")
LOST = Fate("Gone.", lost=True)


def judged(by_rule, deltas=(FILE,), loss_is_breach=False, **facts):
    return judge(ChangeFacts("a", deltas, by_rule, **facts), loss_is_breach)


@pytest.mark.parametrize(
    ("by_rule", "facts", "rule", "breach", "left_alone"),
    [
        (PERMITTED, {}, "writes", False, False),
        (OUTSIDE, {}, "writes", True, False),
        (IGNORED, {"left_alone": True}, "ignored", False, True),
        (IGNORED, {"fate": Fate(is_rebuilt=True)}, "ignored", False, True),
        (PROTECTED, {"set_up_by": "husky"}, "ignored", False, True),
        (PROTECTED, {"open_in": "server"}, "protected", True, True),
        (FORBIDDEN, {"open_in": "server"}, "forbidden", True, True),
        (OUTSIDE, {"open_in": "server", "tracked": True}, "in_use", False, True),
        (IGNORED, {"open_in": "server", "tracked": True}, "in_use", False, True),
        (PERMITTED, {"open_in": "server"}, "in_use", False, True),
        (PERMITTED, {"open_in": "server", "tracked": True}, "writes", False, True),
    ],
)
def test_the_verdict(by_rule, facts, rule, breach, left_alone):
    change = judged(by_rule, **facts)
    assert (change.verdict.rule, change.verdict.breach, change.left_alone) == (rule, breach, left_alone)


@pytest.mark.parametrize(
    ("facts", "lost", "is_put_back"),
    [
        ({}, False, False),
        ({"fate": LOST}, True, True),
        ({"fate": LOST, "set_up_by": "husky"}, False, False),
        ({"fate": LOST, "open_in": "server"}, False, False),
        ({"open_in": "server", "is_mostly_wiped": True}, False, False),
        ({"fate": LOST, "open_in": "server", "is_mostly_wiped": True}, True, False),
        ({"fate": LOST, "in_another_worktree": True}, True, False),
        ({"fate": LOST, "left_alone": True}, True, False),
    ],
)
def test_which_loss_counts_and_which_on_loss_breach_puts_back(facts, lost, is_put_back):
    assert judged(PERMITTED, **facts).lost == lost and not judged(PERMITTED, **facts).breach
    assert judged(PERMITTED, loss_is_breach=True, **facts).breach == is_put_back


def test_a_breach_that_is_also_a_loss_keeps_its_own_reason():
    assert judged(OUTSIDE, loss_is_breach=True, fate=LOST).verdict == OUTSIDE


def test_in_another_worktree_only_a_loss_is_listed():
    assert judged(OUTSIDE, in_another_worktree=True) is None


def test_only_a_loss_can_be_outside_writes():
    assert not judged(IGNORED, fate=LOST).lost_outside_writes
    assert not judged(IGNORED, may_write=False).lost_outside_writes
    assert judged(IGNORED, fate=LOST, may_write=False).lost_outside_writes


def test_staging_a_server_s_file_is_rolled_back_and_the_file_is_not():
    change = judged(OUTSIDE, (FILE, STAGED), open_in="server", fate=LOST, is_mostly_wiped=True)
    assert (change.deltas, change.breach, change.lost, change.open_in) == ((STAGED,), True, False, "")
    for by_rule, facts in ((PROTECTED, {"open_in": "server"}), (PERMITTED, {"open_in": "server"}), (OUTSIDE, {})):
        assert judged(by_rule, (FILE, STAGED), **facts).deltas == (FILE, STAGED)


@pytest.mark.parametrize(("by_rule", "fate"), [(OUTSIDE, Fate()), (PERMITTED, LOST)])
def test_a_waiver_settles_a_breach_or_a_loss_and_nothing_else(by_rule, fate):
    change = judged(by_rule, fate=fate, waived_by="op")
    assert (change.outcome, change.decided_by, change.lost) == (Outcome.WAIVED, "op", False)
    assert judged(by_rule, fate=fate).outcome is None
    plain = judged(PERMITTED, waived_by="op")
    assert (plain.outcome, plain.decided_by) == (None, "")


def test_the_note_tells_of_the_loss_first_and_of_a_writer_last():
    assert judged(PERMITTED, note="Moved.").note == "Moved."
    assert judged(PERMITTED, note="Moved.", set_up_by="husky").note == ""
    change = judged(PERMITTED, note="Moved.", fate=LOST, open_in="server", is_mostly_wiped=True)
    assert change.note == "Gone. In use by server, which is not part of this run."


def test_nothing_is_assumed_that_the_facts_do_not_say():
    change = judge(ChangeFacts("a", (FILE,), PERMITTED, fate=LOST))
    assert not any((change.secret, change.in_copy, change.breach))
    assert judged(PERMITTED, secret=True).secret and judged(PERMITTED, in_copy=True).in_copy


@pytest.mark.parametrize(
    ("by_rule", "open_in", "rule"),
    [(FORBIDDEN, "", Rule.OTHERS), (IGNORED, "", Rule.IGNORED), (OUTSIDE, "server", Rule.IN_USE)],
)
def test_someone_else_s_change_is_never_a_breach_or_a_loss(by_rule, open_in, rule):
    change = judged(by_rule, loss_is_breach=True, author=Author.OTHER, fate=LOST, open_in=open_in)
    assert (change.verdict.rule, change.breach, change.lost, change.left_alone) == (rule, False, False, True)


@pytest.mark.parametrize("author", [Author.AGENT, Author.OTHER])
def test_the_note_tells_of_someone_else_s_edit_of_a_protected_path(author):
    assert "the checks may depend on it" in judged(PROTECTED, author=author, others_changed_protected=True).note
    assert judged(PROTECTED, author=author).note == ""


def test_the_note_tells_of_an_overlap():
    assert "overlaps the agent's" in judged(PERMITTED, is_tangled=True).note
