"""Learning a run's secrets from the files that hold them: those in `guard_ignored`, and those that git encrypts."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sssf.core.base.errors import EXPECTED
from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.entry import Entry
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.secrets import Secrets, credentials_in
from sssf.core.base.text import decode
from sssf.core.store.state.documents import RunRecord
from sssf.core.store.state.ledger import Ledger
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.store import Store

LARGEST = 1 << 20
_MOST_BYTES = 16 << 20
# Two files that are the same and shorter than this need not be copies.
_SMALLEST_COPY = 16
_TEMPLATE = regex(r"\.(example|sample|template|dist|defaults)$")
Values = Callable[[str], Iterable[str]]


def known_to(ledger: Ledger, *runs: str) -> Secrets:
    """What these runs knew of, and what this process's own environment holds."""
    records = filter(None, (ledger.get(RunRecord, run) for run in runs))
    return Secrets(each for record in records for each in record.secrets).add_environment(os.environ)


def files_in(snapshot: Snapshot, boundary: Boundary) -> Iterator[tuple[str, Entry]]:
    ignored = filter(boundary.looks_secret, snapshot.matching(boundary.guarded))
    for path in (*ignored, *snapshot.matching(boundary.encrypted_files)):
        if entry := snapshot.manifest.entry(path):
            yield path, entry


def learn(secrets: Secrets, files: Iterable[tuple[str, Entry]], store: Store, values: Values = credentials_in) -> None:
    """What a template such as `.env.example` has too is public. So is a certificate."""
    private: dict[str, str] = {}
    public: dict[str, str] = {}
    room = _MOST_BYTES
    for path, entry in files:
        if entry.has_bytes and not entry.is_link and entry.oid and entry.size <= min(LARGEST, room):
            room -= entry.size
            with suppress(*EXPECTED):
                text = decode(store.read(entry.oid))
                is_certificate = text.startswith("-----BEGIN") and "PRIVATE" not in text
                (public if is_certificate or _TEMPLATE.search(path) else private)[entry.oid] = text
    placeholders = {value for text in public.values() for value in values(text)}
    for oid in private.keys() - public.keys():
        secrets.add(set(values(private[oid])) - placeholders)
        if len(private[oid]) >= _SMALLEST_COPY:
            secrets.add_file(oid)


def learn_from_top(secrets: Secrets, root: Path, boundary: Boundary, values: Values = credentials_in) -> None:
    """Learn the secrets in the files at the top of a work tree, when there is no snapshot to read them from."""
    for path in root.glob("*"):
        with suppress(OSError):
            is_secret = boundary.looks_secret(path.name) and not _TEMPLATE.search(path.name)
            if is_secret and path.is_file() and path.stat().st_size <= LARGEST:
                templates = (each for each in root.glob(f"{path.name}.*") if _TEMPLATE.search(each.name))
                placeholders = {value for each in templates for value in values(decode(each.read_bytes()))}
                secrets.add(set(values(decode(path.read_bytes()))) - placeholders)
