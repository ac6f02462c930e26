"""State folders that earlier releases wrote, each beside its repository."""

import sqlite3
import tarfile
import zlib
from contextlib import closing
from pathlib import Path

from support import Repo


def unpack(release, into):
    """As if the release had written it here: only the paths in it are changed."""
    old, new = f"/tmp/sssf-release-{release}", str(into)
    with tarfile.open(Path(__file__).with_name("fixtures") / f"release-{release}.tar.gz") as archive:
        archive.extractall(into, filter="tar")
    for pattern in ("state/**/*.json", "**/.git", "shop/.git/worktrees/*/gitdir"):
        for file in filter(Path.is_file, into.glob(pattern)):
            file.write_text(file.read_text().replace(old, new))
    for folder in (file.parent for file in into.glob("state/*/ledger.db")):
        with closing(sqlite3.connect(folder / "ledger.db")) as ledger, ledger:
            ledger.execute("UPDATE documents SET body = replace(body, ?, ?)", [old, new])
        with closing(sqlite3.connect(folder / "snapshots.db")) as snapshots, snapshots:
            for number, details in snapshots.execute("SELECT id, details FROM snapshots").fetchall():
                moved = zlib.decompress(details).replace(old.encode(), new.encode())
                snapshots.execute("UPDATE snapshots SET details = ? WHERE id = ?", [zlib.compress(moved), number])
    return Repo(into / "shop")
