"""Running `sssf` without paying for its imports each time.

One process for each test worker imports the command line, and then forks a child for each command. The child takes
the caller's arguments, folder, environment and streams, so it behaves as the real command does.
"""

import atexit
import dataclasses
import importlib
import json
import os
import pickle
import pkgutil
import re
import runpy
import select
import signal
import site
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL
from types import SimpleNamespace
from typing import get_args


@cache
def _starter():
    ours, theirs = socket.socketpair(type=socket.SOCK_STREAM)
    descriptors = [theirs.fileno(), ours.fileno()]
    process = subprocess.Popen(
        [sys.executable, "-P", __file__, *map(str, descriptors)],
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=DEVNULL,
        stderr=DEVNULL,
        pass_fds=descriptors,
    )
    theirs.close()
    atexit.register(process.kill)
    return ours


class Process(subprocess.Popen):
    """Starts `sssf`, or with `-m` a run's own process. With `takes_terminal`, its stdin becomes its terminal."""

    def __init__(self, argv, cwd, stdin=DEVNULL, start_new_session=False, takes_terminal=False, **options):
        self._wishes = {"start_new_session": start_new_session, "takes_terminal": takes_terminal}
        super().__init__(argv, cwd=cwd, stdin=stdin, **options)

    def _execute_child(self, argv, _executable, _before, _closes, pass_fds, cwd, env, *more):
        pipes = more[3:9]
        streams = [given if given != -1 else ours for ours, given in enumerate((pipes[0], pipes[3], pipes[5]))]
        self._connection, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_starter(), [b"+"], [theirs.fileno(), *streams, *pass_fds])
        self._close_pipe_fds(*pipes)
        request = {"argv": list(map(str, argv)), "cwd": str(cwd), "env": env or dict(os.environ), **self._wishes}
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


# Stands in for the `subprocess` module where a run's process is started.
SUBPROCESS = SimpleNamespace(Popen=Process, DEVNULL=DEVNULL)


def run(argv, cwd, stdin=b"", env=None):
    """Returns the exit status, stdout and stderr."""
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        source.write(stdin)
        source.seek(0)
        status = Process(argv, cwd, source, stdout=out, stderr=err, env=env).wait()
        out.seek(0)
        err.seek(0)
        return status, out.read(), err.read()


def _preload():
    import gc

    import sssf.core
    import sssf.tui
    from sssf.core.api.host import spawning
    from sssf.core.config.loading import starter_agents, starter_workflows
    from sssf.core.config.steps import Step
    from sssf.core.store.state import ledger
    from sssf.core.workflow.envelopes import OUTPUTS

    for package in (sssf.core, sssf.tui):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not any(part in module.name for part in (".acp", ".demo_", "__main__")):
                with suppress(ModuleNotFoundError):
                    importlib.import_module(module.name)
    for library in ("git", "msgspec", "sqlite_utils", "yaml"):
        importlib.import_module(library)
    spawning.subprocess = SUBPROCESS
    # Asking for a dataclass's `__init__` compiles it.
    for kind in gc.get_objects():
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            _ = kind.__init__
    for kind in ledger.Document.__subclasses__():
        ledger._adapter(kind)
    copy_new_databases()
    starter_agents()
    starter_workflows()
    # Pydantic builds each of these on first use.
    for model in (*get_args(Step), *(model for model, _ in OUTPUTS.values())):
        model.model_rebuild()
    gc.freeze()


def copy_new_databases():
    """Nearly every test begins with no state, and replaying the migrations was a tenth of a command's time."""
    from sssf.core.store.database import Schema
    from sssf.core.store.migrations import ledger, snapshots, trace

    migrated = {}
    for module in (ledger, snapshots, trace):
        with tempfile.NamedTemporaryFile() as file:
            module.SCHEMA.connect(Path(file.name)).close()
            migrated[module.SCHEMA] = file.read()
    # Each command has its own environment.
    tempfile.tempdir = None
    connect = Schema.connect

    def copy_and_connect(schema, path):
        if path and not path.exists():
            with suppress(OSError), tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as copy:
                copy.write(migrated[schema])
                os.link(copy.name, path)
        return connect(schema, path)

    Schema.connect = copy_and_connect


def _become_the_command(connection, streams):
    with open(connection, "rb") as file:
        request = json.loads(file.readline())
        if request.get("start_new_session"):
            os.setsid()
        if request.get("takes_terminal"):
            os.login_tty(os.dup(streams[0]))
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
    if folder := os.environ.get("PYTHONPATH"):
        sys.path.insert(0, folder)
        sys.modules.pop("sitecustomize", None)
        site.execsitecustomize()


def _serve(requests, patterns):
    """Returns only in a command's process. It ends with the test worker, which holds its stdin.

    Commands send the regular expressions that they had to compile to `patterns`, and later ones find them compiled.
    """
    connections = {}

    def report_exits():
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                with socket.socket(fileno=connections.pop(ended[0])) as connection, suppress(OSError):
                    connection.sendall(b"%16d" % os.waitstatus_to_exitcode(ended[1]))

    wakeup, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while 0 not in (ready := select.select([0, wakeup, requests, patterns], [], [])[0]):
        if patterns in ready:
            # Unpickling a pattern compiles it, into the cache of `re`.
            pickle.loads(patterns.recv(1 << 20))
            continue
        if wakeup in ready:
            wakeup.recv(1000)
            report_exits()
            continue
        connection, *streams = socket.recv_fds(requests, 1, 5)[1]
        if (pid := os.fork()) == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for each in (requests.detach(), patterns.detach(), wakeup.detach(), wake.detach(), *connections.values()):
                os.close(each)
            return _become_the_command(connection, streams)
        connections[pid] = connection
        for stream in streams:
            os.close(stream)
    os._exit(0)


def _main(requests):
    status = 1
    inherited = set()

    # It runs after all other exit handlers. Taking the interpreter apart would cost more than most commands do.
    @atexit.register
    def leave():
        with suppress(OSError, ValueError):
            sys.stderr.flush()
            sys.stdout.flush()
            new = [pattern for key, pattern in re._cache.items() if key not in inherited]
            to_patterns.send(pickle.dumps(new), socket.MSG_DONTWAIT)
        os._exit(status)

    _preload()
    patterns, to_patterns = socket.socketpair(type=socket.SOCK_DGRAM)
    _serve(requests, patterns)
    inherited = set(re._cache)
    try:
        if sys.argv[1:3] == ["-P", "-m"]:
            sys.argv = sys.argv[3:]
            runpy.run_module(sys.argv[0], run_name="__main__")
        else:
            importlib.import_module("sssf.tui.cli.main").main()
        status = 0
    except SystemExit as ending:
        status = ending.code or 0


if __name__ == "__main__":
    requests, to_requests = (socket.socket(fileno=int(number)) for number in sys.argv[1:])
    to_requests.set_inheritable(False)
    _starter = lambda: to_requests  # noqa: E731
    _main(requests)
