"""Carrying out one run in this process, with a socket and a card by which other processes find it."""

from contextlib import ExitStack, suppress
from pathlib import Path

from sssf.core.api.host import cards, endings
from sssf.core.api.host.card_writer import CardWriter
from sssf.core.api.host.jobs import job_for
from sssf.core.api.host.server import Server
from sssf.core.base.errors import EXPECTED, explain
from sssf.core.base.protocol import events
from sssf.core.base.protocol.event_log import EventLog
from sssf.core.base.protocol.report import RunReport
from sssf.core.base.protocol.requests import RunRequest
from sssf.core.base.system.sockets import own_file
from sssf.core.engine.controls import Controls

# How long the process stays after its run, in seconds, for a client that is stopped or slow. The tree is free by then.
_LINGER_SECONDS = 24 * 3600
_FOREGROUND_LINGER_SECONDS = 3


class Host:
    """The engine's operator. With `attended`, a review waits for a person, whether or not one is attached.

    `observer` is told of every event too. It is how a headless run in the foreground prints.
    """

    def __init__(self, controls: Controls, attended: bool, observer: events.Operator | None = None) -> None:
        self.attended = attended
        self.controls = controls
        self._observer = observer
        self._log = EventLog()
        self.server = Server(self._log, self.controls)
        self._registration = ExitStack()
        self._records: Path | None = None
        self._kind = ""

    def notify(self, event: events.Event) -> None:
        """Any thread may call this."""
        if self._observer:
            self._observer.notify(event)
        if isinstance(event, events.RunEnded):
            return
        self._log.add(event)
        if isinstance(event, events.RunStarted) and not self._records:
            self._records = Path(event.records)
            endings.forget(self._records, event.run_id)
            self._register()

    def _register(self) -> None:
        try:
            name = self._registration.enter_context(cards.alive())
            self.server.listen(own_file("sock"), stop_if_unreachable=self.attended)
        except OSError as error:
            if self.attended:
                # Nobody could come back to it, and it would hold the tree for ever.
                raise
            self.notify(events.Noticed(f"no other terminal can reach this run: {explain(error)}", "warning"))
            return
        writer = CardWriter(name, self._kind, self._log)
        self._registration.callback(writer.stop)
        writer.start()

    def perform(self, request: RunRequest) -> RunReport:
        """Clients hear of the end last, when the tree is free and `sssf wait` can find the report."""
        self._kind = type(request).__name__
        try:
            report = job_for(request)(self, self.controls)
        except BaseException as error:
            self._end(events.RunAborted.by(error))
            raise
        if self._records:
            with suppress(*EXPECTED):
                endings.save(self._records, report)
        self._end(events.RunEnded(report))
        return report

    def _end(self, last: events.Event) -> None:
        self._log.add(last)
        self._log.close()
        self._registration.close()
        self.server.close(_FOREGROUND_LINGER_SECONDS if self._observer else _LINGER_SECONDS)
