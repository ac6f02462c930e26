"""Carrying a proposal's edits over to the tree as it is now."""

from sssf.core.base.errors import Denial, DeniedError
from sssf.core.base.model.entry import Delta, Entry, Value, same
from sssf.core.base.model.merge import carry
from sssf.core.store.tree.restore import Restorer
from sssf.core.store.tree.store import Store


def _merged(edit: Delta, current: Value, place: str, store: Store, algorithm: str) -> Delta | None:
    if not (edit.old and edit.new and isinstance(current, Entry)):
        return None
    if any(entry.is_link or not entry.has_bytes for entry in (edit.old, edit.new, current)):
        return None
    oid, size = store.put_path(place, algorithm)
    content = carry(store.read(edit.old.oid), store.read(edit.new.oid), store.read(oid))
    if content is None:
        return None
    mode = current.mode if edit.new.mode == edit.old.mode else edit.new.mode
    after = Entry(mode, store.put_bytes(content, algorithm), len(content))
    return edit._replace(before=Entry(current.mode, oid, size), after=after)


def carried_over(edits: list[Delta], restorer: Restorer, root: str, store: Store) -> list[Delta]:
    """An edit that the tree has already is dropped. Raises if one touches lines that have changed since."""
    carried = []
    clashes = []
    for edit, current in zip(edits, restorer.current(edits), strict=True):
        if same(current, edit.before):
            carried.append(edit)
        elif same(current, edit.after):
            continue
        elif merged := _merged(edit, current, f"{root}/{edit.path}", store, restorer.algorithm):
            carried.append(merged)
        else:
            clashes.append(edit.path)
    if clashes:
        problem = f"{', '.join(clashes[:10])} changed since the proposal was drafted, in the same place as its edits"
        raise DeniedError(Denial.PROPOSAL_CHANGED, f"{problem}. Draft it again.")
    store.sync()
    return carried
