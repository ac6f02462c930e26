"""Others' edits that could not be told apart from the agent's, and that the agent has since wiped.

Nothing overlaps an edit that has gone. What must come back is the file as that edit left it.
"""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import groupby

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.change import Author
from sssf.core.base.model.diff import adds_a_block
from sssf.core.base.model.entry import Entry, Value, same
from sssf.core.base.model.merge import Conflict, keeping_both
from sssf.core.base.system.witness.writes import LARGEST_COPY
from sssf.core.guard.authors.steps import Merge, Part, Separation, separate
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.store import Store

# Whether what its first content adds to its third is gone from its second.
IsWiped = Callable[[bytes, bytes, bytes], object]
_MOST_BLOCKS = 20


class WipedEdits:
    def __init__(self, snapshot: Snapshot, store: Store, is_wiped: IsWiped) -> None:
        self._snapshot = snapshot
        self._store = store
        self._is_wiped = is_wiped
        self._is_gone = lru_cache(1024)(self._compare)
        self._is_large = lru_cache(1024)(self._brings_a_block)
        self._joined = lru_cache(1024)(partial(keeping_both, blobs=store))

    def separate(self, path: str, base: Value, parts: Sequence[Part], merge: Merge) -> Separation:
        """Like `steps.separate`, for a file."""
        result = Separation(base)
        # Others' latest edits, and the blocks that they wrote before those.
        edits: list[Part] = []
        blocks: deque[Part] = deque(maxlen=_MOST_BLOCKS)
        for is_others, group in groupby(parts, key=lambda part: part.author is Author.OTHER):
            stretch = list(group)
            result = separate(result, stretch, merge)
            if is_others and self._discards_both(path, stretch, result):
                result, edits = Separation(stretch[-1].after, covered=result.covered), []
                blocks.clear()
            elif is_others:
                blocks += filter(self._is_large, edits)
                edits = stretch
            elif own := [part for part in stretch if not part.is_ours]:
                left = (own[-1].after, stretch[-1].after)
                is_wholesale = own[-1].after is None or own[-1].command.startswith("git ")
                standing = self._still_in(own[0].before, [*blocks, *edits])
                gone = (edit for edit in standing if all(self._is_gone(edit.after, now, edit.before) for now in left))
                result.wiped += (edit for edit in gone if is_wholesale or self._is_large(edit))
                self._rescue(path, result, edits[-1].after if edits else base, own[0].before, left)
        return result

    def _still_in(self, found: Value, edits: list[Part]) -> list[Part]:
        """What their author took out again before the agent came to the file, the agent has not wiped."""
        return [edit for edit in edits if not self._is_gone(edit.after, found, edit.before)]

    def _discards_both(self, path: str, edits: list[Part], result: Separation) -> bool:
        """Whether someone has put the file back to HEAD. If the agent had wiped their work, that is still a loss."""
        committed, now = self._snapshot.committed(path), edits[-1].after
        if not (result.overlapping and committed and isinstance(now, Entry) and now.oid == committed.oid):
            return False
        return not result.wiped and not self._is_gone(result.without_agent, edits[0].before, committed)

    def _rescue(self, path: str, result: Separation, edited: Value, found: Value, left: tuple[Value, Value]) -> None:
        """`edited` is the last version by others. The agent `found` one, and `left` another; then any revert."""
        standing = self._still_in(found, result.overlapping)
        if wiped := [edit for edit in standing if all(self._has_wiped(path, edit, now, result) for now in left)]:
            result.wiped += wiped
            result.without_agent = self._with_both(path, result.without_agent, edited, result.wiped)
            result.overlapping = []
        # The agent removed the file, someone made it anew, and the agent has wiped that too.
        removed = [part.before for part in result.covered if part.before and part.after is None]
        if removed and all(self._is_gone(result.without_agent, now, self._snapshot.committed(path)) for now in left):
            for older in reversed(removed):
                result.without_agent = self._with_both(path, older, result.without_agent, result.wiped)
            result.covered = []

    def _has_wiped(self, path: str, edit: Part, now: Value, result: Separation) -> bool:
        """An agent that rewrites a line or two of an edit, and leaves the rest of the file, is only working on."""
        if not self._is_gone(edit.after, now, edit.before):
            return False
        if same(now, edit.before) or same(now, result.without_agent) or self._is_large(edit):
            return True
        return self._is_gone(edit.after, now, self._snapshot.committed(path))

    def _brings_a_block(self, edit: Part) -> bool:
        with suppress(*EXPECTED):
            if _can_be_read(edit.before, edit.after):
                return adds_a_block(self._content(edit.before), self._content(edit.after))
        return False

    def _with_both(self, path: str, older: Value, newer: Value, wiped: list[Part]) -> Value:
        """The newer version, with any uncommitted work that only the older has. If they cannot be one, the older."""
        committed = self._snapshot.committed(path)
        if not isinstance(older, Entry) or not isinstance(newer, Entry) or "/.git/" in f"/{path}":
            return newer
        pieces = [(older, committed), *((edit.after, edit.before) for edit in wiped)]
        if not any(self._is_gone(work, newer, base) for work, base in pieces):
            return newer
        with suppress(Conflict, *EXPECTED):
            return self._joined(committed, older, newer)
        return older

    def _compare(self, work: Value, now: Value, base: Value) -> bool:
        with suppress(*EXPECTED):
            if _can_be_read(work, now, base):
                return bool(self._is_wiped(*map(self._content, (work, now, base))))
        return False

    def _content(self, version: Value) -> bytes:
        return self._store.read(version.oid) if isinstance(version, Entry) else b""


def _can_be_read(*versions: Value) -> bool:
    return all(each.oid and each.size <= LARGEST_COPY for each in versions if isinstance(each, Entry))
