"""Until the snapshot has been taken, a command may write only its tools' own files. Any other write has to wait."""

from .places import CACHE, CHURN, TOOLS, Places
from .threads import Call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .calls import SystemCall


class TooSoon(Exception):
    """The call must wait for the snapshot."""


class Gate:
    """`trees` are all that the snapshot will hold. `waiting` has each call as it was received."""

    def __init__(self, trees: list[bytes], places: Places) -> None:
        self._trees = [tree.rstrip(b"/") + b"/" for tree in trees]
        self._places = places
        self.waiting: list[tuple[int, int, SystemCall | None, Call]] = []

    def check(self, place: bytes | None) -> None:
        """Raises unless a write there can go ahead. None stands for a place that is not known."""
        if not place or self._places.kind_of(place) not in (CACHE, CHURN, TOOLS):
            raise TooSoon
        below = place.rstrip(b"/") + b"/"
        if any(below.startswith(tree) or tree.startswith(below) for tree in self._trees):
            raise TooSoon
