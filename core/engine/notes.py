"""What an agent has yet to be told. Its hooks, or its next prompt, take it to the model."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from sssf.core.base.errors import EXPECTED
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.protocol.commands import Comment
from sssf.core.base.text import visible
from sssf.core.config.loading import Config
from sssf.core.store.state.documents import RunRecord
from sssf.core.store.state.ledger import Ledger

_MOST_PATHS = 40
_MOST_NOTES = 200
_COMMENTS = "The operator reviewed your changes and asks for the following."
_AFTER_A_REVERT = "Read a file again before you edit it, and do not report what was reverted as your work."
_DECISIONS = {
    "revert": f"Your changes to these were reverted, and are gone: {{}}. {_AFTER_A_REVERT}",
    "revert_hunk": f"Part of your change to {{}} was reverted. {_AFTER_A_REVERT}",
    "redo": f"Your changes to these were reverted again: {{}}. {_AFTER_A_REVERT}",
    "undo": "The operator took back their last revert or rewind, which changes these again: {}.",
    "rewind": f"The operator rewound these to how they were earlier: {{}}. {_AFTER_A_REVERT}",
    "restore": f"The operator restored an earlier version of these: {{}}. {_AFTER_A_REVERT}",
    "edit": "The operator edited {}. Read it again before you edit it.",
    "allow": "The operator now allows you to write {}.",
}


def about_boundary(boundary: Boundary, config: Config) -> str:
    """An agent that knows its boundary seldom breaks it."""
    sentences = [f"In the repository you may write: {boundary.summary}."]
    if barred := config.without_sssf_names((*boundary.protected, *boundary.forbidden)):
        sentences.append(f"Leave alone: {', '.join(barred)}.")
    if not boundary.may_commit:
        sentences.append("Do not commit, switch branches, stash or reset.")
    elif config.checkout:
        sentences.append("Do not stash: other worktrees share the stash.")
    return " ".join(sentences)


def about_comments(comments: Iterable[Comment]) -> str:
    lines = [_COMMENTS]
    for comment in comments:
        lines += ["", f"{comment.path}:{comment.line}" if comment.line else comment.path or "In general"]
        if comment.quoted:
            lines.append(f"> {comment.quoted}")
        lines.append(comment.text)
    return "\n".join(lines)


class AgentNotes:
    """Kept in the run's record, since the conversation may go on in a later phase or a resumed run."""

    def __init__(self, run: RunRecord, agent: str) -> None:
        self._run = run
        self._agent = agent

    def tell(self, text: str) -> None:
        """The agent of this phase."""
        self._add(self._agent, text)

    def tell_of(self, decision: str, paths: Sequence[str]) -> None:
        """Every agent of the run, if the decision is one that changes what they believe about the tree."""
        if decision not in _DECISIONS or not paths:
            return
        listed = ", ".join(map(visible, paths[:_MOST_PATHS]))
        if len(paths) > _MOST_PATHS:
            listed += f" and {len(paths) - _MOST_PATHS} more (see `git status`)"
        for agent in {self._agent, *self._run.conversations}:
            self._add(agent, _DECISIONS[decision].format(listed))

    def _add(self, agent: str, text: str) -> None:
        """A note that is repeated moves to the end, since their order says how things stand."""
        earlier = [note for note in self._run.notes.get(agent, []) if note != text]
        self._run.notes[agent] = [*earlier[-_MOST_NOTES:], text]

    @property
    def has_comments(self) -> bool:
        return any(note.startswith(_COMMENTS) for note in self._run.notes.get(self._agent, []))

    def take(self) -> str:
        """All that is waiting, or nothing."""
        return as_text(list(_summed_up(self._run.notes.pop(self._agent, []))))

    def take_some(self, room: int) -> list[str]:
        """As many as fit in so many characters. The rest wait, as does the end of one that is too long by itself."""
        waiting = list(_summed_up(self._run.notes.pop(self._agent, [])))
        if waiting and len(waiting[0]) > room:
            waiting[:1] = [f"{waiting[0][:room]} (continued in the next note)", f"(continued) {waiting[0][room:]}"]
        taken = waiting[:1]
        while len(taken) < len(waiting) and len(as_text(waiting[: len(taken) + 1])) <= room:
            taken.append(waiting[len(taken)])
        self.put_back(waiting[len(taken) :])
        return taken

    def put_back(self, notes: list[str]) -> None:
        """These go before all that is waiting."""
        if notes:
            later = (note for note in self._run.notes.get(self._agent, []) if note not in notes)
            self._run.notes[self._agent] = [*notes, *later]


def as_text(notes: list[str]) -> str:
    return "\n\n".join(f"[sssf] {note}" for note in notes)


def _summed_up(notes: list[str]) -> Iterator[str]:
    """Notes of one decision that follow each other become one."""

    def frame_of(note: str) -> list[str]:
        frames = (template.split("{}") for template in _DECISIONS.values())
        return next(([head, tail] for head, tail in frames if note.startswith(head) and note.endswith(tail)), [])

    for frame, alike in groupby(notes, frame_of):
        if frame:
            head, tail = frame
            yield head + ", ".join(note.removeprefix(head).removesuffix(tail) for note in alike) + tail
        else:
            yield from alike


def tell_when_resumed(ledger: Ledger, run: str, restored: Sequence[str]) -> None:
    """Leave a note for the agent of a run that is not live. The paths are back already, so failing stops nothing."""
    with suppress(*EXPECTED):
        for stored in ledger.find(kind=RunRecord.KIND, id=run):
            if (record := ledger.get(RunRecord, run)) and record.conversations:
                AgentNotes(record, next(iter(record.conversations))).tell_of("restore", restored)
                ledger.save(record, stored.state)
