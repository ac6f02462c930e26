"""The shell's start-up files and git's global config, which a snapshot holds though they lie outside the work tree."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress

from sssf.core.base.model.entry import Delta, Entry, Kind, same
from sssf.core.store.tree.hashing import SMALL, hash_path
from sssf.core.store.tree.store import Store

_IN_HOME = (".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_aliases", ".cshrc", ".tcshrc", ".gitconfig")
_OF_ZSH = (".zshrc", ".zshenv", ".zprofile", ".zlogin")
_IN_CONFIG = ("fish/config.fish", "git/config")


def places() -> Iterator[str]:
    """Both a link and what it leads to, since dotfiles are often kept elsewhere."""
    home = os.path.expanduser("~")
    config = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    named = [f"{home}/{name}" for name in _IN_HOME + _OF_ZSH]
    named += (f"{os.environ.get('ZDOTDIR') or home}/{name}" for name in _OF_ZSH)
    named += (f"{config}/{name}" for name in _IN_CONFIG)
    for place in filter(os.path.lexists, dict.fromkeys(named)):
        folder, name = os.path.split(place)
        yield os.path.join(os.path.realpath(folder), name)
        yield os.path.realpath(place)


def hold(root: str, store: Store, algorithm: str) -> dict[str, Entry]:
    held = {}
    for place in dict.fromkeys(places()):
        with suppress(OSError):
            entry = Entry.of(os.lstat(place))
            if entry.has_bytes and entry.size <= SMALL and not place.startswith(f"{root}/"):
                held[place] = store.hold(place, algorithm)
    return held


def differences(held: Mapping[str, Entry], algorithm: str) -> dict[str, Delta]:
    found = {}
    for place, before in held.items():
        try:
            now: Entry | None = Entry.of(os.lstat(place), before.oid)
        except (FileNotFoundError, NotADirectoryError):
            now = None
        except OSError:
            continue
        if now and now != before:
            is_readable = stat.S_ISLNK(now.mode) or (stat.S_ISREG(now.mode) and now.size <= SMALL)
            now = now._replace(oid=hash_path(place, now.size, algorithm) if is_readable else "")
        if not same(before, now):
            found[place] = Delta(Kind.FILE, place, before, now)
    return found
