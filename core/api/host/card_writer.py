"""Keeping a run's card up to date, on a thread of its own."""

import os
import threading
import time
from contextlib import suppress

from sssf.core.api.host.cards import Card
from sssf.core.base.protocol.event_log import EventLog
from sssf.core.base.protocol.events import State
from sssf.core.base.protocol.interactive import TerminalOpened
from sssf.core.base.protocol.run_state import RunState, whole_run

_MOST_PATHS = 2000
_PAUSE_SECONDS = 0.2


class CardWriter:
    def __init__(self, name: str, kind: str, log: EventLog) -> None:
        self._name = name
        self._kind = kind
        self._log = log
        self._state = RunState()
        self._reached = 0
        self._started = time.time()
        self._written: Card | None = None
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="card", daemon=True)

    def start(self) -> None:
        """Call once the run has started. The card is there when this returns."""
        self._update()
        self._thread.start()

    def stop(self) -> None:
        """Call once the log is closed."""
        self._ended.set()
        if self._thread.ident:
            self._thread.join()

    def _follow(self) -> None:
        while self._log.wait_for_more(self._reached) and not self._ended.is_set():
            began = time.monotonic()
            self._update()
            self._ended.wait(max(_PAUSE_SECONDS, 20 * (time.monotonic() - began)))

    def _update(self) -> None:
        for logged in self._log.after(self._reached):
            self._state.absorb(logged.event, logged.at)
            self._reached = logged.number
        if (card := self._card()) != self._written:
            # A full disk must not stop the run.
            with suppress(OSError):
                card.write()
                self._written = card

    def _card(self) -> Card:
        state = self._state
        changes = whole_run(state.earlier_changes, state.changes)
        paths = [change.path for change in changes if change.stands]
        agent = state.phase.started.boundary.agent if state.phase else ""
        terminal = state.latest(TerminalOpened)
        return Card(
            name=self._name,
            pid=os.getpid(),
            run_id=state.run_id,
            root=state.root,
            kind=self._kind,
            title=state.title[:500],
            agent=terminal.program if terminal else agent,
            phase=state.phase.started.name if state.phase else "",
            state=State.RUNNING if state.watching and state.state is State.REVIEW else state.state,
            needs=state.needs,
            files=len(paths),
            paths=paths[:_MOST_PATHS],
            breaches=state.open_breaches,
            losses=sum(change.is_open_loss for change in changes),
            cost=sum(phase.cost for phase in state.phases),
            started=self._started,
            first_run_id=state.first_run_id,
        )
