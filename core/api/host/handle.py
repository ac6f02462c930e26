"""A client's connection to a run: its events, its state, its diffs, and the way to send it commands."""

import itertools
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Self

from sssf.core.api.host import endings
from sssf.core.api.host.cards import Card
from sssf.core.api.host.spawning import WaitingHost, spawn_host
from sssf.core.base.errors import RefusedError, SssfError, UsageError
from sssf.core.base.model.change import Change
from sssf.core.base.protocol import wire
from sssf.core.base.protocol.commands import Command, CommandReply, Order, Refused
from sssf.core.base.protocol.event_log import EventLog
from sssf.core.base.protocol.events import DecisionDue, Event, RunAborted, RunEnded, RunStarted
from sssf.core.base.protocol.patches import Patcher
from sssf.core.base.protocol.requests import RunRequest
from sssf.core.base.protocol.run_state import RunState
from sssf.core.base.protocol.wire import Channel, Frame, ProtocolError
from sssf.core.base.system import sockets
from sssf.core.engine.live.actions import CommandKind, Situation, why_not
from sssf.core.guard.content import Content, describe
from sssf.core.store.tree.store import Store

_DIED = "the run's process has died. Run `sssf recover` to roll back what it left."


# This frame is the same in every version of the protocol, so that any sssf can stop any run.
_STOP = {"call": 1, "phase": None, "command": {"type": "commands.Order", "body": "stop"}}


def _connect(card: Card) -> socket.socket:
    try:
        return sockets.connect(card.socket)
    except BlockingIOError as error:
        raise UsageError(f"run {card.run_id} is not answering. Its process is {card.pid}.") from error
    except (FileNotFoundError, ConnectionRefusedError) as error:
        raise UsageError(f"run {card.run_id} has ended. See `sssf show {card.run_id}`.") from error


def stop_run(card: Card) -> None:
    """Returns when it has ended. Its events are not decoded, since another version of sssf may have written them."""
    with closing(Channel(_connect(card))) as channel, suppress(EOFError, ConnectionError):
        channel.greet(channel.read_greeting())
        with suppress(ConnectionError):
            channel.write(_STOP)
        while "reply" not in (frame := channel.read()):
            if "refused" in frame:
                raise RefusedError(frame["refused"])
        card.wait_for_end()
    if card.is_live:
        raise UsageError(f"run {card.run_id} is not answering. Its process is {card.pid}.")


