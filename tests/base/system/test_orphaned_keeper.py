"""When the supervisor is killed, its keeper starts a process that ends the tree, and only the tree."""

import os
import subprocess
import sys

import pytest

from sssf.core.base.system.process import ProcessTree
from support import is_running, wait_for

# It adopts orphans as a desktop's session manager does, so a fault here reaches no further than its own children.
SESSION_MANAGER = """
import ctypes, os, subprocess, sys, psutil
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
bystander = subprocess.Popen(["sleep", "60"])
supervisor = subprocess.Popen([sys.executable, "-c", sys.argv[1]], stdout=subprocess.PIPE)
keeper = psutil.Process(int(supervisor.stdout.readline()))
[agent] = keeper.children()
supervisor.kill()
while not (others := set(keeper.children()) - {agent}):
    pass
keeper.kill()
others.pop().wait()
print(bystander.poll(), agent.is_running() and agent.status() != psutil.STATUS_ZOMBIE)
bystander.kill()
"""
SUPERVISOR = """
import os, time
from sssf.core.base.system.process import ProcessTree, RunningCommand
print(RunningCommand(ProcessTree.new(), ["sleep", "60"], "/", os.environ, b"").tree.keeper, flush=True)
time.sleep(60)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has subreapers")
def test_whoever_adopts_that_process_is_not_taken_for_the_keeper():
    command = [sys.executable, "-c", SESSION_MANAGER, SUPERVISOR]
    assert subprocess.check_output(command, text=True, start_new_session=True).split() == ["None", "False"]


def test_an_orphan_is_found_in_the_middle_of_an_exec():
    tree = ProcessTree.new()
    again = 'exec sh -c "$0" "$0"'
    with subprocess.Popen(["sh", "-c", again, again], env={**os.environ, tree.token: "1"}) as orphan:
        try:
            found = [[member.pid for member in tree.members()] for _ in range(20)]
        finally:
            orphan.kill()
    assert found == [[orphan.pid]] * 20


DIES_BEFORE_THE_SETTINGS = """
import os, sys
from sssf.core.base.system.process import ProcessTree, RunningCommand
RunningCommand.tell_witness = lambda self, witness: (print(self._keeper.pid, flush=True), os._exit(9))
RunningCommand(ProcessTree.new(), ["touch", sys.argv[1]], "/", os.environ, b"")
"""


def test_a_command_is_not_started_once_its_supervisor_has_gone(tmp_path):
    done = subprocess.run([sys.executable, "-c", DIES_BEFORE_THE_SETTINGS, tmp_path / "ran"], stdout=subprocess.PIPE)
    assert done.returncode == 9
    wait_for(lambda: not is_running(done.stdout))
    assert not (tmp_path / "ran").exists()
