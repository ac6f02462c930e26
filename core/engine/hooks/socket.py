"""The private socket on which hooks report: one message and one answer for each connection."""

import select
import socket
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from sssf.core.agents.hook_kits import SOCKET_NAME
from sssf.core.base.system import sockets

LONGEST_MESSAGE = 32 << 20
MOST_CONNECTIONS = 64
_KEPT_END = 1 << 16
_READS_PER_TURN = 256
# The relay needs the socket's whole path, and the kernel allows about a hundred bytes.
_LONGEST_TEMP_FOLDER = 60


class HookSocket:
    """No client can hold up the engine: nothing here waits."""

    def __init__(self, work_tree: Path, answer: Callable[[bytes], bytes | None]) -> None:
        """`answer` is given only the start of a message that is over the limit, enough to tell that it is.

        If it returns None, the hook waits for `answer_held`.
        """
        temp = Path(tempfile.gettempdir()).resolve()
        if len(bytes(temp)) > _LONGEST_TEMP_FOLDER or temp.is_relative_to(work_tree):
            temp = Path("/tmp")
        self._cleanup = ExitStack()
        self.folder = self._cleanup.enter_context(sockets.temporary_folder(temp))
        self._answer = answer
        self._listener = sockets.listen(self.folder / SOCKET_NAME)
        self._listener.setblocking(False)
        self._incoming: dict[socket.socket, bytearray] = {}
        self._outgoing: dict[socket.socket, bytes] = {}
        self._held: dict[socket.socket, bytes] = {}

    def interests(self) -> dict[int, int]:
        reading = {each.fileno(): select.POLLIN for each in (self._listener, *self._incoming)}
        return reading | {each.fileno(): select.POLLOUT for each in self._outgoing}

    def attend(self, ready: set[int]) -> None:
        for connection in [each for each in self._outgoing if each.fileno() in ready]:
            self._send(connection, self._outgoing.pop(connection))
        for connection in [each for each in self._incoming if each.fileno() in ready]:
            self._receive(connection)
        if self._listener.fileno() in ready:
            self._accept()

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        connection.setblocking(False)
        for waiting in (self._incoming, self._outgoing, self._held):
            if len(waiting) >= MOST_CONNECTIONS:
                oldest = next(iter(waiting))
                del waiting[oldest]
                oldest.close()
        self._incoming[connection] = bytearray()
        self._receive(connection)

    def _receive(self, connection: socket.socket) -> None:
        message = self._incoming[connection]
        is_whole = False
        try:
            # One turn's reading is bounded, so that an endless message cannot hold up the engine.
            for _ in range(_READS_PER_TURN):
                if is_whole := not (chunk := connection.recv(1 << 20)):
                    break
                message += chunk
                # The middle is dropped. The name of the event is near one end or the other.
                del message[LONGEST_MESSAGE:-_KEPT_END]
            else:
                return
        except BlockingIOError:
            return
        except OSError:
            pass
        answer = self._answer(bytes(message)) if is_whole else b""
        del self._incoming[connection]
        self._send_or_hold(connection, bytes(message), answer)

    def _send_or_hold(self, connection: socket.socket, message: bytes, answer: bytes | None) -> None:
        if answer is None:
            self._held[connection] = message
        else:
            self._send(connection, answer)

    @property
    def has_held(self) -> bool:
        return bool(self._held)

    def answer_held(self) -> None:
        for connection, message in list(self._held.items()):
            answer = self._answer(message)
            del self._held[connection]
            self._send_or_hold(connection, message, answer)

    def _send(self, connection: socket.socket, answer: bytes) -> None:
        try:
            rest = answer[connection.send(answer) :]
        except BlockingIOError:
            rest = answer
        except OSError:
            rest = b""
        if rest:
            self._outgoing[connection] = rest
        else:
            connection.close()

    def close(self) -> None:
        for each in (self._listener, *self._incoming, *self._outgoing, *self._held):
            each.close()
        self._cleanup.close()
