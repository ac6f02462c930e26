"""Learning from a command's output which writes the fence refused. Bubblewrap keeps no log of them."""

import os
from collections.abc import Callable
from pathlib import Path

from sssf.core.base.lazy_regex import regex
from sssf.core.base.text import decode

_REFUSAL = regex(rb"[Rr]ead-only file ?system|Device or resource busy|resource busy or locked")
_COLOURS = regex(r"(?:\x1b|\\u001b)\[[0-9;]*m")
# Line ends and quotes also come escaped, in an agent CLI's JSON.
_ESCAPES = {"\\n": "\n", '\\"': '"', "\\t": " "}
_QUOTED = r"""['"`‘](?P<quoted>(?:/|\.\./)[^'"`’\n]*)['"`’]"""
_BEFORE_A_COLON = r"(?<=: )(?P<spaced>(?:/|\.\./)[^:'\"\n]+)(?=: $)"
_BARE = r"""(?<![^\s=(])(?P<bare>(?:/|\.\./)[^\s'"`:,)]+)"""
_PATH = regex(f"{_QUOTED}|{_BEFORE_A_COLON}|{_BARE}")
_NAMED_AFTERWARDS = regex(r"(?: \(os error \d+\))?(?::|,| at path)[ a-z]{0,12}")
_CONTEXT_BYTES = 600
_MOST_REFUSALS = 10


def _unescaped(data: bytes) -> str:
    text = _COLOURS.sub("", decode(data))
    for escaped, meant in _ESCAPES.items():
        text = text.replace(escaped, meant)
    return text


def _candidates(before: str, after: str) -> list[str]:
    """Python and Node name the path after the error. Shells, git and Rust name it before, last."""
    lead = _NAMED_AFTERWARDS.match(after)
    if lead and _PATH.match(after, lead.end()):
        matches = list(_PATH.finditer(after.partition("\n")[0]))
    else:
        matches = list(_PATH.finditer(before.rpartition("\n")[2])) or list(_PATH.finditer(before))[-1:]
        matches = matches[::-1][:2]
    return [match["quoted"] or match["spaced"] or match["bare"] for match in matches]


class Refusals:
    """Feed it a command's output. Only a path that the fence does close counts, so other errors raise no alarm."""

    def __init__(self, cwd: Path, is_writable: Callable[[Path], bool]) -> None:
        self._cwd = cwd
        self._is_writable = is_writable
        self._tails = {False: b"", True: b""}
        self._seen: set[Path] = set()

    def feed(self, chunk: bytes, is_error: bool) -> list[Path]:
        """The paths that are new. An empty chunk ends a stream."""
        data = self._tails[is_error] + chunk
        self._tails[is_error] = data[-2 * _CONTEXT_BYTES :]
        found = []
        for match in _REFUSAL.finditer(data):
            after = data[match.end() : match.end() + _CONTEXT_BYTES]
            is_whole = not chunk or b"\n" in after or len(after) == _CONTEXT_BYTES
            is_cut = match.start() < _CONTEXT_BYTES and len(data) - len(chunk) == 2 * _CONTEXT_BYTES
            if len(self._seen) == _MOST_REFUSALS or is_cut or not is_whole:
                continue
            before = data[max(0, match.start() - _CONTEXT_BYTES) : match.start()]
            path = self._refused(_unescaped(before), _unescaped(after), is_removal=b"busy" in match[0])
            if path and path not in self._seen:
                self._seen.add(path)
                found.append(path)
        return found

    def _refused(self, before: str, after: str, is_removal: bool) -> Path | None:
        """A write follows a link, and a removal does not."""
        for name in _candidates(before, after):
            if "\0" not in name:
                named = Path(os.path.normpath(self._cwd / name))
                path = Path(os.path.realpath(named.parent), named.name) if is_removal else Path(os.path.realpath(named))
                if not self._is_writable(path):
                    return path
        return None
