"""A work tree and the private folder that holds its state."""

import fcntl
import getpass
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self

from sssf.core.errors import BusyError, StoreError, UsageError
from sssf.core.history.rows import Checkout
from sssf.core.history.writer import Trace
from sssf.core.state.ledger import OPEN, Ledger
from sssf.core.text import storable
from sssf.core.tree.archive import Archive
from sssf.core.tree.git import command as git
from sssf.core.tree.store import Store

FORMAT = 1


def state_folder(root: Path) -> Path:
    if not (home := os.environ.get("SSSF_STATE_DIR")):
        import platformdirs

        home = platformdirs.user_state_dir("sssf")
    name = re.sub(r"[^\w.-]", "_", root.name, flags=re.ASCII)[:40]
    return Path(home).expanduser().resolve() / f"{name}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:12]}"


def find_root(start: Path | None = None) -> Path:
    """The nearest work tree. One with an unfinished run counts even if the agent removed its .git."""
    here = (start or Path.cwd()).resolve()
    for folder in (here, *here.parents):
        if os.path.lexists(folder / ".git") or (state_folder(folder) / "active").exists():
            return folder
    raise UsageError(f"{here} is not in a git repository. Go to one, or run `git init`.")


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root, self.state = root, state_folder(root)
        if self.state.is_relative_to(root):
            raise UsageError(f"the state folder {self.state} is inside the work tree. Point SSSF_STATE_DIR elsewhere.")
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        marker = self.state / "format"
        found = marker.read_text().strip() if marker.exists() else ""
        if not found:
            marker.write_text(f"{FORMAT}\n")
        elif not found.isdigit() or int(found) > FORMAT:
            raise StoreError(
                f"{self.state} was written by a newer sssf (format {found}; this reads {FORMAT}). Upgrade."
            )
        self.store = Store(self.state / "store")
        self.ledger = Ledger(self.state / "ledger.db")
        # The folder that all of the repository's work trees share.
        self.shared = self.state
        self.trace_path = self.shared / "trace.db"

    @cached_property
    def archive(self) -> Archive:
        return Archive(self.state / "snapshots.db", self.store)

    @property
    def checkout(self) -> Checkout:
        return Checkout(self.state.name, str(self.root))

    def open_trace(self) -> Trace:
        """The repository's trace, in which a run that is started is noted as this work tree's. Close it afterwards."""
        return Trace(self.trace_path, self.checkout)

    @cached_property
    def algorithm(self) -> str:
        return git.locate(str(self.root)).algorithm

    @cached_property
    def actor(self) -> str:
        """Who is deciding. This is attribution, not authentication."""
        if os.environ.get("CI", "").lower() not in ("", "0", "false"):
            return "ci"
        return storable(git.setting(self.root, "user.email") or getpass.getuser())

    @cached_property
    def engineer(self) -> str:
        return os.environ.get("ENGINEER_NAME") or git.setting(self.root, "user.name") or getpass.getuser()

    @contextmanager
    def exclusive(self, holder: str, recovering: bool = False) -> Iterator[None]:
        """The right to change the tree. The kernel drops the lock when its process dies."""
        active = self.state / "active"
        with (self.state / "lock").open("a+") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.seek(0)
                raise BusyError(f"{lock.read() or 'another sssf'} is using this work tree. Wait, or end it.") from None
            if not recovering:
                self._refuse_unfinished()
            try:
                os.ftruncate(lock.fileno(), 0)
                os.write(lock.fileno(), f"{holder} (process {os.getpid()})".encode())
                active.touch()
            except OSError:
                # These two are courtesies, and a recovery must still start on a full disk.
                if not recovering:
                    raise
            try:
                yield
            finally:
                if not self.ledger.find(state=OPEN):
                    active.unlink(missing_ok=True)

    def _refuse_unfinished(self) -> None:
        if unfinished := self.ledger.find(state=OPEN):
            what = f"run {unfinished[0].run}" if unfinished[0].run else "a change to the tree"
            raise BusyError(
                f"{what} was interrupted, and the tree may still hold its breaches. "
                "Run `sssf recover` to roll them back, or `sssf recover --keep` to keep the tree as it is."
            )

    def refuse_if_interrupted(self) -> None:
        """Also if a run is under way, which the lock then names."""
        if self.ledger.find(state=OPEN):
            with self.exclusive("a new run"):
                pass

    def is_busy(self) -> bool:
        """Whether the process that last took the lock still has it. Asking never takes it."""
        import psutil

        lock = self.state / "lock"
        holder = re.search(r"\(process (\d+)\)$", lock.read_text()) if lock.exists() else None
        try:
            return bool(holder and any(f.path == str(lock) for f in psutil.Process(int(holder[1])).open_files()))
        except psutil.Error:
            return False

    @contextmanager
    def desk(self) -> Iterator[None]:
        """A short lock that is waited for. It orders outbox commands, and keeps clean-up away from them."""
        with (self.state / "desk.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.store.close()
        self.ledger.close()
        if "archive" in self.__dict__:
            self.archive.close()
