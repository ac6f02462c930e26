"""Reading from a run's checkpoints which prompt, tool call and program made each version of a file, and each line."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.change import Author
from sssf.core.base.model.diff import TextDiff, TextLines, is_binary
from sssf.core.base.model.entry import Delta, Entry, same
from sssf.core.base.model.merge import Conflict, carry_over
from sssf.core.base.model.origin import Origin
from sssf.core.store.state.checkpoints import Checkpoint, Moment, Writer
from sssf.core.store.tree.store import Store

# Lines are followed through one file's versions only while those add up to less than this.
_MOST_READ = 32 << 20


class Write(NamedTuple):
    """The agent's part of a step of the checkpoint `number`. `calls` are the checkpoints of its tool calls."""

    number: int
    delta: Delta
    origin: Origin
    calls: Sequence[int]
    # Someone else's edit is in the delta too.
    is_shared: bool = False


def writes_in(timeline: Sequence[Checkpoint], store: Store) -> Iterator[Write]:
    """Oldest first. Others' edits, and what sssf put back, are not among them."""
    last_call: Checkpoint | None = None
    for checkpoint in timeline:
        writers = _guessed_writers(checkpoint, last_call) if checkpoint.writers is None else checkpoint.writers
        steps = {step.path: step for step in checkpoint.steps}
        edits = {edit.path: edit for edit in checkpoint.adopted}
        for writer in writers:
            for path in writer.paths:
                step = _after_others_edit(steps[path], edits[path], store) if path in edits else steps[path]
                if not same(step.before, step.after):
                    yield Write(checkpoint.number, step, writer.origin, writer.calls, path in writer.shared)
        if checkpoint.moment is not Moment.SETTLED:
            last_call = checkpoint if checkpoint.moment is Moment.TOOL else None


def _guessed_writers(checkpoint: Checkpoint, last_call: Checkpoint | None) -> list[Writer]:
    """Release 0.1 noted none, so its steps go to the call that came last."""
    origin = Origin(Author.UNSURE, tool_call=last_call.label if last_call else "")
    paths = [] if checkpoint.moment is Moment.START else [step.path for step in checkpoint.steps]
    return [Writer(origin, [last_call.number] if last_call else [], paths)]


def _after_others_edit(step: Delta, edit: Delta, store: Store) -> Delta:
    try:
        return step._replace(before=carry_over(edit.old, edit.new, step.old, store))
    except (Conflict, *EXPECTED):
        return step


def origins_of_lines(writes: Sequence[Write], content: bytes, store: Store) -> list[Origin | None]:
    """For each line of `content`, what wrote it. `writes` are one file's, and `content` is that file after them.

    A version that comes back whole, as after `git stash pop`, has the origins that it had before.
    """
    lines = _Lines(b"", [])
    known: dict[str, _Lines] = {}
    if sum(write.delta.new.size for write in writes if write.delta.new) > _MOST_READ:
        return [None] * len(TextLines(content))
    for write in writes:
        for entry, origin in ((write.delta.old, None), (write.delta.new, write.origin)):
            oid = entry.oid if entry else ""
            if oid not in known:
                known[oid] = lines.changed_to(_text_of(entry, store), origin)
            lines = known[oid]
    return lines.changed_to(content, None).origins


def remover_of(writes: Sequence[Write], line: bytes, store: Store) -> Origin | None:
    """The last of one file's writes that left it with fewer of this line."""
    for write in reversed(writes):
        before, after = (
            _text_of(entry, store).splitlines(keepends=True) for entry in (write.delta.old, write.delta.new)
        )
        if after.count(line) < before.count(line):
            return write.origin
    return None


class _Lines(NamedTuple):
    content: bytes
    origins: list[Origin | None]

    def changed_to(self, content: bytes, origin: Origin | None) -> "_Lines":
        origins = list(self.origins)
        for span in reversed(TextDiff.between(self.content, content).spans):
            origins[span.old_start : span.old_end] = [origin] * (span.new_end - span.new_start)
        return _Lines(content, origins)


def _text_of(entry: Entry | None, store: Store) -> bytes:
    try:
        content = store.read(entry.oid) if entry and entry.has_bytes else b""
    except EXPECTED:
        return b""
    return b"" if is_binary(content) else content
