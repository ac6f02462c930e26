"""A pseudo-terminal with an emulator on it, served to any number of viewers from a thread of its own.

Every write is buffered, so neither a program that does not read nor a viewer that does not can hold up the rest.
"""

import fcntl
import os
import selectors
import socket
import struct
import termios
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path

from sssf.core.base import giving_way
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.lazy_regex import regex
from sssf.core.base.protocol import terminal, wire
from sssf.core.base.protocol.terminal import Effect, Frame, KeyKind
from sssf.core.base.system import sockets
from sssf.core.base.system.peers import is_agent, peer_of
from sssf.core.terminal.emulator import Emulator
from sssf.core.terminal.input import InputRouter

_LARGEST = 2000
_FRAME_SECONDS = 1 / 60
# After a rest, so many more frames may follow the first at once. A program draws one screen in several writes.
_SPARE_FRAMES = 3
_SYNCHRONIZED_OUTPUT = 2026
# A program that begins a synchronized update and never ends it is drawn all the same.
_LONGEST_HOLD = 0.2
# A key is written before it is noted, so the program may have acted on it by then.
_KEY_LEAD = 0.02
_CHUNK = 1 << 16
# A pseudo-terminal gives a few kilobytes at a time.
_READS_AT_ONCE = 64
# Past this, a viewer's effects and the replies to a program that asks without reading are dropped.
_BACKLOG = 1 << 20
_KITTY_KEYS_REPLY = regex(rb"\x1b\[\?\d+u")


@dataclass
class _Viewer:
    connection: socket.socket
    received: bytearray = field(default_factory=bytearray)
    unsent: bytearray = field(default_factory=bytearray)
    shown: Frame = field(default_factory=Frame)
    size: tuple[int, int] | None = None


