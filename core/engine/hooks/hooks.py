"""The run's side of an agent's hooks: checkpoints, attribution, refusals and notes.

Hooks fail open, and the agent can reach their socket. So no verdict rests on them, and they carry no decision.
"""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from sssf.core.agents.hook_events import HookEvent, HookKind, keep_going
from sssf.core.agents.hook_kits import KITS
from sssf.core.agents.transcript import Transcript
from sssf.core.base.protocol.activity import AgentActivity, Turn
from sssf.core.base.protocol.events import Noticed
from sssf.core.base.protocol.terminal import KeyKind
from sssf.core.base.text import storable
from sssf.core.engine.hooks.authorship import HookAuthorship
from sssf.core.engine.hooks.calls import PlacedCall
from sssf.core.engine.hooks.socket import LONGEST_MESSAGE, HookSocket
from sssf.core.engine.hooks.turns import Turns
from sssf.core.engine.hooks.whereabouts import Whereabouts
from sssf.core.engine.live import blocked_edits
from sssf.core.engine.notes import as_text
from sssf.core.engine.phase import Phase
from sssf.core.guard.authors.attribution import NO_OTHER_CALL, OpenCall
from sssf.core.store.state.checkpoints import Moment

_TRANSCRIPT_EVERY = 0.3
_REFUSES_WITHIN = 15.0
# In characters. Claude Code passes on only a preview of over 10,000, and Codex cuts at 2,500 tokens.
_LONGEST_ANSWER = 6000


