"""The list of changes that is kept up to date by differences."""

import random

import pytest

from sssf.core.base.model.change import Change, ChangeList, Outcome, Tally
from sssf.core.base.policy.boundary import Rule, Verdict

pytestmark = pytest.mark.quick


def test_a_list_that_is_updated_equals_one_that_is_worked_out_afresh():
    chance = random.Random(1)
    listed, model = ChangeList(), {}
    for _ in range(300):
        verdict = Verdict(chance.choice([Rule.WRITES, Rule.IGNORED]), chance.random() < 0.3, "")
        marks = {"lost": chance.random() < 0.3, "in_copy": chance.random() < 0.3}
        change = Change(chance.choice("abcdef"), (), verdict, outcome=chance.choice([None] * 9 + [*Outcome]), **marks)
        gone = (False, chance.choice("abcdefghij"))
        listed.update([change], [gone])
        model.pop(gone, None)
        model[change.key] = change
        changes = sorted(model.values(), key=lambda each: (each.rank, each.in_copy))
        losses = [each for each in changes if each.lost and not each.outcome]
        assert listed.changes == changes
        assert listed.tally == Tally(
            breaches=sum(each.breach for each in changes),
            open_breaches=sum(each.is_open_breach for each in changes),
            reverted=any(each.is_reverted for each in changes),
            lost=losses[0].path if losses else "",
            wiped=any(each.breach for each in losses),
            losses=len(losses),
        )
