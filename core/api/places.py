"""Finding the work tree that a command is typed in, without loading its config or its state."""

from sssf.core.store.state.places import find_root

__all__ = ["find_root"]
