"""Remote-tracking refs. They are not guarded, but they go back with their remote's settings."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.base.text import decode
from sssf.core.store.tree.git import refs, settings
from sssf.core.store.tree.git.state import GitState


def wants_with_config(base: GitState, goal: Entry) -> list[Delta]:
    """As the config becomes `goal`, a remote that comes back gets its refs again, and one that goes loses its own."""
    dirs = base.dirs
    with suppress(*EXPECTED):
        now, wanted = _folders(Path(dirs.common_dir, "config").read_bytes()), _folders(base.store.read(goal.oid))
        if now != wanted:
            old, new = dict(_held(base)), refs.remotes(dirs)
            back = [name for name in old.keys() - new.keys() if name.startswith(tuple(wanted - now))]
            going = [name for name in new.keys() - old.keys() if name.startswith(tuple(now - wanted))]
            names = sorted(back + going)
            return [Delta(Kind.REF, f"{dirs.prefix}.git/{name}", new.get(name), old.get(name), dirs) for name in names]
    return []


def _folders(config: bytes) -> set[str]:
    remotes = (key.removeprefix("remote.") for key in settings.parse(config) if key.startswith("remote."))
    return {f"{refs.REMOTES}{key.removesuffix('.url')}/" for key in remotes if key.endswith(".url")}


def _held(base: GitState) -> Iterator[tuple[str, str]]:
    """A ref's own file counts for more than its packed value, so it comes later."""
    folder = f"{base.dirs.common_dir}/"
    if packed := base.files.get(f"{folder}packed-refs"):
        yield from refs.packed(decode(base.store.read(packed.oid))).items()
    for place, entry in base.files.items():
        if place.startswith(folder + refs.REMOTES) and entry.oid and not place.endswith(".lock"):
            yield place.removeprefix(folder), decode(base.store.read(entry.oid)).strip()
