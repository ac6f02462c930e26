"""The kernel's side: a filter that sends calls to a listener, and reading and answering those calls."""

import ctypes
import errno
import fcntl
import os
import struct

from . import calls
from .threads import Call

MACHINE = os.uname().machine
# For each machine: its mark in a call, and the number of `seccomp`.
_MACHINES = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}
_IO_URING_SETUP = 425
_X32_CALLS = 0x40000000

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_NUMBER_AT, _MARK_AT, _ARGUMENTS_AT = 0, 4, 16

_NO_NEW_PRIVILEGES = 38
_SET_FILTER = 1
_KEEP_SPECULATION, _NEW_LISTENER, _WAIT_KILLABLE = 1 << 2, 1 << 3, 1 << 5
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_SYNC_WAKE_UP = _CONTINUE = 1
_REQUEST = struct.Struct("=QIIiIQ6Q")
_ANSWER = struct.Struct("=QqiI")
_USUAL_PATH, _LONGEST_PATH = 256, 4096

# None of these calls waits, so it is quicker to keep the interpreter's lock.
_libc = ctypes.PyDLL(None, use_errno=True)


def is_known_machine() -> bool:
    return MACHINE in _MACHINES and ctypes.sizeof(ctypes.c_void_p) == 8


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, value)


def _steps_for(call: calls.SystemCall) -> list[bytes]:
    notify, allow = _step(_RETURN, _NOTIFY), _step(_RETURN, _ALLOW)
    if call.flags is not None:
        flags_at = _ARGUMENTS_AT + 8 * call.flags
        return [_step(_LOAD, flags_at), _step(_IF_ANY_BIT, calls.WRITE_FLAGS, 0, 1), notify, allow]
    if call is calls.CALLS["utimensat"]:
        # With no path it acts on a descriptor, which is nearly always that of a file being written.
        low, high = (_step(_LOAD, _ARGUMENTS_AT + offset) for offset in (8, 12))
        return [low, _step(_IF_EQUAL, 0, 0, 3), high, _step(_IF_EQUAL, 0, 0, 1), allow, notify]
    return [notify]


def _program() -> bytes:
    """A 32-bit program's calls have other numbers, so all of them are sent. io_uring would write unheard."""
    steps = [
        *(_step(_LOAD, _MARK_AT), _step(_IF_EQUAL, _MACHINES[MACHINE][0], 1), _step(_RETURN, _NOTIFY)),
        *(_step(_LOAD, _NUMBER_AT), _step(_IF_AT_LEAST, _X32_CALLS, 0, 1), _step(_RETURN, _NOTIFY)),
        *(_step(_IF_EQUAL, _IO_URING_SETUP, 0, 1), _step(_RETURN, _FAIL | errno.ENOSYS)),
    ]
    for number, call in calls.by_number(MACHINE).items():
        body = _steps_for(call)
        steps += [_step(_IF_EQUAL, number, 0, len(body)), *body]
    return b"".join([*steps, _step(_RETURN, _ALLOW)])


def install() -> int:
    """Puts the filter on this process and all that it starts, for good. Returns the listener's descriptor."""
    program = _program()
    steps = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    _libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    flags = _NEW_LISTENER | _KEEP_SPECULATION
    # Linux 5.19 brought the flag that keeps a signal from interrupting a call that has been received.
    for tried in (flags | _WAIT_KILLABLE, flags):
        if (listener := _libc.syscall(_MACHINES[MACHINE][1], _SET_FILTER, tried, header)) >= 0:
            return int(listener)
        if ctypes.get_errno() != errno.EINVAL:
            break
    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Requests:
    """The calls that wait for an answer, and the memory of the threads that made them."""

    def __init__(self, listener: int) -> None:
        self.listener = listener
        self._calls = calls.by_number(MACHINE)
        self._answer = bytearray(_ANSWER.size)
        self._mark = _MACHINES[MACHINE][0]
        buffer = ctypes.create_string_buffer(_LONGEST_PATH)
        # The address and length of our buffer, and then of what is to be read. A view is quicker to use than ctypes.
        spans = (ctypes.c_size_t * 4)(ctypes.addressof(buffer), _LONGEST_PATH)
        self._bytes, self._spans = memoryview(buffer), memoryview(spans).cast("B").cast("L")
        self._ours, self._theirs = ctypes.byref(spans), ctypes.byref(spans, ctypes.sizeof(spans) // 2)
        self._read_memory = _libc.process_vm_readv
        self.share_a_processor(True)

    def share_a_processor(self, is_shared: bool) -> None:
        """That is quicker for one caller, which only waits meanwhile. Several would crowd on to that processor."""
        try:
            fcntl.ioctl(self.listener, _SET_FLAGS, _SYNC_WAKE_UP if is_shared else 0)
        except OSError:
            # Before Linux 6.6, each call costs a few microseconds more.
            return

    def receive(self) -> tuple[int, int, calls.SystemCall | None, Call]:
        """Returns the request's id, the thread, what the call means, and the call."""
        # Given bytes, `ioctl` would first word an error about them, which takes longer than the call.
        request = bytearray(_REQUEST.size)
        fcntl.ioctl(self.listener, _RECEIVE, request)
        fields = _REQUEST.unpack(request)
        meaning = self._calls.get(fields[3]) if fields[4] == self._mark else None
        return fields[0], fields[1], meaning, (fields[3], fields[6:])

    def answer(self, request: int, error: int = 0) -> None:
        """Lets the call through, or makes it fail with an `error`."""
        _ANSWER.pack_into(self._answer, 0, request, 0, -error, 0 if error else _CONTINUE)
        try:
            fcntl.ioctl(self.listener, _SEND, self._answer)
        except FileNotFoundError:
            # The caller was killed or interrupted meanwhile.
            return

    def text_at(self, thread: int, address: int) -> bytes:
        text, end, _ = self.bytes_at(thread, address, _USUAL_PATH).partition(b"\0")
        return text if end else self.bytes_at(thread, address, _LONGEST_PATH).partition(b"\0")[0]

    def bytes_at(self, thread: int, address: int, length: int) -> bytes:
        """Fewer, where the thread's memory ends."""
        self._spans[2] = address
        self._spans[3] = length
        if (count := self._read_memory(thread, self._ours, 1, self._theirs, 1, 0)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return self._bytes[:count].tobytes()
