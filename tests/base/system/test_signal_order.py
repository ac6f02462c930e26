"""A tree is signalled one process at a time. No shell may use the gap to go on to its next command."""

import os
import time
from contextlib import suppress

import psutil
import pytest

from sssf.core.base.system.process import ProcessTree, RunningCommand
from support import wait_for


@pytest.fixture(params=["", "set -m;"], ids=["plain", "job control"])
def tree(request, tmp_path):
    script = f"for i in $(seq 12); do bash -c '{request.param} sleep 100; touch after' & done; wait"
    running = RunningCommand(ProcessTree.new(), ["bash", "-c", script], str(tmp_path), os.environ, b"")

    def sleepers():
        with suppress(psutil.Error):
            return [each.name() for each in running.tree.members()].count("sleep")

    try:
        wait_for(lambda: sleepers() == 12)
        yield running.tree
    finally:
        running.tree.end()
        running.close()


@pytest.fixture(params=[0, 0.02], ids=["idle", "busy"], autouse=True)
def machine(request, monkeypatch):
    send = psutil.Process.send_signal

    def send_late(process, number):
        time.sleep(request.param)
        send(process, number)

    monkeypatch.setattr(psutil.Process, "send_signal", send_late)


def test_ending(tree, tmp_path):
    assert tree.end() == []
    assert not (tmp_path / "after").exists()


def test_pausing_and_resuming(tree, tmp_path):
    before = tree.freeze()
    tree.thaw()
    time.sleep(0.3)
    assert not (tmp_path / "after").exists()
    assert set(tree.members()) == before
    assert psutil.STATUS_STOPPED not in {each.status() for each in before}
