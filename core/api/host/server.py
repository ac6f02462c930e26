"""A run's socket. Each client has threads of its own, and the engine never waits for any of them."""

import os
import select
import socket
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from sssf.core.base.protocol import wire
from sssf.core.base.protocol.commands import Command, CommandReply, Done, EditBegan, Order, Refused
from sssf.core.base.protocol.event_log import EventLog
from sssf.core.base.protocol.patches import Patcher
from sssf.core.base.protocol.wire import Channel, Frame, ProtocolError
from sssf.core.base.system import peers, sockets
from sssf.core.engine.controls import Controls, Pending

LARGEST_COMMAND = 64 << 20
_MOST_CLIENTS = 32
_MOST_UNANSWERED = 64
_GREETING_SECONDS = 30
_REACHABLE_EVERY = 30
_FROM_AN_AGENT = "an agent may not steer a run. Use a terminal of your own."


class Client:
    """One thread reads commands, one writes events, and one writes answers."""

    def __init__(self, channel: Channel, log: EventLog, controls: Controls) -> None:
        self._channel = channel
        self._log = log
        self._controls = controls
        self._answers: SimpleQueue[tuple[int, CommandReply] | None] = SimpleQueue()
        self._unanswered_slots = threading.Semaphore(_MOST_UNANSWERED)
        self._writing = threading.Lock()
        self._patcher = Patcher()
        self._sent = 0
        self._is_editing = False
        self._has_left = False
        self.is_served = threading.Event()

    def serve(self) -> None:
        """Returns when the client has left, or has broken the protocol."""
        for work in (self._write_events, self._write_answers):
            threading.Thread(target=work, name="client", daemon=True).start()
        try:
            while True:
                self._take(self._channel.read(LARGEST_COMMAND))
        except ProtocolError as error:
            with suppress(OSError), self._writing:
                self._channel.write({"refused": str(error)})
        except (EOFError, OSError):
            pass
        finally:
            self._has_left = True
            self._answers.put(None)
            self._channel.hang_up()
            self.is_served.set()
            if self._is_editing:
                self._controls.submit(Pending(Order.EDIT_ENDED, lambda reply: None, None))

    def _take(self, frame: Frame) -> None:
        call = frame.get("call")
        phase = frame.get("phase")
        if not isinstance(call, int) or not isinstance(phase, int | None):
            raise ProtocolError("a command has no number")
        command = wire.unpack(frame.get("command"), Command)
        self._unanswered_slots.acquire()
        answer = partial(self._answer, call)
        if command is Order.STOP:
            answer(Done())
            self._controls.stop()
        elif command is Order.APPROVE:
            answer(Refused("an approval must name the changes that were seen"))
        else:
            if isinstance(command, EditBegan) or command is Order.EDIT_ENDED:
                self._is_editing = isinstance(command, EditBegan)
            self._controls.submit(Pending(command, answer, phase))

    def _answer(self, call: int, reply: CommandReply) -> None:
        self._answers.put((call, reply))

    def _write_answers(self) -> None:
        while answer := self._answers.get():
            call, reply = answer
            with suppress(OSError), self._writing:
                # What a command did is seen before its answer.
                self._write_new_events()
                self._channel.write({"call": call, "reply": wire.pack(reply)})
            self._unanswered_slots.release()

    def _write_events(self) -> None:
        with suppress(OSError):
            while not self._has_left and (self._sent < self._log.last or not self._log.is_closed):
                began = time.monotonic()
                with self._writing:
                    self._write_new_events()
                # Sleeping as long as it worked leaves the engine half of the time, whatever a client asks.
                if not self._log.is_closed:
                    time.sleep(min(time.monotonic() - began, 0.25))
                self._log.wait_for_more(self._sent, 60)
        self.is_served.set()

    def _write_new_events(self) -> None:
        unsent: list[list[object]] = []
        for logged in self._log.after(self._sent):
            self._sent = logged.number
            ahead, event = self._patcher.shrink(logged.event)
            for part in ahead:
                self._channel.write({"events": [*unsent, [logged.at, wire.pack(part)]]})
                unsent = []
            unsent.append([logged.at, wire.pack(event)])
        if unsent:
            self._channel.write({"events": unsent})


class Server:
    def __init__(self, log: EventLog, controls: Controls) -> None:
        self._log = log
        self._controls = controls
        self._clients: set[Client] = set()
        self._client_slots = threading.Semaphore(_MOST_CLIENTS)
        self._closing, self._close = socket.socketpair()

    def listen(self, path: Path, stop_if_unreachable: bool) -> None:
        """If the socket is removed while nobody is attached, a run that waits for a person would wait for ever."""
        listener = sockets.listen(path)
        watched = path if stop_if_unreachable else None
        threading.Thread(target=self._accept, args=(listener, watched), name="socket", daemon=True).start()

    def _accept(self, listener: socket.socket, watched: Path | None) -> None:
        poll = select.poll()
        for each in (listener, self._closing):
            poll.register(each, select.POLLIN)
        with listener, self._closing:
            while self._closing.fileno() not in (ready := dict(poll.poll(_REACHABLE_EVERY * 1000))):
                if not ready:
                    if watched and not self._clients and not os.path.lexists(watched):
                        self._controls.stop()
                    continue
                try:
                    connection, _ = listener.accept()
                except OSError:
                    time.sleep(0.1)
                    continue
                if self._client_slots.acquire(blocking=False):
                    threading.Thread(target=self._admit, args=(connection,), name="client", daemon=True).start()
                else:
                    connection.close()

    def _admit(self, connection: socket.socket) -> None:
        channel = Channel(connection)
        try:
            with suppress(EOFError, OSError, ProtocolError):
                connection.settimeout(_GREETING_SECONDS)
                is_agent = peers.is_agent(peers.peer_of(connection))
                channel.greet()
                if channel.read_greeting() != wire.VERSION:
                    return
                if is_agent:
                    channel.write({"refused": _FROM_AN_AGENT})
                    return
                connection.settimeout(None)
                self._serve(self._add_client(channel))
        finally:
            channel.close()
            self._client_slots.release()

    def adopt(self, channel: Channel, stop_with_it: bool) -> None:
        """Serve the client that started the run."""
        client = self._add_client(channel)

        def serve() -> None:
            self._serve(client)
            if stop_with_it:
                self._controls.stop()

        threading.Thread(target=serve, name="client", daemon=True).start()

    def _add_client(self, channel: Channel) -> Client:
        client = Client(channel, self._log, self._controls)
        self._clients.add(client)
        return client

    def _serve(self, client: Client) -> None:
        try:
            client.serve()
        finally:
            self._clients.discard(client)

    def close(self, seconds: float) -> None:
        """Call once the log is closed. It waits this many seconds for clients that have not yet read the end."""
        self._close.close()
        deadline = time.monotonic() + seconds
        for client in self._clients.copy():
            client.is_served.wait(max(0, deadline - time.monotonic()))
