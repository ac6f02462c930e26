"""Whether a shell's start-up file, or git's global config, has lost the user's settings."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress

from sssf.core.base.errors import EXPECTED
from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.entry import Delta, Entry
from sssf.core.base.state_home import home_folder
from sssf.core.base.system.own_files import read_start
from sssf.core.base.text import name_or_count
from sssf.core.guard.judge import Fate
from sssf.core.guard.loss.archives import is_regular
from sssf.core.guard.loss.similarity import what_is_gone
from sssf.core.guard.loss.written import WrittenFiles
from sssf.core.guard.scanner import Scanner
from sssf.core.guard.snapshot import home
from sssf.core.store.tree.hashing import SMALL
from sssf.core.store.tree.held import entry_at

_PATH_AT_HOME = regex(rb"""(?:~|\$HOME|\$\{HOME\})"?(/[^\s"';)]+)""")
_MOST_READ = 50


class StartUpFiles:
    """Installers append to these, `git config --global` edits a line, and a tidy agent moves lines to other files."""

    def __init__(self, scanner: Scanner, written: WrittenFiles) -> None:
        self._store = scanner.snapshotter.store
        self._began = scanner.scope.snapshot.taken
        self._written = written

    def fate_of(self, file: Delta) -> Fate:
        old, new = file.old, file.new
        if not old or not old.size or (new and new.oid == old.oid):
            return Fate()
        with suppress(*EXPECTED):
            if is_regular(old) and is_regular(new) and not what_is_gone(self._store.read(old.oid), _text_at(file.path)):
                return Fate()
            if is_regular(old) and (homes := self._homes_of(file.path, old)):
                return Fate(f"Its content is in {name_or_count(homes)}.", moved_to=homes[0], replaced_ignored=True)
        if not new:
            happened = "deleted"
        elif not is_regular(old) or not is_regular(new):
            happened = "replaced"
        else:
            happened = "rewritten" if new.size else "emptied"
        return Fate(f"This start-up file was {happened}.", lost=True)

    def _homes_of(self, place: str, old: Entry) -> list[str]:
        """A backup beside it does not count: the settings are out of use, and the user must be told."""
        in_use = [each for each in dict.fromkeys(map(os.path.realpath, _in_use(place))) if self._is_new(each)]
        together = b"\n".join(map(_text_at, in_use[:_MOST_READ]))
        if what_is_gone(self._store.read(old.oid), together):
            return []
        return [self._written.path_of(each) for each in in_use if each != place]

    def _is_new(self, place: str) -> bool:
        entry = entry_at(place)
        return entry is not None and is_regular(entry) and entry.ctime >= self._began


def _in_use(place: str) -> Iterator[str]:
    """The start-up files that there are now, and the files at home that this one names."""
    yield from home.places()
    text = _text_at(real) if os.path.isfile(real := os.path.realpath(place)) else b""
    for named in _PATH_AT_HOME.findall(text)[:_MOST_READ]:
        yield from glob.glob(glob.escape(home_folder()) + os.fsdecode(named))


def _text_at(place: str) -> bytes:
    return read_start(place, SMALL)