class RunHandle:
    """Only `send` and `events` wait for the run. One thread takes the events, and `state` is as far as it has got."""

    def __init__(
        self, connection: socket.socket, pid: int, kind: str, opening: Callable[[], Frame] | None = None
    ) -> None:
        self.pid = pid
        self.kind = kind
        self.state = RunState()
        # Whether the first events are the run's past.
        self.is_attached_late = opening is None
        # Whether the run ends when this handle is closed.
        self.is_tied = False
        # Whether anyone has asked to hear of its events.
        self.is_shown = False
        self._channel = Channel(connection)
        self._log = EventLog()
        self._taken = 0
        self._wake: Callable[[], object] | None = None
        self._is_woken = False
        self._calls = itertools.count(1)
        self._unanswered: dict[int, Callable[[CommandReply], None]] = {}
        self._end_reason: str | None = None
        self._lock = threading.Lock()
        self._outgoing: SimpleQueue[Callable[[], Frame] | None] = SimpleQueue()
        self._store: Store | None = None
        self._opening = opening
        for work in (self._read, self._write):
            threading.Thread(target=work, name="run handle", daemon=True).start()

    @classmethod
    def start(cls, request: RunRequest, attended: bool, pass_stdin: bool = False) -> Self:
        """Start a run in a process of its own. A failure comes as RunAborted."""
        handle = cls.prepare(spawn_host(request.folder, pass_stdin), request, attended)
        handle.begin()
        return handle

    @classmethod
    def prepare(cls, host: WaitingHost, request: RunRequest, attended: bool, tied: bool = False) -> Self:
        """Nothing is run until `begin`."""

        def opening() -> Frame:
            return {"request": wire.pack(request), "attended": attended, "tied": tied}

        handle = cls(host.connection, host.pid, type(request).__name__, opening)
        handle.is_tied = tied
        return handle

    @classmethod
    def attach(cls, card: Card) -> Self:
        return cls(_connect(card), card.pid, card.kind)

    def begin(self) -> None:
        """It does nothing for a run that has begun."""
        if self._opening:
            self._outgoing.put(self._opening)
            self._opening = None

    def on_events(self, wake: Callable[[], object] | None) -> None:
        """`wake` is called, from any thread, when there is something to `take`."""
        self._wake = wake
        self.is_shown = True
        if wake:
            wake()

    def take(self) -> Iterator[Event]:
        """The events that have come. Each is part of `state` by the time that it is given."""
        self._is_woken = False
        for logged in self._log.after(self._taken):
            self._taken = logged.number
            self.state.absorb(logged.event, logged.at)
            yield logged.event

    def events(self) -> Iterator[Event]:
        """Yield the run's events, waiting for more until the run is over."""
        while self._log.wait_for_more(self._taken):
            yield from self.take()

    def submit(self, command: Command, then: Callable[[CommandReply], None], any_phase: bool = False) -> None:
        """`then` is called once, from any thread. The command is for the phase that `state` shows."""
        phase = None if any_phase else len(self.state.phases)
        with self._lock:
            if (end_reason := self._end_reason) is None:
                call = next(self._calls)
                self._unanswered[call] = then
                self._outgoing.put(lambda: {"call": call, "phase": phase, "command": wire.pack(command)})
        if end_reason is not None:
            then(Refused(end_reason))

    def why_not(self, kind: CommandKind, chosen: Sequence[Change] = (), due: DecisionDue | None = None) -> str:
        """Why the run would refuse this kind of command, as far as `state` shows. `due` stands in for the run's own."""
        state = self.state
        if not state.is_live:
            return "the run is over" if state.is_over else "no phase is under way"
        return why_not(kind, Situation(state.state, due or state.due, state.open_breaches, chosen))

    def send(self, command: Command, any_phase: bool = False) -> CommandReply:
        replies: SimpleQueue[CommandReply] = SimpleQueue()
        self.submit(command, replies.put, any_phase)
        return replies.get()

    def stop(self) -> None:
        """End the run as quitting does, and wait until it has ended."""
        self.send(Order.STOP)
        for _ in self.events():
            pass

    @property
    def store(self) -> Store:
        if not self._store or self._store.folder != Path(self.state.store):
            if self._store:
                self._store.close()
            self._store = Store(Path(self.state.store))
        return self._store

    def diff(self, change: Change) -> Content:
        """Read in this process, from the run's store: it costs the run nothing, and works after its end."""
        return describe(change, self.store)

    def close(self) -> None:
        """Detach. The run goes on, unless it is tied to this handle."""
        self._wake = None
        self._channel.hang_up()
        if self._store:
            self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _write(self) -> None:
        with suppress(OSError):
            self._channel.greet()
            while frame := self._outgoing.get():
                self._channel.write(frame())

    def _read(self) -> None:
        end_reason = "the run is over"
        try:
            self._check_version()
            self._read_to_the_end()
        except (EOFError, OSError, SssfError) as error:
            failure = error if isinstance(error, SssfError) else self._disconnect_error()
            end_reason = str(failure)
            self._log.add(RunAborted.by(failure))
        with self._lock:
            self._end_reason = end_reason
        self._outgoing.put(None)
        self._channel.close()
        self._log.close()
        self._wake_client()
        for then in self._unanswered.values():
            then(Refused(end_reason))

    def _disconnect_error(self) -> SssfError:
        started = next((each.event for each in self._log.after(0) if isinstance(each.event, RunStarted)), None)
        if not started or not (ending := endings.load(Path(started.records), started.run_id)):
            return RefusedError(_DIED)
        error = SssfError(f"the run ended while this terminal was not reading. See `sssf wait {started.run_id}`.")
        error.exit_status = ending.exit_status
        return error

    def _check_version(self) -> None:
        if (version := self._channel.read_greeting()) != wire.VERSION:
            raise ProtocolError(
                f"this run was started by another version of sssf (protocol {version}; this one speaks "
                f"{wire.VERSION}). `sssf wait` and `sssf stop` still work."
            )

    def _read_to_the_end(self) -> None:
        patcher = Patcher()
        while True:
            frame = self._channel.read()
            if "refused" in frame:
                raise RefusedError(frame["refused"])
            if "reply" in frame:
                self._unanswered.pop(frame["call"])(wire.unpack(frame["reply"], CommandReply))
                continue
            expanded = ((at, patcher.expand(wire.unpack(packed, Event))) for at, packed in frame["events"])
            if not (news := [(at, event) for at, event in expanded if event]):
                continue
            self._log.extend(news)
            if isinstance(news[-1][1], RunEnded | RunAborted):
                return
            self._wake_client()

    def _wake_client(self) -> None:
        if (wake := self._wake) and not self._is_woken:
            self._is_woken = True
            wake()
