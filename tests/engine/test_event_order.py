"""The screen accepts or refuses a key by the last tally it got, so a decision's tally must come before its notice."""

import pytest

from sssf.core.base.protocol import events
from sssf.core.base.protocol.commands import Mine, Order, Revert, Waive, refs_of
from sssf.core.config.loading import Config
from sssf.core.engine.controls import Controls
from sssf.core.engine.single import exec_job


class Operator:
    attended = True

    def __init__(self, decide):
        self.decide, self.controls = decide, Controls()
        self.last, self.open_at_notice = None, []

    def notify(self, event):
        if isinstance(event, events.ChangesUpdated):
            self.last = event
        elif isinstance(event, events.Noticed) and event.level == "info":
            self.open_at_notice.append(self.last.tally.open_breaches)
        elif isinstance(event, events.DecisionDue):
            if self.decide:
                self.controls.send(self.decide(refs_of(self.last.changes)))
            self.controls.send(Order.APPROVE)


@pytest.mark.parametrize(
    "decide",
    [Revert, Waive, Mine, lambda _: Order.REVERT_BREACHES, lambda _: Order.REVERT_ALL, None],
    ids=["revert", "waive", "mine", "breaches", "all", "on_breach"],
)
def test_a_breach_is_closed_by_the_time_that_is_announced(repo, decide):
    config, operator = Config.load(repo.root), Operator(decide)
    agent = config.agent("coder").changed(on_breach="fail" if decide else "revert")
    report = exec_job(config, agent, ["touch", "top"], repo.root)(operator, operator.controls)
    assert report.exit_status == 0
    assert operator.open_at_notice == [0]
