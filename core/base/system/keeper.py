"""The parent of one supervised command. Run as a script; it imports only the standard library.

As a subreaper it inherits every descendant that detaches, so the whole tree stays under one process.
Arguments: the descriptor to report on, the descriptor that closes when the supervisor dies, the tree's
token, whether it is ended gently, and the command.
"""

import _signal as signal  # type: ignore[import-not-found]
import _thread
import ctypes
import fcntl
import os
import sys
import termios

_SET_CHILD_SUBREAPER = 36


def _outlive(lifeline: int, token: str, manner: str) -> None:
    """An agent must not go on unwatched, so when the supervisor is killed, end the tree."""
    os.read(lifeline, 1)
    os.execv(sys.executable, [sys.executable, "-I", "-m", "sssf.core.base.system.process", token, manner])


def _bring_to_front(group: int) -> None:
    try:
        os.tcsetpgrp(1, group)
        os.killpg(group, signal.SIGCONT)
    except OSError:
        # It has ended already. contextlib is not worth its import here.
        return


def main(report: int, lifeline: int, token: str, manner: str, command: list[str]) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for descriptor in (report, lifeline):
        os.set_inheritable(descriptor, False)
    on_terminal = os.isatty(1)
    if on_terminal:
        fcntl.ioctl(1, termios.TIOCSCTTY, 0)
    spared = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTTOU)
    for number in spared:
        signal.signal(number, signal.SIG_IGN)
    defaults = (*spared, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ)
    try:
        child = os.posix_spawnp(command[0], command, os.environ, setpgroup=0, setsigdef=defaults, setsigmask=())
    except OSError as error:
        os.write(2, f"sssf: cannot run {command[0]}: {error.strerror}\n".encode(errors="replace"))
        os.write(report, b"+127")
        return
    if on_terminal:
        _bring_to_front(child)
    os.close(0)
    _thread.start_new_thread(_outlive, (lifeline, token, manner))
    try:
        os.write(report, b"+")
    except BrokenPipeError:
        _outlive(lifeline, token, manner)
    while True:
        try:
            pid, status = os.waitpid(-1, os.WUNTRACED if on_terminal else 0)
        except ChildProcessError:
            return
        if os.WIFSTOPPED(status):
            # No shell is there to type `fg` into after Ctrl+Z. SIGSTOP is the supervisor's own pause.
            if pid == child and os.WSTOPSIG(status) != signal.SIGSTOP:
                _bring_to_front(child)
        elif pid == child:
            try:
                os.write(report, b"%d" % os.waitstatus_to_exitcode(status))
            except BrokenPipeError:
                _outlive(lifeline, token, manner)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4], sys.argv[5:])
