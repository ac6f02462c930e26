"""Each live run keeps a card, a small file with its status, so that listing runs needs no answer from any of them.

The run holds a lock beside its card. The kernel drops that when the process dies, which tells a stale card.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import field
from pathlib import Path

from sssf.core.base.json_file import JsonFile
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.system.sockets import live_folder, own_file, remove_own_file


@dataclass(frozen=True)
class Card:
    """`kind` names the request's class. `needs` says why the run waits for a person, if it does.

    `paths` are the first of its changed `files`.
    """

    name: str
    pid: int
    run_id: str
    root: str
    kind: str = ""
    title: str = ""
    agent: str = ""
    phase: str = ""
    state: str = "working"
    needs: str = ""
    files: int = 0
    paths: list[str] = field(default_factory=list)
    breaches: int = 0
    losses: int = 0
    cost: float = 0
    started: float = 0
    # The run that it was before it followed its agent into another work tree.
    first_run_id: str = ""

    @property
    def socket(self) -> Path:
        return live_folder() / f"{self.name}.sock"

    def write(self) -> None:
        _FILE.write(live_folder() / f"{self.name}.json", self)

    @property
    def is_live(self) -> bool:
        return _is_alive(self.name)

    def wait_for_end(self) -> None:
        with suppress(FileNotFoundError), (live_folder() / f"{self.name}.lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)


_FILE = JsonFile(Card)


@contextmanager
def alive() -> Iterator[str]:
    """Marks this process's files in the live folder as those of a live run, and removes them at the end."""
    path = own_file("lock")
    with path.open("wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield path.stem
        finally:
            _remove(path.stem)


def _remove(name: str) -> None:
    # The lock goes last, since whoever finds it gone takes the run to have ended.
    for path in sorted(live_folder().glob(f"{name}.*"), key=lambda path: path.suffix == ".lock"):
        with suppress(OSError):
            remove_own_file(path)


def _is_alive(name: str) -> bool:
    try:
        with (live_folder() / f"{name}.lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    return False


def clear_away_stale() -> None:
    """Remove the cards, sockets and socket folders of killed runs. A run has its lock before it has a socket."""
    for name in {path.stem for ending in ("json", "sock") for path in live_folder().glob(f"*.{ending}")}:
        if not _is_alive(name):
            _remove(name)


def live_cards() -> list[Card]:
    """Oldest first."""
    clear_away_stale()
    cards = filter(None, map(_FILE.read, live_folder().glob("*.json")))
    return sorted(cards, key=lambda card: card.started)


def cards_at(root: Path) -> list[Card]:
    """Those of the runs in this work tree, oldest first."""
    return [card for card in live_cards() if card.root == str(root)]
