"""Which turn and calls are open, going by hooks, some of which never come."""

from collections.abc import Callable

from sssf.core.agents.hook_events import HookEvent
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.protocol.activity import Turn
from sssf.core.guard.authors.attribution import OpenCall


@dataclass
class _Call:
    """`task` is set once the call has returned, and its command runs on in the background."""

    writer: OpenCall | None
    subagent: str
    task: str = ""


class Turns:
    def __init__(self, omits_failed_edits: bool) -> None:
        self.count = 0
        # Who waits for an answer: a subagent, or with no name, the main conversation.
        self.asking: set[str] = set()
        self.is_open = False
        self._forgets_failed_edits = omits_failed_edits
        self._calls: dict[str, _Call] = {}

    @property
    def state(self) -> Turn:
        """A subagent's calls may come after the turn that started it has ended."""
        if not self.is_open and all(call.task for call in self._calls.values()):
            return Turn.IDLE
        return Turn.PERMISSION if self.asking else Turn.WORKING

    @property
    def is_calling(self) -> bool:
        """Whether a call is open that has not gone into the background."""
        return any(not call.task for call in self._calls.values())

    @property
    def writers(self) -> list[OpenCall]:
        return [call.writer for call in self._calls.values() if call.writer]

    def begin(self, prompt: str) -> None:
        """The end of a background task arrives as a prompt that names it."""
        self._close(lambda call: f"<task-id>{call.task}</task-id>" in prompt if call.task else not call.subagent)
        self.count += 1
        self.is_open = True

    def end(self, tasks: tuple[str, ...] | None) -> None:
        """`tasks` are those still running in the background, if that is known."""
        self.is_open = False
        self.asking.discard("")
        if tasks is None:
            self.asking.clear()
            self._close(lambda call: not call.task)
        else:
            self._close(lambda call: call.task not in tasks if call.task else not (call.subagent and tasks))

    def call_began(self, event: HookEvent, writer: OpenCall | None) -> bool:
        """Returns whether it is new. An ACP agent may announce a call, and then ask about it."""
        is_new = event.call.id not in self._calls
        # A patch that is typed as a shell command takes that command's place.
        self._calls.pop(event.parent_call, None)
        if self._forgets_failed_edits:
            self._close(lambda call: call.subagent == event.subagent and bool(call.writer and call.writer.paths))
        self._calls[event.call.id] = _Call(writer, event.subagent)
        self.is_open |= not event.subagent
        return is_new

    def call_ended(self, event: HookEvent) -> None:
        call = self._calls.pop(event.call.id, None)
        if call and event.task:
            self._calls[event.call.id] = _Call(call.writer, call.subagent, event.task)

    def calls_ended(self, subagent: str) -> None:
        self._close(lambda call: call.subagent == subagent and not call.task)

    def _close(self, is_over: Callable[[_Call], bool]) -> None:
        self._calls = {name: call for name, call in self._calls.items() if not is_over(call)}
