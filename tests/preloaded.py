"""Running the real command in a process of its own, without paying for its imports each time.

One process imports sssf, and forks for each command. Tests that care how sssf starts use `support.SSSF` instead.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import socket
import subprocess
import sys
import tempfile
from functools import cache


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


def run(argv, cwd, stdin):
    """Returns the exit status, stdout and stderr."""
    ours, theirs = socket.socketpair()
    with ours, tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        source.write(stdin)
        source.seek(0)
        with theirs:
            socket.send_fds(_starter(), [b"+"], [each.fileno() for each in (theirs, source, out, err)])
        ours.sendall(json.dumps({"argv": argv, "cwd": str(cwd), "env": dict(os.environ)}).encode() + b"\n")
        status = int(ours.recv(16))
        out.seek(0)
        err.seek(0)
        return status, out.read(), err.read()


def _preload():
    import git  # noqa: F401

    import sssf.core
    import sssf.tui.cli.main
    import sssf.tui.headless
    from sssf.core.config.loading import starter_agents, starter_workflows

    for module in pkgutil.walk_packages(sssf.core.__path__, "sssf.core."):
        if not any(part in module.name for part in (".acp", ".terminal", "__main__")):
            importlib.import_module(module.name)
    starter_agents()
    starter_workflows()
    gc.freeze()


def _become_the_command(connection, streams):
    """Returns in the command's process. Its parent waits for it, and reports its status."""
    if command := os.fork():
        os.write(connection, b"%d" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
        os._exit(0)
    with open(connection, "rb") as file:
        request = json.loads(file.readline())
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv = sys.orig_argv = request["argv"]


def _serve(requests):
    """Returns only in a command's process."""
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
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
    from sssf.tui.cli.main import main

    main()
