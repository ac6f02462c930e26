"""A tree that is ended or paused the moment that it has been started."""

import os

import psutil
import pytest

from sssf.core.base.system.process import ProcessTree, RunningCommand

pytestmark = pytest.mark.quick


def test_the_command_can_be_found_as_soon_as_it_has_been_started(tmp_path):
    running = RunningCommand(ProcessTree.new(), ["sleep", "100"], str(tmp_path), os.environ, b"")
    try:
        assert psutil.Process(running.tree.keeper).children()
    finally:
        running.end()
    assert not running.tree.members()
