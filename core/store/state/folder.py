"""One work tree's state folder, which can be read and cleaned even when the work tree is gone."""

from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Self

from sssf.core.base.errors import StoreError
from sssf.core.store.state import locks, places
from sssf.core.store.state.ledger import Ledger
from sssf.core.store.tree.archive import Archive
from sssf.core.store.tree.store import Store

FORMAT = 1


class StateFolder:
    def __init__(self, state: Path) -> None:
        self.state = state
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._check_format()
        self.store = Store(state / "store", self._sibling_stores)
        self.ledger = Ledger(state / "ledger.db")

    def _check_format(self) -> None:
        marker = self.state / "format"
        found = marker.read_text().strip() if marker.exists() else ""
        if not found:
            marker.write_text(f"{FORMAT}\n")
        elif not found.isdigit() or int(found) > FORMAT:
            raise StoreError(
                f"{self.state} was written by a newer sssf (format {found}; this reads {FORMAT}). Upgrade."
            )

    def _sibling_stores(self) -> list[Path]:
        known = places.known_places()
        if not (own := known.pop(self.state, None)):
            return []
        return [folder / "store" for folder, place in known.items() if place.common_dir == own.common_dir]

    @cached_property
    def archive(self) -> Archive:
        return Archive(self.state / "snapshots.db", self.store)

    def is_busy(self) -> bool:
        return bool(locks.holders_of(self.state))

    def records_lock(self) -> AbstractContextManager[None]:
        """A short lock that is waited for. It orders outbox commands, and keeps clean-up away from them."""
        return locks.waiting_for(self.state / "desk.lock")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.store.close()
        self.ledger.close()
        if "archive" in self.__dict__:
            self.archive.close()
