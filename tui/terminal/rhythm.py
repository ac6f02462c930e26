"""The rhythm of a person's typing, so that the review is painted between two keys and delays neither."""

import math

# In seconds after a key: when its echo has been painted, and when no further key is expected.
_ECHOED = 0.012
_PAUSED = 0.15


class Rhythm:
    """Times are `time.monotonic` values."""

    def __init__(self) -> None:
        self._key_at = -math.inf

    def note_key(self, now: float) -> None:
        """Keys that come faster than their echoes count as one, or there would never be a gap."""
        if now - self._key_at > 3 * _ECHOED:
            self._key_at = now

    def time_to_wait(self, now: float) -> float:
        """Nothing just after an echo, and in a pause. Otherwise the seconds after which to ask again."""
        since_key = now - self._key_at
        if since_key < _ECHOED:
            return _ECHOED - since_key
        return _ECHOED if 2 * _ECHOED < since_key < _PAUSED else 0
