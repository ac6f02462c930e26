"""Carrying a proposal's edits over to the tree as it is now."""

from sssf.core.base.errors import Denial, DeniedError
from sssf.core.base.model.entry import Delta, same
from sssf.core.base.model.merge import Conflict, carry_over
from sssf.core.store.tree.restore import Restorer
from sssf.core.store.tree.store import Store


def carried_over(edits: list[Delta], restorer: Restorer, root: str, store: Store) -> list[Delta]:
    """An edit that the tree has already is dropped. Raises if one touches lines that have changed since."""
    carried = []
    clashes = []
    for edit, current in zip(edits, restorer.current(edits), strict=True):
        if same(current, edit.before):
            carried.append(edit)
        elif isinstance(current, str):
            clashes.append(edit.path)
        elif not same(current, edit.after):
            if current and current.has_bytes:
                current = store.hold(f"{root}/{edit.path}", restorer.algorithm)
            try:
                carried.append(edit._replace(before=current, after=carry_over(edit.old, edit.new, current, store)))
            except Conflict:
                clashes.append(edit.path)
    if clashes:
        problem = f"{', '.join(clashes[:10])} changed since the proposal was drafted, in the same place as its edits"
        raise DeniedError(Denial.PROPOSAL_CHANGED, f"{problem}. Draft it again.")
    store.sync()
    return carried
