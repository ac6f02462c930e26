"""Getting past records of the ledger that can no longer be read."""

from sssf.core.store.state.ledger import DamagedError, Document, Ledger


def drop_damaged(ledger: Ledger) -> list[str]:
    """Returns what each was. A kind whose module is not loaded is only checked for being JSON."""
    kinds = {kind.KIND: kind for kind in Document.__subclasses__()}
    damaged = []
    for stored in ledger.find():
        try:
            ledger.needs(stored)
            # The first format's flushes have no body.
            if stored.kind in kinds and stored.kind != "flush":
                ledger.get(kinds[stored.kind], stored.id)
            else:
                ledger.body(stored)
        except DamagedError:
            damaged.append(stored)
    ledger.drop(damaged)
    return [f"{stored.kind} {stored.id}" for stored in damaged]
