"""File events through watchfiles, for systems that have no inotify."""

import os
import threading
from contextlib import suppress

# A short run is over before the library would have been loaded.
_START_AFTER = 0.3
_STEP_MS = 20
_LONGEST_BATCH_MS = 100


class FileEvents:
    """A thread collects the paths at which something happened. Some events are late, and some never come."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._places: set[str] = set()
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._is_listening = False
        self._readable, self._writable = os.pipe()
        os.set_blocking(self._readable, False)
        self._thread = threading.Thread(target=self._listen, name="file events", daemon=True)
        self._thread.start()

    @property
    def descriptor(self) -> int | None:
        """Readable when there are paths to take. None until events begin, and again if they fail."""
        return self._readable if self._is_listening else None

    def take(self) -> set[str]:
        with self._lock:
            with suppress(BlockingIOError):
                os.read(self._readable, 1)
            places = self._places
            self._places = set()
        return places

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        os.close(self._readable)
        os.close(self._writable)

    def _listen(self) -> None:
        if self._stop.wait(_START_AFTER):
            return
        # The agent may have removed the library with our environment, and it raises at a name that is not UTF-8.
        with suppress(ImportError, OSError, RuntimeError):
            import watchfiles

            batches = watchfiles.watch(
                self._root,
                watch_filter=None,
                debounce=_LONGEST_BATCH_MS,
                step=_STEP_MS,
                stop_event=self._stop,
                rust_timeout=5 * _LONGEST_BATCH_MS,
                yield_on_timeout=True,
                force_polling=False,
                ignore_permission_denied=True,
            )
            for batch in batches:
                self._is_listening = True
                with self._lock:
                    if batch and not self._places:
                        os.write(self._writable, b"!")
                    self._places.update(place for _, place in batch)
        self._is_listening = False
