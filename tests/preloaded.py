"""Running the real command in a process of its own, without paying for its imports each time.

One process imports sssf, and forks for each command. Tests that care how sssf starts use `support.SSSF` instead.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from functools import cache
from subprocess import DEVNULL
from typing import get_args


@cache
def _starter():
    ours, theirs = socket.socketpair(type=socket.SOCK_STREAM)
    process = subprocess.Popen(
        [sys.executable, "-P", __file__, str(theirs.fileno())],
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[theirs.fileno()],
    )
    theirs.close()
    atexit.register(process.kill)
    return ours


class Process:
    """As much of `subprocess.Popen` as the tests use. It starts `sssf`, or with `-m` a run's own process."""

    def __init__(self, argv, cwd, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, env=None, pass_fds=(), **options):
        self.returncode = None
        self._connection, theirs = socket.socketpair()
        with theirs, open(os.devnull, "r+b") as nothing, ExitStack() as stack:
            if stdout == subprocess.PIPE:
                reading, writing = os.pipe()
                self.stdout, stdout = open(reading, "rb"), stack.enter_context(open(writing, "wb"))  # noqa: SIM115
            streams = [nothing if stream in (DEVNULL, None) else stream for stream in (stdin, stdout, stderr)]
            socket.send_fds(_starter(), [b"+"], [*(each.fileno() for each in (theirs, *streams)), *pass_fds])
        request = {"argv": argv, "cwd": str(cwd), "env": env or dict(os.environ), **options}
        self._connection.sendall(json.dumps(request).encode() + b"\n")
        self.pid = self._read_number()

    def _read_number(self):
        return int(self._connection.recv(16, socket.MSG_WAITALL))

    def wait(self, timeout=None):
        if self.returncode is None:
            assert select.select([self._connection], [], [], timeout)[0], "it is still running"
            with self._connection:
                self.returncode = self._read_number()
        return self.returncode

    def poll(self):
        has_ended = self.returncode is not None or select.select([self._connection], [], [], 0)[0]
        return self.wait() if has_ended else None

    def communicate(self, timeout=None):
        with self.stdout:
            out = self.stdout.read()
        self.wait(timeout)
        return out, None

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(argv, cwd, stdin):
    """Returns the exit status, stdout and stderr."""
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        source.write(stdin)
        source.seek(0)
        status = Process(argv, cwd, source, out, err).wait()
        out.seek(0)
        err.seek(0)
        return status, out.read(), err.read()


def _preload():
    import git  # noqa: F401

    import sssf.core
    import sssf.tui.cli.main
    import sssf.tui.headless
    from sssf.core.base.protocol import wire
    from sssf.core.base.protocol.commands import Command
    from sssf.core.base.protocol.requests import RunRequest
    from sssf.core.config.loading import starter_agents, starter_workflows
    from sssf.core.config.model import Agent, Settings
    from sssf.core.config.steps import Step
    from sssf.core.workflow.envelopes import OUTPUTS

    for module in pkgutil.walk_packages(sssf.core.__path__, "sssf.core."):
        if not any(part in module.name for part in (".acp", ".terminal", "__main__")):
            importlib.import_module(module.name)
    starter_agents()
    starter_workflows()
    # Pydantic builds each of these on first use.
    for model in (Settings, Agent, *get_args(Step), *(model for model, _ in OUTPUTS.values())):
        model.model_rebuild()
    for kind in (*Command.__subclasses__(), *RunRequest.__subclasses__()):
        wire.adapter_for(kind)
    gc.freeze()


def _become_the_command(connection, streams):
    """Returns in the command's process. Its parent waits for it, and reports its status."""
    if command := os.fork():
        os.write(connection, b"%16d" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
        os._exit(0)
    with open(connection, "rb") as file:
        request = json.loads(file.readline())
        if request.get("start_new_session"):
            os.setsid()
        os.write(connection, b"%16d" % os.getpid())
    if passed := streams[3:]:
        request["argv"][-1] = str(passed[0])
    for number, stream in enumerate(streams[:3]):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv = sys.orig_argv = request["argv"]


def _serve(requests):
    """Returns only in a command's process."""
    while descriptors := socket.recv_fds(requests, 1, 5)[1]:
        if os.fork() == 0:
            requests.close()
            # The first child ends at once, so that the starter has nothing to wait for.
            if os.fork():
                os._exit(0)
            return _become_the_command(descriptors[0], descriptors[1:])
        os.wait()
        for descriptor in descriptors:
            os.close(descriptor)
    sys.exit()


if __name__ == "__main__":
    _preload()
    _serve(socket.socket(fileno=int(sys.argv[1])))
    if sys.argv[1:3] == ["-P", "-m"]:
        sys.argv = sys.argv[3:]
        runpy.run_module(sys.argv[0], run_name="__main__")
    else:
        from sssf.tui.cli.main import main

        main()
