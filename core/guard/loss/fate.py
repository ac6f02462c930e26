"""What became of the content that a changed path had."""

from typing import NamedTuple


class Fate(NamedTuple):
    """With no field set, the content is still there, or git has it, or there was none."""

    # What happened, in a sentence.
    note: str = ""
    # The user's only copy is gone.
    lost: bool = False
    # The path in the work tree that has the only copy now.
    moved_to: str = ""
    # The paths here whose earlier content we do not have.
    unheld: tuple[str, ...] = ()
    # Ignored content was deleted or rewritten in a way that is no loss. `restore` brings it back all the same.
    replaced_ignored: bool = False
    # A folder that a tool rebuilds was removed or made afresh.
    is_rebuilt: bool = False
