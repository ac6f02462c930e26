"""What an agent has yet to be told. Its hooks, or its next prompt, take it to the model."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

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
        return "\n\n".join(f"[sssf] {note}" for note in self._run.notes.pop(self._agent, []))


def tell_when_resumed(ledger: Ledger, run: str, restored: Sequence[str]) -> None:
    """Leave a note for the agent of a run that is not live. The paths are back already, so failing stops nothing."""
    with suppress(*EXPECTED):
        for stored in ledger.find(kind=RunRecord.KIND, id=run):
            if (record := ledger.get(RunRecord, run)) and record.conversations:
                AgentNotes(record, next(iter(record.conversations))).tell_of("restore", restored)
                ledger.save(record, stored.state)
