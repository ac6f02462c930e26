"""The parent of one supervised command. Run as a script; it imports only the standard library and the witness.

As a subreaper it inherits every descendant that detaches, so the whole tree stays under one process.
Arguments: the descriptor to report on, the descriptor that closes when the supervisor dies, the tree's
token, whether it is ended gently, and the command. The supervisor first sends the witness's settings on the second
descriptor, and sends them again after the snapshot if the command is started before that. The report is one byte that
says how the command was started, and later its exit status, with a last byte if it has left no process behind.
"""

import _signal as signal  # type: ignore[import-not-found]
import _socket
import _thread
import ctypes
import fcntl
import marshal
import os
import sys
import termios

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sssf.core.base.system.witness.seccomp import Requests

WITNESSED, UNWITNESSED, REFUSED, NOTHING_LEFT = b"w", b"u", b"r", b"."
_SET_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36
_SPARED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTTOU, signal.SIGIO)
_RESET = (*_SPARED, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTTIN)
_NOT_FOUND = 127


def _receive_settings(lifeline: int) -> "Any":
    """None if there is to be no witness. Raises EOFError if the supervisor has gone."""
    with open(lifeline, "rb", closefd=False) as supervisor:
        return marshal.loads(supervisor.read(int.from_bytes(supervisor.read(4))))


def _end_if_orphaned(lifeline: int, token: str, manner: str) -> None:
    """An agent must not go on unwatched, so when the supervisor is killed, end the tree.

    Another process does that, since the tree's last writes still need the witness.
    """
    os.read(lifeline, 1)
    argv = [sys.executable, "-I", "-m", "sssf.core.base.system.process", token, manner, str(os.getpid())]
    os.posix_spawn(argv[0], argv, os.environ)


def _set_apart(on_terminal: bool) -> None:
    """In the child. It takes the terminal before it starts, or its first read could fail."""
    os.setpgid(0, 0)
    if on_terminal:
        os.tcsetpgrp(1, os.getpid())
    for number in _RESET:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _become(command: list[str]) -> None:
    try:
        os.execvp(command[0], command)
    except OSError as error:
        os.write(2, f"sssf: cannot run {command[0]}: {error.strerror}\n".encode(errors="replace"))


def _start(command: list[str], on_terminal: bool) -> int:
    if not (child := os.fork()):
        try:
            _set_apart(on_terminal)
            _become(command)
        finally:
            os._exit(_NOT_FOUND)
    return child


def _start_witnessed(command: list[str], on_terminal: bool) -> "tuple[int, Requests] | None":
    """Returns None, with nothing started, unless one call really is heard, read and let through."""
    if TYPE_CHECKING:
        from sssf.core.base.system.witness import seccomp
    else:
        from witness import seccomp

    if not seccomp.is_known_machine():
        return None
    ours, theirs = _socket.socketpair()
    if not (child := os.fork()):
        try:
            _set_apart(on_terminal)
            listener = seccomp.install()
            theirs.sendmsg([b"+"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.to_bytes(4, sys.byteorder))])
            os.close(listener)
            os.close(os.open(os.devnull, os.O_WRONLY))
            # Without the keeper, each of the command's writes would fail.
            ctypes.CDLL(None).prctl(_SET_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
            theirs.send(b"+")
            _become(command)
        finally:
            os._exit(_NOT_FOUND)
    theirs.close()
    try:
        _, passed, _, _ = ours.recvmsg(1, _socket.CMSG_SPACE(4), _socket.MSG_CMSG_CLOEXEC)
        requests = seccomp.Requests(int.from_bytes(passed[0][2], sys.byteorder))
        request, thread, _, (_, arguments) = requests.receive()
        if requests.text_at(thread, arguments[1]) == os.fsencode(os.devnull) and os.readlink(f"/proc/{thread}/cwd"):
            requests.answer(request)
            if ours.recv(1):
                return child, requests
    except (OSError, IndexError):
        pass
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return None


def _note_absence(log: str) -> None:
    if TYPE_CHECKING:
        from sssf.core.base.system.witness import notes
    else:
        from witness import notes

    notes.NoteWriter(log).add(notes.ABSENT)


def _is_alone() -> bool:
    """Only a subreaper can tell."""
    try:
        if sys.platform == "linux":
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return True
    return False


def _reap(child: int, report: int, on_terminal: bool) -> None:
    """Returns when no process is left."""
    while True:
        try:
            pid, status = os.waitpid(-1, os.WUNTRACED if on_terminal else 0)
        except ChildProcessError:
            return
        try:
            if pid == child and not os.WIFSTOPPED(status):
                os.write(report, b"%d%s" % (os.waitstatus_to_exitcode(status), NOTHING_LEFT if _is_alone() else b""))
            elif pid == child and os.WSTOPSIG(status) != signal.SIGSTOP:
                # No shell is there to type `fg` into after Ctrl+Z. SIGSTOP is the supervisor's own pause.
                os.tcsetpgrp(1, child)
                os.killpg(child, signal.SIGCONT)
        except OSError:
            # The supervisor or the command has gone. contextlib is not worth its import here.
            continue


def main(report: int, lifeline: int, token: str, manner: str, command: list[str]) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for descriptor in (report, lifeline):
        os.set_inheritable(descriptor, False)
    on_terminal = os.isatty(1)
    if on_terminal:
        fcntl.ioctl(1, termios.TIOCSCTTY, 0)
    for number in _SPARED:
        signal.signal(number, signal.SIG_IGN)
    try:
        settings = _receive_settings(lifeline)
    except EOFError:
        # Nothing would hear the command, and a recovery would take its writes for someone else's.
        return
    witnessed = _start_witnessed(command, on_terminal) if settings else None
    if settings and not witnessed and settings["is_required"]:
        os.write(report, REFUSED)
        return
    if settings and not witnessed:
        _note_absence(settings["log"])
    child = witnessed[0] if witnessed else _start(command, on_terminal)
    os.close(0)
    awaits_snapshot = witnessed and settings["awaits_snapshot"]
    if not awaits_snapshot:
        _thread.start_new_thread(_end_if_orphaned, (lifeline, token, manner))
    try:  # noqa: SIM105
        os.write(report, WITNESSED if witnessed else UNWITNESSED)
    except BrokenPipeError:
        pass
    if not witnessed:
        _reap(child, report, on_terminal)
        return
    if TYPE_CHECKING:
        from sssf.core.base.system.witness.listener import Listener
    else:
        from witness.listener import Listener

    finished, finish = os.pipe()

    def reap() -> None:
        _reap(child, report, on_terminal)
        os.close(finish)

    _thread.start_new_thread(reap, ())
    listener = Listener(witnessed[1], child, settings)
    if awaits_snapshot:
        try:
            settings = _receive_settings(lifeline) if lifeline in listener.listen(finished, lifeline) else None
        except EOFError:
            settings = None
        if settings:
            listener.open_gate(settings)
        _thread.start_new_thread(_end_if_orphaned, (lifeline, token, manner))
    listener.listen(finished)
    listener.close()
    # The last process may have ended before its status was reported.
    os.read(finished, 1)


if __name__ == "__main__":
    sys.path.append(os.path.dirname(__file__))
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4], sys.argv[5:])
    # The supervisor waits for this, and there is nothing to flush.
    os._exit(0)