class Hooks:
    """For one launch of a CLI. Start it with `argv(...)` and `env`, and close this when it has ended.

    `introduction` is told to the model before its first request, and again when its conversation starts afresh.
    With `whereabouts`, a hook from another work tree sets `moved_to`, and all hooks then wait for `move_to`.
    """

    def __init__(
        self,
        root: Path,
        coding_agent: str,
        *,
        interactive: bool = False,
        block_edits: bool = False,
        introduction: str = "",
        whereabouts: Whereabouts | None = None,
        on_prompt: Callable[[str], None] = lambda prompt: None,
    ) -> None:
        self._whereabouts = whereabouts
        self._on_prompt = on_prompt
        self.moved_to: Path | None = None
        self._not_followed: set[Path] = set()
        self._conversation = ""
        self._started = 0.0
        # Notes that went with a prompt, which the person may yet take back before a request has carried them.
        self._notes_in_doubt: list[str] = []
        self._socket = HookSocket(root, self._answer)
        self._kit = KITS[coding_agent](self._socket.folder, interactive)
        self._turns = Turns(self._kit.omits_failed_edits)
        self._authorship = HookAuthorship(self._kit, self._turns, self._socket.folder)
        self._block_edits = block_edits
        self._introduction = introduction
        self._is_introduced = False
        self._is_closed = False
        self._writers: list[OpenCall] = []
        self._transcript: Transcript | None = None
        self._transcript_due = 0.0
        self._turn_id = ""
        self._prompt = ""
        self.activity = AgentActivity()
        self.refused_calls: set[str] = set()
        # It is given each event, and the message that it was read from.
        self.on_event: Callable[[HookEvent, bytes], None] = lambda event, message: None
        self._has_a_phase = False

    def move_to(self, phase: Phase) -> None:
        """Hooks wait for the first call. Call it again to follow an agent that stays alive into the next phase."""
        if not self._has_a_phase:
            # The CLI may have been started, and have refused a flag, before a long snapshot.
            self._started = time.monotonic()
        self._has_a_phase = True
        self._phase = phase
        self.moved_to = None
        phase.attach(self)
        phase.notify(self.activity)
        phase.attribute_to(self._writers)

    def stay(self) -> None:
        """The work tree that the agent has moved to cannot be followed."""
        self._not_followed.add(self.moved_to or Path())

    def do_without_refused_flag(self, output: str) -> bool:
        """After a start that failed: whether this output blames a flag of ours. If so, `argv` leaves it out."""
        kit = self._kit
        has_done_nothing = not self.is_live and time.monotonic() < self._started + _REFUSES_WITHIN
        if not (has_done_nothing and kit.refusable_flag and kit.refusable_flag in output) or kit.is_flag_refused:
            return False
        kit.is_flag_refused = True
        self._phase.warn(kit.refusal_notice)
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._is_closed = True
        self._socket.close()
        if self._has_a_phase:
            self._phase.notify(replace(self.activity, turn=Turn.IDLE))

    @property
    def folder(self) -> Path:
        return self._socket.folder

    @property
    def env(self) -> dict[str, str]:
        return self._kit.environment

    def argv(self, command: Sequence[str]) -> list[str]:
        self._started = time.monotonic()
        return self._kit.argv(command)

    @property
    def is_live(self) -> bool:
        return self.activity.hooks_live

    @property
    def in_turn(self) -> bool:
        return self.activity.turn is not Turn.IDLE

    @property
    def turns(self) -> int:
        return self.activity.turns

    def awaits_a_prompt(self) -> None:
        """The CLI was started with no argument that could be one."""
        self._authorship.may_be_prompted = False
        self._announce(self._turns.state, self.is_live)

    def hear_key(self, kind: KeyKind, pressed: float) -> None:
        """The person typed on the agent's terminal, at this `time.monotonic` value."""
        self._authorship.may_be_prompted |= kind is KeyKind.SUBMIT
        if self.activity.turn is Turn.PERMISSION and kind is not KeyKind.MOVE:
            # They have answered the CLI's question. No hook says so until the call has ended.
            self._turns.asking.clear()
        elif self.is_live and (kind is KeyKind.SUBMIT or not self.in_turn):
            self._authorship.note_key(self._phase, pressed)
        self._announce(self._turns.state, self.is_live)

    def interests(self) -> Mapping[int, int]:
        return {} if self._is_closed else self._socket.interests()

    def due(self) -> float | None:
        times = [self._transcript_due if self._transcript else None, self._authorship.due]
        if self._socket.has_held and not self.moved_to:
            times.append(0)
        return None if self._is_closed else min((each for each in times if each is not None), default=None)

    def attend(self, ready: set[int]) -> None:
        if self._is_closed:
            return
        if not self.moved_to:
            self._socket.answer_held()
        self._socket.attend(ready)
        if self._transcript and time.monotonic() >= self._transcript_due:
            self._transcript_due = time.monotonic() + _TRANSCRIPT_EVERY
            if self._kit.has_turn_ended(self._transcript, self._turn_id):
                self._take_back_notes()
                self._end_turn(None)
                self._announce(self._turns.state)
        # For a call that has ended this waits until its hook is answered, so the model's next request hides the cost.
        self._attribute()

    def _answer(self, message: bytes) -> bytes | None:
        if len(message) > LONGEST_MESSAGE:
            return self._answer_unread(message)
        if not (event := HookEvent.parse(message)):
            return b""
        self.moved_to = self.moved_to or self._other_work_tree(event)
        if self.moved_to:
            return None
        self.on_event(event, message)
        refusal = ""
        if event.kind is HookKind.ASKING:
            self._turns.asking.add(event.subagent)
        elif event.kind is not HookKind.OTHER:
            self._turns.asking.discard(event.subagent)
        if not event.subagent and (event.kind is HookKind.BEFORE_CALL or event.name == "Stop"):
            self._note_reply(event)
        match event.kind:
            case HookKind.FRESH_START:
                self._is_introduced = False
            case HookKind.PROMPT if not event.subagent:
                self._begin_turn(event)
            case HookKind.BEFORE_CALL:
                refusal = self._begin_call(event)
            case HookKind.AFTER_CALL:
                self._turns.call_ended(event)
                self._explain_fence(message)
            case HookKind.AFTER_CALLS | HookKind.SUBAGENT_ENDED:
                self._turns.calls_ended(event.subagent)
            case HookKind.TURN_ENDED if not event.subagent:
                # The model has made requests that no note could reach, so its reply may claim what is gone.
                has_missed_notes = event.name == "Stop" and self._kit.polls_without_hooks and self._turns.writers
                if has_missed_notes and (notes := self._take_notes(event)):
                    return keep_going(notes)
                self._end_turn(event.tasks)
        self._announce(self._turns.state)
        # What a subagent is told never reaches the conversation that started it.
        can_tell = event.kind in self._kit.carries_notes and not event.subagent
        return event.answer(refusal, self._take_notes(event) if can_tell else "")

    def _other_work_tree(self, event: HookEvent) -> Path | None:
        if not self._whereabouts or event.subagent or not event.folder or event.kind not in self._kit.says_where:
            return None
        whereabouts = self._whereabouts
        there = whereabouts.home if self._kit.leaves_its_worktree(event) else whereabouts.work_tree_of(event.folder)
        if not there and not self._not_followed.intersection((Path(event.folder), *Path(event.folder).parents)):
            self._not_followed.add(Path(event.folder))
            self._phase.warn(
                f"the agent has moved to {event.folder}, outside this repository, where it has no boundary"
            )
        return None if there == self._phase.run.config.root or there in self._not_followed else there

    def _note_reply(self, event: HookEvent) -> None:
        """The model has answered a request, which may be in a turn that no prompt's hook began."""
        self._notes_in_doubt = []
        self._conversation = event.conversation or self._conversation
        if event.kind is HookKind.BEFORE_CALL and not self._transcript:
            self._follow_transcript(event)

    def _follow_transcript(self, event: HookEvent) -> None:
        if self._kit.interactive:
            self._turn_id = event.turn_id
            self._transcript = Transcript(event.transcript) if event.transcript else None

    def _answer_unread(self, part: bytes) -> bytes:
        """A call that is too long to read may be an edit outside the boundary, so `block_edits` refuses it."""
        problem = f"over the limit of {LONGEST_MESSAGE >> 20} MiB"
        if self._block_edits and re.search(rb'"hook_event_name"\s*:\s*"PreToolUse"', part):
            self._phase.warn(f"refused a tool call whose hook message was {problem}")
            call = HookEvent.parse(b'{"hook_event_name": "PreToolUse"}')
            assert call
            return call.answer(f"sssf refused this call, since it is {problem}. Write less at a time.", "")
        self._phase.warn(f"a hook's message was {problem}, and was not read")
        return b""

    def _begin_turn(self, event: HookEvent) -> None:
        self._take_back_notes()
        self._turns.begin(event.text)
        self._is_introduced |= self._introduction in event.text
        self._announce(Turn.WORKING)
        is_typed = not event.text.startswith("<task-notification>")
        self._prompt = storable(" ".join(event.text[:1000].split())) if is_typed else "a background task ended"
        self._phase.checkpoint(Moment.PROMPT, self._prompt)
        self._follow_transcript(event)
        if is_typed:
            self._on_prompt(event.text)
            if self._kit.interactive:
                self._phase.note_prompt(event.text)
                self._phase.begin_round()

    def _end_turn(self, tasks: tuple[str, ...] | None) -> None:
        if self._turns.is_open:
            if self._kit.interactive:
                # No file event tells of a write through mmap or an outside hard link.
                self._phase.real.refresh(everywhere=True)
            self._phase.checkpoint(Moment.TURN, self._prompt)
        self._turns.end(tasks)
        self._transcript = None

    def _begin_call(self, event: HookEvent) -> str:
        """Returns the reason for refusing it, if there is one."""
        phase = self._phase
        call = PlacedCall(event.call, phase.guard, phase.run.confinement, event.folder)
        can_block = self._block_edits and not event.has_begun
        if can_block and (rows := blocked_edits.blocked_by(phase.view, self._as_if_here(call.places), call.label)):
            self.refused_calls.add(event.call.id)
            phase.view.block(rows)
            for row in rows:
                text = f"Blocked an edit to {row.path}: {row.verdict.reason}"
                phase.notify(Noticed(text, "warning"))
                about = {"message": text, "level": "warning", "path": row.path, "call": call.label}
                phase.event("log", "blocked", about)
            return blocked_edits.refusal(rows, phase.guard.boundary.summary)
        is_new = self._turns.call_began(event, call.writer)
        self._announce(self._turns.state)
        if is_new:
            phase.checkpoint(Moment.TOOL, call.label)
        self._attribute()
        return ""

    def _as_if_here(self, places: list[Path]) -> list[Path]:
        """The boundary holds for an edit in any of the repository's work trees, such as a subagent's own."""
        if not self._whereabouts:
            return places
        root = self._phase.run.config.root
        tops = (self._whereabouts.work_tree_of(str(place.parent)) for place in places)
        return [root / place.relative_to(top) if top else place for place, top in zip(places, tops, strict=True)]

    def _explain_fence(self, result: bytes) -> None:
        """The fence reads a headless agent's output by itself, but not a terminal's."""
        if self._kit.interactive:
            for text in self._phase.run.confinement.refusals_in(result + b"\n"):
                self._phase.warn(text, "fence_refused")

    def _attribute(self) -> None:
        self._authorship.update(self._phase, self.is_live)
        writers = self._turns.writers
        if self.in_turn and self._kit.reports_calls_first and all(writer.paths is not None for writer in writers):
            writers.append(NO_OTHER_CALL)
        if writers == self._writers:
            return
        # Only a shell changes git's state, and git is asked only if its files have changed.
        had_shell = any(each.paths is None and each is not NO_OTHER_CALL for each in self._writers)
        for guard in self._phase.view.guards:
            guard.refresh(git=had_shell, losses_can_wait=True)
        self._phase.attribute_to(writers)
        self._writers = writers
        if not self._turns.writers:
            self._phase.note_end_of_calls()

    def _announce(self, turn: Turn, is_live: bool = True) -> None:
        earlier = self.activity
        self.activity = AgentActivity(
            is_live, turn, self._turns.count, self._authorship.may_be_prompted, self._conversation
        )
        if self.activity != earlier:
            self._phase.notify(self.activity)

    def _take_notes(self, event: HookEvent) -> str:
        self._phase.hear_witness()
        if self._introduction and not self._is_introduced:
            self._phase.notes.put_back([self._introduction])
        self._is_introduced = True
        notes = self._phase.notes.take_some(_LONGEST_ANSWER)
        if event.kind is HookKind.PROMPT and self._kit.interactive:
            self._notes_in_doubt = notes
        return storable(as_text(notes))

    def _take_back_notes(self) -> None:
        self._phase.notes.put_back(self._notes_in_doubt)
        self._notes_in_doubt = []
