"""The threads that make the calls, as /proc shows them."""

import os

_DEEPEST_ANCESTRY = 64

# A call's number, and its arguments.
Call = tuple[int, tuple[int, ...]]


class Thread:
    """`root` and `cwd` are the entries in /proc from which its paths begin. `call` is its latest."""

    def __init__(self, number: int) -> None:
        self.id = number
        self.root = b"/proc/%d/root" % number
        self.cwd = b"/proc/%d/cwd" % number
        self.call: Call = (0, ())
        self.is_introduced = False
        self._returned: Call | None = None
        self._first_seen_running: tuple[Call, int] | None = None

    def is_in(self, call: Call) -> bool:
        """Whether that call may not have returned yet. All but the latest have."""
        if call is self.call and call is not self._returned and self._has_returned():
            self._returned = call
        return call is self.call and call is not self._returned

    def _has_returned(self) -> bool:
        """A thread that is running may be on its way into the call. It is past it once it has used time of its own."""
        number, arguments = self.call
        try:
            doing = read_proc(self.id, b"syscall").split()
            if doing != [b"running"]:
                return int(doing[0]) != number or tuple(int(word, 16) for word in doing[1:7]) != arguments
            user_time = int(_stat_fields(self.id)[11])
        except PermissionError:
            return False
        except (OSError, IndexError):
            return True
        if not self._first_seen_running or self._first_seen_running[0] is not self.call:
            self._first_seen_running = self.call, user_time
        return user_time > self._first_seen_running[1] + 2

    def starts_up_to(self, command: int) -> tuple[int, ...]:
        """When its process and their ancestors began, in clock ticks since boot. Nothing, if it has detached."""
        process = self.id
        starts: list[int] = []
        for _ in range(_DEEPEST_ANCESTRY):
            if process == command:
                return tuple(starts)
            process = int(read_proc(process, b"status").partition(b"\nTgid:")[2].split()[0])
            fields = _stat_fields(process)
            starts.append(int(fields[19]))
            if (process := int(fields[1])) == os.getpid():
                break
        return ()


def _stat_fields(thread: int) -> list[bytes]:
    """Those after the program's name, which may have spaces in it."""
    return read_proc(thread, b"stat").rpartition(b")")[2].split()


def read_proc(thread: int, name: bytes) -> bytes:
    descriptor = os.open(b"/proc/%d/task/%d/%s" % (thread, thread, name), os.O_RDONLY)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)
