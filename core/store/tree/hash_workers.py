"""Processes that share the reading of a large tree."""

import marshal
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from sssf.core.store.tree import hashing
from sssf.core.store.tree.hashing import Reading
from sssf.core.store.tree.manifest import Folder

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

_BATCH = 1000


class HashWorkers:
    """Reading starts while folders are still being listed. Each thread here only waits for its own process.

    With no algorithm, only stats are read. A folder that gets no reading is left for the caller to read.
    """

    def __init__(self, algorithm: str = "") -> None:
        self._algorithm = algorithm
        self._workers: dict[int, subprocess.Popen[bytes]] = {}
        self._batch: list[tuple[str, Folder]] = []
        self._sent: list[tuple[list[tuple[str, Folder]], Future[list[Reading | None]]]] = []
        self.files = 0
        self._files_sent = 0

    @cached_property
    def _threads(self) -> "ThreadPoolExecutor":
        """A small tree needs none, and is spared the import."""
        from concurrent.futures import ThreadPoolExecutor

        return ThreadPoolExecutor(min(os.cpu_count() or 1, 8))

    def add(self, place: str, folder: Folder) -> None:
        self._batch.append((place, folder))
        self.files += len(folder.names)
        if self.files - self._files_sent >= _BATCH:
            self._send()

    def _send(self) -> None:
        self._sent.append((self._batch, self._threads.submit(self._read, self._batch)))
        self._batch = []
        self._files_sent = self.files

    def _read(self, batch: list[tuple[str, Folder]]) -> list[Reading | None]:
        try:
            return self._ask(marshal.dumps([(place, folder.names) for place, folder in batch]))
        except (OSError, EOFError):
            # The agent may have removed the very environment that we run from.
            return [None] * len(batch)

    def _ask(self, request: bytes) -> list[Reading | None]:
        if not (worker := self._workers.get(threading.get_ident())):
            command = [sys.executable, "-I", "-S", hashing.__file__, self._algorithm]
            worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
            self._workers[threading.get_ident()] = worker
        assert worker.stdin and worker.stdout
        worker.stdin.write(len(request).to_bytes(8) + request)
        worker.stdin.flush()
        return list(marshal.loads(worker.stdout.read(int.from_bytes(worker.stdout.read(8)))))

    def results(self) -> Iterator[list[tuple[tuple[str, Folder], Reading | None]]]:
        if self._batch:
            self._send()
        for batch, answer in self._sent:
            yield list(zip(batch, answer.result(), strict=True))

    def close(self) -> None:
        if self._sent:
            self._threads.shutdown(cancel_futures=True)
        for worker in self._workers.values():
            with suppress(BrokenPipeError), worker:
                worker.kill()