class TerminalServer:
    """Give `device` to the program. `descriptor` is readable while `take_keys` has keys to give."""

    def __init__(self, address: Path, size: tuple[int, int]) -> None:
        self.address = address
        size = _possible(*size)
        self.greeted = threading.Event()
        self._listener = sockets.listen(address)
        self._master, self.device = os.openpty()
        self.descriptor, self._key_signal = os.pipe()
        self._stop, self._stop_writer = os.pipe()
        for descriptor in (self._master, self.descriptor, self._key_signal):
            os.set_blocking(descriptor, False)
        self._emulator = Emulator(*size, reply=self._reply, effect=self._send_effect)
        self._router = InputRouter(self._emulator, self._write, self._send_effect)
        self._lock = threading.Lock()
        self._keys: deque[tuple[KeyKind, float]] = deque(maxlen=_CHUNK)
        self._unwritten = bytearray()
        self._viewers: list[_Viewer] = []
        self._has_kitty_keys = False
        self._stale_since: float | None = None
        # Each frame takes a slot of `_FRAME_SECONDS`. This is when the last one's began.
        self._last_slot = 0.0
        self._selector = selectors.DefaultSelector()
        for source in (self._master, self._stop, self._listener):
            self._selector.register(source, selectors.EVENT_READ)
        self._resize(*size)
        self._thread = threading.Thread(target=self._serve, name="terminal", daemon=True)
        self._thread.start()

    def take_keys(self) -> Iterator[tuple[KeyKind, float]]:
        """The kind of each key that was typed since the last call, and when, as a `time.monotonic` value."""
        with suppress(BlockingIOError):
            os.read(self.descriptor, _CHUNK)
        while self._keys:
            yield self._keys.popleft()

    def hold_output(self, held: bool) -> None:
        """While it is held, the program's writes to its terminal wait. That is so only on Linux."""
        termios.tcflow(self.device, termios.TCOOFF if held else termios.TCOON)

    def contents(self) -> str:
        """What the program has left on the terminal, once all that it wrote has been taken in."""
        with self._lock:
            self._read_program()
            return self._emulator.contents()

    def close(self) -> None:
        os.write(self._stop_writer, b".")
        self._thread.join()
        giving_way.set_wanted(False)
        for viewer in self._viewers:
            viewer.connection.close()
        self._selector.close()
        self._listener.close()
        self.address.unlink(missing_ok=True)
        for descriptor in (self._master, self.device, self.descriptor, self._key_signal, self._stop, self._stop_writer):
            os.close(descriptor)

    def _serve(self) -> None:
        while True:
            ready = self._selector.select(self._until_next_frame())
            with self._lock:
                for key, events in ready:
                    if key.fd == self._stop:
                        self._draw()
                        self._flush()
                        return
                    if key.fileobj is self._listener:
                        self._accept()
                    elif key.fd == self._master:
                        self._read_program()
                    elif events & selectors.EVENT_READ:
                        self._read_viewer(key.data)
                if self._until_next_frame() == 0:
                    self._draw()
                self._flush()

    def _read_program(self) -> None:
        for _ in range(_READS_AT_ONCE):
            try:
                data = os.read(self._master, _CHUNK)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if not data:
                # macOS takes a terminal away when the leader of its session ends.
                if self._master in self._selector.get_map():
                    self._selector.unregister(self._master)
                return
            self._emulator.feed(data)
            self._mark_stale()

    def _write(self, data: bytes) -> None:
        self._unwritten += data

    def _reply(self, data: bytes) -> None:
        if len(self._unwritten) < _BACKLOG:
            self._write(data if self._has_kitty_keys else _KITTY_KEYS_REPLY.sub(b"", data))

    def _send_effect(self, effect: Effect) -> None:
        for viewer in self._viewers:
            if len(viewer.unsent) < _BACKLOG:
                viewer.unsent += wire.to_line(effect)

    def _accept(self) -> None:
        with suppress(OSError):
            connection, _ = self._listener.accept()
            # An agent must not answer its own permission prompts, or another's.
            if is_agent(peer_of(connection)):
                connection.close()
                return
            connection.setblocking(False)
            self._viewers.append(viewer := _Viewer(connection))
            self._selector.register(connection, selectors.EVENT_READ, viewer)
            self._mark_stale()

    def _drop(self, viewer: _Viewer) -> None:
        self._viewers.remove(viewer)
        self._selector.unregister(viewer.connection)
        viewer.connection.close()
        if sizes := [other.size for other in self._viewers if other.size]:
            self._resize(*sizes[-1])
        else:
            # An agent that knows that nobody is looking sends its notifications.
            self._router.focus(False)

    def _read_viewer(self, viewer: _Viewer) -> None:
        try:
            data = viewer.connection.recv(_CHUNK)
            viewer.received += data
            if b"\n" in data:
                *lines, viewer.received = viewer.received.split(b"\n")
                for line in lines:
                    self._handle(viewer, wire.from_line(bytes(line), terminal.Input))
        except (OSError, ValueError):
            data = b""
        if not data:
            self._drop(viewer)

    def _handle(self, viewer: _Viewer, message: terminal.Input) -> None:
        match message:
            case terminal.Hello(has_kitty_keys, ink, paper):
                self._has_kitty_keys = has_kitty_keys
                if ink and paper:
                    self._emulator.set_colours(ink, paper)
                self.greeted.set()
                giving_way.set_wanted(True)
            case terminal.Resized(width, height):
                viewer.size = _possible(width, height)
                self._resize(*viewer.size)
            case terminal.Typed(text):
                # Of two viewers, the one who types gets a screen that fits.
                if viewer.size and viewer.size != self._emulator.size:
                    self._resize(*viewer.size)
                if kind := self._router.key(text):
                    self._record_key(kind)
            case terminal.Pasted(text):
                self._router.paste(text)
            case terminal.Focused(has_focus):
                self._router.focus(has_focus)
            case terminal.Pointed():
                self._router.point(message)
        self._mark_stale()

    def _record_key(self, kind: KeyKind) -> None:
        self._keys.append((kind, time.monotonic() - _KEY_LEAD))
        with suppress(BlockingIOError):
            os.write(self._key_signal, b".")

    def _resize(self, width: int, height: int) -> None:
        self._emulator.resize(width, height)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))
        self._mark_stale()

    def _mark_stale(self) -> None:
        self._stale_since = self._stale_since or time.monotonic()

    def _until_next_frame(self) -> float | None:
        """None while there is nothing new, or nobody ready to be shown it."""
        if self._stale_since is None or all(viewer.unsent for viewer in self._viewers):
            return None
        due = self._last_slot + _FRAME_SECONDS
        if self._emulator.mode(_SYNCHRONIZED_OUTPUT):
            due = max(due, self._stale_since + _LONGEST_HOLD)
        return max(0, due - time.monotonic())

    def _draw(self) -> None:
        frame = self._emulator.frame()
        self._stale_since = None
        is_sent = False
        for viewer in self._viewers:
            if viewer.unsent:
                self._mark_stale()
            elif frame != viewer.shown:
                rows = {y: row for y, row in frame.rows.items() if row != viewer.shown.rows.get(y)}
                viewer.unsent += wire.to_line(replace(frame, rows=rows))
                viewer.shown = frame
                is_sent = True
        # A key is looked at before its echo has come, and that must not make the echo wait for the next frame.
        if is_sent:
            self._last_slot = max(self._last_slot + _FRAME_SECONDS, time.monotonic() - _SPARE_FRAMES * _FRAME_SECONDS)

    def _flush(self) -> None:
        if self._unwritten:
            with suppress(OSError):
                del self._unwritten[: os.write(self._master, self._unwritten[:_CHUNK])]
        if self._master in self._selector.get_map():
            self._selector.modify(self._master, _events(self._unwritten))
        for viewer in self._viewers:
            if viewer.unsent:
                # A viewer that has gone is dropped when its end is read.
                with suppress(OSError):
                    del viewer.unsent[: viewer.connection.send(viewer.unsent)]
            self._selector.modify(viewer.connection, _events(viewer.unsent), viewer)


def _events(waiting: bytearray) -> int:
    return selectors.EVENT_READ | selectors.EVENT_WRITE if waiting else selectors.EVENT_READ


def _possible(width: int, height: int) -> tuple[int, int]:
    return min(max(width, 2), _LARGEST), min(max(height, 1), _LARGEST)
