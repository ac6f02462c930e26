"""Measuring one edit of the user's by itself, in a file that the agent has written too."""

from contextlib import suppress
from functools import lru_cache

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.diff import adds_a_block, is_binary
from sssf.core.base.model.entry import Delta, Entry
from sssf.core.base.system.own_files import read_start
from sssf.core.guard.loss.similarity import LARGEST_TEXT, lines_of, what_is_gone
from sssf.core.store.tree.hashing import algorithm_of
from sssf.core.store.tree.store import Store

# How many lines of the work are looked for among those that the agent had written.
_MOST_TRACED = 20


class Pieces:
    def __init__(self, root: str, store: Store) -> None:
        self._root = root
        self._store = store
        self.is_text = lru_cache(1024)(lambda edit: self._texts_of(edit) is not None)
        self.is_large = lru_cache(1024)(lambda edit: bool((texts := self._texts_of(edit)) and adds_a_block(*texts)))
        self.is_gone = lru_cache(1024)(self._measure)
        self.without_removed = lru_cache(64)(self._take_out_removed)

    def _measure(self, file: Delta, edit: Delta, *committed: str | None) -> bool:
        """Whether the change to `file` took away what the edit added, other than lines of the `committed` versions."""
        if not (texts := self._texts_of(edit)) or any(
            side.size > LARGEST_TEXT for side in (file.old, file.new) if side
        ):
            return False
        before, after = texts
        with suppress(*EXPECTED):
            now = read_start(f"{self._root}/{file.path}", LARGEST_TEXT) if file.new and file.new.has_bytes else b""
            known = b"\n".join((before, *map(self._store.read, filter(None, committed))))
            return what_is_gone(after, now, known) > what_is_gone(after, self._content(file.old), known)
        return False

    def _take_out_removed(self, work: Entry, edits: tuple[Delta, ...], *committed: str | None) -> Entry:
        """The work without the lines that its owner removed in these edits, even after the agent had edited them."""
        with suppress(*EXPECTED):
            text = self._content(work) if work.size <= LARGEST_TEXT else b""
            own = set(lines_of(text)).difference(*(lines_of(self._store.read_or_empty(oid)) for oid in committed))
            removed: set[bytes] = set()
            for texts in filter(None, map(self._texts_of, edits)):
                before, after = (set(lines_of(each)) for each in texts)
                # A line that the agent had edited was removed in its new form, which the work does not have.
                removed_of_agents = b"\n".join(before - after - own)
                absent = list(own - before - after)[:_MOST_TRACED] if removed_of_agents else []
                removed |= {line for line in absent if not what_is_gone(line, removed_of_agents)}
                removed |= before & own
                removed -= after
            if removed:
                rest = b"".join(line for line in text.splitlines(keepends=True) if line.strip() not in removed)
                return self._store.hold_bytes(rest, work.mode, algorithm_of(work.oid))
        return work

    def _texts_of(self, edit: Delta) -> tuple[bytes, bytes] | None:
        with suppress(*EXPECTED):
            if all(side.size <= LARGEST_TEXT for side in (edit.old, edit.new) if side):
                texts = self._content(edit.old), self._content(edit.new)
                return None if any(map(is_binary, texts)) else texts
        return None

    def _content(self, version: Entry | None) -> bytes:
        return self._store.read(version.oid) if version and version.has_bytes else b""
