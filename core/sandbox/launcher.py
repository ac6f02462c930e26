"""The first program inside the sandbox: start the proxy's relay, apply Landlock, and become the command.

Run as a script with the standard library alone. Arguments: the proxy's socket, the number of files that may
be executed, those files, and the command.
"""

import contextlib
import ctypes
import os
import signal
import socket
import struct
import sys
import threading

PROXY_PORT = 3128
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _REFER = 1, 1 << 13
_PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 38


def splice(one: socket.socket, other: socket.socket) -> None:
    def forward(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    back = threading.Thread(target=forward, args=(other, one), daemon=True)
    back.start()
    forward(one, other)
    back.join()


def _relay(listener: socket.socket, proxy: str) -> None:
    def serve(client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as outside, contextlib.suppress(OSError):
            outside.connect(proxy)
            splice(client, outside)

    while True:
        threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()


def _restrict(programs: list[str]) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def call(number: int, *arguments: int | bytes) -> int:
        words = (ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments)
        if (result := int(libc.syscall(ctypes.c_long(number), *words))) < 0:
            sys.exit(f"Landlock (ABI 2, Linux 5.19 or later) is not available: {os.strerror(ctypes.get_errno())}")
        return result

    # Unless REFER is handled and granted, a rename across folders fails.
    ruleset = call(_CREATE_RULESET, struct.pack("Q", _EXECUTE | _REFER), 8, 0)
    for path, right in (("/", _REFER), *((program, _EXECUTE) for program in programs)):
        with contextlib.suppress(FileNotFoundError):
            call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", right, os.open(path, os.O_PATH)), 0)
    libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    call(_RESTRICT_SELF, ruleset, 0)


def main(proxy: str, programs: list[str], command: list[str]) -> None:
    with socket.create_server(("127.0.0.1", PROXY_PORT)) as listener:
        if not (child := os.fork()):
            # Twice, so that the command does not find a child that it never started.
            if not os.fork():
                os.closerange(0, 3)
                _relay(listener, proxy)
            os._exit(0)
        os.waitpid(child, 0)
    _restrict(programs)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if command:
        try:
            os.execvp(command[0], command)
        except OSError as error:
            print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
            sys.exit(126 if isinstance(error, PermissionError) else 127)


if __name__ == "__main__":
    end = 3 + int(sys.argv[2])
    main(sys.argv[1], sys.argv[3:end], sys.argv[end:])
