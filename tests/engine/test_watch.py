"""Under `watch` the agent never stops, so it can write between a verdict and the next baseline."""

import pytest

from sssf.core.base.protocol import events
from sssf.core.base.protocol.commands import Order
from sssf.core.config.loading import Config
from sssf.core.engine.controls import Controls
from sssf.core.engine.single import watch_job


class Hasty:
    """Decides the first phase, lets the agent write just after its verdict, and fails the second."""

    attended = True

    def __init__(self, repo, first):
        self.repo, self.controls, self.orders, self.ended = repo, Controls(), [first, Order.FAIL], 0

    def notify(self, event):
        if isinstance(event, events.DecisionDue):
            if not self.ended:
                self.repo.write("lib/early.py", "allowed\n")
            self.controls.send(self.orders.pop(0))
        elif isinstance(event, events.PhaseEnded):
            self.ended += 1
            if self.ended == 1:
                self.repo.sh("echo late > memo; rm gone; mkdir new; echo late > new/file")
            else:
                self.controls.stop()
        elif isinstance(event, events.Noticed) and "has just changed" in event.text:
            self.controls.send(Order.APPROVE)


@pytest.mark.parametrize("polling", ["", "1"])
@pytest.mark.parametrize("first", [Order.APPROVE, Order.FAIL])
def test_a_write_just_after_the_verdict_belongs_to_the_next_phase(repo, monkeypatch, first, polling):
    monkeypatch.setenv("SSSF_POLL", polling)
    repo.sh("echo mine > memo; echo mine > gone")
    config, operator = Config.load(repo.root), Hasty(repo, first)
    report = watch_job(config, config.agent("coder"))(operator, operator.controls)
    assert {change.path for change in report.phases[1].changes if change.breach} >= {"memo", "gone", "new/file"}
    assert "lib/early.py" not in {change.path for change in report.phases[1].changes}
    assert [(repo.root / name).read_text() for name in ("memo", "gone")] == ["mine\n", "mine\n"]
    assert not repo.has("new") and repo.has("lib/early.py")
