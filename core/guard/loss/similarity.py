"""Whether what was in a file is still there after a change."""

import difflib
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sssf.core.base.model.diff import is_binary

_NOT_A_WORD = re.compile(rb"[^\w\x80-\xff]+")
_CONFLICT = re.compile(rb"^<{7} .*\n(?:(?![<>]{7} ).*\n)*+>{7} .*\n?", re.MULTILINE)
# A line this alike another has been edited into it.
_ALIKE = 0.7
# Looking for edited lines is quadratic, so it is tried on a sample, against this many lines.
_SAMPLE = 30
_MOST_CANDIDATES = 400
_LONGEST_COMPARED = 200
# A shorter run of letters could turn up anywhere by chance.
_TELLING = 8
_DATABASE_PATIENCE = 1.0


def is_mostly_gone(work: bytes, now: bytes, committed: bytes = b"") -> bool:
    """Whether under half of the lines that `work` added to `committed` are in `now`: intact, rewrapped or edited."""
    if is_binary(work) or is_binary(now):
        return not now.startswith(work)
    common = _lines(committed)
    own = _lines(work) - common
    fresh = _lines(now) - common
    missing = list((own - fresh).elements())
    if 2 * len(missing) <= own.total():
        return False
    added = fresh - own
    candidates = [line for line in map(bytes.strip, now.splitlines()) if line in added]
    sample = missing[:: max(1, len(missing) // _SAMPLE)]
    changed_beyond_recognition = len(missing) * (1 - _count_edited(sample, candidates) / len(sample))
    return 2 * changed_beyond_recognition > own.total()


def without_conflicts(text: bytes) -> bytes:
    """What is left when each of git's marked conflicts is cut out."""
    return _CONFLICT.sub(b"", text)


def _lines(text: bytes) -> Counter[bytes]:
    return Counter(filter(None, map(bytes.strip, text.splitlines())))


def telling_lines(text: bytes) -> set[bytes]:
    """The lines that are too long to turn up elsewhere by chance."""
    return {line for line in map(bytes.strip, text.splitlines()) if len(line) >= _TELLING}


def _count_edited(lines: list[bytes], candidates: list[bytes]) -> int:
    letters = _NOT_A_WORD.sub(b"", b"".join(candidates))
    unused = [line[:_LONGEST_COMPARED] for line in candidates[:_MOST_CANDIDATES]]
    edited = 0
    for line in lines:
        squeezed = _NOT_A_WORD.sub(b"", line)
        if len(squeezed) >= _TELLING and squeezed in letters:
            edited += 1
        elif alike := _edited_into(line[:_LONGEST_COMPARED], unused):
            unused.remove(alike)
            edited += 1
    return edited


def _edited_into(line: bytes, candidates: list[bytes]) -> bytes | None:
    extended = next((other for other in candidates if len(line) > 3 and other.startswith(line)), None)
    return extended or next(iter(difflib.get_close_matches(line, candidates, 1, _ALIKE)), None)


def keeps_every_row(before: Path, now: Path) -> bool:
    """Whether a SQLite database has only been added to. When that cannot be shown in a second, it has not."""
    try:
        with _side_by_side(before, now) as database:
            return not any(_lost_a_row(database, table) for table in _tables(database, "main"))
    except (sqlite3.Error, UnicodeError):
        return False


def lost_most_rows(before: Path, now: Path) -> bool:
    """Whether a SQLite database has under half of its rows left. When that cannot be shown in a second, it has not."""
    try:
        with _side_by_side(before, now) as database:
            return 2 * _count_rows(database, "now") < _count_rows(database, "main")
    except (sqlite3.Error, UnicodeError):
        return False


@contextmanager
def _side_by_side(before: Path, now: Path) -> Iterator[sqlite3.Connection]:
    """Neither file is locked or written, so rows that are still in a write-ahead log are not seen."""
    deadline = time.monotonic() + _DATABASE_PATIENCE
    with closing(sqlite3.connect(f"{before.as_uri()}?immutable=1", uri=True)) as database:
        database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        database.execute("ATTACH ? AS now", [f"{now.as_uri()}?immutable=1"])
        yield database


def _tables(database: sqlite3.Connection, side: str) -> list[str]:
    query = f"SELECT name FROM {side}.sqlite_master WHERE type = 'table' AND rootpage AND name NOT GLOB 'sqlite_*'"
    return [name for (name,) in database.execute(query)]


def _count_rows(database: sqlite3.Connection, side: str) -> int:
    queries = (f"SELECT count(*) FROM {side}.{_quoted(table)}" for table in _tables(database, side))
    return sum(database.execute(query).fetchone()[0] for query in queries)


def _lost_a_row(database: sqlite3.Connection, table: str) -> bool:
    name = _quoted(table)
    if not database.execute(f"SELECT 1 FROM main.{name} LIMIT 1").fetchone():
        return False
    columns = ", ".join(f"t.{_quoted(column[1])}" for column in database.execute(f"PRAGMA main.table_info({name})"))
    gone = f"SELECT {columns} FROM main.{name} t EXCEPT SELECT {columns} FROM now.{name} t"
    return database.execute(f"SELECT 1 FROM ({gone}) LIMIT 1").fetchone() is not None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
